//! One pass over the text, which copies what lies between the masked values and builds no tree.

use std::ops::Range;

use aws_lc_rs::hmac;
use jiter::{Jiter, Peek};
use nats_sink_model::json::{Json, MAX_DEPTH, Style, WriteJson};
use nats_sink_model::placeholder::is_placeholder;

use super::{Action, Child, History, Mask};

const REDACTED: &[u8] = br#""***""#;
/// 64 hex digits in quotes.
const HASH_BYTES: usize = 66;

/// `None` if the text is malformed, and `Some(None)` if it has nothing to mask.
pub(super) fn masked(mask: &Mask, text: &[u8], history: History<'_>) -> Option<Option<Vec<u8>>> {
    let is_due = |rule: usize| history.is_reshaped || !history.steps.contains(&mask.digests[rule]);
    let mut splicer = Splicer {
        mask,
        history,
        text,
        jiter: Jiter::new(text),
        states: mask.matcher.start(is_due),
        output: Vec::new(),
        copied: 0,
    };
    let first = splicer.jiter.peek().ok()?;
    splicer.walk(first, 0, 0)?;
    splicer.jiter.finish().ok()?;
    if splicer.copied == 0 {
        return Some(None);
    }
    splicer.replace(text.len()..text.len(), b"");
    Some(Some(splicer.output))
}

struct Splicer<'a> {
    mask: &'a Mask,
    history: History<'a>,
    text: &'a [u8],
    jiter: Jiter<'a>,
    /// The matcher's states for each value that is open, the innermost last.
    states: Vec<usize>,
    output: Vec<u8>,
    /// The text before this offset has been dealt with.
    copied: usize,
}

/// How far an array or an object has been read.
struct Container {
    /// Just after its bracket, or after the last value.
    read_to: usize,
    has_items: bool,
    has_kept_items: bool,
    depth: usize,
}

impl Splicer<'_> {
    fn replace(&mut self, range: Range<usize>, new: &[u8]) {
        if self.copied == 0 {
            self.output.reserve(self.text.len() + HASH_BYTES);
        }
        self.output
            .extend_from_slice(&self.text[self.copied..range.start]);
        self.output.extend_from_slice(new);
        self.copied = range.end;
    }

    /// Reads one value, whose states are `states[from..]`.
    fn walk(&mut self, peek: Peek, from: usize, depth: usize) -> Option<()> {
        let (mask, end) = (self.mask, self.states.len());
        let mut container = Container {
            read_to: self.jiter.current_index() + 1,
            has_items: false,
            has_kept_items: false,
            depth: depth + 1,
        };
        match peek {
            Peek::Array | Peek::Object if depth == MAX_DEPTH => return None,
            Peek::Array => {
                let (mut next, mut index) = (self.jiter.known_array().ok()?, 0);
                while next.is_some() {
                    let child = Child::Index(index);
                    let rule = mask.matcher.enter(&mut self.states, from, child);
                    self.item(&mut container, rule, end)?;
                    (next, index) = (self.jiter.array_step().ok()?, index + 1);
                }
            }
            Peek::Object => {
                let mut next = self.jiter.known_object().ok()?;
                while let Some(key) = next {
                    let rule = mask.matcher.enter(&mut self.states, from, Child::Key(key));
                    self.item(&mut container, rule, end)?;
                    next = self.jiter.next_key().ok()?;
                }
            }
            Peek::Null => self.jiter.known_null().ok()?,
            Peek::True | Peek::False => self.jiter.known_bool(peek).map(drop).ok()?,
            Peek::String => self.jiter.known_str().map(drop).ok()?,
            _ => self.jiter.known_number_bytes(peek).map(drop).ok()?,
        }
        Some(())
    }

    /// Reads the value of an item or a member, whose states are `states[from..]`, and drops those.
    fn item(&mut self, container: &mut Container, rule: Option<usize>, from: usize) -> Option<()> {
        let mask = self.mask;
        let action = rule.map(|position| &mask.actions[position]);
        let is_kept = !matches!(action, Some(Action::Remove));
        let (before, peek) = (container.read_to, self.jiter.peek().ok()?);
        // A removed item takes the comma before it along, but the first has none.
        if is_kept && container.has_items && !container.has_kept_items {
            let comma = self.text[before..].iter().position(|byte| *byte == b',')?;
            self.replace(before..before + comma + 1, b"");
        }
        if action.is_some() {
            self.states.truncate(from);
        }
        let start = self.jiter.current_index();
        let (written, copied) = (self.output.len(), self.copied);
        self.walk(peek, from, container.depth)?;
        self.states.truncate(from);
        let end = self.jiter.current_index();
        let has_run = |rule: usize| self.history.steps.contains(&mask.digests[rule]);
        let is_hashed = rule.is_some_and(has_run) && is_hash(&self.text[start..end]);
        match action {
            None => {}
            Some(Action::Remove) => self.replace(before..end, b""),
            Some(Action::Redact) => self.replace(start..end, REDACTED),
            // A null is no value, and as a hash it would join with every other null.
            Some(Action::Hash(_)) if peek == Peek::Null || is_hashed => {}
            Some(Action::Hash(key)) => {
                let hash = hash(key, &self.text[start..end])?;
                self.replace(start..end, &hash);
            }
        }
        // It is no secret, and once masked it would pass for a value, and overwrite the stored one.
        if is_kept && self.copied != copied && is_placeholder(&self.text[start..end]) {
            self.output.truncate(written);
            self.copied = copied;
        }
        (container.read_to, container.has_items) = (end, true);
        container.has_kept_items |= is_kept;
        Some(())
    }
}

fn is_hash(value: &[u8]) -> bool {
    let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    let [b'"', digits @ .., b'"'] = value else {
        return false;
    };
    value.len() == HASH_BYTES && digits.iter().all(is_digit)
}

/// Of a text's characters, of a number or a boolean as it is written, or else of canonical JSON.
fn hash(key: &hmac::Key, value: &[u8]) -> Option<[u8; HASH_BYTES]> {
    let tag = match value.first()? {
        b'"' => hmac::sign(key, Jiter::new(value).next_str().ok()?.as_bytes()),
        b'[' | b'{' => {
            let canonical = Json::parse(value).ok()?.to_json(Style::CANONICAL);
            hmac::sign(key, canonical.as_bytes())
        }
        _ => hmac::sign(key, value),
    };
    let mut quoted = [b'"'; HASH_BYTES];
    hex::encode_to_slice(tag, &mut quoted[1..HASH_BYTES - 1]).ok()?;
    Some(quoted)
}

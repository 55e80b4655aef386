//! Finds the values at many paths in one pass over a payload, without building a tree.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, Peek};
use nats_sink_model::json::Json;
use nats_sink_model::record::{PayloadFormat, Record};

use super::convert::unquoted;
use super::{JsonPath, JsonSlice, Step, lenient};

/// Why a payload gives no values. It prints as a clause that quotes nothing.
#[derive(Debug, derive_more::Display)]
pub enum Unreadable {
    #[display("the payload is encrypted")]
    Encrypted,
    #[display("the payload is not JSON: {_0}")]
    NotJson(String),
    /// The value for this slot is ambiguous.
    #[display("a key of its path is repeated with different values")]
    Repeated { slot: usize },
    #[display("the value before a [*] is not a list")]
    NotAList,
    #[display("a row's value is not a JSON object")]
    NotAnObject,
    /// Both stand for the field of this slot.
    #[display("two keys stand for this column, with different values")]
    TwoKeys { slot: usize },
}

/// The paths as a tree: this node stands for one value, and its children for values inside it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scanner {
    slots: Vec<usize>,
    children: Vec<(Step, Scanner)>,
}

static NOTHING: Scanner = Scanner {
    slots: Vec::new(),
    children: Vec::new(),
};

impl Scanner {
    /// With a slot for each path, in their order.
    pub fn of<'a>(paths: impl IntoIterator<Item = &'a JsonPath>) -> Self {
        let mut scanner = Self::default();
        for (slot, path) in paths.into_iter().enumerate() {
            scanner.add(path, slot);
        }
        scanner
    }

    pub fn is_empty(&self) -> bool {
        *self == NOTHING
    }

    /// Asks for the value at `path` to be put in `slot`.
    pub fn add(&mut self, path: &JsonPath, slot: usize) {
        let mut node = self;
        for step in &path.0 {
            let known = node.children.iter().position(|(other, _)| other == step);
            let position = known.unwrap_or_else(|| {
                node.children.push((step.clone(), Self::default()));
                node.children.len() - 1
            });
            node = &mut node.children[position].1;
        }
        node.slots.push(slot);
    }

    /// Fills in the JSON text of each value that the record's payload has.
    pub fn scan<'a>(
        &self,
        record: &'a Record,
        found: &mut [Option<&'a str>],
    ) -> Result<(), Unreadable> {
        if self.is_empty() {
            return Ok(());
        }
        let payload = record.body().ok_or(Unreadable::Encrypted)?;
        if payload.format() != PayloadFormat::Json {
            let value = lenient::value_of(payload).map_err(Unreadable::NotJson)?;
            return self.walk_leniently(value, found);
        }
        self.walk_strictly(payload.bytes(), found);
        Ok(())
    }

    /// The same for the values inside `root`.
    pub(super) fn scan_slice<'a>(
        &self,
        root: JsonSlice<'a>,
        found: &mut [Option<&'a str>],
    ) -> Result<(), Unreadable> {
        // A path without steps needs no pass, and the lenient walk then makes none.
        if root.is_odd || self.children.is_empty() {
            return self.walk_leniently(root.text(), found);
        }
        self.walk_strictly(root.text().as_bytes(), found);
        Ok(())
    }

    /// The same, and in that pass shows `other` each member whose whole value no path names.
    pub(super) fn scan_members<'a>(
        &self,
        object: JsonSlice<'a>,
        found: &mut [Option<&'a str>],
        mut other: impl FnMut(Cow<'a, str>, &'a str),
    ) -> Result<(), Unreadable> {
        let text = object.text();
        if text == "null" {
            return self.walk_leniently(text, found);
        } else if !text.starts_with('{') {
            return Err(Unreadable::NotAnObject);
        }
        if !object.is_odd {
            let walked = self.walk_members(text, found, other);
            return walked.map_err(|error| Unreadable::NotJson(error.to_string()));
        }
        for (step, value) in lenient::children(text) {
            if self.child(|ours| *ours == step).slots.is_empty()
                && let Step::Key(key) = step
            {
                other(key.into(), value);
            }
        }
        self.walk_leniently(text, found)
    }

    fn walk_members<'a>(
        &self,
        object: &'a str,
        found: &mut [Option<&'a str>],
        mut other: impl FnMut(Cow<'a, str>, &'a str),
    ) -> Result<(), JiterError> {
        let mut jiter = Jiter::new(object.as_bytes());
        let (mut has_next, mut end) = (jiter.next_object()?.is_some(), 0);
        while has_next {
            // The parser lends its key only until its next step, so the key is taken from the text.
            let quoted = object[end..jiter.current_index()].trim_matches(|it| it != '"');
            let key = unquoted(quoted).unwrap_or_default();
            let child = self.child(|step| matches!(step, Step::Key(ours) if *ours == key));
            let peek = jiter.peek()?;
            let start = jiter.current_index();
            child.walk(&mut jiter, peek, found)?;
            end = jiter.current_index();
            if child.slots.is_empty() {
                other(key, &object[start..end]);
            }
            has_next = jiter.next_key()?.is_some();
        }
        for slot in &self.slots {
            found[*slot] = Some(object);
        }
        Ok(())
    }

    /// Empties its own slots.
    pub(super) fn clear(&self, found: &mut [Option<&str>]) {
        for slot in &self.slots {
            found[*slot] = None;
        }
        for (_, child) in &self.children {
            child.clear(found);
        }
    }

    fn walk_strictly<'a>(&self, json: &'a [u8], found: &mut [Option<&'a str>]) {
        let mut jiter = Jiter::new(json);
        let walked = jiter
            .peek()
            .and_then(|peek| self.walk(&mut jiter, peek, found));
        debug_assert!(walked.is_ok(), "the payload has been validated");
    }

    /// A repeated key is harmless as long as each occurrence gives the same wanted values.
    fn walk_leniently<'a>(
        &self,
        value: &'a str,
        found: &mut [Option<&'a str>],
    ) -> Result<(), Unreadable> {
        for slot in &self.slots {
            found[*slot] = Some(value);
        }
        if self.children.is_empty() {
            return Ok(());
        }
        let mut is_seen = vec![false; self.children.len()];
        for (step, inner) in lenient::children(value) {
            let Some(position) = self.children.iter().position(|(ours, _)| *ours == step) else {
                continue;
            };
            let child = &self.children[position].1;
            if std::mem::replace(&mut is_seen[position], true) {
                let mut again = vec![None; found.len()];
                child.walk_leniently(inner, &mut again)?;
                child.compare(found, &again)?;
            } else {
                child.walk_leniently(inner, found)?;
            }
        }
        Ok(())
    }

    fn compare(&self, first: &[Option<&str>], again: &[Option<&str>]) -> Result<(), Unreadable> {
        let differs = |slot: &&usize| {
            let [one, other] = [first, again].map(|found| found[**slot].unwrap_or("null"));
            let tree = |text: &str| Json::parse(text.as_bytes()).ok();
            one != other && tree(one).is_none_or(|one| Some(one) != tree(other))
        };
        if let Some(slot) = self.slots.iter().find(differs) {
            return Err(Unreadable::Repeated { slot: *slot });
        }
        self.children
            .iter()
            .try_for_each(|(_, child)| child.compare(first, again))
    }

    fn child(&self, is_wanted: impl Fn(&Step) -> bool) -> &Self {
        let child = self.children.iter().find(|(step, _)| is_wanted(step));
        child.map_or(&NOTHING, |(_, child)| child)
    }

    /// Also walks what it skips, because the parser's own skip gives up at a depth that we allow.
    fn walk<'a>(
        &self,
        jiter: &mut Jiter<'a>,
        peek: Peek,
        found: &mut [Option<&'a str>],
    ) -> Result<(), JiterError> {
        let start = jiter.current_index();
        match peek {
            Peek::Object => {
                let mut next = jiter.known_object()?;
                while let Some(key) = next {
                    let child = self.child(|step| matches!(step, Step::Key(ours) if ours == key));
                    let peek = jiter.peek()?;
                    child.walk(jiter, peek, found)?;
                    next = jiter.next_key()?;
                }
            }
            Peek::Array => {
                let (mut next, mut index) = (jiter.known_array()?, 0);
                while let Some(peek) = next {
                    let child = self.child(|step| *step == Step::Index(index));
                    child.walk(jiter, peek, found)?;
                    (next, index) = (jiter.array_step()?, index + 1);
                }
            }
            Peek::Null | Peek::True | Peek::False | Peek::String => jiter.known_skip(peek)?,
            _ => jiter.known_number_bytes(peek).map(drop)?,
        }
        for slot in &self.slots {
            found[*slot] = std::str::from_utf8(jiter.slice_to_current(start)).ok();
        }
        Ok(())
    }
}

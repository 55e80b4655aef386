//! Regular expressions. jaq's own are compiled anew for each call, and their cost cannot be counted.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use jaq_core::Error;
use regex_bites::{Captures, Match, Regex, RegexBuilder};

use super::meter::charge;
use super::value::{Computed, Value};

/// A search takes at most the text's length times the compiled size, which the crate does not tell.
/// So these limits are tried in turn.
const SIZES_KIB: [usize; 4] = [1, 4, 16, 64];
const SEARCHED_BYTES_IN_A_STEP: usize = 32;
const STEPS_TO_COMPILE_A_KIB: usize = 16;
const MOST_KEPT: usize = 64;

struct Pattern {
    regex: Regex,
    /// How many times as much as a small pattern it can cost.
    weight: usize,
}

thread_local! {
    /// By pattern and flags.
    static COMPILED: RefCell<HashMap<(String, String), Rc<Pattern>>> = RefCell::default();
}

impl Pattern {
    /// It is charged alike whether or not it was kept, so that every delivery counts the same steps.
    fn of(pattern: &Value, flags: &str) -> Result<Rc<Self>, Error<Value>> {
        let key = (pattern.as_text()?.to_owned(), flags.to_owned());
        charge(key.0.len());
        let compiled = COMPILED.with_borrow_mut(|kept| {
            if let Some(known) = kept.get(&key) {
                return Some(Rc::clone(known));
            }
            let new = Rc::new(Self::compile(&key.0, flags)?);
            if kept.len() == MOST_KEPT {
                kept.clear();
            }
            kept.insert(key, Rc::clone(&new));
            Some(new)
        });
        let weight = compiled.as_ref().map_or(SIZES_KIB[3], |it| it.weight);
        charge(weight * STEPS_TO_COMPILE_A_KIB);
        compiled.ok_or_else(|| pattern.unfit("regular expression"))
    }

    fn compile(pattern: &str, flags: &str) -> Option<Self> {
        let mut builder = RegexBuilder::new(pattern);
        builder
            .case_insensitive(flags.contains('i'))
            .ignore_whitespace(flags.contains('x'))
            .dot_matches_new_line(flags.contains(['m', 'p']));
        SIZES_KIB.into_iter().find_map(|size_kib| {
            let regex = builder.size_limit(size_kib << 10).build().ok()?;
            let weight = size_kib * regex.captures_len().div_ceil(8);
            Some(Self { regex, weight })
        })
    }

    fn charge_search(&self, bytes: usize) {
        charge(1 + bytes.saturating_mul(self.weight) / SEARCHED_BYTES_IN_A_STEP);
    }
}

fn flags_of(flags: &Value) -> Result<&str, Error<Value>> {
    match flags {
        Value::Null => Ok(""),
        _ => Some(flags.as_text()?)
            .filter(|letters| letters.chars().all(|letter| "gimnpsx".contains(letter)))
            .ok_or_else(|| flags.unfit("flags, which are any of gimnpsx")),
    }
}

pub(super) fn test(text: &Value, pattern: &Value, flags: &Value) -> Computed {
    let letters = flags_of(flags)?;
    if letters.contains('n') {
        return Ok((pieces(text, pattern, flags)?.as_items()?.len() > 1).into());
    }
    let (text, pattern) = (text.as_text()?, Pattern::of(pattern, letters)?);
    pattern.charge_search(text.len());
    Ok(pattern.regex.is_match(text).into())
}

/// The matches, as the objects of jq's `match`, with the texts before, between and after them.
pub(super) fn pieces(text: &Value, pattern: &Value, flags: &Value) -> Computed {
    let (text, flags) = (text.as_text()?, flags_of(flags)?);
    let pattern = Pattern::of(pattern, flags)?;
    let (mut pieces, mut end, mut characters) = (Vec::new(), 0, 0);
    pattern.charge_search(text.len());
    for groups in pattern.regex.captures_iter(text) {
        let Some(whole) = groups.get(0) else { break };
        if !(whole.is_empty() && flags.contains('n')) {
            let before = &text[end..whole.start()];
            characters += before.chars().count();
            pieces.push(Value::text(before));
            pieces.push(describe(&pattern.regex, &groups, whole, characters));
            characters += whole.as_str().chars().count();
            end = whole.end();
            if !flags.contains('g') {
                break;
            }
        }
        // The next search may read all the rest, however near its match is.
        pattern.charge_search(text.len() - whole.end());
    }
    pieces.push(Value::text(&text[end..]));
    Ok(Value::array(pieces))
}

/// `offset` counts the characters before the whole match.
fn describe(regex: &Regex, groups: &Captures<'_>, whole: Match<'_>, offset: usize) -> Value {
    let group = |found: Option<Match<'_>>, last: (&str, Value)| {
        let start = |it: Match<'_>| {
            let before = &whole.as_str()[..it.start() - whole.start()];
            Value::from(offset + before.chars().count())
        };
        let text = found.map(|it| it.as_str());
        Value::of_members([
            ("offset", found.map_or(Value::from(-1_isize), start)),
            ("length", text.map_or(0, |it| it.chars().count()).into()),
            ("string", text.map_or(Value::Null, Value::text)),
            last,
        ])
    };
    let named = groups.iter().zip(regex.capture_names()).skip(1);
    let captures =
        named.map(|(found, name)| group(found, ("name", name.map_or(Value::Null, Value::text))));
    group(Some(whole), ("captures", captures.collect()))
}

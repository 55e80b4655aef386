//! Proposes `fields` that fit a sample of payloads.

mod seen;

use std::collections::{HashMap, HashSet};

use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::Payload;

use self::seen::Seen;
pub use self::seen::{likely_time_unit, narrowest_type};
use super::{DeclaredType, FieldName, FieldType, JsonPath, MAX_FIELDS, Step, Unit, lenient};

/// An object that lies deeper becomes one `json` field.
const MAX_DEPTH: usize = 3;
/// Bounds the memory that objects with ever new keys can take.
const MAX_PATHS: usize = 10 * MAX_FIELDS;
/// Leaves room for the number that tells two names apart.
const LONGEST_NAME_BYTES: usize = FieldName::MAX_BYTES - 5;

/// The last words of keys that hold times.
#[rustfmt::skip]
const OF_TIMES: [&str; 15] = [
    "at", "created", "date", "datetime", "epoch", "exp", "expires", "iat", "modified", "t",
    "time", "timestamp", "ts", "unix", "updated",
];

/// Collects what payloads hold. Every value that it has seen fits the type that it proposes.
#[derive(Default)]
pub struct Inference {
    /// In the order in which they first came.
    paths: Vec<(JsonPath, Seen)>,
    positions: HashMap<JsonPath, usize>,
}

impl Inference {
    /// Returns false for a payload that is not JSON.
    pub fn observe(&mut self, payload: &Payload) -> bool {
        let value = lenient::value_of(payload);
        value
            .map(|value| self.visit(&mut JsonPath::default(), value))
            .is_ok()
    }

    fn visit(&mut self, path: &mut JsonPath, value: &str) {
        if !self.positions.contains_key(path) {
            if self.paths.len() == MAX_PATHS {
                return;
            }
            self.positions.insert(path.clone(), self.paths.len());
            self.paths.push((path.clone(), Seen::default()));
        }
        let seen = &mut self.paths[self.positions[path]].1;
        if !value.starts_with('{') || path.0.len() == MAX_DEPTH {
            return seen.note_json(value);
        }
        seen.has_object = true;
        for (step, member) in lenient::children(value) {
            path.0.push(step);
            self.visit(path, member);
            path.0.pop();
        }
    }

    /// The entries of a `fields` list, which takes none of the `reserved` names, and how many more
    /// there were than a list may hold.
    pub fn fields(&self, reserved: impl IntoIterator<Item = String>) -> (Vec<Json>, usize) {
        let mut taken: HashSet<_> = reserved.into_iter().map(|it| it.to_lowercase()).collect();
        let typed = self
            .paths
            .iter()
            .filter_map(|(path, seen)| Some((path, seen, seen.declared_type()?)));
        let entry = |(path, seen, declared): (&JsonPath, &Seen, DeclaredType)| {
            let stem = name_for(path);
            let numbered = (2..).map(|number| format!("{stem}_{number}"));
            let mut names = std::iter::once(stem.clone()).chain(numbered);
            let entry = json_object! {
                "name": names.find(|name| taken.insert(name.clone())),
                "from": path.to_string(),
                "type": declared.to_string(),
            };
            match seen.unit().filter(|unit| names_a_time(path, *unit)) {
                Some(unit) => entry
                    .with("type", FieldType::Timestamp.to_string())
                    .with("unit", unit.as_str()),
                None => entry,
            }
        };
        let left_out = typed.clone().count().saturating_sub(MAX_FIELDS);
        (typed.take(MAX_FIELDS).map(entry).collect(), left_out)
    }
}

/// `orderTotal.amount` gives `order`, `total` and `amount`.
fn words_of(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for character in text.chars() {
        if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    // MySQL takes no name with a character beyond the first plane.
    let is_kept = |it: char| it.is_alphanumeric() && it.len_utf16() == 1;
    let spaced = spaced.to_lowercase();
    let words = spaced.split(|it| !is_kept(it)).filter(|it| !it.is_empty());
    words.map(str::to_owned).collect()
}

/// `$.orderTotal.amount` gives `order_total_amount`.
fn name_for(path: &JsonPath) -> String {
    let mut name = match words_of(&path.to_string()).join("_") {
        name if name.is_empty() => "value".into(),
        name if name.starts_with(|c: char| c.is_ascii_digit()) => format!("_{name}"),
        name => name,
    };
    name.truncate(name.floor_char_boundary(LONGEST_NAME_BYTES));
    name
}

/// Whether the key is one such as `createdAt`.
pub(super) fn ends_like_a_time(key: &str) -> bool {
    let words = words_of(key);
    words
        .last()
        .is_some_and(|it| OF_TIMES.contains(&it.as_str()))
}

/// Whether the last key is one such as `createdAt` or `ts_ms`. An id or a telephone number can be
/// as large as a time, and so can a duration in a finer unit.
fn names_a_time(path: &JsonPath, unit: Unit) -> bool {
    let Some(Step::Key(key)) = path.0.last() else {
        return false;
    };
    let mut words = words_of(key);
    let stated = words.last().and_then(|word| match word.as_str() {
        "s" | "sec" | "secs" | "seconds" => Some(Unit::Seconds),
        "ms" | "milli" | "millis" => Some(Unit::Millis),
        "us" | "micro" | "micros" => Some(Unit::Micros),
        "ns" | "nano" | "nanos" => Some(Unit::Nanos),
        _ => None,
    });
    words.pop_if(|_| stated.is_some());
    stated.is_none_or(|stated| stated == unit)
        && words
            .last()
            .is_some_and(|it| OF_TIMES.contains(&it.as_str()))
}

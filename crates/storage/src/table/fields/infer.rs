//! Proposes `fields` that fit a sample of payloads.

use std::collections::{HashMap, HashSet};

use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::Payload;

use super::digits::Digits;
use super::extract::MAX_FIELDS;
use super::{FieldType, JsonPath, lenient};

/// An object that lies deeper becomes one `json` field.
const MAX_DEPTH: usize = 3;
/// Bounds the memory that objects with ever new keys can take.
const MAX_PATHS: usize = 10 * MAX_FIELDS;
/// Leaves room for the number that tells two names apart.
const LONGEST_NAME: usize = 58;

/// The types that values are tried against, the narrowest first.
const OF_TEXT: [FieldType; 2] = [FieldType::Date, FieldType::Timestamp];

/// What has been seen at one path.
#[derive(Default)]
struct Seen {
    /// The plain types that some value did not fit.
    ruled_out: Vec<FieldType>,
    has_text: bool,
    has_number: bool,
    has_boolean: bool,
    has_object: bool,
    /// It has held a value that only the type `json` takes.
    needs_json: bool,
    whole_digits: i64,
    decimals: i64,
    /// How many decimals the first number was written with, and whether another differed.
    written_decimals: Option<usize>,
    is_ragged: bool,
}

impl Seen {
    fn note(&mut self, value: &Json) {
        let (text, kinds) = match value {
            Json::Null => return,
            Json::Bool(_) => return self.has_boolean = true,
            Json::Array(_) | Json::Object(_) => return self.needs_json = true,
            Json::String(text) => {
                self.has_text = true;
                (text.as_str(), OF_TEXT)
            }
            Json::Number(number) => {
                self.note_number(number.as_str());
                (number.as_str(), [FieldType::Integer, FieldType::Float])
            }
        };
        // The parser also takes forms such as 20260131, which are more likely ids.
        let is_odd = value
            .as_str()
            .is_some_and(|text| text.get(4..5) != Some("-"));
        for kind in kinds {
            if !self.ruled_out.contains(&kind) && (is_odd || kind.read_text(text).is_err()) {
                self.ruled_out.push(kind);
            }
        }
    }

    fn note_number(&mut self, text: &str) {
        let written = text
            .split_once('.')
            .map_or(0, |(_, fraction)| fraction.len());
        let first = *self.written_decimals.get_or_insert(written);
        self.is_ragged |= first != written || text.contains(['e', 'E']);
        self.has_number = true;
        let digits = Digits::parse(text);
        let size = |of: fn(&Digits) -> i64| digits.as_ref().map_or(i64::from(u8::MAX), of);
        self.whole_digits = self.whole_digits.max(size(Digits::whole_digits));
        self.decimals = self.decimals.max(size(Digits::decimals));
    }

    fn kind(&self) -> Option<FieldType> {
        let fits = |kind: &FieldType| !self.ruled_out.contains(kind);
        Some(match (self.has_text, self.has_number, self.has_boolean) {
            _ if self.needs_json => FieldType::Json,
            (false, false, false) => return None,
            _ if self.has_object => FieldType::Json,
            (true, false, false) => OF_TEXT.into_iter().find(fits).unwrap_or(FieldType::Text),
            (false, true, false) => self.number_kind(),
            (false, false, true) => FieldType::Boolean,
            _ => FieldType::Text,
        })
    }

    /// Numbers that are always written with the same two or more decimals are amounts.
    fn number_kind(&self) -> FieldType {
        let fits = |kind| !self.ruled_out.contains(&kind);
        let fixed = self.written_decimals.filter(|_| !self.is_ragged);
        let scale = fixed.map_or(self.decimals, |written| written as i64);
        let precision = [18, FieldType::MAX_PRECISION]
            .into_iter()
            .find(|precision| self.whole_digits + scale <= i64::from(*precision));
        let decimal = precision.map(|precision| FieldType::Decimal {
            precision,
            scale: scale as u8,
        });
        match (fixed, decimal) {
            (Some(0), _) if fits(FieldType::Integer) => FieldType::Integer,
            (Some(0 | 2..=4), Some(decimal)) => decimal,
            _ if fits(FieldType::Float) => FieldType::Float,
            _ => decimal.unwrap_or(FieldType::Text),
        }
    }
}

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
            return match Json::parse(value.as_bytes()) {
                Ok(value) => seen.note(&value),
                Err(_) => seen.needs_json = true,
            };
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
            .filter_map(|(path, seen)| Some((path, seen.kind()?)));
        let entry = |(path, kind): (&JsonPath, FieldType)| {
            let stem = name_for(path);
            let numbered = (2..).map(|number| format!("{stem}_{number}"));
            let mut names = std::iter::once(stem.clone()).chain(numbered);
            json_object! {
                "name": names.find(|name| taken.insert(name.clone())),
                "from": path.to_string(),
                "type": kind.to_string(),
            }
        };
        let left_out = typed.clone().count().saturating_sub(MAX_FIELDS);
        (typed.take(MAX_FIELDS).map(entry).collect(), left_out)
    }
}

/// `$.orderTotal.amount` gives `order_total_amount`.
fn name_for(path: &JsonPath) -> String {
    let mut spaced = String::new();
    for character in path.to_string().chars() {
        if character.is_ascii_uppercase() && spaced.ends_with(|c: char| c.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    let words = spaced.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let name = match words.join("_").to_lowercase() {
        name if name.is_empty() => "value".into(),
        name if name.starts_with(|c: char| c.is_ascii_digit()) => format!("_{name}"),
        name => name,
    };
    format!("{name:.LONGEST_NAME$}")
}

//! The sets of text that a route compares with.

use derive_more::Deref;
use nats_sink_model::config::{OneOrMany, Reader, Setting, trim};
use nats_sink_model::json::Json;
use nats_sink_model::record::Labels;

use crate::values::{plain, spell};

const MOST_VALUES: usize = 64;

/// Exact values, or labels if `LABELS` is set: trimmed, without repeats, in the order written.
#[derive(Clone, Debug, PartialEq, Deref)]
#[deref(forward)]
pub struct ValueSet<const LABELS: bool>(Labels);

/// One value, or a list.
pub type Values = ValueSet<false>;
/// A list, or text with semicolons between the labels. Blank labels are dropped.
pub type LabelSet = ValueSet<true>;

impl<const LABELS: bool> ValueSet<LABELS> {
    const LONGEST_CHARS: usize = if LABELS { 128 } else { 512 };

    pub fn holds(&self, value: &str) -> bool {
        self.iter().any(|held| held == value)
    }

    pub fn holds_all(&self, values: &[String]) -> bool {
        values.iter().all(|value| self.holds(value))
    }

    pub fn holds_any(&self, values: &[String]) -> bool {
        values.iter().any(|value| self.holds(value))
    }

    fn read_item(item: &Json, reader: &mut Reader) -> Option<String> {
        match trim(&spell(item, reader)?) {
            "" if LABELS => Some(String::new()),
            text if LABELS && text.contains(';') => {
                reader.refuse("must be one label, with no semicolon")
            }
            text => reader.accept(plain(text, Self::LONGEST_CHARS)),
        }
    }
}

impl<const LABELS: bool> Setting for ValueSet<LABELS> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let items: Vec<_> = match value {
            Json::Null => Vec::new(),
            Json::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| reader.at(index, |reader| Self::read_item(item, reader)))
                .collect(),
            Json::String(text) if LABELS => text
                .split(';')
                .map(|label| Self::read_item(&label.into(), reader))
                .collect(),
            _ if LABELS || value.as_str().is_some() => vec![Self::read_item(value, reader)],
            _ => return reader.wrong_type("text or a list of text", value),
        };
        let items: Vec<_> = items.into_iter().collect::<Option<_>>()?;
        let set: Labels = items.iter().map(String::as_str).collect();
        if set.len() > MOST_VALUES {
            return reader.refuse(format!("must hold at most {MOST_VALUES} values"));
        }
        Some(Self(set))
    }

    fn effective(&self) -> Json {
        Json::array(self.iter().map(String::as_str))
    }

    fn schema() -> Json {
        Option::<OneOrMany<String>>::schema()
    }
}

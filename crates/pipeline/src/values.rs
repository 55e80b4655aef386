//! Kinds of config value that the stages and the priority lanes share.

use derive_more::Deref;
use indexmap::IndexSet;
use nats_sink_model::config::setting::has_controls;
use nats_sink_model::config::{OneOrMany, Reader, Setting, any_of, schema_of_type, trim};
use nats_sink_model::json::Json;
use nats_sink_model::record::Labels;
use nats_sink_model::{choice, text};

const NO_CONTROLS: &str = "must not hold control characters";

pub fn is_longer_than(text: &str, characters: usize) -> bool {
    text.len() > characters && text.chars().count() > characters
}

/// Trims, and refuses text that is blank, too long, or holds control characters.
pub fn plain(text: &str, max_characters: usize) -> Result<String, String> {
    match trim(text) {
        "" => Err("must not be blank".into()),
        text if has_controls(text) => Err(NO_CONTROLS.into()),
        text if is_longer_than(text, max_characters) => {
            Err(format!("must be at most {max_characters} characters"))
        }
        text => Ok(text.to_owned()),
    }
}

text! {
    /// Trimmed, not blank, and without control characters.
    pub struct Plain = |text| plain(text, usize::MAX)
}

text! {
    /// A header name, under the looser of the two rules that nats-sinks has for them.
    pub struct OneLineName = |text| match trim(text) {
        name if name.is_empty() || name.contains(['\0', '\r', '\n']) => {
            Err("must be a header name: not blank, and on one line".into())
        }
        name => Ok(name.to_owned()),
    }
}

choice! {
    pub enum UnmatchedSubjectAction { Reject = "reject", Allow = "allow" }
}

/// Text, or a number or boolean as nats-sinks spells it. Null is blank.
pub fn spell(value: &Json, reader: &mut Reader) -> Option<String> {
    match value {
        Json::Null => Some(String::new()),
        Json::Bool(true) => Some("True".into()),
        Json::Bool(false) => Some("False".into()),
        Json::Number(number) => Some(number.canonical().as_str().to_owned()),
        _ => String::read(value, reader),
    }
}

/// Trimmed text, for which blank means none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OptionalText(pub Option<String>);

impl Setting for OptionalText {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match trim(&spell(value, reader)?) {
            text if has_controls(text) => reader.refuse(NO_CONTROLS),
            text => Some(Self((!text.is_empty()).then(|| text.to_owned()))),
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        Option::<String>::schema()
    }
}

/// Labels as a list, as text with `;` between them, or null. A list's items may hold `;` only if
/// `SPLIT_ITEMS` is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelList<const SPLIT_ITEMS: bool = false>(pub Labels);

impl<const SPLIT_ITEMS: bool> Setting for LabelList<SPLIT_ITEMS> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let mut joined = String::new();
        for item in value.as_array().unwrap_or(std::slice::from_ref(value)) {
            let text = spell(item, reader)?;
            if value.as_array().is_some() && !SPLIT_ITEMS && text.contains(';') {
                return reader.refuse("must not have `;` inside an item of the list");
            }
            joined.extend([&text, ";"]);
        }
        match Labels::parse(&joined) {
            labels if labels.iter().any(|label| has_controls(label)) => reader.refuse(NO_CONTROLS),
            labels => Some(Self(labels)),
        }
    }

    fn effective(&self) -> Json {
        Json::array(self.0.iter().map(String::as_str))
    }

    fn schema() -> Json {
        Distinct::<String>::schema()
    }
}

/// A list without its repeats. One item stands for a list of one, and null for an empty list.
#[derive(Clone, Debug, PartialEq, Deref)]
#[deref(forward)]
pub struct Distinct<T>(Vec<T>);

impl<T: std::ops::Deref<Target = str>> Distinct<T> {
    pub fn has(&self, text: &str) -> bool {
        self.iter().any(|item| **item == *text)
    }
}

impl<T: Setting + Eq + std::hash::Hash> Setting for Distinct<T> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let items = Option::<OneOrMany<T>>::read(value, reader)?;
        let items: IndexSet<_> = items.into_iter().flat_map(|items| items.0).collect();
        Some(Self(items.into_iter().collect()))
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        any_of([Vec::<T>::schema(), T::schema(), schema_of_type("null")])
    }
}

/// A field of a rule that, if it is there at all, replaces the section's own value.
#[derive(Clone, Debug, PartialEq)]
pub struct Override<T>(pub Option<T>);

impl<T: Setting + Default> Setting for Override<T> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        T::read(value, reader).map(|given| Self(Some(given)))
    }

    fn effective(&self) -> Json {
        self.0.as_ref().unwrap_or(&T::default()).effective()
    }

    fn schema() -> Json {
        T::schema()
    }

    fn absent() -> Option<Self> {
        Some(Self(None))
    }
}

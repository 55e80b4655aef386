//! What a setting may ask about the way in which its value was written.
//!
//! YAML without quotes and a value from outside have no type of their own. They reach a setting as
//! text, and the setting says what they mean.

use super::document::{Node, Style, Text, Value, may_be_taken_for_a_type, stand_in_word};
use super::{Path, Reader, Setting, Step};
use crate::json::{Json, Object};

impl Reader {
    fn node_at(&self, path: &Path) -> Option<&Node> {
        self.tree.as_ref()?.find(&path.0)
    }

    fn written(&self) -> Option<&Value> {
        self.node_at(&self.path).map(|node| &node.value)
    }

    fn text(&self) -> Option<&Text> {
        self.node_at(&self.path)?.text()
    }

    /// True for a key of YAML that has nothing after it.
    pub(super) fn is_left_empty(&self, value: &Json) -> bool {
        value.is_null() && matches!(self.written(), Some(Value::Empty))
    }

    pub(super) fn is_tilde(&self, value: &Json) -> bool {
        value.is_null() && matches!(self.written(), Some(Value::Tilde))
    }

    /// True if a variable or a file gave the current value, or a part of it.
    pub fn is_from_outside(&self) -> bool {
        self.text().is_some_and(|text| text.origin.is_outside())
    }

    pub(super) fn is_from_file(&self) -> bool {
        self.text().is_some_and(|text| text.origin.has_file)
    }

    pub(super) fn is_unset(&self) -> bool {
        self.is_unset_at(&self.path)
    }

    pub(super) fn is_unset_at(&self, path: &Path) -> bool {
        let text = self.node_at(path).and_then(Node::text);
        text.is_some_and(|text| text.origin.is_unset)
    }

    /// Something that `T` takes in place of a value that is not at hand, so that the rest of the
    /// config can be checked.
    pub(super) fn stand_in<T: Setting>(&self, value: &Json) -> Option<T> {
        const NUMBERS: [i64; 3] = [1, 200, 100_000];
        let text = self.text().filter(|text| text.origin.is_unset)?;
        if value.as_str() != Some(text.for_a_setting()) {
            return None;
        }
        let word = stand_in_word(text.whole());
        let words = [
            word.to_ascii_uppercase(),
            format!("https://{word}.invalid"),
            format!("nats://{word}.invalid"),
            format!("{word}.invalid:1"),
            format!("file:///{word}"),
        ];
        let others = words
            .map(Json::from)
            .into_iter()
            .chain(NUMBERS.map(Json::from));
        let mut candidates = [value.clone()].into_iter().chain(others);
        candidates.find_map(|candidate| T::read(&candidate, &mut Self::default()))
    }

    /// The value as a number, if it has no type of its own and is spelt as JSON spells one.
    pub fn as_number(&self, value: &Json) -> Json {
        let untyped = self.text().filter(|text| text.style.is_untyped());
        match untyped
            .and(value.as_str())
            .map(|text| Json::parse(text.as_bytes()))
        {
            Some(Ok(number @ Json::Number(_))) => number,
            _ => value.clone(),
        }
    }

    pub(super) fn note_meaning(&mut self, meaning: Json) {
        let is_untyped = self.text().is_some_and(|text| text.style.is_untyped());
        if is_untyped || matches!(self.written(), Some(Value::Tilde)) {
            self.meanings.push((self.path.clone(), meaning));
        }
    }

    /// The current value, once it has been read, with the types that its settings gave its parts.
    pub fn as_understood(&self, value: &Json) -> Json {
        let mut understood = value.clone();
        for (path, meaning) in &self.meanings {
            let below = path.0.strip_prefix(self.path.0.as_slice());
            if let Some(part) = below.and_then(|steps| part_mut(&mut understood, steps)) {
                *part = meaning.clone();
            }
        }
        understood
    }

    /// For JSON of any shape, where no setting says which type a value has.
    pub(super) fn free_form(&mut self, value: &Json) -> Option<Json> {
        if self.is_left_empty(value) {
            return self.refuse(r#"has no value; write one, or null, "" or {}"#);
        }
        match value {
            Json::Array(items) => {
                let read = |(index, item)| self.at(index, |reader| reader.free_form(item));
                let items: Vec<_> = items.iter().enumerate().map(read).collect();
                items.into_iter().collect::<Option<_>>().map(Json::Array)
            }
            Json::Object(members) => {
                let read = |(key, member): (&String, &Json)| {
                    let member = self.at(key.as_str(), |reader| reader.free_form(member))?;
                    Some((key.clone(), member))
                };
                let members: Vec<_> = members.iter().map(read).collect();
                members
                    .into_iter()
                    .collect::<Option<Object>>()
                    .map(Json::Object)
            }
            Json::String(given) => {
                let meaning = match self.text().filter(|text| text.for_a_setting() == given) {
                    Some(text) if text.style == Style::Plain => plain_meaning(given),
                    Some(text) => Ok(text.whole().into()),
                    None => Ok(value.clone()),
                };
                let meaning = self.accept(meaning)?;
                self.note_meaning(meaning.clone());
                Some(meaning)
            }
            _ => Some(value.clone()),
        }
    }
}

/// Gives a type only where every version of YAML gives the same, and no digit is lost by it.
fn plain_meaning(text: &str) -> Result<Json, String> {
    match (text, Json::parse(text.as_bytes())) {
        ("true" | "True" | "TRUE", _) => Ok(true.into()),
        ("false" | "False" | "FALSE", _) => Ok(false.into()),
        (_, Ok(Json::Number(number))) if number.canonical() == number => Ok(Json::Number(number)),
        _ if may_be_taken_for_a_type(text) => Err("could be text, or a number or a boolean; put \
             it in quotes, or write true, false or the number in its shortest form"
            .into()),
        _ => Ok(text.into()),
    }
}

fn part_mut<'a>(value: &'a mut Json, steps: &[Step]) -> Option<&'a mut Json> {
    steps
        .iter()
        .try_fold(value, |value, step| match (value, step) {
            (Json::Object(members), Step::Key(key)) => members.get_mut(key),
            (Json::Array(items), Step::Index(index)) => items.get_mut(*index),
            _ => None,
        })
}

//! What the declaration macros expand to.

use super::{Reader, Setting, nearest, schema_of_type};
use crate::json::{Json, Object};

pub fn field_name(identifier: &'static str) -> &'static str {
    identifier.trim_start_matches("r#")
}

pub fn doc_text(lines: &[&str]) -> String {
    let words: Vec<_> = lines
        .iter()
        .flat_map(|line| line.split_whitespace())
        .collect();
    words.join(" ")
}

/// The members of an object that is being read as a section.
pub struct Fields<'a>(Option<&'a Object>);

impl<'a> Fields<'a> {
    /// Reports every key that is not among `known`.
    pub fn open(value: &'a Json, known: &[&str], reader: &mut Reader) -> Option<Self> {
        if reader.is_left_empty(value) {
            return Some(Self(None));
        }
        let Json::Object(members) = value else {
            return reader.wrong_type("an object", value);
        };
        for key in members.keys().filter(|key| !known.contains(&key.as_str())) {
            let advice = match nearest(key, known) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("the keys allowed here are {}", known.join(", ")),
            };
            reader.refuse_at(key.as_str(), format!("unknown key; {advice}"));
        }
        Some(Self(Some(members)))
    }

    pub fn read<T: Setting>(
        &self,
        key: &str,
        default: Option<Json>,
        reader: &mut Reader,
    ) -> Option<T> {
        let written = self.0.and_then(|members| members.get(key));
        // For a value that is not at hand, the default agrees best with the other settings.
        // An address is the exception, or two unknown servers would seem to be one.
        let is_address = |it: &Json| it.as_str().is_some_and(|text| text.contains("://"));
        let stands_in = default
            .as_ref()
            .is_some_and(|it| !it.is_null() && !is_address(it));
        let written = written.filter(|_| !stands_in || !reader.at(key, |it| it.is_unset()));
        match written.or(default.as_ref()) {
            Some(value) => reader.read_at(key, value),
            None => T::absent().or_else(|| reader.at(key, |reader| reader.refuse("is required"))),
        }
    }
}

#[derive(Default)]
pub struct SectionSchema {
    properties: Object,
    required: Vec<Json>,
}

impl SectionSchema {
    pub fn field<T: Setting>(&mut self, key: &str, docs: &[&str], default: Option<Json>) {
        let mut schema = T::schema();
        if !docs.is_empty() {
            schema = schema.with("description", doc_text(docs));
        }
        match default {
            Some(default) => schema = schema.with("default", default),
            None if T::absent().is_none() => self.required.push(key.into()),
            None => {}
        }
        self.properties.insert(key.to_owned(), schema);
    }

    pub fn finish(self, docs: &[&str]) -> Json {
        schema_of_type("object")
            .with("description", doc_text(docs))
            .with("properties", self.properties)
            .with("required", Json::Array(self.required))
            .with("additionalProperties", false)
    }
}

/// The position in `names` of the text in `value`, once `normalise` has tidied it.
pub fn read_choice(
    value: &Json,
    names: &[&str],
    normalise: fn(&str) -> String,
    reader: &mut Reader,
) -> Option<usize> {
    let allowed = || format!("one of \"{}\"", names.join("\", \""));
    let Json::String(text) = value else {
        return reader.wrong_type(&allowed(), value);
    };
    let text = normalise(text);
    names.iter().position(|name| *name == text).or_else(|| {
        let hint = nearest(&text, names).map(|meant| format!("; did you mean \"{meant}\"?"));
        reader.refuse(format!("must be {}{}", allowed(), hint.unwrap_or_default()))
    })
}

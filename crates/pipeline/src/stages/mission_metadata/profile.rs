//! Profiles that an operator defines in the config.

use std::collections::HashSet;

use nats_sink_model::config::{
    EMPTY_LIST, Int, List, NULL, Reader, Setting, any_of, schema_of_type, trim,
};
use nats_sink_model::json::Json;
use nats_sink_model::{choice, section, text};

use super::bounds::{KeyName, check_name};
use crate::values::{is_longer_than, plain};

const MAX_FIELD_RULES: usize = 128;

section! {
    /// Rules for the mission metadata whose `profile` is this name.
    pub struct Profile {
        /// The value of `profile` that selects these rules.
        name: ProfileName,
        /// The value that `profile_version` must have: an integer, or text of up to 64 characters.
        version: Option<Version> = NULL,
        /// Fields that must be there. With the optional ones, at most 128.
        required_fields: Vec<FieldRule> = EMPTY_LIST,
        /// Fields that are checked if they are there.
        optional_fields: Vec<FieldRule> = EMPTY_LIST,
        /// Whether the object may have fields that are not listed.
        unknown_fields: UnknownFields = "allow",
        /// The most levels of objects and lists, the outermost object included.
        max_depth: Option<Int<0, 8>> = NULL,
        /// The most fields in the outermost object, `profile` included.
        max_fields: Option<Int<0, 128>> = NULL,
    }
    check = Profile::check
}

section! {
    /// The rule for one field of the outermost object.
    pub struct FieldRule {
        /// Its key. It may not be `profile`, nor look like the name of a secret.
        name: KeyName,
        /// Its JSON type. `1.0` is a number but not an integer.
        r#type: FieldType,
        /// The most characters in a string.
        max_length: Option<Int<0, 4096>> = NULL,
        /// The only values allowed, at most 128. Empty allows any.
        r#enum: Scalars = EMPTY_LIST,
        /// The most items in an array.
        max_items: Option<Int<0, 256>> = NULL,
        /// The most levels of objects and lists, the field's own included.
        max_depth: Option<Int<0, 8>> = NULL,
        /// The most fields in an object.
        max_fields: Option<Int<0, 128>> = NULL,
    }
    check = FieldRule::check
}

text! {
    pub struct ProfileName = |text| check_name(trim(text)).map(|()| trim(text).to_owned())
}

choice! {
    pub enum UnknownFields { Allow = "allow", Forbid = "forbid" }
}

choice! {
    pub enum FieldType {
        Array = "array",
        Boolean = "boolean",
        Integer = "integer",
        Null = "null",
        Number = "number",
        Object = "object",
        String = "string",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Version(Json);

impl Setting for Version {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match (reader.as_number(value), value) {
            (Json::Number(number), _) if number.is_integer() && number.as_f64() >= 0.0 => {
                Some(Self(Json::Number(number)))
            }
            (_, Json::String(text)) => reader.accept(plain(text, 64).map(|text| Self(text.into()))),
            _ => reader.refuse("must be text, or a whole number of at least 0"),
        }
    }

    fn effective(&self) -> Json {
        self.0.clone()
    }

    fn schema() -> Json {
        any_of([schema_of_type("integer"), schema_of_type("string")])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scalars(Vec<Json>);

type UncheckedScalars = Option<List<Json, 0, 128>>;

impl Setting for Scalars {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let items =
            UncheckedScalars::read(value, reader)?.map_or_else(Vec::new, |all| all.to_vec());
        if items.iter().any(|item| depth(item) > 0) {
            return reader.refuse("must hold no list and no object");
        }
        Some(Self(items))
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        UncheckedScalars::schema()
    }
}

impl Profile {
    fn rules(&self) -> impl Iterator<Item = &FieldRule> {
        self.required_fields.iter().chain(&self.optional_fields)
    }

    fn check(&mut self, reader: &mut Reader) {
        let mut names = HashSet::new();
        if !self.rules().all(|rule| names.insert(&rule.name)) {
            reader.refuse::<()>("must list each field once");
        } else if names.len() > MAX_FIELD_RULES {
            reader.refuse::<()>(format!("must list at most {MAX_FIELD_RULES} fields"));
        }
    }

    pub(super) fn admit(&self, document: &Json) -> Result<(), String> {
        self.first_fault(document)
            .map_err(|fault| format!("breaks the profile {}: {fault}", self.name))
    }

    fn first_fault(&self, document: &Json) -> Result<(), String> {
        if let Some(Version(wanted)) = &self.version
            && !document
                .get("profile_version")
                .is_some_and(|found| is_same(found, wanted))
        {
            return Err(format!("profile_version must be {wanted}"));
        }
        check_shape(document, self.max_depth, self.max_fields)
            .map_err(|fault| format!("it {fault}"))?;
        let mut required = self.required_fields.iter();
        if let Some(missing) = required.find(|rule| document.get(&rule.name).is_none()) {
            return Err(format!("{} is required", missing.name));
        }
        for (key, value) in document.as_object().into_iter().flatten() {
            let is_implied =
                key == "profile" || (key == "profile_version" && self.version.is_some());
            match self.rules().find(|rule| *rule.name == **key) {
                Some(rule) => rule
                    .admit(value)
                    .map_err(|fault| format!("{key} {fault}"))?,
                None if is_implied || self.unknown_fields == UnknownFields::Allow => {}
                None => return Err("it has a field that the profile does not list".into()),
            }
        }
        Ok(())
    }
}

impl FieldRule {
    fn check(&mut self, reader: &mut Reader) {
        reader.require(*self.name != *"profile", "name", "must not be `profile`");
        for (field, is_set, needs) in [
            ("max_length", self.max_length.is_some(), FieldType::String),
            ("max_items", self.max_items.is_some(), FieldType::Array),
            ("max_fields", self.max_fields.is_some(), FieldType::Object),
        ] {
            if is_set && self.r#type != needs {
                reader.fault(field, format!("is allowed only with the type \"{needs}\""));
            }
        }
    }

    fn admit(&self, value: &Json) -> Result<(), String> {
        match (self.r#type, value) {
            (FieldType::String, Json::String(text)) => {
                let exceeded = |most: &Int<0, 4096>| is_longer_than(text, most.usize());
                if let Some(most) = self.max_length.filter(exceeded) {
                    return Err(format!("must be at most {most} characters"));
                }
            }
            (FieldType::Array, Json::Array(items)) => {
                if let Some(most) = self.max_items.filter(|most| items.len() > most.usize()) {
                    return Err(format!("must have at most {most} items"));
                }
            }
            (FieldType::Integer, Json::Number(number)) if number.is_integer() => {}
            (FieldType::Number, Json::Number(_))
            | (FieldType::Boolean, Json::Bool(_))
            | (FieldType::Object, Json::Object(_))
            | (FieldType::Null, Json::Null) => {}
            (wanted, _) => return Err(format!("must be of the type {wanted}")),
        }
        let allowed = &self.r#enum.0;
        if !allowed.is_empty() && !allowed.iter().any(|item| is_same(item, value)) {
            return Err("must be one of the values in its enum".into());
        }
        check_shape(value, self.max_depth, self.max_fields)
    }
}

fn check_shape(
    value: &Json,
    max_depth: Option<Int<0, 8>>,
    max_fields: Option<Int<0, 128>>,
) -> Result<(), String> {
    if let Some(most) = max_depth.filter(|most| depth(value) > most.usize()) {
        return Err(format!("must nest at most {most} levels deep"));
    }
    let fields = value.as_object().map_or(0, |members| members.len());
    match max_fields.filter(|most| fields > most.usize()) {
        Some(most) => Err(format!("must have at most {most} fields")),
        None => Ok(()),
    }
}

fn depth(value: &Json) -> usize {
    match value {
        Json::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Json::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// As in nats-sinks, `1`, `1.0` and `true` are one value.
fn is_same(left: &Json, right: &Json) -> bool {
    let numeric = |value: &Json| match value {
        Json::Number(number) => Some(number.as_f64()),
        Json::Bool(value) => Some(f64::from(u8::from(*value))),
        _ => None,
    };
    left == right || numeric(left).is_some_and(|number| numeric(right) == Some(number))
}

//! One security label profile, read from a header or from the config.

use nats_sink_model::config::{Reader, Setting, schema_of_type};
use nats_sink_model::json::Json;
use nats_sink_model::record::{Labels, Record};

use crate::stages::mission_metadata::{bounds, first_party};
use crate::values::plain;

const PROFILE_NAME: &str = "nats-sinks.security-label.v1";
const MAX_CHARACTERS: usize = 512;
const MAX_ITEMS: usize = 128;

/// The fields that every profile has once it is tidied, besides `profile`.
const FIELDS: [&str; 9] = [
    "priority",
    "classification",
    "labels",
    "releasability",
    "handling_caveats",
    "owner",
    "originator",
    "policy_id",
    "retention_category",
];

type FromMessage = fn(&Record) -> Json;

/// The fields that come from the message if a profile leaves them out.
const INHERITED: [(&str, FromMessage); 3] = [
    ("priority", |record| record.priority.as_deref().into()),
    ("classification", |record| {
        record.classification.as_deref().into()
    }),
    ("labels", |record| list_of(&record.labels)),
];

#[derive(Clone, Debug, PartialEq)]
pub struct LabelProfile {
    /// With all ten fields.
    pub(super) document: Json,
    /// Follows the order of `INHERITED`.
    inherits: [bool; 3],
}

impl LabelProfile {
    pub(super) fn new(given: &Json) -> Result<Self, String> {
        bounds::check_structure(given)?;
        let is_known = |key: &str| matches!(key, "profile" | "extensions") || FIELDS.contains(&key);
        let mut keys = given.as_object().into_iter().flat_map(|all| all.keys());
        if !keys.all(|key| is_known(key)) {
            let names = FIELDS.join(", ");
            return Err(format!("may have only profile, {names} and extensions"));
        }
        let name = given.get("profile");
        if name.is_some_and(|name| name.as_str().map(str::trim) != Some(PROFILE_NAME)) {
            return Err(format!("has a `profile` other than {PROFILE_NAME}"));
        }
        let mut document = Json::object([("profile", PROFILE_NAME.into())]);
        for name in FIELDS {
            document = with_tidied(document, name, given.get(name).unwrap_or(&Json::Null))?;
        }
        match given.get("extensions") {
            None | Some(Json::Null) => {}
            Some(extensions @ Json::Object(_)) => {
                first_party::check(extensions)
                    .map_err(|fault| format!("has an `extensions` that {fault}"))?;
                document = document.with("extensions", extensions.clone());
            }
            Some(_) => return Err("has an `extensions` that is not an object".into()),
        }
        let inherits = INHERITED.map(|(name, _)| given.get(name).is_none());
        Ok(Self { document, inherits })
    }

    /// The document, with what it left out taken from the message.
    pub(super) fn complete(self, record: &Record) -> Result<Json, String> {
        let mut document = self.document;
        for ((name, from_message), inherits) in INHERITED.into_iter().zip(self.inherits) {
            if inherits {
                document = with_tidied(document, name, &from_message(record))?;
            }
        }
        Ok(document)
    }
}

fn with_tidied(document: Json, name: &str, value: &Json) -> Result<Json, String> {
    let tidied = match name {
        "labels" | "releasability" | "handling_caveats" => tidy_list(value),
        _ => tidy_text(value),
    };
    let tidied = tidied.map_err(|rule| format!("has a bad `{name}`: it {rule}"))?;
    Ok(document.with(name, tidied))
}

fn tidy_text(value: &Json) -> Result<Json, String> {
    match value {
        Json::Null => Ok(Json::Null),
        Json::String(text) if text.trim().is_empty() => Ok(Json::Null),
        Json::String(text) => plain(text, MAX_CHARACTERS).map(Json::from),
        _ => Err("must be text or null".into()),
    }
}

fn tidy_list(value: &Json) -> Result<Json, String> {
    let labels = match value {
        Json::Null => Labels::default(),
        Json::String(text) => Labels::parse(text),
        Json::Array(items) => items
            .iter()
            .map(|item| item.as_str().filter(|text| !text.contains(';')))
            .collect::<Option<_>>()
            .ok_or("must hold only text, with no `;` inside an item")?,
        _ => return Err("must be a list, text with `;` between items, or null".into()),
    };
    if labels.len() > MAX_ITEMS {
        return Err(format!("must have at most {MAX_ITEMS} items"));
    }
    for label in labels.iter() {
        plain(label, MAX_CHARACTERS).map_err(|rule| format!("has an item that {rule}"))?;
    }
    Ok(list_of(&labels))
}

fn list_of(labels: &Labels) -> Json {
    Json::array(labels.iter().map(String::as_str))
}

impl Setting for LabelProfile {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let mut profile = value.clone();
        if let Some(extensions) = value.get("extensions").filter(|it| !it.is_null()) {
            profile = profile.with(
                "extensions",
                reader.read_at::<Json>("extensions", extensions)?,
            );
        }
        reader.accept(Self::new(&profile))
    }

    fn effective(&self) -> Json {
        self.document.clone()
    }

    fn schema() -> Json {
        schema_of_type("object")
    }
}

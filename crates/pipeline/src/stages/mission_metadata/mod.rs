//! One checked JSON object of context for each record.

pub(super) mod bounds;
pub(super) mod first_party;
mod profile;

use std::collections::HashSet;
use std::sync::Arc;

use nats_sink_model::config::{EMPTY_LIST, Int, List, NULL, Reader, Setting, schema_of_type};
use nats_sink_model::json::Json;
use nats_sink_model::record::{ErrorType, Record, Rejection, SubjectPattern};
use nats_sink_model::section;

use self::profile::Profile;
use crate::values::{Distinct, OneLineName, Plain};

section! {
    /// A JSON object of context, checked and stored beside each payload.
    pub struct MissionMetadataConfig {
        /// When off, the header is stored like any other and nothing here applies.
        enabled: bool = false,
        /// The header that carries the object. Present but blank, it means none.
        header: OneLineName = "Nats-Sinks-Mission-Metadata",
        /// The object when neither the header nor a rule gives one.
        default: Option<SharedObject> = NULL,
        /// Defaults by subject. The first rule that matches wins.
        rules: Vec<MissionMetadataRule> = EMPTY_LIST,
        /// The largest object, both as sent and as canonical JSON.
        max_bytes: Int<1, 262_144> = 8192,
        /// The values that the object's `profile` may have. Empty allows any, or none.
        allowed_profiles: Distinct<Plain> = EMPTY_LIST,
        /// Your own rules for objects, chosen by their `profile`.
        profiles: List<Profile, 0, 64> = EMPTY_LIST,
    }
    check = MissionMetadataConfig::check
}

section! {
    /// The default object for some subjects.
    pub struct MissionMetadataRule {
        /// The subjects, with `*` and `>` as wildcards.
        subject: SubjectPattern,
        /// The object. Null means none, even if there is a default.
        metadata: Option<SharedObject>,
    }
}

/// An object within the limits, which all the records that take it share.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedObject(Arc<Json>);

impl Setting for SharedObject {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let object = Json::read(value, reader)?;
        reader.accept(bounds::check_structure(&object))?;
        Some(Self(Arc::new(object)))
    }

    fn effective(&self) -> Json {
        Json::clone(&self.0)
    }

    fn schema() -> Json {
        schema_of_type("object")
    }
}

impl MissionMetadataConfig {
    fn check(&mut self, reader: &mut Reader) {
        let mut names = HashSet::new();
        reader.check_each("profiles", &*self.profiles, |profile, reader| {
            let is_new = names.insert(&profile.name);
            reader.require(is_new, "name", "is the name of an earlier profile");
        });
        let check_default = |field, object: &Option<SharedObject>, reader: &mut Reader| {
            if let Some(Err(fault)) = object.as_ref().map(|object| self.admit(&object.0)) {
                reader.fault(field, fault);
            }
        };
        check_default("default", &self.default, reader);
        reader.check_each("rules", &self.rules, |rule, reader| {
            check_default("metadata", &rule.metadata, reader);
        });
    }

    pub(super) fn apply(&self, record: &mut Record) -> Result<(), Rejection> {
        record.mission_metadata = match record.headers.get(&self.header) {
            Some("") => None,
            Some(sent) => Some(Arc::new(self.parse(sent).map_err(|fault| {
                let reason = format!("the mission metadata in {} {fault}", self.header);
                Rejection::new(ErrorType::Validation, reason).at_stage("mission_metadata")
            })?)),
            // It has them from a spool.
            None if record.mission_metadata.is_some() => return Ok(()),
            None => {
                let mut rules = self.rules.iter();
                let rule = rules.find(|rule| rule.subject.matches(&record.subject));
                let object = rule.map_or(&self.default, |rule| &rule.metadata);
                object.as_ref().map(|object| Arc::clone(&object.0))
            }
        };
        Ok(())
    }

    fn parse(&self, sent: &str) -> Result<Json, String> {
        let document = bounds::parse_header(sent, self.max_bytes.usize())?;
        bounds::check_structure(&document)?;
        self.admit(&document)?;
        Ok(document)
    }

    /// The rules that depend on this config, for an object that is within the limits.
    fn admit(&self, document: &Json) -> Result<(), String> {
        bounds::check_canonical_size(document, self.max_bytes.usize())?;
        let name = document.get("profile").and_then(Json::as_str);
        let allowed = &self.allowed_profiles;
        if !allowed.is_empty() && !name.is_some_and(|name| allowed.has(name)) {
            return Err("must have a `profile` that is in allowed_profiles".into());
        }
        first_party::check(document)?;
        let mut profiles = self.profiles.iter();
        let profile = profiles.find(|profile| name == Some(&profile.name));
        profile.map_or(Ok(()), |profile| profile.admit(document))
    }
}

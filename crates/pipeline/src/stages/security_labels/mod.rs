//! A structured security label for each record, checked against the operator's vocabularies.

mod profile;

use std::sync::Arc;

use nats_sink_model::config::{EMPTY_LIST, Int, NULL, Reader};
use nats_sink_model::json::Json;
use nats_sink_model::record::{ErrorType, Record, Rejection, SubjectPattern};
use nats_sink_model::section;

use self::profile::LabelProfile;
use super::mission_metadata::bounds;
use crate::values::{Distinct, OneLineName, Plain};

section! {
    /// A security label profile, checked and stored beside each payload. It describes a record,
    /// and controls no access to it.
    pub struct SecurityLabelsConfig {
        /// When off, the header is stored like any other and nothing here applies.
        enabled: bool = false,
        /// The header that carries the profile as JSON. Present but blank, it means none.
        header: OneLineName = "Nats-Sinks-Security-Labels",
        /// The profile when neither the header nor a rule gives one. If it leaves out `priority`,
        /// `classification` or `labels`, they come from the message.
        default: Option<LabelProfile> = NULL,
        /// Defaults by subject. The first rule that matches wins.
        rules: Vec<SecurityLabelRule> = EMPTY_LIST,
        /// The largest profile, both as sent and as canonical JSON with all its fields.
        max_bytes: Int<1, 262_144> = 8192,
        /// The values that `priority` may have. Empty allows any.
        allowed_priorities: Distinct<Plain> = EMPTY_LIST,
        /// The values that `classification` may have. Empty allows any.
        allowed_classifications: Distinct<Plain> = EMPTY_LIST,
        /// The values that `releasability` may hold. Empty allows any.
        allowed_releasability: Distinct<Plain> = EMPTY_LIST,
        /// The values that `handling_caveats` may hold. Empty allows any.
        allowed_handling_caveats: Distinct<Plain> = EMPTY_LIST,
        /// The values that `retention_category` may have. Empty allows any.
        allowed_retention_categories: Distinct<Plain> = EMPTY_LIST,
    }
    check = SecurityLabelsConfig::check
}

section! {
    /// The default profile for some subjects.
    pub struct SecurityLabelRule {
        /// The subjects, with `*` and `>` as wildcards.
        subject: SubjectPattern,
        /// The profile. Null means none, even if there is a default.
        profile: Option<LabelProfile>,
    }
}

impl SecurityLabelsConfig {
    fn check(&mut self, reader: &mut Reader) {
        let check_default = |field, profile: &Option<LabelProfile>, reader: &mut Reader| {
            if let Some(Err(fault)) = profile.as_ref().map(|given| self.admit(&given.document)) {
                reader.fault(field, fault);
            }
        };
        check_default("default", &self.default, reader);
        reader.check_each("rules", &self.rules, |rule, reader| {
            check_default("profile", &rule.profile, reader);
        });
    }

    pub(super) fn apply(&self, record: &mut Record) -> Result<(), Rejection> {
        // It has them from a spool.
        if record.security_labels.is_some() && record.headers.get(&self.header).is_none() {
            return Ok(());
        }
        let document = self.resolve(record).map_err(|fault| {
            let reason = format!("the security label profile {fault}");
            Rejection::new(ErrorType::Validation, reason).at_stage("security_labels")
        })?;
        record.security_labels = document.map(Arc::new);
        Ok(())
    }

    fn resolve(&self, record: &Record) -> Result<Option<Json>, String> {
        let profile = match record.headers.get(&self.header) {
            Some("") => None,
            Some(sent) => {
                let given = bounds::parse_header(sent, self.max_bytes.usize())?;
                Some(LabelProfile::new(&given)?)
            }
            None => {
                let mut rules = self.rules.iter();
                let rule = rules.find(|rule| rule.subject.matches(&record.subject));
                rule.map_or(&self.default, |rule| &rule.profile).clone()
            }
        };
        let Some(profile) = profile else {
            return Ok(None);
        };
        let document = profile.complete(record)?;
        self.admit(&document)?;
        Ok(Some(document))
    }

    fn admit(&self, document: &Json) -> Result<(), String> {
        for (field, allowed) in [
            ("priority", &self.allowed_priorities),
            ("classification", &self.allowed_classifications),
            ("releasability", &self.allowed_releasability),
            ("handling_caveats", &self.allowed_handling_caveats),
            ("retention_category", &self.allowed_retention_categories),
        ] {
            let Some(value) = document.get(field).filter(|_| !allowed.is_empty()) else {
                continue;
            };
            let items = value.as_array().unwrap_or(std::slice::from_ref(value));
            let mut words = items.iter().filter_map(Json::as_str);
            if !words.all(|word| allowed.has(word)) {
                return Err(format!("has a `{field}` that the config does not allow"));
            }
        }
        bounds::check_canonical_size(document, self.max_bytes.usize())
    }
}

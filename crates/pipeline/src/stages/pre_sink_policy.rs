//! What a record must have before any sink sees it.

use nats_sink_model::config::{EMPTY_LIST, Int, NULL, Reader};
use nats_sink_model::encryption::Envelope;
use nats_sink_model::json::Json;
use nats_sink_model::record::{ErrorType, Record, Rejection, SubjectPattern};
use nats_sink_model::section;

use super::mission_metadata::bounds::KeyName;
use crate::values::{Distinct, LabelList, UnmatchedSubjectAction, is_longer_than};

const STAGE: &str = "pre_sink_policy";
const MAX_LABEL_CHARACTERS: usize = 128;

section! {
    /// Refuses records that lack what their subject requires.
    pub struct PreSinkPolicyConfig {
        /// Needs at least one rule.
        enabled: bool = false,
        /// What becomes of a message whose subject matches no rule.
        unmatched_subject_action: UnmatchedSubjectAction = "reject",
        /// The requirements. Every rule that matches applies.
        rules: Vec<PolicyRule> = EMPTY_LIST,
    }
    check = PreSinkPolicyConfig::check
}

section! {
    /// Requirements for some subjects. It must make at least one.
    pub struct PolicyRule {
        /// The subjects, with `*` and `>` as wildcards.
        subject: SubjectPattern = ">",
        /// The record must have a priority.
        require_priority: bool = false,
        /// The record must have a classification.
        require_classification: bool = false,
        /// Labels that it must all have: a list, or text with `;` between them.
        required_labels: LabelList<true> = EMPTY_LIST,
        /// The record must have mission metadata.
        require_mission_metadata: bool = false,
        /// The payload must be an encryption envelope, made here or by the publisher.
        require_encrypted_payload: bool = false,
        /// The largest payload, or encryption envelope.
        max_payload_bytes: Option<Int<0, { 1 << 30 }>> = NULL,
        /// The only keys that the outermost mission metadata object may have. Null allows any.
        allowed_mission_metadata_keys: Option<Distinct<KeyName>> = NULL,
    }
    check = PolicyRule::check
}

impl PreSinkPolicyConfig {
    fn check(&mut self, reader: &mut Reader) {
        let has_work = !self.enabled || !self.rules.is_empty();
        reader.require(has_work, "rules", "must hold a rule when enabled is true");
    }

    pub(super) fn admit(&self, record: &Record) -> Result<(), Rejection> {
        let mut faults = Vec::new();
        let mut is_covered = self.unmatched_subject_action == UnmatchedSubjectAction::Allow;
        for (index, rule) in self.rules.iter().enumerate() {
            if rule.subject.matches(&record.subject) {
                is_covered = true;
                let unmet = rule.unmet(record);
                faults.extend(unmet.map(|field| format!("it fails rules[{index}].{field}")));
            }
        }
        if !is_covered {
            faults.push("its subject matches no rule".into());
        }
        if faults.is_empty() {
            return Ok(());
        }
        let reason = format!("{STAGE} refused the message: {}", faults.join("; "));
        Err(Rejection::new(ErrorType::PolicyViolation, reason).at_stage(STAGE))
    }
}

impl PolicyRule {
    fn check(&mut self, reader: &mut Reader) {
        let labels = &self.required_labels.0;
        if labels
            .iter()
            .any(|label| is_longer_than(label, MAX_LABEL_CHARACTERS))
        {
            let rule = format!("must hold labels of at most {MAX_LABEL_CHARACTERS} characters");
            reader.fault("required_labels", rule);
        }
        let requires_something = self.require_priority
            || self.require_classification
            || !labels.is_empty()
            || self.require_mission_metadata
            || self.require_encrypted_payload
            || self.max_payload_bytes.is_some()
            || self.allowed_mission_metadata_keys.is_some();
        if !requires_something {
            reader.refuse::<()>("must make at least one requirement");
        }
    }

    /// The names of the fields whose requirement the record fails.
    fn unmet(&self, record: &Record) -> impl Iterator<Item = &'static str> {
        let payload = record.payload();
        let mission = record.mission_metadata.as_deref().and_then(Json::as_object);
        let mut required_labels = self.required_labels.0.iter();
        let is_encrypted = || record.is_sealed() || Envelope::parse(payload.bytes()).is_ok();
        let allowed_keys = self.allowed_mission_metadata_keys.as_ref();
        let has_other_key = allowed_keys
            .zip(mission)
            .is_some_and(|(allowed, object)| !object.keys().all(|key| allowed.has(key)));
        let lacks_priority = self.require_priority && record.priority.is_none();
        let lacks_classification = self.require_classification && record.classification.is_none();
        let lacks_label = !required_labels.all(|label| record.labels.contains(label));
        let lacks_mission = self.require_mission_metadata && mission.is_none();
        let is_in_clear = self.require_encrypted_payload && !is_encrypted();
        let is_too_large = self
            .max_payload_bytes
            .is_some_and(|most| payload.len() > most.usize());
        [
            ("require_priority", lacks_priority),
            ("require_classification", lacks_classification),
            ("required_labels", lacks_label),
            ("require_mission_metadata", lacks_mission),
            ("require_encrypted_payload", is_in_clear),
            ("max_payload_bytes", is_too_large),
            ("allowed_mission_metadata_keys", has_other_key),
        ]
        .into_iter()
        .filter_map(|(field, fails)| fails.then_some(field))
    }
}

//! The `message_authenticity` section.

use std::ops::RangeInclusive;

use nats_sink_model::config::setting::UpperEnvName;
use nats_sink_model::config::{EMPTY_LIST, NULL, Reader, Secret, Setting, trim};
use nats_sink_model::encryption::KeySource;
use nats_sink_model::json::Json;
use nats_sink_model::record::SubjectPattern;
use nats_sink_model::{choice, section, text};

use crate::values::{Distinct, Plain, UnmatchedSubjectAction, plain};

section! {
    /// Checks each publisher's signature before its message is stored.
    pub struct MessageAuthenticityConfig {
        /// Needs at least one rule.
        enabled: bool = false,
        /// What becomes of a message whose subject matches no rule.
        unmatched_subject_action: UnmatchedSubjectAction = "reject",
        /// The header that carries the signature, in base64.
        signature_header: Plain = "Nats-Sinks-Authenticity-Signature",
        /// The header that names the algorithm.
        algorithm_header: Plain = "Nats-Sinks-Authenticity-Algorithm",
        /// The header that names the key.
        key_id_header: Plain = "Nats-Sinks-Authenticity-Key-Id",
        /// What each subject must be signed with. The first rule that matches wins.
        rules: Vec<AuthenticityRule> = EMPTY_LIST,
    }
    check = MessageAuthenticityConfig::check
}

section! {
    /// The signature that some subjects must carry.
    pub struct AuthenticityRule {
        /// The subjects, with `*` and `>` as wildcards.
        subject: SubjectPattern,
        /// `false` lets these subjects pass unsigned.
        enabled: bool = true,
        /// The algorithm, which the message must name too.
        algorithm: SignatureAlgorithm = "hmac-sha256",
        /// The key's public name, which the message must give. Required in an enabled rule.
        key_id: Option<KeyId> = NULL,
        /// In base64: an HMAC secret of 32 to 1024 bytes, or a 32-byte Ed25519 public key.
        key_b64: Option<Secret> = NULL,
        /// The environment variable that holds the key instead.
        key_b64_env: Option<UpperEnvName> = NULL,
        /// What the signature covers besides the payload.
        signed_fields: SignedFields = SignedFields::usual(),
    }
    check = AuthenticityRule::check
}

choice! {
    pub enum SignatureAlgorithm { HmacSha256 = "hmac-sha256", Ed25519 = "ed25519" }
    normalise = SignatureAlgorithm::normalise
}

choice! {
    /// In the order of their names, which is their order in the signed document.
    #[derive(PartialOrd, Ord)]
    pub enum SignedField {
        Classification = "classification",
        Labels = "labels",
        MessageId = "message_id",
        MissionMetadata = "mission_metadata",
        Priority = "priority",
        SecurityLabels = "security_labels",
        Subject = "subject",
    }
    normalise = |text: &str| trim(text).to_lowercase().replace('-', "_")
}

text! {
    pub struct KeyId = |text| plain(text, 128)
}

/// Null stands for the usual fields, and an empty list for none.
#[derive(Clone, Debug, PartialEq)]
pub struct SignedFields(pub Distinct<SignedField>);

impl SignedFields {
    fn usual() -> Json {
        Json::array(["subject", "message_id"])
    }
}

impl Setting for SignedFields {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match value {
            Json::Null => Self::read(&Self::usual(), reader),
            _ => Distinct::read(value, reader).map(Self),
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        Distinct::<SignedField>::schema()
    }
}

impl SignatureAlgorithm {
    pub(super) fn normalise(text: &str) -> String {
        trim(text).to_lowercase().replace('_', "-")
    }

    pub(super) fn key_bytes(self) -> RangeInclusive<usize> {
        match self {
            Self::HmacSha256 => 32..=1024,
            Self::Ed25519 => 32..=32,
        }
    }
}

impl MessageAuthenticityConfig {
    fn check(&mut self, reader: &mut Reader) {
        let has_work = !self.enabled || !self.rules.is_empty();
        reader.require(has_work, "rules", "must hold a rule when enabled is true");
        let [signature, algorithm, key_id] = [
            &self.signature_header,
            &self.algorithm_header,
            &self.key_id_header,
        ]
        .map(|name| name.to_lowercase());
        if signature == algorithm || signature == key_id || algorithm == key_id {
            reader.refuse::<()>("signature_header, algorithm_header and key_id_header must differ");
        }
    }
}

impl AuthenticityRule {
    fn key(&self) -> Option<KeySource<'_>> {
        KeySource::of(self.key_b64.as_ref(), self.key_b64_env.as_deref())
    }

    /// `path` is where the rule is in the config, for the error.
    pub(super) fn key_and_id(&self, path: &str) -> Result<(KeySource<'_>, &KeyId), String> {
        let both = self.key().zip(self.key_id.as_ref());
        both.ok_or_else(|| format!("{path} needs a key and its key_id"))
    }

    /// In their order in the signed document.
    pub(super) fn sorted_fields(&self) -> Vec<SignedField> {
        let mut fields = self.signed_fields.0.to_vec();
        fields.sort_unstable();
        fields
    }

    fn check(&mut self, reader: &mut Reader) {
        let size_bytes = self.enabled.then(|| self.algorithm.key_bytes());
        let variable = self.key_b64_env.as_deref();
        KeySource::check(self.key_b64.as_ref(), variable, size_bytes, reader);
        if self.enabled {
            reader.require(self.key_id.is_some(), "key_id", "is required");
            let advice = "the rule needs a key: set key_b64_env or key_b64";
            reader.require(self.key().is_some(), "key_b64_env", advice);
        }
    }
}

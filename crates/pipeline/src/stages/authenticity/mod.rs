//! Verifies publishers' signatures.

mod config;
mod signing;

use aws_lc_rs::hmac;
use aws_lc_rs::signature::{ED25519, ParsedPublicKey};
use nats_sink_model::encryption::decode_base64;
use nats_sink_model::json::{JsonWriter, Style};
use nats_sink_model::record::{ErrorType, Reason, Record, Rejection, SubjectPattern};

pub use self::config::MessageAuthenticityConfig;
use self::config::{AuthenticityRule, SignatureAlgorithm, SignedField};
use crate::values::{Plain, UnmatchedSubjectAction};

const STAGE: &str = "message_authenticity";

pub(super) struct Authenticity {
    signature_header: Plain,
    algorithm_header: Plain,
    key_id_header: Plain,
    unmatched_subject_action: UnmatchedSubjectAction,
    /// A rule with no verifier exempts its subjects.
    rules: Vec<(SubjectPattern, Option<Verifier>)>,
}

impl Authenticity {
    pub fn new(config: &MessageAuthenticityConfig) -> Result<Self, Reason> {
        let mut rules = Vec::new();
        for (index, rule) in config.rules.iter().enumerate() {
            let path = format!("{STAGE}.rules[{index}]");
            let verifier = rule.enabled.then(|| Verifier::new(rule, &path));
            rules.push((rule.subject.clone(), verifier.transpose()?));
        }
        Ok(Self {
            signature_header: config.signature_header.clone(),
            algorithm_header: config.algorithm_header.clone(),
            key_id_header: config.key_id_header.clone(),
            unmatched_subject_action: config.unmatched_subject_action,
            rules,
        })
    }

    pub fn admit(&self, record: &Record) -> Result<(), Rejection> {
        let mut rules = self.rules.iter();
        let verdict = match rules.find(|(subjects, _)| subjects.matches(&record.subject)) {
            Some((_, Some(verifier))) => self.verify(verifier, record),
            None if self.unmatched_subject_action == UnmatchedSubjectAction::Reject => {
                Err("its subject matches no rule".into())
            }
            _ => Ok(()),
        };
        verdict.map_err(|fault| {
            let reason = format!("{STAGE} refused the message: {fault}");
            Rejection::new(ErrorType::PolicyViolation, reason).at_stage(STAGE)
        })
    }

    fn verify(&self, verifier: &Verifier, record: &Record) -> Result<(), String> {
        let header = |name: &str| {
            let value = record.headers.get(name).filter(|value| !value.is_empty());
            value.ok_or_else(|| format!("it has no {name} header"))
        };
        let signature = header(&self.signature_header)?;
        let Verifier {
            algorithm, key_id, ..
        } = verifier;
        if SignatureAlgorithm::normalise(header(&self.algorithm_header)?) != algorithm.as_str() {
            return Err(format!("{} is not {algorithm}", self.algorithm_header));
        }
        if header(&self.key_id_header)? != key_id {
            return Err(format!("{} is not {key_id}", self.key_id_header));
        }
        let signature = decode_base64(signature)
            .ok_or_else(|| format!("{} is not padded base64", self.signature_header))?;
        let document = signed_document(*algorithm, key_id, &verifier.fields, record);
        // Both libraries' checks take constant time where a secret is involved.
        match &verifier.key {
            Key::Shared(key) => hmac::verify(key, document.as_bytes(), &signature),
            Key::Public(key) => key.verify_sig(document.as_bytes(), &signature),
        }
        .map_err(|_| {
            if record.is_sealed() {
                "its payload was spooled encrypted, so its signature cannot be checked; give \
                     this config's encryption the same key"
                    .into()
            } else if record.published_sha256().is_none() {
                "it was spooled without the bytes as published, so its signature cannot be checked"
                    .into()
            } else {
                "its signature does not match its payload and signed fields".into()
            }
        })
    }
}

enum Key {
    /// Wiped on drop. Boxed, so that a move leaves no copy behind.
    Shared(Box<hmac::Key>),
    Public(ParsedPublicKey),
}

struct Verifier {
    algorithm: SignatureAlgorithm,
    key_id: String,
    key: Key,
    /// Sorted.
    fields: Vec<SignedField>,
}

impl Verifier {
    fn new(rule: &AuthenticityRule, path: &str) -> Result<Self, Reason> {
        let (source, key_id) = rule.key_and_id(path)?;
        let bytes = source.load(rule.algorithm.key_bytes(), path)?;
        let key = match rule.algorithm {
            SignatureAlgorithm::HmacSha256 => {
                Key::Shared(Box::new(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
            }
            SignatureAlgorithm::Ed25519 => Key::Public(
                ParsedPublicKey::new(&ED25519, &*bytes)
                    .map_err(|_| format!("the key of {path} is not an Ed25519 public key"))?,
            ),
        };
        Ok(Self {
            algorithm: rule.algorithm,
            key_id: key_id.to_string(),
            key,
            fields: rule.sorted_fields(),
        })
    }
}

/// `fields` must be sorted.
fn signed_document(
    algorithm: SignatureAlgorithm,
    key_id: &str,
    fields: &[SignedField],
    record: &Record,
) -> String {
    const USUAL_BYTES: usize = 512;
    let mut text = String::with_capacity(USUAL_BYTES);
    JsonWriter::new(&mut text, Style::CANONICAL).object(|document| {
        document.field("algorithm", algorithm.as_str());
        document.field("key_id", key_id);
        document.key("metadata").object(|metadata| {
            for field in fields {
                write_field(metadata, *field, record);
            }
        });
        document.field("payload_sha256", record.published_sha256());
        document.field("schema", "nats_sinks.message_authenticity.v1");
        document.field("version", 1);
    });
    text
}

fn write_field(metadata: &mut JsonWriter<'_>, field: SignedField, record: &Record) {
    let key = field.as_str();
    match field {
        SignedField::Classification => metadata.field(key, &record.classification),
        SignedField::Labels => metadata.field(key, &*record.labels),
        SignedField::MessageId => metadata.field(key, record.message_id()),
        SignedField::MissionMetadata => metadata.field(key, &record.mission_metadata),
        SignedField::Priority => metadata.field(key, &record.priority),
        SignedField::SecurityLabels => metadata.field(key, &record.security_labels),
        SignedField::Subject => metadata.field(key, &record.subject),
    }
}

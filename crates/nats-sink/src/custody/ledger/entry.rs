//! The stored format of an entry.

use std::str::FromStr;

use nats_sink_model::json::{Json, JsonWriter, Style, WriteJson};
use nats_sink_model::record::{MessageIdentity, Record, Sha256, Timestamp};
use nats_sink_storage::read_back::{Body, compact_digest};
use serde::{Deserialize, Serialize};

use crate::custody::keys::{PublicKey, SigningKey};

pub(super) const SCHEMA: &str = "nats_sinks.ledger.v1";

const START: &str = r#"{"entry":"#;
const BEFORE_HASH: &str = r#","hash":""#;
const BEFORE_SIGNATURE: &str = r#"","signature":""#;
const END: &str = "\"}\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Stored,
    Duplicate,
    DeadLettered,
    Ignored,
    Filtered,
}

/// What an entry says of one message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub stream: String,
    pub sequence: u64,
    pub timestamp_ns: i64,
    pub subject: String,
    pub message_id: Option<String>,
    pub outcome: Outcome,
    /// In a fan-out, the required sinks that committed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sinks: Option<Vec<String>>,
    pub record_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_hash: Option<String>,
    pub payload_sha256: Sha256,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compact_sha256: Option<Sha256>,
    /// With those that follow, what another delivery of the message shares with this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_sha256: Option<Sha256>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canonical_sha256: Option<Sha256>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plaintext_size_bytes: Option<u32>,
    /// 0.1.0 noted it in place of the size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plaintext_sha256: Option<Sha256>,
}

impl Note {
    pub fn new(record: &Record, outcome: Outcome, sinks: Option<Vec<String>>) -> Self {
        let custody = |key| record.custody.as_ref()?.get(key).and_then(Json::as_str);
        let may_be_stored_already = outcome == Outcome::Duplicate || record.origin.is_redelivery();
        let needs_context = may_be_stored_already || custody("metadata_hash").is_none();
        let labels: &[String] = &record.labels;
        let context = needs_context.then(|| {
            context_digest([
                &record.classification,
                &record.headers,
                &labels,
                &record.mission_metadata,
                &record.priority,
                &record.security_labels,
            ])
        });
        let digests = may_be_stored_already.then(|| Body::exact(record.payload().clone()).digests);
        Self {
            stream: record.origin.stream.to_string(),
            sequence: record.origin.stream_sequence,
            timestamp_ns: record.origin.timestamp_ns,
            subject: record.subject.clone(),
            message_id: record.message_id().map(Into::into),
            outcome,
            sinks,
            record_hash: custody("record_hash").map(Into::into),
            original_hash: custody("original_hash").map(Into::into),
            payload_sha256: record.payload().sha256(),
            compact_sha256: compact_digest(record.payload()),
            context_sha256: context,
            canonical_sha256: digests.map(|digests| digests.canonical),
            plaintext_size_bytes: digests.and_then(|digests| digests.sealed_bytes),
            plaintext_sha256: None,
        }
    }

    pub fn time(&self) -> Timestamp {
        Timestamp::from_nanos(self.timestamp_ns)
    }

    pub fn identity(&self) -> MessageIdentity<'_> {
        MessageIdentity::stored(&self.stream, self.sequence, Some(self.time()))
    }

    pub fn compact(&self) -> Sha256 {
        self.compact_sha256.unwrap_or(self.payload_sha256)
    }
}

/// The parts of a record that every delivery of its message shares, in key order.
const CONTEXT: [&str; 6] = [
    "classification",
    "headers",
    "labels",
    "mission_metadata",
    "priority",
    "security_labels",
];

pub fn context_digest(values: [&dyn WriteJson; CONTEXT.len()]) -> Sha256 {
    let mut text = String::new();
    JsonWriter::new(&mut text, Style::CANONICAL).object(|context| {
        for (key, value) in CONTEXT.into_iter().zip(values) {
            context.field(key, value);
        }
    });
    Sha256::of(text.as_bytes())
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LedgerEntry {
    pub schema: String,
    pub chain: String,
    /// From 1.
    pub number: u64,
    pub previous: Option<Sha256>,
    pub written_at: String,
    pub messages: Vec<Note>,
}

/// A line of a chain, which is not yet known to be genuine.
pub(super) struct Line<'a> {
    pub entry: LedgerEntry,
    pub hash: Sha256,
    stated_hash: &'a str,
    signature: &'a str,
}

fn signed_text(hash: Sha256) -> String {
    format!("{SCHEMA} {hash}")
}

impl LedgerEntry {
    /// Its hash, and its line.
    pub(super) fn sign(&self, key: &SigningKey) -> serde_json::Result<(Sha256, String)> {
        let text = serde_json::to_string(self)?;
        let hash = Sha256::of(text.as_bytes());
        let signature = key.sign(signed_text(hash).as_bytes());
        let line = format!("{START}{text}{BEFORE_HASH}{hash}{BEFORE_SIGNATURE}{signature}{END}");
        Ok((hash, line))
    }
}

impl<'a> Line<'a> {
    /// With its newline.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let line = std::str::from_utf8(line).ok()?;
        let inside = line.strip_prefix(START)?.strip_suffix(END)?;
        let (rest, signature) = inside.rsplit_once(BEFORE_SIGNATURE)?;
        let (text, stated_hash) = rest.rsplit_once(BEFORE_HASH)?;
        let entry: LedgerEntry = serde_json::from_str(text).ok()?;
        (entry.schema == SCHEMA).then(|| Self {
            entry,
            hash: Sha256::of(text.as_bytes()),
            stated_hash,
            signature,
        })
    }

    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        self.stated_hash == self.hash.to_string()
            && key.has_signed(signed_text(self.hash).as_bytes(), self.signature)
    }

    pub fn head(&self) -> Head {
        Head {
            chain: self.entry.chain.clone(),
            number: self.entry.number,
            hash: self.hash,
        }
    }
}

/// One entry, which vouches for all before it. As text it is `CHAIN:NUMBER:HASH`.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{chain}:{number}:{hash}")]
pub struct Head {
    pub(in crate::custody) chain: String,
    pub(in crate::custody) number: u64,
    pub(super) hash: Sha256,
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.trim().splitn(3, ':');
        let mut parse = || {
            Some(Self {
                chain: parts.next()?.to_owned(),
                number: parts.next()?.parse().ok()?,
                hash: Sha256::parse(parts.next()?)?,
            })
        };
        parse().ok_or("it must be CHAIN:NUMBER:HASH, as verify prints it")
    }
}

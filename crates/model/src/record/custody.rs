//! What the hashes in a record's `custody` block cover.

use aws_lc_rs::digest;

use super::{MetadataDocument, Payload, PayloadMode, Record};
use crate::choice;
use crate::config::{Reader, Setting, trim};
use crate::json::{Json, JsonWriter, Style, WriteJson, push_canonical};

pub const CUSTODY_SCHEMA: &str = "nats_sinks.custody.v1";

choice! {
    pub enum HashAlgorithm { Sha256 = "sha256", Sha512 = "sha512" }
    normalise = |text: &str| trim(text).to_lowercase().replace('_', "")
}

impl HashAlgorithm {
    /// The digest in lower-case hex. Custody hashes are those of [`Style::CANONICAL`] JSON.
    pub fn hash(self, bytes: &[u8]) -> String {
        let algorithm = match self {
            Self::Sha256 => &digest::SHA256,
            Self::Sha512 => &digest::SHA512,
        };
        let digest = digest::digest(algorithm, bytes);
        let mut digits = vec![0; 2 * digest.as_ref().len()];
        let _ = hex::encode_to_slice(digest, &mut digits);
        String::from_utf8(digits).unwrap_or_default()
    }
}

/// What `record_hash` covers.
#[derive(Clone, Copy, Debug)]
pub struct CustodyLink<'a> {
    pub algorithm: HashAlgorithm,
    pub key_id: Option<&'a str>,
    pub payload_hash: Option<&'a str>,
    pub metadata_hash: Option<&'a str>,
    pub previous_record_hash: Option<&'a str>,
    pub subject: &'a str,
    pub stream: &'a str,
    pub stream_sequence: u64,
    pub message_id: Option<&'a str>,
}

impl WriteJson for CustodyLink<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.object(|link| {
            link.field("algorithm", self.algorithm.as_str());
            link.field("key_id", self.key_id);
            link.field("message_id", self.message_id);
            link.field("metadata_hash", self.metadata_hash);
            link.field("payload_hash", self.payload_hash);
            link.field("previous_record_hash", self.previous_record_hash);
            link.field("schema", CUSTODY_SCHEMA);
            link.field("schema_version", 1);
            link.field("stream", self.stream);
            link.field("stream_sequence", self.stream_sequence);
            link.field("subject", self.subject);
        });
    }
}

impl Payload {
    /// Appends what `payload_hash` covers: its JSON or else its wrapper, in the canonical form.
    pub fn push_canonical(&self, out: &mut String) {
        if let Some(json) = self.json() {
            push_canonical(out, json);
        } else if let Ok(wrapped) = PayloadMode::JsonOrEnvelope.apply(self) {
            wrapped.write_json(&mut JsonWriter::new(out, Style::CANONICAL));
        }
    }
}

fn algorithm_of(block: &Json) -> Option<HashAlgorithm> {
    HashAlgorithm::read(block.get("algorithm")?, &mut Reader::default())
}

impl Record {
    /// The custody block that goes with [`Self::constant_metadata`].
    pub fn constant_custody(&self) -> Option<Json> {
        self.rehashed(None, self.constant_metadata().without_stored_at())
    }

    /// Makes the custody block true again after a change to the metadata or the payload.
    pub fn renew_custody(&mut self) {
        let Some(algorithm) = self.custody.as_ref().and_then(algorithm_of) else {
            self.custody = None;
            return;
        };
        let payload = (self.is_sealed() || self.is_replaced()).then_some(&self.payload);
        let renewed = self.rehashed(payload, self.stable_metadata());
        self.custody = renewed.map(|block| self.with_original_hash(block, algorithm));
    }

    /// Makes a block that hashes the payload cover the stored original too. `record_hash` leaves
    /// that out, so that nats-sinks can still recompute it.
    pub fn with_original_hash(&self, mut block: Json, algorithm: HashAlgorithm) -> Json {
        const KEY: &str = "original_hash";
        if self.is_replaced()
            && let Json::Object(members) = &mut block
        {
            members.shift_remove(KEY);
            let is_hashed = members.get("payload_hash").is_some_and(|it| !it.is_null());
            if let Some(original) = self.stored_original().filter(|_| is_hashed) {
                let hash = algorithm.hash(original.canonical().as_bytes());
                members.insert(KEY.into(), hash.into());
            }
        }
        block
    }

    /// Without a `payload`, its hash stays as it is.
    fn rehashed(&self, payload: Option<&Payload>, metadata: MetadataDocument<'_>) -> Option<Json> {
        let block = self.custody.as_ref()?;
        let algorithm = algorithm_of(block)?;
        let text = |key| block.get(key).and_then(Json::as_str);
        let hash = |canonical: String| algorithm.hash(canonical.as_bytes());
        let payload_hash = text("payload_hash").map(|old| match payload {
            Some(payload) => {
                let mut canonical = String::new();
                payload.push_canonical(&mut canonical);
                hash(canonical)
            }
            None => old.to_owned(),
        });
        let metadata_hash = text("metadata_hash").map(|_| hash(metadata.to_json(Style::CANONICAL)));
        let link = CustodyLink {
            algorithm,
            key_id: text("key_id"),
            payload_hash: payload_hash.as_deref(),
            metadata_hash: metadata_hash.as_deref(),
            previous_record_hash: text("previous_record_hash"),
            subject: &self.subject,
            stream: &self.origin.stream,
            stream_sequence: self.origin.stream_sequence,
            message_id: self.message_id(),
        };
        let record_hash = hash(link.to_json(Style::CANONICAL));
        let renewed = block
            .clone()
            .with("metadata_hash", metadata_hash)
            .with("payload_hash", payload_hash)
            .with("record_hash", record_hash);
        Some(renewed)
    }
}

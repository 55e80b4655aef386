//! Hashes by which a later change to a stored record can be noticed.

use nats_sink_model::config::{EnvName, FilePermissions, Int, NULL, NonBlank, Reader};
use nats_sink_model::json::{Json, JsonWriter, Style, WriteJson};
use nats_sink_model::record::{
    CUSTODY_SCHEMA, CustodyLink, ErrorType, HashAlgorithm, Payload, Record, Rejection,
};
use nats_sink_model::{json_object, section};

use crate::values::{OneLineName, OptionalText, is_longer_than};

section! {
    /// Stores hashes of each record, by which a later change can be noticed.
    pub struct CustodyConfig {
        /// Needs `hash_payload` or `hash_metadata`.
        enabled: bool = false,
        /// The hash function.
        algorithm: HashAlgorithm = "sha256",
        /// Hash the payload, or its encryption envelope.
        hash_payload: bool = true,
        /// Hash the `metadata` document, apart from the time of storing.
        hash_metadata: bool = true,
        /// Link each record to the hash that its publisher names in a header.
        include_previous_hash: bool = false,
        /// The header with that hash: 64 or 128 hex digits. It may be absent.
        previous_hash_header: OneLineName = "Nats-Sinks-Previous-Custody-Hash",
        /// A public name for this policy, stored in each record. At most 128 characters.
        key_id: OptionalText = NULL,
        /// A message is refused if any text to hash is larger.
        max_hash_input_bytes: Int<1024, { 1 << 30 }> = 16 << 20,
        /// Signs a note of every message before its ACK, so that `verify` can find any change.
        ledger: Option<LedgerConfig> = NULL,
    }
    check = CustodyConfig::check
}

section! {
    /// The signed ledger.
    pub struct LedgerConfig {
        /// The folder of its chains, which is created if it is missing. Workers may share it.
        directory: NonBlank,
        /// The environment variable that holds the `key_b64` of `nats-sink keygen --type ed25519`.
        signing_key_b64_env: EnvName,
        /// Who may read the chains, as a file mode in text. `"0640"` admits an auditor's group.
        file_permissions: FilePermissions = "0600",
    }
}

impl CustodyConfig {
    fn check(&mut self, reader: &mut Reader) {
        reader.require(
            !self.enabled || self.hash_payload || self.hash_metadata,
            "hash_payload",
            "must be true unless hash_metadata is",
        );
        let advice = "needs custody.enabled to be true";
        reader.require(self.enabled || self.ledger.is_none(), "ledger", advice);
        let key_id = self.key_id.0.as_deref();
        let is_long = key_id.is_some_and(|id| is_longer_than(id, 128));
        reader.require(!is_long, "key_id", "must be at most 128 characters");
    }

    /// The record's `custody` block. `scratch` is a buffer that the records of a batch share.
    pub fn compute(&self, record: &Record, scratch: &mut String) -> Result<Json, Rejection> {
        let previous_hash = self.previous_hash(record)?;
        let payload_hash = self
            .hash_payload
            .then(|| self.payload_hash(record, scratch));
        let payload_hash = payload_hash.transpose()?;
        let metadata_hash = self
            .hash_metadata
            .then(|| self.hash("metadata", &record.stable_metadata(), scratch))
            .transpose()?;
        let link = CustodyLink {
            algorithm: self.algorithm,
            key_id: self.key_id.0.as_deref(),
            payload_hash: payload_hash.as_deref(),
            metadata_hash: metadata_hash.as_deref(),
            previous_record_hash: previous_hash.as_deref(),
            subject: &record.subject,
            stream: &record.origin.stream,
            stream_sequence: record.origin.stream_sequence,
            message_id: record.message_id(),
        };
        let record_hash = self.hash("record", &link, scratch)?;
        let block = json_object! {
            "algorithm": self.algorithm.as_str(),
            "hash_input_format": "canonical-json",
            "hash_metadata": self.hash_metadata,
            "hash_payload": self.hash_payload,
            "key_id": link.key_id,
            "metadata_hash": metadata_hash,
            "payload_hash": payload_hash,
            "previous_record_hash": previous_hash,
            "privacy": "hashes_are_not_encryption",
            "record_hash": record_hash,
            "schema": CUSTODY_SCHEMA,
            "schema_version": 1,
        };
        Ok(record.with_original_hash(block, self.algorithm))
    }

    fn previous_hash(&self, record: &Record) -> Result<Option<String>, Rejection> {
        if !self.include_previous_hash {
            return Ok(None);
        }
        let header = &self.previous_hash_header;
        let sent = record.headers.get(header).unwrap_or_default();
        let is_hex = sent.bytes().all(|byte| byte.is_ascii_hexdigit());
        match (sent.len(), is_hex) {
            (0, _) => Ok(None),
            (64 | 128, true) => Ok(Some(sent.to_ascii_lowercase())),
            _ => Err(refusal(format!("{header} must be 64 or 128 hex digits"))),
        }
    }

    fn payload_hash(&self, record: &Record, scratch: &mut String) -> Result<String, Rejection> {
        let payload = record.payload();
        if record.is_sealed() && is_free_of_escapes(payload) {
            return self.hash_bytes("payload", payload.bytes());
        }
        scratch.clear();
        payload.push_canonical(scratch);
        self.hash_bytes("payload", scratch.as_bytes())
    }

    fn hash(
        &self,
        part: &str,
        value: &impl WriteJson,
        scratch: &mut String,
    ) -> Result<String, Rejection> {
        scratch.clear();
        value.write_json(&mut JsonWriter::new(scratch, Style::CANONICAL));
        self.hash_bytes(part, scratch.as_bytes())
    }

    fn hash_bytes(&self, part: &str, canonical: &[u8]) -> Result<String, Rejection> {
        let (found, limit) = (canonical.len(), self.max_hash_input_bytes.usize());
        if found > limit {
            return Err(refusal(format!(
                "the {part} takes {found} bytes to hash, and max_hash_input_bytes is {limit}"
            )));
        }
        Ok(self.algorithm.hash(canonical))
    }
}

/// An encryption envelope is canonical already, unless its key id had to be escaped.
fn is_free_of_escapes(envelope: &Payload) -> bool {
    !envelope.bytes().contains(&b'\\')
}

fn refusal(fault: String) -> Rejection {
    let reason = format!("custody refused the message: {fault}");
    Rejection::new(ErrorType::Validation, reason).at_stage("custody")
}

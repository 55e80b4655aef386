//! A message on its way to storage, and the documents that describe it.

mod custody;
mod headers;
mod identity;
mod keys;
mod labels;
mod metadata;
mod order;
mod payload;
mod payload_mode;
mod published;
mod rejection;
mod subject;
mod timestamp;

use std::sync::Arc;

pub use custody::{CUSTODY_SCHEMA, CustodyLink, HashAlgorithm};
pub use headers::{Headers, ORIGINAL_DIGEST_HEADER};
pub use identity::MessageIdentity;
pub use keys::IdempotencyKey;
pub use labels::Labels;
pub use metadata::{Created, MetadataDocument, PayloadPresence};
pub use order::LARGEST_CLOCK_STEP_NS;
pub use payload::{Payload, PayloadFormat, Sha256};
pub use payload_mode::{PayloadMode, StoredPayload};
pub use published::Original;
pub use rejection::{ErrorType, Reason, Rejection};
pub use subject::SubjectPattern;
pub use timestamp::Timestamp;

use self::published::Published;
use crate::json::Json;

/// Where a message came from, as the server told us.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub stream: Arc<str>,
    pub consumer: Arc<str>,
    pub domain: Option<Arc<str>>,
    pub stream_sequence: u64,
    pub consumer_sequence: u64,
    /// 1 on the first delivery.
    pub deliveries: u64,
    pub pending: u64,
    /// When the stream stored it. A re-created stream repeats sequences, but not these.
    pub timestamp_ns: i64,
    /// When this life of the stream began, if the source knows. Messages that were mirrored or
    /// restored into it may be older.
    pub stream_created_ns: Option<i64>,
    /// For a restored message, its sequence in the stream that holds it now. Its `stream`,
    /// `stream_sequence` and `timestamp_ns` are those of its original.
    pub restored_to: Option<u64>,
}

impl Origin {
    /// The sequence by which the server knows it, and by which a reader makes its way.
    pub fn position(&self) -> u64 {
        self.restored_to.unwrap_or(self.stream_sequence)
    }

    pub fn timestamp(&self) -> Timestamp {
        Timestamp::from_nanos(self.timestamp_ns)
    }

    pub fn is_redelivery(&self) -> bool {
        self.deliveries > 1
    }
}

/// One message. It has no way to acknowledge itself.
///
/// The stages fill in the optional fields; after them it is frozen in an `Arc` that all targets
/// share. `Debug` shows neither the payload nor the values of headers.
#[derive(Clone, Debug)]
pub struct Record {
    pub subject: String,
    pub reply: Option<String>,
    pub headers: Headers,
    pub origin: Origin,
    pub received_at: Timestamp,
    pub priority: Option<String>,
    pub classification: Option<String>,
    pub labels: Labels,
    pub mission_metadata: Option<Arc<Json>>,
    pub security_labels: Option<Arc<Json>>,
    pub custody: Option<Json>,
    payload: Payload,
    /// What few records have is boxed, because a record is moved several times on its way.
    plaintext: Option<Box<Plaintext>>,
    /// The plaintext of a sealed payload, if some field says `in_clear`.
    unsealed: Option<Box<Payload>>,
    /// Only if a stage has replaced the payload.
    published: Option<Box<Published>>,
}

/// All that is kept of a payload once it is encrypted.
#[derive(Clone, Copy, derive_more::Debug)]
// A short plaintext could be guessed from its digest.
#[debug("Plaintext({size_bytes} bytes)")]
struct Plaintext {
    sha256: Sha256,
    keyed_digest: Option<Sha256>,
    size_bytes: usize,
}

impl Record {
    /// What holding a record costs beyond its own text.
    pub const FIXED_WEIGHT_BYTES: usize = 768;

    pub fn new(subject: String, headers: Headers, payload: Payload, origin: Origin) -> Self {
        Self {
            subject,
            reply: None,
            headers,
            origin,
            received_at: Timestamp::now(),
            priority: None,
            classification: None,
            labels: Labels::default(),
            mission_metadata: None,
            security_labels: None,
            custody: None,
            payload,
            plaintext: None,
            unsealed: None,
            published: None,
        }
    }

    /// What sinks store: the bytes as sent or what replaced them, or its encryption envelope.
    pub fn payload(&self) -> &Payload {
        &self.payload
    }

    /// Replaces the payload with its encryption envelope.
    pub fn seal(&mut self, envelope: Payload) {
        self.plaintext = Some(Box::new(Plaintext {
            sha256: self.secret_sha256(),
            keyed_digest: None,
            size_bytes: self.sent_size_bytes(),
        }));
        self.payload = envelope;
    }

    pub(crate) fn set_keyed_digest(&mut self, digest: Sha256) {
        if let Some(plaintext) = &mut self.plaintext {
            plaintext.keyed_digest = Some(digest);
        }
    }

    /// For a record that is read back from storage: says that we had encrypted its payload, and
    /// what [`Self::sent_sha256`] was. That is all that is known of its digest.
    pub fn restore_seal(&mut self, sha256: Sha256, size_bytes: usize) {
        self.plaintext = Some(Box::new(Plaintext {
            sha256,
            keyed_digest: Some(sha256),
            size_bytes,
        }));
    }

    /// Puts the bytes as sent back in place of their envelope.
    pub fn unseal(&mut self, plaintext: Payload) {
        (self.payload, self.plaintext) = (plaintext, None);
    }

    /// True if we encrypted it. A payload that merely looks like an envelope is not sealed.
    pub fn is_sealed(&self) -> bool {
        self.plaintext.is_some()
    }

    /// The digest for keys, which may be stored. It is that of the bytes as published, and keyed if
    /// they are encrypted. Where they are [`Original::Secret`], it is that of the message's place.
    pub fn sent_sha256(&self) -> Sha256 {
        let keyed = self.plaintext.as_ref().and_then(|sent| sent.keyed_digest);
        keyed.unwrap_or_else(|| self.key_digest())
    }

    /// The unkeyed digest of the payload before encryption. It is only for comparing, and must never
    /// leave the process: an encrypted payload can be guessed from it.
    pub fn secret_sha256(&self) -> Sha256 {
        self.plaintext
            .as_ref()
            .map_or_else(|| self.payload.sha256(), |sent| sent.sha256)
    }

    /// The size of the payload before encryption.
    pub fn sent_size_bytes(&self) -> usize {
        self.plaintext
            .as_ref()
            .map_or(self.payload.len(), |sent| sent.size_bytes)
    }

    /// Before sealing: keeps the plaintext for the fields that say `in_clear`.
    pub fn keep_unsealed(&mut self) {
        self.unsealed = Some(Box::new(self.payload.clone()));
    }

    /// What typed fields read: the payload, unless it is encrypted and was not kept in clear.
    pub fn body(&self) -> Option<&Payload> {
        if self.is_sealed() {
            self.unsealed.as_deref()
        } else {
            Some(&self.payload)
        }
    }

    /// The first of the three id headers that is not blank.
    pub fn message_id(&self) -> Option<&str> {
        ["Nats-Msg-Id", "Nats-Message-Id", "Message-Id"]
            .into_iter()
            .find_map(|name| self.headers.get(name).filter(|id| !id.is_empty()))
    }

    /// Roughly the memory that holding it takes.
    pub fn weight_bytes(&self) -> usize {
        let unsealed = self.unsealed.as_deref().filter(|_| self.is_sealed());
        let published = self.published.as_deref().and_then(Published::bytes);
        Self::FIXED_WEIGHT_BYTES
            + self.subject.len()
            + self.headers.size_bytes()
            + self.payload.len()
            + unsealed.map_or(0, Payload::len)
            + published.map_or(0, Payload::len)
    }

    /// A first delivery from the stream `EVENTS`, for tests and examples.
    pub fn sample(sequence: u64, subject: &str, payload: impl Into<Payload>) -> Self {
        const START_OF_2026_NS: i64 = 1_767_225_600_000_000_000;
        let origin = Origin {
            stream: "EVENTS".into(),
            consumer: "sample".into(),
            stream_sequence: sequence,
            consumer_sequence: sequence,
            deliveries: 1,
            timestamp_ns: START_OF_2026_NS
                .saturating_add_unsigned(sequence.saturating_mul(1_000_000)),
            ..Origin::default()
        };
        Self::new(
            subject.to_owned(),
            Headers::default(),
            payload.into(),
            origin,
        )
    }
}

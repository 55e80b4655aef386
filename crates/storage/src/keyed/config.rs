//! Settings for keys and duplicates.

use nats_sink_model::config::setting::{First, Shape};
use nats_sink_model::{choice, text};

use crate::facts::{KeyKind, OnDuplicate};

choice! {
    /// What a record's key stands for.
    pub enum KeyStrategy {
        IdempotencyKey = "idempotency_key",
        StreamSequence = "stream_sequence",
        MessageId = "message_id",
        PayloadSha256 = "payload_sha256",
    }
}

choice! {
    /// What to do when the key is taken.
    pub enum DuplicatePolicy {
        SkipExisting = "skip_existing",
        Replace = "replace",
        FailExisting = "fail_existing",
    }
}

choice! {
    /// Whether the whole record is stored, or only its payload.
    pub enum BodyFormat { Envelope = "envelope", Payload = "payload" }
}

choice! {
    pub enum Durability { OperatorConfirmed = "operator_confirmed" }
}

text! {
    /// The start of every key in a key-value store.
    pub struct KeyPrefix = |text| Shape::new(First::LetterOrDigit, "._:-", 128).check(text)
}

impl From<KeyStrategy> for KeyKind {
    fn from(strategy: KeyStrategy) -> Self {
        match strategy {
            KeyStrategy::IdempotencyKey => Self::IdempotencyKey,
            KeyStrategy::StreamSequence => Self::StreamSequence,
            KeyStrategy::MessageId => Self::MessageId,
            KeyStrategy::PayloadSha256 => Self::PayloadSha256,
        }
    }
}

impl From<DuplicatePolicy> for OnDuplicate {
    fn from(policy: DuplicatePolicy) -> Self {
        match policy {
            DuplicatePolicy::SkipExisting => Self::Skips,
            DuplicatePolicy::Replace => Self::Replaces,
            DuplicatePolicy::FailExisting => Self::Refuses,
        }
    }
}

//! Settings for keys and duplicates.

use nats_sink_model::{choice, text};

use nats_sink_model::config::setting::{First, Shape};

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
    /// The duplicate policy of a sink that never replaces what it has stored.
    pub enum SkipOrFail { SkipExisting = "skip_existing", Fail = "fail" }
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

//! The key by which destinations recognise a message that they already have.

use super::{Origin, Record};
use crate::json::{JsonWriter, WriteJson};

/// Prints as `stream-sequence:<stream>:<n>`.
#[derive(Clone, Copy, Debug, derive_more::Display)]
#[display("stream-sequence:{}:{}", _0.stream, _0.stream_sequence)]
pub struct IdempotencyKey<'a>(&'a Origin);

impl Record {
    pub fn idempotency_key(&self) -> IdempotencyKey<'_> {
        IdempotencyKey(&self.origin)
    }

    /// The key for a destination that we cannot read back. It ends in the time at which the stream
    /// stored the message, because a re-created stream repeats its sequences.
    pub fn lasting_key(&self) -> String {
        format!("{}:{}", self.idempotency_key(), self.origin.timestamp_ns)
    }
}

impl WriteJson for IdempotencyKey<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        self.to_string().write_json(writer);
    }
}

//! The key by which destinations recognise a message that they already have.

use std::fmt;

use super::{Origin, Record};
use crate::json::{JsonWriter, WriteJson};

/// Prints as `stream-sequence:<stream>:<n>`.
#[derive(Clone, Copy, Debug)]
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

impl fmt::Display for IdempotencyKey<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "stream-sequence:{}:{}",
            self.0.stream, self.0.stream_sequence
        )
    }
}

impl WriteJson for IdempotencyKey<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        self.to_string().write_json(writer);
    }
}

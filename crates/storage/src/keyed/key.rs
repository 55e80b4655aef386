//! A record's key under each strategy.

use nats_sink_model::record::{ErrorType, Record, Rejection};

use super::KeyStrategy;
use crate::fingerprint::KeyMeaning;

impl KeyStrategy {
    /// Such as `stream-sequence:ORDERS:42`. `field` names the setting, for the rejection.
    pub fn key(self, record: &Record, field: &str) -> Result<String, Rejection> {
        let lacking = |what: &str| {
            let reason = format!("{field} is {self}, but the message has {what}");
            Err(Rejection::new(ErrorType::PermanentSink, reason))
        };
        match self {
            Self::IdempotencyKey | Self::StreamSequence => Ok(record.idempotency_key().to_string()),
            Self::MessageId => match record.message_id() {
                Some(id) => Ok(format!("message-id:{id}")),
                None => lacking("no Nats-Msg-Id header"),
            },
            // All such messages of a subject would have one key, and pass for duplicates.
            Self::PayloadSha256 if record.payload_presence().is_omitted() => {
                lacking("no payload, because its consumer delivers only headers")
            }
            Self::PayloadSha256 => {
                let digest = record.sent_sha256();
                Ok(format!("payload-sha256:{}:{digest}", record.subject))
            }
        }
    }

    /// The key for a destination that we cannot read back, to tell a duplicate from a clash.
    pub fn sent_key(self, record: &Record, field: &str) -> Result<String, Rejection> {
        match self {
            Self::IdempotencyKey => Ok(record.lasting_key()),
            _ => self.key(record, field),
        }
    }

    pub fn meaning(self) -> KeyMeaning {
        match self {
            Self::IdempotencyKey | Self::StreamSequence => KeyMeaning::StreamMessage,
            Self::MessageId => KeyMeaning::MessageId,
            Self::PayloadSha256 => KeyMeaning::SubjectAndPayload,
        }
    }

    /// Under the other strategies two messages can share a key, and then their order matters.
    pub fn is_unique_to_a_message(self) -> bool {
        self.meaning() == KeyMeaning::StreamMessage
    }
}

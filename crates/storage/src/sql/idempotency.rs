//! How a table recognises a row that it already has.

use nats_sink_model::config::setting::trim;
use nats_sink_model::config::{NULL, Reader};
use nats_sink_model::json::Json;
use nats_sink_model::{choice, section, text};

const SEQUENCE_COLUMNS: [&str; 2] = ["STREAM_NAME", "STREAM_SEQUENCE"];

choice! {
    pub enum KeyStrategy {
        StreamSequence = "stream_sequence",
        MessageId = "message_id",
        PayloadField = "payload_field",
    }
}

text! {
    /// Keys joined by dots, which lead to a value in a JSON payload.
    pub struct FieldPath = |text| match trim(text) {
        path if path.split('.').any(str::is_empty) || path.contains(['\0', '\n', '\r']) => {
            Err("must be keys joined by dots, such as order.id, on one line".into())
        }
        path => Ok(path.to_owned()),
    }
}

/// Where a row's key comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    StreamSequence,
    MessageId,
    PayloadField(FieldPath),
    /// The typed fields that `upsert_key` names.
    Fields,
}

section! {
    /// The key by which a redelivered message finds its row.
    pub struct IdempotencyConfig {
        /// What the key stands for: the place in the stream, the `Nats-Msg-Id` header, or a value
        /// in the payload.
        strategy: KeyStrategy = "stream_sequence",
        /// The key's columns, which need a unique constraint. With a strategy other than
        /// `stream_sequence`, the default becomes `MESSAGE_ID`.
        columns: Vec<String> = Json::array(SEQUENCE_COLUMNS),
        /// The path of the key in the payload, such as `order.id`.
        payload_field: Option<FieldPath> = NULL,
    }
    check = IdempotencyConfig::check
}

impl IdempotencyConfig {
    fn check(&mut self, reader: &mut Reader) {
        let message = "is required with the strategy \"payload_field\"";
        reader.require(self.source().is_some(), "payload_field", message);
        if self.strategy != KeyStrategy::StreamSequence && self.columns == SEQUENCE_COLUMNS {
            self.columns = vec!["MESSAGE_ID".into()];
        }
    }

    pub(super) fn is_default(&self) -> bool {
        self.strategy == KeyStrategy::StreamSequence && self.columns == SEQUENCE_COLUMNS
    }

    pub(super) fn source(&self) -> Option<KeySource> {
        Some(match self.strategy {
            KeyStrategy::StreamSequence => KeySource::StreamSequence,
            KeyStrategy::MessageId => KeySource::MessageId,
            KeyStrategy::PayloadField => KeySource::PayloadField(self.payload_field.clone()?),
        })
    }
}

//! The body and headers of a dead letter.

use async_nats::{HeaderMap, HeaderValue};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use nats_sink_model::gzip;
use nats_sink_model::json::{JsonWriter, Style};
use nats_sink_model::record::{Origin, Record, Rejection};

use crate::config::DeadLetterConfig;

pub(super) const ID_HEADER: &str = "Nats-Msg-Id";
pub(super) const ERROR_TYPE_HEADER: &str = "Nats-Sinks-Error-Type";
pub(super) const REFUSED_BY_HEADER: &str = "Nats-Sinks-Refused-By";
pub(super) const SEALED_HEADER: &str = "Nats-Sinks-Payload-Sealed";

#[derive(Clone, Copy)]
pub(super) struct Letter<'a> {
    pub record: &'a Record,
    pub rejection: &'a Rejection,
    pub config: &'a DeadLetterConfig,
}

pub(super) fn id_prefix(origin: &Origin) -> String {
    format!("dead-letter:{}:{}:", origin.stream, origin.consumer)
}

/// True for a letter on `subject`, or one that this consumer wrote, whatever its subject is now.
pub(super) fn has_come_back(record: &Record, subject: &str) -> bool {
    let is_ours = |id: &str| id.starts_with(&id_prefix(&record.origin));
    record.headers.get(ERROR_TYPE_HEADER).is_some()
        && (record.subject == subject || record.headers.get(ID_HEADER).is_some_and(is_ours))
}

pub(super) fn gzip(payload: &[u8]) -> Vec<u8> {
    gzip::compress(payload, gzip::USUAL_LEVEL)
}

impl Letter<'_> {
    pub fn holds_payload(&self) -> bool {
        self.config.include_payload && !self.record.payload_presence().is_omitted()
    }

    /// An `edition` gives the letter another id, for one that takes the place of a removed letter.
    pub fn headers(&self, edition: Option<u64>) -> HeaderMap {
        let Self { record, .. } = self;
        let origin = &record.origin;
        // A re-created stream repeats sequences, but not their times.
        let (sequence, time) = (origin.stream_sequence, origin.timestamp_ns);
        let edition = edition
            .map(|number| format!(":{number}"))
            .unwrap_or_default();
        let id = format!("{}{sequence}:{time}{edition}", id_prefix(origin));
        let sealed = record.is_sealed().to_string();
        let mut headers = HeaderMap::new();
        for (name, value) in [
            (ID_HEADER, id.as_str()),
            (ERROR_TYPE_HEADER, self.rejection.error_type.as_str()),
            ("Nats-Sinks-Original-Subject", &record.subject),
            (REFUSED_BY_HEADER, self.rejection.stage),
            (SEALED_HEADER, &sealed),
        ] {
            headers.insert(name, HeaderValue::from_lossy(value));
        }
        headers
    }

    /// With `gzipped`, that takes the place of the payload.
    pub fn body(&self, gzipped: Option<&[u8]>) -> String {
        let Self { record, config, .. } = self;
        let origin = &record.origin;
        let mut text = String::new();
        JsonWriter::new(&mut text, Style::CANONICAL_ASCII).object(|body| {
            body.field("classification", &record.classification);
            body.field("consumer", &*origin.consumer);
            body.field("consumer_sequence", origin.consumer_sequence);
            body.field("dead_letter_subject", &config.subject);
            if config.include_error {
                body.field("error", self.rejection.reason.as_str());
                body.field("error_type", self.rejection.error_type.as_str());
            }
            if config.include_headers {
                body.field("headers", &record.headers);
            }
            body.field("idempotency_key", record.idempotency_key());
            body.field("idempotency_key_unavailable_reason", None::<&str>);
            body.key("labels").array(record.labels.iter());
            body.field("message_created_at", record.created().at);
            body.field("message_id", record.message_id());
            body.field("payload", record.payload_presence());
            if config.include_payload {
                self.write_payload(body, gzipped);
            }
            body.field("pending", origin.pending);
            body.field("priority", &record.priority);
            body.field("received_at", record.received_at);
            body.field("redelivered", origin.is_redelivery());
            if let Some(repeated) = record.headers.repeated().filter(|_| config.include_headers) {
                body.field("repeated_headers", repeated);
            }
            body.field("stream", &*origin.stream);
            if let Some(created) = origin.stream_created_ns {
                body.field("stream_created_epoch_ns", created);
            }
            body.field("stream_sequence", origin.stream_sequence);
            body.field("subject", &record.subject);
            body.field("timestamp", origin.timestamp());
        });
        text
    }

    fn write_payload(&self, body: &mut JsonWriter<'_>, gzipped: Option<&[u8]>) {
        match (self.record.payload_presence().omitted_reason(), gzipped) {
            (Some(reason), _) => body.field("payload_unavailable_reason", reason),
            (None, Some(gzipped)) => body.field("payload_gzip_base64", BASE64.encode(gzipped)),
            (None, None) => {
                body.field(
                    "payload_base64",
                    BASE64.encode(self.record.payload().bytes()),
                );
            }
        }
    }
}

/// The message that a reader of the dead-letter stream would get for `record`.
pub fn letter_as_delivered(
    record: &Record,
    rejection: &Rejection,
    config: &DeadLetterConfig,
    is_gzipped: bool,
) -> Record {
    let record = &*record.as_published();
    let letter = Letter {
        record,
        rejection,
        config,
    };
    let gzipped = is_gzipped.then(|| gzip(record.payload().bytes()));
    let mut message = Record::sample(3, "dead", letter.body(gzipped.as_deref()));
    message.headers = letter
        .headers(None)
        .iter()
        .map(|(name, values)| (name.to_string(), values[0].to_string()))
        .collect();
    message
}

#[cfg(test)]
mod tests {
    use nats_sink_model::config::Setting;
    use nats_sink_model::record::ErrorType;

    use super::*;

    fn header(record: &Record, name: &str) -> String {
        let letter = Letter {
            record,
            rejection: &Rejection::new(ErrorType::Validation, "no"),
            config: &DeadLetterConfig::from_json("{}").unwrap(),
        };
        letter.headers(None).get(name).unwrap().to_string()
    }

    #[test]
    fn the_id_survives_a_redelivery_and_differs_in_a_recreated_stream() {
        let mut record = Record::sample(7, "a", "x");
        let first = header(&record, ID_HEADER);
        (record.origin.deliveries, record.origin.consumer_sequence) = (2, 99);
        assert_eq!(header(&record, ID_HEADER), first);
        record.origin.timestamp_ns += 1;
        assert_ne!(header(&record, ID_HEADER), first);
    }

    #[test]
    fn a_subject_cannot_add_a_header_line() {
        let record = Record::sample(1, "a\r\nNats-Rollup: all", "x");
        assert!(!header(&record, "Nats-Sinks-Original-Subject").contains(['\r', '\n']));
    }
}

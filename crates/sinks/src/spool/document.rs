//! The content of a spool file: a readable wrapper around a record, which is usually encrypted.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nats_sink_model::encryption::Sealer;
use nats_sink_model::json::{JsonWriter, Style};
use nats_sink_model::record::{Reason, Record, Sha256, StoredPayload, Timestamp};
use nats_sink_storage::document::Storage;

use super::parse::{RECORD_SCHEMA, WRAPPER_SCHEMA};
use super::{SpoolConfig, SpoolReader};

/// Enough for all but the payload of most records.
const USUAL_OVERHEAD_BYTES: usize = 4096;

pub(super) struct Document<'a> {
    pub config: &'a SpoolConfig,
    pub record: &'a Record,
    pub preview: StoredPayload<'a>,
    pub key_sha256: Sha256,
    pub spooled_at_ns: i64,
}

/// The content of the file that the sink would write for `record`.
pub fn spool_file(config: &SpoolConfig, record: &Record) -> Result<Vec<u8>, Reason> {
    let preview = config.payload_mode.apply(record.payload());
    let document = Document {
        config,
        record,
        preview: preview.map_err(|rejection| rejection.reason)?,
        key_sha256: Sha256::of(record.idempotency_key().to_string().as_bytes()),
        spooled_at_ns: record.origin.timestamp_ns,
    };
    document.encode(SpoolReader::new(config)?.sealer())
}

impl Document<'_> {
    pub fn encode(&self, sealer: Option<&Sealer>) -> Result<Vec<u8>, Reason> {
        let seal = |sealer: &Sealer| {
            let plaintext = self.line(Style::CANONICAL, |record| self.write_record(record));
            sealer.seal(&plaintext.into())
        };
        let sealed = sealer.map(seal).transpose()?;
        let envelope = sealed.as_ref().and_then(|sealed| sealed.text());
        let style = Style::CANONICAL.pretty(self.config.pretty);
        let text = self.line(style, |wrapper| {
            wrapper.field("encrypted", sealed.is_some());
            if let Some(envelope) = envelope {
                wrapper.key("encrypted_record").publisher_json(envelope);
            }
            wrapper.field("idempotency_key_sha256", self.key_sha256);
            wrapper.field("priority_rank", rank(self.record.priority.as_deref()));
            if sealed.is_none() {
                wrapper
                    .key("record")
                    .object(|record| self.write_record(record));
            }
            self.write_ending(wrapper, WRAPPER_SCHEMA);
        });
        Ok(text.into_bytes())
    }

    fn line(&self, style: Style, members: impl FnOnce(&mut JsonWriter<'_>)) -> String {
        let payload_bytes = self.record.payload().len();
        let mut text = String::with_capacity(USUAL_OVERHEAD_BYTES + payload_bytes * 4);
        JsonWriter::new(&mut text, style).object(members);
        text.push('\n');
        text
    }

    fn write_ending(&self, object: &mut JsonWriter<'_>, schema: &str) {
        object.field("schema", schema);
        object.field("schema_version", 1);
        object.field("spooled_at_epoch_ns", self.spooled_at_ns);
    }

    fn write_record(&self, object: &mut JsonWriter<'_>) {
        let (record, preview) = (self.record, self.preview);
        object
            .key("envelope")
            .object(|envelope| write_envelope(envelope, record));
        object
            .key("extras")
            .object(|extras| write_extras(extras, record));
        object.field("idempotency_key", record.idempotency_key());
        let metadata = record.metadata(Timestamp::from_nanos(self.spooled_at_ns));
        object.field("metadata", self.config.include_metadata.then_some(metadata));
        object.key("payload_preview").object(|about| {
            about.field("original_format", preview.format().as_str());
            about.field("sha256", record.payload().sha256());
            about.field("size_bytes", record.payload().len());
            about.field("value", preview);
            about.field("wrapped", preview.is_wrapped());
        });
        self.write_ending(object, RECORD_SCHEMA);
        let policy = self.config.duplicate_policy.as_str();
        object.field(
            "storage",
            Storage::by_sequence("one_file_per_message", policy),
        );
    }
}

fn write_envelope(envelope: &mut JsonWriter<'_>, record: &Record) {
    let origin = &record.origin;
    envelope.field("classification", &record.classification);
    envelope.field("consumer", &origin.consumer);
    envelope.field("consumer_sequence", origin.consumer_sequence);
    envelope.field("custody", &record.custody);
    envelope.field("data_b64", BASE64_STANDARD.encode(record.payload().bytes()));
    envelope.field("domain", &origin.domain);
    envelope.field("headers", &record.headers);
    envelope.field("labels", &*record.labels);
    envelope.field("labels_string", record.labels.joined());
    envelope.field("message_id", record.message_id());
    envelope.field("mission_metadata", &record.mission_metadata);
    envelope.field("pending", origin.pending);
    envelope.field("priority", &record.priority);
    envelope.field("received_at_epoch_ns", record.received_at.epoch_nanos());
    envelope.field("redelivered", origin.is_redelivery());
    envelope.field("reply", &record.reply);
    envelope.field("security_labels", &record.security_labels);
    envelope.field("stream", &origin.stream);
    envelope.field("stream_sequence", origin.stream_sequence);
    envelope.field("subject", &record.subject);
    envelope.field("timestamp_epoch_ns", origin.timestamp().epoch_nanos());
}

/// What the envelope of nats-sinks has no place for. That program ignores it.
fn write_extras(extras: &mut JsonWriter<'_>, record: &Record) {
    if record.is_replaced() {
        extras.field("key_sha256", record.sent_sha256());
    }
    if let Some(original) = record.stored_original() {
        extras.field("original", original);
    }
    if record.is_sealed() {
        extras.field("plaintext_hmac", record.sent_sha256());
        extras.field("plaintext_size_bytes", record.sent_size_bytes());
    }
    if let Some(repeated) = record.headers.repeated() {
        extras.field("repeated_headers", repeated);
    }
    if let Some(created_ns) = record.origin.stream_created_ns {
        extras.field("stream_created_epoch_ns", created_ns);
    }
    extras.field("timestamp_epoch_ns", record.origin.timestamp_ns);
    if !record.transform_steps().is_empty() {
        extras.field("transform_steps", record.transform_steps());
    }
}

/// The lowest is forwarded first.
fn rank(priority: Option<&str>) -> i32 {
    match priority.unwrap_or_default().trim().to_lowercase().as_str() {
        "flash" => 0,
        "immediate" => 1,
        "urgent" => 2,
        "high" => 3,
        "routine" | "normal" | "medium" => 5,
        "low" => 7,
        "deferred" => 9,
        _ => 6,
    }
}

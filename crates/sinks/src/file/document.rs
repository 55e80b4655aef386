//! The content of a file: the record `nats_sinks.file.message.v1`.

use std::io::{self, Write};

use flate2::write::GzEncoder;
use nats_sink_model::json::{JsonWriter, Style};
use nats_sink_model::record::{Record, StoredPayload, Timestamp};

use super::config::{Compression, FileConfig};

/// Enough for all but the payload of most records.
const USUAL_OVERHEAD_BYTES: usize = 2560;

pub(super) fn encode(
    config: &FileConfig,
    record: &Record,
    payload: StoredPayload<'_>,
) -> io::Result<Vec<u8>> {
    let mut text = String::with_capacity(USUAL_OVERHEAD_BYTES + record.payload().len());
    JsonWriter::new(&mut text, Style::CANONICAL.pretty(config.pretty))
        .object(|document| write_members(document, config, record, payload));
    text.push('\n');
    match config.compression {
        Compression::None => Ok(text.into_bytes()),
        Compression::Gzip => {
            let level = flate2::Compression::new(config.compression_level.u64() as u32);
            let mut encoder = GzEncoder::new(Vec::new(), level);
            encoder.write_all(text.as_bytes())?;
            encoder.finish()
        }
    }
}

fn write_members(
    document: &mut JsonWriter<'_>,
    config: &FileConfig,
    record: &Record,
    payload: StoredPayload<'_>,
) {
    let origin = &record.origin;
    document.field("classification", &record.classification);
    document.field("consumer", &origin.consumer);
    document.field("consumer_sequence", origin.consumer_sequence);
    document.field("custody", &record.custody);
    if !config.include_metadata {
        // The part of the metadata without which a clash would pass for a duplicate.
        document.key("identity").object(|identity| {
            identity.field("payload_omitted", record.payload_presence().is_omitted());
            identity.field("timestamp_epoch_ns", origin.timestamp().epoch_nanos());
        });
    }
    document.field("labels", record.labels.joined());
    document.field("labels_list", &*record.labels);
    document.field("message_id", record.message_id());
    if config.include_metadata {
        document.field("metadata", record.metadata(Timestamp::now()));
    }
    document.field("mission_metadata", &record.mission_metadata);
    document.field("payload", payload);
    document.field("payload_info", payload.info());
    document.field("priority", &record.priority);
    // Whoever turns the metadata off expects no headers in the file.
    if let Some(repeated) = record
        .headers
        .repeated()
        .filter(|_| config.include_metadata)
    {
        document.field("repeated_headers", repeated);
    }
    document.field("schema", "nats_sinks.file.message.v1");
    document.field("schema_version", 1);
    document.field("security_labels", &record.security_labels);
    document.field("stream", &origin.stream);
    document.field("stream_sequence", origin.stream_sequence);
    document.field("subject", &record.subject);
}

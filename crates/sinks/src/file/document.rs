//! The content of a file: the record `nats_sinks.file.message.v1`.

use std::sync::LazyLock;

use nats_sink_model::config::Setting;
use nats_sink_model::gzip;
use nats_sink_model::json::Style;
use nats_sink_model::record::{Record, StoredPayload};
use nats_sink_storage::document::{Extra, Layout, Metadata, Storage, fits_a_line};

use super::config::{Compression, FileConfig};

pub(super) fn encode(config: &FileConfig, record: &Record, payload: StoredPayload<'_>) -> Vec<u8> {
    let layout = Layout {
        metadata: if config.include_metadata {
            Metadata::Whole
        } else {
            Metadata::Identity
        },
        ..Layout::whole("nats_sinks.file.message.v1")
    };
    let storage = Storage {
        duplicate_policy: config.duplicate_policy.as_str(),
        key_strategy: config.filename_strategy.as_str(),
        mode: config.mode.as_str(),
        payload_exact: Some(
            payload.is_wrapped() || !config.pretty && fits_a_line(record.payload().bytes()),
        ),
    };
    let key = record.idempotency_key();
    let extras: [Extra<'_>; 2] = [("idempotency_key", &key), ("storage", &storage)];
    let mut text = layout.encode(
        record,
        payload,
        &extras,
        Style::CANONICAL.pretty(config.pretty),
    );
    text.push('\n');
    match config.compression {
        Compression::None => text.into_bytes(),
        Compression::Gzip => gzip::compress(text.as_bytes(), config.compression_level.u64() as u32),
    }
}

/// What a file holds under the default settings.
pub fn default_document(record: &Record) -> Vec<u8> {
    static DEFAULTS: LazyLock<FileConfig> = LazyLock::new(|| {
        let section = r#"{"type": "file", "directory": "unused"}"#;
        FileConfig::from_json(section).expect("the rest has defaults")
    });
    let payload = DEFAULTS.payload_mode.apply(record.payload());
    let payload = payload.expect("the default mode takes any payload");
    encode(&DEFAULTS, record, payload)
}

//! A spool file gives back its record. Damage to an encrypted one never gives another record.

use nats_sink_model::config::Setting;
use nats_sink_model::json::{Style, WriteJson};
use nats_sink_model::record::Record;
use nats_sink_sinks::probes::spool_file;
use nats_sink_sinks::spool::{SpoolConfig, SpoolReader};
use serde_json::json;

use crate::draw::Draw;
use crate::{SECRET, Verdict, assert_fit_for_a_log};

const KEY: &str = "ZXhhbXBsZS1leGFtcGxlLWV4YW1wbGUtZXhhbXBsZS0=";

pub fn check(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let is_encrypted = draw.one_in(2);
    let config = json!({
        "directory": "unused",
        "allow_unencrypted": true,
        "encryption": {
            "enabled": is_encrypted,
            "algorithm": draw.pick(&["aes-256-gcm", "aes-256-ccm"]),
            "key_b64": KEY,
        },
        "payload_mode": draw.pick(&["json_or_envelope", "bytes_envelope"]),
        "include_metadata": draw.one_in(2),
        "pretty": draw.one_in(4),
    });
    let config = SpoolConfig::from_json(&config.to_string()).unwrap();
    let reader = SpoolReader::new(&config).unwrap();
    let mut record = draw.record();
    if draw.one_in(4) {
        record.seal(draw.payload().into());
    }
    let file = spool_file(&config, &record).unwrap();
    assert!(!is_encrypted || !String::from_utf8_lossy(&file).contains(SECRET));
    assert_eq!(content(&reader.parse(&file).unwrap()), content(&record));

    let damaged = draw.damaged(&file);
    let is_cut_off = damaged.len() < file.trim_ascii_end().len() && file.starts_with(&damaged);
    match reader.parse(&damaged) {
        Err(error) => {
            assert_fit_for_a_log(&error.to_string());
            "refused"
        }
        Ok(read) if content(&read) == content(&record) && !is_cut_off => "read",
        Ok(read) => {
            assert!(!is_encrypted && !is_cut_off, "{}", damaged.escape_ascii());
            // Forwarding may spool it again.
            let again = reader.parse(&spool_file(&config, &read).unwrap());
            assert_eq!(content(&again.unwrap()), content(&read));
            "altered in clear"
        }
    }
}

fn content(record: &Record) -> String {
    let lines = Vec::from_iter(record.headers.lines());
    let metadata = record.mission_metadata.to_json(Style::CANONICAL);
    let sent = (
        record.is_sealed(),
        record.sent_sha256(),
        record.sent_size_bytes(),
    );
    let added = (
        &record.priority,
        &record.labels,
        metadata,
        record.received_at,
    );
    format!(
        "{:?}",
        (
            &record.subject,
            lines,
            record.payload().bytes(),
            &record.origin,
            sent,
            added
        )
    )
}

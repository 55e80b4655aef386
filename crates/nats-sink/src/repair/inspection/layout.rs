//! A message's line of text and of JSON, laid out as nats-sinks lays them out.

use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::{Record, Timestamp};

use super::Redaction;

/// Where nats-sinks gives the random name of its consumer.
const CONSUMER: &str = "_ordered";

pub struct InspectedMessage {
    pub(super) record: Record,
    /// The config encrypts its payload, which could be guessed from a digest.
    pub(super) is_secret: bool,
}

impl InspectedMessage {
    pub fn text(&self, redaction: &Redaction) -> String {
        let (record, origin) = (&self.record, &self.record.origin);
        let bare = |value: &Option<String>| printable(value.as_deref().unwrap_or("null"));
        format!(
            "record stream_sequence={} consumer_sequence={} subject={} priority={} \
             classification={} labels={} payload_bytes={} payload_redacted={}",
            origin.stream_sequence,
            origin.consumer_sequence,
            quoted(&record.subject),
            bare(&record.priority),
            bare(&record.classification),
            quoted(&record.labels.joined().unwrap_or_default()),
            record.payload().len(),
            !redaction.include_payload,
        )
    }

    pub fn json(&self, redaction: &Redaction) -> String {
        let mut payload = redaction.payload(self.record.payload());
        if self.is_secret && !redaction.include_payload {
            payload = payload.with("sha256", Json::Null);
        }
        let (record, origin) = (&self.record, &self.record.origin);
        let zulu = |time: Timestamp| time.to_string().replace("+00:00", "Z");
        Json::spaced(&json_object! {
            "inspection_only": true,
            "subject": record.subject.as_str(),
            "stream": &*origin.stream,
            "consumer": CONSUMER,
            "stream_sequence": origin.stream_sequence,
            "consumer_sequence": origin.consumer_sequence,
            "timestamp": zulu(origin.timestamp()),
            "received_at": zulu(record.received_at),
            "priority": record.priority.as_deref(),
            "classification": record.classification.as_deref(),
            "labels": Json::array(record.labels.iter().map(String::as_str)),
            "headers": redaction.headers(&record.headers),
            "payload": payload,
        })
    }
}

/// As Python quotes a string.
fn quoted(text: &str) -> String {
    let text = printable(&text.replace('\\', r"\\"));
    if text.contains('\'') && !text.contains('"') {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', r"\'"))
    }
}

/// Keeps a publisher from sending commands to the terminal.
fn printable(text: &str) -> String {
    let escape = |character: char| match character {
        '\t' | '\n' | '\r' => character.escape_default().to_string(),
        _ if character.is_control() => format!(r"\x{:02x}", u32::from(character)),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

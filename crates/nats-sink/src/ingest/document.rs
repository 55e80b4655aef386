//! The text of a message's row, as ingestr lays it out.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Datelike, Timelike};
use nats_sink_model::json::{JsonWriter, WriteJson, has_escaped_nul};
use nats_sink_model::record::{
    ORIGINAL_DIGEST_HEADER, Origin, Payload, PayloadFormat, Record, Sha256,
};

/// The first 15 bytes of the SHA-256 of `STREAM:sequence`, in base64.
pub fn message_id(stream: &str, sequence: u64) -> String {
    let digest = Sha256::of(format!("{stream}:{sequence}").as_bytes());
    BASE64_STANDARD.encode(&digest.0[..15])
}

/// PostgreSQL can hold no NUL in JSON, so text that has one counts as binary everywhere.
fn is_binary(payload: &Payload) -> bool {
    match payload.format() {
        PayloadFormat::Json => false,
        PayloadFormat::Text => payload.bytes().contains(&0),
        PayloadFormat::Bytes => true,
    }
}

/// The publisher's JSON with all its white space, or else a string: the text, or base64.
#[derive(Clone, Copy)]
pub(super) struct Data<'a> {
    pub record: &'a Record,
    /// False for PostgreSQL, where one `\u0000` would fail every query over the column.
    pub may_escape_nul: bool,
    /// False where a flag changes the value, which a line break after the JSON is no part of.
    pub keeps_padding: bool,
}

impl WriteJson for Data<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        let payload = self.record.payload();
        let is_json = |text| {
            payload.format() == PayloadFormat::Json
                && !(self.keeps_padding && payload.is_padded_scalar())
                && (self.may_escape_nul || !has_escaped_nul(text))
        };
        let is_trimmed = !self.keeps_padding && payload.format() == PayloadFormat::Json;
        let text = payload.text();
        match text.map(|text| if is_trimmed { text.trim_ascii() } else { text }) {
            Some(text) if is_json(text) => writer.verbatim(text),
            Some(text) if !is_binary(payload) => text.write_json(writer),
            _ => BASE64_STANDARD.encode(payload.bytes()).write_json(writer),
        }
    }
}

/// The `nats` object.
pub(super) struct Nats<'a> {
    pub record: &'a Record,
    /// Leaves out the header in which a corrected message has the digest of its first payload.
    pub hides_digest: bool,
}

impl WriteJson for Nats<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        let (record, origin) = (self.record, &self.record.origin);
        writer.object(|nats| {
            nats.field("consumer", &*origin.consumer);
            nats.field("consumer_sequence", origin.consumer_sequence);
            if is_binary(record.payload()) {
                nats.field("data_encoding", "base64");
            }
            nats.key("headers").object(|headers| {
                let mut lines: Vec<_> = record.headers.lines().collect();
                if self.hides_digest {
                    lines.retain(|(name, _)| !name.eq_ignore_ascii_case(ORIGINAL_DIGEST_HEADER));
                }
                for lines in lines.chunk_by(|left, right| left.0 == right.0) {
                    let values = lines.iter().map(|(_, value)| *value);
                    headers.key(lines[0].0).array(values);
                }
            });
            nats.field("num_delivered", origin.deliveries);
            nats.field("stream", &*origin.stream);
            nats.field("stream_sequence", origin.stream_sequence);
            nats.field("subject", record.subject.as_str());
            nats.field("timestamp", stored_at(origin).as_str());
        });
    }
}

/// The `data` column of a streaming run.
pub(super) struct Envelope<'a>(pub Data<'a>);

impl WriteJson for Envelope<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.object(|envelope| {
            envelope.field("data", self.0);
            let nats = Nats {
                record: self.0.record,
                hides_digest: false,
            };
            envelope.field("nats", nats);
        });
    }
}

/// RFC 3339 in UTC, with no zero at the end of the fraction.
pub(super) fn stored_at(origin: &Origin) -> String {
    let time = DateTime::from_timestamp_nanos(origin.timestamp_ns).naive_utc();
    let (year, month, day) = (time.year(), time.month(), time.day());
    let (hour, minute, second, nanos) =
        (time.hour(), time.minute(), time.second(), time.nanosecond());
    let mut text = String::with_capacity(32);
    let _ = write!(
        text,
        "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{nanos:09}"
    );
    text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    text.push('Z');
    text
}

#[cfg(test)]
mod tests {
    use nats_sink_model::json::Style;

    use super::*;

    #[test]
    fn the_envelope_is_ingestrs_to_the_byte() {
        let mut record = Record::sample(120, "events.a", r#"{"a":1.50}"#);
        record.headers = [("B", "2"), ("A", "x"), ("B", "1")].into_iter().collect();
        let data = Data {
            record: &record,
            may_escape_nul: true,
            keeps_padding: true,
        };
        assert_eq!(
            Envelope(data).to_json(Style::AS_WRITTEN),
            r#"{"data":{"a":1.50},"nats":{"consumer":"sample","consumer_sequence":120,"#.to_owned()
                + r#""headers":{"A":["x"],"B":["2","1"]},"num_delivered":1,"stream":"EVENTS","#
                + r#""stream_sequence":120,"subject":"events.a","#
                + r#""timestamp":"2026-01-01T00:00:00.12Z"}}"#
        );
        let whole_second = Record::sample(10_000, "a", "").origin;
        assert_eq!(stored_at(&whole_second), "2026-01-01T00:00:10Z");
    }
}

//! The `Nats-Sinks-Restored-*` headers.

use std::borrow::Cow;

use async_nats::{HeaderMap, HeaderName};
use chrono::{DateTime, SecondsFormat};
use nats_sink_model::record::Record;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::stream::parse_time_ns;

const PREFIX: &str = "Nats-Sinks-Restored-";
const STREAM: &str = "Nats-Sinks-Restored-Stream";
const SEQUENCE: &str = "Nats-Sinks-Restored-Sequence";
const TIME: &str = "Nats-Sinks-Restored-Time";
const SUBJECT: &str = "Nats-Sinks-Restored-Subject";
const FILLER: &str = "Nats-Sinks-Restored-Filler";
/// The name of an original header follows it.
const CARRIED: &str = "Nats-Sinks-Restored-Header-";

pub const MESSAGE_ID: &str = "Nats-Msg-Id";
pub const FILLER_SUBJECT: &str = "_NATS_SINKS.FILLER";

/// How the names begin for which a server refuses, drops, rewrites, repeats or deletes messages.
/// It reads names in exactly this case.
const ACTED_ON: &[&str] = &[
    "Nats-Batch-",
    "Nats-Expected-",
    "Nats-Incr",
    "Nats-Request-Info",
    "Nats-Rollup",
    "Nats-Schedule",
    "Nats-Stream-Source",
    "Nats-TTL",
    "Nats-Trace-",
];

const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b':').add(b'*').add(b'>');

/// The subject and the headers with which a server stores `original` and does nothing else.
pub fn wrap(original: &Record, has_repeated_id: bool) -> (Cow<'_, str>, HeaderMap) {
    let (origin, mut map) = (&original.origin, HeaderMap::new());
    for (name, value) in original.headers.lines() {
        let is_carried = name.is_empty()
            || name.starts_with(PREFIX)
            || ACTED_ON.iter().any(|start| name.starts_with(start))
            || (has_repeated_id && name == MESSAGE_ID);
        match name.parse::<HeaderName>() {
            Ok(name) if !is_carried => map.append(name, value),
            _ => map.append(format!("{CARRIED}{}", encoded(name)), value),
        }
    }
    let time = DateTime::from_timestamp_nanos(origin.timestamp_ns);
    map.insert(STREAM, &*origin.stream);
    map.insert(SEQUENCE, origin.stream_sequence.to_string());
    map.insert(TIME, time.to_rfc3339_opts(SecondsFormat::Nanos, true));
    let subject = original.subject.as_str();
    let is_odd = |token: &str| {
        matches!(token, "" | "*" | ">") || token.contains(|it: char| it.is_ascii_whitespace())
    };
    if !subject.split('.').any(is_odd) {
        return (subject.into(), map);
    }
    // A server stores such a subject, but cannot take it from behind the restore's prefix.
    let stand_in = encoded(subject);
    map.insert(SUBJECT, stand_in.as_str());
    let tokens = stand_in.split('.');
    let tokens = tokens.map(|token| if token.is_empty() { "%" } else { token });
    (Vec::from_iter(tokens).join(".").into(), map)
}

/// Those of a message that only uses up `sequence`.
pub fn of_filler(sequence: u64) -> HeaderMap {
    let mut map = HeaderMap::new();
    map.insert(SEQUENCE, sequence.to_string());
    map.insert(FILLER, "true");
    map
}

pub fn is_filler(record: &Record) -> bool {
    exactly(record, FILLER).is_some()
}

/// The original sequence that it claims.
pub fn claimed_sequence(record: &Record) -> Option<u64> {
    exactly(record, SEQUENCE)?.parse().ok()
}

/// Undoes [`wrap`]. `None`, and no change, if a header is lacking.
pub(super) fn unwrap(record: &mut Record) -> Option<()> {
    let sequence = claimed_sequence(record)?;
    let time_ns = parse_time_ns(exactly(record, TIME)?)?;
    let stream = exactly(record, STREAM)?;
    if stream != &*record.origin.stream {
        record.origin.stream = stream.into();
    }
    if let Some(subject) = exactly(record, SUBJECT) {
        record.subject = decoded(subject).into_owned();
    }
    let origin = &mut record.origin;
    origin.restored_to = Some(origin.stream_sequence);
    (origin.stream_sequence, origin.timestamp_ns) = (sequence, time_ns);
    let lines = record.headers.lines();
    let originals = lines.filter_map(|(name, value)| match name.strip_prefix(CARRIED) {
        Some(carried) => Some((decoded(carried), value)),
        None => (!name.starts_with(PREFIX)).then_some((Cow::Borrowed(name), value)),
    });
    record.headers = originals.collect();
    Some(())
}

/// A name in another case is a publisher's own.
fn exactly<'a>(record: &'a Record, name: &str) -> Option<&'a str> {
    let mut lines = record.headers.lines();
    lines.find_map(|(sent, value)| (sent == name).then_some(value))
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, UNSAFE).to_string()
}

fn decoded(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

//! Checks one stored record against itself.

use nats_sink_model::config::{Reader, Setting};
use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::{CustodyLink, HashAlgorithm};

use super::stored::{StoredRecord, find, integer};

/// The fields that repeat a part of the metadata, and that part.
const COPIES: [(&str, &[&str]); 12] = [
    ("classification", &["message_metadata", "classification"]),
    ("consumer", &["jetstream", "consumer"]),
    ("consumer_sequence", &["jetstream", "consumer_sequence"]),
    ("headers", &["headers"]),
    ("labels_list", &["message_metadata", "labels"]),
    ("message_id", &["message_id"]),
    ("mission_metadata", &["mission_metadata"]),
    ("priority", &["message_metadata", "priority"]),
    ("security_labels", &["security_labels"]),
    ("stream", &["jetstream", "stream"]),
    ("stream_sequence", &["jetstream", "stream_sequence"]),
    ("subject", &["subject"]),
];

/// The same for the metadata's `timestamps`.
const TIMES: [&str; 3] = [
    "jetstream_timestamp_epoch_ns",
    "message_created_at_epoch_ns",
    "received_at_epoch_ns",
];

/// How much of a record its custody hashes were checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cover {
    Whole,
    /// The payload or the metadata was not hashed, or not stored.
    Part,
    None,
}

/// What is wrong with the record, if anything.
pub(super) fn check(record: &StoredRecord) -> (Cover, Vec<String>) {
    let mut faults = record.faults.clone();
    if let Some(metadata) = record.at(&["metadata"]) {
        let fields = disagreeing_fields(record, metadata);
        faults.extend(fields.map(|name| format!("its {name} differs from that in its metadata")));
    }
    // In a request to an endpoint, the stream's time follows the sequence.
    let start = format!("stream-sequence:{}:{}:", record.stream, record.sequence);
    if let Some(key) = record.text(&["idempotency_key"])
        && !format!("{key}:").starts_with(&start)
    {
        faults.push("its idempotency_key is not that of its stream and sequence".into());
    }
    let cover = match record.at(&["custody"]) {
        Some(custody) => check_custody(record, custody, &mut faults),
        None => Cover::None,
    };
    (cover, faults)
}

fn disagreeing_fields<'a>(
    record: &'a StoredRecord,
    metadata: &'a Json,
) -> impl Iterator<Item = &'static str> + 'a {
    // A database may respell numbers.
    let is_same = |one: &Json, other: &Json| {
        one == other || one.to_json(Style::CANONICAL) == other.to_json(Style::CANONICAL)
    };
    let copies = COPIES.into_iter().filter(move |(name, path)| {
        let original = find(metadata, path).unwrap_or(&Json::Null);
        (record.fields.get(name)).is_some_and(|copy| !is_same(copy, original))
    });
    let times = TIMES.into_iter().filter(move |name| {
        let original = find(metadata, &["timestamps", name]).and_then(integer);
        let pair = record.fields.get(name).map(integer).zip(original);
        // The times of nats-sinks carry float noise.
        pair.is_some_and(|(copy, original)| copy.is_none_or(|ns| ns.abs_diff(original) > 1000))
    });
    let labels = find(metadata, &["message_metadata", "labels"]).and_then(Json::as_array);
    let labels: Vec<_> = labels
        .into_iter()
        .flatten()
        .filter_map(Json::as_str)
        .collect();
    let joined = record.fields.get("labels");
    let joined = joined.filter(|text| text.as_str().unwrap_or_default() != labels.join(";"));
    let inner = metadata.get("custody");
    let custody = inner.filter(|inner| Some(*inner) != record.fields.get("custody"));
    (copies.map(|(name, _)| name).chain(times))
        .chain(joined.map(|_| "labels"))
        .chain(custody.map(|_| "custody"))
}

fn check_custody(record: &StoredRecord, custody: &Json, faults: &mut Vec<String>) -> Cover {
    let text = |key| custody.get(key).and_then(Json::as_str);
    let algorithm = custody.get("algorithm");
    let algorithm = algorithm.and_then(|name| HashAlgorithm::read(name, &mut Reader::default()));
    let Some(algorithm) = algorithm else {
        faults.push("its custody block names no known algorithm".into());
        return Cover::Part;
    };
    let link = CustodyLink {
        algorithm,
        key_id: text("key_id"),
        payload_hash: text("payload_hash"),
        metadata_hash: text("metadata_hash"),
        previous_record_hash: text("previous_record_hash"),
        subject: &record.subject,
        stream: &record.stream,
        stream_sequence: record.sequence,
        message_id: record.text(&["message_id"]),
    };
    let mut compare = |stated: Option<&str>, canonical: &str, fault: &str| {
        if stated != Some(&algorithm.hash(canonical.as_bytes())) {
            faults.push(fault.into());
        }
    };
    let payload = record.body.as_ref().filter(|_| link.payload_hash.is_some());
    if let Some(body) = payload {
        let fault = "its payload does not match payload_hash";
        compare(link.payload_hash, &body.canonical, fault);
    }
    let metadata = record.at(&["metadata"]);
    let is_checked =
        link.metadata_hash.is_some() && (metadata.is_some() || !record.may_lack_metadata);
    if is_checked {
        let fault = "its metadata does not match metadata_hash";
        compare(link.metadata_hash, &stable_form(metadata), fault);
    }
    let fault = "its subject, stream, sequence, id or hashes do not match record_hash";
    compare(text("record_hash"), &link.to_json(Style::CANONICAL), fault);
    match payload.is_some() && is_checked {
        true => Cover::Whole,
        false => Cover::Part,
    }
}

/// The metadata as it was hashed, before the time of storing was known.
fn stable_form(metadata: Option<&Json>) -> String {
    let Some(Json::Object(mut metadata)) = metadata.cloned() else {
        return String::new();
    };
    metadata.swap_remove("custody");
    if let Some(Json::Object(times)) = metadata.get_mut("timestamps") {
        times.swap_remove("stored_at");
        times.swap_remove("stored_at_epoch_ns");
    }
    if let Some(Json::Object(ages)) = metadata.get_mut("freshness") {
        let age = ages.get("event_age_at_receive_seconds").cloned();
        ages.insert("event_age_at_store_seconds".into(), age.unwrap_or_default());
    }
    metadata.to_json(Style::CANONICAL)
}

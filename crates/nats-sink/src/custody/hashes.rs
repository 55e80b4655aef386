//! Checks one stored record against itself.

use nats_sink_model::config::{Reader, Setting};
use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::{CustodyLink, HashAlgorithm, Reason};
use nats_sink_storage::document::read;
use nats_sink_storage::read_back::{StoredOriginal, StoredRecord};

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
pub enum Coverage {
    Whole,
    /// The payload or the metadata was not hashed, or not stored.
    Part,
    None,
}

/// Checks the document of one record against itself.
pub fn check_document(place: &str, bytes: &[u8]) -> Result<Coverage, Reason> {
    let record = read::record(bytes, None).map_err(|error| error.at(place).into_reason())?;
    match check(&record) {
        (coverage, faults) if faults.is_empty() => Ok(coverage),
        (_, faults) => Err(format!("{place} is altered: {}", faults.join("; ")).into()),
    }
}

/// What is wrong with the record, if anything.
pub(super) fn check(record: &StoredRecord) -> (Coverage, Vec<String>) {
    let mut faults = record.faults.clone();
    if let Some(metadata) = record.at(&["metadata"]) {
        let fields = disagreeing_fields(record, metadata).into_iter();
        faults.extend(fields.map(|name| format!("its {name} differs from that in its metadata")));
    }
    if record
        .original
        .as_ref()
        .is_some_and(|it| it.content().is_none())
    {
        faults.push("its original is damaged".into());
    }
    // In a request to an endpoint, the stream's time follows the sequence.
    let start = format!("stream-sequence:{}:{}:", record.stream, record.sequence);
    if let Some(key) = record.text(&["idempotency_key"])
        && !format!("{key}:").starts_with(&start)
    {
        faults.push("its idempotency_key is not that of its stream and sequence".into());
    }
    let coverage = match record.at(&["custody"]) {
        Some(custody) => check_custody(record, custody, &mut faults),
        None => Coverage::None,
    };
    (coverage, faults)
}

fn disagreeing_fields(record: &StoredRecord, metadata: &Json) -> Vec<&'static str> {
    let mut names = Vec::new();
    for (name, path) in COPIES {
        let original = metadata.at(path).unwrap_or(&Json::Null);
        // A database may respell numbers.
        if let Some(copy) = record.fields.get(name)
            && copy != original
            && copy.to_json(Style::CANONICAL) != original.to_json(Style::CANONICAL)
        {
            names.push(name);
        }
    }
    for name in TIMES {
        if let Some(original) = record.time(&["metadata", "timestamps", name])
            && record.fields.get(name).is_some()
            && !record
                .time(&[name])
                .is_some_and(|copy| copy.is_same_time(original))
        {
            names.push(name);
        }
    }
    let labels = metadata.at(&["message_metadata", "labels"]);
    let labels = labels.and_then(Json::as_array).unwrap_or_default();
    let labels: Vec<_> = labels.iter().filter_map(Json::as_str).collect();
    let joined = record.fields.get("labels");
    if joined.is_some_and(|text| text.as_str().unwrap_or_default() != labels.join(";")) {
        names.push("labels");
    }
    let inner = metadata.get("custody");
    if inner.is_some() && inner != record.fields.get("custody") {
        names.push("custody");
    }
    names
}

fn check_custody(record: &StoredRecord, custody: &Json, faults: &mut Vec<String>) -> Coverage {
    let text = |key| custody.get(key).and_then(Json::as_str);
    let algorithm = custody.get("algorithm");
    let algorithm = algorithm.and_then(|name| HashAlgorithm::read(name, &mut Reader::default()));
    let Some(algorithm) = algorithm else {
        faults.push("its custody block names no known algorithm".into());
        return Coverage::Part;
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
        let (stated, original) = (text("original_hash"), record.original.as_ref());
        if stated.is_some() || original.is_some() {
            let canonical = original.map(StoredOriginal::canonical).unwrap_or_default();
            compare(
                stated,
                &canonical,
                "its original does not match original_hash",
            );
        }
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
    if payload.is_some() && is_checked {
        Coverage::Whole
    } else {
        Coverage::Part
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

//! Takes a spool file apart, ours or one of nats-sinks.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use nats_sink_model::encryption::{Envelope, decode_base64};
use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::{Origin, Payload, Reason, Record, Sha256, Timestamp};
use nats_sink_storage::document::read;
use nats_sink_storage::members::Members;
use nats_sink_storage::read_back::{Body, ReadError, StoredRecord};
use nats_sink_storage::spool::Turn;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::config::DrainOrdering;

pub(super) const SCHEMA_START: &str = "nats_sinks.spool.";
pub(super) const WRAPPER_SCHEMA: &str = "nats_sinks.spool.wrapper.v1";
pub(super) const RECORD_SCHEMA: &str = "nats_sinks.spool.record.v1";

/// Names in a spool's record, and the file sink's for the same.
const RENAMED: [(&str, &str); 3] = [
    ("labels", "labels_list"),
    ("labels_string", "labels"),
    ("timestamp_epoch_ns", "jetstream_timestamp_epoch_ns"),
];

pub(super) fn turn(file: &[u8], ordering: DrainOrdering) -> Result<Turn, ReadError> {
    let wrapper = object(file, WRAPPER_SCHEMA)?;
    Ok(Turn {
        rank: match ordering {
            DrainOrdering::Priority => field(&wrapper, "priority_rank")?,
            DrainOrdering::Fifo => 0,
        },
        spooled_at_ns: field(&wrapper, "spooled_at_epoch_ns")?,
    })
}

/// The text of the record in a file.
pub(super) fn unwrap(
    file: &[u8],
    open: impl FnOnce(&Envelope) -> Result<Vec<u8>, Reason>,
) -> Result<Cow<'_, [u8]>, ReadError> {
    let wrapper = object(file, WRAPPER_SCHEMA)?;
    if !field::<bool>(&wrapper, "encrypted")? {
        return member(&wrapper, "record").map(Cow::Borrowed);
    }
    let envelope = Envelope::parse(member(&wrapper, "encrypted_record")?);
    let text = open(&envelope.map_err(ReadError::Damaged)?);
    text.map(Cow::Owned).map_err(ReadError::Closed)
}

/// All that the record holds, so that its parts can be checked against each other.
pub(super) fn stored_record(text: &[u8]) -> Result<StoredRecord, ReadError> {
    let document = object(text, RECORD_SCHEMA)?;
    let outer = document.trees_except("payload_preview");
    let mut outer = outer.map_err(ReadError::damaged)?;
    let Some(Json::Object(mut fields)) = outer.swap_remove("envelope") else {
        return Err(invalid("envelope"));
    };
    let payload = fields.swap_remove("data_b64");
    let payload = payload.and_then(|text| decode_base64(text.as_str()?));
    let body = Body::exact(payload.ok_or_else(|| invalid("data_b64"))?.into());
    for (theirs, ours) in RENAMED {
        let value = fields.swap_remove(theirs);
        fields.insert(ours.into(), value.unwrap_or_default());
    }
    fields.extend(outer);
    let mut record = StoredRecord::new(fields.into(), Some(body))?;
    let preview = document.text("payload_preview").and_then(Members::of);
    record.check_raw_digest(preview.and_then(|preview| preview.get("sha256")));
    Ok(record)
}

fn invalid(key: &str) -> ReadError {
    ReadError::Damaged(format!("its {key} is missing or invalid").into())
}

fn member<'a>(object: &Members<'a>, key: &str) -> Result<&'a [u8], ReadError> {
    object.text(key).ok_or_else(|| invalid(key))
}

fn field<T: DeserializeOwned>(object: &Members<'_>, key: &str) -> Result<T, ReadError> {
    object.get(key).ok_or_else(|| invalid(key))
}

/// Parsed by our own reader, which keeps every digit.
fn tree(object: &Members<'_>, key: &str) -> Result<Option<Json>, ReadError> {
    let tree = Json::parse(object.text(key).unwrap_or(b"null")).map_err(|_| invalid(key))?;
    Ok((!tree.is_null()).then_some(tree))
}

fn object<'a>(text: &'a [u8], schema: &str) -> Result<Members<'a>, ReadError> {
    let members = read::members(text)?;
    let found: String = field(&members, "schema")?;
    if !found.starts_with(SCHEMA_START) {
        Err(invalid("schema"))
    } else if found != schema || field::<u64>(&members, "schema_version")? != 1 {
        let reason = "it has a later format; forward it with the version that wrote it";
        Err(ReadError::Closed(reason.into()))
    } else {
        Ok(members)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extras {
    /// Only a record whose payload was replaced has it.
    key_sha256: Option<Sha256>,
    /// 0.1.0 wrote an unkeyed digest, which the payload's envelope states too.
    #[serde(alias = "plaintext_sha256")]
    plaintext_hmac: Option<Sha256>,
    plaintext_size_bytes: usize,
    repeated_headers: BTreeMap<String, Vec<String>>,
    stream_created_epoch_ns: Option<i64>,
    timestamp_epoch_ns: Option<i64>,
    transform_steps: Vec<Sha256>,
}

/// The record as it was spooled.
pub(super) fn record(text: &[u8]) -> Result<Record, ReadError> {
    let document = object(text, RECORD_SCHEMA)?;
    let envelope = Members::of(member(&document, "envelope")?);
    let envelope = &envelope.ok_or_else(|| invalid("envelope"))?;
    let extras = field::<Option<Extras>>(&document, "extras")?.unwrap_or_default();
    let payload = decode_base64(&field::<String>(envelope, "data_b64")?);
    let headers: BTreeMap<String, String> = field(envelope, "headers")?;
    let lines = headers.iter().flat_map(|(name, last)| {
        let repeated = extras.repeated_headers.get(name);
        let values = repeated.map_or(std::slice::from_ref(last), Vec::as_slice);
        values.iter().map(move |value| (name, value))
    });
    let received_ns = within_range(field(envelope, "received_at_epoch_ns")?);
    let mut record = Record::new(
        field(envelope, "subject")?,
        lines.collect(),
        payload.ok_or_else(|| invalid("data_b64"))?.into(),
        parse_origin(envelope, extras.timestamp_epoch_ns, received_ns)?,
    );
    record.origin.stream_created_ns = extras.stream_created_epoch_ns;
    record.reply = field(envelope, "reply")?;
    record.received_at = Timestamp::from_nanos(received_ns);
    record.priority = field(envelope, "priority")?;
    record.classification = field(envelope, "classification")?;
    let labels: Vec<String> = field(envelope, "labels")?;
    record.labels = labels.iter().map(String::as_str).collect();
    record.mission_metadata = tree(envelope, "mission_metadata")?.map(Arc::new);
    record.security_labels = tree(envelope, "security_labels")?.map(Arc::new);
    record.custody = tree(envelope, "custody")?;
    // The Python API of nats-sinks can give a record an id without the header.
    if let Some(id) = field::<Option<String>>(envelope, "message_id")?
        && record.message_id().is_none()
    {
        let lines = record.headers.lines().chain([("Nats-Msg-Id", id.as_str())]);
        record.headers = lines.collect();
    }
    if let Some(digest) = extras.plaintext_hmac {
        record.restore_seal(digest, extras.plaintext_size_bytes);
    }
    if let Some(digest) = extras.key_sha256 {
        record.restore_original(original(&document, record.is_sealed())?, digest);
        record.set_transform_steps(extras.transform_steps.into());
    }
    Ok(record)
}

/// The bytes as published, or their envelope.
fn original(document: &Members<'_>, is_sealed: bool) -> Result<Option<Payload>, ReadError> {
    let extras = document.text("extras").and_then(Members::of);
    let Some(text) = extras.and_then(|extras| extras.text("original")) else {
        return Ok(None);
    };
    let bytes = if is_sealed {
        Envelope::parse(text)
            .ok()
            .map(|it| it.to_json(Style::CANONICAL_ASCII).into())
    } else {
        Body::unwrapped(text).map(|body| body.payload)
    };
    bytes.map(Some).ok_or_else(|| invalid("original"))
}

/// A time is written to the microsecond, which can round it just past what 64 bits hold.
fn within_range(epoch_ns: i128) -> i64 {
    epoch_ns.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

fn parse_origin(
    envelope: &Members<'_>,
    exact_time_ns: Option<i64>,
    received_ns: i64,
) -> Result<Origin, ReadError> {
    let text = |key| field::<Option<String>>(envelope, key).map(|text| text.map(Arc::from));
    let count = |key| field::<Option<u64>>(envelope, key);
    let (Some(stream), Some(stream_sequence)) = (text("stream")?, count("stream_sequence")?) else {
        let reason = "its record came from no stream, so it has no key; forward it with nats-sinks";
        return Err(ReadError::Closed(reason.into()));
    };
    // The times of nats-sinks carry float noise below a microsecond.
    let time_ns = field::<Option<i128>>(envelope, "timestamp_epoch_ns")?;
    let time_ns = time_ns.map_or(received_ns, within_range);
    let rounded_ns = within_range(Timestamp::from_nanos(time_ns).epoch_nanos());
    let is_redelivery = field::<Option<bool>>(envelope, "redelivered")? == Some(true);
    Ok(Origin {
        stream,
        stream_sequence,
        consumer: text("consumer")?.unwrap_or_default(),
        domain: text("domain")?,
        consumer_sequence: count("consumer_sequence")?.unwrap_or_default(),
        deliveries: 1 + u64::from(is_redelivery),
        pending: count("pending")?.unwrap_or_default(),
        timestamp_ns: exact_time_ns.unwrap_or(rounded_ns),
        stream_created_ns: None,
        restored_to: None,
    })
}

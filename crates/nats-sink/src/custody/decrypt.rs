//! Restores the bytes that a publisher sent.

use anyhow::{Context, Result, bail};
use nats_sink_jetstream::DeadLetter;
use nats_sink_model::encryption::{ENVELOPE_KEY, Envelope};
use nats_sink_model::json::Json;
use nats_sink_model::record::{Headers, Origin, Record, Sha256};
use nats_sink_sinks::REGISTRY;
use nats_sink_storage::document::read;
use nats_sink_storage::read_back::{
    Body, Fidelity, Keys, OriginalContent, ReadError, StoredOriginal, StoredRecord,
};

use super::trace::{Query, Trace};
use crate::config::PipelineConfig;

/// `fields` are what is stored beside the payload.
fn restore(body: &Body, fields: &Json, keys: &Keys) -> Result<Vec<u8>> {
    let bytes = body.payload.bytes();
    // An envelope that is damaged must fail, and not pass for the publisher's own JSON.
    if let Some(envelope) = Json::parse(bytes).ok().filter(Envelope::is_claimed_by) {
        return Ok(keys.open(&Envelope::from_tree(&envelope)?)?);
    }
    if !is_as_published(body, fields) {
        bail!("it is not encrypted, and its JSON is not known to be stored byte for byte");
    }
    Ok(bytes.to_vec())
}

fn restore_original(original: &StoredOriginal, keys: &Keys) -> Result<Vec<u8>> {
    match original.content().context("its original is damaged")? {
        OriginalContent::Clear(bytes) => Ok(bytes),
        OriginalContent::Sealed(envelope) => Ok(keys.open(&envelope)?),
    }
}

/// `None` if it was stored without its payload.
fn restore_record(record: &StoredRecord, keys: &Keys) -> Option<Result<Vec<u8>>> {
    if let Some(original) = &record.original {
        return Some(restore_original(original, keys));
    }
    Some(restore(record.body.as_ref()?, &record.fields, keys))
}

fn restore_letter(letter: &DeadLetter, keys: &Keys) -> Result<Vec<u8>> {
    match &letter.payload {
        None => bail!("the dead letter was written without its payload"),
        Some(payload) if letter.is_sealed == Some(false) => Ok(payload.bytes().to_vec()),
        Some(payload) => restore(&Body::exact(payload.clone()), &Json::Null, keys),
    }
}

fn is_as_published(body: &Body, fields: &Json) -> bool {
    if let Some(stated) = fields
        .at(&["payload_info", "sha256"])
        .and_then(Json::as_str)
    {
        return Sha256::parse(stated) == Some(body.digests.exact);
    }
    // A row of a table has no digest. We never change a token, so its size shows that it is whole.
    let number = |path: &[&str]| fields.at(path).and_then(Json::as_i64);
    let size = number(&["metadata", "payload", "delivered_size_bytes"]);
    let is_whole = size == i64::try_from(body.payload.len()).ok();
    // nats-sinks may have sorted the keys. Its times carry float noise, and ours never do.
    let is_ours = TIMES
        .iter()
        .all(|time| number(&[time]).is_none_or(|ns| ns % 1000 == 0));
    match body.digests.fidelity {
        Fidelity::Exact => true,
        Fidelity::Tokens => is_whole,
        Fidelity::Canonical => is_whole && is_ours,
        Fidelity::Normalised => false,
    }
}

const TIMES: [&str; 3] = [
    "jetstream_timestamp_epoch_ns",
    "received_at_epoch_ns",
    "stored_at_epoch_ns",
];

/// From a record, a line of an archive, a spool file, a dead letter's body or a bare envelope.
pub fn from_file(place: &str, bytes: &[u8], keys: &Keys) -> Result<Vec<u8>> {
    let located = |error: ReadError| error.at(place).into_reason();
    let text = read::unpacked(bytes).map_err(located)?;
    let members = read::members(&text).map_err(located)?;
    let has = |key| members.text(key).is_some();
    if let Some(record) = REGISTRY.iter().find_map(|it| it.read_file?(&text, keys)) {
        restore_record(&record.map_err(located)?, keys).context("it has no payload")?
    } else if has("idempotency_key_unavailable_reason") {
        let (headers, body) = (Headers::default(), text.to_vec().into());
        let letter = Record::new(String::new(), headers, body, Origin::default());
        restore_letter(&DeadLetter::parse(&letter)?, keys)
    } else if has(ENVELOPE_KEY) {
        Ok(keys.open(&Envelope::parse(&text)?)?)
    } else if let Some(body) = Body::unwrapped(&text) {
        restore(&body, &Json::Null, keys)
    } else {
        let (mut fields, payload) = read::split(&members).map_err(located)?;
        if let Some(original) = StoredOriginal::take(&mut fields) {
            return restore_original(&original, keys);
        }
        let body = read::body(&fields, payload.unwrap_or_default()).map_err(located)?;
        restore(&body, &fields, keys)
    }
}

/// From the config's destinations, or else from its dead letters.
pub async fn from_destinations(
    config: &PipelineConfig,
    query: &Query,
    keys: &Keys,
) -> Result<Vec<u8>> {
    let mut trace = Trace::new(config, query);
    trace.search_sinks(keys).await;
    if trace.records.is_empty() && config.dead_letter.enabled {
        trace.search_dead_letters().await;
    }
    let of_records = trace.records.iter();
    let of_records = of_records.filter_map(|(_, record)| restore_record(record, keys));
    let of_letters = trace.letters.iter().map(|it| restore_letter(it, keys));
    let (restored, mut failures): (Vec<_>, Vec<_>) =
        of_records.chain(of_letters).partition(Result::is_ok);
    let mut bodies: Vec<_> = restored.into_iter().flatten().collect();
    bodies.dedup();
    match (bodies.pop(), failures.pop(), trace.obstacles.first()) {
        (Some(body), ..) if bodies.is_empty() => Ok(body),
        (Some(_), ..) => bail!("several different payloads match; `nats-sink trace` lists them"),
        (None, Some(failure), _) => failure,
        (None, None, Some(obstacle)) => bail!("{obstacle}"),
        (None, None, None) => bail!("no record or dead letter holds that message's payload"),
    }
}

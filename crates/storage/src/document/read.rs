//! Reads a document back, ours or one of nats-sinks.

use std::borrow::Cow;

use nats_sink_model::encryption::{ENVELOPE_KEY, decode_base64};
use nats_sink_model::gzip::decompress_if_gzipped;
use nats_sink_model::json::{Json, Style, WriteJson, on_one_line, restore_white_space};
use nats_sink_model::record::{Payload, PayloadFormat, Record, Sha256, StoredPayload};

use crate::body_digests::{BodyDigests, Stated};
use crate::disk::Earlier;
use crate::members::Members;
use crate::read_back::{Body, Fidelity, LARGEST_BYTES, ReadError, StoredRecord};

/// One that is missing counts as null, so that removing it is a change too.
const ALWAYS_WRITTEN: [&str; 6] = [
    "classification",
    "consumer",
    "consumer_sequence",
    "labels_list",
    "message_id",
    "priority",
];

pub fn unpacked(bytes: &[u8]) -> Result<Cow<'_, [u8]>, ReadError> {
    decompress_if_gzipped(bytes, LARGEST_BYTES).map_err(ReadError::damaged)
}

/// Readers disagree on which of two equal keys counts, so an object with any is damaged.
pub fn members(text: &[u8]) -> Result<Members<'_>, ReadError> {
    let members = Members::of(text).filter(|members| {
        let mut names: Vec<_> = members.iter().map(|(name, _)| name).collect();
        names.sort_unstable();
        names.windows(2).all(|pair| pair[0] != pair[1])
    });
    let problem = "it is cut off, repeats a key, or is not a JSON object";
    members.ok_or_else(|| ReadError::damaged(problem))
}

/// Its fields as a tree, and its payload as text, which may be nested too deeply for a tree.
pub fn split<'a>(members: &Members<'a>) -> Result<(Json, Option<&'a [u8]>), ReadError> {
    let fields = members.trees_except("payload");
    let mut fields = fields.map_err(ReadError::damaged)?;
    for key in ALWAYS_WRITTEN {
        fields.entry(key.into()).or_default();
    }
    let payload = members.text("payload").map(<[u8]>::trim_ascii);
    Ok((fields.into(), payload))
}

/// `payload` is given where the document is a sidecar.
pub fn record(bytes: &[u8], payload: Option<&[u8]>) -> Result<StoredRecord, ReadError> {
    let text = unpacked(bytes)?;
    let (fields, own_payload) = split(&members(&text)?)?;
    let missing = || ReadError::damaged("it has no payload");
    let body = body(&fields, payload.or(own_payload).ok_or_else(missing)?)?;
    let size = fields.at(&["payload_info", "size_bytes"]);
    // A record that does not say so was kept exactly if nothing rewrote or shortened it.
    let seems_exact = fields.at(&["storage", "payload_exact"]).is_none()
        && body.digests.fidelity == Fidelity::Tokens
        && size == Some(&body.payload.len().into())
        && !body.payload.bytes().contains(&b'\n');
    let is_exact = seems_exact || body.digests.fidelity == Fidelity::Exact;
    let mut record = StoredRecord::new(fields, Some(body))?;
    if is_exact {
        let stated = record.text(&["payload_info", "sha256"]);
        record.check_raw_digest(stated.and_then(Sha256::parse));
    }
    Ok(record)
}

/// Only which message it holds, for a writer that finds it under a key. `None` if it is damaged.
pub fn earlier(bytes: &[u8]) -> Option<Earlier> {
    let text = unpacked(bytes).ok()?;
    let (fields, payload) = split(&members(&text).ok()?).ok()?;
    let record = StoredRecord::new(fields, None).ok()?;
    let info = |key| record.text(&["payload_info", key]);
    let envelope = envelope_in(info("original_format")?, payload?);
    Some(record.as_earlier(BodyDigests::of_digest(info("sha256")?.into(), envelope)))
}

/// `fields` are the other members of a document, or the other columns of an archive.
pub fn body(fields: &Json, payload: &[u8]) -> Result<Body, ReadError> {
    let either = |block, key, column| fields.at(&[block, key]).or(fields.get(column));
    let format = either("payload_info", "original_format", "payload_format");
    let is_exact = either("storage", "payload_exact", "payload_exact") == Some(&true.into());
    match format.and_then(Json::as_str) {
        Some("json") if is_exact => Ok(Body::exact(payload.to_vec().into())),
        Some("json") => Ok(match as_published(fields, payload) {
            Some(published) => Body::exact(published),
            None => Body::new(payload.to_vec().into(), Fidelity::Tokens),
        }),
        Some(_) => Body::unwrapped(payload).ok_or_else(|| {
            let problem = "its payload does not have the size and SHA-256 that its wrapper states";
            ReadError::damaged(problem)
        }),
        None => Err(ReadError::damaged("it does not name its payload's format")),
    }
}

/// JSON with the white space that its document notes, if that is known to give the bytes as sent.
fn as_published(fields: &Json, stored: &[u8]) -> Option<Payload> {
    let text = |block, key| fields.at(&[block, key])?.as_str();
    let note = text("payload_info", "white_space").or(text("storage", "white_space"));
    let restore = |note| restore_white_space(str::from_utf8(stored).ok()?, note).map(Payload::from);
    let Some(stated) = text("payload_info", "sha256") else {
        return restore(note?);
    };
    let is_stated = |payload: &Payload| Sha256::parse(stated) == Some(payload.sha256());
    let whole = Some(Payload::from(stored.to_vec())).filter(is_stated);
    whole.or_else(|| restore(note.unwrap_or_default()).filter(is_stated))
}

/// For an object that holds a payload and nothing else: is it this record's?
pub fn is_payload_of(object: &[u8], record: &Record, payload: StoredPayload<'_>) -> bool {
    let Ok(text) = unpacked(object) else {
        return false;
    };
    // An envelope that states no digest is the same on every delivery.
    if record.is_sealed()
        && let Some(envelope) = envelope_in(payload.format().as_str(), &text)
        && let Some(digest) = envelope.plaintext_sha256
    {
        return digest == record.secret_sha256().to_string();
    }
    let ours = payload.to_json(Style::CANONICAL);
    // nats-sinks stores the canonical form, and 0.1.0 stored JSON without some of its white space.
    let canonical = |json: &[u8]| Some(Json::parse(json).ok()?.to_json(Style::CANONICAL));
    let is_form_of = |json: &[u8]| canonical(json).is_some_and(|it| *text == *it.as_bytes());
    let sent = record.payload();
    let has_the_tokens = |sent: &str| text.as_ref() == on_one_line(sent).as_bytes();
    *text == *ours.as_bytes()
        || is_form_of(ours.as_bytes())
        || sent.format() == PayloadFormat::Json
            && (is_form_of(sent.bytes()) || sent.text().is_some_and(has_the_tokens))
}

/// The encryption envelope, which the payload mode may have wrapped in its turn.
fn envelope_in(format: &str, payload: &[u8]) -> Option<Stated> {
    let unwrapped = || Members::of(payload)?.get::<String>("payload");
    let stated_in = |envelope: &[u8]| Members::of(envelope)?.get(ENVELOPE_KEY);
    match format {
        "text" => stated_in(unwrapped()?.as_bytes()),
        "bytes" => stated_in(&decode_base64(&unwrapped()?)?),
        _ => stated_in(payload),
    }
}

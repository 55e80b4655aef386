//! The JSON document of a file, an object or a line of an archive.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::MultiGzDecoder;
use nats_sink_model::json::{Json, Object, restore_white_space};
use nats_sink_model::record::Payload;
use nats_sink_storage::members::Members;

use super::{StoredRecord, Unread, find, integer};
use crate::custody::content::{Body, Digest, Fidelity};

/// More than the record of the largest message that a server can carry.
pub const LARGEST_BYTES: u64 = 1 << 30;

/// One that is missing counts as null, so that removing it is a change too.
const ALWAYS_WRITTEN: [&str; 6] = [
    "classification",
    "consumer",
    "consumer_sequence",
    "labels_list",
    "message_id",
    "priority",
];

pub fn unpacked<'a>(place: &str, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, Unread> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes.into());
    }
    let mut text = Vec::new();
    match (MultiGzDecoder::new(bytes).take(LARGEST_BYTES)).read_to_end(&mut text) {
        Ok(_) => Ok(text.into()),
        Err(cause) => Err(Unread::damaged(place, cause)),
    }
}

/// Readers disagree on which of two equal keys counts, so an object with any is damaged.
pub fn members<'a>(place: &str, text: &'a [u8]) -> Result<Members<'a>, Unread> {
    let members = Members::of(text).filter(|members| {
        let mut names: Vec<_> = members.iter().map(|(name, _)| name).collect();
        names.sort_unstable();
        names.windows(2).all(|pair| pair[0] != pair[1])
    });
    let problem = "it is cut off, repeats a key, or is not a JSON object";
    members.ok_or_else(|| Unread::damaged(place, problem))
}

/// Every member as a tree, but for the one that holds the payload.
pub fn trees(place: &str, members: &Members<'_>, except: &str) -> Result<Object, Unread> {
    let others = members.iter().filter(|(name, _)| *name != except);
    let parse = |(name, text): (&str, _)| match Json::parse(text) {
        Ok(tree) => Ok((name.to_owned(), tree)),
        Err(cause) => Err(Unread::damaged(place, cause)),
    };
    others.map(parse).collect()
}

/// `payload` is given where the document is a sidecar.
pub fn read(place: String, bytes: &[u8], payload: Option<&[u8]>) -> Result<StoredRecord, Unread> {
    let text = unpacked(&place, bytes)?;
    let members = members(&place, &text)?;
    let mut fields = trees(&place, &members, "payload")?;
    for key in ALWAYS_WRITTEN {
        fields.entry(key.into()).or_default();
    }
    let fields = Json::Object(fields);
    let payload = payload.or(members.text("payload").map(<[u8]>::trim_ascii));
    let payload = payload.ok_or_else(|| Unread::damaged(&place, "it has no payload"))?;
    let body = body(&place, &fields, payload)?;
    let size = find(&fields, &["payload_info", "size_bytes"]).and_then(integer);
    // A record that does not say so was kept exactly if nothing rewrote or shortened it.
    let seems_exact = find(&fields, &["storage", "payload_exact"]).is_none()
        && body.content.fidelity == Fidelity::Tokens
        && size == i64::try_from(body.payload.len()).ok()
        && !body.payload.bytes().contains(&b'\n');
    let is_exact = seems_exact || body.content.fidelity == Fidelity::Exact;
    let mut record = StoredRecord::new(place, fields, Some(body))?;
    if is_exact {
        let stated = record.text(&["payload_info", "sha256"]).map(str::to_owned);
        record.check_raw_digest(stated.as_deref());
    }
    Ok(record)
}

/// `fields` are the other members of a document, or the other columns of an archive.
pub fn body(place: &str, fields: &Json, payload: &[u8]) -> Result<Body, Unread> {
    let either = |block, key, column| find(fields, &[block, key]).or(fields.get(column));
    let format = either("payload_info", "original_format", "payload_format");
    let is_exact = either("storage", "payload_exact", "payload_exact") == Some(&true.into());
    match format.and_then(Json::as_str) {
        Some("json") if is_exact => Ok(Body::exact(payload.to_vec().into())),
        Some("json") => Ok(as_published(fields, payload).map_or_else(
            || Body::new(payload.to_vec().into(), Fidelity::Tokens),
            Body::exact,
        )),
        Some(_) => Body::unwrapped(payload).ok_or_else(|| {
            let problem = "its payload does not have the size and SHA-256 that its wrapper states";
            Unread::damaged(place, problem)
        }),
        None => Err(Unread::damaged(
            place,
            "it does not name its payload's format",
        )),
    }
}

/// JSON with the white space that its document notes, if that is known to give the bytes as sent.
fn as_published(fields: &Json, stored: &[u8]) -> Option<Payload> {
    let text = |block, key| find(fields, &[block, key])?.as_str();
    let note = text("payload_info", "white_space").or(text("storage", "white_space"));
    let restore = |note| restore_white_space(str::from_utf8(stored).ok()?, note).map(Payload::from);
    let Some(stated) = text("payload_info", "sha256") else {
        return restore(note?);
    };
    let is_stated = |payload: &Payload| Digest::parse(stated) == Some(payload.sha256().into());
    let whole = Some(Payload::from(stored.to_vec())).filter(is_stated);
    whole.or_else(|| restore(note.unwrap_or_default()).filter(is_stated))
}

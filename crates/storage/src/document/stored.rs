//! Reads back enough of a document, ours or one of nats-sinks, to say which message it holds.

use std::borrow::Cow;
use std::io::{self, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use nats_sink_model::json::{Json, Style, WriteJson, on_one_line};
use nats_sink_model::record::{PayloadFormat, Record, StoredPayload, Timestamp};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::body_print::{BodyPrint, Stated};
use crate::disk::Earlier;
use crate::fingerprint::Fingerprint;

/// More than the record of the largest message that a server can carry.
const LARGEST_RECORD_BYTES: u64 = 512 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// `None` if it is damaged, or is not a record.
pub fn read(source: impl Read) -> io::Result<Option<Earlier>> {
    let bytes = read_bounded(source)?;
    Ok(unpacked(&bytes).and_then(|text| {
        let document = serde_json::from_slice::<Document>(&text).ok()?;
        Some(document.into_stored(&text))
    }))
}

/// For an object that holds a payload and nothing else: is it this record's?
pub fn is_payload_of(object: &[u8], record: &Record, payload: StoredPayload<'_>) -> bool {
    let Some(text) = unpacked(object) else {
        return false;
    };
    if record.is_sealed() {
        let held = [br#"{"payload":"#, &*text, b"}"].concat();
        let stated = envelope_in(payload.format().as_str(), &held);
        // An envelope that states no digest is the same on every delivery.
        if let Some(digest) = stated.and_then(|envelope| envelope.plaintext_sha256) {
            return digest == record.secret_sha256().to_string();
        }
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

fn unpacked(bytes: &[u8]) -> Option<Cow<'_, [u8]>> {
    match bytes.starts_with(&GZIP_MAGIC) {
        true => read_bounded(GzDecoder::new(bytes)).ok().map(Cow::Owned),
        false => Some(Cow::Borrowed(bytes)),
    }
}

fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    source.take(LARGEST_RECORD_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[derive(Deserialize)]
struct Document {
    stream: String,
    stream_sequence: u64,
    subject: String,
    message_id: Option<String>,
    /// Skipped: it may be large, and nested too deeply for a tree.
    #[serde(rename = "payload")]
    _payload: IgnoredAny,
    payload_info: PayloadInfo,
    metadata: Option<Metadata>,
    identity: Option<Identity>,
}

#[derive(Deserialize)]
struct PayloadInfo {
    original_format: String,
    sha256: String,
}

#[derive(Deserialize)]
struct Identity {
    payload_omitted: bool,
    timestamp_epoch_ns: Option<i64>,
}

#[derive(Deserialize)]
struct Metadata {
    payload: Option<Presence>,
    timestamps: Timestamps,
}

#[derive(Deserialize)]
struct Presence {
    omitted: bool,
}

#[derive(Deserialize)]
struct Timestamps {
    jetstream_timestamp_epoch_ns: Option<i64>,
    received_at_epoch_ns: Option<i64>,
}

#[derive(Deserialize)]
struct Holding<T> {
    payload: T,
}

#[derive(Deserialize)]
struct Sealed {
    _nats_sinks_encryption: Stated,
}

impl Document {
    fn into_stored(self, text: &[u8]) -> Earlier {
        let stated = envelope_in(&self.payload_info.original_format, text);
        let body = BodyPrint::of_digest(self.payload_info.sha256, stated);
        let (time_ns, body_is_omitted) = match (&self.metadata, self.identity) {
            (Some(metadata), _) => (
                metadata.timestamps.jetstream_timestamp_epoch_ns,
                metadata.payload.as_ref().is_some_and(|body| body.omitted),
            ),
            (None, Some(identity)) => (identity.timestamp_epoch_ns, identity.payload_omitted),
            (None, None) => (None, false),
        };
        let received_ns = self
            .metadata
            .and_then(|all| all.timestamps.received_at_epoch_ns);
        Earlier {
            fingerprint: Fingerprint {
                stream: self.stream,
                stream_sequence: self.stream_sequence,
                stream_time: time_ns.map(Timestamp::from_nanos),
                subject: self.subject,
                message_id: self.message_id,
                body,
                body_is_omitted,
            },
            received_at: received_ns.map(Timestamp::from_nanos),
        }
    }
}

/// The encryption envelope, which the payload mode may have wrapped in its turn.
fn envelope_in(format: &str, text: &[u8]) -> Option<Stated> {
    let unwrapped = || payload_of::<Holding<String>>(text).map(|wrapper| wrapper.payload);
    let sealed: Sealed = match format {
        "text" => serde_json::from_str(&unwrapped()?).ok()?,
        "bytes" => serde_json::from_slice(&BASE64_STANDARD.decode(unwrapped()?).ok()?).ok()?,
        _ => payload_of(text)?,
    };
    Some(sealed._nats_sinks_encryption)
}

fn payload_of<T: DeserializeOwned>(text: &[u8]) -> Option<T> {
    let holder: Holding<T> = serde_json::from_slice(text).ok()?;
    Some(holder.payload)
}

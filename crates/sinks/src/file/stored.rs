//! Reads back enough of a file, ours or one of nats-sinks, to say which message it holds.

use std::io::{self, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use nats_sink_model::record::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::disk::Earlier;
use crate::fingerprint::Fingerprint;

/// More than the record of the largest message that a server can carry.
const LARGEST_RECORD_BYTES: u64 = 512 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// `None` if the file is damaged, or is not a record.
pub(super) fn read(file: impl Read) -> io::Result<Option<Earlier>> {
    let mut bytes = read_bounded(file)?;
    if bytes.starts_with(&GZIP_MAGIC) {
        let Ok(plain) = read_bounded(GzDecoder::new(bytes.as_slice())) else {
            return Ok(None);
        };
        bytes = plain;
    }
    let document = serde_json::from_slice::<Document>(&bytes).ok();
    Ok(document.map(|document| document.into_stored(&bytes)))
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
    _nats_sinks_encryption: Envelope,
}

#[derive(Deserialize)]
struct Envelope {
    plaintext_sha256: String,
}

impl Document {
    fn into_stored(self, text: &[u8]) -> Earlier {
        let plaintext_digest = self.plaintext_digest(text);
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
                body_digests: plaintext_digest
                    .into_iter()
                    .chain([self.payload_info.sha256])
                    .collect(),
                body_is_omitted,
            },
            received_at: received_ns.map(Timestamp::from_nanos),
        }
    }

    /// From the encryption envelope, which the payload mode may have wrapped in its turn.
    fn plaintext_digest(&self, text: &[u8]) -> Option<String> {
        let unwrapped = || payload_of::<Holding<String>>(text).map(|wrapper| wrapper.payload);
        let sealed: Sealed = match self.payload_info.original_format.as_str() {
            "text" => serde_json::from_str(&unwrapped()?).ok()?,
            "bytes" => serde_json::from_slice(&BASE64_STANDARD.decode(unwrapped()?).ok()?).ok()?,
            _ => payload_of(text)?,
        };
        Some(sealed._nats_sinks_encryption.plaintext_sha256)
    }
}

fn payload_of<T: DeserializeOwned>(text: &[u8]) -> Option<T> {
    let holder: Holding<T> = serde_json::from_slice(text).ok()?;
    Some(holder.payload)
}

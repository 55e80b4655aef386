//! Reads back a package, ours or one of nats-sinks, to say which message it holds.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use nats_sink_model::record::{Sha256, Timestamp};
use serde::Deserialize;

use super::contents::{HASHES, METADATA, PAYLOAD};
use nats_sink_storage::body_print::BodyPrint;
use nats_sink_storage::disk::Earlier;
use nats_sink_storage::fingerprint::Fingerprint;

#[derive(Deserialize)]
struct Hashes {
    files: HashMap<String, Listed>,
}

#[derive(Deserialize)]
struct Listed {
    sha256: String,
}

#[derive(Deserialize)]
struct Metadata {
    subject: String,
    message_id: Option<String>,
    jetstream: JetStream,
    timestamps: Timestamps,
}

#[derive(Deserialize)]
struct JetStream {
    stream: String,
    stream_sequence: u64,
    timestamp_epoch_ns: Option<i64>,
}

#[derive(Deserialize)]
struct Timestamps {
    received_at_epoch_ns: Option<i64>,
}

/// `None` unless every file matches its hash. Without a payload its `body` is unknown.
pub(super) fn read(package: &Path) -> io::Result<Option<Earlier>> {
    let Ok(hashes) = serde_json::from_slice::<Hashes>(&fs::read(package.join(HASHES))?) else {
        return Ok(None);
    };
    let (mut metadata, mut body) = (None::<Metadata>, BodyPrint::default());
    for (name, listed) in hashes.files {
        let path = package.join(&name);
        if name.contains('/') || !path.symlink_metadata()?.is_file() {
            return Ok(None);
        }
        let content = fs::read(path)?;
        match name.as_str() {
            _ if Sha256::of(&content).to_string() != listed.sha256 => return Ok(None),
            METADATA => metadata = serde_json::from_slice(&content).ok(),
            PAYLOAD => body = BodyPrint::of_stored(&content),
            _ => {}
        }
    }
    Ok(metadata.map(|metadata| Earlier {
        received_at: (metadata.timestamps.received_at_epoch_ns).map(Timestamp::from_nanos),
        fingerprint: Fingerprint {
            stream: metadata.jetstream.stream,
            stream_sequence: metadata.jetstream.stream_sequence,
            stream_time: (metadata.jetstream.timestamp_epoch_ns).map(Timestamp::from_nanos),
            subject: metadata.subject,
            message_id: metadata.message_id,
            body,
            body_is_omitted: false,
        },
    }))
}

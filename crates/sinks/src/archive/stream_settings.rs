//! The settings of the archive's streams, from which a restore makes a stream again.
//!
//! Each change is a new file, so the settings of a stream outlast those of its successor.

use nats_sink_model::record::Sha256;
use nats_sink_model::sink::{SourceStream, WriteError};
use nats_sink_storage::token::token;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::log::{Log, staging_key};
use super::store::Claim;

/// Files are named counting down from here, so that the newest is listed first.
const HIGHEST_NUMBER: u64 = 999_999_999;
const MOST_LISTED: usize = 1000;

#[derive(Serialize, Deserialize)]
struct Recorded {
    stream: String,
    created_ns: i64,
    settings: Value,
}

/// Does nothing if they are the newest already.
pub(super) async fn record(log: &Log, stream: &SourceStream) -> Result<(), WriteError> {
    let failure = |cause: serde_json::Error| WriteError::Unavailable(cause.to_string().into());
    let recorded = Recorded {
        stream: stream.name.clone(),
        created_ns: stream.created_ns,
        settings: serde_json::from_str(&stream.settings_json).map_err(failure)?,
    };
    let mut number = HIGHEST_NUMBER;
    if let Some(newest) = numbers(log, &stream.name).await?.first() {
        let known = read(log, &stream.name, *newest).await?;
        if known.is_some_and(|known| known.settings == recorded.settings) {
            return Ok(());
        }
        number = newest.saturating_sub(1);
    }
    let content = serde_json::to_vec(&recorded).map_err(failure)?;
    let scratch = staging_key(log.newest_number().await?.unwrap_or(0), &token());
    let key = key(&stream.name, number);
    match log.store.claim(&key, content.into(), &scratch).await? {
        // The winner is another worker of the same stream.
        Claim::Won | Claim::Lost => Ok(()),
        Claim::Refused(error) => Err(error),
    }
}

/// As JSON, the newest of a stream that had been created by `time_ns`, or else the oldest.
pub(super) async fn at(
    log: &Log,
    stream: &str,
    time_ns: i64,
) -> Result<Option<String>, WriteError> {
    let mut settings = None;
    for number in numbers(log, stream).await? {
        if let Some(recorded) = read(log, stream, number).await? {
            settings = Some(recorded.settings.to_string());
            if recorded.created_ns <= time_ns {
                break;
            }
        }
    }
    Ok(settings)
}

/// A name may be too long for a folder, or differ from another only in case.
fn folder(stream: &str) -> String {
    let digest = Sha256::of(stream.as_bytes()).to_string();
    format!("_streams/{}/", &digest[..32])
}

fn key(stream: &str, number: u64) -> String {
    format!("{}{number:09}", folder(stream))
}

/// The newest first.
async fn numbers(log: &Log, stream: &str) -> Result<Vec<u64>, WriteError> {
    let folder = folder(stream);
    let keys = log.store.list(&folder, "", MOST_LISTED).await?;
    let number = |key: &String| key.strip_prefix(&folder)?.parse().ok();
    Ok(keys.iter().filter_map(number).collect())
}

async fn read(log: &Log, stream: &str, number: u64) -> Result<Option<Recorded>, WriteError> {
    let key = key(stream, number);
    let content = log.store.read(&key).await?;
    let recorded = content.map(|content| serde_json::from_slice(&content));
    recorded.transpose().map_err(|_| {
        WriteError::Misconfigured(format!("{key} in the archive is damaged; delete it").into())
    })
}

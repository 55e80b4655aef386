//! The note in a stream's metadata. Only who may update the stream can write it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::stream::StreamInfo;

pub const KEY: &str = "nats-sinks.restore";

/// During a restore the stream listens only below this, and a token of the run.
pub const INGRESS: &str = "_NATS_SINKS.RESTORE";

/// The messages of an archive that a restore publishes, under their original sequences.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub stream: String,
    pub first_sequence: u64,
    pub first_time_ns: i64,
    pub last_sequence: u64,
    pub last_time_ns: i64,
    pub messages: u64,
}

impl Extent {
    pub(crate) fn starts_like(&self, other: &Self) -> bool {
        self.stream == other.stream
            && self.first_sequence == other.first_sequence
            && self.first_time_ns == other.first_time_ns
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Marker {
    /// The last sequence of the stream whose headers are believed.
    pub through: u64,
    /// The server's time at the end of the restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until_ns: Option<i64>,
    /// By how much a message's sequence in the stream exceeds its original one.
    pub shift: u64,
    /// `None` until the stream is closed, and known to be empty.
    pub extent: Option<Extent>,
    /// The settings that the stream gets at the end. A null removes one.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub deferred: Map<String, Value>,
    /// The server stored a message in another's place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_out_of_order: bool,
}

impl Marker {
    pub(crate) fn of(stream: &StreamInfo) -> Option<Self> {
        serde_json::from_str(stream.config.metadata.get(KEY)?).ok()
    }
}

/// True while it takes messages only from a restore.
pub(crate) fn is_closed(stream: &StreamInfo) -> bool {
    matches!(&stream.config.subjects[..], [only] if only.starts_with(INGRESS))
}

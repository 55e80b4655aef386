//! Turns records into the bytes of one file, and back.

mod jsonl;
mod parquet;
mod row;
mod survey;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Record, Timestamp};

use super::commit::Encoded;
use super::config::{ArchiveConfig, Compression};
pub(super) use row::COLUMNS;
use row::Row;
pub(super) use survey::{Evidence, survey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileKind {
    Jsonl(Compression),
    Parquet,
}

impl FileKind {
    pub fn of(name: &str) -> Option<Self> {
        let lines = [Compression::None, Compression::Gzip, Compression::Zstd].map(Self::Jsonl);
        let mut kinds = lines.into_iter().chain([Self::Parquet]);
        kinds.find(|kind| name.ends_with(kind.extension()))
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Jsonl(Compression::None) => ".jsonl",
            Self::Jsonl(Compression::Gzip) => ".jsonl.gz",
            Self::Jsonl(Compression::Zstd) => ".jsonl.zst",
            Self::Parquet => ".parquet",
        }
    }
}

/// Of each row: the other columns, and the text of `payload`.
pub(super) type Rows = Box<dyn Iterator<Item = io::Result<(Json, String)>> + Send>;

pub(super) fn encode(
    config: &ArchiveConfig,
    kind: FileKind,
    records: &[Arc<Record>],
) -> io::Result<Encoded> {
    let (mut rejections, stored_at) = (Vec::new(), Timestamp::now());
    let rows = records.iter().enumerate().filter_map(|(place, record)| {
        let row = Row::new(config, kind, record, stored_at);
        row.map_err(|why| rejections.push((place, why))).ok()
    });
    let content = match kind {
        FileKind::Jsonl(compression) => jsonl::encode(compression, rows)?,
        FileKind::Parquet => parquet::encode(config, rows).map_err(io::Error::other)?,
    };
    Ok(Encoded {
        content: content.into(),
        rejections,
    })
}

pub(super) fn decode(kind: FileKind, content: Bytes) -> io::Result<Rows> {
    match kind {
        FileKind::Jsonl(compression) => jsonl::decode(compression, content),
        FileKind::Parquet => parquet::decode(content).map_err(io::Error::other),
    }
}

//! Turns records into the bytes of one file, and back.

mod jsonl;
mod parquet;
mod projection;
mod stored_types;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Record, Timestamp};
use nats_sink_storage::table::{Projection, RowWriter};

use super::commit::Encoded;
use super::config::{ArchiveConfig, Compression};
pub(super) use projection::{ArchiveRows, COLUMNS};
pub(super) use stored_types::{Evidence, stored_types};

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
    let projection = ArchiveRows::new(config, kind);
    let (table, mut records) = (&projection.tables()[0], records.iter().enumerate());
    let project_next = |out: &mut dyn RowWriter| {
        let Some((place, record)) = records.next() else {
            return false;
        };
        if let Err(why) = projection.project(record, stored_at, out) {
            rejections.push((place, why));
        }
        true
    };
    let content = match kind {
        FileKind::Jsonl(compression) => jsonl::encode(compression, table, project_next)?,
        FileKind::Parquet => parquet::encode(table, project_next).map_err(io::Error::other)?,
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

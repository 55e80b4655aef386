//! Turns records into the bytes of one file, and back.

mod chunks;
mod jsonl;
mod parquet;
mod projection;
mod stored_types;

use std::io::{self, Write};

use bytes::Bytes;
use nats_sink_model::json::Json;
use nats_sink_storage::table::{RowWriter, Table};

pub(super) use self::chunks::chunks;
pub(super) use self::parquet::column_types;
use super::config::Compression;
pub(super) use projection::{ArchiveRows, COLUMNS, ROW_INDEX, event_column, plain_event_value};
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

    /// About the most of a file that its encoder holds in memory.
    pub fn buffer_bytes(self) -> usize {
        const CHUNKS_BYTES: usize = 1 << 20;
        match self {
            Self::Jsonl(_) => CHUNKS_BYTES,
            Self::Parquet => CHUNKS_BYTES + parquet::ROW_GROUP_BYTES,
        }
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

/// `project_next` gives some more rows, until it returns false.
pub(super) fn encode(
    kind: FileKind,
    table: &Table,
    out: impl Write + Send,
    project_next: impl FnMut(&mut dyn RowWriter) -> bool,
) -> io::Result<()> {
    match kind {
        FileKind::Jsonl(compression) => jsonl::encode(compression, table, out, project_next),
        FileKind::Parquet => parquet::encode(table, out, project_next).map_err(io::Error::other),
    }
}

pub(super) fn decode(kind: FileKind, content: Bytes) -> io::Result<Rows> {
    match kind {
        FileKind::Jsonl(compression) => jsonl::decode(compression, content),
        FileKind::Parquet => parquet::decode(content).map_err(io::Error::other),
    }
}

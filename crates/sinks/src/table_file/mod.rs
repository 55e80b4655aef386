//! One Parquet or JSON Lines file as the table of `ingest`, in ingestr's layout.
//!
//! The file is never written in place. Each commit makes its next version under a hidden name, and
//! renames that, so a reader or a kill always finds a whole file.

mod json_lines;
mod parquet_file;
mod place;
mod spelling;
mod table;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nats_sink_model::record::Reason;
use nats_sink_storage::sql::EachRow;
use nats_sink_storage::table::{RowWriter, Table};
use nats_sink_storage::table_store::{StoreFacts, StoreTable, StoreUrls, TableLoad, TableStore};
use percent_encoding::percent_decode_str;

use self::json_lines::JsonLinesFile;
use self::parquet_file::ParquetFile;
use self::place::Place;
use self::table::FileTable;

pub(crate) const URLS: &[StoreUrls] = &[
    StoreUrls {
        schemes: &["parquet"],
        open: |uri| TableFile::open(uri, |table| Box::new(ParquetFile::new(table))),
    },
    StoreUrls {
        schemes: &["jsonl", "ndjson"],
        open: |uri| TableFile::open(uri, |table| Box::new(JsonLinesFile::new(table))),
    },
];

/// Gives the rows of one more record, or returns false.
type NextRows<'a> = dyn FnMut(&mut dyn RowWriter) -> bool + 'a;

/// An error of the kind `InvalidData` is about what the file holds, and quotes no value.
trait Format: Send {
    /// Fails unless rows can be added to this file, which is not empty.
    fn check(&self, path: &Path) -> io::Result<()>;

    /// The columns at these positions, of a file that is not empty.
    fn scan(&self, path: &Path, columns: &[usize], each: &mut EachRow<'_>) -> io::Result<()>;

    /// Publishes a version with these rows after those that the file has.
    fn append(&mut self, place: &Place, rows: &mut NextRows<'_>) -> io::Result<()>;

    /// Adds rows to a version that will have no others, and syncs them.
    fn stage(&mut self, place: &Place, rows: &mut NextRows<'_>) -> io::Result<()>;

    fn publish_staged(&mut self, place: &Place) -> io::Result<()>;
}

fn unsuitable(problem: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

fn other_layout(column: &str, problem: &str) -> io::Error {
    unsuitable(format_args!(
        "its column {column} {problem}. Runs with and without --stream, or with other flags for \
         columns, lay out their rows differently; name another file"
    ))
}

type NewFormat = fn(&Table) -> Box<dyn Format>;

#[derive(Debug)]
struct TableFile {
    path: PathBuf,
    format: NewFormat,
}

impl TableFile {
    fn open(uri: &str, format: NewFormat) -> Result<Arc<dyn TableStore>, Reason> {
        let path = std::path::absolute(path_in(uri)?).map_err(Reason::new)?;
        Ok(Arc::new(Self { path, format }))
    }
}

/// ingestr's rule: all that follows the two slashes, so a third makes the path absolute.
fn path_in(uri: &str) -> Result<PathBuf, Reason> {
    let (_, rest) = uri.split_once("://").unwrap_or_default();
    if rest.contains(['?', '#']) {
        return Err("takes no parameters; write ? as %3F and # as %23 in a file's name".into());
    }
    let text = percent_decode_str(rest).decode_utf8();
    let text = text.map_err(|_| "must name its file in UTF-8")?;
    if text.ends_with('/') || Path::new(&*text).file_name().is_none() {
        return Err("must name a file; for a folder of files, use the archive sink".into());
    }
    Ok(text.into_owned().into())
}

impl TableStore for TableFile {
    fn facts(&self) -> StoreFacts {
        StoreFacts {
            place: self.path.display().to_string(),
            is_local: true,
            is_one_table: true,
            merges: false,
        }
    }

    fn table(&self, load: TableLoad) -> Result<Box<dyn StoreTable>, Reason> {
        let format = (self.format)(&load.projection.tables()[0]);
        Ok(Box::new(FileTable::new(self.path.clone(), format, load)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_third_slash_makes_a_path_absolute() {
        for (uri, path) in [
            ("jsonl://a.jsonl", "a.jsonl"),
            ("jsonl://./out/a%20b.jsonl", "./out/a b.jsonl"),
            ("parquet:///a.parquet", "/a.parquet"),
        ] {
            assert_eq!(path_in(uri), Ok(path.into()));
        }
        for uri in [
            "jsonl://",
            "jsonl://out/",
            "jsonl://..",
            "jsonl://a?b=1",
            "jsonl://a#b",
        ] {
            assert!(path_in(uri).is_err(), "{uri}");
        }
    }
}

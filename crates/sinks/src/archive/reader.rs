//! Reads an archive back, for commands that check it.

use std::sync::Arc;
use std::vec;

use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;

use super::config::ArchiveConfig;
use super::format::{self, FileKind, Rows};
use super::store::Store;

/// Sorts after the hidden folders, which start with `_`, and before all data.
const START_OF_DATA: &str = "a";
const NAMES_AT_ONCE: usize = 10_000;

/// One row, the same from every format.
#[derive(Clone, PartialEq, Eq)]
pub struct ArchivedRecord {
    /// The path of its file below the archive's URL.
    pub file: Arc<str>,
    /// An object of every column but `payload`, as a JSON Lines file has them. Of a Parquet file,
    /// a `json` field is its text.
    pub columns: Json,
    /// The `payload` column: JSON text, as it is stored.
    pub payload: String,
}

/// Yields every record, file by file in the order of their paths, whatever their format. It writes
/// nothing, and holds one file as stored and one page of names.
pub struct ArchiveReader {
    store: Arc<dyn Store>,
    names: vec::IntoIter<String>,
    /// `None` once the listing has ended or failed.
    listed_through: Option<String>,
    rows: Option<(Arc<str>, Rows)>,
    has_met_damage: bool,
}

impl ArchiveReader {
    /// Does not touch the archive.
    pub fn new(config: &ArchiveConfig) -> Result<Self, Reason> {
        Ok(Self {
            store: config.store()?,
            names: vec::IntoIter::default(),
            listed_through: Some(START_OF_DATA.into()),
            rows: None,
            has_met_damage: false,
        })
    }

    /// True if the last error was in a file's content, and not in reaching it.
    pub fn has_met_damage(&self) -> bool {
        self.has_met_damage
    }

    /// `None` at the end. An error names what cannot be read, and the next call goes on after it.
    pub async fn next(&mut self) -> Option<Result<ArchivedRecord, Reason>> {
        loop {
            if let Some((file, rows)) = &mut self.rows
                && let Some(row) = rows.next()
            {
                self.has_met_damage = row.is_err();
                let record = row.map(|(columns, payload)| ArchivedRecord {
                    file: Arc::clone(file),
                    columns,
                    payload,
                });
                return Some(record.map_err(|cause| format!("{file}: {cause}").into()));
            }
            (self.rows, self.has_met_damage) = (None, false);
            let step = match self.names.next() {
                Some(name) => self.open(name).await,
                None => {
                    let after = self.listed_through.take()?;
                    self.list(&after).await
                }
            };
            if let Err(reason) = step {
                return Some(Err(reason));
            }
        }
    }

    async fn list(&mut self, after: &str) -> Result<(), Reason> {
        let names = self.store.list("", after, NAMES_AT_ONCE).await;
        let names = names.map_err(Reason::new)?;
        self.listed_through = names.last().cloned();
        self.names = names.into_iter();
        Ok(())
    }

    async fn open(&mut self, name: String) -> Result<(), Reason> {
        let is_ours = (name.rsplit('/').next()).is_some_and(|last| last.starts_with("part-"));
        let Some(kind) = FileKind::of(&name).filter(|_| is_ours) else {
            return Ok(());
        };
        let rows = match self.store.read(&name).await {
            Ok(Some(content)) => {
                self.has_met_damage = true;
                format::decode(kind, content).map_err(Reason::new)
            }
            Ok(None) => Err("it was removed after it was listed".into()),
            Err(cause) => Err(Reason::new(cause)),
        };
        let rows = rows.map_err(|cause| format!("{name}: {cause}"))?;
        self.rows = Some((name.into(), rows));
        Ok(())
    }
}

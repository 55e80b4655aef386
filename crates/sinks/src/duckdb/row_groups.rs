//! Bounds the rows that a checkpoint rewrites, because DuckDB holds them all in memory.
//!
//! DuckDB adds rows to a table's last row group, or merges small groups, until one has a set number
//! of rows, however large those are. That number cannot be below 2,048. So once a file is heavy,
//! with long values in it, each commit gets a row group of its own and none is merged.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::binding::{Error, Instance};
use super::dialect::CATALOG;
use super::side_files::log_of;

/// DuckDB's own is 122,880.
pub(super) const GROUP_ROWS: usize = 8192;
const LONG_VALUE_BYTES: usize = 8 << 10;
/// A smaller file can be rewritten whole.
const HEAVY_FILE_BYTES: u64 = 16 << 20;
/// A row group takes at least a block of 256 KiB, so rows that will not be merged wait in the log.
const SMALL_LOG_BYTES: u64 = 1 << 20;

/// Nothing is merged unless [`RowGroups::before_close`] allows it.
pub(super) const NO_MERGING: (&str, &str) = ("max_vacuum_tasks", "0");
/// Only with this does a table that has an index begin a new row group before its last is full.
pub(super) const NEW_GROUPS: (&str, &str) = ("vacuum_rebuild_indexes", "1000000000000");

/// Looking for repeated texts takes a fifth of the time of a commit.
pub(super) const NO_DICTIONARIES: &str = "SET disabled_compression_methods = 'dictionary'";
/// The groups may be of any table, so they get the compression that suits them.
const MERGING: &str = "SET max_vacuum_tasks = 1; RESET disabled_compression_methods";
/// Undoes [`RowGroups::before_close`].
pub(super) const AS_AT_THE_START: &str =
    "SET max_vacuum_tasks = 0; PRAGMA enable_checkpoint_on_shutdown";

/// What this process has learnt of a file, in any session.
#[derive(Default)]
pub(super) struct History {
    is_surveyed: AtomicBool,
    has_long_values: AtomicBool,
    pub has_left_log: AtomicBool,
}

fn size(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |it| it.len())
}

/// The row groups of one session.
pub(super) struct RowGroups {
    path: PathBuf,
    history: Arc<History>,
    /// The session is opened with [`NEW_GROUPS`].
    pub begins_new: bool,
    staged_rows: usize,
}

impl RowGroups {
    pub fn of(path: &Path, history: Arc<History>) -> Self {
        let mut groups = Self {
            path: path.to_owned(),
            history,
            begins_new: false,
            staged_rows: 0,
        };
        groups.begins_new = groups.is_heavy();
        groups
    }

    pub fn is_large(&self) -> bool {
        size(&self.path) + size(&log_of(&self.path)) >= HEAVY_FILE_BYTES
    }

    fn is_heavy(&self) -> bool {
        self.history.has_long_values.load(Relaxed) && self.is_large()
    }

    /// The file has become heavy since the session was opened.
    pub fn is_outdated(&self) -> bool {
        !self.begins_new && self.is_heavy()
    }

    /// Looks once for the long values of earlier runs.
    pub fn survey(&self, instance: &mut Instance) {
        if self.is_large() && !self.history.is_surveyed.swap(true, Relaxed) {
            // A file that cannot be judged is spared the risk.
            self.note_value(longest_value(instance).unwrap_or(usize::MAX));
        }
    }

    pub fn note_value(&self, bytes: usize) {
        if bytes >= LONG_VALUE_BYTES {
            self.history.has_long_values.store(true, Relaxed);
        }
    }

    pub fn note_rows(&mut self, count: usize) {
        self.staged_rows += count;
    }

    /// Sets up the checkpoint that comes as the file is closed.
    pub fn before_close(&self, instance: &mut Instance) {
        if self.staged_rows == 0 {
            return;
        }
        if !self.is_heavy() {
            if self.staged_rows < GROUP_ROWS {
                drop(instance.execute(MERGING));
            }
        } else if size(&log_of(&self.path)) < SMALL_LOG_BYTES {
            let deferred = instance.execute("PRAGMA disable_checkpoint_on_shutdown");
            self.history
                .has_left_log
                .fetch_or(deferred.is_ok(), Relaxed);
        }
    }
}

/// From the statistics of every table, since a checkpoint may merge the row groups of any.
fn longest_value(instance: &mut Instance) -> Result<usize, Error> {
    let tables = format!(
        "SELECT format('{CATALOG}.\"{{}}\".\"{{}}\"', replace(schema_name, '\"', '\"\"'), \
         replace(table_name, '\"', '\"\"')) FROM duckdb_tables() WHERE database_name = '{CATALOG}'"
    );
    let mut names = Vec::new();
    instance.select(&tables, &[], &mut |mut row| {
        names.extend(row.swap_remove(0));
        ControlFlow::Continue(())
    })?;
    let mut longest = 0;
    for table in names {
        // DuckDB 1 gives statistics as prose, and DuckDB 2 as a struct.
        let query = format!(
            "SELECT list_max(regexp_extract_all(stats(COLUMNS(*))::VARCHAR, \
             '(?i)max.string.length.?: (\\d+)', 1)::BIGINT[]) FROM {table} LIMIT 1"
        );
        let lengths = instance.first_row(&query)?;
        longest = lengths
            .iter()
            .flat_map(|it| it.parse())
            .fold(longest, usize::max);
    }
    Ok(longest)
}

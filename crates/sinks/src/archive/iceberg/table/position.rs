//! How far into the archive's log the table has come.

use std::collections::HashMap;

use iceberg::spec::{FormatVersion, Snapshot, SnapshotRef, TableMetadata};

/// The URL of the archive that the table belongs to.
pub(super) const ARCHIVE: &str = "nats-sink.archive";
/// How many files were gone before the table could take them.
pub(super) const MISSED_FILES: &str = "nats-sink.missed-files";
const ENTRY: &str = "nats-sink.log-entry";
const LAST_FILE: &str = "nats-sink.last-file";
const SEQUENCE_NUMBER: &str = "nats-sink.sequence-number";

/// It stands in the summary of each of our snapshots, which follows a rollback, and in the table's
/// properties, which outlive the snapshots.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    /// The table has taken the files of the entries up to this one.
    pub entry: u64,
    /// The name of that entry's last file, which tells this log from another.
    pub last_file: String,
    /// Of the snapshot that took them.
    pub sequence_number: i64,
}

impl Position {
    pub fn recorded_in(properties: &HashMap<String, String>) -> Option<Self> {
        Some(Self {
            entry: properties.get(ENTRY)?.parse().ok()?,
            last_file: properties.get(LAST_FILE)?.clone(),
            sequence_number: properties.get(SEQUENCE_NUMBER)?.parse().ok()?,
        })
    }

    pub fn of_snapshot(snapshot: &Snapshot) -> Option<Self> {
        Self::recorded_in(&snapshot.summary().additional_properties)
    }

    pub fn properties(&self) -> [(String, String); 3] {
        [
            (ENTRY.into(), self.entry.to_string()),
            (LAST_FILE.into(), self.last_file.clone()),
            (SEQUENCE_NUMBER.into(), self.sequence_number.to_string()),
        ]
    }

    /// The error completes a sentence that starts with the table's name.
    pub fn of(table: &TableMetadata, archive: &str) -> Result<Self, String> {
        if table.format_version() != FormatVersion::V2 {
            let version = table.format_version() as u8;
            return Err(format!(
                "has format version {version}, and the archive writes only 2"
            ));
        }
        if let Some(owner) = table.properties().get(ARCHIVE)
            && owner != archive
        {
            return Err(format!(
                "belongs to the archive at {owner}; name another table"
            ));
        }
        let mut line = ancestry(table, table.current_snapshot_id());
        if let Some(position) = line.find_map(|snapshot| Self::of_snapshot(snapshot)) {
            return Ok(position);
        }
        let oldest = ancestry(table, table.current_snapshot_id()).last();
        match (Self::recorded_in(table.properties()), oldest) {
            (None, None) => Ok(Self::default()),
            (None, Some(_)) => Err("has data that is not the archive's; name a new table".into()),
            (Some(position), Some(oldest)) if position.may_precede(oldest, table) => Ok(position),
            (Some(_), _) => Err(
                "was replaced, or rolled back further than its history shows, so \
                                 it may lack any of the archive's files; make a snapshot of the \
                                 archive's the current one again"
                    .into(),
            ),
        }
    }

    /// Whether expiry can explain that the table's history starts at `oldest`, without our snapshot.
    fn may_precede(&self, oldest: &Snapshot, table: &TableMetadata) -> bool {
        let number = oldest.sequence_number();
        // Some engines forget the parent as it expires, but then the one before is gone.
        let follows_none = oldest.parent_snapshot_id().is_none()
            && table
                .snapshots()
                .any(|it| it.sequence_number() == number - 1);
        number > self.sequence_number && !follows_none
    }
}

/// From a snapshot back through those of its ancestors that have not expired.
pub(super) fn ancestry(
    table: &TableMetadata,
    newest: Option<i64>,
) -> impl Iterator<Item = &SnapshotRef> {
    let snapshot = |id: Option<i64>| table.snapshot_by_id(id?);
    std::iter::successors(snapshot(newest), move |it| {
        snapshot(it.parent_snapshot_id())
    })
    .take(table.snapshots().len())
}

pub(super) fn missed_files(table: &TableMetadata) -> u64 {
    let count = table.properties().get(MISSED_FILES);
    count.and_then(|count| count.parse().ok()).unwrap_or(0)
}

/// Without its folders, whose names may hold values of messages.
pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

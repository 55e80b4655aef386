//! Keeps the metadata bounded: expires our own old snapshots, and deletes our files that no
//! snapshot names. It never deletes data.

use std::collections::HashSet;

use futures_util::future::try_join_all;
use iceberg::spec::{MAIN_BRANCH, TableMetadata};
use nats_sink_model::sink::WriteError;

use super::catalog::Loaded;
use super::files::{Files, usual_spelling};
use super::manifests;
use super::position::{Position, ancestry};
use crate::archive::log::FILES_AT_ONCE;

const EXPIRED_AT_ONCE: usize = 100;
/// The fewest snapshots between two sweeps, and between a file's own snapshot and its deletion.
const SWEEP_SNAPSHOTS: usize = 16;

/// What is kept of our snapshots, at the least.
#[derive(Clone, Copy)]
pub(super) struct Retention {
    pub snapshots: usize,
    /// From when a snapshot stopped being the newest.
    pub age_ms: i64,
}

impl Retention {
    /// With what the table itself asks to keep.
    fn in_table(self, table: &Loaded) -> Self {
        use iceberg::spec::SnapshotRetention::Branch;
        let (fewest, age_ms) = match table.refs.get(MAIN_BRANCH).map(|main| &main.retention) {
            Some(Branch {
                min_snapshots_to_keep,
                max_snapshot_age_ms,
                ..
            }) => (min_snapshots_to_keep.map(i64::from), *max_snapshot_age_ms),
            _ => (None, None),
        };
        let property = |name: &str| table.metadata.properties().get(name)?.parse::<i64>().ok();
        let fewest = fewest.or_else(|| property("history.expire.min-snapshots-to-keep"));
        let fewest = fewest.and_then(|it| usize::try_from(it).ok());
        let age_ms = age_ms.or_else(|| property("history.expire.max-snapshot-age-ms"));
        Self {
            snapshots: self.snapshots.max(fewest.unwrap_or(0)),
            age_ms: self.age_ms.max(age_ms.unwrap_or(0)),
        }
    }
}

/// The snapshots that the next commit expires.
pub(super) fn expired(table: &Loaded, retention: Retention, now_ms: i64) -> Vec<i64> {
    let metadata = &table.metadata;
    if !allows_cleaning(metadata) {
        return Vec::new();
    }
    let kept = retention.in_table(table);
    let mut named = HashSet::new();
    for (name, reference) in &table.refs {
        let is_side_branch = reference.is_branch() && name != MAIN_BRANCH;
        let line = ancestry(metadata, Some(reference.snapshot_id));
        let line = line.take(if is_side_branch { usize::MAX } else { 1 });
        named.extend(line.map(|snapshot| snapshot.snapshot_id()));
    }
    let ours = metadata.snapshots();
    let mut ours: Vec<_> = ours
        .filter(|it| Position::of_snapshot(it).is_some())
        .collect();
    ours.sort_unstable_by_key(|it| (it.sequence_number(), it.snapshot_id()));
    // The commit adds one.
    let surplus = (ours.len() + 1).saturating_sub(kept.snapshots);
    let foreign = oldest_foreign(metadata).unwrap_or(i64::MAX);
    let due = ours.windows(2).take(surplus).filter(|pair| {
        let next = pair[1];
        let is_old = kept.age_ms == 0 || now_ms.saturating_sub(next.timestamp_ms()) >= kept.age_ms;
        is_old && next.sequence_number() < foreign
    });
    let ids = due.map(|pair| pair[0].snapshot_id());
    let ids = ids.filter(|id| !named.contains(id));
    ids.take(EXPIRED_AT_ONCE).collect()
}

/// The sequence number of another engine's first snapshot in the table's history.
///
/// No gap may follow it. Java's expiry takes a snapshot that is no ancestor of the current one for
/// rolled back, and may delete the data that it added. The snapshot before it must stay too, or
/// no expiry would find the files that a compaction replaced.
fn oldest_foreign(table: &TableMetadata) -> Option<i64> {
    let line = ancestry(table, table.current_snapshot_id());
    let foreign = line.filter(|it| Position::of_snapshot(it).is_none());
    foreign.last().map(|it| it.sequence_number())
}

/// A catalog that keeps history which the table does not show, as Nessie does, says no.
fn allows_cleaning(table: &TableMetadata) -> bool {
    let setting = table.properties().get("gc.enabled");
    !setting.is_some_and(|it| it.eq_ignore_ascii_case("false"))
}

/// A sweep reads every snapshot's list, so it is as much rarer as there are more of them.
pub(super) fn is_sweep_due(table: &TableMetadata) -> bool {
    let every = (table.snapshots().len() / 2).next_power_of_two();
    let every = every.max(SWEEP_SNAPSHOTS) as u64;
    let number = table.last_sequence_number().cast_unsigned();
    number.is_multiple_of(every) && allows_cleaning(table)
}

/// Deletes what expired snapshots, merges, lost races and killed workers have left.
///
/// A file can enter the table only under the sequence number in its name. Once the table is past
/// that, a file that no snapshot names never will be, so no clock has to judge.
pub(super) async fn sweep(files: &Files, table: &TableMetadata) -> Result<(), WriteError> {
    let mut named = HashSet::new();
    let snapshots: Vec<_> = table.snapshots().collect();
    for snapshots in snapshots.chunks(FILES_AT_ONCE) {
        named.extend(
            snapshots
                .iter()
                .map(|it| usual_spelling(it.manifest_list())),
        );
        let lists = snapshots.iter().map(|it| manifests::listed_in(files, it));
        for list in try_join_all(lists).await? {
            // The table has moved on, and a snapshot that we do not know may name what this did.
            let Some(list) = list else { return Ok(()) };
            named.extend(list.iter().map(|it| usual_spelling(&it.manifest_path)));
        }
    }
    let settled = table.last_sequence_number() - SWEEP_SNAPSHOTS as i64;
    let (folder, mut after) = (manifests::folder(table), String::new());
    loop {
        let mut keys = files.store().list(&folder, &after, 1000).await?;
        match keys.last() {
            Some(last) => after.clone_from(last),
            None => return Ok(()),
        }
        keys.retain(|key| {
            manifests::sequence_number(key).is_some_and(|number| number <= settled)
                && !named.contains(&usual_spelling(&files.uri(key)))
        });
        for keys in keys.chunks(FILES_AT_ONCE) {
            try_join_all(keys.iter().map(|key| files.store().delete(key))).await?;
        }
    }
}

//! Brings the table up to the newest entry of the log.
//!
//! Each step loads the table, and makes one change that is conditional on what it loaded. So a
//! lost race, an unknown outcome and a restart are all the same case.

use std::collections::HashMap;
use std::time::Duration;

use iceberg::spec::TableMetadata;
use iceberg_catalog_rest::CreateTableRequest;
use nats_sink_model::sink::{CheckOutcome, WriteError};
use tokio::sync::Mutex;

use super::backlog::{self, ArchivedFile, Backlog};
use super::catalog::{Answer, Catalog, Loaded};
use super::columns::Columns;
use super::files::Files;
use super::position::{self, Position};
use super::{expiry, misconfigured, partitions, snapshot, unavailable};
use crate::archive::iceberg::handover::{TABLE_KEY, missed_key};

/// Steps in a row after which the table is no further, before the write fails and is retried.
const MOST_FRUITLESS_STEPS: u64 = 12;
/// How much longer each follow-up waits for the writers of the entries to commit them instead.
const FOLLOW_UP_WAIT: Duration = Duration::from_millis(100);
/// Every commit loads all snapshots, so this many slow it.
const MANY_SNAPSHOTS: usize = 10_000;

pub(super) struct Follower {
    pub catalog: Catalog,
    pub files: Files,
    pub retention: expiry::Retention,
    /// Held while stepping. Says whether the table's position was found to be one in this log.
    pub knows_log: Mutex<bool>,
}

impl Follower {
    /// Returns once the table has all that the log had at the call, with its count of missed files.
    pub async fn catch_up(&self) -> Result<u64, WriteError> {
        let mut knows_log = self.knows_log.lock().await;
        let mut target = self.newest_entry().await?;
        let (mut reached, mut fruitless, mut follow_ups) = (None, 0, 0);
        let mut answer = None;
        loop {
            let table = self.load(*knows_log).await?;
            let entry = table.as_ref().map(|(_, position)| position.entry);
            *knows_log = entry.is_some();
            let has_advanced = std::mem::replace(&mut reached, entry) < entry;
            fruitless = if has_advanced { 0 } else { fruitless + 1 };
            let has_committed = matches!(answer, Some(Answer::Accepted | Answer::Unknown(_)));
            self.pause(answer.take(), fruitless).await?;
            let Some((table, position)) = table else {
                backlog::check_next(&self.files.log, 0).await?;
                match backlog::newest_file(&self.files.log).await? {
                    Some(file) => answer = Some(self.create(&file).await?),
                    None => return Ok(0),
                }
                continue;
            };
            if has_committed && has_advanced {
                self.sweep(&table.metadata).await;
            }
            // A catalog that accepts two commits at once keeps the last, so ours may have undone
            // another's whose messages are acknowledged. Those are in entries that we now see.
            if has_committed && position.entry >= target {
                target = self.newest_entry().await?;
                if position.entry < target {
                    tokio::time::sleep(FOLLOW_UP_WAIT * follow_ups).await;
                    follow_ups += 1;
                    continue;
                }
            }
            if position.entry >= target {
                return Ok(position::missed_files(&table.metadata));
            }
            answer = self.step(&table, &position).await?;
        }
    }

    /// Whatever can be told without changing the table or the archive.
    pub async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        let table = self.inspect(self.owner().await?, false).await?;
        let taken = table.as_ref().map_or(0, |(_, position)| position.entry);
        backlog::check_next(&self.files.log, taken).await?;
        let name = format!("the Iceberg table {}", self.catalog.table);
        Ok(table.map_or(CheckOutcome::WillCreate(name.into()), |_| {
            CheckOutcome::Ready
        }))
    }

    async fn pause(&self, answer: Option<Answer>, fruitless: u64) -> Result<(), WriteError> {
        match answer {
            Some(Answer::Unknown(error)) if fruitless > 1 => Err(error),
            Some(Answer::Conflict(error)) if fruitless > MOST_FRUITLESS_STEPS => Err(error),
            Some(Answer::Conflict(_)) => {
                let wait = Duration::from_millis(fastrand::u64(..=20 * fruitless));
                tokio::time::sleep(wait).await;
                Ok(())
            }
            _ if fruitless > MOST_FRUITLESS_STEPS => Err(unavailable(format_args!(
                "the Iceberg table {} does not show the commits that its catalog accepts",
                self.catalog.table
            ))),
            _ => Ok(()),
        }
    }

    /// Makes the next change. `None` if the table has to be loaded again first.
    async fn step(
        &self,
        table: &Loaded,
        position: &Position,
    ) -> Result<Option<Answer>, WriteError> {
        let (log, metadata) = (&self.files.log, &table.metadata);
        let backlog = Backlog::after(log, position.entry, &log.head().await?).await?;
        if backlog.last_entry <= position.entry {
            return Ok(None);
        }
        let footers = backlog.files.iter().map(|file| &file.footer);
        let change = match Columns::change_for(metadata, footers)? {
            None => partitions::change_for(metadata, &backlog.files)?,
            change => change,
        };
        if let Some(change) = change {
            return self.catalog.commit(table, change).await.map(Some);
        }
        if !backlog.missed.is_empty() && !self.record_missed(metadata, &backlog.missed).await? {
            return Ok(None);
        }
        if Position::recorded_in(metadata.properties()).is_some_and(|it| it.entry > position.entry)
        {
            tracing::warn!(
                "the Iceberg table {} was rolled back to entry {} of the archive's log, so the \
                 later files enter it again",
                self.catalog.table,
                position.entry
            );
        }
        let change = snapshot::append(&self.files, table, &backlog, self.retention).await?;
        self.catalog.commit(table, change).await.map(Some)
    }

    /// Returns false if the table has moved on, because then it may have taken and compacted them.
    async fn record_missed(
        &self,
        seen: &TableMetadata,
        paths: &[String],
    ) -> Result<bool, WriteError> {
        let now = self.catalog.load().await?;
        if now.is_none_or(|it| it.metadata.current_snapshot_id() != seen.current_snapshot_id()) {
            return Ok(false);
        }
        for path in paths {
            self.files.create(&missed_key(path), "\n".into()).await?;
            tracing::warn!(
                "the Iceberg table {} lacks {}, which is in the archive's log but is gone",
                self.catalog.table,
                position::file_name(path)
            );
        }
        Ok(true)
    }

    async fn create(&self, model: &ArchivedFile) -> Result<Answer, WriteError> {
        let (columns, schema) = Columns::for_new_table(&model.footer)?;
        let uri = |key: &str| self.files.uri(key);
        let properties = [
            (position::ARCHIVE, uri("")),
            ("format-version", "2".into()),
            // Readers of the plain files skip a folder whose name starts with an underscore.
            ("write.data.path", uri("_iceberg/data")),
            ("write.metadata.path", uri("_iceberg/metadata")),
            ("write.metadata.delete-after-commit.enabled", "true".into()),
            ("write.metadata.previous-versions-max", "20".into()),
        ];
        let request = CreateTableRequest {
            name: self.catalog.table.name.clone(),
            // A catalog gives readers credentials for the table's location, so the files must be in it.
            location: Some(self.files.root.trim_end_matches('/').to_owned()),
            partition_spec: Some(partitions::for_new_table(&schema, &columns, model)?),
            schema,
            write_order: None,
            stage_create: Some(false),
            properties: HashMap::from(properties.map(|(name, value)| (name.to_owned(), value))),
        };
        // Lakekeeper refuses the paths as a conflict.
        match self.catalog.create(&request).await? {
            Answer::Conflict(refusal) if self.catalog.load().await?.is_none() => {
                Err(misconfigured(format_args!(
                    "{refusal}; create an empty table yourself, and the archive will fill it"
                )))
            }
            answer => Ok(answer),
        }
    }

    /// Loads the table, and makes it the archive's if that has none yet.
    async fn load(&self, knows_log: bool) -> Result<Option<(Loaded, Position)>, WriteError> {
        loop {
            let owner = self.owner().await?;
            let has_owner = owner.is_some();
            match self.inspect(owner, knows_log && has_owner).await? {
                Some((table, _)) if !has_owner => {
                    let uuid = table.metadata.uuid();
                    self.files.create(TABLE_KEY, format!("{uuid}\n")).await?;
                }
                table => return Ok(table),
            }
        }
    }

    async fn owner(&self) -> Result<Option<String>, WriteError> {
        let content = self.files.store().read(TABLE_KEY).await?;
        Ok(content.map(|uuid| String::from_utf8_lossy(&uuid).trim().to_owned()))
    }

    /// `owner` must be read first, or a table that was just created would seem dropped.
    async fn inspect(
        &self,
        owner: Option<String>,
        knows_log: bool,
    ) -> Result<Option<(Loaded, Position)>, WriteError> {
        let name = &self.catalog.table;
        let refusal =
            |problem: &str| misconfigured(format_args!("the Iceberg table {name} {problem}"));
        let table = self.catalog.load().await?;
        let uuid = table.as_ref().map(|it| it.metadata.uuid().to_string());
        if owner.is_some() && owner != uuid {
            // Two tables of the same files would delete them from under each other.
            let state = uuid.map_or("does not exist", |_| "is another");
            return Err(refusal(&format!(
                "{state}, but the archive has had a table; if that was renamed, give its name; if \
                 it was dropped, delete {TABLE_KEY} in the archive to fill a new one from the \
                 files that are left"
            )));
        }
        let Some(table) = table else { return Ok(None) };
        let position = Position::of(&table.metadata, &self.files.root);
        let position = position.map_err(|problem| refusal(&problem))?;
        let mut is_foreign = position.entry > self.newest_entry().await?;
        if !knows_log && position.entry > 0 {
            let entry = self.files.log.entry(position.entry).await?;
            is_foreign |= entry.is_some_and(|it| backlog::last_file(&it) != position.last_file);
        }
        if is_foreign {
            return Err(refusal(
                "has files that the archive's log does not know, as when an archive is emptied or \
                 put back from a backup; restore _commits/, or choose a new url and table",
            ));
        }
        Ok(Some((table, position)))
    }

    async fn newest_entry(&self) -> Result<u64, WriteError> {
        Ok(self.files.log.newest_number().await?.unwrap_or(0))
    }

    async fn sweep(&self, table: &TableMetadata) {
        if !expiry::is_sweep_due(table) {
            return;
        }
        let count = table.snapshots().len();
        if count > MANY_SNAPSHOTS.max(2 * self.retention.snapshots) {
            tracing::warn!(
                "the Iceberg table {} has {count} snapshots, which slows commits; workers expire \
                 none that follow another engine's, so have that engine expire snapshots",
                self.catalog.table
            );
        }
        if let Err(cause) = expiry::sweep(&self.files, table).await {
            tracing::warn!("old Iceberg manifests stay for now: {cause}");
        }
    }
}

//! The sink that writes to the archive, and answers only once the table has the files.

mod backlog;
mod catalog;
mod columns;
mod expiry;
mod files;
mod follower;
mod footer;
mod login;
mod manifests;
mod partitions;
mod position;
mod snapshot;

use std::fmt::Display;
use std::sync::Arc;

use nats_sink_model::record::{Reason, Record};
use nats_sink_model::sink::{
    CheckOutcome, Ending, Outcome, Parts, Sink, SinkProfile, SourceStream, WriteError, async_trait,
};
use parking_lot::Mutex;

use self::catalog::Catalog;
use self::files::Files;
use self::follower::Follower;
use crate::archive::ArchiveConfig;

/// The sink of an archive, with the table that its config asks for.
pub(in crate::archive) fn with_table(
    archive: Box<dyn Sink>,
    config: &ArchiveConfig,
) -> Result<Box<dyn Sink>, Reason> {
    let Some(iceberg) = &config.iceberg else {
        return Ok(archive);
    };
    let table = Follower {
        catalog: Catalog::new(iceberg, config)?,
        files: Files::new(config)?,
        retention: expiry::Retention {
            snapshots: iceberg.max_snapshots.usize(),
            age_ms: iceberg.min_snapshot_age_seconds.get() * 1000,
        },
        knows_log: false.into(),
    };
    Ok(Box::new(IcebergSink {
        archive,
        table,
        missed_files: Mutex::new(None),
    }))
}

struct IcebergSink {
    archive: Box<dyn Sink>,
    table: Follower,
    /// The table's count when it was last brought up to date. `None` if that failed.
    missed_files: Mutex<Option<u64>>,
}

impl IcebergSink {
    async fn catch_up(&self) -> Result<u64, WriteError> {
        let missed_files = self.table.catch_up().await;
        *self.missed_files.lock() = missed_files.as_ref().ok().copied();
        missed_files
    }

    /// Nothing is added to an archive whose table is not known to take it.
    async fn prepare(&self) -> Result<u64, WriteError> {
        let known = *self.missed_files.lock();
        match known {
            Some(missed_files) => Ok(missed_files),
            None => {
                self.archive.check().await?;
                self.catch_up().await
            }
        }
    }
}

#[async_trait]
impl Sink for IcebergSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        loop {
            let missed_before = self.prepare().await?;
            let outcomes = self.archive.write(batch).await?;
            // Also for duplicates, whose writer may have died before the table had its file. If a
            // file turns out to be gone, a message may have been taken for a duplicate in error.
            if self.catch_up().await? == missed_before {
                return Ok(outcomes);
            }
        }
    }

    async fn write_in_parts(&self, parts: &mut dyn Parts) -> Result<Vec<Outcome>, WriteError> {
        let missed_before = self.prepare().await?;
        let outcomes = self.archive.write_in_parts(parts).await?;
        // The records may be gone, so it is for the engine to write them again.
        if self.catch_up().await? != missed_before {
            return Err(unavailable("a file was gone before the table had it"));
        }
        Ok(outcomes)
    }

    async fn check(&self) -> Result<(), WriteError> {
        self.archive.check().await?;
        self.prepare().await?;
        self.table.check_read_only().await.map(drop)
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        let archive = self.archive.check_read_only().await?;
        Ok(match (archive, self.table.check_read_only().await?) {
            (CheckOutcome::WillCreate(folder), CheckOutcome::WillCreate(table)) => {
                CheckOutcome::WillCreate(format!("{folder} and {table}").into())
            }
            (archive, CheckOutcome::Ready) => archive,
            (_, table) => table,
        })
    }

    fn keeps_stream_settings(&self) -> bool {
        self.archive.keeps_stream_settings()
    }

    async fn keep_stream_settings(&self, stream: &SourceStream) -> Result<(), WriteError> {
        self.archive.keep_stream_settings(stream).await
    }

    async fn close(&self, ending: Ending) -> Result<(), WriteError> {
        self.archive.close(ending).await
    }

    fn profile(&self) -> SinkProfile {
        self.archive.profile()
    }
}

fn unavailable(problem: impl Display) -> WriteError {
    WriteError::Unavailable(Reason::new(problem))
}

fn misconfigured(problem: impl Display) -> WriteError {
    WriteError::Misconfigured(Reason::new(problem))
}

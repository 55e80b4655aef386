//! Commits rows without their records, which the caller may then let go as it gathers them.

use std::sync::atomic::Ordering::Relaxed;

use nats_sink_model::record::{Record, Rejection, Timestamp};
use nats_sink_model::sink::WriteError;

use super::{ATTEMPTS, SqlSink, rows_of};
use crate::sql::table_rows::merges;
use crate::sql::{Connection, DbError, Fault};
use crate::table::{OwnedRows, Row};

impl SqlSink {
    /// The rows that a write would store.
    pub fn rows_of(&self, record: &Record, now: Timestamp) -> Result<OwnedRows, Rejection> {
        rows_of(&*self.projection, self.options.wraps_nul, record, now)
    }

    /// Commits all the rows or none. No two may have one key, and the projection must have one
    /// table, in which the last write wins.
    pub async fn put_distinct(&self, rows: &[Row]) -> Result<(), WriteError> {
        loop {
            let mut lease = self.pool.lease().await?;
            let result = self.put_on(&mut *lease.connection, rows).await;
            if !self.end(lease, &result).await {
                return Ok(result?);
            }
        }
    }

    async fn put_on(&self, connection: &mut dyn Connection, rows: &[Row]) -> Result<(), DbError> {
        let mut attempts = 1;
        while let Err(error) = self.attempt_put(connection, rows).await {
            if matches!(error.fault, Fault::Unavailable | Fault::Misconfigured) {
                return Err(error);
            }
            let rolled_back = connection.rollback().await;
            rolled_back.map_err(DbError::blaming_no_record)?;
            match error.fault {
                _ if attempts == ATTEMPTS => return Err(error),
                Fault::Changed => self.ready.lock().await.fill(None),
                Fault::Conflict | Fault::Contention => self.expects_conflicts.store(true, Relaxed),
                _ => return Err(error),
            }
            attempts += 1;
        }
        // An upsert does not say whether it met a key, and an insert fails at the first.
        self.expects_conflicts.store(false, Relaxed);
        Ok(())
    }

    async fn attempt_put(
        &self,
        connection: &mut dyn Connection,
        rows: &[Row],
    ) -> Result<(), DbError> {
        let target = self.ready(connection, 0).await?;
        let (ready, loader) = (&target.ready, &target.loader);
        let begun = connection.begin().await;
        begun.map_err(DbError::blaming_no_record)?;
        connection
            .hold_definition(&ready.table, &ready.description)
            .await?;
        if merges(ready, self.expects_conflicts.load(Relaxed)) {
            loader.upsert(connection, rows).await?;
        } else {
            loader.insert(connection, rows).await?;
        }
        connection.commit().await
    }
}

//! The time for which the file is open, and the staging of rows in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nats_sink_storage::sql::{Blocking, DbError, Fault, HeldFile, in_parts};
use nats_sink_storage::table::Row;
use nats_sink_storage::table::fields::Value;
use tokio::sync::OwnedMutexGuard;

use super::attachment::Attachment;
use super::binding::{Cell, Error};
use super::dialect::{BATCH, classify};
use super::memory::{lift_limit, limit_for_join, trim_cache};
use super::row_groups::RowGroups;
use super::side_files::SideFiles;

/// Rows are handed on in pieces of about this size, so that DuckDB has few copies of a batch.
pub(super) const PIECE_BYTES: usize = 4 << 20;

pub(super) struct Session {
    /// Declared first, so that it is dropped before the file is closed.
    pub side_files: SideFiles,
    pub instance: Attachment,
    pub held: HeldFile,
    pub row_groups: RowGroups,
    /// `None` where the user's own memory limit bounds the cache.
    pub joins_need_room: Option<Arc<AtomicBool>>,
    /// Declared last, so that it is given up only once the file is closed.
    pub _turn: OwnedMutexGuard<()>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.row_groups.before_close(&mut self.instance);
    }
}

impl Session {
    pub fn stage(&mut self, create: &str, positions: &[usize], rows: &[Row]) -> Result<(), Error> {
        self.instance.execute(create)?;
        self.row_groups.note_rows(rows.len());
        let mut pieces = in_parts(rows, PIECE_BYTES).into_iter();
        pieces.try_for_each(|piece| self.append(positions, piece))
    }

    fn append(&mut self, positions: &[usize], rows: &[Row]) -> Result<(), Error> {
        let mut appender = self.instance.appender(BATCH)?;
        for row in rows {
            for at in positions {
                self.row_groups
                    .note_value(Value::weight_of(&row[*at..=*at]));
                match &row[*at] {
                    Value::Null => appender.push(Cell::Null),
                    Value::Text(text) | Value::Json(text) => appender.push(Cell::Text(text)),
                    Value::Integer(number) => appender.push(Cell::Integer(*number)),
                    Value::Float(number) => appender.push(Cell::Float(*number)),
                    Value::Boolean(truth) => appender.push(Cell::Boolean(*truth)),
                    Value::Timestamp(time) => appender.push(Cell::EpochMicros(time.epoch_micros())),
                    Value::Decimal(number) => appender.push(Cell::Text(&number.to_string())),
                    Value::Date(date) => appender.push(Cell::Text(&date.to_string())),
                    other => appender.push(Cell::Text(&other.to_text().unwrap_or_default())),
                }?;
            }
            appender.end_row()?;
        }
        appender.finish()
    }

    /// Keeps the next statement from caching all the keys that it reads, where those can be many.
    /// If it says so, [`Self::end_join`] must follow.
    pub fn begin_join(&mut self, batch_bytes: usize) -> Result<bool, DbError> {
        let may_limit = self.joins_need_room.as_ref();
        if may_limit.is_none_or(|it| it.load(Relaxed)) || !self.row_groups.is_large() {
            return Ok(false);
        }
        let limited = limit_for_join(&mut self.instance, batch_bytes);
        limited.map_err(|error| classify(error, None))?;
        Ok(true)
    }

    pub fn lift_limit(&mut self) -> Result<(), DbError> {
        lift_limit(&mut self.instance).map_err(|error| classify(error, None))
    }

    /// Leaves it as good as new after a rollback, and says whether it is still of use.
    pub fn tidy(&mut self) -> bool {
        let drop_batch = format!("DROP TABLE IF EXISTS temp.{BATCH}");
        self.instance.execute(&drop_batch).is_ok()
            && trim_cache(&mut self.instance).is_ok()
            && !self.row_groups.is_outdated()
    }

    /// After a failure, the rollback lifts the limit.
    pub fn end_join<T>(&mut self, joined: Result<T, DbError>) -> Result<T, DbError> {
        match (joined, &self.joins_need_room) {
            (Ok(joined), _) => self.lift_limit().map(|()| joined),
            (Err(error), Some(need_room)) if error.reason.as_str().contains("Out of Memory") => {
                need_room.store(true, Relaxed);
                Err(DbError::new(Fault::Contention, error))
            }
            (Err(error), _) => Err(error),
        }
    }
}

/// Where a session can wait for the next connection, which saves opening and closing the file.
#[derive(Default)]
pub(super) struct KeptSession {
    pub stays_open: bool,
    pub session: Option<Blocking<Session>>,
}

impl KeptSession {
    /// Closes a session whose file has gone. Its log is found by name, and would meet another file.
    pub async fn take(&mut self) -> Option<Blocking<Session>> {
        let session = self.session.take()?;
        if check_still_there(&session).await.is_ok() {
            return Some(session);
        }
        session.close().await;
        None
    }
}

pub(super) async fn check_still_there(session: &Blocking<Session>) -> Result<(), DbError> {
    session.run(|open| open.held.check_still_there()).await
}

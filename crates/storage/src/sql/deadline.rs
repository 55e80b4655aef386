//! Gives every call to a database a deadline.
//!
//! A call that outlasts it may be slow or lost, and only the server can say which. So a second
//! connection asks, and ends a lost call's session, whose locks would hold up the next attempt.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use nats_sink_model::sink::async_trait;
use tokio::time::timeout;

use super::{Connection, Database, DbError, Description, Dialect, EachRow, SessionId, in_parts};
use crate::table::fields::Value;
use crate::table::{Row, Table, TableName};

/// With the time to ask the server and to connect again, a silent connection costs under a minute.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// A write that the database is still working on gets this many times the timeout.
const BUSY_ROUNDS: u32 = 20;
/// For the question to the server, and for a farewell.
const SHORT_WAIT: Duration = Duration::from_secs(10);
/// Rows go to a server in parts of about this size, so that a slow link shows its progress.
const PART_BYTES: usize = 4 << 20;

/// `database`, whose calls fail once they have shown no progress for `limit`.
pub fn with_deadlines(database: Arc<dyn Database>, limit: Duration) -> Arc<dyn Database> {
    Arc::new(Timer { database, limit })
}

#[derive(Clone)]
struct Timer {
    database: Arc<dyn Database>,
    limit: Duration,
}

impl Timer {
    /// Waits for at most `rounds` timeouts, and beyond the first only while there is progress.
    async fn wait<T>(
        &self,
        session: Option<SessionId>,
        rounds: u32,
        has_advanced: &AtomicBool,
        call: impl Future<Output = Result<T, DbError>>,
    ) -> Result<T, DbError> {
        let (mut call, mut round) = (pin!(call), 0);
        loop {
            round += 1;
            if let Ok(result) = timeout(self.limit, &mut call).await {
                return result;
            }
            let may_go_on = round < rounds;
            if may_go_on && (has_advanced.swap(false, Relaxed) || self.database.is_embedded()) {
                continue;
            }
            let Some(session) = session else { break };
            let answer = tokio::select! {
                result = &mut call => return result,
                answer = timeout(SHORT_WAIT, self.ask_about(session)) => answer,
            };
            let Ok(Ok((mut second, is_at_work))) = answer else {
                break;
            };
            let is_kept = is_at_work && may_go_on;
            let farewell = async {
                if !is_kept {
                    drop(second.end_session(session).await);
                }
                second.close().await;
            };
            drop(timeout(SHORT_WAIT / 2, farewell).await);
            if !is_kept {
                break;
            }
        }
        let waited = self.limit.saturating_mul(round);
        let problem = format_args!(
            "the database gave no answer in {waited:?}, so the connection is given up. If it is \
             only slow, or waits for a lock, raise timeout_seconds"
        );
        Err(DbError::unavailable(problem))
    }

    /// A second connection, and whether it finds the session at work.
    async fn ask_about(&self, session: SessionId) -> Result<(Box<dyn Connection>, bool), DbError> {
        let mut second = self.database.connect().await?;
        let is_at_work = second.is_at_work(session).await == Ok(true);
        Ok((second, is_at_work))
    }
}

#[async_trait]
impl Database for Timer {
    async fn connect(&self) -> Result<Box<dyn Connection>, DbError> {
        let connecting = self.database.connect();
        let inner = if self.database.is_embedded() {
            self.wait(None, BUSY_ROUNDS, &AtomicBool::new(false), connecting)
                .await?
        } else {
            // A login has `connection_timeout`.
            connecting.await?
        };
        let timer = self.clone();
        Ok(Box::new(Timed { inner, timer }))
    }

    fn max_connections(&self) -> usize {
        self.database.max_connections()
    }

    fn pool_size_after(&self, open: usize) -> usize {
        self.database.pool_size_after(open)
    }

    fn file_to_create(&self) -> Option<&Path> {
        self.database.file_to_create()
    }

    fn is_embedded(&self) -> bool {
        self.database.is_embedded()
    }

    fn keeps_connections(&self) -> bool {
        self.database.keeps_connections()
    }

    async fn stay_open(&self, stays: bool) {
        self.database.stay_open(stays).await;
    }
}

struct Timed {
    inner: Box<dyn Connection>,
    timer: Timer,
}

/// Makes a call of the inner connection under the deadline.
macro_rules! timed {
    ($self:ident.$method:ident($($argument:expr),*)) => {{
        let (session, has_advanced) = ($self.inner.session(), AtomicBool::new(false));
        let call = $self.inner.$method($($argument),*);
        $self.timer.wait(session, BUSY_ROUNDS, &has_advanced, call).await
    }};
}

impl Timed {
    fn parts<'a>(&self, rows: &'a [Row]) -> Vec<&'a [Row]> {
        if self.timer.database.is_embedded() {
            return vec![rows];
        }
        in_parts(rows, PART_BYTES)
    }
}

#[async_trait]
impl Connection for Timed {
    fn dialect(&self) -> &'static dyn Dialect {
        self.inner.dialect()
    }

    async fn execute(&mut self, statement: &str) -> Result<(), DbError> {
        timed!(self.execute(statement))
    }

    /// A read of a whole table may take any time, as long as it makes progress.
    async fn query(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError> {
        let (session, has_advanced) = (self.inner.session(), AtomicBool::new(false));
        let mut each = |row| {
            has_advanced.store(true, Relaxed);
            each(row)
        };
        let call = self.inner.query(statement, parameters, &mut each);
        self.timer
            .wait(session, u32::MAX, &has_advanced, call)
            .await
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError> {
        timed!(self.describe(table))
    }

    async fn hold_definition(
        &mut self,
        table: &Arc<Table>,
        known: &Arc<Description>,
    ) -> Result<(), DbError> {
        timed!(self.hold_definition(table, known))
    }

    fn held(&self, table: &TableName) -> Option<Arc<Description>> {
        self.inner.held(table)
    }

    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        for part in self.parts(rows) {
            timed!(self.insert(table, part))?;
        }
        Ok(())
    }

    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        for part in self.parts(rows) {
            timed!(self.upsert(table, part))?;
        }
        Ok(())
    }

    async fn update(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        for part in self.parts(rows) {
            timed!(self.update(table, part))?;
        }
        Ok(())
    }

    async fn write_stamps(
        &mut self,
        side: &Arc<Table>,
        new: &[Row],
        changed: &[Row],
    ) -> Result<(), DbError> {
        for part in self.parts(new) {
            timed!(self.write_stamps(side, part, &[]))?;
        }
        for part in self.parts(changed) {
            timed!(self.write_stamps(side, &[], part))?;
        }
        Ok(())
    }

    async fn delete(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<usize, DbError> {
        let mut count = 0;
        for part in self.parts(rows) {
            count += timed!(self.delete(table, part))?;
        }
        Ok(count)
    }

    async fn find(
        &mut self,
        table: &Arc<Table>,
        columns: &[usize],
        rows: &[Row],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let mut found = Vec::new();
        for part in self.parts(rows) {
            found.extend(timed!(self.find(table, columns, part))?);
        }
        Ok(found)
    }

    async fn suspect_rows(
        &mut self,
        table: &Arc<Table>,
        rows: &[Row],
    ) -> Result<Vec<(usize, DbError)>, DbError> {
        timed!(self.suspect_rows(table, rows))
    }

    async fn suspect_values(
        &mut self,
        table: &Arc<Table>,
        row: &Row,
    ) -> Result<Option<DbError>, DbError> {
        timed!(self.suspect_values(table, row))
    }

    fn staging_table(&self) -> Option<Arc<Table>> {
        self.inner.staging_table()
    }

    fn probes(&self, table: &Table) -> Vec<String> {
        self.inner.probes(table)
    }

    async fn begin(&mut self) -> Result<(), DbError> {
        timed!(self.begin())
    }

    async fn commit(&mut self) -> Result<(), DbError> {
        timed!(self.commit())
    }

    async fn rollback(&mut self) -> Result<(), DbError> {
        timed!(self.rollback())
    }

    async fn close(self: Box<Self>) {
        let limit = if self.timer.database.is_embedded() {
            // Closing a file writes its log into it.
            self.timer.limit.saturating_mul(BUSY_ROUNDS)
        } else {
            self.timer.limit.min(SHORT_WAIT / 2)
        };
        drop(timeout(limit, self.inner.close()).await);
    }
}

//! The one writer of all SQL sinks.
//!
//! Most batches hold only new keys, so a write first tries a plain insert, which is the cheapest
//! thing that a database does. Only when a key is taken does it read the rows in the way, to tell
//! a redelivery from a newer message, an older one, or one of a re-created stream.
//!
//! The message is the unit of outcome: its rows commit together, whatever tables they go to.

mod basis;
mod distinct;
mod rejected;
mod sorting;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nats_sink_model::record::{Reason, Record, Rejection, Timestamp};
use nats_sink_model::sink::{
    CheckOutcome, Ending, Gather, Outcome, Sink, SinkProfile, WriteError, async_trait,
};
use tokio::sync::Mutex;

pub(super) use self::basis::{Assumed, Basis};
use super::plan::Verdict;
use super::pool::{Lease, Pool};
use super::schema;
use super::stamps::SideTable;
use super::table_rows::TableRows;
use super::transaction::Transaction;
use super::writable::Writable;
use super::{Connection, Database, DbError, Fault, Meters, with_deadlines};
use crate::disk::check_directory;
use crate::encode_ahead::EncodeAhead;
use crate::table::fields::Value;
use crate::table::{KeyRule, OwnedRow, OwnedRows, Projection, Table};

/// A conflict can come from another worker's commit, which the next attempt sees.
const ATTEMPTS: usize = 3;
/// Workers that share a side table also race for its new keys.
const ATTEMPTS_WITH_STAMPS: usize = 8;
/// A batch whose messages give many rows each is committed in parts of about this size.
const PART_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct WriterOptions {
    /// Creates missing schemas and tables, and the columns of typed fields.
    pub auto_create: bool,
    pub allow_non_durable: bool,
    /// Wraps JSON that has a NUL, where [`Dialect::takes_nul_in_json`](super::Dialect) is false.
    pub wraps_nul: bool,
    /// `None` is for a database that has its deadlines already.
    pub timeout: Option<Duration>,
    pub gather: Option<Gather>,
    pub meters: Option<Meters>,
}

pub struct SqlSink {
    projection: Arc<dyn Projection>,
    rows: EncodeAhead<Result<OwnedRows, Rejection>>,
    pool: Arc<Pool>,
    options: Arc<WriterOptions>,
    pub(super) basis: Basis,
    /// For each table. Forgotten after a failure, because someone may have changed it.
    ready: Mutex<Vec<Option<Writable>>>,
    /// The last write met stored keys or failed, so the next looks before it inserts.
    expects_conflicts: AtomicBool,
}

impl SqlSink {
    pub fn new(
        database: Arc<dyn Database>,
        projection: Arc<dyn Projection>,
        options: WriterOptions,
    ) -> Self {
        let database = match options.timeout {
            Some(limit) => with_deadlines(database, limit),
            None => database,
        };
        let pool = Arc::new(Pool::new(database));
        Self::on(pool, projection, Arc::new(options), Basis::default())
    }

    /// A writer of another projection, with the same connections and options.
    pub(super) fn successor(&self, projection: Arc<dyn Projection>, basis: Basis) -> Self {
        Self::on(
            Arc::clone(&self.pool),
            projection,
            Arc::clone(&self.options),
            basis,
        )
    }

    fn on(
        pool: Arc<Pool>,
        projection: Arc<dyn Projection>,
        options: Arc<WriterOptions>,
        basis: Basis,
    ) -> Self {
        let (encoder, wraps_nul) = (Arc::clone(&projection), options.wraps_nul);
        let encode = move |record: &Record, now| rows_of(&*encoder, wraps_nul, record, now);
        Self {
            rows: EncodeAhead::new(encode),
            ready: Mutex::new(vec![None; projection.tables().len()]),
            projection,
            pool,
            options,
            basis,
            expects_conflicts: AtomicBool::new(false),
        }
    }

    async fn ready(
        &self,
        connection: &mut dyn Connection,
        index: usize,
    ) -> Result<Writable, DbError> {
        let mut known = self.ready.lock().await;
        if let Some(ready) = &known[index] {
            return Ok(ready.clone());
        }
        let (table, options) = (&self.projection.tables()[index], &self.options);
        let (creates, allows_non_durable) = (options.auto_create, options.allow_non_durable);
        self.basis.confirm(connection, index, table).await?;
        let checked = Writable::check(connection, table, creates, allows_non_durable).await;
        let checked = checked.map_err(DbError::blaming_no_record)?;
        self.basis
            .compare(index, table, Some(&checked.ready.description))?;
        let ready = checked
            .with_side_table(connection, allows_non_durable)
            .await;
        let ready = ready.map_err(DbError::blaming_no_record)?;
        Ok(known[index].insert(ready).clone())
    }

    pub(super) async fn lease(&self) -> Result<Lease<'_>, DbError> {
        self.pool.lease().await
    }

    pub(super) fn wraps_nul(&self) -> bool {
        self.options.wraps_nul
    }

    /// The file that the first connection will create.
    pub(super) fn missing_file(&self) -> Option<&Path> {
        self.pool
            .database()
            .file_to_create()
            .filter(|file| !file.exists())
    }

    /// Gives a connection back. True if it had lain idle and is gone, so that a new one may work.
    pub(super) async fn end(&self, lease: Lease<'_>, result: &Result<(), DbError>) -> bool {
        let fault = result.as_ref().err().map(|error| error.fault);
        let was_stale = lease.was_idle && fault == Some(Fault::Unavailable);
        let is_sound = !matches!(fault, Some(Fault::Unavailable | Fault::Misconfigured));
        lease.end(is_sound).await;
        if !is_sound {
            // A commit may have happened all the same.
            self.expects_conflicts.store(true, Ordering::Relaxed);
            self.ready.lock().await.fill(None);
            self.pool.close_idle().await;
        }
        was_stale
    }

    /// The rows to write, and those to look for. A record without rows gets its outcome at once.
    fn divide<'a>(
        &self,
        batch: &'a [Arc<Record>],
        rows: Vec<Result<OwnedRows, Rejection>>,
        outcomes: &mut [Option<Outcome>],
    ) -> (Transaction<'a>, Transaction<'a>) {
        let (mut transaction, mut sought) = (Transaction::default(), Transaction::default());
        let has_key = |row: &OwnedRow| self.projection.tables()[row.table].has_key_in(&row.values);
        for (position, (record, rows)) in batch.iter().zip(rows).enumerate() {
            match rows {
                Ok(rows) if rows.0.is_empty() => outcomes[position] = Some(Outcome::NoRow),
                Ok(rows) => transaction.add(position, record, rows),
                Err(rejection) => {
                    outcomes[position] = Some(Outcome::Rejected(rejection));
                    let rows = OwnedRows::for_lookup(&*self.projection, record);
                    if rows.0.iter().all(has_key) {
                        sought.add(position, record, rows);
                    }
                }
            }
        }
        (transaction, sought)
    }

    /// Writes as many of the first records as there are `rows`, which the projection gave for them.
    pub(super) async fn write_rows(
        &self,
        batch: &[Arc<Record>],
        rows: Vec<Result<OwnedRows, Rejection>>,
    ) -> Result<Vec<Outcome>, WriteError> {
        let batch = &batch[..rows.len()];
        let mut outcomes = vec![None; batch.len()];
        let (mut transaction, sought) = self.divide(batch, rows, &mut outcomes);
        let redelivered = batch.iter().any(|record| record.origin.is_redelivery());
        if !transaction.tables.is_empty()
            && let Err(error) = self
                .store(&mut transaction, redelivered, &mut outcomes)
                .await
        {
            if let Some(meters) = &self.options.meters
                && error.fault == Fault::Conflict
                && batch.len() == 1
            {
                meters.refused_key();
            }
            let parts = transaction.into_independent_parts();
            if error.fault != Fault::Misconfigured || parts.len() == 1 {
                return Err(error.into());
            }
            self.store_apart(parts, &mut outcomes).await?;
        } else {
            transaction.discard();
        }
        self.recognise(sought, &mut outcomes).await;
        Ok(outcomes.into_iter().flatten().collect())
    }

    /// Commits the rows. Unless it fails, each of their records has its outcome.
    async fn store(
        &self,
        transaction: &mut Transaction<'_>,
        redelivered: bool,
        outcomes: &mut [Option<Outcome>],
    ) -> Result<(), DbError> {
        loop {
            let mut lease = self.pool.lease().await?;
            let connection = &mut *lease.connection;
            let look_first = redelivered || self.expects_conflicts.load(Ordering::Relaxed);
            let result = self.store_on(connection, transaction, look_first).await;
            let is_reopened = !self.pool.database().keeps_connections();
            let is_halving_costly = is_reopened || connection.dialect().only_appends();
            if is_halving_costly
                && outcomes.len() > 1
                && result.as_ref().is_err_and(DbError::is_refusal)
            {
                let refused = std::mem::take(transaction);
                let sorted = self.sort_out(connection, refused, outcomes).await;
                self.end(lease, &sorted).await;
                return Ok(());
            }
            if !self.end(lease, &result).await {
                return result.map(|()| self.report(transaction, outcomes));
            }
        }
    }

    /// Folds the verdicts of committed rows into one outcome for each record. It is a duplicate if
    /// none of its rows changed anything. A clash is the verdict of all its rows or of none.
    fn report(&self, committed: &Transaction<'_>, outcomes: &mut [Option<Outcome>]) {
        for (index, rows) in &committed.tables {
            let table = &self.projection.tables()[*index];
            if let Some(meters) = &self.options.meters {
                meters.count(&rows.verdicts, !table.updated().is_empty());
            }
            for (row, verdict) in rows.rows.iter().zip(&rows.verdicts) {
                let outcome = &mut outcomes[row.position];
                *outcome = Some(match verdict {
                    Verdict::New | Verdict::Replaces | Verdict::Deletes => Outcome::Stored,
                    Verdict::Remembered if *outcome == Some(Outcome::Stored) => continue,
                    Verdict::Remembered => Outcome::NoRow,
                    Verdict::Known | Verdict::Clash if outcome.is_some() => continue,
                    Verdict::Known => Outcome::Duplicate,
                    Verdict::Clash if rows.only_appends => Outcome::Rejected(outranked(table)),
                    Verdict::Clash => Outcome::Retry(clash(table, row.record)),
                });
            }
        }
    }

    async fn prepare(
        &self,
        connection: &mut dyn Connection,
        transaction: &mut Transaction<'_>,
    ) -> Result<Vec<Writable>, DbError> {
        let mut tables = Vec::new();
        for (index, rows) in &mut transaction.tables {
            let target = self.ready(connection, *index).await?;
            rows.respell_keys(&target.ready);
            rows.check(&target.ready)?;
            tables.push(target);
        }
        Ok(tables)
    }

    async fn store_on(
        &self,
        connection: &mut dyn Connection,
        transaction: &mut Transaction<'_>,
        mut look_first: bool,
    ) -> Result<(), DbError> {
        let mut tables = self.prepare(connection, transaction).await?;
        let most_attempts = if tables.iter().any(|it| it.side.is_some()) {
            ATTEMPTS_WITH_STAMPS
        } else {
            ATTEMPTS
        };
        let mut attempts = 1;
        while let Err(error) = self
            .attempt(connection, transaction, &tables, look_first)
            .await
        {
            if matches!(error.fault, Fault::Unavailable | Fault::Misconfigured) {
                return Err(error);
            }
            let rolled_back = connection.rollback().await;
            rolled_back.map_err(DbError::blaming_no_record)?;
            match error.fault {
                Fault::BadRow => return Err(error),
                Fault::Suspect if transaction.positions().len() > 1 => return Err(error),
                // Without a look, the cause may have been that the row is there already.
                Fault::Suspect if look_first => {
                    let causes = self.suspects(connection, transaction).await;
                    let mut causes = causes.map_err(DbError::blaming_no_record)?;
                    return Err(causes.pop().map_or(error, |(_, cause)| cause));
                }
                // No other writer can have come between the look and the insert.
                Fault::Conflict if look_first && self.pool.database().is_embedded() => {
                    return Err(error);
                }
                _ if attempts == most_attempts => return Err(error),
                Fault::Changed => {
                    self.ready.lock().await.fill(None);
                    tables = self.prepare(connection, transaction).await?;
                }
                _ => look_first = true,
            }
            attempts += 1;
        }
        let met_keys = |(rows, it): (&TableRows<'_>, &Writable)| match it.ready.table.key_rule {
            // Rows that are merged unread show their conflicts only as a failed attempt.
            KeyRule::WriteOrder if !it.ready.table.updated().is_empty() => look_first,
            _ => rows.verdicts.iter().any(|it| *it != Verdict::New),
        };
        let has_met_keys = transaction.tables.values().zip(&tables).any(met_keys);
        self.expects_conflicts
            .store(has_met_keys, Ordering::Relaxed);
        Ok(())
    }

    async fn attempt(
        &self,
        connection: &mut dyn Connection,
        transaction: &mut Transaction<'_>,
        tables: &[Writable],
        look_first: bool,
    ) -> Result<(), DbError> {
        let started = Instant::now();
        let begun = connection.begin().await;
        begun.map_err(DbError::blaming_no_record)?;
        transaction.write(connection, tables, look_first).await?;
        let executed = Instant::now();
        connection.commit().await?;
        if let Some(meters) = &self.options.meters {
            meters.time(executed - started, executed.elapsed());
        }
        Ok(())
    }

    async fn check_on(&self, connection: &mut dyn Connection) -> Result<(), DbError> {
        for index in (0..self.projection.tables().len()).filter(|it| !self.basis.is_awaited(*it)) {
            // It is looked at afresh, because it may have changed while no message came.
            let mut target = self.ready(connection, index).await?;
            if !target.is_current(connection).await? {
                self.ready.lock().await[index] = None;
                target = self.ready(connection, index).await?;
            }
            target.try_rights(connection).await?;
        }
        Ok(())
    }

    async fn check_read_only_on(
        &self,
        connection: &mut dyn Connection,
    ) -> Result<CheckOutcome, DbError> {
        let mut missing = Vec::new();
        for (index, table) in self.projection.tables().iter().enumerate() {
            self.basis.refuse_obstacle(index)?;
            let known = missing.len();
            if self.options.auto_create {
                for needed in connection.staging_table().iter().chain([table]) {
                    missing.extend(schema::missing(connection, needed).await?);
                }
            }
            if missing.len() == known {
                let is_lax = self.options.allow_non_durable;
                let mut target = Writable::check(connection, table, false, is_lax).await?;
                let side = SideTable::for_reading(&target.ready.table);
                if target.ready.table.needs_side_table() && !side.exists(connection).await? {
                    missing.push(format!("the table {}", side.table.name));
                } else {
                    target = target.with_side_table(connection, is_lax).await?;
                }
                target.try_rights(connection).await?;
            }
        }
        if missing.is_empty() {
            return Ok(CheckOutcome::Ready);
        }
        Ok(CheckOutcome::WillCreate(missing.join(", ").into()))
    }
}

fn rows_of(
    projection: &dyn Projection,
    wraps_nul: bool,
    record: &Record,
    now: Timestamp,
) -> Result<OwnedRows, Rejection> {
    let mut rows = OwnedRows::of(projection, record, now)?;
    if wraps_nul {
        rows.wrap_nul(projection.tables(), record);
    }
    Ok(rows)
}

/// As many of a batch's first records as fill a part. The others are not projected yet.
pub(super) fn first_part<T>(
    projected: impl Iterator<Item = T>,
    rows_of: impl Fn(&T) -> &Result<OwnedRows, Rejection>,
) -> Vec<T> {
    let (mut part, mut bytes) = (Vec::with_capacity(projected.size_hint().0), 0);
    for record in projected {
        if let Ok(OwnedRows(several)) = rows_of(&record)
            && several.len() > 1
        {
            bytes += several
                .iter()
                .map(|it| Value::weight_of(&it.values))
                .sum::<usize>();
        }
        part.push(record);
        if bytes >= PART_BYTES {
            break;
        }
    }
    part
}

fn outranked(table: &Table) -> Rejection {
    let problem = format_args!(
        "the stream's clock has stepped back, so the table {} would go on showing an older row of \
         its key, which has a later time. Delete that row, and redrive the message",
        table.name
    );
    DbError::bad_row(problem, None).rejection()
}

fn clash(table: &Table, record: &Record) -> Reason {
    let (name, origin) = (&table.name, &record.origin);
    if table.keeps_missing && table.shares_keys() {
        return Reason::new(format_args!(
            "the table {name} has no row yet for the message to change, and a new row needs a \
             value that the message lacks; it waits for an earlier message with its key"
        ));
    }
    Reason::new(format_args!(
        "the table {name} holds another message as sequence {} of the stream {}, so the stream \
         was re-created or restored. Nothing is overwritten: write to a new table, or give the \
         old rows another stream name",
        origin.stream_sequence, origin.stream
    ))
}

#[async_trait]
impl Sink for SqlSink {
    /// If a later part fails, the next attempt finds the earlier ones stored.
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let mut outcomes = Vec::with_capacity(batch.len());
        while outcomes.len() < batch.len() {
            let rest = &batch[outcomes.len()..];
            let rows = first_part(self.rows.encoded(rest).await, |rows| rows);
            outcomes.extend(self.write_rows(rest, rows).await?);
        }
        Ok(outcomes)
    }

    /// Deletes count as a table of their own, because they and puts meet different rules.
    fn table_of(&self, record: &Record) -> usize {
        let (projection, table) = (&self.projection, self.projection.table_of(record));
        table + projection.tables().len() * usize::from(projection.is_removal(record))
    }

    fn encode_ahead(&self, next: Vec<Arc<Record>>) {
        if !self.projection.multiplies() {
            self.rows.begin(next);
        }
    }

    async fn check(&self) -> Result<(), WriteError> {
        loop {
            let mut lease = self.pool.lease().await?;
            let checked = self.check_on(&mut *lease.connection).await;
            // Each of the other faults would have the connection kept, inside its transaction.
            let checked = checked.map_err(|error| match error.fault {
                Fault::Contention => DbError::unavailable(error),
                _ => error.blaming_no_record(),
            });
            if !self.end(lease, &checked).await {
                return Ok(checked?);
            }
        }
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        if let Some(file) = self.missing_file() {
            check_directory(file.parent().unwrap_or(file), true)?;
            let what = format!("the file {}", file.display());
            return Ok(CheckOutcome::WillCreate(what.into()));
        }
        let mut lease = self.pool.lease().await?;
        let checked = self.check_read_only_on(&mut *lease.connection).await;
        lease.end(false).await;
        Ok(checked.map_err(DbError::blaming_no_record)?)
    }

    async fn close(&self, _: Ending) -> Result<(), WriteError> {
        self.pool.close_idle().await;
        Ok(())
    }

    fn profile(&self) -> SinkProfile {
        // Writes to a table without a key would only wait for each other.
        let is_free = |it: &Arc<Table>| it.key_rule == KeyRule::Position && !it.key.is_empty();
        SinkProfile {
            order_free: self.projection.tables().iter().all(is_free),
            gather: self.options.gather,
        }
    }
}

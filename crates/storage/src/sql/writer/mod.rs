//! The one writer of all SQL sinks.
//!
//! Most batches hold only new keys, so a write first tries a plain insert, which is the cheapest
//! thing that a database does. Only when a key is taken does it read the rows in the way, to tell
//! a redelivery from a newer message, an older one, or one of a re-created stream.

mod rejected;
mod sorting;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nats_sink_model::record::{Reason, Record, Rejection};
use nats_sink_model::sink::{
    CheckOutcome, Ending, Gather, Outcome, Sink, SinkProfile, WriteError, async_trait,
};
use tokio::sync::Mutex;

use super::plan::{Entry, Verdict};
use super::pool::{Lease, Pool};
use super::schema::{self, Ready};
use super::share::Share;
use super::{
    Connection, Database, DbError, Fault, KeyRule, Layout, Meters, Row, Table, with_deadlines,
};
use crate::disk::check_directory;
use crate::encode_ahead::EncodeAhead;

/// A conflict can come from another worker's commit, which the next attempt sees.
const ATTEMPTS: usize = 3;

#[derive(Default)]
pub struct WriterOptions {
    /// Creates missing schemas and tables, and the columns of typed fields.
    pub auto_create: bool,
    pub allow_non_durable: bool,
    /// `None` is for a database that has its deadlines already.
    pub timeout: Option<Duration>,
    pub gather: Option<Gather>,
    pub meters: Option<Meters>,
}

pub struct SqlSink {
    layout: Arc<dyn Layout>,
    rows: EncodeAhead<Result<(usize, Row), Rejection>>,
    pool: Pool,
    options: WriterOptions,
    /// For each table. Forgotten after a failure, because someone may have changed it.
    ready: Mutex<Vec<Option<Ready>>>,
    /// The last write met stored keys or failed, so the next looks before it inserts.
    expects_conflicts: AtomicBool,
}

impl SqlSink {
    pub fn new(
        database: Arc<dyn Database>,
        layout: Arc<dyn Layout>,
        options: WriterOptions,
    ) -> Self {
        let database = match options.timeout {
            Some(limit) => with_deadlines(database, limit),
            None => database,
        };
        let encoder = Arc::clone(&layout);
        Self {
            rows: EncodeAhead::new(move |record, now| encoder.row(record, now)),
            ready: Mutex::new(vec![None; layout.tables().len()]),
            layout,
            pool: Pool::new(database),
            options,
            expects_conflicts: AtomicBool::new(false),
        }
    }

    async fn ready(&self, connection: &mut dyn Connection, index: usize) -> Result<Ready, DbError> {
        let mut known = self.ready.lock().await;
        if let Some(ready) = &known[index] {
            return Ok(ready.clone());
        }
        let table = &self.layout.tables()[index];
        let ready = schema::prepare(
            connection,
            table,
            self.options.auto_create,
            self.options.allow_non_durable,
        )
        .await;
        let ready = ready.map_err(DbError::blaming_no_record)?;
        Ok(known[index].insert(ready).clone())
    }

    /// Gives a connection back. True if it had lain idle and is gone, so that a new one may work.
    async fn end(&self, lease: Lease<'_>, result: &Result<(), DbError>) -> bool {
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

    /// Commits the shares and fills in their verdicts. Entries that it leaves out of them get their
    /// `outcomes` instead.
    async fn store(
        &self,
        shares: &mut Vec<Share>,
        redelivered: bool,
        outcomes: &mut [Option<Outcome>],
    ) -> Result<(), DbError> {
        loop {
            let mut lease = self.pool.lease().await?;
            let connection = &mut *lease.connection;
            let look_first = redelivered || self.expects_conflicts.load(Ordering::Relaxed);
            let result = self.store_on(connection, shares, look_first).await;
            let is_reopened = !self.pool.database().keeps_connections();
            if is_reopened && outcomes.len() > 1 && result.as_ref().is_err_and(DbError::is_refusal)
            {
                let sorted = self.sort_out(connection, shares, outcomes).await;
                self.end(lease, &sorted).await;
                return Ok(());
            }
            if !self.end(lease, &result).await {
                return result;
            }
        }
    }

    async fn prepare(
        &self,
        connection: &mut dyn Connection,
        shares: &[Share],
    ) -> Result<Vec<Ready>, DbError> {
        let mut tables = Vec::new();
        for share in shares {
            let ready = self.ready(connection, share.index).await?;
            (share.entries.iter()).try_for_each(|entry| ready.check_sequence(&entry.row))?;
            tables.push(ready);
        }
        Ok(tables)
    }

    async fn store_on(
        &self,
        connection: &mut dyn Connection,
        shares: &mut [Share],
        mut look_first: bool,
    ) -> Result<(), DbError> {
        let mut tables = self.prepare(connection, shares).await?;
        let lone_row = match shares {
            [share] if share.entries.len() == 1 => Some(share.rows()),
            _ => None,
        };
        let mut attempts = 1;
        while let Err(error) = self.transact(connection, shares, &tables, look_first).await {
            if matches!(error.fault, Fault::Unavailable | Fault::Misconfigured) {
                return Err(error);
            }
            connection
                .rollback()
                .await
                .map_err(DbError::blaming_no_record)?;
            match (error.fault, &lone_row) {
                (Fault::BadRow, _) | (Fault::Suspect, None) => return Err(error),
                // Without a look, the cause may have been that the row is there already.
                (Fault::Suspect, Some(row)) if look_first => {
                    let causes = connection.doubtful_rows(&tables[0].table, row).await;
                    let mut causes = causes.map_err(DbError::blaming_no_record)?;
                    let cause = causes.pop().map_or(error, |(_, cause)| cause);
                    return Err(cause.excusing_nulls(&tables[0].table, row));
                }
                // No other writer can have come between the look and the insert.
                (Fault::Conflict, _) if look_first && self.pool.database().is_embedded() => {
                    return Err(error);
                }
                _ if attempts == ATTEMPTS => return Err(error),
                (Fault::Changed, _) => {
                    self.ready.lock().await.fill(None);
                    tables = self.prepare(connection, shares).await?;
                }
                _ => look_first = true,
            }
            attempts += 1;
        }
        // Rows that are merged unread show their conflicts only as a failed attempt.
        let met_keys = |(share, ready): (&Share, &Ready)| match ready.table.stamp.is_none()
            && !ready.table.updated().is_empty()
        {
            true => look_first,
            false => share.verdicts.iter().any(|it| *it != Verdict::New),
        };
        let has_met_keys = shares.iter().zip(&tables).any(met_keys);
        self.expects_conflicts
            .store(has_met_keys, Ordering::Relaxed);
        Ok(())
    }

    async fn transact(
        &self,
        connection: &mut dyn Connection,
        shares: &mut [Share],
        tables: &[Ready],
        look_first: bool,
    ) -> Result<(), DbError> {
        let started = Instant::now();
        connection
            .begin()
            .await
            .map_err(DbError::blaming_no_record)?;
        for (share, ready) in shares.iter_mut().zip(tables) {
            let loaded = share.load(connection, ready, look_first).await;
            loaded.map_err(|error| error.excusing_nulls(&ready.table, &share.rows()))?;
        }
        let executed = Instant::now();
        connection.commit().await?;
        if let Some(meters) = &self.options.meters {
            meters.time(executed - started, executed.elapsed());
        }
        Ok(())
    }

    async fn check_on(&self, connection: &mut dyn Connection) -> Result<(), DbError> {
        for (index, table) in self.layout.tables().iter().enumerate() {
            // It is looked at afresh, because it may have changed while no message came.
            let known = self.ready(connection, index).await?.description;
            if connection.describe(&table.name).await?.as_ref() != Some(&*known) {
                self.ready.lock().await[index] = None;
                self.ready(connection, index).await?;
            }
            try_rights(connection, table).await?;
        }
        Ok(())
    }

    async fn check_read_only_on(
        &self,
        connection: &mut dyn Connection,
    ) -> Result<CheckOutcome, DbError> {
        let mut missing = Vec::new();
        for table in self.layout.tables() {
            let known = missing.len();
            if self.options.auto_create {
                for needed in connection.staging_table().iter().chain([table]) {
                    missing.extend(schema::missing(connection, needed).await?);
                }
            }
            if missing.len() == known {
                schema::prepare(connection, table, false, self.options.allow_non_durable).await?;
                try_rights(connection, table).await?;
            }
        }
        Ok(match missing.is_empty() {
            true => CheckOutcome::Ready,
            false => CheckOutcome::WillCreate(missing.join(", ").into()),
        })
    }
}

/// Runs statements that touch no row, and rolls them back.
async fn try_rights(connection: &mut dyn Connection, table: &Table) -> Result<(), DbError> {
    connection.begin().await?;
    for probe in connection.probes(table) {
        connection.execute(&probe).await?;
    }
    connection.rollback().await
}

fn clash(table: &Table, record: &Record) -> Reason {
    let (name, origin) = (&table.name, &record.origin);
    Reason::new(format_args!(
        "the table {name} holds another message as sequence {} of the stream {}, so the stream \
         was re-created or restored. Nothing is overwritten: write to a new table, or give the \
         old rows another stream name",
        origin.stream_sequence, origin.stream
    ))
}

#[async_trait]
impl Sink for SqlSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let tables = self.layout.tables();
        let mut shares = Vec::from_iter((0..tables.len()).map(|at| Share::new(at, Vec::new())));
        let mut outcomes = vec![None; batch.len()];
        for (position, (record, row)) in
            batch.iter().zip(self.rows.encoded(batch).await).enumerate()
        {
            match row {
                Ok((table, row)) => shares[table].entries.push(Entry {
                    position,
                    row,
                    lacks_body: record.payload_presence().is_omitted(),
                    stream_created_ns: record.origin.stream_created_ns,
                }),
                Err(rejection) => outcomes[position] = Some(Outcome::Rejected(rejection)),
            }
        }
        shares.retain(|share| !share.entries.is_empty());
        let rejected = self.rejected_shares(batch, &outcomes);
        let meters = self.options.meters.as_ref();
        let redelivered = batch.iter().any(|record| record.origin.is_redelivery());
        if !shares.is_empty()
            && let Err(error) = self.store(&mut shares, redelivered, &mut outcomes).await
        {
            let is_refused_key = error.fault == Fault::Conflict && batch.len() == 1;
            meters
                .filter(|_| is_refused_key)
                .inspect(|it| it.refused_key());
            if error.fault != Fault::Misconfigured || shares.len() == 1 {
                return Err(error.into());
            }
            self.store_apart(&mut shares, &mut outcomes).await?;
        }
        self.recognise(&rejected, &mut outcomes).await;
        for share in shares {
            let table = &tables[share.index];
            meters.inspect(|it| it.count(&share.verdicts, !table.updated().is_empty()));
            for (entry, verdict) in share.entries.iter().zip(share.verdicts) {
                outcomes[entry.position] = Some(match verdict {
                    Verdict::New | Verdict::Replaces => Outcome::Stored,
                    Verdict::Known => Outcome::Duplicate,
                    Verdict::Clash => Outcome::Retry(clash(table, &batch[entry.position])),
                });
            }
        }
        Ok(outcomes.into_iter().flatten().collect())
    }

    fn table_of(&self, record: &Record) -> usize {
        self.layout.table_of(record)
    }

    fn encode_ahead(&self, next: Vec<Arc<Record>>) {
        self.rows.begin(next);
    }

    async fn check(&self) -> Result<(), WriteError> {
        loop {
            let mut lease = self.pool.lease().await?;
            let checked = self.check_on(&mut *lease.connection).await;
            // Each of the other faults would have the connection kept, inside its transaction.
            let checked = checked.map_err(|error| match error.fault {
                Fault::Contention => DbError::new(Fault::Unavailable, error),
                _ => error.blaming_no_record(),
            });
            if !self.end(lease, &checked).await {
                return Ok(checked?);
            }
        }
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        if let Some(file) = self
            .pool
            .database()
            .file_to_create()
            .filter(|file| !file.exists())
        {
            check_directory(file.parent().unwrap_or(file), true)?;
            return Ok(CheckOutcome::WillCreate(
                format!("the file {}", file.display()).into(),
            ));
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
        let mut tables = self.layout.tables().iter();
        SinkProfile {
            order_free: tables.all(|table| table.rule() == Some(KeyRule::Position)),
            gather: self.options.gather,
        }
    }
}

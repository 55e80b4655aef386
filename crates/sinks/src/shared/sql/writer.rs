//! The one writer of all SQL sinks.
//!
//! Most batches hold only new keys, so a write first tries a plain insert, which is the cheapest
//! thing that a database does. Only when a key is taken does it read the rows in the way, to tell
//! a redelivery from a newer message, an older one, or one of a re-created stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nats_sink_model::record::{Reason, Record, Rejection};
use nats_sink_model::sink::{
    Ending, Examined, Gather, Outcome, Sink, SinkProfile, WriteError, async_trait,
};
use tokio::sync::Mutex;

use super::plan::{Entry, Verdict, plan};
use super::pool::{Lease, Pool};
use super::schema::{self, Ready};
use super::{
    Connection, Database, DbError, Description, Fault, KeyRule, Layout, Meters, OnConflict, Row,
    Table, with_deadlines,
};
use crate::shared::disk::examine_directory;
use crate::shared::foresight::Foresight;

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
    rows: Foresight<Result<(usize, Row), Rejection>>,
    pool: Pool,
    options: WriterOptions,
    /// For each table. Forgotten after a failure, because someone may have changed it.
    ready: Mutex<Vec<Option<Ready>>>,
    /// The last write met stored keys or failed, so the next looks before it inserts.
    expects_conflicts: AtomicBool,
}

/// The part of a batch that goes to one table.
struct Share {
    index: usize,
    table: Arc<Table>,
    description: Arc<Description>,
    entries: Vec<Entry>,
    key_is_unique: bool,
    key_is_unguarded: bool,
    verdicts: Vec<Verdict>,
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
            rows: Foresight::new(move |record, now| encoder.row(record, now)),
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

    /// Commits the shares and fills in their verdicts.
    async fn store(&self, shares: &mut [Share], redelivered: bool) -> Result<(), DbError> {
        loop {
            let mut lease = self.pool.lease().await?;
            let look_first = redelivered || self.expects_conflicts.load(Ordering::Relaxed);
            let result = self
                .store_on(&mut *lease.connection, shares, look_first)
                .await;
            if !self.end(lease, &result).await {
                return result;
            }
        }
    }

    async fn prepare(
        &self,
        connection: &mut dyn Connection,
        shares: &mut [Share],
    ) -> Result<(), DbError> {
        for share in shares {
            let ready = self.ready(connection, share.index).await?;
            (share.entries.iter()).try_for_each(|entry| ready.check_sequence(&entry.row))?;
            (share.table, share.key_is_unique) = (ready.table, ready.key_is_unique);
            (share.description, share.key_is_unguarded) =
                (ready.description, ready.key_is_unguarded);
        }
        Ok(())
    }

    async fn store_on(
        &self,
        connection: &mut dyn Connection,
        shares: &mut [Share],
        mut look_first: bool,
    ) -> Result<(), DbError> {
        self.prepare(connection, shares).await?;
        let mut attempts = 1;
        while let Err(error) = self.transact(connection, shares, look_first).await {
            if matches!(error.fault, Fault::Unavailable | Fault::Misconfigured) {
                return Err(error);
            }
            connection
                .rollback()
                .await
                .map_err(DbError::blaming_no_record)?;
            match error.fault {
                _ if attempts == ATTEMPTS => return Err(error),
                Fault::Changed => {
                    self.ready.lock().await.fill(None);
                    self.prepare(connection, shares).await?;
                }
                Fault::BadRow => return Err(error),
                // Without a look, the cause may be a row that is there already.
                Fault::Suspect if look_first => return Err(error),
                _ => look_first = true,
            }
            attempts += 1;
        }
        // A table without a stamp is not read, so its conflicts show only as a failed attempt.
        let met_keys = |share: &Share| match share.table.stamp {
            Some(_) => share.verdicts.iter().any(|it| *it != Verdict::New),
            None => look_first,
        };
        (self.expects_conflicts).store(shares.iter().any(met_keys), Ordering::Relaxed);
        Ok(())
    }

    async fn transact(
        &self,
        connection: &mut dyn Connection,
        shares: &mut [Share],
        look_first: bool,
    ) -> Result<(), DbError> {
        let started = Instant::now();
        connection
            .begin()
            .await
            .map_err(DbError::blaming_no_record)?;
        for share in shares {
            share.load(connection, look_first).await?;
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
            self.ready(connection, index).await?;
            try_rights(connection, table).await?;
        }
        Ok(())
    }

    async fn examine_on(&self, connection: &mut dyn Connection) -> Result<Examined, DbError> {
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
            true => Examined::Ready,
            false => Examined::WillCreate(missing.join(", ").into()),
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

impl Share {
    async fn load(&mut self, connection: &mut dyn Connection, look: bool) -> Result<(), DbError> {
        let (table, unique) = (&self.table, self.key_is_unique);
        connection.hold_definition(table, &self.description).await?;
        let mut stored = Vec::new();
        if (look || self.key_is_unguarded) && table.stamp.is_some() {
            let rows: Vec<_> = self.entries.iter().map(|entry| entry.row.clone()).collect();
            let kinds: Vec<_> =
                (table.identity().iter().map(|at| table.columns[*at].kind)).collect();
            for row in connection.find(table, &rows).await? {
                let typed = kinds
                    .iter()
                    .zip(row)
                    .map(|(kind, value)| kind.restore(value));
                stored.push(typed.collect());
            }
        }
        let mut plan = plan(table, &self.entries, &stored, unique);
        let merges = table.on_conflict != OnConflict::Refuse && !table.key.is_empty();
        if table.stamp.is_none() && merges && (look || !unique) {
            plan.updates.append(&mut plan.inserts);
        }
        if !plan.inserts.is_empty() {
            connection.insert(table, &plan.inserts).await?;
        }
        if !plan.updates.is_empty() {
            connection.upsert(table, &plan.updates).await?;
        }
        self.verdicts = plan.verdicts;
        Ok(())
    }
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
        let share = |(index, table)| Share {
            index,
            table: Arc::clone(table),
            description: Arc::default(),
            entries: Vec::new(),
            key_is_unique: false,
            key_is_unguarded: false,
            verdicts: Vec::new(),
        };
        let mut shares: Vec<_> = self.layout.tables().iter().enumerate().map(share).collect();
        let mut outcomes = vec![None; batch.len()];
        for (position, (record, row)) in
            batch.iter().zip(self.rows.encoded(batch).await).enumerate()
        {
            match row {
                Ok((table, row)) => shares[table].entries.push(Entry {
                    position,
                    row,
                    lacks_body: record.payload_presence().is_omitted(),
                }),
                Err(rejection) => outcomes[position] = Some(Outcome::Rejected(rejection)),
            }
        }
        shares.retain(|share| !share.entries.is_empty());
        let meters = self.options.meters.as_ref();
        let redelivered = batch.iter().any(|record| record.origin.is_redelivery());
        if !shares.is_empty()
            && let Err(error) = self.store(&mut shares, redelivered).await
        {
            let is_refused_key = error.fault == Fault::Conflict && batch.len() == 1;
            meters
                .filter(|_| is_refused_key)
                .inspect(|it| it.refused_key());
            return Err(error.into());
        }
        for share in shares {
            meters.inspect(|it| it.count(&share.verdicts, !share.table.updated().is_empty()));
            for (entry, verdict) in share.entries.iter().zip(share.verdicts) {
                outcomes[entry.position] = Some(match verdict {
                    Verdict::New | Verdict::Replaces => Outcome::Stored,
                    Verdict::Known => Outcome::Duplicate,
                    Verdict::Clash => Outcome::Retry(clash(&share.table, &batch[entry.position])),
                });
            }
        }
        Ok(outcomes.into_iter().flatten().collect())
    }

    fn table_of(&self, record: &Record) -> usize {
        self.layout.table_of(record)
    }

    fn foresee(&self, next: Vec<Arc<Record>>) {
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

    async fn examine(&self) -> Result<Examined, WriteError> {
        if let Some(file) = self
            .pool
            .database()
            .file_to_create()
            .filter(|file| !file.exists())
        {
            examine_directory(file.parent().unwrap_or(file), true)?;
            return Ok(Examined::WillCreate(
                format!("the file {}", file.display()).into(),
            ));
        }
        let mut lease = self.pool.lease().await?;
        let examined = self.examine_on(&mut *lease.connection).await;
        lease.end(false).await;
        Ok(examined.map_err(DbError::blaming_no_record)?)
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

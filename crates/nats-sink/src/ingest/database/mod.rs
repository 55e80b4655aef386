//! A load into a SQL database: the writer, and what comes before its first write and after its last.

mod gathered;
mod recreation;
mod table;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use nats_sink_model::record::{Reason, Record};
use nats_sink_model::sink::{Ending, Outcome, Parts, Sink, WriteError, async_trait};
use nats_sink_storage::sql::{
    Connection, DEFAULT_TIMEOUT, Database, DbError, Description, Dialect, Fault, SqlSink,
    WriterOptions, create_missing, with_deadlines,
};
use nats_sink_storage::staging::StagingTable;
use nats_sink_storage::table::fields::FieldType;
use parking_lot::Mutex;
use tokio::time::timeout;
use tracing::info;

use self::gathered::Gathered;
use self::recreation::is_recreated;
use self::table::Table;
use super::layout::Shape;
use super::part::Part;
use super::plan::Plan;
use super::target::{IsKept, Refusal, Target, first_of};
use super::{Ingest, Strategy};

const RELEASE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct DatabaseTarget {
    dialect: &'static dyn Dialect,
    shape: Shape,
    target: Table,
    staging: Option<StagingTable>,
    /// The staging table is filled without its key, and given that before the swap.
    adds_key: bool,
    /// The table's rows do not say which messages they came from, but are older than the stream.
    replaces_older_stream: AtomicBool,
    writer: SqlSink,
    /// For a batch of which no row can be in the table, where looking would cost a scan.
    blind_writer: Option<SqlSink>,
    /// A write that failed may have committed all the same, so from then on we look.
    has_failed: AtomicBool,
    evolves_schema: bool,
    is_prepared: AtomicBool,
    /// When the stream was made, as of the last batch that was compared with the table.
    checked_stream: Mutex<Option<i64>>,
    has_committed: AtomicBool,
    has_swapped: AtomicBool,
    refusal: Refusal,
}

impl DatabaseTarget {
    pub fn new(
        ingest: &Ingest,
        plan: &Plan,
        database: Arc<dyn Database>,
        dialect: &'static dyn Dialect,
        refusal: Refusal,
    ) -> Self {
        let database = with_deadlines(database, DEFAULT_TIMEOUT);
        let shape = plan.shape.clone();
        let staging = (plan.strategy == Strategy::Replace).then(|| StagingTable::new(&plan.table));
        let written = staging.as_ref().map_or(&plan.table, |it| &it.name);
        // Rows that share a key are then of one message, so it does not matter which stays.
        let may_be_blind = staging.is_some() && shape.is_keyed_by_place();
        let keyed = shape.projection(written, &shape.key);
        let adds_key = may_be_blind && !dialect.add_key(&keyed.tables()[0], false).is_empty();
        let writer = |key: &[Part]| {
            let projection = shape.projection(written, key);
            let options = WriterOptions {
                wraps_nul: shape.wraps_nul,
                ..WriterOptions::default()
            };
            SqlSink::new(database.clone(), projection, options)
        };
        let mut key = shape.key.clone();
        if dialect.is_columnar()
            && key == [Part::StreamingId]
            && shape.intact(Part::Order).is_some()
        {
            // The id implies it, and the database skips the blocks that are outside a batch's range.
            key.push(Part::Order);
        }
        Self {
            writer: writer(if adds_key { &[] } else { &key }),
            blind_writer: (may_be_blind && dialect.is_columnar()).then(|| writer(&[])),
            adds_key,
            dialect,
            target: Table {
                database,
                name: plan.table.clone(),
                shape: shape.clone(),
            },
            shape,
            replaces_older_stream: AtomicBool::new(false),
            staging,
            has_failed: AtomicBool::new(false),
            evolves_schema: ingest.evolves_schema,
            is_prepared: AtomicBool::new(false),
            checked_stream: Mutex::default(),
            has_committed: AtomicBool::new(false),
            has_swapped: AtomicBool::new(false),
            refusal,
        }
    }

    fn check_columns(&self, found: &Description) -> Result<(), Reason> {
        for wanted in &self.shape.columns {
            let (table, column) = (&self.target.name, &wanted.column);
            let conversion = self.dialect.convert_to_json(table, &column.name);
            let conversion = conversion.filter(|_| column.kind == FieldType::Json);
            let problem = match (found.column(&column.name), wanted.part) {
                (None, None | Some(Part::LoadedAt)) if self.evolves_schema => continue,
                (None, None) => "is missing, and --schema-contract forbids adding it".into(),
                (None, Some(Part::LoadedAt)) => "is missing, and --schema-contract forbids adding it. Give --no-load-timestamp".into(),
                (None, _) => "is missing. Runs with and without --stream lay out their tables differently; name another --dest-table".into(),
                (Some(stored), _) if column.is_field() && stored.holds == Some(FieldType::Json) && column.kind != FieldType::Json => format!(
                    "is JSON, and --mask or --columns makes it {}. Name another --dest-table",
                    column.kind
                ),
                (Some(stored), _) => match conversion {
                    Some(statement) if stored.holds != Some(FieldType::Json) => format!(
                        "is {}, not JSON. Name another --dest-table, or run: {statement}",
                        stored.type_name
                    ),
                    _ => continue,
                },
            };
            return Err(
                format!("the column {} of the table {table} {problem}", column.name).into(),
            );
        }
        Ok(())
    }

    /// Makes the table, or the column that an older one lacks.
    async fn create(&self, connection: &mut dyn Connection) -> Result<(), DbError> {
        let key = if self.dialect.is_columnar() || self.adds_key {
            &[]
        } else {
            self.shape.key.as_slice()
        };
        let name = self
            .staging
            .as_ref()
            .map_or(&self.target.name, |it| &it.name);
        let found = connection.describe(name).await?;
        if found.is_none() && !self.shape.is_streaming() && self.has_committed.load(Relaxed) {
            return Err(DbError::misconfigured(self.refusal.give(format_args!(
                "the table {} or its file was deleted, with the rows that this run had loaded",
                self.target.name
            ))));
        }
        let projection = self.shape.projection(name, key);
        create_missing(connection, &projection.tables()[0], found.as_ref()).await?;
        Ok(())
    }

    /// A stream that was made anew repeats its ids, and must not overwrite the older rows.
    async fn check_stream(
        &self,
        connection: &mut dyn Connection,
        batch: &[Arc<Record>],
    ) -> Result<(), DbError> {
        let (shape, table) = (&self.shape, &self.target.name);
        if batch.is_empty() || !shape.is_keyed_by_place() {
            return Ok(());
        }
        if self.staging.is_some() {
            // Rows that name their messages are compared one by one, before the swap.
            if shape.intact(Part::Nats).is_none()
                && self.target.has_id_and_load_time(connection).await?
            {
                let is_older = is_recreated(connection, shape, table, batch).await?;
                self.replaces_older_stream.fetch_or(is_older, Relaxed);
            }
            return Ok(());
        }
        if !is_recreated(connection, shape, table, batch).await? {
            return Ok(());
        }
        let reason = self.refusal.of_recreated(table, &batch[0].origin.stream);
        Err(DbError::misconfigured(reason))
    }

    async fn prepare(&self, batch: &[Arc<Record>]) -> Result<(), DbError> {
        let mut connection = self.target.database.connect().await?;
        let mut result = self.create(&mut *connection).await;
        if result.is_ok() {
            result = self.check_stream(&mut *connection, batch).await;
        }
        connection.close().await;
        result.map_err(DbError::blaming_no_record)
    }

    /// Makes the table ready. Of a batch whose rows name their messages, the earliest will do.
    async fn writer_for(
        &self,
        batch: &[Arc<Record>],
        has_redelivery: bool,
    ) -> Result<&SqlSink, DbError> {
        let created = first_of(batch).and_then(|first| first.stream_created_ns);
        let is_same_stream = *self.checked_stream.lock() == created;
        // Rows that do not name their messages can be found only by the ids of each batch.
        let needs_ids_sought = self.shape.is_keyed_by_place() && !self.shape.names_messages();
        if !self.is_prepared.load(Relaxed) || !is_same_stream || needs_ids_sought {
            self.target
                .database
                .stay_open(!self.shape.is_streaming())
                .await;
            self.prepare(batch).await?;
            self.is_prepared.store(true, Relaxed);
            *self.checked_stream.lock() = created;
        }
        let may_be_blind = !self.has_failed.load(Relaxed) && !has_redelivery;
        let blind = self.blind_writer.as_ref().filter(|_| may_be_blind);
        Ok(blind.unwrap_or(&self.writer))
    }

    fn noting_failure<T>(&self, written: Result<T, WriteError>) -> Result<T, WriteError> {
        self.has_failed.fetch_or(written.is_err(), Relaxed);
        // Someone may have dropped the table. A second staging table would lack the first's rows.
        if matches!(written, Err(WriteError::Misconfigured(_))) && self.staging.is_none() {
            self.is_prepared.store(false, Relaxed);
        }
        written
    }

    /// For a shape that [needs only rows](Shape::needs_only_rows).
    pub async fn gather(&self, parts: &mut dyn Parts) -> Gathered {
        Gathered::from(parts, &self.writer).await
    }

    pub async fn write_gathered(&self, mut gathered: Gathered) -> Result<Vec<Outcome>, WriteError> {
        if gathered.rows.is_empty() {
            return Ok(gathered.outcomes);
        }
        let writer = self
            .writer_for(gathered.earliest.as_slice(), gathered.has_redelivery)
            .await?;
        if !self.shape.key.is_empty() {
            gathered.drop_repeats();
        }
        let load_time = self.shape.position_of(Part::LoadedAt);
        if let Some(position) = load_time.filter(|_| self.shape.is_streaming()) {
            gathered.stamp(position);
        }
        self.noting_failure(writer.put_distinct(&gathered.rows).await)?;
        self.has_committed.store(true, Relaxed);
        Ok(gathered.outcomes)
    }

    /// Gives the staging table its key if it lacks that, and swaps it in.
    async fn swap(&self, staging: &StagingTable, has_repeats: bool) -> Result<(), DbError> {
        let mut connection = self.target.database.connect().await?;
        let transaction = async {
            connection.begin().await?;
            if self.adds_key {
                let keyed = self.shape.projection(&staging.name, &self.shape.key);
                for statement in self.dialect.add_key(&keyed.tables()[0], has_repeats) {
                    // Only a query may take as long as the server is at work on it.
                    connection.rows(&statement, &[]).await?;
                }
            }
            for statement in self.dialect.swap_tables(&staging.name, &self.target.name) {
                connection.execute(&statement).await?;
            }
            connection.commit().await
        };
        let result = transaction.await;
        connection.close().await;
        result
    }
}

#[async_trait]
impl Target for DatabaseTarget {
    async fn inspect(&self) -> Result<(), Reason> {
        let mut connection = self.target.connect().await?;
        let found = connection.describe(&self.target.name).await;
        connection.close().await;
        if self.staging.is_none()
            && let Some(found) = found.map_err(|error| error.reason)?
        {
            self.check_columns(&found)?;
        }
        if self.shape.is_streaming() {
            self.prepare(&[]).await.map_err(|error| error.reason)?;
            self.check().await.map_err(Reason::new)?;
        }
        Ok(())
    }

    async fn has_rows(&self) -> Result<bool, Reason> {
        self.target.has_rows().await
    }

    async fn has_delivery(
        &self,
        names: (&str, &str),
        number: u64,
        least_sequence: u64,
    ) -> Result<bool, Reason> {
        self.target
            .has_delivery(names, number, least_sequence)
            .await
    }

    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let has_redelivery = batch.iter().any(|it| it.origin.is_redelivery());
        let writer = self.writer_for(batch, has_redelivery).await?;
        let outcomes = self.noting_failure(writer.write(batch).await)?;
        let is_committed = |it: &Outcome| matches!(it, Outcome::Stored | Outcome::Duplicate);
        self.has_committed
            .fetch_or(outcomes.iter().any(is_committed), Relaxed);
        Ok(outcomes)
    }

    async fn check(&self) -> Result<(), WriteError> {
        // It is repeated while the run is idle, and must not take a file from its readers.
        if self.target.database.keeps_connections() {
            self.writer.check().await
        } else {
            Ok(())
        }
    }

    async fn stop_writing(&self, ending: Ending) -> Result<(), WriteError> {
        self.writer.close(ending).await
    }

    async fn would_lose_rows(&self, is_kept: &IsKept<'_>) -> Result<bool, Reason> {
        match &self.staging {
            Some(_) if self.replaces_older_stream.load(Relaxed) => Ok(true),
            Some(staging) => self.target.has_rows_beyond(&staging.name, is_kept).await,
            None => Ok(false),
        }
    }

    async fn finish(&self) -> Result<(), Reason> {
        if let Some(staging) = &self.staging {
            let mut swapped = self.swap(staging, false).await;
            // A message that came again, or a commit whose answer was lost, has made a second row.
            if self.adds_key
                && let Err(error) = &swapped
                && error.fault == Fault::Misconfigured
            {
                info!("looking for repeated rows, after: {error}");
                swapped = self.swap(staging, true).await;
            }
            swapped.map_err(|error| error.reason)?;
            self.has_swapped.store(true, Relaxed);
        }
        Ok(())
    }

    async fn release(&self) {
        let database = &self.target.database;
        match &self.staging {
            Some(staging) if self.has_swapped.load(Relaxed) => staging.drop_older(database).await,
            Some(staging) if self.is_prepared.load(Relaxed) => staging.discard(database).await,
            _ => {}
        }
        // A write may hang in a file that a finite run has kept open.
        let released = database.stay_open(false);
        drop(timeout(RELEASE_TIMEOUT, released).await);
    }
}

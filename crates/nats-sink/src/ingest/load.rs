//! The sink of a load: the SQL writer, and what comes before its first write and after its last.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nats_sink_model::record::{Origin, Reason, Record};
use nats_sink_model::sink::{Ending, Gather, Outcome, Sink, SinkProfile, WriteError, async_trait};
use nats_sink_storage::sql::{
    Connection, DEFAULT_TIMEOUT, Database, DbError, Description, Dialect, Fault, SqlSink,
    WriterOptions, create_missing, with_deadlines,
};
use nats_sink_storage::table::TableName;
use nats_sink_storage::table::fields::FieldType;
use tokio::sync::SetOnce;
use tokio::time::timeout;
use tracing::warn;

use super::durable::Durable;
use super::layout::Shape;
use super::part::Part;
use super::plan::Plan;
use super::recreation::is_recreated;
use super::table::{Provenance, Table};
use super::{Ingest, OnProgress, Strategy, staging};

const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(10);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Load {
    dialect: &'static dyn Dialect,
    shape: Shape,
    pub target: Table,
    /// What a replace fills.
    staging: Option<TableName>,
    /// The table's rows do not say which messages they came from, but are older than the stream.
    replaces_older_stream: AtomicBool,
    writer: SqlSink,
    /// For a batch of which no row can be in the table, where looking would cost a scan.
    blind_writer: Option<SqlSink>,
    /// A write that failed may have committed all the same, so from then on we look.
    has_failed: AtomicBool,
    flush: Gather,
    evolves_schema: bool,
    is_prepared: AtomicBool,
    committed: AtomicU64,
    /// The committed messages, less those that the table had and kept.
    written: AtomicU64,
    durable: OnceLock<Durable>,
    on_progress: OnProgress,
    refusal: SetOnce<Reason>,
}

impl Load {
    pub fn new(ingest: &Ingest, plan: &Plan, database: Arc<dyn Database>) -> Self {
        let database = with_deadlines(database, DEFAULT_TIMEOUT);
        let (dialect, shape) = (ingest.destination.dialect(), plan.shape.clone());
        let staging = (plan.strategy == Strategy::Replace).then(|| staging::new_table(&plan.table));
        let writer = |key: &[Part]| {
            let projection = shape.projection(staging.as_ref().unwrap_or(&plan.table), key);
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
        let may_be_blind = dialect.is_columnar() && staging.is_some() && shape.is_keyed_by_place();
        Self {
            writer: writer(&key),
            blind_writer: may_be_blind.then(|| writer(&[])),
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
            flush: plan.flush,
            evolves_schema: ingest.evolves_schema,
            is_prepared: AtomicBool::new(false),
            committed: AtomicU64::new(0),
            written: AtomicU64::new(0),
            durable: OnceLock::new(),
            on_progress: ingest.on_progress.clone(),
            refusal: SetOnce::new(),
        }
    }

    /// From now on, nothing is written once another run has taken this durable.
    pub fn feed_from(&self, durable: Durable) {
        self.durable.get_or_init(|| durable);
    }

    /// How many messages are committed, and how many of those changed the table.
    pub fn counts(&self) -> (u64, u64) {
        (self.committed.load(Relaxed), self.written.load(Relaxed))
    }

    /// Whether the swap would delete a row whose message `is_kept` does not vouch for.
    pub async fn would_lose_rows(
        &self,
        is_kept: impl Fn(&Provenance) -> bool + Send + Sync,
    ) -> Result<bool, Reason> {
        match &self.staging {
            Some(_) if self.replaces_older_stream.load(Relaxed) => Ok(true),
            Some(staging) if self.committed.load(Relaxed) > 0 => {
                self.target.has_rows_beyond(staging, is_kept).await
            }
            _ => Ok(false),
        }
    }

    /// Fails if the database cannot be reached, or has a table that this load cannot continue.
    pub async fn inspect(&self) -> Result<(), Reason> {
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
        let key = if self.dialect.is_columnar() {
            &[]
        } else {
            self.shape.key.as_slice()
        };
        let name = self.staging.as_ref().unwrap_or(&self.target.name);
        let found = connection.describe(name).await?;
        if found.is_none() && !self.shape.is_streaming() && self.committed.load(Relaxed) > 0 {
            return Err(self.refuse(format_args!(
                "the table {} or its file was deleted, with the rows that this run had loaded",
                self.target.name
            )));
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
                self.replaces_older_stream.store(is_older, Relaxed);
            }
            return Ok(());
        }
        if !is_recreated(connection, shape, table, batch).await? {
            return Ok(());
        }
        Err(self.refuse(format_args!(
            "the table {table} holds older messages under the ids of stream \"{}\", so the stream \
             was re-created. Nothing is overwritten: name another --dest-table",
            batch[0].origin.stream
        )))
    }

    /// Ends the run, as well as the write.
    fn refuse(&self, problem: impl std::fmt::Display) -> DbError {
        let error = DbError::new(Fault::Misconfigured, problem);
        drop(self.refusal.set(error.reason.clone()));
        error
    }

    async fn prepare(&self, first_batch: &[Arc<Record>]) -> Result<(), DbError> {
        let mut connection = self.target.database.connect().await?;
        let mut result = self.create(&mut *connection).await;
        if result.is_ok() {
            result = self.check_stream(&mut *connection, first_batch).await;
        }
        connection.close().await;
        result.map_err(DbError::blaming_no_record)
    }

    /// Why the run must end, if it must.
    pub fn refusal(&self) -> Option<Reason> {
        self.refusal.get().cloned()
    }

    pub async fn refused(&self) {
        self.refusal.wait().await;
    }

    /// Ends a finite run that has read everything.
    pub async fn finish(&self) -> Result<(), Reason> {
        let target = &self.target.name;
        if self.committed.load(Relaxed) == 0 {
            warn!("there was no message to load, so the table {target} is left as it was");
            return Ok(());
        }
        let Some(staging) = &self.staging else {
            return Ok(());
        };
        let swapped = self.run(self.dialect.swap_tables(staging, target)).await;
        swapped.map_err(|error| format!("cannot replace the table {target}: {error}").into())
    }

    /// Removes what earlier replaces left, once this one has made them pointless.
    pub async fn sweep(&self) {
        let has_swapped = self.committed.load(Relaxed) > 0;
        let Some(staging) = self.staging.as_ref().filter(|_| has_swapped) else {
            return;
        };
        let swept = async {
            let mut connection = self.target.database.connect().await?;
            let dropped = staging::drop_older(&mut *connection, &self.target.name, staging).await;
            connection.close().await;
            dropped
        };
        if let Ok(Err(error)) = timeout(CLEAN_UP_TIMEOUT, swept).await {
            warn!("cannot drop the staging tables of earlier runs: {error}");
        }
    }

    /// Lets go of a file that a finite run has kept open, unless a write hangs in it.
    pub async fn release(&self) {
        let released = self.target.database.stay_open(false);
        drop(timeout(RELEASE_TIMEOUT, released).await);
    }

    /// Removes what a replace has filled so far.
    pub async fn abandon(&self) {
        let is_made = self.is_prepared.load(Relaxed);
        let Some(staging) = self.staging.as_ref().filter(|_| is_made) else {
            return;
        };
        let statement = format!("DROP TABLE IF EXISTS {}", self.dialect.table_name(staging));
        let dropped = timeout(CLEAN_UP_TIMEOUT, self.run(vec![statement])).await;
        if !matches!(dropped, Ok(Ok(()))) {
            warn!("the table {staging} is left behind, and can be dropped");
        }
    }

    async fn run(&self, statements: Vec<String>) -> Result<(), DbError> {
        let mut connection = self.target.database.connect().await?;
        let transaction = async {
            connection.begin().await?;
            for statement in statements {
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
impl Sink for Load {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let origins = || batch.iter().map(|record| &record.origin);
        if let Some(durable) = self.durable.get() {
            let checked = durable.check_still_ours().await;
            checked.map_err(|problem| self.refuse(problem))?;
        }
        if !self.is_prepared.load(Relaxed) {
            self.target
                .database
                .stay_open(!self.shape.is_streaming())
                .await;
            self.prepare(batch).await?;
            self.is_prepared.store(true, Relaxed);
        }
        let blind = self
            .blind_writer
            .as_ref()
            .filter(|_| !self.has_failed.load(Relaxed) && !origins().any(Origin::is_redelivery));
        let outcomes = blind.unwrap_or(&self.writer).write(batch).await;
        self.has_failed.fetch_or(outcomes.is_err(), Relaxed);
        // Someone may have dropped the table. A second staging table would lack the first's rows.
        if matches!(outcomes, Err(WriteError::Misconfigured(_))) && self.staging.is_none() {
            self.is_prepared.store(false, Relaxed);
        }
        let outcomes = outcomes?;
        let count = |wanted| outcomes.iter().filter(|it| **it == wanted).count() as u64;
        let (written, known) = (count(Outcome::Stored), count(Outcome::Duplicate));
        self.written.fetch_add(written, Relaxed);
        let committed = self.committed.fetch_add(written + known, Relaxed) + written + known;
        if self.shape.is_streaming() {
            (self.on_progress)(committed, None);
        }
        Ok(outcomes)
    }

    fn table_of(&self, record: &Record) -> usize {
        self.writer.table_of(record)
    }

    async fn check(&self) -> Result<(), WriteError> {
        // It is repeated while the run is idle, and must not take a file from its readers.
        if self.target.database.keeps_connections() {
            self.writer.check().await
        } else {
            Ok(())
        }
    }

    async fn close(&self, ending: Ending) -> Result<(), WriteError> {
        self.writer.close(ending).await
    }

    fn profile(&self) -> SinkProfile {
        SinkProfile {
            order_free: false,
            gather: Some(self.flush),
        }
    }
}

//! The writes and reads of one load.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use nats_sink_model::record::{ErrorType, Reason, Record, Rejection, Timestamp};
use nats_sink_model::sink::{Outcome, WriteError};
use nats_sink_storage::sql::{DEFAULT_TIMEOUT, DbError, Description, Dialect, join};
use nats_sink_storage::staging::{Catalog, StagingTable};
use nats_sink_storage::table::{Identifier, OwnedRows, Table, TableName};
use nats_sink_storage::table_store::{EachStoredRow, LoadMode, Scan, StoreTable, TableLoad};
use tokio::sync::OnceCell;
use tracing::warn;

use super::layout::{self, table_of};
use super::uri::Uri;
use crate::clickhouse::client::{Client, Insert};
use crate::clickhouse::dialect::{ClickhouseDialect, literal};
use crate::clickhouse::engine::Engine;
use crate::clickhouse::errors::Holds;
use crate::clickhouse::lookup::type_at;
use crate::clickhouse::types::Type;
use crate::clickhouse::{catalog, row_binary};

const INSERT_TIMEOUT: Duration = Duration::from_secs(600);
const WHOLE_TABLE_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Load {
    uri: Uri,
    load: TableLoad,
    client: OnceCell<Client>,
    /// With its database.
    target: TableName,
    staging: Option<StagingTable>,
    /// The table has been written to, so if it is missing it was dropped with its rows.
    has_begun: AtomicBool,
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, DbError>>,
) -> Result<T, DbError> {
    let late = |_| {
        Err(DbError::unavailable(format_args!(
            "ClickHouse gave no answer in {limit:?}"
        )))
    };
    tokio::time::timeout(limit, call).await.unwrap_or_else(late)
}

fn quoted(table: &TableName) -> String {
    ClickhouseDialect.table_name(table)
}

impl Load {
    pub fn new(uri: Uri, load: TableLoad) -> Self {
        let mut target = table_of(&load).name.clone();
        target
            .schema
            .get_or_insert_with(|| Identifier::new(&uri.database));
        Self {
            staging: (load.mode == LoadMode::Replace).then(|| StagingTable::new(&target)),
            target,
            uri,
            load,
            client: OnceCell::new(),
            has_begun: AtomicBool::new(false),
        }
    }

    fn table(&self) -> &Table {
        table_of(&self.load)
    }

    fn written(&self) -> &TableName {
        self.staging.as_ref().map_or(&self.target, |it| &it.name)
    }

    fn database(&self) -> &str {
        self.target.schema.as_ref().map_or("", Identifier::as_str)
    }

    async fn client(&self) -> Result<&Client, DbError> {
        let connect = async || {
            let options = self.uri.client_options().map_err(DbError::misconfigured)?;
            Client::connect(&options).await
        };
        self.client.get_or_try_init(connect).await
    }

    async fn execute(&self, statement: &str) -> Result<(), DbError> {
        within(DEFAULT_TIMEOUT, self.client().await?.execute(statement)).await
    }

    async fn describe(&self, table: &TableName) -> Result<Option<Description>, DbError> {
        within(
            DEFAULT_TIMEOUT,
            catalog::describe(self.client().await?, table),
        )
        .await
    }

    fn unfit(&self, problem: &str) -> DbError {
        DbError::misconfigured(format_args!("the table {} {problem}", self.target))
    }

    fn changes(&self, found: &Description) -> Result<Vec<String>, DbError> {
        let changes = layout::changes(&self.uri, &self.load, self.written(), found);
        changes.map_err(|problem| self.unfit(&problem))
    }

    /// The table that is written, once it exists and is fit for the rows.
    async fn prepare(&self) -> Result<Description, DbError> {
        let statements = match self.describe(self.written()).await? {
            Some(found) => match self.changes(&found)? {
                none if none.is_empty() => return Ok(found),
                changes => changes,
            },
            None if self.has_begun.load(Relaxed) && !self.load.is_streaming => {
                return Err(self.unfit("was dropped, with the rows that this run had loaded"));
            }
            None => self.creation().await?,
        };
        for statement in statements {
            self.execute(&statement).await?;
        }
        let found = self.describe(self.written()).await?;
        found.ok_or_else(|| DbError::changed(self.table()))
    }

    /// `IF NOT EXISTS` would need the right to create a database that is there.
    async fn creation(&self) -> Result<Vec<String>, DbError> {
        let name = literal(self.database());
        let query = format!("SELECT name FROM system.databases WHERE name = {name}");
        let known = within(DEFAULT_TIMEOUT, self.client().await?.texts::<1>(&query)).await?;
        let missing = self.target.schema.as_ref().filter(|_| known.is_empty());
        let database = missing.and_then(|name| ClickhouseDialect.create_schema(name));
        let table = layout::create_table(&self.uri, self.table(), self.written());
        Ok(database.into_iter().chain([table]).collect())
    }

    /// Leaves `out` as it was if the record is rejected.
    fn encode(
        &self,
        types: &[Type],
        record: &Record,
        now: Timestamp,
        out: &mut Vec<u8>,
    ) -> Result<(), Rejection> {
        let (rows, start) = (
            OwnedRows::of(&*self.load.projection, record, now)?,
            out.len(),
        );
        for row in &rows.0 {
            for (at, (own, value)) in types.iter().zip(&*row.values).enumerate() {
                if let Err(problem) = row_binary::write(own, value, out) {
                    out.truncate(start);
                    let column = &self.table().columns[at].name;
                    let reason = format!("the column {column} cannot take {problem}");
                    return Err(Rejection::new(ErrorType::PermanentSink, reason));
                }
            }
        }
        Ok(())
    }

    async fn insert(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, DbError> {
        let found = self.prepare().await.map_err(DbError::blaming_no_record)?;
        self.has_begun.store(true, Relaxed);
        let (table, now, mut rows) = (self.table(), Timestamp::now(), Vec::new());
        let (mut names, mut types) = (Vec::new(), Vec::new());
        for (at, column) in table.columns.iter().enumerate() {
            names.push(ClickhouseDialect.quote(&found.real_name(&column.name)));
            types.push(type_at(table, &found, at)?);
        }
        let outcome = |record: &Arc<Record>| {
            let encoded = self.encode(&types, record, now, &mut rows);
            encoded.map_or_else(Outcome::Rejected, |()| Outcome::Stored)
        };
        let outcomes = batch.iter().map(outcome).collect();
        if rows.is_empty() {
            return Ok(outcomes);
        }
        let insert = Insert {
            table: &quoted(self.written()),
            clauses: &format!("({})", names.join(", ")),
            rows: &bytes::Bytes::from(rows),
            contents: &format!("{} messages", batch.len()),
            reach: Engine::of(&found).reach(true),
            // So the insert of a killed run has ended before we look for doubled keys.
            query_id: &format!("nats-sink:{}", self.written()),
        };
        within(INSERT_TIMEOUT, self.client().await?.insert(&insert)).await?;
        if self.load.is_streaming {
            self.merge(&found).await;
        }
        Ok(outcomes)
    }

    /// Leaves one row for each key, also for a query without `FINAL`. That rewrites the table, so it
    /// is done only if a key is doubled. The rows are safe if it fails.
    async fn merge(&self, found: &Description) {
        if self.table().key.is_empty() || !Engine::of(found).is_replacing() {
            return;
        }
        let name = quoted(self.written());
        let merged = async {
            let client = self.client().await?;
            let query = format!(
                "SELECT toString(count() - (SELECT count() FROM {name} FINAL)) FROM {name}"
            );
            if client.texts::<1>(&query).await? != [["0"]] {
                client
                    .execute(&format!("OPTIMIZE TABLE {name} FINAL"))
                    .await?;
            }
            Ok(())
        };
        if let Err(error) = within(WHOLE_TABLE_TIMEOUT, merged).await {
            let table = &self.target;
            warn!("until the server merges the table {table}, read it with FINAL: {error}");
        }
    }

    async fn read(&self, scan: Scan, each: &mut EachStoredRow<'_>) -> Result<(), DbError> {
        let Some(found) = self.describe(&self.target).await? else {
            return Ok(());
        };
        let stored = |at: usize| found.column(&self.table().columns[at].name);
        let select = |at: &usize| match stored(*at) {
            Some(column) => ClickhouseDialect.select(column),
            None => "CAST(NULL AS Nullable(String))".into(),
        };
        let columns = join(&scan.columns, ", ", select);
        let mut statement = format!("SELECT {columns} FROM {}", quoted(&self.target));
        if let Some((Some(column), least)) = scan.at_least.map(|(at, least)| (stored(at), least)) {
            let column = ClickhouseDialect.quote(&Identifier::new(&column.name));
            statement += &format!(" WHERE {column} >= {least}");
        }
        let query = self
            .client()
            .await?
            .select(&statement, Engine::of(&found).reach(true));
        within(
            WHOLE_TABLE_TIMEOUT,
            Client::read(query, Holds::Values, each),
        )
        .await
    }

    async fn complete(&self) -> Result<(), DbError> {
        self.merge(&self.prepare().await?).await;
        let Some(staging) = &self.staging else {
            return Ok(());
        };
        let (new, old) = (quoted(&staging.name), quoted(&self.target));
        let swap = match self.describe(&self.target).await? {
            Some(_) => format!("EXCHANGE TABLES {new} AND {old}"),
            None => format!("RENAME TABLE {new} TO {old}"),
        };
        let attempt = format!("cannot replace the table {}", self.target);
        self.execute(&swap)
            .await
            .map_err(|it| it.context(attempt))?;
        staging.drop_older(self).await;
        Ok(())
    }
}

#[async_trait]
impl Catalog for Load {
    async fn tables_named(&self, _: &str) -> Result<Vec<String>, DbError> {
        let database = literal(self.database());
        let query = format!("SELECT name FROM system.tables WHERE database = {database}");
        let rows = self.client().await?.texts(&query).await?;
        Ok(rows.into_iter().map(|[name]| name).collect())
    }

    async fn drop_table(&self, table: &TableName) -> Result<(), DbError> {
        self.execute(&format!("DROP TABLE IF EXISTS {}", quoted(table)))
            .await
    }
}

#[async_trait]
impl StoreTable for Load {
    async fn inspect(&self) -> Result<(), Reason> {
        let inspected = async {
            match self.describe(&self.target).await? {
                _ if self.load.is_streaming => self.prepare().await.map(drop),
                Some(found) if self.staging.is_some() => {
                    layout::replace_obstacle(&self.uri, &found)
                        .map_or(Ok(()), |problem| Err(self.unfit(&problem)))
                }
                Some(found) => self.changes(&found).map(drop),
                None => Ok(()),
            }
        };
        inspected.await.map_err(|error| error.reason)
    }

    async fn scan(&self, scan: Scan, each: &mut EachStoredRow<'_>) -> Result<(), Reason> {
        self.read(scan, each).await.map_err(|error| error.reason)
    }

    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        Ok(self.insert(batch).await?)
    }

    async fn finish(&self) -> Result<(), Reason> {
        self.complete().await.map_err(|error| error.reason)
    }

    /// After an exchange, the staging table has the old rows.
    async fn close(&self) {
        if let Some(staging) = &self.staging
            && self.has_begun.load(Relaxed)
        {
            staging.discard(self).await;
        }
    }
}

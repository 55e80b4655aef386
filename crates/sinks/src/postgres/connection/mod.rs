//! A connection to PostgreSQL, through tokio-postgres.
//!
//! A pooler may run each transaction in another session, which other clients have used. So nothing
//! here outlives a transaction: statements have no names, and settings are `LOCAL`. That rules out
//! `COPY`, which the driver starts only from a named statement.

mod blame;
mod catalog;
mod changes;
mod pipelining;
mod shape;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use nats_sink_model::sink::async_trait;
use nats_sink_storage::sql::{
    Connection, DbError, Description, Dialect, EachRow, SessionId, confirm_stored, refused_stamps,
    write_stamps_now,
};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{OnConflict, Row, Table, TableName};
use tokio::task::JoinHandle;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error};

use self::pipelining::{Prelude, Stamps, Statement};
use self::shape::{Arrays, Shape};
use super::dialect::PostgresDialect;
use super::errors::of_query;
use super::wire::{Incoming, Outgoing, type_of};

/// At a stricter level, a statement that has waited for a lock would see the old definition. The
/// styles are those in which we read arrays and intervals.
const BEGIN: &str = "BEGIN ISOLATION LEVEL read committed; SET LOCAL search_path TO DEFAULT; \
    SET LOCAL DateStyle TO ISO; SET LOCAL IntervalStyle TO postgres; SET LOCAL bytea_output TO hex";
/// With `synchronous_commit` off, the server reports a commit before it is durable; any other value
/// is pinned against a reload. The timeout frees the locks of a worker that has vanished.
const WRITE_SETTINGS: &str = "SELECT set_config('synchronous_commit', \
    coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true), \
    set_config('idle_in_transaction_session_timeout', \
    coalesce(nullif(current_setting('idle_in_transaction_session_timeout'), '0'), '1min'), true)";

const IS_AT_WORK: &str = "SELECT true FROM pg_stat_activity WHERE starts_with(query, $1) \
    AND state = 'active' AND coalesce(wait_event_type, '') NOT IN ('Lock', 'Client')";
/// An idle session holds no lock, and may be a pooler's.
const END_SESSION: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
    WHERE starts_with(query, $1) AND state <> 'idle'";

const FAREWELL_WAIT: Duration = Duration::from_millis(100);

/// Starts each statement, so that another connection finds its session even behind a pooler.
fn tag(session: SessionId) -> String {
    format!("/* nats-sink {session:x} */ ")
}

/// The task that serves a client. It would wait for ever for the answer to a call that was given up.
pub(super) struct Socket(pub JoinHandle<Result<(), Error>>);

impl Drop for Socket {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(super) struct PostgresConnection {
    client: Client,
    socket: Socket,
    session: SessionId,
    is_in_transaction: bool,
    prelude: Prelude,
    shapes: HashMap<TableName, Arc<Shape>>,
    /// The last table that this transaction wrote to, whose deferred constraints may fail it.
    written: Option<Arc<Table>>,
}

impl PostgresConnection {
    pub fn new(client: Client, socket: Socket) -> Self {
        Self {
            client,
            socket,
            session: fastrand::i64(0..),
            is_in_transaction: false,
            prelude: Prelude::default(),
            shapes: HashMap::new(),
            written: None,
        }
    }

    fn tagged(&self, statement: &str) -> String {
        tag(self.session) + statement
    }

    async fn run(&mut self, statements: &str) -> Result<Result<(), Error>, DbError> {
        let (prelude, text) = (std::mem::take(&mut self.prelude), self.tagged(statements));
        prelude.before(self, self.client.batch_execute(&text)).await
    }

    /// The driver looks up a result's type by a named statement unless the type is built in, so
    /// callers select text as [`Dialect::selected`] spells it.
    async fn select(
        &mut self,
        statement: &str,
        parameters: Vec<(&(dyn ToSql + Sync), Type)>,
        each: &mut EachRow<'_>,
    ) -> Result<Result<(), Error>, DbError> {
        let stands_alone = !self.is_in_transaction;
        if stands_alone {
            self.prelude.statements.push(BEGIN.into());
        }
        let (prelude, text) = (std::mem::take(&mut self.prelude), self.tagged(statement));
        let read = async {
            let mut rows = pin!(self.client.query_typed_raw(&text, parameters).await?);
            while let Some(row) = rows.try_next().await? {
                let values = (0..row.len()).map(|at| row.try_get(at).map(|Incoming(value)| value));
                if each(values.collect::<Result<_, _>>()?).is_break() {
                    break;
                }
            }
            Ok(())
        };
        let read = prelude.before(self, read).await?;
        if stands_alone {
            let ended = self.run("ROLLBACK").await?;
            return Ok(read.and(ended));
        }
        Ok(read)
    }

    async fn shape(&mut self, table: &Table) -> Result<Arc<Shape>, DbError> {
        if !self.shapes.contains_key(&table.name) {
            self.describe(&table.name).await?;
        }
        self.shapes
            .get(&table.name)
            .cloned()
            .ok_or_else(|| DbError::changed(table))
    }
}

#[async_trait]
impl Connection for PostgresConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        &PostgresDialect
    }

    async fn execute(&mut self, statement: &str) -> Result<(), DbError> {
        if self.is_in_transaction {
            return self.run(statement).await?.map_err(of_query);
        }
        // Statements that are sent as one share a transaction.
        let statements = format!("SET LOCAL search_path TO DEFAULT; {statement}");
        self.run(&statements).await?.map_err(of_query)
    }

    async fn query(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError> {
        let values: Vec<_> = parameters.iter().map(Outgoing).collect();
        let typed = values.iter().map(|it| (it as _, type_of(it.0)));
        self.select(statement, typed.collect(), each)
            .await?
            .map_err(of_query)
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError> {
        self.shapes.remove(table);
        let Some(shape) = self.read_catalog(table).await? else {
            return Ok(None);
        };
        let description = Description::clone(&shape.description);
        self.shapes.insert(table.clone(), Arc::new(shape));
        Ok(Some(description))
    }

    fn held(&self, table: &TableName) -> Option<Arc<Description>> {
        Some(Arc::clone(&self.shapes.get(table)?.description))
    }

    async fn hold_definition(
        &mut self,
        table: &Arc<Table>,
        known: &Arc<Description>,
    ) -> Result<(), DbError> {
        self.shapes.retain(|name, shape| {
            *name != table.name || shape.description.version == known.version
        });
        let shape = self.shape(table).await?;
        if shape.description.version != known.version {
            return Err(DbError::changed(table));
        }
        // The first takes a lock that keeps out `ALTER TABLE`.
        let name = PostgresDialect.table_name(&table.name);
        let lock = format!("SELECT FROM ONLY {name} LIMIT 0");
        let version = catalog::version_query(&name, &shape);
        self.prelude.statements.extend([lock, version]);
        self.prelude.versions.push((Arc::clone(table), shape));
        Ok(())
    }

    /// A trigger may drop a row in silence, or move it to a child of the table.
    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        let shape = self.shape(table).await?;
        let may_hide = shape.description.is_view && !table.key.is_empty();
        if self.load(&shape, table, rows, "").await? < rows.len() || may_hide {
            confirm_stored(self, table, rows).await
        } else {
            Ok(())
        }
    }

    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        let shape = self.shape(table).await?;
        let ending = changes::conflict_clause(&shape, table);
        let count = self.load(&shape, table, rows, &ending).await?;
        // Where a stored row is kept, it is not counted and may be of another message.
        if count == rows.len() || table.on_conflict == OnConflict::Keep {
            return Ok(());
        }
        if let Some(at) = changes::settable(&shape, table).1.first() {
            let problem = "another number than the row has, which no update can change";
            return Err(DbError::refused(
                problem,
                table,
                Some(&table.columns[*at].name),
            ));
        }
        confirm_stored(self, table, rows).await
    }

    async fn update(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        if self.edit(table, rows).await? == rows.len() {
            return Ok(());
        }
        Err(DbError::suspect(format_args!(
            "a trigger or a policy of {} kept a row as it was, or its identity column has another \
             number",
            table.name
        )))
    }

    async fn write_stamps(
        &mut self,
        side: &Arc<Table>,
        new: &[Row],
        changed: &[Row],
    ) -> Result<(), DbError> {
        let shape = self.shape(side).await?;
        if !shape.is_plain {
            return write_stamps_now(self, side, new, changed).await;
        }
        let positions = Vec::from_iter(0..side.columns.len());
        let merge = PostgresDialect.conflict_clause(side);
        for (rows, ending) in [(new, String::new()), (changed, merge)] {
            if !rows.is_empty() {
                let fitted = self.fitted(&shape, side, &positions, rows).await;
                let fitted = fitted.map_err(|error| refused_stamps(side, error))?;
                self.prelude.stamps.push(Stamps {
                    shape: Arc::clone(&shape),
                    table: Arc::clone(side),
                    rows: fitted.into_owned(),
                    ending,
                });
            }
        }
        Ok(())
    }

    async fn delete(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<usize, DbError> {
        let shape = self.shape(table).await?;
        let rows = self.fitted(&shape, table, &table.key, rows).await?;
        let arrays = Arrays::of(&shape, table, table.key.clone(), &rows)?;
        let text = format!("DELETE {}", arrays.rows_with_keys(table));
        // The nulls in the row of a delete are no evidence, because they are not written.
        self.change(&[Statement { text, arrays }], table, &[]).await
    }

    async fn find(
        &mut self,
        table: &Arc<Table>,
        columns: &[usize],
        rows: &[Row],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let shape = self.shape(table).await?;
        let rows = self.fitted(&shape, table, &table.key, rows).await?;
        let keys = Arrays::of(&shape, table, table.key.clone(), &rows)?;
        let mut list = Vec::new();
        for at in columns {
            list.push(PostgresDialect.select(shape.description.column_at(table, *at)?));
        }
        let among = keys.rows_with_keys(table);
        let mut query = format!("SELECT {} {among}", list.join(", "));
        if table.newest_wins() && !shape.description.is_view {
            // Workers that lock their rows in one order do not deadlock.
            let order = PostgresDialect.names(table, &table.key);
            let locking = format!("{query} ORDER BY {order}{}", PostgresDialect.lock_clause());
            if shape.is_secured {
                // It leaves out the rows that a policy lets us see but not change.
                self.look_up(&locking, &keys, table, &rows).await?;
            } else {
                query = locking;
            }
        }
        let found = self.look_up(&query, &keys, table, &rows).await?;
        shape.description.respelt(table, columns, found)
    }

    /// They name a column that is `GENERATED ALWAYS AS IDENTITY` only as a write does.
    fn probes(&self, table: &Table) -> Vec<String> {
        let mut table = table.clone();
        if let Some(shape) = self.shapes.get(&table.name) {
            table.on_conflict = OnConflict::Update(changes::settable(shape, &table).0);
        }
        let columns = format!("({}) ", PostgresDialect.all_names(&table));
        let insisting = format!("{columns}OVERRIDING SYSTEM VALUE ");
        let probes = PostgresDialect.probes(&table).into_iter();
        probes
            .map(|it| it.replacen(&columns, &insisting, 1))
            .collect()
    }

    async fn suspect_rows(
        &mut self,
        table: &Arc<Table>,
        rows: &[Row],
    ) -> Result<Vec<(usize, DbError)>, DbError> {
        for (at, row) in rows.iter().enumerate() {
            if let Some(cause) = self.misfit(table, row).await? {
                return Ok(vec![(at, cause)]);
            }
        }
        Ok(Vec::new())
    }

    async fn suspect_values(
        &mut self,
        table: &Arc<Table>,
        row: &Row,
    ) -> Result<Option<DbError>, DbError> {
        self.misfit(table, row).await
    }

    fn session(&self) -> Option<SessionId> {
        Some(self.session)
    }

    async fn is_at_work(&mut self, other: SessionId) -> Result<bool, DbError> {
        let found = self.rows(IS_AT_WORK, &[tag(other).into()]).await?;
        Ok(!found.is_empty())
    }

    async fn end_session(&mut self, other: SessionId) -> Result<(), DbError> {
        self.rows(END_SESSION, &[tag(other).into()]).await.map(drop)
    }

    async fn begin(&mut self) -> Result<(), DbError> {
        self.prelude.statements = vec![BEGIN.into(), WRITE_SETTINGS.into()];
        (self.is_in_transaction, self.written) = (true, None);
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), DbError> {
        // A check that is still to be sent must be answered before the commit is.
        if self.prelude.must_be_answered() {
            self.run("").await?.map_err(of_query)?;
        }
        let committed = self.run("COMMIT").await?;
        self.is_in_transaction = false;
        match (committed, self.written.take()) {
            (Err(error), Some(table)) => Err(self.blame(&error, &table, &[]).await),
            (committed, _) => committed.map_err(of_query),
        }
    }

    async fn rollback(&mut self) -> Result<(), DbError> {
        let unsent = std::mem::take(&mut self.prelude).statements;
        let has_begun = unsent.first().is_none_or(|first| first != BEGIN);
        if std::mem::take(&mut self.is_in_transaction) && has_begun {
            self.run("ROLLBACK").await?.map_err(of_query)?;
        }
        Ok(())
    }

    /// Once the client is gone, its task says farewell, which keeps the server's log quiet.
    async fn close(self: Box<Self>) {
        let Self {
            client, mut socket, ..
        } = *self;
        drop(client);
        drop(tokio::time::timeout(FAREWELL_WAIT, &mut socket.0).await);
    }
}

//! ClickHouse as the SQL writer sees it. A transaction is the rows that wait for its commit.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_storage::sql::{Connection, Database, DbError, Description, Dialect, EachRow};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Row, Table, TableName};

use super::client::{Client, ClientOptions, Insert};
use super::dialect::ClickhouseDialect;
use super::engine::Engine;
use super::errors::Holds;
use super::insert::Batch;
use super::settings::Reach;
use super::{catalog, lookup};

pub(super) struct Server(Arc<Shared>);

struct Shared {
    options: ClientOptions,
    /// Held during an insert, so that our own never meet on the server.
    turn: tokio::sync::Mutex<()>,
    /// The tables whose indexes have been looked at.
    advised: parking_lot::Mutex<HashSet<TableName>>,
}

impl Server {
    pub fn new(options: ClientOptions) -> Self {
        Self(Arc::new(Shared {
            options,
            turn: tokio::sync::Mutex::default(),
            advised: parking_lot::Mutex::default(),
        }))
    }
}

#[async_trait]
impl Database for Server {
    async fn connect(&self) -> Result<Box<dyn Connection>, DbError> {
        Ok(Box::new(Session {
            client: Client::connect(&self.0.options).await?,
            shared: Arc::clone(&self.0),
            held: HashMap::new(),
            batches: Vec::new(),
        }))
    }

    /// One write is prepared while another is inserted.
    fn max_connections(&self) -> usize {
        2
    }
}

struct Session {
    client: Client,
    shared: Arc<Shared>,
    held: HashMap<TableName, Arc<Description>>,
    batches: Vec<Batch>,
}

impl Session {
    fn reach(&self, found: &Description) -> Reach {
        Engine::of(found).reach(self.shared.options.waits_for_quorum)
    }

    /// Every worker, of any version, must give a table the same.
    fn query_id(&self, table: &TableName) -> String {
        let database = table.schema.as_ref().map(|it| it.as_str());
        let database = database.unwrap_or(&self.shared.options.database);
        format!("nats-sink:{database}.{}", table.name)
    }
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> &'static dyn Dialect {
        &ClickhouseDialect
    }

    async fn execute(&mut self, statement: &str) -> Result<(), DbError> {
        self.client.execute(statement).await
    }

    async fn query(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError> {
        let (mut query, mut holds) = (
            self.client.select(statement, Reach::default()),
            Holds::NoValues,
        );
        for (number, value) in (1..).zip(parameters) {
            query = query.param(&format!("p{number}"), value.to_text().unwrap_or_default());
            holds = Holds::Values;
        }
        Client::read(query, holds, each).await
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError> {
        catalog::describe(&self.client, table).await
    }

    /// Nothing can hold it, so it is compared just before each insert.
    async fn hold_definition(
        &mut self,
        table: &Arc<Table>,
        known: &Arc<Description>,
    ) -> Result<(), DbError> {
        if self.describe(&table.name).await?.as_ref() != Some(&**known) {
            return Err(DbError::changed(table));
        }
        self.held.insert(table.name.clone(), Arc::clone(known));
        let is_new = self.shared.advised.lock().insert(table.name.clone());
        if is_new {
            catalog::warn_if_unindexed(&self.client, table).await?;
        }
        Ok(())
    }

    fn held(&self, table: &TableName) -> Option<Arc<Description>> {
        self.held.get(table).cloned()
    }

    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        if rows.is_empty() {
            return Ok(());
        }
        let begun = self.batches.pop_if(|it| it.table.name == table.name);
        let mut batch = match begun {
            Some(batch) => batch,
            None => Batch::new(table, self.description(table).await?)?,
        };
        rows.iter().try_for_each(|row| batch.add(row))?;
        self.batches.push(batch);
        Ok(())
    }

    /// The engine replaces the older row.
    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.insert(table, rows).await
    }

    async fn delete(&mut self, table: &Arc<Table>, _: &[Row]) -> Result<usize, DbError> {
        let problem = format_args!("the sink only adds rows to {}", table.name);
        Err(DbError::misconfigured(problem))
    }

    async fn find(
        &mut self,
        table: &Arc<Table>,
        columns: &[usize],
        rows: &[Row],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let (dialect, description) = (self.dialect(), self.description(table).await?);
        let select = |at: &usize| Ok(dialect.select(description.column_at(table, *at)?));
        let selected: Vec<_> = columns.iter().map(select).collect::<Result<_, DbError>>()?;
        let statement = format!(
            "SELECT {} FROM {} WHERE {}",
            selected.join(", "),
            dialect.table_name(&table.name),
            lookup::rows_like(table, &description, rows)?
        );
        let mut found = Vec::new();
        let mut keep = |row| {
            found.push(row);
            ControlFlow::Continue(())
        };
        let query = self.client.select(&statement, self.reach(&description));
        Client::read(query, Holds::Values, &mut keep).await?;
        description.respelt(table, columns, found)
    }

    async fn suspect_rows(
        &mut self,
        table: &Arc<Table>,
        rows: &[Row],
    ) -> Result<Vec<(usize, DbError)>, DbError> {
        let mut trial = Batch::new(table, self.description(table).await?)?;
        let refusal = |(at, row)| Some((at, trial.add(row).err()?));
        Ok(rows.iter().enumerate().filter_map(refusal).collect())
    }

    async fn begin(&mut self) -> Result<(), DbError> {
        self.rollback().await
    }

    /// After an error any of the rows may be stored, and the next attempt adds the others.
    async fn commit(&mut self) -> Result<(), DbError> {
        self.held.clear();
        for batch in std::mem::take(&mut self.batches) {
            for part in batch.inserts()? {
                let insert = Insert {
                    table: &ClickhouseDialect.table_name(&batch.table.name),
                    clauses: &part.clauses,
                    rows: &part,
                    contents: &part.places().to_string(),
                    reach: self.reach(&batch.found),
                    query_id: &self.query_id(&batch.table.name),
                };
                let _turn = self.shared.turn.lock().await;
                self.client.insert(&insert).await?;
            }
        }
        Ok(())
    }

    async fn rollback(&mut self) -> Result<(), DbError> {
        self.held.clear();
        self.batches.clear();
        Ok(())
    }
}

//! Loads a batch through DuckDB's appender into a temporary table, and from there in one statement.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use nats_sink_model::sink::async_trait;
use nats_sink_storage::sql::{
    Blocking, Connection, DbError, Description, Dialect, EachRow, HeldFile, StoredColumn,
};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{Row, Table, TableName};
use tokio::sync::OwnedMutexGuard;

use super::binding::{Cell, Error, Instance};
use super::dialect::{BATCH, CATALOG, Duckdb, classify, held_by};
use super::row_checks;
use super::side_files::SideFiles;

/// Picks one table out of a list of the catalog, by the parameters that [`place`] gives.
const OF_TABLE: &str = "WHERE database_name = ? AND lower(schema_name) = lower(?) \
    AND lower(table_name) = lower(?)";

fn place(table: &TableName) -> [Value; 3] {
    let schema = table.schema.as_ref().map_or("main", |name| name.as_str());
    [CATALOG, schema, table.name.as_str()].map(Value::from)
}

pub(super) struct Session {
    /// Declared first, so that it is dropped before the file is closed.
    pub side_files: SideFiles,
    pub instance: Instance,
    pub held: HeldFile,
    /// Declared last, so that it is given up only once the file is closed.
    pub _turn: OwnedMutexGuard<()>,
}

impl Session {
    fn stage(&mut self, table: &Table, positions: &[usize], rows: &[Row]) -> Result<(), Error> {
        self.instance
            .execute(&Duckdb.create_batch(table, positions))?;
        let mut appender = self.instance.appender(BATCH)?;
        for row in rows {
            for at in positions {
                match &row[*at] {
                    Value::Null => appender.push(Cell::Null),
                    Value::Text(text) | Value::Json(text) => appender.push(Cell::Text(text)),
                    Value::Integer(number) => appender.push(Cell::Integer(*number)),
                    Value::Float(number) => appender.push(Cell::Float(*number)),
                    Value::Boolean(truth) => appender.push(Cell::Boolean(*truth)),
                    Value::Timestamp(time) => appender.push(Cell::EpochMicros(time.epoch_micros())),
                    Value::Decimal(number) => appender.push(Cell::Text(&number.to_string())),
                    Value::Date(date) => appender.push(Cell::Text(&date.to_string())),
                }?;
            }
            appender.end_row()?;
        }
        appender.finish()
    }
}

fn all(table: &Table) -> Vec<usize> {
    (0..table.columns.len()).collect()
}

fn typed(mut row: Vec<Option<String>>) -> Vec<Value> {
    let type_names = row.split_off(row.len() / 2);
    let value =
        |(cell, type_name): (_, Option<String>)| match type_name.as_deref().and_then(held_by) {
            None | Some(FieldType::Json) => Value::from(cell),
            Some(kind) => kind.restore(Value::from(cell)),
        };
    row.into_iter().zip(type_names).map(value).collect()
}

/// Where a session can wait for the next connection. DuckDB rewrites the last rows of a table at
/// each close, which takes twice as long as loading them.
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

async fn check_still_there(session: &Blocking<Session>) -> Result<(), DbError> {
    session.run(|open| open.held.check_still_there()).await
}

pub(super) struct DuckdbConnection {
    session: Blocking<Session>,
    kept: OwnedMutexGuard<KeptSession>,
    /// The tables that are known to be as described. No other program can change them now.
    held: HashMap<TableName, Arc<Description>>,
}

impl DuckdbConnection {
    pub fn new(session: Blocking<Session>, kept: OwnedMutexGuard<KeptSession>) -> Self {
        Self {
            session,
            kept,
            held: HashMap::new(),
        }
    }

    /// Leaves the session as good as new. Fails if an error has put its instance out of use.
    async fn tidy(&mut self) -> Result<(), DbError> {
        self.rollback().await?;
        // DuckDB caches every block that it has written, and a low limit makes it let them go.
        let statements = format!(
            "DROP TABLE IF EXISTS temp.{BATCH}; \
             SET VARIABLE usual = coalesce(getvariable('usual'), current_setting('memory_limit')); \
             SET memory_limit = '64MiB'; SET memory_limit = getvariable('usual')"
        );
        self.execute(&statements).await
    }

    /// The statement that would create the table.
    async fn definition(&mut self, table: &TableName) -> Result<String, DbError> {
        let query = format!("SELECT sql FROM duckdb_tables() {OF_TABLE}");
        let rows = self.rows(&query, &place(table)).await?;
        let statement = rows.first().and_then(|row| row[0].to_text());
        Ok(statement.unwrap_or_default())
    }

    fn has_collation(&self, table: &Table) -> bool {
        self.held
            .get(&table.name)
            .is_none_or(|it| it.version.contains(" COLLATE "))
    }

    /// Stages the columns of `rows` at these positions, and then runs `statement`, if there is one.
    async fn load(
        &self,
        table: &Arc<Table>,
        positions: Vec<usize>,
        rows: &[Row],
        statement: Option<String>,
    ) -> Result<(), DbError> {
        let (table, rows) = (table.clone(), rows.to_vec());
        let load = move |session: &mut Session| {
            let staged = session.stage(&table, &positions, &rows);
            let loaded =
                staged.and_then(|()| statement.map_or(Ok(()), |it| session.instance.execute(&it)));
            loaded.map_err(|error| classify(error, Some(&table)))
        };
        self.session.run(load).await
    }
}

#[async_trait]
impl Connection for DuckdbConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        &Duckdb
    }

    async fn execute(&mut self, statement: &str) -> Result<(), DbError> {
        let statement = statement.to_owned();
        let execute = move |session: &mut Session| {
            session.side_files.provide_log();
            let executed = session.instance.execute(&statement);
            executed.map_err(|error| classify(error, None))
        };
        self.session.run(execute).await
    }

    async fn query(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError> {
        let statement = statement.to_owned();
        let parameters: Vec<_> = parameters.iter().map(Value::to_text).collect();
        let query = move |session: &mut Session, each: &mut EachRow<'_>| {
            let mut each = |row| each(typed(row));
            let selected = session.instance.select(&statement, &parameters, &mut each);
            selected.map_err(|error| classify(error, None))
        };
        self.session.stream(query, each).await
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError> {
        let columns = format!(
            "SELECT column_name, data_type, NOT is_nullable, column_default IS NOT NULL \
             FROM duckdb_columns() {OF_TABLE}"
        );
        let keys = format!(
            "SELECT constraint_index, unnest(constraint_column_names) FROM duckdb_constraints() \
             {OF_TABLE} AND constraint_type IN ('PRIMARY KEY', 'UNIQUE') ORDER BY 1"
        );
        let column = |row: &Vec<Value>| StoredColumn {
            refuses_null: row[2] == Value::Boolean(true),
            has_default: row[3] == Value::Boolean(true),
            ..StoredColumn::from_row(row, held_by)
        };
        let columns = Vec::from_iter(self.rows(&columns, &place(table)).await?.iter().map(column));
        let description = Description::of(columns, &self.rows(&keys, &place(table)).await?);
        let version = self.definition(table).await?;
        Ok(description.map(|it| Description { version, ..it }))
    }

    async fn hold_definition(
        &mut self,
        table: &Arc<Table>,
        known: &Arc<Description>,
    ) -> Result<(), DbError> {
        if self.held.get(&table.name) != Some(known) {
            if self.definition(&table.name).await? != known.version {
                return Err(DbError::changed(table));
            }
            self.held.insert(table.name.clone(), Arc::clone(known));
        }
        Ok(())
    }

    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        let statement = Duckdb.insert_batch(table);
        self.load(table, all(table), rows, Some(statement)).await
    }

    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        let statement = Duckdb.merge_batch(table, self.has_collation(table));
        self.load(table, all(table), rows, Some(statement)).await
    }

    async fn delete(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<usize, DbError> {
        let count = self.find(table, &table.key, rows).await?.len();
        let statement = Duckdb.delete_batch(table, self.has_collation(table));
        self.load(table, table.key.clone(), rows, Some(statement))
            .await?;
        Ok(count)
    }

    async fn find(
        &mut self,
        table: &Arc<Table>,
        columns: &[usize],
        rows: &[Row],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        self.load(table, table.key.clone(), rows, None).await?;
        let query = Duckdb.find_batch(table, columns, self.has_collation(table));
        self.rows(&query, &[]).await
    }

    async fn suspect_rows(
        &mut self,
        table: &Arc<Table>,
        rows: &[Row],
    ) -> Result<Vec<(usize, DbError)>, DbError> {
        let Some(description) = self.held.get(&table.name) else {
            return Ok(Vec::new());
        };
        let mut checks = row_checks::about_columns(table, description);
        let places = [place(&table.name), place(&table.name)].concat();
        let constraints = row_checks::constraints_query(OF_TABLE);
        for constraint in self.rows(&constraints, &places).await? {
            checks.extend(row_checks::about_constraint(table, &constraint));
        }
        self.load(table, all(table), rows, None).await?;
        let mut found = BTreeMap::new();
        for check in checks {
            // A rule that cannot be tried on the batch alone leaves its rows to the halving.
            for row in self.rows(&check.query, &[]).await.unwrap_or_default() {
                if let Some(at) = row[0].as_i64().and_then(|at| usize::try_from(at).ok()) {
                    found.entry(at).or_insert_with(|| check.cause.clone());
                }
            }
        }
        Ok(found.into_iter().collect())
    }

    async fn commit(&mut self) -> Result<(), DbError> {
        self.execute("COMMIT").await?;
        check_still_there(&self.session).await
    }

    /// A commit that fails has rolled back already.
    async fn rollback(&mut self) -> Result<(), DbError> {
        match self.execute("ROLLBACK").await {
            Err(error) if error.reason.as_str().contains("no transaction is active") => Ok(()),
            result => result,
        }
    }

    async fn close(mut self: Box<Self>) {
        if self.kept.stays_open && self.tidy().await.is_ok() {
            self.kept.session = Some(self.session);
        } else {
            self.session.close().await;
        }
    }
}

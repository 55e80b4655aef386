//! Loads a batch through DuckDB's appender into a temporary table, and from there in one statement.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use nats_sink_model::json::Json;
use nats_sink_model::sink::async_trait;
use nats_sink_storage::sql::{
    Blocking, Capacity, Connection, DbError, Description, Dialect, EachRow, StoredColumn, in_parts,
};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{Row, Table, TableName};
use tokio::sync::OwnedMutexGuard;

use super::dialect::{BATCH, Batch, CATALOG, Duckdb, classify};
use super::row_checks;
use super::session::{KeptSession, PIECE_BYTES, Session, check_still_there};
use super::types;

/// Picks one table out of a list of the catalog, by the parameters that [`place`] gives.
const OF_TABLE: &str = "WHERE database_name = ? AND lower(schema_name) = lower(?) \
    AND lower(table_name) = lower(?)";

fn place(table: &TableName) -> [Value; 3] {
    let schema = table.schema.as_ref().map_or("main", |name| name.as_str());
    [CATALOG, schema, table.name.as_str()].map(Value::from)
}

/// Before version 2, only the statement that would create the table shows this.
fn is_generated(column: &StoredColumn, definition: &str) -> bool {
    let (name, kind) = (&column.name, &column.type_name);
    let quoted = format!("\"{}\"", name.replace('"', "\"\""));
    let starts = [format!("({name}"), format!(", {name}"), quoted];
    let is_at = |start| definition.contains(&format!("{start} {kind} GENERATED ALWAYS"));
    starts.into_iter().any(is_at)
}

fn all(table: &Table) -> Vec<usize> {
    (0..table.columns.len()).collect()
}

fn typed(mut row: Vec<Option<String>>) -> Vec<Value> {
    let type_names = row.split_off(row.len() / 2);
    let value = |(cell, type_name): (_, Option<String>)| {
        let capacity = types::capacity(type_name.as_deref().unwrap_or_default());
        match capacity.field_type() {
            // Sums and counts are `HUGEINT`.
            _ if matches!(capacity, Capacity::Integer { .. }) => {
                FieldType::Integer.restore(Value::from(cell))
            }
            None | Some(FieldType::Json | FieldType::Bytes) => Value::from(cell),
            Some(kind) => kind.restore(Value::from(cell)),
        }
    };
    row.into_iter().zip(type_names).map(value).collect()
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

    /// Leaves the session as good as new, and says whether it is still of use.
    async fn tidy(&mut self) -> Result<bool, DbError> {
        self.rollback().await?;
        self.session.run(|open| Ok(open.tidy())).await
    }

    /// The statement that would create the table.
    async fn definition(&mut self, table: &TableName) -> Result<String, DbError> {
        let query = format!("SELECT sql FROM duckdb_tables() {OF_TABLE}");
        let rows = self.rows(&query, &place(table)).await?;
        let statement = rows.first().and_then(|row| row[0].to_text());
        Ok(statement.unwrap_or_default())
    }

    /// Stages the columns of `rows` at these positions, which must have been fitted.
    async fn stage(
        &self,
        table: &Arc<Table>,
        batch: &Batch<'_>,
        positions: Vec<usize>,
        rows: &[Row],
    ) -> Result<(), DbError> {
        let (table, create, rows) = (table.clone(), batch.create(&positions), rows.to_vec());
        let stage = move |session: &mut Session| {
            let staged = session.stage(&create, &positions, &rows);
            staged.map_err(|error| classify(error, Some(&table)))
        };
        self.session.run(stage).await
    }

    /// Runs a statement that holds rows of `table`.
    async fn change(&self, table: &Arc<Table>, statement: String) -> Result<(), DbError> {
        let table = table.clone();
        let change = move |session: &mut Session| {
            let changed = session.instance.execute(&statement);
            changed.map_err(|error| classify(error, Some(&table)))
        };
        self.session.run(change).await
    }

    /// Comes before a statement that joins the staged `rows` with their table.
    async fn begin_join(&self, table: &Table, rows: &[Row]) -> Result<bool, DbError> {
        // DuckDB skips the blocks that are outside the range of the batch's numbers.
        let is_number = |at: &usize| table.columns[*at].kind == FieldType::Integer;
        if table.key.iter().any(is_number) {
            return Ok(false);
        }
        let bytes = rows.iter().map(|row| Value::weight_of(row)).sum();
        self.session.run(move |it| it.begin_join(bytes)).await
    }

    async fn end_join<T: Send + 'static>(
        &self,
        is_limited: bool,
        joined: Result<T, DbError>,
    ) -> Result<T, DbError> {
        if !is_limited {
            return joined;
        }
        self.session.run(|it| it.end_join(joined)).await
    }

    /// Stages the columns of `rows` at these positions, unless one would change a value.
    async fn load<'a>(
        &mut self,
        table: &'a Arc<Table>,
        description: &'a Description,
        positions: Vec<usize>,
        rows: &[Row],
    ) -> Result<Batch<'a>, DbError> {
        let batch = Batch::new(table, description)?;
        let rows = description.fitted(table, positions.clone(), rows)?;
        self.stage(table, &batch, positions.clone(), &rows).await?;
        let altered = self.altered_rows(table, &batch, &positions).await?;
        altered
            .into_iter()
            .next()
            .map_or(Ok(batch), |(_, cause)| Err(cause))
    }

    /// The staged rows that have a value which only DuckDB can judge, and which it would change.
    async fn altered_rows(
        &mut self,
        table: &Table,
        batch: &Batch<'_>,
        positions: &[usize],
    ) -> Result<Vec<(usize, DbError)>, DbError> {
        let mut altered = Vec::new();
        for at in positions {
            let (stored, name) = (batch.stored[*at], &table.columns[*at].name);
            if stored.capacity != Capacity::Other {
                continue;
            }
            let made = types::spelt(stored, &format!("TRY({})", batch.value(*at)));
            let sent = Duckdb.quote(name);
            let query = format!("SELECT {sent}, ({made})::VARCHAR FROM {BATCH} AS batch");
            let may_respell = types::is_nested(stored) && !table.key.contains(at);
            for (index, row) in self.rows(&query, &[]).await?.iter().enumerate() {
                let tree = |value: &Value| Json::parse(value.as_str()?.as_bytes()).ok();
                let keeps = |(sent, made)| may_respell && types::keeps(&sent, &made);
                if row[0] != row[1] && !tree(&row[0]).zip(tree(&row[1])).is_some_and(keeps) {
                    let problem = "a value that its column refuses, or would change";
                    altered.push((index, DbError::refused(problem, table, Some(name))));
                }
            }
        }
        Ok(altered)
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
            "SELECT column_name, data_type, NOT is_nullable, column_default \
             FROM duckdb_columns() {OF_TABLE}"
        );
        let keys = format!(
            "SELECT constraint_index, unnest(constraint_column_names) FROM duckdb_constraints() \
             {OF_TABLE} AND constraint_type IN ('PRIMARY KEY', 'UNIQUE') ORDER BY 1"
        );
        let version = self.definition(table).await?;
        let column = |row: &Vec<Value>| {
            let (column, default) = (types::column(row), row[3].as_str());
            StoredColumn {
                refuses_null: row[2] == Value::Boolean(true),
                has_default: default.is_some(),
                default_varies: default.is_some_and(StoredColumn::is_varying),
                is_counter: default.is_some_and(|it| it.contains("nextval(")),
                is_generated: is_generated(&column, &version),
                ..column
            }
        };
        let columns = Vec::from_iter(self.rows(&columns, &place(table)).await?.iter().map(column));
        let description = Description::of(columns, &self.rows(&keys, &place(table)).await?);
        let refusal = version.is_empty().then(|| {
            "is a view, which takes no insert; name the table that is to hold the rows".into()
        });
        Ok(description.map(|it| Description {
            refusal,
            is_view: version.is_empty(),
            version,
            ..it
        }))
    }

    fn held(&self, table: &TableName) -> Option<Arc<Description>> {
        self.held.get(table).cloned()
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
        if table.columns.is_empty() {
            let name = Duckdb.table_name(&table.name);
            let statement = format!("INSERT INTO {name} DEFAULT VALUES;");
            return self.change(table, statement.repeat(rows.len())).await;
        }
        let description = self.description(table).await?;
        for piece in in_parts(rows, PIECE_BYTES) {
            let batch = self.load(table, &description, all(table), piece).await?;
            self.change(table, batch.insert()).await?;
        }
        Ok(())
    }

    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        let description = self.description(table).await?;
        let batch = self.load(table, &description, all(table), rows).await?;
        let is_limited = self.begin_join(table, rows).await?;
        let merged = self.change(table, batch.merge()).await;
        self.end_join(is_limited, merged).await
    }

    async fn delete(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<usize, DbError> {
        let description = self.description(table).await?;
        let batch = self
            .load(table, &description, table.key.clone(), rows)
            .await?;
        let count = self.rows(&batch.find(&table.key), &[]).await?.len();
        self.change(table, batch.delete()).await?;
        Ok(count)
    }

    async fn find(
        &mut self,
        table: &Arc<Table>,
        columns: &[usize],
        rows: &[Row],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let description = self.description(table).await?;
        let batch = self
            .load(table, &description, table.key.clone(), rows)
            .await?;
        let is_limited = self.begin_join(table, rows).await?;
        let found = self.rows(&batch.find(columns), &[]).await;
        let found = self.end_join(is_limited, found).await?;
        description.respelt(table, columns, found)
    }

    async fn suspect_rows(
        &mut self,
        table: &Arc<Table>,
        rows: &[Row],
    ) -> Result<Vec<(usize, DbError)>, DbError> {
        let Some(description) = self.held(&table.name).filter(|_| !table.columns.is_empty()) else {
            return Ok(Vec::new());
        };
        let batch = Batch::new(table, &description)?;
        let mut checks = row_checks::about_columns(table, &batch);
        let places = [place(&table.name), place(&table.name)].concat();
        let constraints = row_checks::constraints_query(OF_TABLE);
        for constraint in self.rows(&constraints, &places).await? {
            checks.extend(row_checks::about_constraint(table, &constraint));
        }
        let (mut found, mut fitting, mut staged) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (at, row) in rows.iter().enumerate() {
            match description.fitted(table, all(table), std::slice::from_ref(row)) {
                Ok(fitted) => {
                    fitting.push(at);
                    staged.extend_from_slice(&fitted);
                }
                Err(cause) => drop(found.insert(at, cause)),
            }
        }
        self.stage(table, &batch, all(table), &staged).await?;
        let mut causes = self.altered_rows(table, &batch, &all(table)).await?;
        for check in checks {
            // A rule that cannot be tried on the batch alone leaves its rows to the halving.
            for row in self.rows(&check.query, &[]).await.unwrap_or_default() {
                let index = row[0].as_i64().and_then(|it| usize::try_from(it).ok());
                causes.extend(index.map(|index| (index, check.cause.clone())));
            }
        }
        for (index, cause) in causes {
            if let Some(at) = fitting.get(index) {
                found.entry(*at).or_insert(cause);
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
            Err(error) if error.reason.as_str().contains("no transaction is active") => {}
            result => result?,
        }
        self.session.run(Session::lift_limit).await
    }

    async fn close(mut self: Box<Self>) {
        if self.kept.stays_open && self.tidy().await.unwrap_or(false) {
            self.kept.session = Some(self.session);
        } else {
            self.session.close().await;
        }
    }
}

//! The writer's connection, on a driver's session.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::sink::async_trait;
use nats_sink_storage::sql::{Blocking, Connection, DbError, Description, Dialect, EachRow, Fault};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{Identifier, Row, Table, TableName};

use super::binds::{Binder, Storage};
use super::errors::{DUPLICATE_KEY, conflict, is_of_a_trigger, of_write};
use super::{Bind, DriverError, OracleDialect, Session, Staging, catalog};

const NO_SUCH_TABLE: usize = 942;
/// Another worker has just created the table, or added the column.
const EXISTS_ALREADY: [usize; 2] = [955, 1430];
/// The driver waits without end for the answer to its farewell.
const LOGOFF_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
enum Statement {
    Insert,
    Update,
    Delete,
}

/// What lives on the driver's thread.
pub(super) struct Link {
    session: Box<dyn Session>,
    pub dialect: &'static OracleDialect,
    /// The name and type of each column of the tables that this session has written to.
    columns: HashMap<TableName, Vec<(String, String)>>,
    /// The tables of this transaction, as the writer knows them.
    held: Vec<(Arc<Table>, Arc<Description>)>,
}

impl Link {
    pub fn new(session: Box<dyn Session>) -> Self {
        Self {
            dialect: OracleDialect::of(session.major_version()),
            session,
            columns: HashMap::new(),
            held: Vec::new(),
        }
    }

    /// By a query, which unlike the data dictionary follows synonyms.
    fn columns(&mut self, table: &TableName) -> Result<Vec<(String, String)>, DriverError> {
        let name = self.dialect.table_name(table);
        self.session
            .columns(&format!("SELECT * FROM {name} WHERE 1 = 0"))
    }

    fn stored(&mut self, table: &TableName) -> Result<&catalog::Columns, DriverError> {
        if !self.columns.contains_key(table) {
            let found = self.columns(table)?;
            self.columns.insert(table.clone(), found);
        }
        Ok(&self.columns[table])
    }

    fn storage(&mut self, table: &Table) -> Result<Vec<Storage>, DriverError> {
        let found = self.stored(&table.name)?;
        let storage = table.columns.iter().map(|column| {
            let stored = found.iter().find(|(name, _)| name == column.name.as_str());
            stored.map_or(Storage::Plain, |(_, declared)| Storage::of(declared))
        });
        Ok(storage.collect())
    }

    /// Oracle has no statement without a column, so this one names the first.
    fn insert_defaults(&mut self, table: &Table, count: usize) -> Result<u64, DriverError> {
        let first = self
            .stored(&table.name)?
            .first()
            .map(|(name, _)| name.clone());
        let first = self
            .dialect
            .quote(&Identifier::new(first.unwrap_or_default()));
        let name = self.dialect.table_name(&table.name);
        let statement = format!("INSERT INTO {name} ({first}) VALUES (DEFAULT)");
        (0..count)
            .map(|_| self.session.execute(&statement, &[vec![]]))
            .sum()
    }

    /// Our changes keep DDL out, so a table that is as it was known now stays so until the commit.
    fn check_definitions(&mut self) -> Result<(), DbError> {
        for (table, known) in std::mem::take(&mut self.held) {
            if catalog::version(&self.columns(&table.name)?) != known.version {
                self.columns.clear();
                return Err(DbError::changed(&table));
            }
        }
        Ok(())
    }

    fn blame(&mut self, error: DriverError, table: &Table) -> DbError {
        if let DriverError::Server {
            code: DUPLICATE_KEY,
            message,
        } = &error
            && !is_of_a_trigger(message)
        {
            match catalog::key_named_in(&mut *self.session, &table.name, message) {
                Ok(key) if !key.is_empty() && key.iter().all(|it| table.fills(it)) => {
                    return conflict();
                }
                Ok(_) => {}
                Err(failure) => return failure.into(),
            }
        }
        let error = of_write(error, Some(table));
        match error.fault {
            // Binds that suit the table as it was may be all that is wrong.
            Fault::BadRow | Fault::Suspect => self.check_definitions().err().unwrap_or(error),
            _ => error,
        }
    }

    /// Gives how many rows it changed.
    fn load(&mut self, kind: Statement, table: &Table, rows: &[Row]) -> Result<u64, DriverError> {
        if table.columns.is_empty() {
            return self.insert_defaults(table, rows.len());
        }
        let binder = Binder {
            storage: &self.storage(table)?,
            takes_json_null: self.dialect.has_json,
        };
        let (statement, positions) = match kind {
            Statement::Insert => {
                let positions = binder.lobs_last(0..table.columns.len());
                (self.dialect.insert_into(table, &positions), positions)
            }
            Statement::Update => {
                let mut positions = binder.lobs_last(table.updated().iter().copied());
                let statement = self.dialect.update(table, &positions);
                positions.extend(&table.key);
                (statement, positions)
            }
            Statement::Delete => (self.dialect.delete(table, 1), table.key.clone()),
        };
        let arrays = binder.arrays(rows, &positions);
        let execute = |array: &Vec<_>| self.session.execute(&statement, array);
        arrays.iter().map(execute).sum()
    }

    fn load_through(
        &mut self,
        staging: &Staging,
        kind: Statement,
        table: &Table,
        rows: &[Row],
    ) -> Result<u64, DriverError> {
        let Some(staged) = staging.table_for(table) else {
            return self.load(kind, table, rows);
        };
        let statement = match kind {
            Statement::Insert => staging.insert(self.dialect, table),
            Statement::Update => staging.merge(self.dialect, table),
            Statement::Delete => return self.load(kind, table, rows),
        };
        let (id, rows) = Staging::label(rows);
        self.load(Statement::Insert, &staged, &rows)?;
        let batch = [vec![Bind::Value(&id)]];
        let changed = self.session.execute(&statement, &batch)?;
        if let Some(statement) = staging.delete(self.dialect) {
            self.session.execute(&statement, &batch)?;
        }
        Ok(changed)
    }
}

pub(super) struct OracleConnection {
    pub link: Blocking<Link>,
    pub dialect: &'static OracleDialect,
    pub staging: Option<Staging>,
    /// The tables as the last write found them.
    pub held: HashMap<TableName, Arc<Description>>,
}

impl OracleConnection {
    /// A value is refused only if its column is still as we know it.
    async fn fitted(
        &mut self,
        table: &Table,
        positions: Vec<usize>,
        rows: &[Row],
    ) -> Result<Vec<Row>, DbError> {
        let description = self.description(table).await?;
        let fitted = description.fitted(table, positions, rows);
        if fitted.is_err() {
            self.link.run(Link::check_definitions).await?;
        }
        Ok(fitted?.into_owned())
    }

    async fn load(
        &mut self,
        kind: Statement,
        table: &Arc<Table>,
        rows: &[Row],
    ) -> Result<(), DbError> {
        let rows = self
            .fitted(table, (0..table.columns.len()).collect(), rows)
            .await?;
        let (table, staging) = (Arc::clone(table), self.staging.clone());
        let load = move |link: &mut Link| {
            let changed = match &staging {
                Some(staging) => link.load_through(staging, kind, &table, &rows),
                None => link.load(kind, &table, &rows),
            };
            let changed = changed.map_err(|error| link.blame(error, &table))?;
            if changed < rows.len() as u64 {
                // As when someone deleted a row after we had found it.
                let (name, count) = (&table.name, rows.len());
                let problem = format_args!("{name} took only {changed} of {count} rows");
                return Err(DbError::new(Fault::Contention, problem));
            }
            Ok(())
        };
        self.link.run(load).await
    }
}

#[async_trait]
impl Connection for OracleConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        self.dialect
    }

    async fn execute(&mut self, statement: &str) -> Result<(), DbError> {
        let statement = statement.to_owned();
        let execute = move |link: &mut Link| match link.session.execute(&statement, &[vec![]]) {
            Err(error) if !error.has_code(&EXISTS_ALREADY) => Err(error.into()),
            _ => Ok(()),
        };
        self.link.run(execute).await
    }

    async fn query(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError> {
        let (statement, parameters) = (statement.to_owned(), parameters.to_vec());
        let query = move |link: &mut Link, each: &mut EachRow<'_>| {
            let binds = parameters.iter().map(|value| match value {
                Value::Null => Bind::Null(FieldType::Text),
                _ => Bind::Value(value),
            });
            Ok(link
                .session
                .query(&statement, &Vec::from_iter(binds), each)?)
        };
        self.link.stream(query, each).await
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError> {
        let name = table.clone();
        let describe = move |link: &mut Link| match link.columns(&name) {
            Err(error) if error.has_code(&[NO_SUCH_TABLE]) => Ok(None),
            columns => Ok(catalog::describe(&mut *link.session, &name, &columns?)?),
        };
        self.link.run(describe).await
    }

    /// Oracle locks a table's definition only once rows are changed, so the commit compares it.
    async fn hold_definition(
        &mut self,
        table: &Arc<Table>,
        known: &Arc<Description>,
    ) -> Result<(), DbError> {
        let before = self.held.insert(table.name.clone(), Arc::clone(known));
        let has_changed = before.is_some_and(|it| it.version != known.version);
        let (table, known) = (Arc::clone(table), Arc::clone(known));
        let hold = move |link: &mut Link| {
            if has_changed {
                link.columns.clear();
            }
            link.held.push((table, known));
            Ok(())
        };
        self.link.run(hold).await
    }

    fn held(&self, table: &TableName) -> Option<Arc<Description>> {
        self.held.get(table).cloned()
    }

    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(Statement::Insert, table, rows).await
    }

    /// An `UPDATE`, because a `MERGE` from binds takes no long text. An event table has a stamp, so
    /// the writer brings only rows that it has found.
    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(Statement::Update, table, rows).await
    }

    async fn delete(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<usize, DbError> {
        let rows = self.fitted(table, table.key.clone(), rows).await?;
        let table = Arc::clone(table);
        let delete = move |link: &mut Link| {
            let count = link.load(Statement::Delete, &table, &rows);
            Ok(count.map_err(|error| link.blame(error, &table))? as usize)
        };
        self.link.run(delete).await
    }

    fn staging_table(&self) -> Option<Arc<Table>> {
        self.staging
            .as_ref()
            .map(|staging| Arc::clone(&staging.table))
    }

    fn probes(&self, table: &Table) -> Vec<String> {
        let staged = self.staging.iter().flat_map(|it| it.probes(self.dialect));
        staged.chain(self.dialect.probes(table)).collect()
    }

    async fn begin(&mut self) -> Result<(), DbError> {
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), DbError> {
        let commit = |link: &mut Link| {
            link.check_definitions()?;
            link.session.commit().map_err(|error| of_write(error, None))
        };
        self.link.run(commit).await
    }

    async fn rollback(&mut self) -> Result<(), DbError> {
        let roll_back = |link: &mut Link| {
            link.held.clear();
            Ok(link.session.rollback()?)
        };
        self.link.run(roll_back).await
    }

    async fn close(self: Box<Self>) {
        drop(tokio::time::timeout(LOGOFF_WAIT, self.link.close()).await);
    }
}

//! The writer's connection, on a driver's session.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::sink::async_trait;

use super::binds::{Binder, Storage};
use super::errors::classify;
use super::{Bind, DriverError, OracleDialect, Session, Staging, dialect};
use crate::shared::fields::{FieldType, Value};
use crate::shared::sql::{
    Blocking, Connection, DbError, Description, Dialect, EachRow, Fault, Row, StoredColumn, Table,
    TableName,
};

const NO_SUCH_TABLE: usize = 942;
/// Another worker has just created the table, or added the column.
const EXISTS_ALREADY: [usize; 2] = [955, 1430];
/// The driver waits without end for the answer to its farewell.
const LOGOFF_WAIT: Duration = Duration::from_secs(5);

/// From constraints, and from unique indexes that have none.
const KEYS: &str = "SELECT c.constraint_name, k.column_name \
    FROM all_constraints c JOIN all_cons_columns k \
    ON k.owner = c.owner AND k.constraint_name = c.constraint_name \
    WHERE c.constraint_type IN ('P', 'U') AND c.status = 'ENABLED' \
    AND c.owner = NVL(:1, SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')) AND c.table_name = :2 \
    UNION ALL SELECT i.owner || '.' || i.index_name, k.column_name \
    FROM all_indexes i JOIN all_ind_columns k \
    ON k.index_owner = i.owner AND k.index_name = i.index_name WHERE i.uniqueness = 'UNIQUE' \
    AND i.table_owner = NVL(:3, SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')) AND i.table_name = :4 \
    ORDER BY 1";

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Insert,
    Update,
}

/// What lives on the driver's thread.
pub(super) struct Link {
    session: Box<dyn Session>,
    pub dialect: &'static OracleDialect,
    /// For each table that this session has written to.
    storage: HashMap<TableName, Arc<[Storage]>>,
}

impl Link {
    pub fn new(session: Box<dyn Session>) -> Self {
        Self {
            dialect: OracleDialect::of(session.major_version()),
            session,
            storage: HashMap::new(),
        }
    }

    /// By a query, which unlike the data dictionary follows synonyms.
    fn columns(&mut self, table: &TableName) -> Result<Vec<(String, String)>, DriverError> {
        let name = self.dialect.table_name(table);
        (self.session).columns(&format!("SELECT * FROM {name} WHERE 1 = 0"))
    }

    fn storage(&mut self, table: &Table) -> Result<Arc<[Storage]>, DriverError> {
        if !self.storage.contains_key(&table.name) {
            let found = self.columns(&table.name)?;
            let storage = table.columns.iter().map(|column| {
                let stored = found.iter().find(|(name, _)| column.name.is(name));
                stored.map_or(Storage::Plain, |(_, declared)| Storage::of(declared))
            });
            self.storage.insert(table.name.clone(), storage.collect());
        }
        Ok(Arc::clone(&self.storage[&table.name]))
    }

    /// Gives how many rows it changed.
    fn load(&mut self, change: Change, table: &Table, rows: &[Row]) -> Result<u64, DriverError> {
        let binder = Binder {
            table,
            storage: &self.storage(table)?,
            takes_json_null: self.dialect.has_json,
        };
        let (statement, positions) = match change {
            Change::Insert => {
                let positions = binder.lobs_last(0..table.columns.len());
                (self.dialect.insert_into(table, &positions), positions)
            }
            Change::Update => {
                let mut positions = binder.lobs_last(table.updated().iter().copied());
                let statement = self.dialect.update(table, &positions);
                positions.extend(&table.key);
                (statement, positions)
            }
        };
        let arrays = binder.arrays(rows, &positions);
        let execute = |array: &Vec<_>| self.session.execute(&statement, array);
        arrays.iter().map(execute).sum()
    }

    fn load_through(
        &mut self,
        staging: &Staging,
        change: Change,
        table: &Table,
        rows: &[Row],
    ) -> Result<u64, DriverError> {
        let (id, rows) = Staging::label(rows);
        self.load(Change::Insert, &staging.table, &rows)?;
        let statement = match change {
            Change::Insert => staging.insert(self.dialect, table),
            Change::Update => staging.merge(self.dialect, table),
        };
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
}

impl OracleConnection {
    async fn load(&self, change: Change, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        let (table, rows, staging) = (Arc::clone(table), rows.to_vec(), self.staging.clone());
        let load = move |link: &mut Link| {
            let changed = match &staging {
                Some(staging) => link.load_through(staging, change, &table, &rows),
                None => link.load(change, &table, &rows),
            };
            let changed = changed.map_err(|error| classify(error, Some(&table)))?;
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
        let columns = self.link.run(move |link| match link.columns(&name) {
            Err(error) if error.has_code(&[NO_SUCH_TABLE]) => Ok(Vec::new()),
            columns => Ok(columns?),
        });
        let column = |(name, declared): (String, String)| {
            StoredColumn::from_row(&[name.into(), declared.into()], dialect::holds)
        };
        let columns = columns.await?.into_iter().map(column).collect();
        let owner = Value::from(table.schema.as_ref().map(|schema| schema.as_str()));
        let place = [owner, table.name.as_str().into()];
        let keys = self.rows(KEYS, &[place.clone(), place].concat()).await?;
        Ok(Description::of(columns, &keys))
    }

    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(Change::Insert, table, rows).await
    }

    /// An `UPDATE`, because a `MERGE` from binds takes no long text. An event table has a stamp, so
    /// the writer brings only rows that it has found.
    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(Change::Update, table, rows).await
    }

    fn staging_table(&self) -> Option<Arc<Table>> {
        (self.staging.as_ref()).map(|staging| Arc::clone(&staging.table))
    }

    fn probes(&self, table: &Table) -> Vec<String> {
        let staged = self.staging.iter().flat_map(|it| it.probes(self.dialect));
        staged.chain(self.dialect.probes(table)).collect()
    }

    async fn begin(&mut self) -> Result<(), DbError> {
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), DbError> {
        self.link.run(|link| Ok(link.session.commit()?)).await
    }

    async fn rollback(&mut self) -> Result<(), DbError> {
        self.link.run(|link| Ok(link.session.rollback()?)).await
    }

    async fn close(self: Box<Self>) {
        drop(tokio::time::timeout(LOGOFF_WAIT, self.link.close()).await);
    }
}

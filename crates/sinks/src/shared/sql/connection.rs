//! What the writer needs of a driver.

use std::fmt::Display;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use nats_sink_model::record::{ErrorType, Reason, Rejection};
use nats_sink_model::sink::{WriteError, async_trait};

use super::{Dialect, Identifier, Row, Table, TableName};
use crate::shared::fields::{FieldType, Value};

/// A database that may be down.
#[async_trait]
pub trait Database: Send + Sync {
    async fn connect(&self) -> Result<Box<dyn Connection>, DbError>;

    /// How many connections may write at once.
    fn max_connections(&self) -> usize {
        1
    }

    /// How many connections to have once all that are open are busy. The limit still holds.
    fn pool_size_after(&self, open: usize) -> usize {
        open + 1
    }

    /// The file that [`Self::connect`] makes if it is missing.
    fn file_to_create(&self) -> Option<&Path> {
        None
    }

    /// False closes the connection after each write, for a file that others must be able to open.
    fn keeps_connections(&self) -> bool {
        true
    }

    /// While `stays` holds, a file that is costly to close stays open between connections.
    async fn stay_open(&self, _stays: bool) {}
}

/// Takes each row of a query as it arrives.
pub type EachRow<'a> = dyn FnMut(Vec<Value>) -> ControlFlow<()> + Send + 'a;

/// One session. Dropping it rolls back what is not committed.
#[async_trait]
pub trait Connection: Send {
    fn dialect(&self) -> &'static dyn Dialect;

    /// Runs one statement that has no parameters.
    async fn execute(&mut self, statement: &str) -> Result<(), DbError>;

    /// Holds only a few rows at a time. Values come in the type that the driver sees, which
    /// [`FieldType::restore`] turns back into a column's own.
    async fn query(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError>;

    /// `None` if there is no such table.
    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError>;

    /// Adds any number of rows by the fastest means. A key that exists is a [`Fault::Conflict`].
    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError>;

    /// Like `insert`, but where a key exists only [`Table::updated`] changes. No key comes twice.
    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError>;

    /// [`Table::identity`] of the stored rows that have the key of one of `rows`.
    async fn find(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<Vec<Vec<Value>>, DbError> {
        const KEYS_PER_QUERY: usize = 128;
        let mut found = Vec::new();
        for chunk in rows.chunks(KEYS_PER_QUERY) {
            // Padded with repeats, so that a few prepared statements serve every batch.
            let keys = chunk.len().next_power_of_two();
            let padded = chunk.iter().cycle().take(keys);
            let key_of = |row: &Row| Vec::from_iter(table.key.iter().map(|at| row[*at].clone()));
            let parameters: Vec<_> = padded.flat_map(key_of).collect();
            let mut keep = |row| {
                found.push(row);
                ControlFlow::Continue(())
            };
            let statement = self.dialect().find(table, keys);
            self.query(&statement, &parameters, &mut keep).await?;
        }
        Ok(found)
    }

    /// A table through which all rows go, and which must be ready like their own.
    fn staging_table(&self) -> Option<Arc<Table>> {
        None
    }

    /// Statements that change no row, and need the same rights as a write.
    fn probes(&self, table: &Table) -> Vec<String> {
        self.dialect().probes(table)
    }

    /// Every row of a small result.
    async fn rows(
        &mut self,
        statement: &str,
        parameters: &[Value],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let mut rows = Vec::new();
        let mut keep = |row| {
            rows.push(row);
            ControlFlow::Continue(())
        };
        self.query(statement, parameters, &mut keep).await?;
        Ok(rows)
    }

    async fn begin(&mut self) -> Result<(), DbError> {
        self.execute("BEGIN").await
    }

    /// The transaction is durable once this succeeds.
    async fn commit(&mut self) -> Result<(), DbError> {
        self.execute("COMMIT").await
    }

    async fn rollback(&mut self) -> Result<(), DbError> {
        self.execute("ROLLBACK").await
    }

    /// Returns once the database is let go.
    async fn close(self: Box<Self>) {}
}

/// A table as it exists.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    pub columns: Vec<StoredColumn>,
    /// The columns of the primary key and of each unique constraint.
    pub unique_keys: Vec<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredColumn {
    pub name: String,
    /// In the database's words.
    pub type_name: String,
    /// The type whose values it stores exactly or refuses. `None` if it may round them.
    pub holds: Option<FieldType>,
    /// It takes text that differs, as in case, for equal.
    pub compares_loosely: bool,
}

impl StoredColumn {
    /// From a row that starts with its name and its type.
    pub fn from_row(row: &[Value], holds: fn(&str) -> Option<FieldType>) -> Self {
        let type_name = row[1].to_text().unwrap_or_default();
        Self {
            name: row[0].to_text().unwrap_or_default(),
            holds: holds(&type_name),
            type_name,
            compares_loosely: false,
        }
    }
}

impl Description {
    /// `keys` are rows of a unique key's name and one of its columns, sorted by the former. A
    /// table without columns does not exist.
    pub fn of(columns: Vec<StoredColumn>, keys: &[Vec<Value>]) -> Option<Self> {
        let column = |row: &Vec<Value>| row[1].to_text().unwrap_or_default();
        let keys = keys.chunk_by(|left, right| left[0] == right[0]);
        (!columns.is_empty()).then(|| Self {
            columns,
            unique_keys: keys.map(|key| key.iter().map(column).collect()).collect(),
        })
    }

    pub fn column(&self, name: &Identifier) -> Option<&StoredColumn> {
        self.columns.iter().find(|column| name.is(&column.name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A unique constraint refused a row.
    Conflict,
    /// A deadlock or the like, after which the transaction may be run again.
    Contention,
    /// Some row's value was refused.
    BadRow,
    Misconfigured,
    /// Also every error that is not recognised.
    Unavailable,
}

/// Databases quote values in their messages about rows, so a driver passes none of those on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct DbError {
    pub fault: Fault,
    pub reason: Reason,
}

impl DbError {
    pub fn new(fault: Fault, reason: impl Display) -> Self {
        let reason = Reason::new(reason);
        Self { fault, reason }
    }

    /// `problem` says what is wrong with a row, without quoting it.
    pub fn bad_row(problem: impl Display, column: Option<&Identifier>) -> Self {
        let place = column.map(|name| format!(", in the column {name}"));
        Self::new(
            Fault::BadRow,
            format_args!("{problem}{}", place.unwrap_or_default()),
        )
    }

    /// For an error of a statement that had no record in it.
    #[must_use]
    pub fn blaming_no_record(self) -> Self {
        match self.fault {
            Fault::Conflict | Fault::BadRow => Self::new(Fault::Misconfigured, self.reason),
            _ => self,
        }
    }
}

impl From<DbError> for WriteError {
    fn from(DbError { fault, reason }: DbError) -> Self {
        match fault {
            Fault::Conflict | Fault::BadRow => {
                Self::BadRecordWithin(Rejection::new(ErrorType::PermanentSink, reason))
            }
            Fault::Misconfigured => Self::Misconfigured(reason),
            Fault::Contention | Fault::Unavailable => Self::Unavailable(reason),
        }
    }
}

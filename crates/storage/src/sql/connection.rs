//! What the writer needs of a driver.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use nats_sink_model::sink::async_trait;

use super::{DbError, Description, Dialect, Fault};
use crate::table::fields::Value;
use crate::table::{Row, Table, TableName};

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

    /// It runs in this process, so no call to it can be lost on the way.
    fn is_embedded(&self) -> bool {
        false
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

/// By which one connection names another's work to the server.
pub type SessionId = i64;

/// One session. Dropping it rolls back what is not committed.
#[async_trait]
pub trait Connection: Send {
    fn dialect(&self) -> &'static dyn Dialect;

    /// Runs one statement that has no parameters.
    async fn execute(&mut self, statement: &str) -> Result<(), DbError>;

    /// Holds only a few rows at a time. Values come in the type that the driver sees, which
    /// `FieldType::restore` turns back into a column's own.
    async fn query(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError>;

    /// `None` if there is no such table.
    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError>;

    /// Called in each write's transaction, before the table's rows. No write may commit unless the
    /// table is still as `known`, so this, or a later call in the transaction, fails with
    /// [`DbError::changed`]. The default suits a database whose transaction keeps out all others.
    async fn hold_definition(
        &mut self,
        table: &Arc<Table>,
        known: &Arc<Description>,
    ) -> Result<(), DbError> {
        if self.describe(&table.name).await?.as_ref() == Some(known) {
            Ok(())
        } else {
            Err(DbError::changed(table))
        }
    }

    /// What [`Self::hold_definition`] was last given for this table.
    fn held(&self, _table: &TableName) -> Option<Arc<Description>> {
        None
    }

    /// The description by which the values for this table are judged.
    async fn description(&mut self, table: &Table) -> Result<Arc<Description>, DbError> {
        if let Some(held) = self.held(&table.name) {
            return Ok(held);
        }
        let found = self.describe(&table.name).await?;
        found.map(Arc::new).ok_or_else(|| DbError::changed(table))
    }

    /// Adds any number of rows by the fastest means. A key that exists is a conflict, and a value
    /// that its column would change is refused. The table may have any of the real one's columns.
    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError>;

    /// Like `insert`, but where a key exists only [`Table::updated`] and [`Table::reset`] change.
    /// No key comes twice.
    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError>;

    /// Changes [`Table::updated`] and [`Table::reset`] in the stored rows that have these keys, all
    /// of which were found. The default suits an upsert that does not judge a row as a new one.
    async fn update(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.upsert(table, rows).await
    }

    /// Inserts the `new` rows of a side table, and upserts the `changed`. A driver may send them
    /// with the transaction's next call, which then fails in its place. See [`refused_stamps`].
    async fn write_stamps(
        &mut self,
        side: &Arc<Table>,
        new: &[Row],
        changed: &[Row],
    ) -> Result<(), DbError> {
        write_stamps_now(self, side, new, changed).await
    }

    /// Removes the stored rows that have the key of one of `rows`, and counts them.
    async fn delete(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<usize, DbError>;

    /// These `columns` of the stored rows that have the key of one of `rows`, as
    /// [`StoredColumn::respell`](super::StoredColumn::respell) gives them.
    async fn find(
        &mut self,
        table: &Arc<Table>,
        columns: &[usize],
        rows: &[Row],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let description = self.description(table).await?;
        let rows = description.fitted(table, table.key.clone(), rows)?;
        let mut found = Vec::new();
        for (keys, parameters) in key_lists(table, &rows) {
            let statement = self.dialect().find(table, columns, keys);
            found.extend(self.rows(&statement, &parameters).await?);
        }
        description.respelt(table, columns, found)
    }

    /// After a write was refused and rolled back: the positions of the rows that the table would
    /// probably refuse, each with the cause. It explains a refusal that names no column, and spares
    /// an embedded database the halving. Each such row is still tried alone.
    async fn suspect_rows(
        &mut self,
        _table: &Arc<Table>,
        _rows: &[Row],
    ) -> Result<Vec<(usize, DbError)>, DbError> {
        Ok(Vec::new())
    }

    /// The same for a change to a stored row: why a column's type refuses its value, if one does.
    async fn suspect_values(
        &mut self,
        _table: &Arc<Table>,
        _row: &Row,
    ) -> Result<Option<DbError>, DbError> {
        Ok(None)
    }

    /// With `None`, a call that outlasts its deadline is given up without asking the server.
    fn session(&self) -> Option<SessionId> {
        None
    }

    /// Whether another session is running a statement, and waits for neither a lock nor its client.
    async fn is_at_work(&mut self, _other: SessionId) -> Result<bool, DbError> {
        Ok(false)
    }

    /// Ends another session, which we have given up, so that its locks are released.
    async fn end_session(&mut self, _other: SessionId) -> Result<(), DbError> {
        Ok(())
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

/// No message is to blame for what goes wrong in a side table. A refusal means that another worker
/// has just added the same key, which the next attempt sees.
pub fn refused_stamps(side: &Table, error: DbError) -> DbError {
    if error.is_refusal() {
        let attempt = format_args!("the side table {}", side.name);
        DbError::new(Fault::Contention, error).context(attempt)
    } else {
        error
    }
}

/// As [`Connection::write_stamps`], and puts nothing off.
pub async fn write_stamps_now(
    connection: &mut (impl Connection + ?Sized),
    side: &Arc<Table>,
    new: &[Row],
    changed: &[Row],
) -> Result<(), DbError> {
    if !new.is_empty() {
        let inserted = connection.insert(side, new).await;
        inserted.map_err(|error| refused_stamps(side, error))?;
    }
    if !changed.is_empty() {
        let updated = connection.upsert(side, changed).await;
        updated.map_err(|error| refused_stamps(side, error))?;
    }
    Ok(())
}

/// As [`Connection::find`], with each value in its column's type.
pub async fn find_typed(
    connection: &mut dyn Connection,
    table: &Arc<Table>,
    columns: &[usize],
    rows: &[Row],
) -> Result<Vec<Vec<Value>>, DbError> {
    connection.find(table, columns, rows).await
}

/// Fails unless the table shows each of `rows`, which it has just taken. A trigger may drop a row
/// in silence, and a view may hide one, whose message would then be stored again.
pub async fn confirm_stored(
    connection: &mut dyn Connection,
    table: &Arc<Table>,
    rows: &[Row],
) -> Result<(), DbError> {
    if !table.key.is_empty() {
        let mut columns = table.key.clone();
        columns.extend(table.stamp().iter().flat_map(|it| [it.stream, it.sequence]));
        let found = HashSet::<_>::from_iter(connection.find(table, &columns, rows).await?);
        let sought = |row: &Row| Vec::from_iter(columns.iter().map(|at| row[*at].clone()));
        let description = connection.description(table).await?;
        let sought = description.respelt(table, &columns, rows.iter().map(sought).collect())?;
        if sought.iter().all(|row| found.contains(row)) {
            return Ok(());
        }
    }
    let name = &table.name;
    let problem = format_args!("a trigger of {name} dropped a row, or a view does not show it");
    Err(DbError::suspect(problem))
}

/// The keys of `rows` for a few statements: for each, how many keys it takes and their values.
pub fn key_lists(table: &Table, rows: &[Row]) -> Vec<(usize, Vec<Value>)> {
    const KEYS_PER_STATEMENT: usize = 128;
    let list = |chunk: &[Row]| {
        // Padded with repeats, so that a few prepared statements serve every batch.
        let keys = chunk.len().next_power_of_two();
        let padded = chunk.iter().cycle().take(keys);
        let values = padded.flat_map(|row| table.key_of(row));
        (keys, values.cloned().collect())
    };
    rows.chunks(KEYS_PER_STATEMENT).map(list).collect()
}

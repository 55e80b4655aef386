//! Judges rows by the columns that their tables really have, and sends none to the database.

use std::sync::Arc;

use nats_sink_model::record::Rejection;

use super::capacity::Misfit;
use super::evolve::wider_digits;
use super::{Connection, Database, DbError, Description, Dialect, StoredColumn, locate};
use crate::table::fields::Value;
use crate::table::{Change, OwnedRow, Table};

pub const NOT_NULL: Misfit = "no value where the table needs one";

/// Each table of a projection, with its description if it exists.
pub struct RealColumns(Vec<(Arc<Table>, Option<Description>)>, &'static dyn Dialect);

impl RealColumns {
    pub async fn read(database: &dyn Database, tables: &[Arc<Table>]) -> Result<Self, DbError> {
        let mut connection = database.connect().await?;
        let read = Self::read_on(&mut *connection, tables).await;
        connection.close().await;
        read
    }

    async fn read_on(
        connection: &mut dyn Connection,
        tables: &[Arc<Table>],
    ) -> Result<Self, DbError> {
        let mut described = Vec::new();
        for table in tables {
            let found = locate(connection, &table.name).await?;
            described.push((Arc::clone(table), found.map(|(_, description)| description)));
        }
        Ok(Self(described, connection.dialect()))
    }

    /// A table or a column that is yet to be made takes any value.
    pub fn judge(&self, row: &OwnedRow) -> Result<(), Rejection> {
        let (table, Some(description)) = &self.0[row.table] else {
            return Ok(());
        };
        for (at, (column, value)) in table.columns.iter().zip(row.values.iter()).enumerate() {
            let is_sent = match row.change {
                Change::Put => table.deletes.mark() != Some(at),
                Change::Delete => table.key.contains(&at),
                Change::Truncate => false,
            };
            if is_sent
                && column.is_from_message()
                && let Some(stored) = description.column(&column.name)
                && let Some(problem) = misfit(stored, value, table.keeps_missing, self.1)
                && !(column.may_widen && wider_digits(description, stored, value, self.1).is_some())
            {
                return Err(DbError::bad_row(problem, Some(&column.name)).rejection());
            }
        }
        Ok(())
    }
}

/// With `keeps_missing`, an absent value is at fault only in a new row, which this may not be.
pub(super) fn misfit(
    stored: &StoredColumn,
    value: &Value,
    keeps_missing: bool,
    dialect: &dyn Dialect,
) -> Option<Misfit> {
    match value {
        Value::Absent if stored.has_default || keeps_missing => None,
        Value::Absent | Value::Null => stored.refuses_null.then_some(NOT_NULL),
        _ => stored
            .fit(value)
            .err()
            .or_else(|| dialect.misfit(stored, value)),
    }
}

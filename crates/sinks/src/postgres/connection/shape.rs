//! Rows as one array for each column, in the column's own type.

use std::sync::Arc;

use nats_sink_storage::sql::{Capacity, DbError, Description, Dialect};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Row, Table};
use tokio_postgres::types::{ToSql, Type};

use crate::postgres::dialect::PostgresDialect;
use crate::postgres::types::Slot;
use crate::postgres::wire::Outgoing;

/// What a connection must know of a table to send it rows.
pub(super) struct Shape {
    pub description: Arc<Description>,
    /// It has partitions, or is a view of other tables.
    pub has_children: bool,
    /// Row-level security applies to our account.
    pub is_secured: bool,
    /// It is an ordinary table without triggers, foreign keys, rules or policies. So it takes every
    /// row or fails, and alike whether they come in one statement or in several.
    pub is_plain: bool,
    pub slots: Vec<Slot>,
}

impl Shape {
    /// For the column of `table` at this position.
    pub fn slot(&self, table: &Table, at: usize) -> Result<&Slot, DbError> {
        let name = &self.description.column_at(table, at)?.name;
        let slot = self.slots.iter().find(|slot| slot.name == *name);
        slot.ok_or_else(|| DbError::changed(table))
    }
}

/// The parameters of a statement.
pub(super) struct Arrays<'a> {
    /// A select list that gives the rows back.
    pub unnested: String,
    columns: Vec<(Vec<Outgoing<'a>>, Type)>,
}

impl<'a> Arrays<'a> {
    /// The values at these positions must have been fitted to their columns.
    pub fn of(
        shape: &Shape,
        table: &Table,
        positions: impl IntoIterator<Item = usize>,
        rows: &'a [Row],
    ) -> Result<Self, DbError> {
        let (mut list, mut columns) = (Vec::new(), Vec::new());
        for at in positions {
            let slot = shape.slot(table, at)?;
            let capacity = &shape.description.column_at(table, at)?.capacity;
            // A number of more than 38 digits stays text.
            let has_long_number = matches!(capacity, Capacity::Decimal { .. })
                && rows.iter().any(|row| matches!(row[at], Value::Text(_)));
            let (array, cast) = match &slot.array {
                Some(array) if !has_long_number => (array.clone(), String::new()),
                _ => (Type::TEXT_ARRAY, format!("::{}", slot.made_as)),
            };
            let values = rows.iter().map(|row| Outgoing(&row[at]));
            columns.push((values.collect(), array));
            // In the select list the arrays are read in step, without a copy of each.
            list.push(format!("unnest(${}){cast}", columns.len()));
        }
        let unnested = list.join(", ");
        Ok(Self { unnested, columns })
    }

    /// The end of a statement about the rows that have these keys.
    pub fn rows_with_keys(&self, table: &Table) -> String {
        let name = PostgresDialect.table_name(&table.name);
        let key = PostgresDialect.names(table, &table.key);
        match self.unnested.as_str() {
            // One scan of the index, which costs the server less than a join.
            "unnest($1)" => format!("FROM {name} WHERE {key} = ANY ($1)"),
            keys => format!("FROM {name} WHERE ({key}) IN (SELECT {keys})"),
        }
    }

    pub fn parameters(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        let columns = self.columns.iter();
        columns
            .map(|(values, kind)| (values as _, kind.clone()))
            .collect()
    }
}

//! The rows that a transaction has for one table, and the statements that they take.

use std::collections::HashSet;
use std::sync::Arc;

use super::plan::{PendingRow, Plan, Verdict};
use super::schema::Ready;
use super::{Connection, DbError, find_typed};
use crate::table::fields::{FieldType, Value};
use crate::table::{Change, KeyRule, OnConflict, Role, Row, Table};

#[derive(Default)]
pub(super) struct TableRows<'a> {
    /// In the order of the batch.
    pub rows: Vec<PendingRow<'a>>,
    /// One for each row, once they are written.
    pub verdicts: Vec<Verdict>,
}

impl<'a> TableRows<'a> {
    pub fn values(&self) -> Vec<Row> {
        self.rows.iter().map(|row| row.values.clone()).collect()
    }

    pub fn puts(&self) -> impl Iterator<Item = &PendingRow<'a>> {
        self.rows.iter().filter(|row| row.change == Change::Put)
    }

    pub fn put_values(&self) -> Vec<Row> {
        self.puts().map(|row| row.values.clone()).collect()
    }

    pub fn has_deletes(&self) -> bool {
        self.rows.iter().any(|row| row.change == Change::Delete)
    }

    /// [`Table::identity`] of the stored rows that have its keys. It reads none, unless `look` says
    /// so or the plan cannot do without them.
    pub async fn read(
        &self,
        connection: &mut dyn Connection,
        ready: &Ready,
        look: bool,
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let table = &ready.table;
        connection
            .hold_definition(table, &ready.description)
            .await?;
        let must_read = match table.key_rule {
            // Only so that a row which is kept does not count as written.
            KeyRule::WriteOrder => merges(ready, look) && table.on_conflict == OnConflict::Keep,
            _ => look || ready.key_is_unguarded,
        };
        if !must_read && !self.has_deletes() {
            return Ok(Vec::new());
        }
        find_typed(connection, table, &table.identity(), &self.values()).await
    }

    /// Carries out the inserts and updates of the plan, and keeps its verdicts.
    pub async fn put(
        &mut self,
        connection: &mut dyn Connection,
        ready: &Ready,
        plan: Plan,
        look: bool,
    ) -> Result<(), DbError> {
        let table = &ready.table;
        self.verdicts = plan.verdicts;
        if !plan.rewrites.is_empty() {
            self.find_changes(connection, table, &plan.rewrites).await?;
        }
        let mut inserts = Vec::from_iter(plan.inserts.into_iter().flatten());
        let mut updates = Vec::from_iter(plan.updates.into_iter().flatten());
        if merges(ready, look) {
            updates.append(&mut inserts);
        }
        if !inserts.is_empty() {
            connection.insert(table, &inserts).await?;
        }
        if !updates.is_empty() {
            connection.upsert(table, &updates).await?;
        }
        Ok(())
    }

    /// A message that is written again is no duplicate if that changes its row, as when a replay
    /// fills in a field. `rewrites` are the positions of such rows.
    async fn find_changes(
        &mut self,
        connection: &mut dyn Connection,
        table: &Arc<Table>,
        rewrites: &[usize],
    ) -> Result<(), DbError> {
        let is_compared = |at: &&usize| {
            let column = &table.columns[**at];
            column.is_field() || (column.kind == FieldType::Text && column.is_from_message())
        };
        let mut columns = table.identity();
        columns.extend(table.updated().iter().filter(is_compared));
        let rows = Vec::from_iter(rewrites.iter().map(|at| self.rows[*at].values.clone()));
        let stored = find_typed(connection, table, &columns, &rows).await?;
        let stored: HashSet<_> = stored
            .iter()
            .map(|row| comparable(table, columns.iter().copied().zip(row)))
            .collect();
        for (at, row) in rewrites.iter().zip(&rows) {
            let values = columns.iter().map(|at| (*at, &row[*at]));
            if !stored.contains(&comparable(table, values)) {
                self.verdicts[*at] = Verdict::Replaces;
            }
        }
        Ok(())
    }
}

/// Each of `rows` has the key of a row that was found, so any other count is not what was planned.
pub(super) async fn delete(
    connection: &mut dyn Connection,
    table: &Arc<Table>,
    rows: &[Row],
) -> Result<(), DbError> {
    if rows.is_empty() {
        return Ok(());
    }
    let (name, count) = (&table.name, connection.delete(table, rows).await?);
    if count == rows.len() {
        return Ok(());
    }
    let problem = format_args!(
        "a delete of {} rows from {name} would remove {count}, as when a trigger or a policy keeps \
         a row, or the key's columns take different values for equal",
        rows.len()
    );
    Err(DbError::suspect(problem))
}

/// Whether puts go to the database as upserts, for it to find the keys that are taken.
fn merges(ready: &Ready, look: bool) -> bool {
    let table = &ready.table;
    table.key_rule == KeyRule::WriteOrder
        && table.on_conflict != OnConflict::Refuse
        && !table.key.is_empty()
        && (look || !ready.key_is_unique)
}

/// A database may spell JSON its own way, and nats-sinks rounds the time, so of those only their
/// presence is compared.
fn comparable<'a>(table: &Table, values: impl Iterator<Item = (usize, &'a Value)>) -> Vec<Value> {
    let reduce = |(at, value): (usize, &Value)| {
        let column = &table.columns[at];
        if column.kind == FieldType::Json || column.role == Role::StreamTime {
            Value::Boolean(*value != Value::Null)
        } else {
            value.clone()
        }
    };
    values.map(reduce).collect()
}

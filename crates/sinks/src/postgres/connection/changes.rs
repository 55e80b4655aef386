//! The statements that hold rows.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::sync::Arc;

use nats_sink_storage::sql::{DbError, Dialect, in_parts, join};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Row, Table};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::PostgresConnection;
use super::pipelining::Statement;
use super::shape::{Arrays, Shape};
use crate::postgres::dialect::PostgresDialect;
use crate::postgres::errors::{classify_write, is_about_a_value, of_query};
use crate::postgres::wire::Outgoing;

/// The server stores one statement's rows while the next are encoded, and no buffer grows large.
const STATEMENT_BYTES: usize = 192 << 10;

/// The positions of the columns that an update would set, split into those that it can and cannot.
pub(super) fn settable(shape: &Shape, table: &Table) -> (Vec<usize>, Vec<usize>) {
    let is_settable = |at: &usize| !shape.slot(table, *at).is_ok_and(|slot| slot.is_frozen);
    table.updated().iter().copied().partition(is_settable)
}

/// A row whose identity column has another number than ours is left out of the count.
pub(super) fn conflict_clause(shape: &Shape, table: &Table) -> String {
    let (set, frozen) = settable(shape, table);
    if frozen.is_empty() {
        return PostgresDialect.conflict_clause(table);
    }
    let equals = |at: &usize| format!("{0} = excluded.{0}", PostgresDialect.name(table, *at));
    let is_same = |at: &usize| format!("stored.{}", equals(at));
    let set = if set.is_empty() { &table.key } else { &set };
    format!(
        " ON CONFLICT ({}) DO UPDATE SET {} WHERE {}",
        PostgresDialect.names(table, &table.key),
        PostgresDialect.set_list(table, set.iter().map(equals).collect()),
        join(&frozen, " AND ", is_same)
    )
}

/// It takes an array for each column. `rows` must have been fitted.
pub(super) fn insert_statement<'a>(
    shape: &Shape,
    table: &Table,
    rows: &'a [Row],
    ending: &str,
) -> Result<Statement<'a>, DbError> {
    let arrays = Arrays::of(shape, table, 0..table.columns.len(), rows)?;
    let source = match PostgresDialect.all_names(table) {
        none if none.is_empty() => format!("SELECT FROM generate_series(1, {})", rows.len()),
        names => format!(
            "({names}) OVERRIDING SYSTEM VALUE SELECT {}",
            arrays.unnested
        ),
    };
    let name = PostgresDialect.table_name(&table.name);
    let mut text = format!("INSERT INTO {name} AS stored {source}{ending}");
    if let Some(at) = table.key.first().filter(|_| shape.is_secured) {
        // This makes the server refuse a row that we could not find again.
        text += &format!(" RETURNING {} IS NULL", PostgresDialect.name(table, *at));
    }
    Ok(Statement { text, arrays })
}

impl PostgresConnection {
    /// `rows`, with the values at these positions in the types of their columns. A value is refused
    /// only if its column is still as we know it.
    pub(super) async fn fitted<'a>(
        &mut self,
        shape: &Shape,
        table: &Table,
        positions: &[usize],
        rows: &'a [Row],
    ) -> Result<Cow<'a, [Row]>, DbError> {
        let fitted = shape.description.fitted(table, positions.to_vec(), rows);
        if fitted.is_err() {
            self.run("").await?.map_err(of_query)?;
        }
        let fitted = fitted?;
        for at in positions {
            let slot = shape.slot(table, *at)?;
            if let Some(condition) = &slot.loses {
                let problem = "a value that its column would round, cut or rewrite";
                self.refuse_where(condition, problem, table, *at, &fitted)
                    .await?;
            }
            if let Some(condition) = &slot.respells
                && table.key.contains(at)
            {
                let problem = "a key that is not spelt as PostgreSQL spells it";
                self.refuse_where(condition, problem, table, *at, &fitted)
                    .await?;
            }
        }
        Ok(fitted)
    }

    /// Asks the server whether `condition` is true of a value at this position, or of an item.
    async fn refuse_where(
        &mut self,
        condition: &str,
        problem: &str,
        table: &Table,
        at: usize,
        rows: &[Row],
    ) -> Result<(), DbError> {
        let mut values = Vec::new();
        for row in rows {
            match &row[at] {
                Value::List(items) => values.extend(items.iter().map(Outgoing)),
                value => values.push(Outgoing(value)),
            }
        }
        let query = format!("SELECT FROM unnest($1) v WHERE {condition} LIMIT 1");
        let mut is_met = false;
        let mut note = |_| {
            is_met = true;
            ControlFlow::Continue(())
        };
        let parameters = vec![(&values as _, Type::TEXT_ARRAY)];
        let asked = self.select(&query, parameters, &mut note).await?;
        let column = Some(&table.columns[at].name);
        match asked {
            Ok(()) if is_met => Err(DbError::refused(problem, table, column)),
            Ok(()) => Ok(()),
            Err(error) if is_about_a_value(&error) => {
                Err(DbError::refused(classify_write(&error), table, column))
            }
            // PostGIS and `hstore` call bad text an internal error.
            Err(error) if error.code() == Some(&SqlState::INTERNAL_ERROR) => {
                let name = &table.columns[at].name;
                let problem = format_args!("the type of the column {name} failed to read a value");
                Err(DbError::suspect(problem))
            }
            Err(error) => Err(classify_write(&error)),
        }
    }

    /// Inserts `rows`, and gives how many rows that changed.
    pub(super) async fn load(
        &mut self,
        shape: &Shape,
        table: &Arc<Table>,
        rows: &[Row],
        ending: &str,
    ) -> Result<usize, DbError> {
        let positions = Vec::from_iter(0..table.columns.len());
        let fitted = self.fitted(shape, table, &positions, rows).await?;
        let parts = if shape.is_plain && self.is_in_transaction {
            in_parts(&fitted, STATEMENT_BYTES)
        } else {
            vec![&*fitted]
        };
        let mut statements = Vec::new();
        for part in parts {
            statements.push(insert_statement(shape, table, part, ending)?);
        }
        self.change(&statements, table, rows).await
    }

    /// Changes the stored rows that have these keys, and gives their count. One whose identity
    /// column has another number than ours is left out.
    pub(super) async fn edit(
        &mut self,
        table: &Arc<Table>,
        rows: &[Row],
    ) -> Result<usize, DbError> {
        let shape = self.shape(table).await?;
        let positions = Vec::from_iter(0..table.columns.len());
        let fitted = self.fitted(&shape, table, &positions, rows).await?;
        let arrays = Arrays::of(&shape, table, positions, &fitted)?;
        let (set, frozen) = settable(&shape, table);
        let is_idle = set.is_empty() && table.reset.is_empty();
        let set = if is_idle { &table.key } else { &set };
        let equals = |at: &usize| format!("{0} = batch.{0}", PostgresDialect.name(table, *at));
        let is_same = |at: &usize| format!("stored.{}", equals(at));
        let text = format!(
            "UPDATE {} AS stored SET {} FROM (SELECT {}) batch({}) WHERE {}",
            PostgresDialect.table_name(&table.name),
            PostgresDialect.set_list(table, set.iter().map(equals).collect()),
            arrays.unnested,
            PostgresDialect.all_names(table),
            join(table.key.iter().chain(&frozen), " AND ", is_same)
        );
        self.change(&[Statement { text, arrays }], table, rows)
            .await
    }

    /// Runs statements whose arrays come from `rows`. Gives how many rows they changed.
    pub(super) async fn change(
        &mut self,
        statements: &[Statement<'_>],
        table: &Arc<Table>,
        rows: &[Row],
    ) -> Result<usize, DbError> {
        self.written = Some(Arc::clone(table));
        let prelude = std::mem::take(&mut self.prelude);
        let changed = async { self.send(statements).await.await };
        match prelude.before(self, changed).await? {
            Ok(count) => Ok(count),
            Err(error) => Err(self.blame(&error, table, rows).await),
        }
    }

    /// Runs a query whose `keys` come from `rows`.
    pub(super) async fn look_up(
        &mut self,
        query: &str,
        keys: &Arrays<'_>,
        table: &Table,
        rows: &[Row],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let mut found = Vec::new();
        let mut keep = |row| {
            found.push(row);
            ControlFlow::Continue(())
        };
        match self.select(query, keys.parameters(), &mut keep).await? {
            Ok(()) => Ok(found),
            Err(error) => Err(self.blame(&error, table, rows).await),
        }
    }
}

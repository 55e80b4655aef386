//! The rows that a transaction has for one table, and the statements that they take.

use std::collections::{HashMap, HashSet};

use super::plan::{Keys, PendingRow, Plan, Verdict};
use super::schema::Ready;
use super::stamps::keyless::{self, Blocks};
use super::stamps::{self, FoundKey, Head, keyed};
use super::writable::Writable;
use super::{Connection, DbError, StoredColumn, find_typed};
use crate::table::fields::{FieldType, Value};
use crate::table::{Change, Column, Deletes, Key, KeyRule, OnConflict, Role, Row, Table};

#[derive(Default)]
pub(super) struct TableRows<'a> {
    /// In the order of the batch.
    pub rows: Vec<PendingRow<'a>>,
    /// One for each row, once they are written.
    pub verdicts: Vec<Verdict>,
    /// As [`Ready::only_appends`], once they are written.
    pub only_appends: bool,
    /// As this attempt found it, if the table's writers take turns.
    head: Head,
    /// The verdicts of this attempt's truncates, each with the position of its row.
    truncates: Vec<(usize, Verdict)>,
}

/// What the database has for the rows.
pub(super) enum Found {
    /// [`Table::identity`] of the stored rows that have their keys.
    Rows(Vec<Vec<Value>>),
    Keys(Vec<FoundKey>),
    Blocks(Blocks),
}

impl<'a> TableRows<'a> {
    /// The rows that can be looked for.
    pub fn keyed_values(&self, table: &Table) -> Vec<Row> {
        let rows = self.rows.iter().filter(|row| table.has_key_in(&row.values));
        rows.map(|row| row.values.clone()).collect()
    }

    pub fn puts(&self) -> impl Iterator<Item = &PendingRow<'a>> {
        self.rows.iter().filter(|row| row.change == Change::Put)
    }

    pub fn put_values(&self) -> Vec<Row> {
        self.puts().map(|row| row.values.clone()).collect()
    }

    /// Spells each key as the database gives it back, so that keys can be compared.
    pub fn respell_keys(&mut self, ready: &Ready) {
        for row in &mut self.rows {
            if ready.table.has_key_in(&row.values) {
                ready.respell_key(&mut row.values);
            }
        }
    }

    /// Finds what no attempt could write.
    pub fn check(&self, ready: &Ready) -> Result<(), DbError> {
        let table = &ready.table;
        for row in &self.rows {
            let is_allowed = match row.change {
                Change::Put => ready.check_sequence(&row.values).map(|()| true)?,
                Change::Delete => table.deletes != Deletes::Never || ready.only_appends,
                Change::Truncate => table.deletes != Deletes::Never && table.truncates,
            };
            if !is_allowed {
                let problem = format_args!("the sink is not set to remove rows of {}", table.name);
                return Err(DbError::misconfigured(problem));
            }
        }
        Ok(())
    }

    /// Holds the tables' definitions, and waits for its turn where the table's writers take turns.
    pub async fn enter(
        &mut self,
        connection: &mut dyn Connection,
        target: &Writable,
    ) -> Result<(), DbError> {
        let table = &target.ready.table;
        connection
            .hold_definition(table, &target.ready.description)
            .await?;
        if let Some(side) = &target.side {
            connection
                .hold_definition(&side.table, &side.description)
                .await?;
            if table.key.is_empty() || table.truncates {
                self.head = side.lock_head(connection).await?;
            }
        }
        Ok(())
    }

    /// Truncates come first, which gives the same table as any other order.
    pub async fn truncate(
        &mut self,
        connection: &mut dyn Connection,
        target: &Writable,
    ) -> Result<(), DbError> {
        self.truncates.clear();
        let Some(side) = &target.side else {
            return Ok(());
        };
        let (ready, loader) = (&target.ready, &target.loader);
        for (at, row) in self.rows.iter().enumerate() {
            if row.change == Change::Truncate {
                let head = &mut self.head;
                let verdict = stamps::truncate(connection, ready, loader, side, head, row.record);
                self.truncates.push((at, verdict.await?));
            }
        }
        Ok(())
    }

    /// It reads no keys, unless `look` says so or the plan cannot do without them.
    pub async fn read(
        &mut self,
        connection: &mut dyn Connection,
        target: &Writable,
        look: bool,
    ) -> Result<Found, DbError> {
        let (ready, table) = (&target.ready, &target.ready.table);
        if let Some(side) = &target.side {
            if table.key.is_empty() {
                keyless::forget_if_emptied(connection, table, side, &mut self.head).await?;
                let blocks = Blocks::read(connection, side, &self.rows).await?;
                return Ok(Found::Blocks(blocks));
            }
            let keys = keyed::read(connection, ready, side, &self.rows, look).await?;
            return Ok(Found::Keys(keys));
        }
        let must_read = match table.key_rule {
            // Only so that a row which is kept does not count as written.
            KeyRule::WriteOrder => merges(ready, look) && table.on_conflict == OnConflict::Keep,
            _ => look || ready.key_is_unguarded,
        };
        let sought = must_read.then(|| self.keyed_values(table));
        let Some(sought) = sought.filter(|rows| !rows.is_empty()) else {
            return Ok(Found::Rows(Vec::new()));
        };
        let stored = find_typed(connection, table, &table.identity(), &sought).await?;
        Ok(Found::Rows(stored))
    }

    /// `clashing` are the positions of the records of which no row may be written.
    pub fn plan(
        &self,
        target: &Writable,
        found: &Found,
        clashing: &HashSet<usize>,
    ) -> Result<Plan, DbError> {
        let (ready, loader) = (&target.ready, &target.loader);
        match found {
            Found::Rows(stored) => {
                let keys = Keys::new(&ready.table, stored);
                Ok(keys.plan(&self.rows, loader, ready.key_is_unique, clashing))
            }
            Found::Blocks(blocks) => Ok(blocks.plan(&self.rows, clashing)),
            Found::Keys(keys) => {
                let rules = keyed::Rules {
                    ready,
                    loader,
                    truncated: self.head.truncated.as_ref(),
                };
                let mut plan = keyed::plan(rules, keys, &self.rows, clashing)?;
                for (at, verdict) in &self.truncates {
                    let is_held_back = clashing.contains(&self.rows[*at].position);
                    plan.verdicts[*at] = if is_held_back {
                        Verdict::Clash
                    } else {
                        *verdict
                    };
                }
                Ok(plan)
            }
        }
    }

    /// Carries out the inserts and updates of the plan, and keeps its verdicts.
    pub async fn put(
        &mut self,
        connection: &mut dyn Connection,
        target: &Writable,
        mut plan: Plan,
        look: bool,
    ) -> Result<(), DbError> {
        let (table, loader) = (&target.ready.table, &target.loader);
        (self.verdicts, self.only_appends) = (plan.verdicts, loader.only_appends);
        if !plan.rewrites.is_empty() {
            self.find_changes(connection, target, &plan.rewrites)
                .await?;
        }
        if merges(&target.ready, look) {
            plan.updates.append(&mut plan.inserts);
        }
        loader.insert(connection, &plan.inserts).await?;
        loader.upsert(connection, &plan.updates).await?;
        loader.edit(connection, &plan.edits).await?;
        if let Some(side) = target.side.as_ref().filter(|_| table.key.is_empty()) {
            keyless::note_rows(connection, table, side, &mut self.head).await?;
        }
        Ok(())
    }

    /// A message that is written again is no duplicate if that changes its row, as when a replay
    /// fills in a field. `rewrites` are the positions of such rows.
    async fn find_changes(
        &mut self,
        connection: &mut dyn Connection,
        target: &Writable,
        rewrites: &[usize],
    ) -> Result<(), DbError> {
        let table = &target.ready.table;
        let is_compared = |at: &&usize| {
            let column = &table.columns[**at];
            column.is_field() || (column.kind == FieldType::Text && column.is_from_message())
        };
        let mut columns = table.identity();
        columns.extend(table.updated().iter().filter(is_compared));
        let rows = Vec::from_iter(rewrites.iter().map(|at| self.rows[*at].values.clone()));
        let stored = find_typed(connection, table, &columns, &rows).await?;
        let stored = stored.iter();
        let stored = stored.map(|row| (Key::from_iter(&row[..table.key.len()]), row));
        let stored = HashMap::<_, _>::from_iter(stored);
        for (position, row) in rewrites.iter().zip(&rows) {
            let is_same = |(at, stored): (&usize, &Value)| {
                let written = target.loader.outcome_of(*at, &row[*at]);
                let column = &table.columns[*at];
                let both = written.zip(target.ready.description.column(&column.name));
                both.is_none_or(|(written, real)| looks_same(real, column, written, stored))
            };
            let stored = stored.get(&table.key_of(row));
            if !stored.is_some_and(|stored| columns.iter().zip(*stored).all(is_same)) {
                self.verdicts[*position] = Verdict::Replaces;
            }
        }
        Ok(())
    }
}

/// Whether puts go to the database as upserts, for it to find the keys that are taken.
pub(super) fn merges(ready: &Ready, look: bool) -> bool {
    let table = &ready.table;
    table.key_rule == KeyRule::WriteOrder
        && table.on_conflict != OnConflict::Refuse
        && !table.key.is_empty()
        && (look || !ready.key_is_unique)
}

/// A database may spell JSON its own way, and nats-sinks rounds the time, so of those only their
/// presence is compared.
fn looks_same(real: &StoredColumn, column: &Column, written: &Value, stored: &Value) -> bool {
    let is_respelt = column.kind == FieldType::Json || !real.keeps_spelling();
    if is_respelt || column.role == Role::StreamTime {
        (*written == Value::Null) == (*stored == Value::Null)
    } else {
        written == stored || real.respell(column, written.clone()) == *stored
    }
}

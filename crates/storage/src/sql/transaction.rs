//! Rows that commit together. However they are divided, those of one message stay together.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nats_sink_model::record::Record;
use nats_sink_model::sink::Outcome;

use super::plan::{PendingRow, Plan, Verdict};
use super::table_rows::TableRows;
use super::writable::Writable;
use super::{Connection, DbError};
use crate::table::{OwnedRows, Projection};

/// Freeing fewer rows takes less time than waking another thread.
const ROWS_TO_FREE_ASIDE: usize = 256;

#[derive(Default)]
pub(super) struct Transaction<'a> {
    /// By the position of the table in the projection.
    pub tables: BTreeMap<usize, TableRows<'a>>,
    /// The table that was last written to, which a refusal is about.
    pub last_written: Option<usize>,
}

impl<'a> Transaction<'a> {
    /// Adds the rows of the record at this position in the batch.
    pub fn add(&mut self, position: usize, record: &'a Record, rows: OwnedRows) {
        for row in rows.0 {
            let pending = PendingRow {
                record,
                position,
                change: row.change,
                values: row.values,
            };
            self.tables.entry(row.table).or_default().rows.push(pending);
        }
    }

    /// The positions of its records in the batch.
    pub fn positions(&self) -> BTreeSet<usize> {
        let rows = self.tables.values().flat_map(|table| &table.rows);
        rows.map(|row| row.position).collect()
    }

    /// Drops the rows of the records at these positions.
    pub fn remove(&mut self, positions: &HashSet<usize>) {
        self.tables.retain(|_, table| {
            table.rows.retain(|row| !positions.contains(&row.position));
            !table.rows.is_empty()
        });
    }

    /// Gives all its records the same outcome.
    pub fn settle(&self, outcomes: &mut [Option<Outcome>], outcome: &Outcome) {
        for position in self.positions() {
            outcomes[position] = Some(outcome.clone());
        }
    }

    /// Runs its statements, and fills in the verdicts. `targets` has one item for each of its
    /// tables. With `look`, it first reads the rows that have its keys.
    pub async fn write(
        &mut self,
        connection: &mut dyn Connection,
        targets: &[Writable],
        look: bool,
    ) -> Result<(), DbError> {
        // Every turn is waited for before any row is read, because MySQL's plain reads see the
        // database as it was at the first of them.
        for ((index, rows), target) in self.tables.iter_mut().zip(targets) {
            self.last_written = Some(*index);
            rows.enter(connection, target).await?;
        }
        // Rows that refer to others are deleted before those, and put after them.
        for ((index, rows), target) in self.tables.iter_mut().zip(targets).rev() {
            self.last_written = Some(*index);
            rows.truncate(connection, target).await?;
        }
        let plans = self.plan(connection, targets, look).await?;
        // The stamps go first, so that a worker which has lost a race fails on them, not on a row.
        for (target, plan) in targets.iter().zip(&plans) {
            if let Some(side) = &target.side {
                let (new, changed) = (&plan.new_stamps, &plan.changed_stamps);
                connection.write_stamps(&side.table, new, changed).await?;
            }
        }
        for ((index, target), plan) in self.tables.keys().zip(targets).zip(&plans).rev() {
            self.last_written = Some(*index);
            target.loader.delete(connection, &plan.deletes).await?;
        }
        for (((index, rows), target), plan) in self.tables.iter_mut().zip(targets).zip(plans) {
            self.last_written = Some(*index);
            let put = rows.put(connection, target, plan, look).await;
            put.map_err(|error| error.excusing_nulls(&target.ready.table, &rows.put_values()))?;
        }
        Ok(())
    }

    /// All tables are planned before any is written, because a clash in one holds back the
    /// message's rows in all.
    async fn plan(
        &mut self,
        connection: &mut dyn Connection,
        targets: &[Writable],
        look: bool,
    ) -> Result<Vec<Plan>, DbError> {
        let mut found = Vec::new();
        for ((index, rows), target) in self.tables.iter_mut().zip(targets) {
            self.last_written = Some(*index);
            found.push(rows.read(connection, target, look).await?);
        }
        let mut clashing = HashSet::new();
        loop {
            let mut plans = Vec::new();
            for ((rows, target), found) in self.tables.values().zip(targets).zip(&found) {
                plans.push(rows.plan(target, found, &clashing)?);
            }
            let known = clashing.len();
            for (rows, plan) in self.tables.values().zip(&plans) {
                let verdicts = rows.rows.iter().zip(&plan.verdicts);
                let clashes = verdicts.filter(|(_, verdict)| **verdict == Verdict::Clash);
                clashing.extend(clashes.map(|(row, _)| row.position));
            }
            if clashing.len() == known {
                return Ok(plans);
            }
        }
    }

    /// Frees many rows on another thread, so that the next write need not wait for that.
    pub fn discard(self) {
        let rows = self.tables.into_values().flat_map(|table| table.rows);
        let rows = Vec::from_iter(rows.map(|row| row.values));
        if rows.len() >= ROWS_TO_FREE_ASIDE {
            tokio::task::spawn_blocking(move || drop(rows));
        }
    }

    /// Parts that have neither a table nor a record in common.
    pub fn into_independent_parts(self) -> Vec<Self> {
        let mut parts = Vec::<Self>::new();
        for (index, rows) in self.tables {
            let mut part = Self::default();
            part.tables.insert(index, rows);
            let positions = part.positions();
            for linked in parts.extract_if(.., |it| !it.positions().is_disjoint(&positions)) {
                part.tables.extend(linked.tables);
            }
            parts.push(part);
        }
        parts
    }

    /// Parts to write in this order. Each record at one of the `suspects` positions stands alone;
    /// with none, the parts are halves. Rows with the same key keep their order.
    pub fn split(self, projection: &dyn Projection, mut suspects: HashSet<usize>) -> Vec<Self> {
        if suspects.is_empty() {
            let positions = Vec::from_iter(self.positions());
            let middle = positions[positions.len() / 2];
            return self.divide(|position| usize::from(position >= middle));
        }
        let mut keys = BTreeMap::<usize, Vec<_>>::new();
        for (index, rows) in &self.tables {
            let table = &projection.tables()[*index];
            for row in rows.rows.iter().filter(|_| !table.key.is_empty()) {
                let key = (*index, table.key_of(&row.values).into_vec());
                keys.entry(row.position).or_default().push(key);
            }
        }
        let mut put_off = HashSet::new();
        for (position, keys) in keys {
            if suspects.contains(&position) || keys.iter().any(|key| put_off.contains(key)) {
                suspects.insert(position);
                put_off.extend(keys);
            }
        }
        self.divide(|position| suspects.get(&position).copied())
    }

    /// The parts come in the order of what `part_of` gives for the position of a record.
    fn divide<P: Ord>(self, part_of: impl Fn(usize) -> P) -> Vec<Self> {
        let mut parts = BTreeMap::<P, Self>::new();
        for (index, rows) in self.tables {
            for row in rows.rows {
                let part = parts.entry(part_of(row.position)).or_default();
                part.tables.entry(index).or_default().rows.push(row);
            }
        }
        parts.into_values().collect()
    }
}

//! Rows that commit together. However they are divided, those of one message stay together.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nats_sink_model::record::Record;
use nats_sink_model::sink::Outcome;

use super::plan::{Keys, PendingRow, Plan, Verdict};
use super::schema::Ready;
use super::table_rows::{self, TableRows};
use super::{Connection, DbError};
use crate::table::{OwnedRows, Projection};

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

    /// Gives all its records the same outcome.
    pub fn settle(&self, outcomes: &mut [Option<Outcome>], outcome: &Outcome) {
        for position in self.positions() {
            outcomes[position] = Some(outcome.clone());
        }
    }

    /// Runs its statements, and fills in the verdicts. `ready` has one item for each of its tables.
    /// With `look`, it first reads the rows that have its keys.
    pub async fn write(
        &mut self,
        connection: &mut dyn Connection,
        ready: &[Ready],
        look: bool,
    ) -> Result<(), DbError> {
        let plans = self.plan(connection, ready, look).await?;
        // Rows that refer to others are deleted before those, and put after them.
        for ((index, ready), plan) in self.tables.keys().zip(ready).zip(&plans).rev() {
            self.last_written = Some(*index);
            table_rows::delete(connection, &ready.table, &plan.deletes).await?;
        }
        for (((index, rows), ready), plan) in self.tables.iter_mut().zip(ready).zip(plans) {
            self.last_written = Some(*index);
            let put = rows.put(connection, ready, plan, look).await;
            put.map_err(|error| error.excusing_nulls(&ready.table, &rows.put_values()))?;
        }
        Ok(())
    }

    /// All tables are planned before any is written, because a clash in one holds back the
    /// message's rows in all.
    async fn plan(
        &mut self,
        connection: &mut dyn Connection,
        ready: &[Ready],
        look: bool,
    ) -> Result<Vec<Plan>, DbError> {
        let mut found = Vec::new();
        for ((index, rows), ready) in self.tables.iter().zip(ready) {
            self.last_written = Some(*index);
            found.push((rows, ready, rows.read(connection, ready, look).await?));
        }
        let mut clashing = HashSet::new();
        loop {
            let mut plans = Vec::new();
            for (rows, ready, stored) in &found {
                let keys = Keys::new(&ready.table, stored);
                plans.push(keys.plan(&rows.rows, ready.key_is_unique, &clashing));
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
                let key = (*index, table.key_of(&row.values));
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

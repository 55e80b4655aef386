//! Sends rows to a table. A column that the database is to fill is left out of the statement, so
//! rows go in groups that have the same columns.

use std::collections::HashMap;
use std::sync::Arc;

use super::schema::Ready;
use super::{Connection, DbError};
use crate::table::fields::Value;
use crate::table::{OnConflict, Row, Table};

/// Rows keep their order across groups only while that takes no more statements than this.
const MOST_STATEMENTS_IN_ORDER: usize = 256;

/// What a column gets when a message does not mention it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fill {
    Null,
    /// A null too, which the column refuses.
    Refusal,
    /// A default that is always the same, so an update can ask for it again.
    Constant,
    /// A default such as the time or a counter's number, which only a new row gets.
    Varying,
}

/// A change to some columns of a row that is there.
pub(super) struct Edit {
    /// With the key. A column whose value is absent stays as it is, unless it is in `reset`.
    pub values: Row,
    /// The positions of the columns that go back to their defaults.
    pub reset: Vec<usize>,
}

/// A column's part in a statement.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Sent,
    Omitted,
    Reset,
}

struct Group {
    /// One for each column.
    parts: Vec<Part>,
    /// The positions of its rows.
    members: Vec<usize>,
}

#[derive(Clone)]
pub(super) struct Loader {
    table: Arc<Table>,
    /// One for each column.
    fills: Arc<[Fill]>,
    /// A counter numbers the rows as they are inserted.
    shows_order: bool,
    /// The driver takes rows as they are, and none is ever written again.
    pub only_appends: bool,
}

impl Loader {
    pub fn new(ready: &Ready) -> Self {
        let (table, description) = (&ready.table, &ready.description);
        let fill = |at: usize| match description.column(&table.columns[at].name) {
            // A key that the database chose could not be found again.
            _ if table.key.contains(&at) => Fill::Null,
            Some(stored) if stored.is_counter || stored.default_varies => Fill::Varying,
            Some(stored) if stored.has_default => Fill::Constant,
            Some(stored) if stored.refuses_null => Fill::Refusal,
            _ => Fill::Null,
        };
        Self {
            table: Arc::clone(table),
            fills: (0..table.columns.len()).map(fill).collect(),
            shows_order: description.columns.iter().any(|column| column.is_counter),
            only_appends: ready.only_appends,
        }
    }

    pub fn fill(&self, at: usize) -> Fill {
        self.fills[at]
    }

    /// Whether a row can change one that is there, but lacks a value that a new one needs.
    pub fn is_too_partial(&self, row: &[Value]) -> bool {
        let table = &self.table;
        let is_lacking = |at: usize| row[at] == Value::Absent && self.fills[at] == Fill::Refusal;
        table.keeps_missing && table.shares_keys() && (0..row.len()).any(is_lacking)
    }

    /// What the column holds once `value` is written. `None` where the database decides that, or an
    /// earlier message.
    pub fn outcome_of<'a>(&self, at: usize, value: &'a Value) -> Option<&'a Value> {
        match (value, self.fills[at]) {
            _ if self.table.deletes.mark() == Some(at) => None,
            (Value::Absent, Fill::Null) if !self.table.keeps_missing => Some(&Value::Null),
            (Value::Absent, _) => None,
            _ => Some(value),
        }
    }

    /// The one row that has the effect of `older` and then an update by `newer`.
    pub fn overlay(&self, older: &Row, newer: &Row) -> Row {
        let (table, updated) = (&self.table, self.table.updated());
        let is_total = updated.len() + table.key.len() == newer.len();
        if is_total && !newer.contains(&Value::Absent) {
            return Arc::clone(newer);
        }
        let mut merged = older.to_vec();
        for at in updated.iter().copied() {
            let stays = table.keeps_missing || self.fills[at] == Fill::Varying;
            if newer[at] != Value::Absent || !stays {
                merged[at] = newer[at].clone();
            }
        }
        merged.into()
    }

    pub async fn insert(
        &self,
        connection: &mut dyn Connection,
        rows: &[Row],
    ) -> Result<(), DbError> {
        if self.only_appends {
            return connection.insert(&self.table, rows).await;
        }
        for group in self.insert_groups(rows) {
            let table = self.narrowed(&group.parts, &[]);
            let rows = group.rows(|at| &rows[at]);
            connection.insert(&table, &rows).await?;
        }
        Ok(())
    }

    /// A column that a row does not mention goes back to null, or to its default if that is constant.
    pub async fn upsert(
        &self,
        connection: &mut dyn Connection,
        rows: &[Row],
    ) -> Result<(), DbError> {
        if self.only_appends {
            return connection.upsert(&self.table, rows).await;
        }
        let updated = self.table.updated();
        let part = |row: usize, at: usize| match self.part_in_insert(at, &rows[row][at]) {
            Part::Omitted if self.fills[at] == Fill::Constant && updated.contains(&at) => {
                Part::Reset
            }
            part => part,
        };
        for group in self.groups(rows.len(), false, part) {
            let table = self.narrowed(&group.parts, updated);
            if table.changes_rows() || connection.dialect().upsert_inserts() {
                let rows = group.rows(|at| &rows[at]);
                connection.upsert(&table, &rows).await?;
            }
        }
        Ok(())
    }

    pub async fn edit(
        &self,
        connection: &mut dyn Connection,
        edits: &[Edit],
    ) -> Result<(), DbError> {
        let part = |row: usize, at: usize| match &edits[row].values[at] {
            Value::Absent if edits[row].reset.contains(&at) => Part::Reset,
            Value::Absent => Part::Omitted,
            _ => Part::Sent,
        };
        let positions = 0..self.fills.len();
        let others = Vec::from_iter(positions.filter(|at| !self.table.key.contains(at)));
        for group in self.groups(edits.len(), false, part) {
            let table = self.narrowed(&group.parts, &others);
            if !table.changes_rows() {
                continue;
            }
            let rows = group.rows(|at| &edits[at].values);
            // An upsert is faster, but a database checks its row as if that were to be inserted.
            if table.columns.len() == self.fills.len() {
                connection.upsert(&table, &rows).await?;
            } else {
                connection.update(&table, &rows).await?;
            }
        }
        Ok(())
    }

    /// Each of `rows` has the key of a row that was found, so any other count is not what was planned.
    pub async fn delete(
        &self,
        connection: &mut dyn Connection,
        rows: &[Row],
    ) -> Result<(), DbError> {
        if rows.is_empty() {
            return Ok(());
        }
        let count = connection.delete(&self.table, rows).await?;
        if count == rows.len() {
            return Ok(());
        }
        Err(DbError::suspect(format_args!(
            "a delete of {} rows from {} would remove {count}, as when a trigger or a policy keeps \
             a row, or the key's columns take different values for equal",
            rows.len(),
            self.table.name
        )))
    }

    /// As [`Connection::suspect_rows`].
    pub async fn suspects(
        &self,
        connection: &mut dyn Connection,
        rows: &[Row],
    ) -> Result<Vec<(usize, DbError)>, DbError> {
        if self.only_appends {
            return connection.suspect_rows(&self.table, rows).await;
        }
        let mut suspects = Vec::new();
        for group in self.insert_groups(rows) {
            let table = self.narrowed(&group.parts, &[]);
            if !table.columns.is_empty() {
                let sent = group.rows(|at| &rows[at]);
                let found = connection.suspect_rows(&table, &sent).await?.into_iter();
                suspects.extend(found.map(|(at, cause)| (group.members[at], cause)));
            }
        }
        Ok(suspects)
    }

    /// As [`Connection::suspect_values`], for the values that `row` has.
    pub async fn suspect_values(
        &self,
        connection: &mut dyn Connection,
        row: &Row,
    ) -> Result<Option<DbError>, DbError> {
        let part = |value: &Value| match value {
            Value::Absent => Part::Omitted,
            _ => Part::Sent,
        };
        let group = Group {
            parts: row.iter().map(part).collect(),
            members: vec![0],
        };
        let table = self.narrowed(&group.parts, &[]);
        connection
            .suspect_values(&table, &group.rows(|_| row)[0])
            .await
    }

    fn part_in_insert(&self, at: usize, value: &Value) -> Part {
        match (self.fills[at], value) {
            (Fill::Constant | Fill::Varying, Value::Absent) => Part::Omitted,
            _ => Part::Sent,
        }
    }

    fn insert_groups(&self, rows: &[Row]) -> Vec<Group> {
        let part = |row: usize, at: usize| self.part_in_insert(at, &rows[row][at]);
        self.groups(rows.len(), self.shows_order, part)
    }

    /// `part` takes the positions of a row and of a column.
    fn groups(
        &self,
        rows: usize,
        keeps_order: bool,
        part: impl Fn(usize, usize) -> Part,
    ) -> Vec<Group> {
        let (mut runs, mut parts) = (Vec::<Group>::new(), Vec::new());
        for row in 0..rows {
            parts.clear();
            parts.extend((0..self.fills.len()).map(|at| part(row, at)));
            match runs.last_mut() {
                Some(run) if run.parts == parts => run.members.push(row),
                _ => runs.push(Group {
                    parts: parts.clone(),
                    members: vec![row],
                }),
            }
        }
        if runs.len() < 3 || (keeps_order && runs.len() <= MOST_STATEMENTS_IN_ORDER) {
            return runs;
        }
        let (mut groups, mut positions) = (Vec::<Group>::new(), HashMap::new());
        for run in runs {
            let position = *positions.entry(run.parts.clone()).or_insert(groups.len());
            match groups.get_mut(position) {
                Some(group) => group.members.extend(run.members),
                None => groups.push(run),
            }
        }
        groups
    }

    /// The table with only the columns that are sent, of which a conflict changes the `updated`.
    fn narrowed(&self, parts: &[Part], updated: &[usize]) -> Arc<Table> {
        let table = &self.table;
        let is_whole = parts.iter().all(|part| *part == Part::Sent);
        if is_whole && (updated.is_empty() || updated == table.updated()) {
            return Arc::clone(table);
        }
        let having = |wanted: Part| (0..parts.len()).filter(move |at| parts[*at] == wanted);
        let sent = Vec::from_iter(having(Part::Sent));
        let moved = |positions: &[usize]| {
            Vec::from_iter(positions.iter().flat_map(|at| sent.binary_search(at).ok()))
        };
        let name = |at: usize| table.columns[at].name.clone();
        let reset = Vec::from_iter(having(Part::Reset).map(name));
        let on_conflict = match moved(updated) {
            none if none.is_empty() && reset.is_empty() => OnConflict::Keep,
            updated => OnConflict::Update(updated),
        };
        Arc::new(Table {
            columns: sent.iter().map(|at| table.columns[*at].clone()).collect(),
            key: moved(&table.key),
            on_conflict,
            reset,
            ..Table::clone(table)
        })
    }
}

impl Group {
    /// Its rows as a driver takes them, with a null for each absent value that is sent.
    fn rows<'a>(&self, row_at: impl Fn(usize) -> &'a Row) -> Vec<Row> {
        let is_whole = self.parts.iter().all(|part| *part == Part::Sent);
        let narrow = |member: &usize| {
            let row = row_at(*member);
            if is_whole && !row.iter().any(|value| matches!(value, Value::Absent)) {
                return Arc::clone(row);
            }
            let cells = row.iter().zip(&self.parts);
            let sent = cells.filter(|(_, part)| **part == Part::Sent);
            Row::from_iter(sent.map(|(value, _)| match value {
                Value::Absent => Value::Null,
                present => present.clone(),
            }))
        };
        self.members.iter().map(narrow).collect()
    }
}

//! The model of a table: its columns, its key, and what a write does about a key that it has.

use std::collections::HashSet;
use std::sync::Arc;

use nats_sink_model::record::{Record, Rejection, Timestamp};

use super::{Identifier, TableName};
use crate::table::fields::{FieldType, Value};

/// One value for each of a table's columns, in their order.
pub type Row = Arc<[Value]>;

/// The tables of a sink, and how a record becomes a row in one of them.
pub trait Layout: Send + Sync {
    fn tables(&self) -> &[Arc<Table>];

    /// The position of the record's table.
    fn table_of(&self, _record: &Record) -> usize {
        0
    }

    /// The position of the record's table, and its row. `now` is the same throughout a write.
    fn row(&self, record: &Record, now: Timestamp) -> Result<(usize, Row), Rejection>;

    /// For a record that [`row`](Self::row) rejects: a row to look for, if the table may hold the
    /// message all the same. It is never written.
    fn row_to_find(&self, _record: &Record) -> Option<Row> {
        None
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: Identifier,
    pub kind: FieldType,
    pub not_null: bool,
    /// The width of a text column, in databases that need one.
    pub max_chars: Option<u16>,
    /// A typed field. A table that lacks it is given it, and one that has it must hold it exactly.
    pub is_field: bool,
    /// Its values are the message's own. The others, such as times, fit all rows or none.
    pub is_from_message: bool,
}

impl Column {
    pub fn new(name: Identifier, kind: FieldType) -> Self {
        Self {
            name,
            kind,
            not_null: false,
            max_chars: None,
            is_field: false,
            is_from_message: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OnConflict {
    /// The record is refused.
    Refuse,
    /// The stored row stays as it is.
    Keep,
    /// The columns at these positions, of which there is at least one, take the new values.
    Update(Vec<usize>),
}

/// The positions of the columns that say which message a row came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub stream: usize,
    pub sequence: usize,
    pub time_ns: usize,
    pub rule: KeyRule,
    /// A row is read with the text and the typed fields that an update would change.
    pub reads_values: bool,
}

/// What it means that a key is held by another message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyRule {
    /// The key is a place in a stream, so the stream was re-created. Nothing is overwritten.
    Position,
    /// Like `NewestWins`, for an id in a table that nats-sinks may have made without a constraint
    /// on it.
    PeerId,
    /// The key is shared on purpose, and the message that the stream stored last wins.
    NewestWins,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// Positions in `columns`. With none, each record is a new row.
    pub key: Vec<usize>,
    pub on_conflict: OnConflict,
    /// Without one, stored rows are never read, and so never reported as duplicates.
    pub stamp: Option<Stamp>,
    /// One more column in a table that we create, which the database fills with the time.
    pub inserted_at: Option<Identifier>,
}

impl Table {
    pub fn rule(&self) -> Option<KeyRule> {
        self.stamp.map(|stamp| stamp.rule)
    }

    /// Messages share keys on purpose, and the newest of them wins.
    pub fn newest_wins(&self) -> bool {
        self.rule().is_some_and(|rule| rule != KeyRule::Position)
    }

    /// Whether we write a column of this name.
    pub fn fills(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name.is(name))
    }

    /// Whether we write a column of this name, with a value that is the message's own.
    pub fn is_from_message(&self, name: &str) -> bool {
        (self.columns.iter()).any(|column| column.is_from_message && column.name.is(name))
    }

    /// The positions of the columns that a conflict changes.
    pub fn updated(&self) -> &[usize] {
        match &self.on_conflict {
            OnConflict::Update(positions) => positions,
            _ => &[],
        }
    }

    /// The positions of the columns that are read to recognise a row: the key, then the stamp.
    pub fn identity(&self) -> Vec<usize> {
        let stamp = self.stamp.iter();
        let stamp = stamp.flat_map(|stamp| [stamp.stream, stamp.sequence, stamp.time_ns]);
        let is_read = |at: &usize| {
            let column = &self.columns[*at];
            self.stamp.is_some_and(|stamp| stamp.reads_values)
                && (column.is_field || (column.kind == FieldType::Text && column.is_from_message))
        };
        let values = self.updated().iter().copied().filter(is_read);
        self.key
            .iter()
            .copied()
            .chain(stamp)
            .chain(values)
            .collect()
    }

    /// Rows of [`Self::identity`] as a driver found them, with each value in its column's type.
    pub fn restored(&self, found: Vec<Vec<Value>>) -> Vec<Vec<Value>> {
        let positions = self.identity();
        let restore = |(at, value): (&usize, Value)| self.columns[*at].kind.restore(value);
        let typed = |row: Vec<Value>| positions.iter().zip(row).map(restore).collect();
        found.into_iter().map(typed).collect()
    }

    /// Whether each of `rows` is among those that a driver found, by its key and its sequence.
    pub fn has_all(&self, rows: &[Row], found: Vec<Vec<Value>>) -> bool {
        let mut positions = self.identity();
        positions.truncate(self.key.len() + 2);
        let found = self.restored(found);
        let found: HashSet<_> = found.iter().map(|row| &row[..positions.len()]).collect();
        let identity = |row: &Row| Vec::from_iter(positions.iter().map(|at| row[*at].clone()));
        rows.iter().all(|row| found.contains(&identity(row)[..]))
    }

    /// The last of our columns that a database's message names, set off by `marks`.
    pub fn column_named_in(&self, message: &str, marks: &[char]) -> Option<&Identifier> {
        let names = || self.columns.iter().map(|column| &column.name);
        (message.rsplit(marks)).find_map(|part| names().find(|name| name.is(part)))
    }
}

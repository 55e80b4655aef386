//! A table's columns, its key, and what a write does about a key that it has.

use smallvec::SmallVec;

use super::fields::{FieldType, Value};
use super::{Identifier, TableName};

/// A row's values in the columns of the key. The usual few need no list on the heap.
pub type Key<'a, T = Value> = SmallVec<[&'a T; 3]>;

/// What a column holds, as far as a store must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The name of the message's stream.
    Stream,
    /// The message's sequence in its stream.
    Sequence,
    /// When the stream stored the message, in nanoseconds.
    StreamTime,
    /// The payload, as `payload_mode` says.
    Payload,
    /// A typed field. Its column must hold it exactly.
    Field,
    /// Any other value of the message's own.
    Message,
    /// What the worker adds, such as a time in nanoseconds. A column takes it in all rows or none.
    Bookkeeping,
    /// The time of a load, which a column may round.
    LoadTime,
    /// True in a row that stands for a delete, in a table that is only added to.
    Deletion,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: Identifier,
    pub kind: FieldType,
    pub role: Role,
    /// It holds a list of values of its kind.
    pub is_list: bool,
    pub not_null: bool,
    /// The width of a text column, in databases that need one.
    pub max_chars: Option<u16>,
    /// It is filled because the table has it, and not because the config lists it.
    pub is_auto: bool,
    /// The store may widen it for a number that does not fit.
    pub may_widen: bool,
}

impl Column {
    pub fn new(name: Identifier, kind: FieldType, role: Role) -> Self {
        Self {
            name,
            kind,
            role,
            is_list: false,
            not_null: false,
            max_chars: None,
            is_auto: false,
            may_widen: false,
        }
    }

    pub fn is_field(&self) -> bool {
        self.role == Role::Field
    }

    /// A refusal of its value can be the fault of one message.
    pub fn is_from_message(&self) -> bool {
        matches!(self.role, Role::Payload | Role::Field | Role::Message)
    }

    /// A table that lacks it may be given it.
    pub fn may_be_added(&self) -> bool {
        matches!(self.role, Role::Field | Role::LoadTime)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OnConflict {
    /// The record is refused.
    Refuse,
    /// The stored row stays as it is.
    Keep,
    /// The columns at these positions take the new values. There is at least one, unless
    /// [`Table::reset`] has one.
    Update(Vec<usize>),
}

/// The positions of the columns that say which message a row came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub stream: usize,
    pub sequence: usize,
    pub time_ns: usize,
}

impl Stamp {
    pub fn positions(self) -> [usize; 3] {
        [self.stream, self.sequence, self.time_ns]
    }
}

/// What a delete does to its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletes {
    /// The table gets none.
    Never,
    Remove,
    /// The row stays, and the timestamp at this position gets the delete's stream time. The writer
    /// fills that column in each put too, whatever its cell is.
    Mark(usize),
}

impl Deletes {
    pub fn mark(self) -> Option<usize> {
        match self {
            Self::Mark(position) => Some(position),
            Self::Never | Self::Remove => None,
        }
    }
}

/// What it means that a key is held by another message. All but the last need a [`Stamp`], or else
/// a side table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyRule {
    /// The key is a place in a stream, so the stream was re-created. Nothing is overwritten.
    /// In a table without a key, each message adds its rows once.
    Position,
    /// Like `NewestWins`, for an id in a table that nats-sinks may have made without a constraint
    /// on it.
    PeerId,
    /// The key is shared on purpose, and the message that the stream stored last wins.
    NewestWins,
    /// A row does not say which message it came from, so changes apply in the order of writing.
    WriteOrder,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// Positions in `columns`. With none, each put is a new row.
    pub key: Vec<usize>,
    pub key_rule: KeyRule,
    pub on_conflict: OnConflict,
    /// One more column in a table that we create, which the database fills with the time.
    pub inserted_at: Option<Identifier>,
    /// Any but `Never` needs a unique key that messages share.
    pub deletes: Deletes,
    /// It gets truncates, which do to every row what a delete does. Its writers then take turns.
    pub truncates: bool,
    /// An update leaves alone the columns whose cells are absent, and the newest message wins
    /// column by column.
    pub keeps_missing: bool,
    /// The stream holds the newest message of each row, as a KV bucket does. So a row whose
    /// message is gone has missed its delete.
    pub mirrors_stream: bool,
    /// Columns outside `columns` that an update sets to their defaults. Only the SQL writer names
    /// any, in a table that it gives to a driver.
    pub reset: Vec<Identifier>,
}

impl Table {
    /// A table without a key, which is only added to.
    pub fn new(name: TableName, columns: Vec<Column>) -> Self {
        Self {
            name,
            columns,
            key: Vec::new(),
            key_rule: KeyRule::WriteOrder,
            on_conflict: OnConflict::Refuse,
            inserted_at: None,
            deletes: Deletes::Never,
            truncates: false,
            keeps_missing: false,
            mirrors_stream: false,
            reset: Vec::new(),
        }
    }

    /// `None` unless it has a column for each part.
    pub fn stamp(&self) -> Option<Stamp> {
        let position = |role| self.columns.iter().position(|column| column.role == role);
        Some(Stamp {
            stream: position(Role::Stream)?,
            sequence: position(Role::Sequence)?,
            time_ns: position(Role::StreamTime)?,
        })
    }

    /// The position of the column whose role is [`Role::Deletion`].
    pub fn deletion_flag(&self) -> Option<usize> {
        self.columns.iter().position(|it| it.role == Role::Deletion)
    }

    /// Messages share keys on purpose, and the newest of them wins.
    pub fn newest_wins(&self) -> bool {
        matches!(self.key_rule, KeyRule::PeerId | KeyRule::NewestWins)
    }

    /// A second message with a key is neither refused nor the sign of a re-created stream.
    pub fn shares_keys(&self) -> bool {
        self.key_rule != KeyRule::Position && self.on_conflict != OnConflict::Refuse
    }

    /// Its own rows cannot say which messages it has taken.
    pub fn needs_side_table(&self) -> bool {
        let outlives_rows = self.deletes != Deletes::Never || self.keeps_missing;
        self.key_rule != KeyRule::WriteOrder
            && (self.key.is_empty()
                || self.stamp().is_none()
                || (outlives_rows && self.shares_keys()))
    }

    /// Whether it has a key, for all of which this row has a value.
    pub fn has_key_in(&self, row: &[Value]) -> bool {
        let has_value = |at: &usize| !matches!(row[*at], Value::Null | Value::Absent);
        !self.key.is_empty() && self.key.iter().all(has_value)
    }

    /// Whether a conflict changes any column.
    pub fn changes_rows(&self) -> bool {
        !self.updated().is_empty() || !self.reset.is_empty()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.is(name))
    }

    /// Whether we write a column of this name.
    pub fn fills(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().map(|at| &self.columns[*at])
    }

    pub fn is_in_key(&self, column: &Column) -> bool {
        self.key_columns().any(|part| part.name == column.name)
    }

    /// Whether we write a column of this name, with a value that is the message's own.
    pub fn is_from_message(&self, name: &str) -> bool {
        let mut columns = self.columns.iter();
        columns.any(|column| column.is_from_message() && column.name.is(name))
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
        let stamp = self.stamp().into_iter().flat_map(Stamp::positions);
        self.key.iter().copied().chain(stamp).collect()
    }

    pub fn key_of<'a, T>(&self, row: &'a [T]) -> Key<'a, T> {
        self.key.iter().map(|at| &row[*at]).collect()
    }

    /// The last of our columns that a database's message names, set off by `marks`.
    pub fn column_named_in(&self, message: &str, marks: &[char]) -> Option<&Identifier> {
        let names = || self.columns.iter().map(|column| &column.name);
        let mut parts = message.rsplit(marks);
        parts.find_map(|part| names().find(|name| name.is(part)))
    }
}

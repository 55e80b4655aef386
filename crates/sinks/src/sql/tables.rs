//! The tables that a SQL sink writes to, with every default and override applied.

use nats_sink_model::record::SubjectPattern;

use super::{Columns, Identifier, KeySource, TableName};

/// What a write does about a key that the table already has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    /// Updates the row.
    Upsert,
    /// Keeps the row.
    InsertIgnore,
    /// Fails.
    Insert,
    /// A plain insert into a table that is only added to.
    Append,
}

impl WriteMode {
    pub fn needs_key(self) -> bool {
        matches!(self, Self::Upsert | Self::InsertIgnore)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: TableName,
    pub key_source: KeySource,
    /// Empty only where the mode needs no key.
    pub key_columns: Vec<Identifier>,
    /// What an upsert changes in a row that exists. `None` is every column outside the key.
    pub update_columns: Option<Vec<Identifier>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tables {
    pub mode: WriteMode,
    pub columns: Columns,
    /// Each table once, the default first.
    pub(super) tables: Vec<Table>,
    pub(super) routes: Vec<(SubjectPattern, usize)>,
}

impl Tables {
    /// Each table once, the default first.
    pub fn all(&self) -> &[Table] {
        &self.tables
    }

    /// The position in [`Self::all`] of the table for this subject. The first matching route wins.
    pub fn position_for(&self, subject: &str) -> usize {
        let mut routes = self.routes.iter();
        let route = routes.find(|(pattern, _)| pattern.matches(subject));
        route.map_or(0, |(_, position)| *position)
    }
}

//! The tables that a SQL sink writes to, with every default and override applied.

use nats_sink_model::config::NULL;
use nats_sink_model::record::{PayloadMode, SubjectPattern};
use nats_sink_model::{choice, section};

use super::{Columns, FieldPath, IdempotencyConfig, KeySource};
use crate::table::fields::Fields;
use crate::table::{Identifier, TableName};

section! {
    /// A table for some subjects.
    pub struct TableRoute {
        /// The subjects, with `*` and `>` as wildcards.
        subject: SubjectPattern,
        /// Their table.
        table: String,
        /// This table's key, if it is not the sink's.
        idempotency: Option<IdempotencyConfig> = NULL,
        /// The columns that an upsert changes here, if they are not the sink's.
        upsert_update_columns: Option<Vec<String>> = NULL,
    }
}

choice! {
    /// What a write does about a key that another message holds.
    pub enum WriteMode {
        /// Refuses the message.
        Insert = "insert",
        /// Keeps the row.
        InsertIgnore = "insert_ignore",
        /// Updates the row.
        Upsert = "upsert",
        /// A plain insert into a table that is only added to.
        Append = "append",
    }
}

impl WriteMode {
    pub fn needs_key(self) -> bool {
        matches!(self, Self::Upsert | Self::InsertIgnore)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct EventTable {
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
    pub payload_mode: PayloadMode,
    pub columns: Columns,
    pub fields: Fields,
    /// `RECEIVED_AT`, unless the config uses that name.
    pub inserted_at: Option<Identifier>,
    /// Each table once, the default first.
    pub(super) tables: Vec<EventTable>,
    pub(super) routes: Vec<(SubjectPattern, usize)>,
}

impl Tables {
    /// Each table once, the default first.
    pub fn all(&self) -> &[EventTable] {
        &self.tables
    }

    /// The position in [`Self::all`] of the table for this subject. The first matching route wins.
    pub fn position_for(&self, subject: &str) -> usize {
        let mut routes = self.routes.iter();
        let route = routes.find(|(pattern, _)| pattern.matches(subject));
        route.map_or(0, |(_, position)| *position)
    }

    /// The `payload_field` of a table that some of these subjects may go to.
    pub fn payload_key_for(&self, subjects: &SubjectPattern) -> Option<&FieldPath> {
        let key_of = |position: usize| match &self.tables[position].key_source {
            KeySource::PayloadField(path) => Some(path),
            _ => None,
        };
        for (pattern, position) in &self.routes {
            let key = key_of(*position).filter(|_| pattern.overlaps(subjects));
            if key.is_some() || pattern.covers(subjects) {
                return key;
            }
        }
        key_of(0)
    }
}

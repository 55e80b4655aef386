//! The tables that a SQL sink writes to, with every default and override applied.

use nats_sink_model::choice;
use nats_sink_model::record::{PayloadMode, SubjectPattern};

use super::{Columns, FieldPath, KeySource, NameRules};
use crate::changes::Reading;
use crate::table::fields::{FieldConfig, Fields};
use crate::table::{Identifier, TableName};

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

choice! {
    /// What an update does to a column that its message does not mention.
    pub enum Missing {
        /// Gives it what a new row would get.
        Reset = "reset",
        Keep = "keep",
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
    pub columns: Columns,
    pub fields: Fields,
    pub reading: Reading,
    pub missing: Missing,
    /// `RECEIVED_AT`, unless the config uses that name or chooses the event columns.
    pub inserted_at: Option<Identifier>,
    pub key_source: KeySource,
    /// Empty where the mode needs no key, or the table has no columns for the default one.
    pub key_columns: Vec<Identifier>,
    /// What an upsert changes in a row that exists. `None` is every column outside the key.
    pub update_columns: Option<Vec<Identifier>>,
}

impl EventTable {
    /// Takes the fields that [`Fields::with_columns`] has made of its own.
    pub(super) fn follow(&mut self, fields: Fields, rules: &NameRules) {
        let before = self.columns.typed().to_vec();
        self.columns.follow(&fields, rules);
        self.fields = fields;
        for name in &mut self.key_columns {
            if let Some(at) = before.iter().position(|it| it.same_column(name)) {
                name.clone_from(&self.columns.typed()[at]);
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tables {
    pub mode: WriteMode,
    pub payload_mode: PayloadMode,
    pub(super) rules: NameRules,
    /// Each table once, the default first.
    pub(super) tables: Vec<EventTable>,
    pub(super) routes: Vec<(SubjectPattern, usize)>,
    /// Without it, the first table is only that of a route, and other subjects are rejected.
    pub(super) has_default: bool,
    /// Those of each table in turn.
    pub(super) all_fields: Vec<FieldConfig>,
}

impl Tables {
    /// Each table once, the default first.
    pub fn all(&self) -> &[EventTable] {
        &self.tables
    }

    /// The position in [`Self::all`] of the table for this subject. The first matching route wins.
    pub fn route_for(&self, subject: &str) -> Option<usize> {
        let mut routes = self.routes.iter();
        let route = routes.find(|(pattern, _)| pattern.matches(subject));
        route
            .map(|(_, position)| *position)
            .or(self.has_default.then_some(0))
    }

    /// The same, with the first table for a subject that has none.
    pub fn position_for(&self, subject: &str) -> usize {
        self.route_for(subject).unwrap_or(0)
    }

    /// Whether the columns of any table follow the data.
    pub fn has_auto(&self) -> bool {
        self.tables
            .iter()
            .any(|table| table.fields.auto().is_some())
    }

    /// The fields of each table in turn.
    pub fn all_fields(&self) -> &[FieldConfig] {
        &self.all_fields
    }

    /// The tables that some of these subjects may go to. One may come more than once.
    pub fn reached_by(&self, subjects: &SubjectPattern) -> Vec<&EventTable> {
        let mut reached = Vec::new();
        for (pattern, position) in &self.routes {
            if pattern.overlaps(subjects) {
                reached.push(&self.tables[*position]);
            }
            if pattern.covers(subjects) {
                return reached;
            }
        }
        reached.extend(self.has_default.then(|| &self.tables[0]));
        reached
    }

    /// The `payload_field` of a table that some of these subjects may go to.
    pub fn payload_key_for(&self, subjects: &SubjectPattern) -> Option<&FieldPath> {
        let mut tables = self.reached_by(subjects).into_iter();
        tables.find_map(|table| match &table.key_source {
            KeySource::PayloadField(path) => Some(path),
            _ => None,
        })
    }
}

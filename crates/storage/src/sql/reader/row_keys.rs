//! The key of a SQL row, by which a message without a row of its own finds the one that stands for it.

use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;

use nats_sink_model::record::{Record, Timestamp};

use super::has_whole_records;
use crate::read_back::Sharing;
use crate::sql::{Description, Events, Field, KeySource, Tables};
use crate::table::fields::{FieldType, Value};
use crate::table::{KeyRule, OwnedRows, Projection};

pub(super) struct RowKeys {
    /// The sink's own, so that a message has the key that the sink would give it.
    pub projection: Events,
    /// For each table.
    sharing: Vec<Sharing>,
    /// For each table that has been read. Its columns may store several spellings of a key alike.
    descriptions: Vec<OnceLock<Description>>,
    /// For each table. `None` where rows are read without their keys.
    hashers: Vec<Option<RandomState>>,
}

impl RowKeys {
    pub fn new(config: &Tables) -> Self {
        let projection = Events::new(config, KeyRule::NewestWins);
        let sharing = config
            .all()
            .iter()
            .zip(projection.tables())
            .map(|(settings, table)| {
                if table.key.is_empty() || !settings.reading.is_plain() {
                    return Sharing::Unknown;
                }
                if table.key_rule == KeyRule::Position {
                    return Sharing::None;
                }
                // nats-sinks leaves the row's sequence as it is, unless that is a column to update.
                let follows =
                    settings.update_columns.is_none() || settings.key_source == KeySource::Fields;
                let id = settings.columns.name_of(Field::MessageId);
                Sharing::RowKey {
                    by_newer: follows && !table.updated().is_empty(),
                    is_message_id: settings.key_source == KeySource::MessageId
                        && has_whole_records(settings)
                        && id.is_some_and(|id| settings.key_columns.contains(id)),
                }
            });
        let hasher = |settings| has_whole_records(settings).then(RandomState::new);
        Self {
            sharing: sharing.collect(),
            descriptions: vec![OnceLock::new(); config.all().len()],
            projection,
            hashers: config.all().iter().map(hasher).collect(),
        }
    }

    pub fn learn(&self, table: usize, description: &Description) {
        self.descriptions[table].get_or_init(|| description.clone());
    }

    pub fn sharing(&self, table: usize) -> Sharing {
        self.sharing[table]
    }

    /// `None` if the sink would refuse the message as it is.
    pub fn of_message(&self, message: &Record) -> Option<i64> {
        let rows = OwnedRows::of(&self.projection, message, Timestamp::now()).ok()?;
        let row = rows.0.first()?;
        self.of_row(row.table, &row.values)
    }

    /// `None` if messages do not share keys, or the key holds JSON, which a database may rewrite.
    pub fn of_row(&self, position: usize, row: &[Value]) -> Option<i64> {
        if self.sharing[position] == Sharing::None {
            return None;
        }
        let table = &self.projection.tables()[position];
        let value = |at: &usize| {
            let (column, value) = (&table.columns[*at], row[*at].clone());
            let description = self.descriptions[position].get();
            match description.and_then(|it| it.column(&column.name)) {
                _ if column.kind == FieldType::Json => None,
                Some(stored) => Some(stored.respell(column, value)),
                None => Some(column.kind.restore(value)),
            }
        };
        let key: Vec<_> = table.key.iter().map(value).collect::<Option<_>>()?;
        Some(
            self.hashers[position]
                .as_ref()?
                .hash_one((position, key))
                .cast_signed(),
        )
    }
}

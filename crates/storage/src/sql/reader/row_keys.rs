//! The key of a SQL row, by which a message without a row of its own finds the one that stands for it.

use std::hash::{BuildHasher, RandomState};

use nats_sink_model::record::{Record, Timestamp};

use crate::read_back::Sharing;
use crate::sql::{Events, Field, KeySource, Tables};
use crate::table::fields::{FieldType, Value};
use crate::table::{KeyRule, OwnedRows, Projection};

pub(super) struct RowKeys {
    /// The sink's own, so that a message has the key that the sink would give it.
    projection: Events,
    /// For each table.
    sharing: Vec<Sharing>,
    hasher: RandomState,
}

impl RowKeys {
    pub fn new(config: &Tables) -> Self {
        let projection = Events::new(config, KeyRule::NewestWins);
        let sharing = config
            .all()
            .iter()
            .zip(projection.tables())
            .map(|(settings, table)| {
                if table.key_rule == KeyRule::Position {
                    return Sharing::None;
                }
                // nats-sinks leaves the row's sequence as it is, unless that is a column to update.
                let follows =
                    settings.update_columns.is_none() || settings.key_source == KeySource::Fields;
                let id = config.columns.name_of(Field::MessageId);
                Sharing::RowKey {
                    by_newer: follows && !table.updated().is_empty(),
                    is_message_id: settings.key_source == KeySource::MessageId
                        && settings.key_columns.contains(id),
                }
            });
        Self {
            sharing: sharing.collect(),
            projection,
            hasher: RandomState::new(),
        }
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
            let kind = table.columns[*at].kind;
            (kind != FieldType::Json).then(|| kind.restore(row[*at].clone()))
        };
        let key: Vec<_> = table.key.iter().map(value).collect::<Option<_>>()?;
        Some(self.hasher.hash_one((position, key)).cast_signed())
    }
}

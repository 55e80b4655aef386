//! The columns of the event table.

use nats_sink_model::config::Reader;

use super::NameRules;
use crate::table::Identifier;
use crate::table::fields::{FieldType, Fields};

/// Declares each column once: as a setting, and as a [`Field`].
macro_rules! event_columns {
    ($($(#[doc = $doc:literal])* $variant:ident, $setting:ident = $default:literal;)*) => {
        nats_sink_model::section! {
            /// The column that receives each part of a record.
            pub struct ColumnNames {
                $($(#[doc = $doc])* $setting: String = $default,)*
            }
        }

        /// The part of a record that a column holds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Field {
            $($(#[doc = $doc])* $variant,)*
        }

        impl Field {
            pub(super) const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its key in `columns`.
            pub(super) fn setting(self) -> &'static str {
                match self { $(Self::$variant => stringify!($setting),)* }
            }
        }

        /// The names that the event table takes by default.
        pub fn reserved_names() -> impl Iterator<Item = String> {
            let all = Field::ALL.iter().zip([$($default),*]);
            let usual = all.filter(|(field, _)| **field != Field::RowIndex);
            usual.map(|(_, name)| name.to_owned())
        }

        impl ColumnNames {
            /// Each field, the path of its setting, and its column.
            pub(super) fn entries(&self) -> Vec<(Field, &'static str, &str)> {
                vec![$((
                    Field::$variant,
                    concat!("columns.", stringify!($setting)),
                    self.$setting.as_str(),
                )),*]
            }
        }
    };
}

event_columns! {
    /// The stream's name.
    StreamName, stream_name = "STREAM_NAME";
    /// The message's sequence number in the stream.
    StreamSequence, stream_sequence = "STREAM_SEQUENCE";
    /// The subject.
    Subject, subject = "SUBJECT";
    /// The message's id, or the key that `idempotency.payload_field` finds.
    MessageId, message_id = "MESSAGE_ID";
    /// The priority.
    Priority, priority = "PRIORITY";
    /// The classification.
    Classification, classification = "CLASSIFICATION";
    /// The labels, joined by semicolons.
    Labels, labels = "LABELS";
    /// When the publisher made the message, or else when the stream stored it.
    MessageCreatedAt, message_created_at_epoch_ns = "MESSAGE_CREATED_AT_EPOCH_NS";
    /// When the stream stored the message.
    JetStreamTimestamp, jetstream_timestamp_epoch_ns = "JETSTREAM_TIMESTAMP_EPOCH_NS";
    /// When the worker received the message.
    ReceivedAt, received_at_epoch_ns = "RECEIVED_AT_EPOCH_NS";
    /// When the worker wrote the row.
    StoredAt, stored_at_epoch_ns = "STORED_AT_EPOCH_NS";
    /// The payload, as JSON.
    Payload, payload = "PAYLOAD_JSON";
    /// The headers, as JSON.
    Headers, headers = "HEADERS_JSON";
    /// The metadata document.
    Metadata, metadata = "METADATA_JSON";
    /// The mission metadata, as JSON.
    MissionMetadata, mission_metadata = "MISSION_METADATA_JSON";
    /// The security labels, as JSON.
    SecurityLabels, security_labels = "SECURITY_LABELS_JSON";
    /// The row's place among those of its message, from 0. Only a table with `rows` has it.
    RowIndex, row_index = "ROW_INDEX";
}

impl Field {
    pub fn kind(self) -> FieldType {
        match self {
            Self::StreamName
            | Self::Subject
            | Self::MessageId
            | Self::Priority
            | Self::Classification
            | Self::Labels => FieldType::Text,
            Self::StreamSequence
            | Self::MessageCreatedAt
            | Self::JetStreamTimestamp
            | Self::ReceivedAt
            | Self::StoredAt
            | Self::RowIndex => FieldType::Integer,
            Self::Payload
            | Self::Headers
            | Self::Metadata
            | Self::MissionMetadata
            | Self::SecurityLabels => FieldType::Json,
        }
    }
}

/// The columns that a sink writes to a table: one for each [`Field`] that it keeps, in that order,
/// then the typed ones, and last its `deleted_column`.
#[derive(Clone, Debug, PartialEq)]
pub struct Columns {
    event: Vec<(Field, Identifier)>,
    typed: Vec<Identifier>,
    deleted: Option<Identifier>,
}

impl Columns {
    pub(super) fn resolve(
        entries: &[(Field, &str, &str)],
        fields: &Fields,
        rules: &NameRules,
        reader: &mut Reader,
    ) -> Option<Self> {
        let setting_of = |column: &Identifier, columns: &Self| {
            let mut names = columns.iter().zip(entries);
            let found = names.find(|((_, name), _)| name.same_column(column));
            found.map(|(_, (_, path, _))| *path)
        };
        let read = |&(field, path, text): &_| Some((field, rules.column(path, text, reader)?));
        let columns: Vec<_> = entries.iter().map(read).collect();
        let columns = Self {
            event: columns.into_iter().collect::<Option<_>>()?,
            typed: fields.iter().map(|field| rules.fold(&field.name)).collect(),
            deleted: None,
        };
        for (index, name) in columns.typed.iter().enumerate() {
            if let Some(other) = setting_of(name, &columns) {
                let problem = format!(
                    "must differ from {other}; rename one of the two, or leave that out of \
                     event_columns"
                );
                reader.at("fields", |r| r.at(index, |r| r.fault("name", problem)));
            }
        }
        for ((_, name), (_, path, _)) in columns.iter().zip(entries) {
            if let Some(other) = setting_of(name, &columns).filter(|other| other != path) {
                rules.object_to(path, format!("must differ from {other}"), reader);
            }
        }
        Some(columns)
    }

    pub(super) fn with_deleted(
        self,
        text: &str,
        rules: &NameRules,
        reader: &mut Reader,
    ) -> Option<Self> {
        let name = rules.column("deleted_column", text, reader)?;
        let problem = "must differ from every field and event column";
        reader.require(self.position(&name).is_none(), "deleted_column", problem);
        let deleted = Some(name);
        Some(Self { deleted, ..self })
    }

    /// Names the columns of `"auto"`: as the table has them, or as it would get them.
    pub(super) fn follow(&mut self, fields: &Fields, rules: &NameRules) {
        self.typed.truncate(fields.listed().len());
        for field in &fields[self.typed.len()..] {
            self.typed
                .push(if fields.awaited().any(|it| it.name == field.name) {
                    rules.fold(&field.name)
                } else {
                    Identifier::new(field.name.as_str())
                });
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Field, &Identifier)> {
        self.event.iter().map(|(field, name)| (*field, name))
    }

    /// `None` if `event_columns` leaves it out.
    pub fn name_of(&self, field: Field) -> Option<&Identifier> {
        let found = self.iter().find(|(other, _)| *other == field);
        found.map(|(_, name)| name)
    }

    pub fn has(&self, field: Field) -> bool {
        self.name_of(field).is_some()
    }

    pub fn typed(&self) -> &[Identifier] {
        &self.typed
    }

    pub fn deleted(&self) -> Option<&Identifier> {
        self.deleted.as_ref()
    }

    /// Where this column stands in a row, if the sink writes it.
    pub fn position(&self, column: &Identifier) -> Option<usize> {
        let events = self.iter().map(|(_, name)| name);
        let mut names = events.chain(&self.typed).chain(&self.deleted);
        names.position(|name| name.same_column(column))
    }
}

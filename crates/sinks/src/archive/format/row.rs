//! The columns, and their values for one record.

use nats_sink_model::json::{JsonWriter, WriteJson};
use nats_sink_model::record::{Record, Rejection, StoredPayload, Timestamp};

use super::FileKind;
use crate::archive::config::ArchiveConfig;
use nats_sink_storage::document::fits_a_line;
use nats_sink_storage::table::fields::{Date, Decimal, FieldType, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::archive) enum Kind {
    One(FieldType),
    TextList,
}

const TEXT: Kind = Kind::One(FieldType::Text);
const JSON: Kind = Kind::One(FieldType::Json);

/// A stored format. Only plain values may precede `payload`: that is how a line's is found.
pub(in crate::archive) const COLUMNS: [(&str, Kind); 18] = [
    ("stream", TEXT),
    ("stream_sequence", Kind::One(FieldType::Integer)),
    ("subject", TEXT),
    ("timestamp", Kind::One(FieldType::Timestamp)),
    ("message_id", TEXT),
    ("payload_format", TEXT),
    ("payload_exact", Kind::One(FieldType::Boolean)),
    ("payload", JSON),
    ("headers", JSON),
    ("repeated_headers", JSON),
    ("priority", TEXT),
    ("classification", TEXT),
    ("labels", Kind::TextList),
    ("mission_metadata", JSON),
    ("security_labels", JSON),
    ("custody", JSON),
    ("metadata", JSON),
    ("storage", JSON),
];

/// The `storage` column. The note of white space is in it because a new column would break the
/// readers of an older archive, which guess the columns from its first files.
struct RowStorage<'a> {
    has_rules: bool,
    inexact: Option<StoredPayload<'a>>,
}

impl WriteJson for RowStorage<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.object(|storage| {
            if self.has_rules {
                storage.field("duplicate_policy", "skip_existing");
                storage.field("key_strategy", "stream_sequence");
                storage.field("mode", "append");
            }
            if let Some(note) = self.inexact.and_then(|it| it.white_space_note(storage)) {
                storage.field("white_space", note);
            }
        });
    }
}

#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Null,
    Text(&'a str),
    Integer(i64),
    Float(f64),
    Decimal(Decimal),
    Flag(bool),
    Time(Timestamp),
    Date(Date),
    TextList(&'a [String]),
    Json(&'a dyn WriteJson),
    /// Valid JSON from a publisher.
    JsonText(&'a str),
}

impl<'a> From<&'a Value> for Cell<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Text(text) => Self::Text(text),
            Value::Integer(number) => Self::Integer(*number),
            Value::Float(number) => Self::Float(*number),
            Value::Decimal(number) => Self::Decimal(*number),
            Value::Boolean(flag) => Self::Flag(*flag),
            Value::Timestamp(time) => Self::Time(*time),
            Value::Date(date) => Self::Date(*date),
            Value::Json(text) => Self::JsonText(text),
        }
    }
}

pub(super) struct Row<'a> {
    config: &'a ArchiveConfig,
    kind: FileKind,
    record: &'a Record,
    payload: StoredPayload<'a>,
    fields: Vec<Value>,
    stored_at: Timestamp,
}

impl<'a> Row<'a> {
    pub fn new(
        config: &'a ArchiveConfig,
        kind: FileKind,
        record: &'a Record,
        stored_at: Timestamp,
    ) -> Result<Self, Rejection> {
        Ok(Self {
            config,
            kind,
            record,
            payload: config.payload_mode.apply(record.payload())?,
            fields: config.fields.extract(record)?,
            stored_at,
        })
    }

    pub fn columns(config: &ArchiveConfig) -> impl Iterator<Item = (&str, Kind)> {
        let fields = config.fields.iter();
        let fields = fields.map(|field| (field.name.as_str(), Kind::One(field.r#type)));
        COLUMNS.into_iter().chain(fields)
    }

    /// Gives each column's name and value, in order.
    pub fn for_each(&self, mut put: impl FnMut(&str, Cell<'_>)) {
        fn text(text: Option<&str>) -> Cell<'_> {
            text.map_or(Cell::Null, Cell::Text)
        }
        fn json<T: WriteJson>(value: &Option<T>) -> Cell<'_> {
            value.as_ref().map_or(Cell::Null, |value| Cell::Json(value))
        }
        let Self { config, record, .. } = self;
        let (payload, is_exact) = self.payload();
        // The custody hashes cannot be checked without it.
        let metadata = (config.include_metadata || record.custody.is_some())
            .then(|| record.metadata(self.stored_at));
        let storage = (metadata.is_some() || !is_exact).then_some(RowStorage {
            has_rules: metadata.is_some(),
            inexact: (!is_exact).then_some(self.payload),
        });
        let repeated_headers = record.headers.repeated();
        let cells: [Cell<'_>; COLUMNS.len()] = [
            Cell::Text(&record.origin.stream),
            Cell::Integer(record.origin.stream_sequence.cast_signed()),
            Cell::Text(&record.subject),
            Cell::Time(record.origin.timestamp()),
            text(record.message_id()),
            Cell::Text(self.payload.format().as_str()),
            Cell::Flag(is_exact),
            payload,
            Cell::Json(&record.headers),
            json(&repeated_headers),
            text(record.priority.as_deref()),
            text(record.classification.as_deref()),
            Cell::TextList(&record.labels),
            json(&record.mission_metadata),
            json(&record.security_labels),
            json(&record.custody),
            json(&metadata),
            json(&storage),
        ];
        for ((name, _), cell) in COLUMNS.iter().zip(cells) {
            put(name, cell);
        }
        for (field, value) in config.fields.iter().zip(&self.fields) {
            put(&field.name, value.into());
        }
    }

    /// The cell, and whether it alone gives the bytes back.
    fn payload(&self) -> (Cell<'_>, bool) {
        let text = self.record.payload().text();
        let Some(text) = text.filter(|_| !self.payload.is_wrapped()) else {
            return (Cell::Json(&self.payload), true);
        };
        let is_exact = self.kind == FileKind::Parquet || fits_a_line(text.as_bytes());
        (Cell::JsonText(text), is_exact)
    }
}

//! The columns, and their values for one record.

use std::sync::Arc;

use nats_sink_model::json::{JsonWriter, WriteJson};
use nats_sink_model::record::{PayloadMode, Record, StoredPayload, Timestamp};
use nats_sink_storage::document::fits_a_line;
use nats_sink_storage::table::fields::FieldType::{self, Boolean, Integer, Json, Text};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{
    Cell, Change, Column, Identifier, Role, RowWriter, Table, TableName,
};

use super::FileKind;
use crate::archive::config::ArchiveConfig;

/// The one column that holds a list.
const LABELS: &str = "labels";

/// A stored format. Only plain values may precede `payload`: that is how a line's is found.
pub(in crate::archive) const COLUMNS: [(&str, FieldType); 18] = [
    ("stream", Text),
    ("stream_sequence", Integer),
    ("subject", Text),
    ("timestamp", FieldType::Timestamp),
    ("message_id", Text),
    ("payload_format", Text),
    ("payload_exact", Boolean),
    ("payload", Json),
    ("headers", Json),
    ("repeated_headers", Json),
    ("priority", Text),
    ("classification", Text),
    (LABELS, Text),
    ("mission_metadata", Json),
    ("security_labels", Json),
    ("custody", Json),
    ("metadata", Json),
    ("storage", Json),
];

/// With `rows`, it follows the others, and counts the rows of a message from 0.
pub(in crate::archive) const ROW_INDEX: &str = "row_index";

/// For one of [`COLUMNS`], or [`ROW_INDEX`].
pub(in crate::archive) fn event_column(name: &str) -> Column {
    let own = COLUMNS.into_iter().find(|(own, _)| *own == name);
    let kind = own.map_or(Integer, |(_, kind)| kind);
    Column {
        is_list: name == LABELS,
        ..Column::new(Identifier::new(name), kind, Role::Message)
    }
}

/// How to read an event column that a partition can be made of.
pub(in crate::archive) fn plain_event_value(name: &str) -> Option<fn(&Record) -> Value> {
    let read: fn(&Record) -> Value = match name {
        "stream" => |it| Value::from(&*it.origin.stream),
        "stream_sequence" => |it| it.origin.stream_sequence.cast_signed().into(),
        "subject" => |it| it.subject.as_str().into(),
        "timestamp" => |it| Value::Timestamp(it.origin.timestamp()),
        "message_id" => |it| it.message_id().into(),
        "priority" => |it| it.priority.as_deref().into(),
        "classification" => |it| it.classification.as_deref().into(),
        _ => return None,
    };
    Some(read)
}

/// The `storage` column. The note of white space and the original are in it because a new column
/// would break the readers of an older archive, which guess the columns from its first files.
struct RowStorage<'a> {
    has_rules: bool,
    inexact: Option<StoredPayload<'a>>,
    original: Option<StoredPayload<'a>>,
}

impl WriteJson for RowStorage<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.object(|storage| {
            if self.has_rules {
                storage.field("duplicate_policy", "skip_existing");
                storage.field("key_strategy", "stream_sequence");
                storage.field("mode", "append");
            }
            if let Some(original) = self.original {
                storage.field("original", original);
            }
            if let Some(note) = self.inexact.and_then(|it| it.white_space_note(storage)) {
                storage.field("white_space", note);
            }
        });
    }
}

/// The table of one commit's files.
pub(in crate::archive) struct ArchiveRows {
    pub kind: FileKind,
    pub table: Arc<Table>,
    payload_mode: PayloadMode,
    include_metadata: bool,
    /// For each of [`COLUMNS`] and then [`ROW_INDEX`].
    is_kept: Vec<bool>,
}

fn json<T: WriteJson>(value: &Option<T>) -> Cell<'_> {
    value.as_ref().map_or(Cell::Null, |value| Cell::Json(value))
}

fn borrowed(value: &Value) -> Cell<'_> {
    match value {
        Value::Text(text) => text.as_str().into(),
        Value::Json(text) => Cell::JsonText(text.into()),
        other => other.clone().into(),
    }
}

impl ArchiveRows {
    pub fn new(config: &ArchiveConfig, kind: FileKind, fields: Vec<Column>) -> Self {
        let own = config.event_names().map(event_column);
        let name = TableName {
            schema: None,
            name: Identifier::new("archive"),
        };
        let all = COLUMNS.into_iter().map(|(name, _)| name).chain([ROW_INDEX]);
        Self {
            kind,
            table: Arc::new(Table::new(name, own.chain(fields).collect())),
            payload_mode: config.payload_mode,
            include_metadata: config.include_metadata,
            is_kept: all.map(|name| config.keeps(name)).collect(),
        }
    }

    /// Gives `out` one row of a record that was not rejected.
    pub fn write(
        &self,
        record: &Record,
        row_index: usize,
        fields: &[Value],
        now: Timestamp,
        out: &mut dyn RowWriter,
    ) {
        if !self.is_kept.contains(&true) {
            return out.row(0, Change::Put, &mut fields.iter().map(borrowed));
        }
        let payload = self.payload_mode.apply(record.payload());
        let payload = payload.expect("a payload that the mode refuses gives no rows");
        let json_text = record.payload().text().filter(|_| !payload.is_wrapped());
        // Whether the payload's cell alone gives the bytes back.
        let is_exact = self.kind == FileKind::Parquet
            || json_text.is_none_or(|text| fits_a_line(text.as_bytes()));
        // The custody hashes cannot be checked without it.
        let has_metadata = self.include_metadata || record.custody.is_some();
        let metadata = has_metadata.then(|| record.metadata(now));
        let original = record.stored_original();
        let storage = (has_metadata || !is_exact || original.is_some()).then_some(RowStorage {
            original,
            has_rules: has_metadata,
            inexact: (!is_exact).then_some(payload),
        });
        let repeated_headers = record.headers.repeated();
        let cells: [Cell<'_>; COLUMNS.len() + 1] = [
            Cell::from(&*record.origin.stream),
            Cell::Integer(record.origin.stream_sequence.cast_signed()),
            record.subject.as_str().into(),
            Cell::Timestamp(record.origin.timestamp()),
            record.message_id().into(),
            payload.format().as_str().into(),
            Cell::Boolean(is_exact),
            json_text.map_or(Cell::Json(&payload), |text| Cell::JsonText(text.into())),
            Cell::Json(&record.headers),
            json(&repeated_headers),
            record.priority.as_deref().into(),
            record.classification.as_deref().into(),
            Cell::TextList(&record.labels),
            json(&record.mission_metadata),
            json(&record.security_labels),
            json(&record.custody),
            json(&metadata),
            json(&storage),
            Cell::Integer(row_index as i64),
        ];
        let kept = cells.into_iter().zip(&self.is_kept);
        let kept = kept.filter_map(|(cell, is_kept)| is_kept.then_some(cell));
        out.row(0, Change::Put, &mut kept.chain(fields.iter().map(borrowed)));
    }
}

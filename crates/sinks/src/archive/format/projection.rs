//! The columns, and their values for one record.

use std::sync::Arc;

use nats_sink_model::json::{JsonWriter, WriteJson};
use nats_sink_model::record::{Record, Rejection, StoredPayload, Timestamp};
use nats_sink_storage::document::fits_a_line;
use nats_sink_storage::table::fields::FieldType::{self, Boolean, Integer, Json, Text};
use nats_sink_storage::table::{
    Cell, Change, Column, Identifier, Projection, Role, RowWriter, Table, TableName,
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

/// One row for each record.
pub(in crate::archive) struct ArchiveRows<'a> {
    config: &'a ArchiveConfig,
    kind: FileKind,
    table: [Arc<Table>; 1],
}

impl<'a> ArchiveRows<'a> {
    pub fn new(config: &'a ArchiveConfig, kind: FileKind) -> Self {
        let own = COLUMNS.map(|(name, kind)| Column {
            is_list: name == LABELS,
            ..Column::new(Identifier::new(name), kind, Role::Message)
        });
        let fields = config.fields.iter();
        let fields = fields.map(|it| it.column(Identifier::new(it.name.as_str())));
        let name = TableName {
            schema: None,
            name: Identifier::new("archive"),
        };
        let table = Table::new(name, own.into_iter().chain(fields).collect());
        Self {
            config,
            kind,
            table: [Arc::new(table)],
        }
    }
}

fn json<T: WriteJson>(value: &Option<T>) -> Cell<'_> {
    value.as_ref().map_or(Cell::Null, |value| Cell::Json(value))
}

impl Projection for ArchiveRows<'_> {
    fn tables(&self) -> &[Arc<Table>] {
        &self.table
    }

    fn project(
        &self,
        record: &Record,
        now: Timestamp,
        out: &mut dyn RowWriter,
    ) -> Result<(), Rejection> {
        let payload = self.config.payload_mode.apply(record.payload())?;
        let fields = self.config.fields.extract(record)?;
        let json_text = record.payload().text().filter(|_| !payload.is_wrapped());
        // Whether the payload's cell alone gives the bytes back.
        let is_exact = self.kind == FileKind::Parquet
            || json_text.is_none_or(|text| fits_a_line(text.as_bytes()));
        // The custody hashes cannot be checked without it.
        let has_metadata = self.config.include_metadata || record.custody.is_some();
        let metadata = has_metadata.then(|| record.metadata(now));
        let original = record.stored_original();
        let storage = (has_metadata || !is_exact || original.is_some()).then_some(RowStorage {
            original,
            has_rules: has_metadata,
            inexact: (!is_exact).then_some(payload),
        });
        let repeated_headers = record.headers.repeated();
        let cells: [Cell<'_>; COLUMNS.len()] = [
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
        ];
        let mut cells = cells.into_iter().chain(fields.into_iter().map(Cell::from));
        out.row(0, Change::Put, &mut cells);
        Ok(())
    }
}

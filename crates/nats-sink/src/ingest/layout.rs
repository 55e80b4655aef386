//! ingestr's two tables, and their rows.

use std::sync::Arc;

use nats_sink_model::json::Style;
use nats_sink_model::record::{Reason, Record, Rejection, Timestamp};
use nats_sink_storage::table::fields::FieldType;
use nats_sink_storage::table::{
    Cell, Change, Column, Identifier, OnConflict, Projection, Role, RowWriter, Table, TableName,
};

use super::document::{Data, Envelope, Nats, message_id};
use super::{Ingest, Strategy};

/// What a column holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Data,
    Nats,
    Id,
    StreamingId,
    Envelope,
    Order,
    LoadedAt,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Data | Self::Envelope => "data",
            Self::Nats => "nats",
            Self::Id => "nats_msg_id",
            Self::StreamingId => "msg_id",
            Self::Order => "_ingestr_order",
            Self::LoadedAt => "_ingestr_loaded_at",
        }
    }

    pub fn column(self) -> Column {
        let (kind, max_chars) = match self {
            Self::Data | Self::Nats | Self::Envelope => (FieldType::Json, None),
            Self::Id | Self::StreamingId => (FieldType::Text, Some(255)),
            Self::Order => (FieldType::Integer, None),
            Self::LoadedAt => (FieldType::Timestamp, None),
        };
        let role = match self {
            Self::LoadedAt => Role::LoadTime,
            _ => Role::Message,
        };
        Column {
            max_chars,
            ..Column::new(Identifier::new(self.name()), kind, role)
        }
    }
}

/// The columns and the key of a load's table.
#[derive(Clone)]
pub(super) struct Shape {
    pub parts: Vec<Part>,
    pub key: Vec<Part>,
    keeps_stored_rows: bool,
    pub wraps_nul: bool,
    /// A finite run has one time for all its rows, and a streaming run one for each flush.
    loaded_at: Option<Timestamp>,
}

impl Shape {
    pub fn of(ingest: &Ingest, strategy: Strategy) -> Result<Self, Reason> {
        let is_streaming = ingest.streaming.is_some();
        let (mut parts, id) = if is_streaming {
            (
                vec![Part::StreamingId, Part::Envelope, Part::Order],
                Part::StreamingId,
            )
        } else {
            (vec![Part::Data, Part::Nats, Part::Id], Part::Id)
        };
        let is_named = |part: &Part, name: &str| part.name().eq_ignore_ascii_case(name.trim());
        let names = &ingest.primary_key;
        if let Some(name) = names
            .iter()
            .find(|name| !parts.iter().any(|it| is_named(it, name)))
        {
            let known: Vec<_> = parts.iter().map(|part| part.name()).collect();
            return Err(Reason::new(format_args!(
                "--primary-key: \"{name}\" is not one of {}. For a key from the payload, use \
                 `nats-sink run` with a SQL sink's upsert_key",
                known.join(", ")
            )));
        }
        let mut key = parts.clone();
        key.retain(|part| match names.as_slice() {
            _ if is_streaming && strategy == Strategy::Append => false,
            [] => *part == id,
            names => names.iter().any(|name| is_named(part, name)),
        });
        parts.extend(ingest.load_timestamp.then_some(Part::LoadedAt));
        Ok(Self {
            parts,
            key,
            keeps_stored_rows: strategy == Strategy::Append,
            wraps_nul: !ingest.destination.dialect().takes_nul_in_json(),
            loaded_at: (!is_streaming).then(Timestamp::now),
        })
    }

    /// True if the key is a place in the stream, so that no two messages of a stream share it.
    pub fn is_keyed_by_place(&self) -> bool {
        let is_place = |part: &Part| matches!(part, Part::Id | Part::StreamingId | Part::Order);
        !self.key.is_empty() && self.key.iter().all(is_place)
    }

    pub fn is_streaming(&self) -> bool {
        self.loaded_at.is_none()
    }

    /// `key` may differ from the shape's own in ways that make a write cheaper.
    pub fn projection(&self, name: &TableName, key: &[Part]) -> Arc<dyn Projection> {
        let positions = 0..self.parts.len();
        let (key, others): (Vec<_>, Vec<_>) =
            positions.partition(|at| key.contains(&self.parts[*at]));
        let mut table = Table::new(
            name.clone(),
            self.parts.iter().map(|it| it.column()).collect(),
        );
        table.key = key;
        table.on_conflict = if self.keeps_stored_rows || others.is_empty() {
            OnConflict::Keep
        } else {
            OnConflict::Update(others)
        };
        Arc::new(IngestRows {
            shape: self.clone(),
            table: [Arc::new(table)],
        })
    }
}

/// One row for each record.
struct IngestRows {
    shape: Shape,
    table: [Arc<Table>; 1],
}

impl Projection for IngestRows {
    fn tables(&self) -> &[Arc<Table>] {
        &self.table
    }

    fn project(
        &self,
        record: &Record,
        now: Timestamp,
        out: &mut dyn RowWriter,
    ) -> Result<(), Rejection> {
        const STYLE: Style = Style::AS_WRITTEN;
        let (data_bytes, nats_bytes) = (record.payload().len() + 2, record.subject.len() + 224);
        let data = Data {
            record,
            may_escape_nul: !self.shape.wraps_nul,
        };
        let cell = |part: &Part| match part {
            Part::Data => Cell::json_in(STYLE, data, data_bytes),
            Part::Nats => Cell::json_in(STYLE, Nats(record), nats_bytes),
            Part::Envelope => Cell::json_in(STYLE, Envelope(data), data_bytes + nats_bytes + 16),
            Part::Id | Part::StreamingId => Cell::Text(message_id(&record.origin).into()),
            Part::Order => i64::try_from(record.origin.stream_sequence).ok().into(),
            Part::LoadedAt => Cell::Timestamp(self.shape.loaded_at.unwrap_or(now)),
        };
        out.row(0, Change::Put, &mut self.shape.parts.iter().map(cell));
        Ok(())
    }
}

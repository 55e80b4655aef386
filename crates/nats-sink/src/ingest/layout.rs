//! ingestr's two tables, as layouts of the SQL writer.

use std::sync::Arc;

use nats_sink_model::json::{JsonWriter, Style, WriteJson};
use nats_sink_model::record::{Reason, Record, Rejection, Timestamp};
use nats_sink_sinks::postgres::Queryable;
use nats_sink_storage::sql::{Column, Identifier, Layout, OnConflict, Row, Table, TableName};
use nats_sink_storage::table::fields::{FieldType, Value};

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
        Column {
            max_chars,
            ..Column::new(Identifier::new(self.name()), kind)
        }
    }
}

/// The columns and the key of a load's table.
#[derive(Clone)]
pub(super) struct Shape {
    pub parts: Vec<Part>,
    pub key: Vec<Part>,
    keeps_stored_rows: bool,
    wraps_nul: bool,
    /// A finite run has one time for all its rows, and a streaming run one for each flush.
    loaded_at: Option<Timestamp>,
}

impl Shape {
    pub fn of(ingest: &Ingest, strategy: Strategy) -> Result<Self, Reason> {
        let is_streaming = ingest.streaming.is_some();
        let (mut parts, id) = match is_streaming {
            true => (
                vec![Part::StreamingId, Part::Envelope, Part::Order],
                Part::StreamingId,
            ),
            false => (vec![Part::Data, Part::Nats, Part::Id], Part::Id),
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
    pub fn layout(&self, name: &TableName, key: &[Part]) -> Arc<dyn Layout> {
        let positions = 0..self.parts.len();
        let (key, others): (Vec<_>, Vec<_>) =
            positions.partition(|at| key.contains(&self.parts[*at]));
        let table = Table {
            name: name.clone(),
            columns: self.parts.iter().map(|part| part.column()).collect(),
            on_conflict: match self.keeps_stored_rows || others.is_empty() {
                true => OnConflict::Keep,
                false => OnConflict::Update(others),
            },
            key,
            stamp: None,
            inserted_at: None,
        };
        let layout = Rows {
            shape: self.clone(),
            table: [Arc::new(table)],
        };
        match self.wraps_nul {
            // A header may have a NUL too.
            true => Arc::new(Queryable {
                layout,
                payload_column: None,
            }),
            false => Arc::new(layout),
        }
    }
}

struct Rows {
    shape: Shape,
    table: [Arc<Table>; 1],
}

fn json(value: impl WriteJson, usual_bytes: usize) -> Value {
    let mut text = String::with_capacity(usual_bytes);
    value.write_json(&mut JsonWriter::new(&mut text, Style::AS_WRITTEN));
    Value::Json(text)
}

impl Layout for Rows {
    fn tables(&self) -> &[Arc<Table>] {
        &self.table
    }

    fn row(&self, record: &Record, now: Timestamp) -> Result<(usize, Row), Rejection> {
        let (data_bytes, nats_bytes) = (record.payload().len() + 2, record.subject.len() + 224);
        let data = Data {
            record,
            may_escape_nul: !self.shape.wraps_nul,
        };
        let value = |part: &Part| match part {
            Part::Data => json(data, data_bytes),
            Part::Nats => json(Nats(record), nats_bytes),
            Part::Envelope => json(Envelope(data), data_bytes + nats_bytes + 16),
            Part::Id | Part::StreamingId => message_id(&record.origin).into(),
            Part::Order => i64::try_from(record.origin.stream_sequence).ok().into(),
            Part::LoadedAt => Value::Timestamp(self.shape.loaded_at.unwrap_or(now)),
        };
        Ok((0, self.shape.parts.iter().map(value).collect()))
    }
}

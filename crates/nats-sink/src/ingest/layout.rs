//! ingestr's two tables, and their rows.

use std::sync::Arc;

use nats_sink_model::json::Style;
use nats_sink_model::record::{Reason, Record, Rejection, Timestamp};
use nats_sink_storage::table::{
    Cell, Change, Identifier, OnConflict, Projection, RowWriter, Table, TableName,
};

use super::columns::LoadColumn;
use super::document::{Data, Envelope, Nats, message_id};
use super::part::Part;
use super::{Ingest, Strategy};

/// The columns and the key of a load's table.
#[derive(Clone)]
pub(super) struct Shape {
    pub columns: Vec<LoadColumn>,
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
        parts.extend(ingest.load_timestamp.then_some(Part::LoadedAt));
        let columns = LoadColumn::all(&parts, ingest)?;
        let key = match named_key(&columns, &ingest.primary_key)? {
            _ if is_streaming && strategy == Strategy::Append => Vec::new(),
            none if none.is_empty() => vec![id],
            named => named,
        };
        let shape = Self {
            columns,
            key,
            keeps_stored_rows: strategy == Strategy::Append,
            wraps_nul: !ingest.destination.takes_nul_in_json(),
            loaded_at: (!is_streaming).then(Timestamp::now),
        };
        shape.check_key()?;
        let has_a_time = shape.names_messages() || shape.intact(Part::LoadedAt).is_some();
        if strategy != Strategy::Replace && shape.is_keyed_by_place() && !has_a_time {
            let problem = "without the nats object or _ingestr_loaded_at, no column would show that \
                           the stream was deleted and made again, and its new messages would \
                           overwrite rows or be passed over. Keep one of the two as it is";
            return Err(problem.into());
        }
        Ok(shape)
    }

    fn check_key(&self) -> Result<(), Reason> {
        for part in &self.key {
            let Some(found) = self.column_of(*part) else {
                return Err(Reason::new(format_args!(
                    "--sql-exclude-columns: {} is the key, without which a redelivery would make a \
                     second row",
                    part.name()
                )));
            };
            if found
                .mask
                .as_ref()
                .is_some_and(|it| !it.keeps_values_apart())
            {
                return Err(Reason::new(format_args!(
                    "--mask: the column {} is in the key, and different messages would overwrite \
                     each other. Use hmac or hash",
                    found.column.name
                )));
            }
        }
        Ok(())
    }

    pub fn position_of(&self, part: Part) -> Option<usize> {
        self.columns.iter().position(|it| it.part == Some(part))
    }

    fn column_of(&self, part: Part) -> Option<&LoadColumn> {
        Some(&self.columns[self.position_of(part)?])
    }

    /// The name of the column that holds this part, unless it is left out or changed.
    pub fn intact(&self, part: Part) -> Option<&Identifier> {
        let found = self.column_of(part).filter(|it| it.is_intact())?;
        Some(&found.column.name)
    }

    /// True if the key is a place in the stream, so that no two messages of a stream share it.
    pub fn is_keyed_by_place(&self) -> bool {
        let is_place = |part: &Part| matches!(part, Part::Id | Part::StreamingId | Part::Order);
        !self.key.is_empty() && self.key.iter().all(is_place)
    }

    /// Whether a row says which message it came from, and when the stream stored that.
    pub fn names_messages(&self) -> bool {
        self.intact(Part::Nats)
            .or(self.intact(Part::Envelope))
            .is_some()
    }

    /// Whether each message gives a row that is written whatever the table holds, so that a commit
    /// needs nothing of the message but that row.
    pub fn needs_only_rows(&self) -> bool {
        let overwrites = self.is_keyed_by_place() && !self.keeps_stored_rows;
        (self.key.is_empty() || (overwrites && self.names_messages()))
            && self.columns.iter().all(LoadColumn::is_intact)
    }

    pub fn is_streaming(&self) -> bool {
        self.loaded_at.is_none()
    }

    /// `key` may differ from the shape's own in ways that make a write cheaper.
    pub fn projection(&self, name: &TableName, key: &[Part]) -> Arc<dyn Projection> {
        let is_in_key = |at: &usize| self.columns[*at].part.is_some_and(|it| key.contains(&it));
        let (key, others): (Vec<_>, Vec<_>) = (0..self.columns.len()).partition(is_in_key);
        let columns = self.columns.iter().map(|it| it.column.clone());
        let mut table = Table::new(name.clone(), columns.collect());
        table.key = key;
        table.on_conflict = if self.keeps_stored_rows || others.is_empty() {
            OnConflict::Keep
        } else {
            OnConflict::Update(others)
        };
        Arc::new(IngestRows {
            shape: self.clone(),
            table: [Arc::new(table)],
            is_intact: self.columns.iter().all(LoadColumn::is_intact),
            hides_digest: self
                .column_of(Part::Data)
                .is_none_or(|it| it.mask.is_some())
                && !self.is_streaming(),
        })
    }
}

/// The parts that `--primary-key` names, in the order of their columns.
fn named_key(columns: &[LoadColumn], names: &[String]) -> Result<Vec<Part>, Reason> {
    let candidates = || {
        let all = columns.iter();
        all.filter(|it| it.part.is_some_and(|part| part != Part::LoadedAt))
    };
    let is_unknown = |name: &&String| !candidates().any(|it| it.answers_to(name));
    if let Some(name) = names.iter().find(is_unknown) {
        let known: Vec<_> = candidates().map(|it| it.column.name.as_str()).collect();
        return Err(Reason::new(format_args!(
            "--primary-key: \"{name}\" is not one of {}. For a key from the payload, use \
             `nats-sink run` with a SQL sink's upsert_key",
            known.join(", ")
        )));
    }
    let named = candidates().filter(|it| names.iter().any(|name| it.answers_to(name)));
    Ok(named.filter_map(|it| it.part).collect())
}

/// One row for each record.
struct IngestRows {
    shape: Shape,
    table: [Arc<Table>; 1],
    /// No value is converted, so none can be refused.
    is_intact: bool,
    /// The payload is masked or left out, beside a column that holds the headers.
    hides_digest: bool,
}

impl IngestRows {
    fn cell(&self, column: &LoadColumn, record: &Record, now: Timestamp) -> Cell<'static> {
        const STYLE: Style = Style::AS_WRITTEN;
        let (data_bytes, nats_bytes) = (record.payload().len() + 2, record.subject.len() + 224);
        let data = Data {
            record,
            may_escape_nul: !self.shape.wraps_nul,
            keeps_padding: column.is_intact(),
        };
        let nats = Nats {
            record,
            hides_digest: self.hides_digest,
        };
        let Some(part) = column.part else {
            return Cell::Null;
        };
        match part {
            Part::Data => Cell::json_in(STYLE, data, data_bytes),
            Part::Nats => Cell::json_in(STYLE, nats, nats_bytes),
            Part::Envelope => Cell::json_in(STYLE, Envelope(data), data_bytes + nats_bytes + 16),
            Part::Id | Part::StreamingId => {
                let origin = &record.origin;
                Cell::Text(message_id(&origin.stream, origin.stream_sequence).into())
            }
            Part::Order => i64::try_from(record.origin.stream_sequence).ok().into(),
            Part::LoadedAt => Cell::Timestamp(self.shape.loaded_at.unwrap_or(now)),
        }
    }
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
        let columns = self.shape.columns.iter();
        if self.is_intact {
            let mut cells = columns.map(|it| self.cell(it, record, now));
            out.row(0, Change::Put, &mut cells);
            return Ok(());
        }
        let cell = |it: &LoadColumn| match self.cell(it, record, now) {
            Cell::JsonText(json) if !it.is_intact() => it.changed(json.into_owned(), record),
            intact => Ok(intact),
        };
        let cells = columns.map(cell).collect::<Result<Vec<_>, _>>()?;
        out.row(0, Change::Put, &mut cells.into_iter());
        Ok(())
    }
}

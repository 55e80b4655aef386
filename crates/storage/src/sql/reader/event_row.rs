//! A row of an event table or of its side table, as a stored record.

use nats_sink_model::json::{Json, Object, has_escaped_nul};
use nats_sink_model::json_object;

use super::{SqlReader, agrees, has_whole_records};
use crate::read_back::{Body, Fidelity, ReadError, StoredRecord, WRAPPER_KEY};
use crate::sql::stamps::KeyStamps;
use crate::sql::{EventTable, Field, KeySource, StoredColumn};
use crate::table::fields::{FieldType, Value};
use crate::table::{Table, TableName};

impl SqlReader<'_> {
    /// `row` and `real` have an item for each column. One that was not read is absent.
    pub(super) fn record(
        &self,
        position: usize,
        real: &[Option<&StoredColumn>],
        mut row: Vec<Value>,
        fidelity: Fidelity,
    ) -> Result<StoredRecord, ReadError> {
        let (table, settings) = (self.table(position), &self.tables.all()[position]);
        let row_key = self.row_keys.of_row(position, &row);
        let is_marked = table
            .deletes
            .mark()
            .is_some_and(|at| row[at] != Value::Null);
        let first_typed = settings.columns.iter().count();
        let typed = row.split_off(first_typed);
        let events = settings.columns.iter().map(|(field, _)| field).zip(row);
        let events = events
            .filter(|(_, value)| *value != Value::Absent)
            .collect();
        let mut record = of_events(settings, events, fidelity)?;
        record.row_key = row_key;
        record.is_bare = !has_whole_records(settings);
        record.needs_its_message = table.mirrors_stream && !is_marked;
        if !self.is_inspected(position) {
            let is_held = |field: usize, sent: &Value, stored: &Value| {
                let (at, columns) = (first_typed + field, &table.columns);
                // The field may be newer than the row, whose payload has the value all the same.
                *stored == Value::Null
                    || real[at].is_none_or(|real| agrees(real, &columns[at], sent, stored))
            };
            record.check_typed(&settings.fields, self.keys, typed, is_held);
        }
        Ok(record)
    }
}

/// For a key that has had a put.
pub(super) fn of_stamps(
    table: &Table,
    side_table: &TableName,
    stamps: KeyStamps,
) -> Result<StoredRecord, ReadError> {
    let put = stamps.put.as_ref();
    let fields = json_object! {
        "stream": put.map(|put| &*put.stream),
        "stream_sequence": put.map(|put| put.sequence),
        "jetstream_timestamp_epoch_ns": put.and_then(|put| put.time_ns),
        "subject": "",
    };
    let place = format_args!("table {side_table}");
    let mut record = StoredRecord::located(place, StoredRecord::new(fields, None))?;
    let is_marked = put.is_some_and(|put| put.gives_way_to(stamps.deleted.as_ref()));
    (record.is_bare, record.needs_its_message) = (true, table.mirrors_stream && !is_marked);
    Ok(record)
}

fn of_events(
    table: &EventTable,
    row: Vec<(Field, Value)>,
    fidelity: Fidelity,
) -> Result<StoredRecord, ReadError> {
    let place = format!("table {}", table.name);
    let damaged = |problem: &str| {
        let sequence = row.iter().find(|(it, _)| *it == Field::StreamSequence);
        let sequence = sequence.and_then(|(_, value)| value.to_text());
        let place = format!("{place}, sequence {}", sequence.unwrap_or_default());
        ReadError::damaged(problem).at(place)
    };
    let (mut fields, mut payload) = (Object::new(), None);
    fields.insert("subject".into(), "".into());
    for (field, value) in &row {
        let name = match field {
            Field::StreamName => "stream",
            Field::Payload => {
                payload = Some(value.to_text().unwrap_or_default());
                continue;
            }
            other => other.setting(),
        };
        let tree = match value.to_text() {
            Some(text) if field.kind() != FieldType::Text => Json::parse(&unwrapped(text))
                .map_err(|_| damaged(&format!("its {name} is not JSON")))?,
            text => text.into(),
        };
        fields.insert(name.into(), tree);
    }
    let fields = Json::Object(fields);
    let of_metadata = |key| fields.at(&["metadata", key]).cloned();
    let (custody, id) = (of_metadata("custody"), of_metadata("message_id"));
    let mut fields = fields.with("custody", custody);
    if matches!(table.key_source, KeySource::PayloadField(_)) {
        fields = fields.with("message_id", id);
    }
    let body = payload.map(|payload| body(payload, &fields, fidelity));
    StoredRecord::located(place, StoredRecord::new(fields, body))
}

/// PostgreSQL holds a document that has a NUL in the wrapper for text.
fn unwrapped(column: String) -> Vec<u8> {
    match wrapped_in(&column) {
        Some(Body { payload, .. }) if payload.text().is_some_and(has_escaped_nul) => {
            payload.bytes().to_vec()
        }
        _ => column.into(),
    }
}

/// A publisher's own JSON may look like our wrapper, but then it is longer than what that holds.
fn body(column: String, fields: &Json, fidelity: Fidelity) -> Body {
    let size = fields.at(&["metadata", "payload", "delivered_size_bytes"]);
    let size = size.and_then(Json::as_i64);
    wrapped_in(&column)
        .filter(|body| size.is_none_or(|size| size == body.payload.len() as i64))
        .unwrap_or_else(|| Body::new(column.into(), fidelity))
}

fn wrapped_in(column: &str) -> Option<Body> {
    let may_be_wrapper = column.contains(WRAPPER_KEY);
    may_be_wrapper.then(|| Body::unwrapped(column.as_bytes()))?
}

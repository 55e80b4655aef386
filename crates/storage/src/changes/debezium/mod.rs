//! Debezium's change events, as its JSON converter writes them, with or without their schema.

mod envelope;
mod image;
mod plain;
mod schema;
mod without_schema;

use nats_sink_model::placeholder::is_placeholder;
use nats_sink_model::record::{Payload, Record, Rejection};
use smallvec::smallvec;

use self::envelope::{Envelope, Operation};
use self::image::{Image, Part};
use super::{RowChange, RowChanges, Strays, invalid};
use crate::table::Change;
use crate::table::fields::{FieldConfig, Fields, JsonSlice, Value};

/// Where a message has its row, without the schema and with it.
pub(super) const ROW_PATHS: [&str; 4] =
    ["$.after", "$.before", "$.payload.after", "$.payload.before"];

pub(super) fn read(
    fields: &Fields,
    record: &Record,
    only_appends: bool,
    strays: Strays<'_>,
) -> Result<RowChanges, Rejection> {
    let Some(envelope) = Envelope::open(record)? else {
        return Ok(RowChanges::new());
    };
    let schema = envelope.schema.map(schema::of_rows).transpose()?;
    let schema = schema.as_deref();
    let only = |change, values| Ok(smallvec![RowChange { change, values }]);
    let old_key = |strays: Strays<'_>| {
        Image::of(envelope.before()?, schema).read(Part::Key, fields, record, strays)
    };
    match envelope.operation {
        Operation::Truncate if only_appends => Err(invalid(
            "it truncates its table, but the sink only adds rows to this database. Delete the \
             older rows by hand",
        )),
        Operation::Truncate => only(Change::Truncate, truncate(fields)?),
        Operation::Delete => only(Change::Delete, old_key(strays)?),
        Operation::Create | Operation::Update => {
            let after = Image::of(envelope.after()?, schema);
            let is_update = envelope.operation == Operation::Update;
            // An update need not say what the row was.
            let old_key = (is_update && envelope.has_before()).then(|| old_key(&mut |_| {}));
            let values = after.read(Part::Row, fields, record, strays)?;
            let has_moved = |old: &Vec<Value>| {
                let mut pairs = old.iter().zip(&values);
                pairs.any(|(old, new)| *old != Value::Absent && old != new)
            };
            let left = old_key.and_then(Result::ok).filter(has_moved);
            if only_appends || !is_update || left.is_some() {
                after.check_is_whole(fields)?;
            }
            let changes = [(Change::Delete, left), (Change::Put, Some(values))].into_iter();
            let present = |(change, values): (Change, Option<Vec<Value>>)| {
                values.map(|values| RowChange { change, values })
            };
            Ok(changes.filter_map(present).collect())
        }
    }
}

/// A key that is partly from outside the row tells several source tables apart.
fn truncate(fields: &Fields) -> Result<Vec<Value>, Rejection> {
    if fields.key().all(FieldConfig::reads_payload) {
        return Ok(vec![Value::Absent; fields.len()]);
    }
    Err(invalid(
        "it truncates one source table, but this table may hold the rows of several, because a \
         part of its key comes from the subject or a header. Delete those rows by hand",
    ))
}

pub(super) fn is_removal(record: &Record) -> bool {
    let operation = Envelope::open(record).ok().flatten().map(|it| it.operation);
    matches!(operation, Some(Operation::Delete | Operation::Truncate))
}

pub(super) fn is_notice(record: &Record) -> bool {
    matches!(Envelope::open(record), Ok(None))
}

/// A column that has the placeholder in the event as `sent`, and another value once it is `mapped`.
pub(super) fn lost_placeholder(sent: &Payload, mapped: &Payload) -> Option<String> {
    fn row(event: &Payload) -> Option<JsonSlice<'_>> {
        Envelope::of(JsonSlice::of(event).ok()?).ok()??.after().ok()
    }
    let is_unavailable = |value: &JsonSlice<'_>| is_placeholder(value.text().as_bytes());
    let unavailable = plain::members(row(sent)?).filter(|(_, value)| is_unavailable(value));
    let names = Vec::from_iter(unavailable.map(|(name, _)| name));
    if names.is_empty() {
        return None;
    }
    let mut columns = plain::members(row(mapped)?);
    let lost = columns.find(|(name, value)| names.contains(name) && !is_unavailable(value));
    lost.map(|(name, _)| name)
}

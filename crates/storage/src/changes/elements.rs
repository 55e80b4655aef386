//! A row for each element of a list.

use nats_sink_model::record::{Record, Rejection};

use super::{RowChange, RowChanges, Strays, invalid};
use crate::table::Change;
use crate::table::fields::{ElementPath, Fields, JsonSlice, Value};

/// The most rows that one message may give.
pub const MAX_ROWS: usize = 100_000;
/// The most memory that they may take. They commit together, so all are held at once.
pub const MAX_ROW_BYTES: usize = 64 << 20;

/// Refuses the rows of a message that take this many bytes, if those are too many.
pub fn check_size(bytes: usize) -> Result<(), Rejection> {
    if bytes <= MAX_ROW_BYTES {
        return Ok(());
    }
    Err(invalid(format!(
        "its rows would take more than {} MiB. Each repeats the event columns and the fields from \
         $, so leave the large ones out, such as the payload, with event_columns",
        MAX_ROW_BYTES >> 20
    )))
}

pub(super) fn read(
    path: &ElementPath,
    fields: &Fields,
    record: &Record,
    strays: Strays<'_>,
) -> Result<RowChanges, Rejection> {
    let found = JsonSlice::of_body(record).and_then(|body| body.elements(path));
    let found = found.map_err(|why| invalid(format!("rows {path}: {why}")))?;
    // A slip in the path would otherwise acknowledge every message, and store nothing.
    let missing = || invalid(format!("rows {path}: the payload has no such list"));
    let elements = found.ok_or_else(missing)?;
    if elements.len() > MAX_ROWS {
        let problem = format!("rows {path}: there are more than {MAX_ROWS} elements");
        return Err(invalid(problem));
    }
    let (mut rows, mut bytes) = (RowChanges::with_capacity(elements.len()), 0);
    let mut extraction = fields.scan(record);
    for (index, element) in elements.into_iter().enumerate() {
        extraction.enter(element);
        let at_index = |it: Rejection| invalid(format!("row {index} of {path}: {}", it.reason));
        let values = extraction.values().map_err(at_index)?;
        strays(extraction.strays());
        bytes += Value::weight_of(&values);
        check_size(bytes)?;
        let change = Change::Put;
        rows.push(RowChange { change, values });
    }
    Ok(rows)
}

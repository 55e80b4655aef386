//! Keeps NUL out of JSON columns. The type `json` takes `\u0000`, but `->>` then fails on that
//! row, and with it every query over the table.

use std::sync::Arc;

use nats_sink_model::json::{Style, WriteJson, has_escaped_nul};
use nats_sink_model::record::{Payload, Record, Rejection, StoredPayload, Timestamp};

use nats_sink_storage::sql::{Layout, Row, Table};
use nats_sink_storage::table::fields::Value;

/// The rows of another layout, in which each JSON value that has a NUL is wrapped.
pub struct Queryable<L> {
    pub layout: L,
    /// The position of the column that holds the payload as `payload_mode` says, if there is one.
    pub payload_column: Option<usize>,
}

fn text_with_nul(value: &Value) -> Option<&String> {
    match value {
        Value::Json(text) if has_escaped_nul(text) => Some(text),
        _ => None,
    }
}

fn wrapped(payload: &Payload) -> Value {
    Value::Json(StoredPayload::wrapped_without_nul(payload).to_json(Style::CANONICAL_ASCII))
}

impl<L: Layout> Layout for Queryable<L> {
    fn tables(&self) -> &[Arc<Table>] {
        self.layout.tables()
    }

    fn row_to_find(&self, record: &Record) -> Option<Row> {
        self.layout.row_to_find(record)
    }

    fn table_of(&self, record: &Record) -> usize {
        self.layout.table_of(record)
    }

    fn row(&self, record: &Record, now: Timestamp) -> Result<(usize, Row), Rejection> {
        let (table, row) = self.layout.row(record, now)?;
        if row.iter().all(|value| text_with_nul(value).is_none()) {
            return Ok((table, row));
        }
        let mend = |(column, value)| match text_with_nul(value) {
            None => value.clone(),
            // The value may be a wrapper already, and must not get a second.
            Some(_) if Some(column) == self.payload_column => wrapped(record.payload()),
            Some(text) => wrapped(&text.clone().into()),
        };
        Ok((table, row.iter().enumerate().map(mend).collect()))
    }
}

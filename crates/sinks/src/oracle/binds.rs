//! How rows become the binds of array statements.
//!
//! Text beyond 4,000 bytes may travel as a `LONG`. Oracle takes that only straight into a LOB
//! column, in `VALUES` or `SET`, and only after the binds of the other columns.

use std::collections::BTreeMap;

use nats_sink_storage::table::Row;
use nats_sink_storage::table::fields::{FieldType, Value};

use super::Bind;

const SHORT_BYTES: usize = 4000;

/// How a column of the real table takes its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Storage {
    Plain,
    Json,
    Lob,
}

impl Storage {
    pub fn of(declared: &str) -> Self {
        match declared {
            "JSON" => Self::Json,
            "CLOB" | "NCLOB" | "BLOB" => Self::Lob,
            _ => Self::Plain,
        }
    }
}

pub(super) struct Binder<'a> {
    /// One for each of the table's columns.
    pub storage: &'a [Storage],
    /// Before release 21, `IS JSON` refuses a bare `null`.
    pub takes_json_null: bool,
}

impl Binder<'_> {
    pub fn lobs_last(&self, positions: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut positions = Vec::from_iter(positions);
        positions.sort_by_key(|at| self.storage[*at]);
        positions
    }

    /// One array for each set of long columns. In an array a column has one type, and the server
    /// makes room in every row for its longest value.
    pub fn arrays<'r>(&self, rows: &'r [Row], positions: &[usize]) -> Vec<Vec<Vec<Bind<'r>>>> {
        let kinds = Vec::from_iter(positions.iter().map(|at| self.kind_of_nulls(*at, rows)));
        let mut arrays = BTreeMap::<Vec<usize>, Vec<_>>::new();
        for row in rows {
            let is_special = |at: &usize| match self.storage[*at] {
                Storage::Json => needs_binary_form(&row[*at]),
                _ => is_long(&row[*at]),
            };
            let long = positions.iter().copied().filter(is_special);
            let binds = positions.iter().zip(&kinds);
            let binds = binds.map(|(at, kind)| self.bind(*at, *kind, &row[*at]));
            let array = arrays.entry(long.collect()).or_default();
            array.push(binds.collect());
        }
        arrays.into_values().collect()
    }

    /// That of the column's other values, which have the real column's type and not their field's.
    fn kind_of_nulls(&self, at: usize, rows: &[Row]) -> FieldType {
        match rows
            .iter()
            .map(|row| &row[at])
            .find(|it| **it != Value::Null)
        {
            Some(Value::Integer(_) | Value::Decimal(_) | Value::Boolean(_)) => FieldType::Integer,
            Some(Value::Float(_)) => FieldType::Float,
            Some(Value::Timestamp(_) | Value::Date(_)) => FieldType::Timestamp,
            Some(Value::Bytes(_)) => FieldType::Bytes,
            _ => FieldType::Text,
        }
    }

    fn bind<'r>(&self, at: usize, kind: FieldType, value: &'r Value) -> Bind<'r> {
        match value {
            Value::Null => Bind::Null(kind),
            Value::Json(text) if text == "null" && !self.takes_json_null => {
                Bind::Null(FieldType::Json)
            }
            Value::Json(text) if self.storage[at] == Storage::Json && needs_binary_form(value) => {
                Bind::BinaryJson(text)
            }
            _ => Bind::Value(value),
        }
    }
}

fn is_long(value: &Value) -> bool {
    match value {
        // A `RAW` takes half as much as a `VARCHAR2`.
        Value::Bytes(bytes) => bytes.len() > SHORT_BYTES / 2,
        _ => value.as_str().is_some_and(|text| text.len() > SHORT_BYTES),
    }
}

/// The server would round a number in JSON text that has more digits than a `NUMBER` is sure to
/// keep. In the binary form we spell each number ourselves, or refuse it.
fn needs_binary_form(value: &Value) -> bool {
    const SURE_DIGITS: usize = 38;
    let is_other = |byte: &u8| !byte.is_ascii_digit() && *byte != b'.';
    let text = value.as_str().unwrap_or_default().as_bytes();
    is_long(value) || text.split(is_other).any(|run| run.len() > SURE_DIGITS)
}

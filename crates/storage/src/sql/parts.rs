//! Divides rows by their size.

use crate::table::Row;
use crate::table::fields::Value;

/// About how many bytes a value takes on its way to a server.
fn size(value: &Value) -> usize {
    let content = match value {
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.iter().map(size).sum(),
        _ => value.as_str().map_or(0, str::len),
    };
    content + size_of::<i64>()
}

/// Each part ends with the row that brings it to `part_bytes`.
pub fn in_parts(rows: &[Row], part_bytes: usize) -> Vec<&[Row]> {
    let mut bytes = 0;
    let is_full = |row: &Row| {
        bytes += row.iter().map(size).sum::<usize>();
        bytes >= part_bytes && std::mem::take(&mut bytes) > 0
    };
    rows.split_inclusive(is_full).collect()
}

//! Rows that own their values, so that they can be written again and cross to a driver's thread.

use std::sync::Arc;

use nats_sink_model::json::{Style, WriteJson, has_escaped_nul};
use nats_sink_model::record::{Payload, Record, Rejection, StoredPayload, Timestamp};
use smallvec::SmallVec;

use super::fields::{Stray, Value};
use super::{Cells, Change, Projection, Role, RowWriter, Table};

/// One value for each of a table's columns, in their order.
pub type Row = Arc<[Value]>;

pub struct OwnedRow {
    /// A position in [`Projection::tables`].
    pub table: usize,
    pub change: Change,
    pub values: Row,
}

/// The rows of one record. The usual single row needs no list on the heap.
pub struct OwnedRows(pub SmallVec<[OwnedRow; 1]>);

impl OwnedRows {
    pub fn of(
        projection: &dyn Projection,
        record: &Record,
        now: Timestamp,
    ) -> Result<Self, Rejection> {
        Self::with_strays(projection, record, now, |_| {})
    }

    /// The same, and shows `strays` what [`RowWriter::strays`] would get.
    pub fn with_strays(
        projection: &dyn Projection,
        record: &Record,
        now: Timestamp,
        strays: impl FnMut(&[Stray<'_>]),
    ) -> Result<Self, Rejection> {
        let mut writer = Collector(projection.tables(), SmallVec::new(), strays);
        projection.project(record, now, &mut writer)?;
        Ok(Self(writer.1))
    }

    /// The rows that `write` gives one table.
    pub fn collect(table: &Arc<Table>, write: impl FnOnce(&mut dyn RowWriter)) -> Self {
        let tables = std::slice::from_ref(table);
        let mut writer = Collector(tables, SmallVec::new(), |_: &[Stray<'_>]| {});
        write(&mut writer);
        Self(writer.1)
    }

    pub fn for_lookup(projection: &dyn Projection, record: &Record) -> Self {
        let mut writer = Collector(projection.tables(), SmallVec::new(), |_: &[Stray<'_>]| {});
        projection.project_for_lookup(record, &mut writer);
        Self(writer.1)
    }

    /// Wraps each JSON value that has a NUL. PostgreSQL's `json` takes `\u0000`, but `->>` then
    /// fails on that row, and with it every query over the table.
    pub fn wrap_nul(&mut self, tables: &[Arc<Table>], record: &Record) {
        let wrap = |payload: &Payload| {
            StoredPayload::wrapped_without_nul(payload).to_json(Style::CANONICAL_ASCII)
        };
        for row in &mut self.0 {
            let values = Arc::make_mut(&mut row.values);
            for (column, value) in tables[row.table].columns.iter().zip(values) {
                let items = match value {
                    Value::List(items) => items.as_mut_slice(),
                    single => std::slice::from_mut(single),
                };
                for item in items {
                    if let Value::Json(text) = item
                        && has_escaped_nul(text)
                    {
                        *text = match column.role {
                            // The value may be a wrapper already, and must not get a second.
                            Role::Payload => wrap(record.payload()),
                            _ => wrap(&std::mem::take(text).into()),
                        };
                    }
                }
            }
        }
    }
}

struct Collector<'a, F>(&'a [Arc<Table>], SmallVec<[OwnedRow; 1]>, F);

impl<F: FnMut(&[Stray<'_>])> RowWriter for Collector<'_, F> {
    fn strays(&mut self, strays: &[Stray<'_>]) {
        (self.2)(strays);
    }

    fn row(&mut self, table: usize, change: Change, cells: Cells<'_, '_>) {
        // Led by the columns, whose count is known, the row is allocated only once.
        let value = |_| Value::from(cells.next().expect("each column has a cell"));
        let values = self.0[table].columns.iter().map(value).collect();
        self.1.push(OwnedRow {
            table,
            change,
            values,
        });
    }
}

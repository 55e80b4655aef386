//! How a record becomes rows.

use std::sync::Arc;

use nats_sink_model::record::{Record, Rejection, Timestamp};

use super::fields::Stray;
use super::{Cell, Table};

/// The tables of a sink, and what each record changes in them.
pub trait Projection: Send + Sync {
    /// A table that another one refers to comes before that one.
    fn tables(&self) -> &[Arc<Table>];

    /// Gives `out` any number of rows, or rejects the record before the first. They are committed
    /// together or not at all. `now` is the same throughout a write.
    fn project(
        &self,
        record: &Record,
        now: Timestamp,
        out: &mut dyn RowWriter,
    ) -> Result<(), Rejection>;

    /// For a record that [`project`](Self::project) rejects: the rows to look for, if the tables may
    /// hold the message all the same. They are never written.
    fn project_for_lookup(&self, _record: &Record, _out: &mut dyn RowWriter) {}

    /// The position of the record's main table, for the engine to compare failures by.
    fn table_of(&self, _record: &Record) -> usize {
        0
    }

    /// Whether a record's rows can take many times the memory that it does.
    fn multiplies(&self) -> bool {
        false
    }

    /// Whether the record deletes or truncates. The engine then takes its success for no proof that
    /// the table accepts rows, nor a put's for proof that it lets rows go.
    fn is_removal(&self, _record: &Record) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Adds the row. If its key is taken, [`Table::on_conflict`] decides.
    Put,
    /// Does what [`Table::deletes`] says to the row that has this key, unless a newer message put
    /// it there.
    Delete,
    /// A delete of every key, for a table that [`truncates`](Table::truncates). No cell is read.
    Truncate,
}

/// One cell for each column of a table, in their order. Of a delete, only the key's are read.
pub type Cells<'a, 'b> = &'a mut dyn Iterator<Item = Cell<'b>>;

pub trait RowWriter {
    /// `table` is a position in [`Projection::tables`].
    fn row(&mut self, table: usize, change: Change, cells: Cells<'_, '_>);

    /// The keys of one row for which `"auto"` has no column.
    fn strays(&mut self, _strays: &[Stray<'_>]) {}
}

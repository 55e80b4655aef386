//! The model of a table, whatever stores it.
//!
//! A [`Projection`] turns a record into rows of [`Cell`]s, and a [`RowWriter`] gives those the form
//! that a store takes: [`OwnedRows`] for a database, [`JsonLines`] or Arrow arrays for a file.

#[cfg(feature = "arrow")]
pub mod arrow;
mod cell;
mod definition;
pub mod fields;
mod json_lines;
mod names;
mod owned_rows;
pub(crate) mod preview;
mod projection;

pub use cell::Cell;
pub use definition::{Column, Deletes, Key, KeyRule, OnConflict, Role, Stamp, Table};
pub use json_lines::JsonLines;
pub use names::{Identifier, TableName};
pub use owned_rows::{OwnedRow, OwnedRows, Row};
pub use projection::{Cells, Change, Projection, RowWriter};

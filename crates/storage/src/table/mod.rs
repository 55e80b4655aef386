//! The model of a table, whatever stores it.

pub mod fields;

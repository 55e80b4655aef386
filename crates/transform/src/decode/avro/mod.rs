//! Avro as JSON.

pub(super) mod container;
mod datum;
mod schema;

pub(super) use schema::{Schema, single_object_header};

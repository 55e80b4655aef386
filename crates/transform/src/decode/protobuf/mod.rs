//! Protobuf as JSON.

mod compile;
mod message;
mod schema;
mod well_known;
mod wire;

pub(super) use schema::Schema;

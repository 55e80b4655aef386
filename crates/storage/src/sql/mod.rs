//! What the SQL sinks have in common: one writer for the rows of any projection.
//!
//! A database joins with a [`Dialect`], a [`Connection`] and a [`Database`]. A kind of table joins
//! with a [`Projection`](crate::table::Projection), of which [`Events`] is the one that sinks'
//! configs describe.

pub mod address;
mod auto;
mod blocking;
mod capacity;
mod columns;
mod config;
mod connection;
mod deadline;
mod description;
mod dialect;
mod error;
mod events;
mod evolve;
mod held_file;
mod idempotency;
pub mod lineage;
mod load;
mod meters;
mod names;
mod parts;
mod plan;
mod pool;
mod private_file;
mod reader;
mod real_columns;
mod routes;
mod schema;
mod stamps;
mod table_rows;
mod target;
mod transaction;
mod writable;
mod writer;

pub use crate::{sql_route, sql_section};
pub use address::{DatabasePath, Password, ServerUrl, Trimmed, log_in};
pub(crate) use auto::{AutoReader, Settings as AutoSettings, foresee};
pub use auto::{Proposal, open_sink};
pub use blocking::Blocking;
pub use capacity::{
    Capacity, Misfit, Padding, array_literal, hex_literal, list_item, list_items, members,
};
pub use columns::{ColumnNames, Columns, Field, reserved_names};
pub use config::{
    DEFAULT_TABLE, LayoutFields, SharedFields, SqlConfig, SqlSection, TableFields, TableRoute,
};
pub use connection::{
    Connection, Database, EachRow, SessionId, confirm_stored, find_typed, key_lists,
    refused_stamps, write_stamps_now,
};
pub use deadline::{DEFAULT_TIMEOUT, with_deadlines};
pub use description::{Description, StoredColumn};
pub use dialect::{Dialect, join};
pub use error::{DbError, Fault};
pub use events::Events;
pub use evolve::{add_column, widen_column};
pub use held_file::HeldFile;
pub use idempotency::{FieldPath, IdempotencyConfig, KeySource, KeyStrategy};
pub use meters::Meters;
pub use names::{Case, Length, NameRules};
pub use parts::in_parts;
pub use private_file::{create_empty_file, create_folders, set_mode};
pub(crate) use reader::SqlReader;
pub use real_columns::NOT_NULL;
pub(crate) use real_columns::RealColumns;
pub use routes::{EventTable, Missing, Tables, WriteMode};
pub use schema::{create_missing, locate};
pub use target::SqlTarget;
pub use writer::{SqlSink, WriterOptions};

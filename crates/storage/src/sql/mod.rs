//! What the SQL sinks have in common: one writer for the rows of any projection.
//!
//! A database joins with a [`Dialect`], a [`Connection`] and a [`Database`]. A kind of table joins
//! with a [`Projection`](crate::table::Projection), of which [`Events`] is the one that sinks'
//! configs describe.

pub mod address;
mod blocking;
mod columns;
mod config;
mod connection;
mod deadline;
mod description;
mod dialect;
mod error;
mod events;
mod held_file;
mod idempotency;
pub mod lineage;
mod meters;
mod names;
mod plan;
mod pool;
mod private_file;
mod reader;
mod routes;
mod schema;
mod table_rows;
mod target;
mod transaction;
mod writer;

pub use crate::sql_section;
pub use address::{DatabasePath, Password, ServerUrl, Trimmed, log_in};
pub use blocking::Blocking;
pub use columns::{ColumnNames, Columns, Field, reserved_names};
pub use config::{SharedFields, SqlConfig, SqlSection, TableFields};
pub use connection::{Connection, Database, EachRow, SessionId, find_typed, key_lists};
pub use deadline::{DEFAULT_TIMEOUT, with_deadlines};
pub use description::{Description, StoredColumn};
pub use dialect::{Dialect, join};
pub use error::{DbError, Fault};
pub use events::Events;
pub use held_file::HeldFile;
pub use idempotency::{FieldPath, IdempotencyConfig, KeySource, KeyStrategy};
pub use meters::Meters;
pub use names::{Case, NameRules};
pub use private_file::{create_empty_file, create_folders, set_mode};
pub(crate) use reader::SqlReader;
pub use routes::{EventTable, TableRoute, Tables, WriteMode};
pub use schema::create_missing;
pub use target::SqlTarget;
pub use writer::{SqlSink, WriterOptions};

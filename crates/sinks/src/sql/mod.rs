//! What the SQL sinks have in common.

mod columns;
mod config;
mod idempotency;
mod names;
mod tables;

pub use columns::{ColumnNames, Columns, Field};
pub(crate) use config::{SharedFields, TableFields, sql_section};
pub use config::{SqlConfig, SqlSection};
pub use idempotency::{FieldPath, IdempotencyConfig, KeySource, KeyStrategy};
pub(crate) use names::NameRules;
pub use names::{Identifier, TableName};
pub use tables::{Table, Tables, WriteMode};

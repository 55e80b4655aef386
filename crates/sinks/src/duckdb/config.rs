//! The settings of the `duckdb` sink.

use nats_sink_model::config::{FilePermissions, Int, NULL};
use nats_sink_storage::sql::{DatabasePath, SqlConfig, Trimmed, sql_section};

use crate::sqlite::NAMES;

pub type DuckdbConfig = SqlConfig<DuckdbSection>;

sql_section! {
    /// Writes each record as a row in a DuckDB file, which others can open between commits.
    pub struct DuckdbSection {
        /// Selects this sink.
        r#type: String = "duckdb",
        /// The file, which `auto_create` makes if it is missing. A relative path starts at the
        /// working directory, and `~/` at the home directory.
        path: DatabasePath,
        /// The mode of the file, its logs and its folders, where the sink makes them.
        file_permissions: FilePermissions = "0600",
        /// Commits once this many messages are gathered, or sooner if they reach 16 MiB. The default
        /// fills one row group, and more take more memory.
        flush_records: Int<1, 1_000_000> = 8192,
        /// Commits once the oldest gathered message has waited this long.
        flush_interval_ms: Int<1, 3_600_000> = 1000,
        /// DuckDB's setting of this name, such as `512MB`. Null is most of the machine's memory.
        memory_limit: Option<Trimmed> = NULL,
    }
    names = NAMES
}

//! The settings of the `sqlite` sink.

use nats_sink_model::config::FilePermissions;
use nats_sink_storage::sql::{Case, DatabasePath, Length, NameRules, SqlConfig, sql_section};

pub(crate) const NAMES: NameRules = NameRules {
    longest: Length::Chars(128),
    takes_quotes: true,
    case: Case::AsWritten,
    lenient: false,
};

pub type SqliteConfig = SqlConfig<SqliteSection>;

sql_section! {
    /// Writes each record as a row in a SQLite file.
    pub struct SqliteSection {
        /// Selects this sink.
        r#type: String = "sqlite",
        /// The database file, which `auto_create` makes if it is missing. A relative path starts
        /// at the working directory, and `~/` at the home directory.
        path: DatabasePath,
        /// The mode of the file, its logs and its folders, where the sink makes them.
        file_permissions: FilePermissions = "0600",
    }
    names = NAMES
}

//! The database that a URL names.

use std::sync::Arc;

use nats_sink_model::record::Reason;
use nats_sink_storage::sql::{DEFAULT_TIMEOUT, Database, DatabasePath, with_deadlines};

use crate::mysql::Mysql;
use crate::postgres::Postgres;
use crate::sqlite::Sqlite;

/// The database at a `postgres://`, `postgresql://`, `mysql://` or `sqlite://` URL.
pub fn database_at(url: &str) -> Result<Arc<dyn Database>, Reason> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    // What follows a plus names a Python driver.
    let product = scheme.split('+').next().unwrap_or_default();
    let faulty = |problem| Reason::new(format_args!("the URL {problem}"));
    let database: Arc<dyn Database> = match product.to_ascii_lowercase().as_str() {
        "postgres" | "postgresql" => Arc::new(Postgres::at(url)?),
        "mysql" | "mariadb" => Arc::new(Mysql::at(url).map_err(faulty)?),
        "sqlite" => {
            // Three slashes start a relative path, and four an absolute one.
            let path = DatabasePath::new(rest.strip_prefix('/').unwrap_or(rest));
            Arc::new(Sqlite::new(path.map_err(faulty)?.resolve()?, true))
        }
        _ => {
            return Err(faulty(
                "must start with postgres://, mysql:// or sqlite://".into(),
            ));
        }
    };
    Ok(with_deadlines(database, DEFAULT_TIMEOUT))
}

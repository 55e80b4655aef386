//! Rows in a SQLite file.

mod config;
mod connection;
mod dialect;
mod errors;
mod turns;

use std::sync::Arc;

use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Gather, OptionalWait, Sink};
use nats_sink_storage::spec::{DatabaseUrls, OpenDatabase, SinkContext, SinkSpec};
use nats_sink_storage::sql::{Database, DatabasePath, Dialect, SqlSection, Tables, open_sink};
use nats_sink_storage::sql_driver::SqlDriver;
use nats_sink_storage::table::KeyRule;

pub use config::*;

use self::connection::Sqlite;
use self::dialect::SqliteDialect;

pub const SPEC: SinkSpec =
    SinkSpec::of::<SqliteConfig>("sqlite", Some(OptionalWait::LOCAL), starter).with_urls(URLS);

const URLS: DatabaseUrls = DatabaseUrls {
    schemes: &["sqlite"],
    dialect: SqliteSection::DIALECT,
    open: OpenDatabase::File(|path, _| {
        let path = DatabasePath::new(&path.to_string_lossy());
        let path = path.map_err(|problem| format!("the URL {problem}"))?;
        Ok(Arc::new(Sqlite::new(path.resolve()?, true)))
    }),
};

fn starter(name: &str) -> Vec<(&'static str, Json)> {
    vec![
        ("path", format!("{name}.sqlite").into()),
        ("auto_create", true.into()),
    ]
}

impl SqlDriver for SqliteSection {
    const DIALECT: &dyn Dialect = &SqliteDialect;

    fn open(&self, tables: &Tables, context: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let mut file = Sqlite::new(self.path.resolve()?, self.auto_create);
        file.permissions = self.file_permissions.clone();
        let database = Arc::new(file);
        let options = self.writer_options();
        Ok(open_sink(
            database,
            Self::DIALECT,
            tables,
            KeyRule::NewestWins,
            options,
            &context.metrics,
        ))
    }

    fn database(&self) -> Result<Arc<dyn Database>, Reason> {
        Ok(Arc::new(Sqlite::new(self.path.resolve()?, false)))
    }

    fn gather(&self) -> Option<Gather> {
        None
    }
}

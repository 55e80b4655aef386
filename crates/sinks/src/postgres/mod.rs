//! Rows in PostgreSQL.

mod config;
mod connection;
mod dialect;
mod errors;
mod server;
mod tls;
mod types;
mod url;
mod wire;

use std::sync::Arc;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Gather, OptionalWait, Sink};
use nats_sink_storage::spec::{DatabaseUrls, OpenDatabase, SinkContext, SinkSpec};
use nats_sink_storage::sql::{Database, Dialect, SqlSection, Tables, WriterOptions, open_sink};
use nats_sink_storage::sql_driver::{SqlDriver, server_starter};
use nats_sink_storage::table::KeyRule;

pub use config::*;

use self::dialect::PostgresDialect;
use self::server::Postgres;

pub const SPEC: SinkSpec =
    SinkSpec::of::<PostgresConfig>("postgres", Some(OptionalWait::REMOTE), server_starter)
        .with_urls(URLS);

const URLS: DatabaseUrls = DatabaseUrls {
    schemes: &["postgres", "postgresql"],
    dialect: PostgresSection::DIALECT,
    open: OpenDatabase::Server(|url| Ok(Arc::new(Postgres::at(url)?))),
};

impl SqlDriver for PostgresSection {
    const DIALECT: &dyn Dialect = &PostgresDialect;

    fn open(&self, tables: &Tables, context: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let database = self.database()?;
        let options = WriterOptions {
            wraps_nul: true,
            ..self.writer_options()
        };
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
        Ok(Arc::new(Postgres::new(self)?))
    }

    fn gather(&self) -> Option<Gather> {
        None
    }
}

//! Rows in MySQL or MariaDB.

mod blame;
mod catalog;
mod config;
mod connection;
mod dialect;
mod errors;
mod exact;
mod server;
mod session;
mod sha256_login;
mod tls;
mod types;

use std::sync::Arc;

use nats_sink_model::metrics::{Counter, Observation};
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Gather, OptionalWait, Sink};
use nats_sink_storage::spec::{DatabaseUrls, OpenDatabase, SinkContext, SinkSpec};
use nats_sink_storage::sql::{
    Database, Dialect, Meters, SqlSection, Tables, WriterOptions, open_sink,
};
use nats_sink_storage::sql_driver::{SqlDriver, server_starter};
use nats_sink_storage::table::KeyRule;

pub use config::*;

use self::dialect::MysqlDialect;
use self::server::Mysql;

pub const SPEC: SinkSpec =
    SinkSpec::of::<MysqlConfig>("mysql", Some(OptionalWait::REMOTE), server_starter)
        .with_urls(URLS);

const URLS: DatabaseUrls = DatabaseUrls {
    schemes: &["mysql", "mariadb"],
    dialect: MysqlSection::DIALECT,
    open: OpenDatabase::Server(|url| {
        let server = Mysql::at(url).map_err(|problem| format!("the URL {problem}"))?;
        Ok(Arc::new(server))
    }),
};

impl SqlDriver for MysqlSection {
    const DIALECT: &dyn Dialect = MysqlDialect::LATEST;

    fn open(&self, tables: &Tables, context: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let meters = Meters {
            metrics: Arc::clone(&context.metrics),
            mode: self.mode,
            conflicts: Counter::MysqlConflicts,
            duplicates: Counter::MysqlDuplicates,
            duplicates_ignored: Counter::MysqlDuplicateIgnored,
            duplicates_unchanged: Counter::MysqlDuplicateNoop,
            upserted: Counter::MysqlUpsertRows,
            outcome_unknown: Counter::MysqlUpsertOutcomeUnknown,
            execute_seconds: Observation::MysqlExecuteSeconds,
            commit_seconds: Observation::MysqlCommitSeconds,
        };
        let options = WriterOptions {
            meters: Some(meters),
            ..self.writer_options()
        };
        let database = self.database()?;
        Ok(open_sink(
            database,
            Self::DIALECT,
            tables,
            KeyRule::PeerId,
            options,
            &context.metrics,
        ))
    }

    fn database(&self) -> Result<Arc<dyn Database>, Reason> {
        Ok(Arc::new(Mysql::new(self)?))
    }

    fn gather(&self) -> Option<Gather> {
        None
    }
}

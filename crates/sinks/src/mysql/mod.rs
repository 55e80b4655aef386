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

use std::sync::Arc;

use nats_sink_model::metrics::{Counter, Observation};
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec};

pub use config::*;
pub(crate) use dialect::MysqlDialect;
pub(crate) use server::Mysql;

use nats_sink_storage::sql::{Events, KeyRule, Meters, SqlSection, SqlSink, WriterOptions};

pub const SPEC: SinkSpec = SinkSpec::of::<MysqlConfig>("mysql", Some(OptionalWait::REMOTE));

impl SinkConfig for MysqlConfig {
    fn open(&self, context: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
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
        let database = Arc::new(Mysql::new(self)?);
        let layout = Arc::new(Events::new(&self.tables, KeyRule::PeerId));
        Ok(Box::new(SqlSink::new(database, layout, options)))
    }
}

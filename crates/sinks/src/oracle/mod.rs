//! Rows in Oracle Database.

mod binds;
mod catalog;
mod config;
mod connection;
mod dialect;
mod errors;
mod ignored;
mod server;
mod session;
mod staging;
mod thin;

use std::sync::Arc;

use nats_sink_model::metrics::{Counter, Observation};
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Gather, OptionalWait, Sink};
use nats_sink_storage::spec::{SinkContext, SinkSpec};
use nats_sink_storage::sql::{
    Database, Dialect, Events, Meters, SqlSection, Tables, WriterOptions, open_sink,
};
use nats_sink_storage::sql_driver::{SqlDriver, server_starter};
use nats_sink_storage::table::{KeyRule, Projection};

pub use config::*;
#[doc(hidden)]
pub use session::{Bind, Driver, DriverError, Session};

use self::dialect::OracleDialect;
use self::server::Oracle;
use self::staging::Staging;
use self::thin::Thin;

pub const SPEC: SinkSpec =
    SinkSpec::of::<OracleConfig>("oracle", Some(OptionalWait::REMOTE), server_starter)
        .not_tested_for_real();

impl SqlDriver for OracleSection {
    const DIALECT: &dyn Dialect = &OracleDialect { has_json: true };

    fn open(&self, tables: &Tables, context: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let driver = Thin::new(self)?;
        Ok(self.sink_on(Arc::new(driver), tables, context))
    }

    fn database(&self) -> Result<Arc<dyn Database>, Reason> {
        Ok(self.reader_on(Arc::new(Thin::new(self)?)))
    }

    fn gather(&self) -> Option<Gather> {
        None
    }
}

impl OracleSection {
    #[doc(hidden)]
    pub fn reader_on(&self, driver: Arc<dyn Driver>) -> Arc<dyn Database> {
        Arc::new(Oracle::new(self, driver, None))
    }

    #[doc(hidden)]
    pub fn sink_on(
        &self,
        driver: Arc<dyn Driver>,
        tables: &Tables,
        context: &SinkContext,
    ) -> Box<dyn Sink> {
        let meters = Meters {
            metrics: Arc::clone(&context.metrics),
            mode: self.mode.into(),
            conflicts: Counter::OracleConflicts,
            duplicates: Counter::OracleDuplicates,
            duplicates_ignored: Counter::OracleDuplicateIgnored,
            duplicates_unchanged: Counter::OracleDuplicateNoop,
            upserted: Counter::OracleMergeRows,
            outcome_unknown: Counter::OracleMergeOutcomeUnknown,
            execute_seconds: Observation::OracleExecuteSeconds,
            commit_seconds: Observation::OracleCommitSeconds,
        };
        let projection = Events::new(tables, KeyRule::PeerId);
        let staging = Staging::new(&self.staging, projection.tables());
        let options = WriterOptions {
            meters: Some(meters),
            ..self.writer_options()
        };
        let database = Arc::new(Oracle::new(self, driver, staging));
        open_sink(
            database,
            Self::DIALECT,
            tables,
            KeyRule::PeerId,
            options,
            &context.metrics,
        )
    }
}

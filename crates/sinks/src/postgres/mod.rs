//! Rows in PostgreSQL.

mod config;
mod connection;
mod dialect;
mod errors;
mod queryable;
mod server;
mod tls;
mod url;
mod wire;

use std::sync::Arc;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec};

pub use config::*;
pub(crate) use dialect::PostgresDialect;
pub use queryable::Queryable;
pub(crate) use server::Postgres;

use nats_sink_storage::sql::{Events, Field, KeyRule, SqlSection, SqlSink};

pub const SPEC: SinkSpec = SinkSpec::of::<PostgresConfig>("postgres", Some(OptionalWait::REMOTE));

impl SinkConfig for PostgresConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let database = Arc::new(Postgres::new(self)?);
        let layout = Arc::new(Queryable {
            layout: Events::new(&self.tables, KeyRule::NewestWins),
            payload_column: Some(Field::Payload as usize),
        });
        let options = self.writer_options();
        Ok(Box::new(SqlSink::new(database, layout, options)))
    }
}

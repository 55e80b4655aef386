//! Rows in a SQLite file.

mod config;
mod connection;
mod dialect;
mod errors;

use std::sync::Arc;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec};

pub use config::*;
pub use connection::Sqlite;
pub(crate) use dialect::SqliteDialect;

use nats_sink_storage::sql::{Events, KeyRule, SqlSection, SqlSink};

pub const SPEC: SinkSpec = SinkSpec::of::<SqliteConfig>("sqlite", Some(OptionalWait::LOCAL));

impl SinkConfig for SqliteConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let mut file = Sqlite::new(self.path.resolve()?, self.auto_create);
        file.permissions = self.file_permissions.clone();
        let database = Arc::new(file);
        let layout = Arc::new(Events::new(&self.tables, KeyRule::NewestWins));
        let options = self.writer_options();
        Ok(Box::new(SqlSink::new(database, layout, options)))
    }
}

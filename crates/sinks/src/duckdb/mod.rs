//! Rows in a DuckDB file. DuckDB's library is loaded at run time, so nothing else needs it.

mod binding;
mod config;
mod connection;
mod dialect;
mod doubts;
mod file;
mod install;
mod library;
mod side_files;
mod sink;

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Gather, OptionalWait, Sink};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec};

pub use config::*;
pub(crate) use dialect::Duckdb;
pub use file::DuckdbFile;
pub use install::install;
pub use library::{data_folder, use_library};

use self::sink::DuckdbSink;
use nats_sink_storage::sql::{Events, KeyRule, SqlSection, SqlSink, WriterOptions};

/// Opening the file for each write takes longer than a local write is given.
pub const SPEC: SinkSpec = SinkSpec::of::<DuckdbConfig>("duckdb", Some(OptionalWait::REMOTE));

/// After this the write fails, which shows in readiness, and the engine tries again.
const LOCK_WAIT: Duration = Duration::from_secs(10);

impl DuckdbConfig {
    pub(crate) fn gather(&self) -> Gather {
        Gather {
            max_records: self.flush_records.usize(),
            max_age: self.flush_interval_ms.millis(),
        }
    }

    pub(crate) fn file(&self, creates: bool) -> Result<DuckdbFile, Reason> {
        let mut file = DuckdbFile::new(&self.path.resolve()?)?;
        file.memory_limit = self.memory_limit.as_ref().map(ToString::to_string);
        file.lock_wait = LOCK_WAIT;
        file.creates = creates;
        file.permissions = self.file_permissions.clone();
        Ok(file)
    }
}

impl SinkConfig for DuckdbConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let file = self.file(self.auto_create)?;
        let layout = Arc::new(Events::new(&self.tables, KeyRule::NewestWins));
        let options = WriterOptions {
            gather: Some(self.gather()),
            ..self.writer_options()
        };
        let writer = SqlSink::new(Arc::new(file), layout, options);
        Ok(Box::new(DuckdbSink::new(writer, self.path.resolve()?)))
    }
}

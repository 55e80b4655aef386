//! Rows in a DuckDB file. DuckDB's library is loaded at run time, so nothing else needs it.

mod attachment;
mod binding;
mod config;
mod connection;
mod dialect;
mod file;
mod install;
mod library;
mod memory;
mod row_checks;
mod row_groups;
mod session;
mod side_files;
mod sink;
mod types;

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Gather, OptionalWait, Sink};
use nats_sink_storage::spec::{DatabaseUrls, OpenDatabase, SinkContext, SinkSpec};
use nats_sink_storage::sql::{Database, Dialect, SqlSection, Tables, WriterOptions, open_sink};
use nats_sink_storage::sql_driver::SqlDriver;
use nats_sink_storage::table::KeyRule;

pub use config::*;
pub use file::DuckdbFile;
pub use install::install;
pub use library::{data_folder, use_library};

use self::dialect::Duckdb;
use self::sink::DuckdbSink;

/// Opening the file for each write takes longer than a local write is given.
pub const SPEC: SinkSpec =
    SinkSpec::of::<DuckdbConfig>("duckdb", Some(OptionalWait::REMOTE), starter).with_urls(URLS);

const URLS: DatabaseUrls = DatabaseUrls {
    schemes: &["duckdb"],
    dialect: DuckdbSection::DIALECT,
    open: OpenDatabase::File(|path, memory_limit| {
        let mut file = DuckdbFile::new(path)?;
        file.memory_limit = memory_limit.map(str::to_owned);
        file.has_distinct_texts = true;
        Ok(Arc::new(file))
    }),
};

fn starter(name: &str) -> Vec<(&'static str, Json)> {
    vec![
        ("path", format!("{name}.duckdb").into()),
        ("auto_create", true.into()),
    ]
}

/// After this the write fails, which shows in readiness, and the engine tries again.
const LOCK_WAIT: Duration = Duration::from_secs(10);

/// DuckDB holds several copies of a commit, which the memory budget does not count.
const LARGEST_COMMIT_BYTES: usize = 16 << 20;

impl DuckdbSection {
    fn file(&self, creates: bool) -> Result<DuckdbFile, Reason> {
        let mut file = DuckdbFile::new(&self.path.resolve()?)?;
        file.memory_limit = self.memory_limit.as_ref().map(ToString::to_string);
        file.lock_wait = LOCK_WAIT;
        file.creates = creates;
        file.permissions = self.file_permissions.clone();
        Ok(file)
    }
}

impl SqlDriver for DuckdbSection {
    const DIALECT: &dyn Dialect = &Duckdb;

    fn open(&self, tables: &Tables, context: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let file = Arc::new(self.file(self.auto_create)?);
        let options = WriterOptions {
            gather: self.gather(),
            ..self.writer_options()
        };
        let writer = open_sink(
            file.clone(),
            Self::DIALECT,
            tables,
            KeyRule::NewestWins,
            options,
            &context.metrics,
        );
        Ok(Box::new(DuckdbSink::new(
            writer,
            file,
            self.path.resolve()?,
        )))
    }

    fn database(&self) -> Result<Arc<dyn Database>, Reason> {
        Ok(Arc::new(self.file(false)?))
    }

    fn gather(&self) -> Option<Gather> {
        Some(Gather {
            max_records: self.flush_records.usize(),
            max_age: self.flush_interval_ms.millis(),
            in_parts_up_to_bytes: Some(LARGEST_COMMIT_BYTES),
        })
    }
}

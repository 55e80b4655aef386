//! The SQL writer, with a check that leaves the file to its readers.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nats_sink_model::record::Record;
use nats_sink_model::sink::{
    CheckOutcome, Ending, Outcome, Sink, SinkProfile, WriteError, async_trait,
};
use nats_sink_storage::sql::Database;

pub(super) struct DuckdbSink {
    writer: Box<dyn Sink>,
    file: Arc<dyn Database>,
    path: PathBuf,
    /// The last write or full check succeeded.
    is_proven: AtomicBool,
}

impl DuckdbSink {
    pub fn new(writer: Box<dyn Sink>, file: Arc<dyn Database>, path: PathBuf) -> Self {
        Self {
            writer,
            file,
            path,
            is_proven: AtomicBool::new(false),
        }
    }

    fn noting<T>(&self, result: Result<T, WriteError>) -> Result<T, WriteError> {
        self.is_proven.store(result.is_ok(), Relaxed);
        result
    }
}

#[async_trait]
impl Sink for DuckdbSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        self.noting(self.writer.write(batch).await)
    }

    fn table_of(&self, record: &Record) -> usize {
        self.writer.table_of(record)
    }

    /// It is repeated while the worker is idle, and opening the file would lock an analyst out.
    async fn check(&self) -> Result<(), WriteError> {
        if self.is_proven.load(Relaxed) && self.path.is_file() {
            Ok(())
        } else {
            self.test().await
        }
    }

    async fn test(&self) -> Result<(), WriteError> {
        self.noting(self.writer.check().await)
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        self.writer.check_read_only().await
    }

    async fn close(&self, ending: Ending) -> Result<(), WriteError> {
        let closed = self.writer.close(ending).await;
        self.file.stay_open(false).await;
        closed
    }

    fn profile(&self) -> SinkProfile {
        self.writer.profile()
    }
}

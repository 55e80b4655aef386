//! The sink: a log, a format, and the size of commit that it asks the engine for.

use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::{Examined, Outcome, Sink, SinkProfile, WriteError, async_trait};
use tokio::sync::OnceCell;

use super::commit::{Encoded, Encoder, commit};
use super::config::{ArchiveConfig, Partition};
use super::format;
use super::log::Log;

pub(super) struct ArchiveSink {
    pub config: Arc<ArchiveConfig>,
    pub log: Log,
    /// Set once the store has shown that it can take commits safely.
    pub checked: OnceCell<()>,
}

impl ArchiveSink {
    async fn check_once(&self) -> Result<(), WriteError> {
        let checked = self.checked.get_or_try_init(|| self.log.check());
        checked.await.copied()
    }
}

#[async_trait]
impl Sink for ArchiveSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        self.check_once().await?;
        commit(&self.log, self, batch).await
    }

    async fn check(&self) -> Result<(), WriteError> {
        self.check_once().await?;
        // Readiness asks every few seconds, so later checks write nothing.
        self.log.newest_number().await.map(drop)
    }

    async fn examine(&self) -> Result<Examined, WriteError> {
        let examined = self.log.store.examine().await?;
        self.log.newest_number().await?;
        Ok(examined)
    }

    fn profile(&self) -> SinkProfile {
        SinkProfile {
            order_free: true,
            gather: Some(self.config.gather()),
        }
    }
}

#[async_trait]
impl Encoder for ArchiveSink {
    fn partition(&self) -> Partition {
        self.config.partition
    }

    fn extension(&self) -> &'static str {
        self.config.file_kind().extension()
    }

    async fn encode(&self, records: Vec<Arc<Record>>) -> Result<Encoded, WriteError> {
        let config = Arc::clone(&self.config);
        let encoding = tokio::task::spawn_blocking(move || format::encode(&config, &records));
        let encoded = encoding.await.unwrap_or_else(|cause| Err(cause.into()));
        encoded.map_err(|cause| {
            WriteError::Unavailable(format!("cannot encode a file: {cause}").into())
        })
    }
}

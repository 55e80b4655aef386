//! The sink: a log, a format, and the size of commit that it asks the engine for.

use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::{
    CheckOutcome, Outcome, Parts, Sink, SinkProfile, SourceStream, WriteError, async_trait,
};
use tokio::sync::OnceCell;

use super::commit::{Encoder, Plan, Waiting, commit};
use super::config::ArchiveConfig;
use super::iceberg::handover;
use super::index::LogEntry;
use super::log::Log;
use super::planner::Planner;
use super::schema::Schema;
use super::streaming::Pause;

pub(super) struct ArchiveSink {
    pub config: Arc<ArchiveConfig>,
    pub log: Log,
    pub planner: Arc<Planner>,
    /// Set once the store has shown that it can take commits safely, and the config suits it.
    pub checked: OnceCell<()>,
    pub streaming_pause: Pause,
}

impl ArchiveSink {
    async fn check_once(&self) -> Result<(), WriteError> {
        let checked = self.checked.get_or_try_init(async || {
            self.log.check().await?;
            self.check_schema().await
        });
        checked.await.copied()
    }

    pub async fn folds_case(&self) -> Result<bool, WriteError> {
        Ok(self.config.partition_by.is_some() && self.log.store.folds_case().await?)
    }

    pub async fn with_planner<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Planner) -> T + Send + 'static,
    ) -> Result<T, WriteError> {
        let planner = Arc::clone(&self.planner);
        let ended = tokio::task::spawn_blocking(move || work(&planner)).await;
        ended.map_err(|cause| {
            WriteError::Unavailable(format!("cannot make the rows of a file: {cause}").into())
        })
    }

    async fn check_schema(&self) -> Result<(), WriteError> {
        handover::require_setting(&*self.log.store, &self.config).await?;
        self.schema_after(&self.log.newest().await?).await.map(drop)
    }
}

#[async_trait]
impl Sink for ArchiveSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        self.check_once().await?;
        commit(&self.log, self, batch).await
    }

    async fn write_in_parts(&self, parts: &mut dyn Parts) -> Result<Vec<Outcome>, WriteError> {
        self.check_once().await?;
        super::streaming::write(self, parts).await
    }

    async fn check(&self) -> Result<(), WriteError> {
        self.check_once().await?;
        // Readiness asks every few seconds, so later checks write nothing.
        self.log.newest_number().await.map(drop)
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        let checked = self.log.store.check_read_only().await?;
        self.check_schema().await?;
        Ok(checked)
    }

    fn keeps_stream_settings(&self) -> bool {
        true
    }

    async fn keep_stream_settings(&self, stream: &SourceStream) -> Result<(), WriteError> {
        self.check_once().await?;
        super::stream_settings::record(&self.log, stream).await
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
    async fn schema_after(&self, head: &LogEntry) -> Result<Schema, WriteError> {
        Schema::after(head, &self.log, &self.config).await
    }

    async fn plan(&self, schema: Schema, waiting: Vec<Waiting>) -> Result<Plan, WriteError> {
        let folds_case = self.folds_case().await?;
        let plan = self.with_planner(move |planner| planner.plan(schema, &waiting, folds_case));
        plan.await
    }
}

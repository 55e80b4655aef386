//! A sink that no route requires, so that nothing which goes wrong with it may fail the run.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::record::Record;
use nats_sink_model::sink::{
    Ending, Outcome, Parts, Sink, SinkProfile, SourceStream, WriteError, async_trait,
};
use tokio::time::timeout;
use tracing::warn;

pub struct OptionalSink {
    pub name: String,
    pub sink: Arc<dyn Sink>,
    /// Less than the pipeline allows a sink for closing.
    pub close_wait: Duration,
}

#[async_trait]
impl Sink for OptionalSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        self.sink.write(batch).await
    }

    async fn write_in_parts(&self, parts: &mut dyn Parts) -> Result<Vec<Outcome>, WriteError> {
        self.sink.write_in_parts(parts).await
    }

    fn table_of(&self, record: &Record) -> usize {
        self.sink.table_of(record)
    }

    fn encode_ahead(&self, next: Vec<Arc<Record>>) {
        self.sink.encode_ahead(next);
    }

    async fn check(&self) -> Result<(), WriteError> {
        if let Err(error) = self.sink.check().await {
            warn!(
                "optional sink {} is not ready, so it will miss messages: {error}",
                self.name
            );
        }
        Ok(())
    }

    fn keeps_stream_settings(&self) -> bool {
        self.sink.keeps_stream_settings()
    }

    async fn keep_stream_settings(&self, stream: &SourceStream) -> Result<(), WriteError> {
        self.sink.keep_stream_settings(stream).await
    }

    async fn close(&self, ending: Ending) -> Result<(), WriteError> {
        match timeout(self.close_wait, self.sink.close(ending)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => warn!("optional sink {} did not close: {error}", self.name),
            Err(_) => warn!("optional sink {} did not close in time", self.name),
        }
        Ok(())
    }

    fn profile(&self) -> SinkProfile {
        self.sink.profile()
    }
}

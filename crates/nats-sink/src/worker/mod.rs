//! Turns a config into a running pipeline.

mod builder;
mod optional_sink;
mod schema_registry;
mod stream_settings;

use std::pin::pin;
use std::sync::Arc;

use nats_sink_jetstream::connection::{ConnectionPool, EventSender, Lease};
use nats_sink_jetstream::{OpenError, advisories, open_dead_letters, open_source};
use nats_sink_model::metrics::{Freshness, Metrics};
use nats_sink_observe::{Endpoint, SnapshotWriter};
use nats_sink_pipeline::runtime::{Report, Until};
use tracing::{Instrument, error_span, info};

pub use self::builder::PipelineBuilder;
pub(crate) use self::builder::largest_gather;
use crate::config::{Config, PipelineConfig};

/// Why a finite run fails that has no report.
pub(crate) const STOPPED_EARLY: &str = "stopped before the stream was drained";

/// A whole run of a config, with its endpoint and its snapshot file, for the library.
/// `None` if `stop` came before the work began.
pub(crate) async fn serve(
    config: Config,
    metrics: Arc<Metrics>,
    events: Option<EventSender>,
    until: Until,
    stop: impl Future<Output = ()>,
) -> Result<Option<Report>, OpenError> {
    let (settings, config) = (&config.process.metrics, config.pipeline);
    let builder = PipelineBuilder::from_config(&config, metrics.clone());
    let mut builder = builder.map_err(OpenError::Config)?;
    builder.freshness = Freshness::new(settings, metrics.clone());
    let _endpoint = Endpoint::start(settings, metrics.clone())?;
    let _snapshots = SnapshotWriter::start(settings, metrics).map_err(OpenError::Config)?;
    Worker::new(config, builder, events).run(until, stop).await
}

/// Drains one consumer. It borrows nothing and reads no setting of the process, so it can be a task.
pub struct Worker {
    config: Arc<PipelineConfig>,
    builder: PipelineBuilder,
    events: Option<EventSender>,
    pool: Option<Arc<ConnectionPool>>,
}

impl Worker {
    pub fn new(
        config: impl Into<Arc<PipelineConfig>>,
        builder: PipelineBuilder,
        events: Option<EventSender>,
    ) -> Self {
        Self {
            config: config.into(),
            builder,
            events,
            pool: None,
        }
    }

    /// Lets it share a connection with other workers.
    pub(crate) fn with_pool(self, pool: Option<Arc<ConnectionPool>>) -> Self {
        Self { pool, ..self }
    }

    /// Gives `None` if `stop` came before the work began.
    pub async fn run(
        self,
        until: Until,
        stop: impl Future<Output = ()>,
    ) -> Result<Option<Report>, OpenError> {
        let nats = &self.config.nats;
        // At this level, a filter that passes any event passes the span too.
        let span = error_span!(
            "pipeline",
            stream = nats.stream.as_str(),
            consumer = nats.consumer.as_str()
        );
        self.drain(until, stop).instrument(span).await
    }

    async fn drain(
        self,
        until: Until,
        stop: impl Future<Output = ()>,
    ) -> Result<Option<Report>, OpenError> {
        let (config, builder) = (self.config, self.builder);
        let metrics = &builder.metrics;
        let connect = async {
            // The server pushes at its own pace, and a denied subscription outlasts its worker.
            match self.pool.filter(|_| !config.push_consumer.enabled) {
                Some(pool) => pool.lease(&config.nats, metrics.clone()).await,
                None => Lease::exclusive(&config.nats, metrics.clone(), self.events).await,
            }
        };
        let mut stop = pin!(stop);
        let lease = tokio::select! {
            lease = connect => lease?,
            () = &mut stop => return Ok(None),
        };
        let connection = lease.connection();
        let open = async {
            let observer =
                advisories::observe(connection, &config.advisories, metrics.clone()).await;
            let dead_letters = open_dead_letters(connection, config.source()).await?;
            builder.check_sinks().await;
            let stream = config.nats.stream.as_str();
            let keepers = stream_settings::keep(connection, stream, &builder.targets).await;
            // The source comes last, because a push consumer delivers from now on.
            let mut sections = config.source();
            (sections.delivery, sections.gather) = (&builder.delivery, builder.largest_gather());
            let source = open_source(connection, sections, metrics.clone()).await?;
            Ok::<_, OpenError>(((observer, keepers), source, dead_letters))
        };
        let (_tasks, source, dead_letters) = tokio::select! {
            opened = open => opened.inspect_err(|_| lease.retire())?,
            () = &mut stop => return Ok(None),
        };
        info!(
            "draining stream {} into {}",
            config.nats.stream.as_str(),
            config.destinations.active_type()
        );
        let report = builder.build(source, dead_letters).run(until, stop).await;
        if report.failure.is_some() {
            lease.retire();
        }
        lease.close().await;
        Ok(Some(report))
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn what_a_worker_logs_names_its_stream_and_consumer() {
        let silent_server = TcpListener::bind("127.0.0.1:0").unwrap();
        let log = tempfile::NamedTempFile::new().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let text = serde_json::json!({
            "nats": {
                "url": format!("nats://{}", silent_server.local_addr().unwrap()),
                "stream": "ORDERS", "consumer": "files", "subject": "orders.>",
            },
            "sink": {"type": "file", "directory": folder.path()},
        });
        let config = Config::parse_with(&text.to_string(), &[]).unwrap().pipeline;
        let builder = PipelineBuilder::from_config(&config, Arc::default()).unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap());
        let _guard = tracing::subscriber::set_default(subscriber.with_ansi(false).finish());
        let stop = async { info!("stopping") };
        let run = Worker::new(config, builder, None).run(Until::Stopped, stop);
        assert!(run.await.unwrap().is_none());
        let logged = std::fs::read_to_string(log).unwrap();
        let span = r#"pipeline{stream="ORDERS" consumer="files"}"#;
        assert!(logged.contains(span), "{logged}");
    }
}

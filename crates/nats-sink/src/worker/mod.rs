//! Turns a config into a running pipeline.

mod optional_sink;
pub(crate) mod trail;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use nats_sink_jetstream::connection::{Connection, EventSender};
use nats_sink_jetstream::{OpenError, advisories, open_dead_letters, open_source};
use nats_sink_model::metrics::{Freshness, Metrics};
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Gather, SinkProfile};
use nats_sink_observe::{Endpoint, SnapshotWriter};
use nats_sink_pipeline::ports::{DeadLetters, Prepare, Source};
use nats_sink_pipeline::runtime::{NamedSink, Pipeline, Report, Until};
use nats_sink_pipeline::stages::Stages;
use nats_sink_storage::spec::SinkContext;
use tracing::{info, warn};

use self::optional_sink::OptionalSink;
use crate::config::{Config, Destination};
use crate::custody::ledger::Ledger;

/// How long the start waits for the sinks' checks. A sink that hangs must not hold up the others.
const CHECK_WAIT: Duration = Duration::from_secs(3);

/// Why a finite run fails that has no report.
pub(crate) const STOPPED_EARLY: &str = "stopped before the stream was drained";

/// A whole run of a config, with its endpoint and its snapshot file, for the command and the
/// library. `None` if `stop` came before the work began.
pub(crate) async fn serve(
    config: &Config,
    metrics: Arc<Metrics>,
    events: Option<EventSender>,
    until: Until,
    stop: impl Future<Output = ()>,
) -> Result<Option<Report>, OpenError> {
    let mut worker = Worker::new(config, metrics.clone()).map_err(OpenError::Config)?;
    worker.events = events;
    let _endpoint =
        Endpoint::start(&config.metrics, metrics.clone()).map_err(OpenError::Failure)?;
    let _snapshots = SnapshotWriter::start(&config.metrics, metrics).map_err(OpenError::Config)?;
    worker.run(until, stop).await
}

/// The stages and sinks of a config, ready for a source.
pub struct Worker<'a> {
    config: &'a Config,
    metrics: Arc<Metrics>,
    events: Option<EventSender>,
    ledger: Option<Ledger>,
    pub stages: Arc<dyn Prepare>,
    pub targets: Vec<NamedSink>,
}

impl<'a> Worker<'a> {
    /// Reads keys and secrets from the environment, and connects to nothing.
    pub fn new(config: &'a Config, metrics: Arc<Metrics>) -> Result<Self, Reason> {
        let router = config.destinations.router()?;
        let stages = Stages::new(config.stages(), router, metrics.clone())?;
        Self::with_stages(config, metrics, Arc::new(stages))
    }

    /// The same with other stages than the config's. Their routes must be the config's.
    pub fn with_stages(
        config: &'a Config,
        metrics: Arc<Metrics>,
        stages: Arc<dyn Prepare>,
    ) -> Result<Self, Reason> {
        let targets = config.destinations.active().into_iter().map(|destination| {
            let mut target = open_sink(destination, &metrics)?;
            if config.destinations.is_optional(destination) {
                target.sink = Arc::new(OptionalSink {
                    name: target.name.clone(),
                    sink: target.sink,
                    close_wait: config.nats.drain_timeout_seconds.seconds() / 4,
                });
            }
            Ok::<_, Reason>(target)
        });
        Ok(Self {
            config,
            stages,
            ledger: Ledger::of(config, &config.destinations.active())?,
            targets: targets.collect::<Result<_, _>>()?,
            metrics,
            events: None,
        })
    }

    /// A worker with one sink, which need not be active. The stages must route to target 0.
    pub(crate) fn with_sink(
        config: &'a Config,
        metrics: Arc<Metrics>,
        stages: Arc<dyn Prepare>,
        sink: Destination<'_>,
    ) -> Result<Self, Reason> {
        Ok(Self {
            config,
            stages,
            ledger: Ledger::of(config, &[sink])?,
            targets: vec![open_sink(sink, &metrics)?],
            metrics,
            events: None,
        })
    }

    /// Drains the configured consumer. `None` if `stop` came before the work began.
    pub async fn run(
        self,
        until: Until,
        stop: impl Future<Output = ()>,
    ) -> Result<Option<Report>, OpenError> {
        let (config, metrics) = (self.config, self.metrics.clone());
        let open = async {
            let events = self.events.clone();
            let connection = Connection::open_observed(&config.nats, metrics.clone(), events).await;
            let connection = connection.map_err(OpenError::Failure)?;
            let observer = advisories::observe(&connection, &config.advisories, metrics.clone());
            let observer = observer.await;
            let dead_letters = open_dead_letters(&connection, config.source()).await?;
            self.check_sinks().await;
            // Last, because a push consumer delivers from now on.
            let mut sections = config.source();
            sections.gather = self.largest_gather();
            let source = open_source(&connection, sections, metrics.clone()).await?;
            Ok((connection, observer, source, dead_letters))
        };
        let mut stop = pin!(stop);
        let (connection, _observer, source, dead_letters) = tokio::select! {
            opened = open => opened?,
            () = &mut stop => return Ok(None),
        };
        info!(
            "draining stream {} into {}",
            config.nats.stream.as_str(),
            config.destinations.active_type()
        );
        let report = self.pipeline(source, dead_letters).run(until, stop).await;
        connection.close().await;
        Ok(Some(report))
    }

    /// Logs what would stop a write. The run goes on, because the fault may end.
    pub async fn check_sinks(&self) {
        let checks = self
            .targets
            .iter()
            .cloned()
            .map(|NamedSink { name, sink }| {
                tokio::spawn(async move {
                    if let Err(error) = sink.check().await {
                        warn!("sink {name} is not ready, so its messages will wait: {error}");
                    }
                })
            });
        drop(tokio::time::timeout(CHECK_WAIT, join_all(checks)).await);
    }

    fn profiles(&self) -> Vec<SinkProfile> {
        let sinks = self.targets.iter().map(|target| &target.sink);
        sinks.map(|sink| sink.profile()).collect()
    }

    pub(crate) fn largest_gather(&self) -> Option<Gather> {
        largest_gather(&self.profiles())
    }

    pub fn pipeline(
        self,
        source: Arc<dyn Source>,
        dead_letters: Option<Arc<dyn DeadLetters>>,
    ) -> Pipeline {
        Pipeline {
            delivery: self.config.delivery_to(&self.profiles()),
            source: match self.ledger {
                Some(ledger) => ledger.guard(source),
                None => source,
            },
            stages: self.stages,
            targets: self.targets,
            dead_letters,
            freshness: Freshness::new(&self.config.metrics, self.metrics.clone()),
            metrics: self.metrics,
            shutdown_timeout: self.config.nats.drain_timeout_seconds.seconds(),
        }
    }
}

pub(crate) fn largest_gather(sinks: &[SinkProfile]) -> Option<Gather> {
    let gathers = sinks.iter().filter_map(|sink| sink.gather);
    gathers.reduce(|one, other| Gather {
        max_records: one.max_records.max(other.max_records),
        max_age: one.max_age.max(other.max_age),
    })
}

pub fn open_sink(
    destination: Destination<'_>,
    metrics: &Arc<Metrics>,
) -> Result<NamedSink, Reason> {
    let context = SinkContext {
        metrics: metrics.clone(),
    };
    let sink = destination.config.open(&context).map_err(|reason| {
        if destination.is_named {
            Reason::new(format_args!("sink {destination}: {reason}"))
        } else {
            reason
        }
    })?;
    Ok(NamedSink {
        name: destination.name.to_owned(),
        sink: sink.into(),
    })
}

//! The one place where a pipeline is put together, whatever its source is.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use nats_sink_jetstream::connection::NatsConfig;
use nats_sink_model::metrics::{Freshness, Metrics};
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Gather, SinkProfile};
use nats_sink_pipeline::delivery::DeliveryConfig;
use nats_sink_pipeline::ports::{DeadLetters, Prepare, Source};
use nats_sink_pipeline::runtime::{MemoryBudget, NamedSink, Pipeline};
use nats_sink_pipeline::stages::Stages;
use nats_sink_storage::spec::SinkContext;
use tracing::{Instrument, warn};

use super::optional_sink::OptionalSink;
use crate::config::{Destination, PipelineConfig};
use crate::custody::ledger::Ledger;

/// How long the start waits for the sinks' checks. A sink that hangs must not hold up the others.
const CHECK_WAIT: Duration = Duration::from_secs(3);

/// Stages and sinks that wait for a source. Making one reads keys and secrets from the environment,
/// and connects to nothing.
pub struct PipelineBuilder {
    pub stages: Arc<dyn Prepare>,
    pub targets: Vec<NamedSink>,
    pub delivery: DeliveryConfig,
    pub(super) metrics: Arc<Metrics>,
    /// It is off unless somebody reads the metrics of a worker.
    pub(crate) freshness: Freshness,
    pub(crate) budget: Option<Arc<MemoryBudget>>,
    ledger: Option<Ledger>,
    shutdown_timeout: Duration,
}

impl PipelineBuilder {
    /// For a run that has no config file.
    pub(crate) fn new(
        nats: &NatsConfig,
        delivery: DeliveryConfig,
        metrics: Arc<Metrics>,
        stages: Arc<dyn Prepare>,
        targets: Vec<NamedSink>,
    ) -> Self {
        Self {
            stages,
            targets,
            delivery,
            metrics,
            freshness: Freshness::default(),
            budget: None,
            ledger: None,
            shutdown_timeout: nats.drain_timeout_seconds.seconds(),
        }
    }

    /// Takes the stages and the active sinks of `config`.
    pub fn from_config(config: &PipelineConfig, metrics: Arc<Metrics>) -> Result<Self, Reason> {
        let router = config.destinations.router()?;
        let stages = Stages::new(config.stages(), router, metrics.clone())?;
        Self::with_stages(config, metrics, Arc::new(stages))
    }

    /// Takes other stages than the config's. Their routes must be the config's.
    pub(crate) fn with_stages(
        config: &PipelineConfig,
        metrics: Arc<Metrics>,
        stages: Arc<dyn Prepare>,
    ) -> Result<Self, Reason> {
        let sinks = config.destinations.active();
        let mut builder = Self::with_sinks(config, metrics, stages, &sinks)?;
        for (target, sink) in builder.targets.iter_mut().zip(sinks) {
            if config.destinations.is_optional(sink) {
                target.sink = Arc::new(OptionalSink {
                    name: target.name.clone(),
                    sink: target.sink.clone(),
                    close_wait: builder.shutdown_timeout / 4,
                });
            }
        }
        Ok(builder)
    }

    /// Takes `sinks`, which need not be active. The legs of a route count positions in them.
    pub(crate) fn with_sinks(
        config: &PipelineConfig,
        metrics: Arc<Metrics>,
        stages: Arc<dyn Prepare>,
        sinks: &[Destination<'_>],
    ) -> Result<Self, Reason> {
        let ledger = Ledger::of(config, sinks)?;
        let targets = sinks.iter().map(|sink| open_sink(*sink, &metrics));
        let targets = targets.collect::<Result<Vec<_>, _>>()?;
        let delivery = config.with_growth(config.delivery_to(&profiles(&targets)), sinks);
        let builder = Self::new(&config.nats, delivery, metrics, stages, targets);
        Ok(Self { ledger, ..builder })
    }

    /// Logs what would stop a write. The run goes on, because the fault may end.
    pub(crate) async fn check_sinks(&self) {
        let check = |NamedSink { name, sink }| async move {
            if let Err(error) = sink.check().await {
                warn!("sink {name} is not ready, so its messages will wait: {error}");
            }
        };
        let spawn = |target: &NamedSink| tokio::spawn(check(target.clone()).in_current_span());
        let checks = join_all(self.targets.iter().map(spawn));
        drop(tokio::time::timeout(CHECK_WAIT, checks).await);
    }

    pub(crate) fn largest_gather(&self) -> Option<Gather> {
        largest_gather(&profiles(&self.targets))
    }

    pub(crate) fn build(
        self,
        source: Arc<dyn Source>,
        dead_letters: Option<Arc<dyn DeadLetters>>,
    ) -> Pipeline {
        Pipeline {
            source: match self.ledger {
                Some(ledger) => ledger.guard(source),
                None => source,
            },
            stages: self.stages,
            targets: self.targets,
            dead_letters,
            delivery: self.delivery,
            freshness: self.freshness,
            budget: self.budget,
            metrics: self.metrics,
            shutdown_timeout: self.shutdown_timeout,
        }
    }
}

fn profiles(targets: &[NamedSink]) -> Vec<SinkProfile> {
    targets.iter().map(|target| target.sink.profile()).collect()
}

pub(crate) fn largest_gather(sinks: &[SinkProfile]) -> Option<Gather> {
    let gathers = sinks.iter().filter_map(|sink| sink.gather);
    gathers.reduce(|one, other| Gather {
        max_records: one.max_records.max(other.max_records),
        max_age: one.max_age.max(other.max_age),
        in_parts_up_to_bytes: None,
    })
}

fn open_sink(destination: Destination<'_>, metrics: &Arc<Metrics>) -> Result<NamedSink, Reason> {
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

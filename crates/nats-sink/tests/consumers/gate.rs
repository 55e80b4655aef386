//! A worker in this process, whose sink commits nothing until the test lets it.

use std::sync::Arc;

use nats_sink::worker::{PipelineBuilder, Worker};
use nats_sink_model::metrics::Metrics;
use nats_sink_model::record::{Reason, Record};
use nats_sink_model::sink::{Outcome, Sink, WriteError, async_trait};
use nats_sink_pipeline::runtime::{Report, Until};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use crate::support::{Config, wait_for, wait_until};

#[derive(Default)]
struct Gate {
    is_open: watch::Sender<bool>,
    offered: Mutex<Vec<Arc<Record>>>,
}

#[async_trait]
impl Sink for Gate {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        self.offered.lock().extend_from_slice(batch);
        let mut is_open = self.is_open.subscribe();
        is_open.wait_for(|is_open| *is_open).await.unwrap();
        Ok(vec![Outcome::Stored; batch.len()])
    }

    async fn check(&self) -> Result<(), WriteError> {
        Ok(())
    }
}

pub struct GatedWorker {
    pub metrics: Arc<Metrics>,
    gate: Arc<Gate>,
    stop: oneshot::Sender<()>,
    task: JoinSet<Report>,
}

impl GatedWorker {
    /// Returns once the first write is waiting.
    pub async fn start(config: &Config) -> Self {
        let is_override = |name: &str| name.starts_with("NATS_SINKS_");
        assert!(
            !std::env::vars_os().any(|(name, _)| is_override(&name.to_string_lossy())),
            "unset NATS_SINKS_*, which could aim this test at a real server"
        );
        let config = nats_sink::config::Config::load(&config.save())
            .unwrap()
            .pipeline;
        let (metrics, gate) = (Arc::<Metrics>::default(), Arc::<Gate>::default());
        let (stop, stopped) = oneshot::channel();
        let mut task = JoinSet::new();
        let (shared_metrics, sink) = (metrics.clone(), gate.clone());
        task.spawn(async move {
            let mut builder = PipelineBuilder::from_config(&config, shared_metrics).unwrap();
            builder.delivery = config.delivery_to(&[sink.profile()]);
            builder.targets[0].sink = sink;
            let worker = Worker::new(config, builder, None);
            let report = worker.run(Until::Stopped, async { drop(stopped.await) });
            report.await.unwrap().unwrap()
        });
        let has_begun = async || !gate.offered.lock().is_empty();
        wait_until("the first write", has_begun).await;
        Self {
            metrics,
            gate,
            stop,
            task,
        }
    }

    pub fn open(&self) {
        self.gate.is_open.send_replace(true);
    }

    /// The stream sequences that the sink was given, sorted, each once.
    pub fn sequences(&self) -> Vec<u64> {
        let offered = self.gate.offered.lock();
        let sequence = |record: &Arc<Record>| record.origin.stream_sequence;
        let mut sequences: Vec<_> = offered.iter().map(sequence).collect();
        sequences.sort_unstable();
        sequences.dedup();
        sequences
    }

    /// Gives what the sink has been offered, also after the worker has ended.
    pub fn offered(&self) -> impl Fn() -> Vec<Arc<Record>> + use<> {
        let gate = self.gate.clone();
        move || gate.offered.lock().clone()
    }

    /// Waits for the worker to end by itself, and returns why it did.
    pub async fn failure(mut self) -> Reason {
        let ended = async || self.task.try_join_next();
        let report = wait_for("the end of the worker", ended).await;
        report.unwrap().failure.unwrap()
    }

    /// Asserts a clean stop.
    pub async fn stop(mut self) {
        self.stop.send(()).unwrap();
        let report = self.task.join_next().await.unwrap().unwrap();
        assert_eq!(report.failure, None);
    }
}

//! Starts one run of a pipeline, with what the process shares.

use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use nats_sink_jetstream::OpenError;
use nats_sink_jetstream::connection::ConnectionPool;
use nats_sink_model::metrics::{Freshness, Roster};
use nats_sink_pipeline::runtime::{MemoryBudget, Report, Until};
use tracing::Instrument;

use super::Definition;
use crate::config::ProcessConfig;
use crate::worker::{PipelineBuilder, Worker};

/// An error says that the run never took a message, and `None` that it was stopped before it could.
pub type Outcome = Result<Option<Report>, OpenError>;

pub(super) struct Launcher {
    /// As they were at the start. No reload changes them.
    pub process: Arc<ProcessConfig>,
    pub roster: Arc<Roster>,
    pool: Option<Arc<ConnectionPool>>,
    budget: Option<Arc<MemoryBudget>>,
}

impl Launcher {
    pub fn new(
        process: Arc<ProcessConfig>,
        roster: Arc<Roster>,
        budget: Option<MemoryBudget>,
    ) -> Self {
        Self {
            process,
            pool: roster.is_of_several().then(Arc::default),
            roster,
            budget: budget.map(Arc::new),
        }
    }

    /// Says how many pipelines there are from now on.
    pub fn expect(&self, pipelines: usize) {
        if let Some(budget) = &self.budget {
            budget.divide_among(pipelines);
        }
    }

    pub fn launch(
        &self,
        definition: Arc<Definition>,
        until: Until,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> BoxFuture<'static, Outcome> {
        let metrics = self.roster.enter(&definition.labels);
        metrics.note_no_run("starting");
        let freshness = Freshness::new(&self.process.metrics, metrics.clone());
        let (pool, budget) = (self.pool.clone(), self.budget.clone());
        let span = definition.span();
        let run = async move {
            let builder = PipelineBuilder::from_config(&definition.pipeline, metrics);
            let mut builder = builder.map_err(OpenError::Config)?;
            (builder.freshness, builder.budget) = (freshness, budget);
            let worker = Worker::new(definition.pipeline.clone(), builder, None);
            worker.with_pool(pool).run(until, stop).await
        };
        if self.roster.is_of_several() {
            isolated(run.instrument(span))
        } else {
            run.instrument(span).boxed()
        }
    }
}

/// In a task of its own, so that it takes no other's turn and its panic ends no other.
fn isolated(run: impl Future<Output = Outcome> + Send + 'static) -> BoxFuture<'static, Outcome> {
    let started = Instant::now();
    let panicked = move |_| {
        Ok(Some(Report {
            tally: Default::default(),
            elapsed: started.elapsed(),
            failure: Some("the pipeline panicked; this is a fault in nats-sink".into()),
        }))
    };
    let ended = tokio::spawn(run).map(move |ended| ended.unwrap_or_else(panicked));
    ended.boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_is_the_failure_of_one_run() {
        let outcome = isolated(async { panic!("on purpose") }).await;
        let failure = outcome.unwrap().unwrap().failure.unwrap();
        assert!(failure.as_str().contains("panicked"), "{failure}");
    }
}

//! The sink of a load: counts what its target commits, and stops when the durable is taken away.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use nats_sink_model::record::{Reason, Record};
use nats_sink_model::sink::{
    Ending, Gather, Outcome, Parts, Sink, SinkProfile, WriteError, async_trait,
};
use nats_sink_storage::table::TableName;
use tracing::warn;

use super::database::DatabaseTarget;
use super::destination::Kind;
use super::durable::Durable;
use super::plan::Plan;
use super::store::StoreTarget;
use super::target::{IsKept, Refusal, Target};
use super::{Ingest, OnProgress, Strategy};

pub(super) struct Load {
    pub table: TableName,
    pub target: Arc<dyn Target>,
    /// The same, where it takes rows that are made as their messages arrive.
    gathering_target: Option<Arc<DatabaseTarget>>,
    pub refusal: Refusal,
    replaces: bool,
    flush: Gather,
    committed: AtomicU64,
    /// The committed messages, less those that the table had and kept.
    written: AtomicU64,
    durable: OnceLock<Durable>,
    /// A finite run's progress is told by the pipeline, which knows the total.
    on_progress: Option<OnProgress>,
}

impl Load {
    /// Connects to nothing.
    pub fn new(ingest: &Ingest, plan: &Plan) -> Result<Self, Reason> {
        let refusal = Refusal::default();
        let mut gathering_target = None;
        let target: Arc<dyn Target> = match &ingest.destination.kind {
            Kind::Database(found) => {
                let (database, dialect) = (ingest.destination.open()?, found.urls.dialect);
                let refusal = refusal.clone();
                let target = Arc::new(DatabaseTarget::new(
                    ingest, plan, database, dialect, refusal,
                ));
                gathering_target = plan.shape.needs_only_rows().then(|| target.clone());
                target
            }
            Kind::Store(store) => {
                Arc::new(StoreTarget::new(ingest, plan, &**store, refusal.clone())?)
            }
        };
        let commit_bytes = plan.delivery.max_in_flight_bytes.usize() / 4;
        Ok(Self {
            table: plan.table.clone(),
            target,
            refusal,
            replaces: plan.strategy == Strategy::Replace,
            flush: Gather {
                in_parts_up_to_bytes: gathering_target.as_ref().map(|_| commit_bytes),
                ..plan.flush
            },
            gathering_target,
            committed: AtomicU64::new(0),
            written: AtomicU64::new(0),
            durable: OnceLock::new(),
            on_progress: ingest.streaming.map(|_| ingest.on_progress.clone()),
        })
    }

    /// From now on, nothing is written once another run has taken this durable.
    pub fn feed_from(&self, durable: Durable) {
        self.durable.get_or_init(|| durable);
    }

    /// How many messages are committed, and how many of those changed the table.
    pub fn counts(&self) -> (u64, u64) {
        (self.committed.load(Relaxed), self.written.load(Relaxed))
    }

    /// Whether finishing would delete a row whose message `is_kept` does not vouch for.
    pub async fn would_lose_rows(&self, is_kept: &IsKept<'_>) -> Result<bool, Reason> {
        let will_swap = self.replaces && self.committed.load(Relaxed) > 0;
        Ok(will_swap && self.target.would_lose_rows(is_kept).await?)
    }

    /// Ends a finite run that has read everything.
    pub async fn finish(&self) -> Result<(), Reason> {
        let table = &self.table;
        if self.committed.load(Relaxed) == 0 {
            warn!("there was no message to load, so the table {table} is left as it was");
            return Ok(());
        }
        let finished = self.target.finish().await;
        finished.map_err(|error| format!("cannot replace the table {table}: {error}").into())
    }

    async fn check_durable(&self) -> Result<(), WriteError> {
        let Some(durable) = self.durable.get() else {
            return Ok(());
        };
        let checked = durable.check_still_ours().await;
        checked.map_err(|problem| WriteError::Misconfigured(self.refusal.give(problem)))
    }

    fn counted(&self, outcomes: Vec<Outcome>) -> Vec<Outcome> {
        let count = |wanted| outcomes.iter().filter(|it| **it == wanted).count() as u64;
        let (written, known) = (count(Outcome::Stored), count(Outcome::Duplicate));
        self.written.fetch_add(written, Relaxed);
        let committed = self.committed.fetch_add(written + known, Relaxed) + written + known;
        if let Some(on_progress) = &self.on_progress {
            on_progress(committed, None);
        }
        outcomes
    }
}

#[async_trait]
impl Sink for Load {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        self.check_durable().await?;
        Ok(self.counted(self.target.write(batch).await?))
    }

    async fn write_in_parts(&self, parts: &mut dyn Parts) -> Result<Vec<Outcome>, WriteError> {
        let target = self.gathering_target.as_ref();
        let target = target.expect("the profile asks for parts only if there is one");
        let gathered = target.gather(parts).await;
        self.check_durable().await?;
        Ok(self.counted(target.write_gathered(gathered).await?))
    }

    async fn check(&self) -> Result<(), WriteError> {
        self.target.check().await
    }

    async fn close(&self, ending: Ending) -> Result<(), WriteError> {
        self.target.stop_writing(ending).await
    }

    fn profile(&self) -> SinkProfile {
        SinkProfile {
            order_free: false,
            gather: Some(self.flush),
        }
    }
}

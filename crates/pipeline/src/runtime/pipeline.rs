//! What a run is given, and what it reports.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::metrics::{Freshness, Metrics};
use nats_sink_model::record::Reason;
use nats_sink_model::sink::Sink;

use super::MemoryBudget;
use crate::delivery::DeliveryConfig;
use crate::engine::Tally;
use crate::ports::{DeadLetters, Prepare, Source};

#[derive(Clone)]
pub struct NamedSink {
    /// How logs refer to it.
    pub name: String,
    pub sink: Arc<dyn Sink>,
}

/// Is told how many messages are settled, and how many there were to settle.
pub type OnProgress = Box<dyn Fn(u64, u64) + Send + Sync>;

pub enum Until {
    Stopped,
    /// Everything that is in the stream at the start is settled, or cannot be.
    Drained(OnProgress),
}

pub struct Pipeline {
    pub source: Arc<dyn Source>,
    pub stages: Arc<dyn Prepare>,
    /// In the order to which routes refer.
    pub targets: Vec<NamedSink>,
    pub dead_letters: Option<Arc<dyn DeadLetters>>,
    pub delivery: DeliveryConfig,
    /// What it shares with the other pipelines of the process.
    pub budget: Option<Arc<MemoryBudget>>,
    pub metrics: Arc<Metrics>,
    pub freshness: Freshness,
    /// How long the work in hand may take once a stop is asked for.
    pub shutdown_timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub tally: Tally,
    pub elapsed: Duration,
    /// The first thing that went wrong, if the run did not end as it should.
    pub failure: Option<Reason>,
}

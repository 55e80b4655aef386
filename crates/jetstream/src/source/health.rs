//! What the parts of a source tell each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use nats_sink_model::metrics::{Counter, Metrics, Part};
use nats_sink_model::record::Reason;
use nats_sink_pipeline::ports::SourceError;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::consumer::ConsumerInfo;

#[derive(Clone, Debug, Default)]
pub(super) struct State {
    pub fault: Option<SourceError>,
    /// Why nothing more may be sent to the consumer's ACK subjects.
    pub disowned: Option<Reason>,
    pub stopped_at: Option<Instant>,
    /// How often the monitor has found the consumer in order.
    pub checks_passed: u64,
}

#[derive(Default)]
pub(super) struct Health {
    state: watch::Sender<State>,
    doubt: Notify,
    is_waiting: AtomicBool,
    batches: AtomicU64,
    exhausted: AtomicU64,
    metrics: Arc<Metrics>,
}

impl Health {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            metrics,
            ..Self::default()
        }
    }

    /// Tells readiness why the consumer delivers nothing, or that it delivers again.
    pub fn stalled(&self, problem: Option<&'static str>) {
        self.metrics.readiness.set(Part::Consumer, problem);
    }

    /// How many messages have no delivery left, by this answer of the server and those before it.
    pub fn count_exhausted(&self, info: &ConsumerInfo) -> u64 {
        let count = info.exhausted(self.exhausted.load(Relaxed));
        self.exhausted.store(count, Relaxed);
        count
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    /// Ends the source. The first reason stands.
    pub fn fail(&self, reason: impl Into<Reason>) {
        self.stalled(Some("cannot be read"));
        self.state.send_modify(|state| {
            state.fault.get_or_insert(SourceError(reason.into()));
        });
    }

    /// Ends the source and its answers, because they might settle messages that we do not hold.
    pub fn disown(&self, reason: impl Into<Reason>) {
        let reason = reason.into();
        self.state.send_modify(|state| {
            state.disowned.get_or_insert(reason.clone());
        });
        self.fail(reason);
    }

    pub fn disowned(&self) -> Option<Reason> {
        self.state.borrow().disowned.clone()
    }

    pub async fn until_disowned(&self) -> Reason {
        let mut changes = self.changes();
        loop {
            if let Some(reason) = self.disowned() {
                return reason;
            }
            // The sender lives as long as `self`.
            let _ = changes.changed().await;
        }
    }

    pub fn stop(&self) {
        self.state.send_modify(|state| {
            state.stopped_at.get_or_insert_with(Instant::now);
        });
    }

    /// Asks the monitor to check the consumer now.
    pub fn doubt(&self) {
        self.doubt.notify_one();
    }

    pub async fn doubted(&self) {
        self.doubt.notified().await;
    }

    pub fn note_check_passed(&self) {
        self.state.send_modify(|state| state.checks_passed += 1);
    }

    pub fn note_waiting(&self) {
        self.is_waiting.store(true, Relaxed);
    }

    pub fn note_delivery(&self) {
        self.is_waiting.store(false, Relaxed);
        self.batches.fetch_add(1, Relaxed);
    }

    pub fn note_left_unread(&self, count: u64) {
        self.metrics.add_if_any(Counter::MessagesLeftUnread, count);
    }

    pub fn batches(&self) -> u64 {
        self.batches.load(Relaxed)
    }

    /// True if messages are wanted, and none has come since the count of batches was this.
    pub fn is_starved_since(&self, batches: u64) -> bool {
        let is_wanted = self.is_waiting.load(Relaxed) && self.state.borrow().stopped_at.is_none();
        is_wanted && self.batches() == batches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_that_is_stopping_is_not_starved() {
        let health = Health::default();
        health.note_waiting();
        assert!(health.is_starved_since(0));
        health.stop();
        assert!(!health.is_starved_since(0));
    }
}

//! Turns what the runtime sees into metrics.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::metrics::{Counter, Freshness, Gauge, Metrics, Observation};
use nats_sink_model::record::{Record, Timestamp};
use nats_sink_model::sink::{Outcome, WriteError};

use super::Pipeline;
use crate::engine::{Notice, Tally, Ticket, Verdict};
use crate::stages::Prepared;

#[derive(Clone)]
pub(super) struct Meters {
    metrics: Arc<Metrics>,
    freshness: Freshness,
}

impl Meters {
    pub fn new(pipeline: &Pipeline) -> Self {
        Self {
            metrics: Arc::clone(&pipeline.metrics),
            freshness: pipeline.freshness.clone(),
        }
    }

    /// A counter appears in the snapshot only once something has happened.
    fn count(&self, counter: Counter, amount: impl TryInto<u64>) {
        if let Ok(amount @ 1..) = amount.try_into() {
            self.metrics.add(counter, amount);
        }
    }

    fn time(&self, series: Observation, took: Duration) {
        self.metrics.observe(series, took.as_secs_f64());
    }

    pub fn fetched(&self, messages: usize, took: Duration) {
        self.time(Observation::NatsFetchSeconds, took);
        if messages > 0 {
            self.count(Counter::MessagesFetched, messages);
            self.count(Counter::BatchesFetched, 1);
            self.metrics
                .set(Gauge::CurrentBatchMessages, messages as f64);
        }
    }

    pub fn prepared(&self, batch: &[Prepared], took: Duration) {
        let has_passed =
            |record: &&Prepared| matches!(record.verdict, Verdict::Deliver(_) | Verdict::Ignore);
        self.count(
            Counter::MessagesPrepared,
            batch.iter().filter(has_passed).count(),
        );
        self.time(Observation::MessageMappingSeconds, took);
    }

    pub fn written(
        &self,
        batch: &[Arc<Record>],
        result: &Result<Vec<Outcome>, WriteError>,
        took: Duration,
    ) {
        let outcomes = result.as_deref().unwrap_or_default();
        let committed: Vec<_> = (batch.iter().zip(outcomes))
            .filter(|(_, outcome)| matches!(outcome, Outcome::Stored | Outcome::Duplicate))
            .map(|(record, _)| Arc::clone(record))
            .collect();
        self.count(Counter::SinkWriteErrors, committed.len() < batch.len());
        if !committed.is_empty() {
            let now = Timestamp::now();
            self.count(Counter::SinkBatchesWritten, 1);
            self.time(Observation::SinkBatchWriteSeconds, took);
            self.metrics.set(
                Gauge::LastSinkSuccessEpochSeconds,
                now.epoch_micros() as f64 / 1e6,
            );
            self.freshness.observe(&committed, now);
        }
    }

    pub fn acked(&self, messages: usize, succeeded: bool, took: Duration) {
        self.count(
            if succeeded {
                Counter::MessagesAcked
            } else {
                Counter::AckErrors
            },
            messages,
        );
        self.time(Observation::MessageAckSeconds, took);
    }

    pub fn nak(&self, tickets: &[(Ticket, Duration)]) {
        self.count(Counter::MessagesNacked, tickets.len());
        if let Some(longest) = tickets.iter().map(|(_, delay)| *delay).max() {
            self.time(Observation::RetryBackoffDelaySeconds, longest);
        }
    }

    pub fn extended(&self, messages: usize, succeeded: bool, took: Duration) {
        self.count(Counter::InProgressAttempts, messages);
        self.count(
            if succeeded {
                Counter::InProgressSuccesses
            } else {
                Counter::InProgressFailures
            },
            messages,
        );
        self.time(Observation::InProgressHeartbeatSeconds, took);
    }

    pub fn noticed(&self, notice: &Notice) {
        match notice {
            Notice::DeadLetterFailed { .. } => self.count(Counter::DlqPublishErrors, 1),
            Notice::CopiesMissed { copies, .. } => {
                self.count(Counter::FanoutOptionalChildFailure, *copies)
            }
            _ => {}
        }
    }

    pub fn tallied(&self, before: Tally, now: Tally) {
        let written = |tally: Tally| tally.stored + tally.duplicates;
        self.count(Counter::MessagesWritten, written(now) - written(before));
        self.count(
            Counter::MessagesDlq,
            now.dead_lettered - before.dead_lettered,
        );
        self.count(Counter::MessagesFailed, now.failed - before.failed);
    }
}

//! Turns what the runtime sees into metrics.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::metrics::{Counter, EventTimes, Freshness, Gauge, Metrics, Observation};
use nats_sink_model::record::{Record, Timestamp};
use nats_sink_model::sink::{Outcome, WriteError};

use super::Pipeline;
use crate::engine::{Notice, Status, Tally};
use crate::ports::{Delivery, Prepared, Ticket, Verdict};

#[derive(Clone)]
pub(super) struct Meters {
    metrics: Arc<Metrics>,
    freshness: Freshness,
    target_names: Arc<[String]>,
    is_fanout: bool,
}

impl Meters {
    pub fn new(pipeline: &Pipeline) -> Self {
        let metrics = Arc::clone(&pipeline.metrics);
        let names = pipeline.targets.iter().map(|target| target.name.clone());
        let target_names: Arc<[String]> = names.collect();
        for name in target_names.iter() {
            metrics.observe_write(name, None);
        }
        // A pipeline that starts again goes on counting.
        if metrics.gauge(Gauge::StartEpochSeconds).is_none() {
            metrics.set_age(Gauge::LastCommitAgeSeconds, Some(0.0));
            metrics.set(Gauge::StartEpochSeconds, epoch_seconds());
        }
        Self {
            target_names,
            is_fanout: pipeline.stages.fanout().is_some(),
            metrics,
            freshness: pipeline.freshness.clone(),
        }
    }

    /// A counter appears in the snapshot only once something has happened.
    fn count(&self, counter: Counter, amount: impl TryInto<u64>) {
        self.metrics
            .add_if_any(counter, amount.try_into().unwrap_or(0));
    }

    fn time(&self, series: Observation, took: Duration) {
        self.metrics.observe(series, took.as_secs_f64());
    }

    pub fn fetched(&self, deliveries: &[Delivery], took: Duration) {
        self.time(Observation::NatsFetchSeconds, took);
        if let Some(last) = deliveries.last() {
            let (messages, pending) = (deliveries.len(), last.record.origin.pending);
            self.metrics
                .set(Gauge::ConsumerPendingMessages, pending as f64);
            self.count(Counter::MessagesFetched, messages);
            self.count(Counter::BatchesFetched, 1);
            self.metrics
                .set(Gauge::CurrentBatchMessages, messages as f64);
        }
    }

    pub fn prepared(&self, batch: &[Prepared], took: Duration) {
        let has_passed = |record: &&Prepared| copies(&record.verdict).is_some();
        self.count(
            Counter::MessagesPrepared,
            batch.iter().filter(has_passed).count(),
        );
        self.time(Observation::MessageMappingSeconds, took);
    }

    pub fn routed(&self, batch: &[Prepared], route_matches: u64) {
        let chosen = || batch.iter().filter_map(|record| copies(&record.verdict));
        let unrouted = chosen().filter(|copies| *copies == 0).count();
        self.count(Counter::FanoutRouteMatches, route_matches);
        self.count(Counter::FanoutMessagesRouted, chosen().count() - unrouted);
        self.count(Counter::FanoutMessagesNoRoute, unrouted);
        self.count(Counter::FanoutChildSinksSelected, chosen().sum::<usize>());
        if let Some(latest) = chosen().next_back() {
            self.metrics
                .set(Gauge::CurrentFanoutChildSinksSelected, latest as f64);
        }
    }

    pub fn times_of(&self, batch: &[Arc<Record>]) -> Vec<EventTimes> {
        self.freshness.times_of(batch)
    }

    pub fn written(
        &self,
        target: usize,
        times: &[EventTimes],
        result: &Result<Vec<Outcome>, WriteError>,
        took: Duration,
    ) {
        self.metrics
            .observe_write(&self.target_names[target], Some(took.as_secs_f64()));
        let outcomes = result.as_deref().unwrap_or_default();
        let committed = outcomes.iter().filter(|it| it.is_committed()).count();
        let without_rows = outcomes.iter().filter(|it| matches!(it, Outcome::NoRow));
        self.count(Counter::MessagesWithoutRows, without_rows.count());
        let has_failed = committed == 0 || committed < outcomes.len();
        self.count(Counter::SinkWriteErrors, has_failed);
        if committed > 0 {
            self.count(Counter::SinkBatchesWritten, 1);
            self.time(Observation::SinkBatchWriteSeconds, took);
            self.metrics.set_age(Gauge::LastCommitAgeSeconds, Some(0.0));
            let stored = times.iter().zip(outcomes);
            let stored = stored.filter_map(|(times, it)| it.is_committed().then_some(*times));
            self.freshness.observe(stored, Timestamp::now());
        }
    }

    pub fn acked(&self, messages: usize, has_commit: bool, succeeded: bool, took: Duration) {
        if has_commit && succeeded {
            self.metrics
                .set(Gauge::LastSinkSuccessEpochSeconds, epoch_seconds());
        }
        if succeeded {
            self.count(Counter::MessagesAcked, messages);
        } else {
            self.count(Counter::AckErrors, messages);
        }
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
        if succeeded {
            self.count(Counter::InProgressSuccesses, messages);
        } else {
            self.count(Counter::InProgressFailures, messages);
        }
        self.time(Observation::InProgressHeartbeatSeconds, took);
    }

    pub fn noticed(&self, notice: &Notice) {
        match notice {
            Notice::DeadLetterFailed { .. } => self.count(Counter::DlqPublishErrors, 1),
            Notice::DeadLettered { rejection, .. } => self.metrics.count_dead_letter(rejection),
            _ => {}
        }
    }

    pub fn tallied(&self, before: Tally, status: &Status) {
        let now = status.tally;
        let add =
            |counter, field: fn(Tally) -> u64| self.count(counter, field(now) - field(before));
        let written = |tally: Tally| tally.stored + tally.duplicates;
        // As in nats-sinks, where a fan-out that ignores a message has written it.
        add(Counter::MessagesWritten, written);
        add(Counter::MessagesWritten, |tally| tally.ignored);
        add(Counter::MessagesFiltered, |tally| tally.filtered);
        add(Counter::MessagesDuplicate, |tally| tally.duplicates);
        add(Counter::MessagesDlq, |tally| tally.dead_lettered);
        add(Counter::MessagesFailed, |tally| tally.failed);
        add(Counter::MessagesAbandoned, |tally| tally.abandoned);
        add(Counter::InProgressMaxHeartbeatsReached, |tally| {
            tally.signal_limits_reached
        });
        if !self.is_fanout {
            return;
        }
        add(Counter::OptionalCopiesMissed, |tally| tally.copies_missed);
        add(Counter::FanoutRequiredChildSuccess, |tally| {
            tally.required_writes.committed
        });
        add(Counter::FanoutRequiredChildFailure, |tally| {
            tally.required_writes.failed
        });
        add(Counter::FanoutOptionalChildSuccess, |tally| {
            tally.optional_writes.committed
        });
        add(Counter::FanoutOptionalChildFailure, |tally| {
            tally.optional_writes.failed
        });
        add(Counter::FanoutOptionalChildTimeout, |tally| {
            tally.optional_timeouts
        });
        add(Counter::FanoutMessagesAckBlocked, |tally| tally.held_back);
        add(Counter::FanoutMessagesAcked, written);
        if written(now) > written(before) {
            self.time(Observation::FanoutAckGateWaitSeconds, status.latest_wait);
            self.time(Observation::FanoutBatchSeconds, status.latest_wait);
        }
    }
}

fn epoch_seconds() -> f64 {
    Timestamp::now().epoch_micros() as f64 / 1e6
}

/// How many targets routing chose. `None` if the record was filtered, or did not get that far.
fn copies(verdict: &Verdict) -> Option<usize> {
    match verdict {
        Verdict::Deliver(route) => Some(route.len()),
        Verdict::Ignore => Some(0),
        Verdict::Reject(rejection) => (rejection.stage == "routing").then_some(0),
        Verdict::Filter(_) | Verdict::Withhold(_) => None,
    }
}

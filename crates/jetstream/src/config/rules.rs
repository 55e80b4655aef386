//! The rules between sections.

use std::time::Duration;

use nats_sink_model::config::Reader;
use nats_sink_model::sink::Gather;
use nats_sink_pipeline::delivery::DeliveryConfig;

use super::{ConsumerConfig, ConsumerMode, DeadLetterConfig, PushConfig};
use crate::connection::NatsConfig;
use crate::finding::OpenError;

/// The sections that together describe a source.
#[derive(Clone, Copy, Debug)]
pub struct Sections<'a> {
    pub nats: &'a NatsConfig,
    pub consumer: &'a ConsumerConfig,
    pub push: &'a PushConfig,
    pub dead_letter: &'a DeadLetterConfig,
    pub delivery: &'a DeliveryConfig,
    /// The largest commit that a sink waits for, which a new consumer must leave room for.
    pub gather: Option<Gather>,
}

/// The dotted path of a field, and what is wrong with it.
type FieldFault = (&'static str, &'static str);

impl Sections<'_> {
    /// `reader` must stand at the root of the config.
    pub fn check(&self, reader: &mut Reader) {
        if self.delivery.in_progress.enabled {
            self.check_progress_signals(reader);
        }
        if !self.nats.durable && self.consumer.mode != ConsumerMode::CreateIfMissing {
            let problem = "has no effect, because each run makes its own consumer when \
                           nats.durable is false";
            reader.warn("consumer_management.mode", problem);
        }
        for (field, problem) in self.obstacles() {
            reader.warn(field, format!("{problem}; `run` will refuse to start"));
        }
    }

    /// Fails for settings that `validate` only warns of, and with which no worker starts.
    pub fn refuse_obstacles(&self) -> Result<(), OpenError> {
        let told = |(field, problem)| format!("{field} {problem}");
        let obstacles: Vec<_> = self.obstacles().into_iter().map(told).collect();
        if obstacles.is_empty() {
            Ok(())
        } else {
            Err(OpenError::Config(obstacles.join("; ").into()))
        }
    }

    /// What no run can work with. `validate` only warns of these, because nats-sinks passes them.
    fn obstacles(&self) -> Vec<FieldFault> {
        let Self { consumer, push, .. } = self;
        let is_outside = |filter| !self.nats.subject.covers(filter);
        let queue_limit = push.pending_msgs_limit;
        let rules = [
            (
                consumer.filters().iter().any(is_outside),
                "consumer_management.filter_subjects",
                "must all lie within nats.subject",
            ),
            (
                push.enabled && !self.nats.durable,
                "nats.durable",
                "must be true for a push consumer",
            ),
            (
                push.enabled && consumer.max_waiting.is_some(),
                "consumer_management.max_waiting",
                "is for pull consumers, so it must be left out with a push consumer",
            ),
            (
                push.enabled && consumer.max_ack_pending > Some(queue_limit),
                "consumer_management.max_ack_pending",
                "must be at most push_consumer.pending_msgs_limit",
            ),
            (
                self.dead_letter.enabled && self.dead_letter.usable_subject().is_none(),
                "dead_letter.subject",
                "must be a subject such as dead.orders, with no wildcard or space",
            ),
        ];
        let broken = rules.into_iter().filter(|(is_broken, ..)| *is_broken);
        broken.map(|(_, field, problem)| (field, problem)).collect()
    }

    pub(crate) fn progress_signals_fit(&self, ack_wait: Duration) -> bool {
        self.delivery.in_progress.interval_ms.millis() * 5 < ack_wait * 4
    }

    fn check_progress_signals(&self, reader: &mut Reader) {
        reader.require(
            self.nats.durable,
            "nats.durable",
            "must be true when delivery.in_progress is enabled",
        );
        if self.consumer.backoff_seconds.is_some() {
            return reader.fault(
                "consumer_management.backoff_seconds",
                "must be left out when delivery.in_progress is enabled",
            );
        }
        match self.consumer.ack_wait_seconds {
            Some(ack_wait) => reader.require(
                self.progress_signals_fit(ack_wait.seconds()),
                "delivery.in_progress.interval_ms",
                "must be under 80% of consumer_management.ack_wait_seconds",
            ),
            None => reader.require(
                self.consumer.mode == ConsumerMode::BindOnly,
                "consumer_management.ack_wait_seconds",
                "is required when delivery.in_progress is enabled, unless the mode is bind_only",
            ),
        }
    }
}

//! What the stages did to one batch. The shared metrics change once for it.

use nats_sink_model::metrics::{Counter, Metrics};
use nats_sink_model::record::Rejection;

/// The verdicts of one stage that passes or refuses records.
#[derive(Default)]
pub(super) struct PassCount {
    passed: u64,
    rejected: u64,
}

impl PassCount {
    pub fn count<T>(&mut self, verdict: Result<T, Rejection>) -> Result<T, Rejection> {
        self.passed += u64::from(verdict.is_ok());
        self.rejected += u64::from(verdict.is_err());
        verdict
    }

    fn add(&mut self, other: &Self) {
        self.passed += other.passed;
        self.rejected += other.rejected;
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub authenticity: PassCount,
    pub decoded: u64,
    pub decode_errors: u64,
    pub size_policy: PassCount,
    pub pre_sink_policy: PassCount,
    pub lanes: PassCount,
    pub defaulted_lanes: u64,
    pub encryption_errors: u64,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.authenticity.add(&other.authenticity);
        self.decoded += other.decoded;
        self.decode_errors += other.decode_errors;
        self.size_policy.add(&other.size_policy);
        self.pre_sink_policy.add(&other.pre_sink_policy);
        self.lanes.add(&other.lanes);
        self.defaulted_lanes += other.defaulted_lanes;
        self.encryption_errors += other.encryption_errors;
    }

    pub fn publish(&self, metrics: &Metrics) {
        let with_batch = |count: u64, messages, batches| {
            metrics.add_if_any(messages, count);
            metrics.add_if_any(batches, count.min(1));
        };
        with_batch(
            self.authenticity.passed,
            Counter::MessageAuthenticityMessagesPassed,
            Counter::MessageAuthenticityBatchesPassed,
        );
        with_batch(
            self.authenticity.rejected,
            Counter::MessageAuthenticityMessagesRejected,
            Counter::MessageAuthenticityBatchesRejected,
        );
        with_batch(
            self.size_policy.passed,
            Counter::SizePolicyMessagesPassed,
            Counter::SizePolicyBatchesPassed,
        );
        with_batch(
            self.size_policy.rejected,
            Counter::SizePolicyMessagesRejected,
            Counter::SizePolicyBatchesRejected,
        );
        with_batch(
            self.pre_sink_policy.passed,
            Counter::PolicyMessagesPassed,
            Counter::PolicyBatchesPassed,
        );
        with_batch(
            self.pre_sink_policy.rejected,
            Counter::PolicyMessagesRejected,
            Counter::PolicyBatchesRejected,
        );
        with_batch(
            self.lanes.passed,
            Counter::PriorityLaneMessages,
            Counter::PriorityLaneBatches,
        );
        metrics.add_if_any(Counter::MessagesDecoded, self.decoded);
        metrics.add_if_any(Counter::DecodeErrors, self.decode_errors);
        metrics.add_if_any(Counter::PriorityLaneRejected, self.lanes.rejected);
        metrics.add_if_any(Counter::PriorityLaneDefaulted, self.defaulted_lanes);
        metrics.add_if_any(Counter::PayloadEncryptionErrors, self.encryption_errors);
    }
}

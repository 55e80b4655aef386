//! What the engine is told at the start.

use nats_sink_model::record::Timestamp;
use nats_sink_model::sink::SinkProfile;

use super::SourceLimits;
use crate::delivery::DeliveryConfig;

/// A part is still in the processor's cache when its sink encodes it.
const LARGEST_PART_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Settings {
    pub delivery: DeliveryConfig,
    /// A limit on batches that the stages add to `delivery.batch_size`.
    pub max_batch_records: Option<usize>,
    pub source: SourceLimits,
    pub targets: Vec<SinkProfile>,
    pub has_dead_letters: bool,
    pub dead_letters_per_minute: Option<usize>,
    /// The run ends with the backlog, so a gathered commit does not wait for later messages.
    pub finite: bool,
    /// Messages that the stream stored before this are the backlog.
    pub started_at: Timestamp,
}

impl Settings {
    pub(super) fn batch_records(&self) -> usize {
        let limit = self.max_batch_records.unwrap_or(usize::MAX);
        self.delivery.batch_size.usize().min(limit).max(1)
    }

    pub(super) fn budget_bytes(&self) -> usize {
        self.delivery.max_in_flight_bytes.usize()
    }

    /// The other half of the budget is for the copies that a write makes as it encodes and sends.
    pub(super) fn holding_bytes(&self) -> usize {
        self.budget_bytes() / 2
    }

    /// The most that is being written to one sink. A sink that gathers copies them once, and
    /// has the next commit filling meanwhile. Any other may copy them three times.
    pub(super) fn writing_bytes(&self, sink: SinkProfile) -> usize {
        self.budget_bytes() / if sink.gather.is_some() { 4 } else { 8 }
    }

    /// The weight at which gathered records are handed to a sink that takes them in parts.
    pub(super) fn part_bytes(&self) -> usize {
        (self.budget_bytes() / 64).min(LARGEST_PART_BYTES)
    }

    /// Where every sink takes its writes in parts, a larger fetch would make no commit larger.
    pub(super) fn largest_fetch_bytes(&self) -> usize {
        let takes_parts = |sink: &SinkProfile| {
            sink.gather
                .is_some_and(|it| it.in_parts_up_to_bytes.is_some())
        };
        if self.targets.iter().all(takes_parts) {
            16 * LARGEST_PART_BYTES
        } else {
            usize::MAX
        }
    }

    /// Whether a record that a sink has encoded can be had again, should its commit fail.
    pub(super) fn may_drop_records(&self) -> bool {
        self.source.max_deliveries.is_none() && !self.source.needs_records
    }

    /// Optional copies get a share of the budget, so that they cannot starve the rest.
    pub(super) fn optional_budget_bytes(&self) -> usize {
        self.holding_bytes() / 4
    }

    pub(super) fn is_last_delivery(&self, deliveries: u64) -> bool {
        self.source
            .max_deliveries
            .is_some_and(|most| deliveries >= most)
    }

    /// Such a record is kept and retried here, not returned. Keeping it from one delivery before
    /// the last leaves that one for the next worker, should this one be stopped or killed.
    pub(super) fn is_short_of_deliveries(&self, deliveries: u64) -> bool {
        self.is_last_delivery(deliveries.saturating_add(1))
    }
}

//! The `delivery` section of the config.

pub(crate) mod lanes;

use nats_sink_model::backoff::{BackoffMode, Jitter};
use nats_sink_model::config::{Float, Int, NULL, Reader, UNBOUNDED, empty_object};
use nats_sink_model::sink::SinkProfile;
use nats_sink_model::{choice, section};

pub use self::lanes::PriorityLanesConfig;

const LARGE_BUDGET_BYTES: i64 = 256 << 20;
const BACKLOG_BATCH_SIZE: i64 = 2000;

section! {
    /// Batching, retries and acknowledgements.
    pub struct DeliveryConfig {
        /// The most messages in one fetch and one write. A smaller batch is written at once.
        /// If it is left out and every sink gathers large commits, as `archive` does: 1000.
        batch_size: Int<1, 10_000> = 100,
        /// Lets batches grow from `batch_size` to this size while there is a backlog and writes are
        /// quick. If both are left out and the sinks are SQL databases: 2000. Not in nats-sinks.
        backlog_batch_size: Option<Int<1, 10_000>> = NULL,
        /// How long a fetch waits for a batch. It never waits once the stream has no more to give.
        batch_timeout_ms: Int<1, UNBOUNDED> = 1000,
        /// How many writes to one sink may overlap. Above 1, it takes effect only where the order
        /// of writes cannot change the result.
        max_in_flight_batches: Int<1, 64> = 1,
        /// The memory for messages that are fetched and not yet settled: half to hold them, and
        /// half to encode them. One fetch of the server's largest message is always allowed. If it
        /// is left out and a sink gathers commits above 16 MiB: 256 MiB. Not in nats-sinks.
        max_in_flight_bytes: Int<65_536, UNBOUNDED> = 64 << 20,
        /// There is one policy: ACK after the commit.
        ack_policy: AckPolicy = "after_sink_commit",
        /// How many deliveries of a message may end in a NAK. After that it is left to come back
        /// when the consumer's ACK wait runs out.
        max_retries: Int<0, 1_000_000> = 5,
        /// The delay after the first failure.
        retry_backoff_ms: Int<0, 3_600_000> = 1000,
        /// The longest delay.
        retry_backoff_max_ms: Int<0, 3_600_000> = 60_000,
        /// How the delay grows with each attempt.
        retry_backoff_mode: BackoffMode = "exponential",
        /// The factor by which an exponential delay grows.
        retry_backoff_multiplier: Float<1, 10> = 2.0,
        /// Randomises each delay: `full` down to zero, `equal` down to half.
        retry_jitter: Jitter = "full",
        /// Whether a message that must be retried is NAKed, or left until its ACK wait runs out.
        temporary_failure_action: FailureAction = "nak",
        /// States the intent that a duplicate is better than a loss. It changes nothing.
        prefer_safe_duplication: bool = true,
        /// The order of writing inside a batch.
        priority_lanes: PriorityLanesConfig = empty_object(),
        /// Progress signals during slow writes.
        in_progress: InProgressConfig = empty_object(),
        /// ACKs that the server confirms.
        ack_confirmation: AckConfirmationConfig = empty_object(),
    }
    check = DeliveryConfig::check
}

impl DeliveryConfig {
    /// Raises the defaults that would keep a gathered commit small or slow to fill.
    #[must_use]
    pub fn suited_to(mut self, sinks: &[SinkProfile], is_written: impl Fn(&str) -> bool) -> Self {
        let gathering = sinks.iter().filter(|sink| sink.gather.is_some()).count();
        let commit_bytes = self.max_in_flight_bytes.usize() / 4;
        let mut gathers = sinks.iter().filter_map(|sink| sink.gather);
        let needs_more = gathers.any(|it| {
            it.in_parts_up_to_bytes
                .is_none_or(|most| most > commit_bytes)
        });
        if needs_more && !is_written("max_in_flight_bytes") {
            self.max_in_flight_bytes =
                Int::new(LARGE_BUDGET_BYTES).unwrap_or(self.max_in_flight_bytes);
        }
        // For any other sink it is also the size of a write.
        if gathering > 0 && gathering == sinks.len() && !is_written("batch_size") {
            let size = self.backlog_batch_size.or(Int::new(1000));
            self.batch_size = size.unwrap_or(self.batch_size);
        }
        self
    }

    /// Lets batches grow with a backlog, unless the config gives a size.
    #[must_use]
    pub fn growing(mut self, is_written: impl Fn(&str) -> bool) -> Self {
        if !is_written("batch_size") && !is_written("backlog_batch_size") {
            self.backlog_batch_size = Int::new(BACKLOG_BATCH_SIZE);
        }
        self
    }

    /// How many batches a worker has in hand when its sink is the slowest part: those that are
    /// being written, as many that come next, and one that is being fetched.
    pub(crate) fn batches_in_hand(&self) -> usize {
        2 * self.max_in_flight_batches.usize() + 1
    }

    /// The pending limit under which the batches of four workers can grow to their full size.
    pub fn pending_limit_for_backlog(&self) -> Option<usize> {
        const WORKERS: usize = 4;
        Some(self.backlog_batch_size?.usize() * self.batches_in_hand() * WORKERS)
    }

    fn check(&mut self, reader: &mut Reader) {
        let ordered = self.retry_backoff_max_ms >= self.retry_backoff_ms;
        reader.require(
            ordered,
            "retry_backoff_max_ms",
            "must be at least retry_backoff_ms",
        );
        let grows = self
            .backlog_batch_size
            .is_none_or(|it| it >= self.batch_size);
        reader.require(grows, "backlog_batch_size", "must be at least batch_size");
    }
}

section! {
    /// Progress signals, which restart the ACK wait of messages in a slow write.
    pub struct InProgressConfig {
        /// Needs a durable consumer with a known ACK wait and no BackOff.
        enabled: bool = false,
        /// The time between signals. It must be under 80% of the ACK wait.
        interval_ms: Int<1, 3_600_000> = 5000,
        /// The most signals for one message in one write.
        max_heartbeats: Int<1, 10_000> = 12,
        /// The longest that an ACK waits for progress signals that are still being sent.
        shutdown_timeout_ms: Int<0, 60_000> = 5000,
    }
}

section! {
    /// ACKs that the server confirms. Those before a clean exit always are.
    pub struct AckConfirmationConfig {
        /// Wait for the server to confirm each ACK.
        enabled: bool = false,
        /// How long to wait. An ACK that is not confirmed may end in a redelivery.
        timeout_ms: Int<1, 60_000> = 1000,
        /// What to do with a client that cannot confirm ACKs. This one always can.
        unsupported_action: UnsupportedAction = "fail",
    }
}

choice! {
    pub enum AckPolicy { AfterSinkCommit = "after_sink_commit" }
}

choice! {
    pub enum FailureAction { Nak = "nak", LeaveUnacked = "leave_unacked" }
}

choice! {
    pub enum UnsupportedAction { Fail = "fail", StandardAck = "standard_ack" }
}

//! The messages of one fetch, and when they are due.

use std::time::Duration;

use nats_sink_pipeline::ports::{Delivery, FetchRequest};
use tokio::time::Instant;

use super::event::Arrival;

/// The server gives no sign when `max_ack_pending` stops it, so a silence this long ends a batch.
const QUIET_GAP: Duration = Duration::from_millis(10);
/// An empty batch is of use to nobody, so a tiny timeout must not make an idle worker spin.
const SHORTEST_EMPTY_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);
/// Room for this many deliveries is made at once, because growing would copy them all.
const MOST_RESERVED: u64 = 10_000;

pub(super) struct Batch {
    deliveries: Vec<Delivery>,
    messages_left: usize,
    bytes_left: usize,
    max_wait: Duration,
    latest: Instant,
    due: Instant,
}

impl Batch {
    pub fn new(request: FetchRequest, max_unacknowledged: Option<usize>) -> Self {
        let max_wait = request.max_wait.min(LONGEST_WAIT);
        let latest = Instant::now() + max_wait.max(SHORTEST_EMPTY_WAIT);
        Self {
            deliveries: Vec::new(),
            messages_left: request
                .max_messages
                .min(max_unacknowledged.unwrap_or(usize::MAX)),
            bytes_left: request.max_bytes,
            max_wait,
            latest,
            due: latest,
        }
    }

    /// Its first message is handed over as promptly as before.
    pub fn wait_while_empty(&mut self, wait: Duration) {
        self.latest = self.latest.max(Instant::now() + wait);
        self.due = self.latest;
    }

    pub fn is_empty(&self) -> bool {
        self.deliveries.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.messages_left == 0 || self.bytes_left == 0
    }

    /// How many more messages and bytes it takes.
    pub fn room(&self) -> (usize, usize) {
        (self.messages_left, self.bytes_left)
    }

    /// When to hand it over if nothing more arrives.
    pub fn due(&self) -> Instant {
        self.due
    }

    pub fn is_due(&self) -> bool {
        self.is_full() || Instant::now() >= self.due
    }

    /// Gives back an arrival that does not fit, and is then full. Any first message fits.
    pub fn offer(&mut self, arrival: Arrival) -> Option<Arrival> {
        if self.is_full() || (arrival.size_bytes > self.bytes_left && !self.is_empty()) {
            self.bytes_left = 0;
            return Some(arrival);
        }
        let now = Instant::now();
        let origin = &arrival.delivery.record.origin;
        if self.is_empty() {
            self.latest = self.latest.min(now + self.max_wait);
            let waiting = origin.pending.min(MOST_RESERVED) as usize;
            self.deliveries
                .reserve_exact(self.messages_left.min(waiting + 1));
        }
        // The count leaves out messages that wait to be delivered again.
        let is_the_last = origin.pending == 0 && !origin.is_redelivery();
        self.due = if is_the_last {
            now
        } else {
            self.latest.min(now + QUIET_GAP)
        };
        self.messages_left -= 1;
        self.bytes_left = self.bytes_left.saturating_sub(arrival.size_bytes);
        self.deliveries.push(arrival.delivery);
        None
    }

    pub fn into_deliveries(self) -> Vec<Delivery> {
        self.deliveries
    }
}

#[cfg(test)]
mod tests {
    use nats_sink_model::record::Record;
    use nats_sink_pipeline::ports::Ticket;

    use super::*;

    fn batch(max_messages: usize, max_bytes: usize) -> Batch {
        let request = FetchRequest {
            max_messages,
            max_bytes,
            max_wait: Duration::MAX,
        };
        Batch::new(request, Some(3))
    }

    fn arrival(size_bytes: usize, pending: u64) -> Arrival {
        let mut record = Record::sample(1, "a", "{}");
        record.origin.pending = pending;
        let ticket = Ticket::new(String::new());
        Arrival {
            delivery: Delivery { record, ticket },
            size_bytes,
            pin: None,
        }
    }

    #[test]
    fn only_a_first_message_may_exceed_the_bytes_asked_for() {
        assert!(batch(9, 10).offer(arrival(11, 5)).is_none());
        let mut batch = batch(9, 10);
        assert!(batch.offer(arrival(6, 5)).is_none() && !batch.is_full());
        assert!(batch.offer(arrival(6, 4)).is_some() && batch.is_full());
    }

    #[test]
    fn a_long_wait_while_empty_delays_no_message() {
        let request = FetchRequest {
            max_messages: 9,
            max_bytes: 10,
            max_wait: Duration::ZERO,
        };
        let mut batch = Batch::new(request, None);
        batch.wait_while_empty(LONGEST_WAIT);
        assert!(batch.due() > Instant::now() + LONGEST_WAIT / 2);
        batch.offer(arrival(1, 5));
        assert!(batch.is_due());
    }

    #[test]
    fn a_batch_is_due_with_the_last_message_and_asks_for_no_more_than_can_come() {
        let mut batch = batch(9, 10);
        assert!(batch.room() == (3, 10) && !batch.is_due());
        batch.offer(arrival(1, 0));
        assert!(batch.due() <= Instant::now());
    }
}

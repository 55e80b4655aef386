//! A JetStream consumer in miniature: ACK waits, delivery counts and the pending limit.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use nats_sink_model::record::Record;

use super::scenario::{LARGEST_MESSAGE_BYTES, Message};
use crate::ports::{Delivery, FetchRequest, SourceLimits, Ticket};

static FILLER: [u8; LARGEST_MESSAGE_BYTES] = [0; LARGEST_MESSAGE_BYTES];

struct Pending {
    deliveries: u64,
    due: Duration,
}

/// Messages are known by their position, which is also their sequence.
pub struct Broker {
    limits: SourceLimits,
    next_new: usize,
    delivered: u64,
    pending: BTreeMap<usize, Pending>,
    /// Out of deliveries, and not acknowledged since.
    pub given_up: Vec<usize>,
}

impl Broker {
    pub fn new(limits: SourceLimits) -> Self {
        Self {
            limits,
            next_new: 0,
            delivered: 0,
            pending: BTreeMap::new(),
            given_up: Vec::new(),
        }
    }

    pub fn pending(&self) -> impl Iterator<Item = usize> {
        self.pending.keys().copied()
    }

    pub fn is_full(&self) -> bool {
        self.limits
            .max_unacknowledged
            .is_some_and(|limit| self.pending.len() >= limit)
    }

    pub fn has_delivered_all(&self, messages: &[Message]) -> bool {
        self.next_new == messages.len()
    }

    /// When a pull could next get something.
    pub fn next_available(&self, messages: &[Message]) -> Option<Duration> {
        let new = messages.get(self.next_new).filter(|_| !self.is_full());
        self.pending
            .values()
            .map(|pending| pending.due)
            .chain(new.map(|new| new.published_at))
            .min()
    }

    pub fn pull(
        &mut self,
        now: Duration,
        request: FetchRequest,
        messages: &[Message],
    ) -> Vec<Delivery> {
        self.give_up_exhausted(now);
        let published = messages.partition_point(|message| message.published_at <= now);
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < request.max_messages {
            let again = self.pending.iter().find(|(_, pending)| pending.due <= now);
            let new = (self.next_new < published && !self.is_full()).then_some(self.next_new);
            let Some(position) = again.map(|(position, _)| *position).or(new) else {
                break;
            };
            bytes += messages[position].bytes;
            if bytes > request.max_bytes {
                break;
            }
            self.next_new = self.next_new.max(position + 1);
            batch.push(self.deliver(now, position, messages[position].bytes, published));
        }
        batch
    }

    fn deliver(
        &mut self,
        now: Duration,
        position: usize,
        bytes: usize,
        published: usize,
    ) -> Delivery {
        let pending = self.pending.entry(position).or_insert(Pending {
            deliveries: 0,
            due: now,
        });
        pending.deliveries += 1;
        pending.due = now + self.limits.ack_wait;
        self.delivered += 1;
        let mut record = Record::sample(position as u64, "s", Bytes::from_static(&FILLER[..bytes]));
        record.origin.deliveries = pending.deliveries;
        record.origin.consumer_sequence = self.delivered;
        record.origin.pending = (published - self.next_new) as u64;
        Delivery {
            record,
            ticket: Ticket::new(position.to_string()),
        }
    }

    pub fn give_up_exhausted(&mut self, now: Duration) {
        let Some(most) = self.limits.max_deliveries else {
            return;
        };
        self.pending.retain(|position, pending| {
            let is_exhausted = pending.due <= now && pending.deliveries >= most;
            self.given_up.extend(is_exhausted.then_some(*position));
            !is_exhausted
        });
    }

    pub fn ack(&mut self, position: usize) {
        self.pending.remove(&position);
        self.given_up.retain(|given_up| *given_up != position);
    }

    /// A NAK, or with the ACK wait as its delay, a progress signal.
    pub fn postpone(&mut self, now: Duration, position: usize, delay: Duration) {
        self.give_up_exhausted(now);
        if let Some(pending) = self.pending.get_mut(&position) {
            pending.due = now + delay;
        }
    }
}

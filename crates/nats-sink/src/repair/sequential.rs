//! A source without a consumer. It reads messages one by one, and redelivers them as a server would.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::stream::{self, StreamExt};
use nats_sink_model::record::{Reason, Record};
use nats_sink_pipeline::ports::{
    Backlog, Delivery, FetchRequest, Fetched, Proof, Settled, Source, SourceError, SourceLimits,
    Ticket,
};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::AckLimits;

const IDLE_PAUSE: Duration = Duration::from_millis(20);
const SETTLED_AT_ONCE: usize = 32;
/// Enough to ride out a reconnect or a change of leader.
const READ_RETRIES: usize = 10;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[async_trait]
pub(super) trait RecordReader: Send + Sync {
    /// The next record, under a number of its own. It may be asked again after an error.
    async fn next(&self) -> Result<Option<(u64, Record)>, Reason>;

    /// Called once for a record, in place of its ACK.
    async fn settled(&self, _number: u64, _proof: Proof) {}
}

pub(super) struct Sequential {
    reader: Arc<dyn RecordReader>,
    limits: AckLimits,
    state: Mutex<State>,
    acknowledged: Notify,
}

#[derive(Default)]
struct State {
    /// Each with the time of its next delivery.
    unsettled: BTreeMap<u64, (Record, Instant)>,
    /// An estimate, until the reader has ended.
    unread: u64,
    is_exhausted: bool,
    is_stopped: bool,
}

impl Sequential {
    pub fn new(reader: Arc<dyn RecordReader>, expected: u64, limits: AckLimits) -> Self {
        let state = State {
            unread: expected,
            ..State::default()
        };
        Self {
            reader,
            limits,
            state: Mutex::new(state),
            acknowledged: Notify::new(),
        }
    }

    fn overdue(&self, most: usize) -> Vec<Delivery> {
        let (now, mut state) = (Instant::now(), self.state.lock());
        let overdue = state
            .unsettled
            .iter_mut()
            .filter(|(_, (_, due))| *due <= now);
        let again = overdue.take(most).map(|(number, (record, due))| {
            *due = now + self.limits.ack_wait;
            record.origin.deliveries += 1;
            delivery(*number, record)
        });
        again.collect()
    }

    fn has_room(&self) -> bool {
        self.state.lock().unsettled.len() < self.limits.max_unacknowledged
    }

    fn may_read(&self) -> bool {
        let has_room = self.has_room();
        let state = self.state.lock();
        has_room && !state.is_exhausted && !state.is_stopped
    }

    async fn read(&self) -> Result<Option<Delivery>, Reason> {
        let mut next = self.reader.next().await;
        for _ in 0..READ_RETRIES {
            if next.is_err() && self.may_read() {
                sleep(RETRY_PAUSE).await;
                next = self.reader.next().await;
            }
        }
        let mut state = self.state.lock();
        let Some((number, mut record)) = next? else {
            state.is_exhausted = true;
            return Ok(None);
        };
        state.unread = state.unread.saturating_sub(1);
        record.origin.pending = state.unread;
        let first = delivery(number, &record);
        let due = Instant::now() + self.limits.ack_wait;
        state.unsettled.insert(number, (record, due));
        Ok(Some(first))
    }

    fn postpone(&self, address: &str, delay: Duration) {
        if let Ok(number) = address.parse()
            && let Some((_, due)) = self.state.lock().unsettled.get_mut(&number)
        {
            *due = Instant::now() + delay;
        }
    }
}

fn delivery(number: u64, record: &Record) -> Delivery {
    Delivery {
        record: record.clone(),
        ticket: Ticket::new(number.to_string()),
    }
}

#[async_trait]
impl Source for Sequential {
    fn limits(&self) -> SourceLimits {
        SourceLimits {
            ack_wait: self.limits.ack_wait,
            max_deliveries: None,
            max_unacknowledged: Some(self.limits.max_unacknowledged),
            // A fetch always takes one message, however large.
            max_message_bytes: Record::FIXED_WEIGHT_BYTES,
            // It keeps each record for a redelivery, so the budget must go on counting it.
            needs_records: true,
        }
    }

    async fn fetch(&self, request: FetchRequest) -> Result<Fetched, SourceError> {
        let mut fetched = Fetched {
            deliveries: Vec::new(),
            ended: self.state.lock().is_stopped,
            pending: None,
        };
        if fetched.ended {
            return Ok(fetched);
        }
        let (batch, started) = (&mut fetched.deliveries, Instant::now());
        *batch = self.overdue(request.max_messages);
        // The ACKs that make room for this fetch may be just behind it.
        let acknowledged = self.acknowledged.notified();
        if batch.is_empty() && !self.has_room() {
            drop(timeout(IDLE_PAUSE, acknowledged).await);
        }
        let mut bytes: usize = batch.iter().map(|it| it.record.weight_bytes()).sum();
        let has_room = |count, bytes| {
            count < request.max_messages
                && bytes < request.max_bytes
                && started.elapsed() < request.max_wait
        };
        while (batch.is_empty() || has_room(batch.len(), bytes))
            && self.may_read()
            && let Some(delivery) = self.read().await.map_err(SourceError)?
        {
            bytes += delivery.record.weight_bytes();
            batch.push(delivery);
        }
        if batch.is_empty() {
            sleep(IDLE_PAUSE).await;
        }
        Ok(fetched)
    }

    fn stop_intake(&self) {
        self.state.lock().is_stopped = true;
    }

    async fn ack(&self, settled: Vec<Settled>) -> Result<(), Reason> {
        let settle = |message: Settled| async move {
            let (proof, number) = (message.proof(), message.into_address().parse().ok());
            let first_time = number.filter(|it| self.state.lock().unsettled.remove(it).is_some());
            if let Some(number) = first_time {
                self.reader.settled(number, proof).await;
            }
        };
        let messages = stream::iter(settled);
        messages.for_each_concurrent(SETTLED_AT_ONCE, settle).await;
        self.acknowledged.notify_waiters();
        Ok(())
    }

    async fn nak(&self, tickets: Vec<(Ticket, Duration)>) -> Result<(), Reason> {
        for (ticket, delay) in tickets {
            self.postpone(ticket.address(), delay);
        }
        Ok(())
    }

    async fn extend(&self, addresses: Vec<String>) -> Result<(), Reason> {
        for address in addresses {
            self.postpone(&address, self.limits.ack_wait);
        }
        Ok(())
    }

    async fn backlog(&self) -> Result<Backlog, Reason> {
        let state = self.state.lock();
        let (undelivered, delivered_through) = if state.is_exhausted {
            (0, u64::MAX)
        } else {
            (state.unread.max(1), 0)
        };
        Ok(Backlog {
            undelivered,
            unacknowledged: state.unsettled.len() as u64,
            delivered_through,
            ..Backlog::default()
        })
    }

    async fn last_sequence(&self) -> Option<u64> {
        None
    }

    async fn close(&self) -> Result<(), Reason> {
        Ok(())
    }
}

//! Takes pushed messages into a bounded queue, from which fetches are served.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::Intake;
use super::acks::Acks;
use super::batch::Batch;
use super::event::{Arrival, Event};
use super::feed::Feed;
use super::health::{Health, State};
use crate::api::{Api, REQUEST_TIMEOUT};
use crate::config::{OverflowAction, Sections};
use crate::consumer::Settings;

const SHORTEST_PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// Beyond two missed heartbeats, for a busy machine.
const HEARTBEAT_GRACE: Duration = Duration::from_secs(1);
const OVERFLOW_WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Queue {
    arrivals: VecDeque<Arrival>,
    size_bytes: usize,
    /// The server's flow control request, and how many messages are ahead of it.
    paused: Option<(String, usize)>,
    is_closed: bool,
}

impl Queue {
    fn move_into(&mut self, batch: &mut Batch) {
        while let Some(arrival) = self.arrivals.pop_front() {
            let size_bytes = arrival.size_bytes;
            if let Some(arrival) = batch.offer(arrival) {
                return self.arrivals.push_front(arrival);
            }
            self.size_bytes -= size_bytes;
            if let Some((_, ahead)) = &mut self.paused {
                *ahead = ahead.saturating_sub(1);
            }
        }
    }
}

struct Shared {
    queue: Mutex<Queue>,
    changed: Notify,
    api: Api,
    acks: Arc<Acks>,
    /// `None` leaves an overflowing message unacknowledged.
    overflow_delay: Option<Duration>,
}

impl Shared {
    /// Lets the server go on, once all that it sent before it paused has been fetched.
    async fn resume_if_due(&self) {
        let due = self.queue.lock().paused.take_if(|(_, ahead)| *ahead == 0);
        if let Some((subject, _)) = due {
            // If this is lost, the next heartbeat asks again.
            let answer = self.api.client().publish(subject, Default::default());
            let _ = timeout(REQUEST_TIMEOUT, answer).await;
        }
    }

    async fn turn_away(&self, arrivals: impl IntoIterator<Item = Arrival>) {
        let Some(delay) = self.overflow_delay else {
            return;
        };
        let tickets = arrivals.into_iter().map(|one| (one.delivery.ticket, delay));
        if let Err(reason) = self.acks.nak(tickets.collect()).await {
            tracing::debug!("Messages will come again only after their ACK wait: {reason}");
        }
    }
}

/// The fetching end of the queue.
pub(super) struct Push {
    shared: Arc<Shared>,
    state: watch::Receiver<State>,
    drain_timeout: Duration,
}

impl Push {
    pub fn new(
        feed: Feed,
        settings: &Settings,
        sections: &Sections<'_>,
        acks: &Arc<Acks>,
        health: &Arc<Health>,
    ) -> (Self, Pump) {
        let config = sections.push;
        let shared = Arc::new(Shared {
            queue: Mutex::default(),
            changed: Notify::new(),
            api: feed.consumer.api.clone(),
            acks: acks.clone(),
            overflow_delay: (config.queue_overflow_action == OverflowAction::Nak)
                .then(|| sections.delivery.retry_backoff_ms.millis()),
        });
        let pump = Pump {
            feed,
            shared: shared.clone(),
            health: health.clone(),
            max_messages: config.pending_msgs_limit.usize(),
            max_bytes: config.pending_bytes_limit.usize(),
            max_deliveries: settings.limit("max_deliver"),
            progress_interval: (settings.ack_wait() / 3).max(SHORTEST_PROGRESS_INTERVAL),
            // Each heartbeat goes to only one member of a group.
            longest_silence: settings
                .duration("idle_heartbeat")
                .filter(|_| config.deliver_group.is_none())
                .map(|heartbeat| heartbeat * 2 + HEARTBEAT_GRACE),
            warned_of_overflow_at: None,
        };
        let push = Self {
            shared,
            state: health.changes(),
            drain_timeout: config.drain_timeout_ms.millis(),
        };
        (push, pump)
    }
}

#[async_trait]
impl Intake for Push {
    async fn fill(&mut self, batch: &mut Batch) -> bool {
        loop {
            let state = self.state.borrow_and_update().clone();
            let is_late = state
                .stopped_at
                .is_some_and(|at| at.elapsed() >= self.drain_timeout);
            let (is_closed, is_empty, left_over) = {
                let mut queue = self.shared.queue.lock();
                let left_over = if is_late {
                    std::mem::take(&mut queue.arrivals)
                } else {
                    VecDeque::new()
                };
                queue.move_into(batch);
                (queue.is_closed, queue.arrivals.is_empty(), left_over)
            };
            self.shared.turn_away(left_over).await;
            self.shared.resume_if_due().await;
            if is_closed {
                return is_empty;
            }
            if state.stopped_at.is_some() {
                // The pump closes the queue in bounded time.
                self.shared.changed.notified().await;
            } else if state.fault.is_some() || batch.is_due() {
                return false;
            } else {
                tokio::select! {
                    () = self.shared.changed.notified() => {}
                    Ok(()) = self.state.changed() => {}
                    () = sleep_until(batch.due()) => {}
                }
            }
        }
    }
}

/// The receiving end of the queue.
pub(super) struct Pump {
    feed: Feed,
    shared: Arc<Shared>,
    health: Arc<Health>,
    max_messages: usize,
    max_bytes: usize,
    max_deliveries: Option<u64>,
    progress_interval: Duration,
    longest_silence: Option<Duration>,
    warned_of_overflow_at: Option<Instant>,
}

async fn alarm(at: Option<Instant>) {
    match at {
        Some(at) => sleep_until(at).await,
        None => std::future::pending().await,
    }
}

impl Pump {
    pub async fn run(mut self) {
        let mut state = self.health.changes();
        let mut silent_at = self.silent_at();
        let mut progress_at = None;
        while state.borrow_and_update().stopped_at.is_none() {
            tokio::select! {
                biased;
                Ok(()) = state.changed() => {}
                () = alarm(progress_at) => {
                    self.keep_queued_messages().await;
                    progress_at = None;
                }
                event = self.feed.next() => {
                    self.take(Some(event)).await;
                    silent_at = self.silent_at();
                }
                () = alarm(silent_at) => {
                    tracing::warn!("The heartbeats of {} have stopped", self.feed.consumer);
                    self.health.doubt();
                    silent_at = None;
                }
            }
            if progress_at.is_none() && !self.shared.queue.lock().arrivals.is_empty() {
                progress_at = Some(Instant::now() + self.progress_interval);
            }
        }
        self.feed.stop().await;
        self.take(None).await;
        self.shared.queue.lock().is_closed = true;
        self.shared.changed.notify_one();
    }

    fn silent_at(&self) -> Option<Instant> {
        self.longest_silence.map(|silence| Instant::now() + silence)
    }

    /// Takes `first`, and all that has arrived behind it.
    async fn take(&mut self, mut first: Option<Event>) {
        let mut overflow = Vec::new();
        while let Some(event) = first.take().or_else(|| self.feed.next_ready()) {
            let mut queue = self.shared.queue.lock();
            match event {
                Event::Arrival(arrival) if self.has_room(&queue, &arrival) => {
                    queue.size_bytes += arrival.size_bytes;
                    queue.arrivals.push_back(arrival);
                }
                Event::Arrival(arrival) => overflow.push(arrival),
                Event::Status(status) => match status.resume_subject {
                    Some(subject) if queue.paused.as_ref().is_none_or(|(at, _)| *at != subject) => {
                        queue.paused = Some((subject, queue.arrivals.len()));
                    }
                    None if status.code != 100 => self.health.doubt(),
                    _ => {}
                },
                Event::Listening { .. } => {}
            }
        }
        self.shared.changed.notify_one();
        self.shared.resume_if_due().await;
        if !overflow.is_empty() {
            self.warn_of_overflow();
            self.shared.turn_away(overflow).await;
        }
    }

    /// A message on its last delivery always has room, because it would never come again.
    fn has_room(&self, queue: &Queue, arrival: &Arrival) -> bool {
        let deliveries = arrival.delivery.record.origin.deliveries;
        queue.arrivals.is_empty()
            || self.max_deliveries.is_some_and(|most| deliveries >= most)
            || (queue.arrivals.len() < self.max_messages
                && queue.size_bytes + arrival.size_bytes <= self.max_bytes)
    }

    fn warn_of_overflow(&mut self) {
        let is_recent = |at: Instant| at.elapsed() < OVERFLOW_WARNING_INTERVAL;
        if !self.warned_of_overflow_at.is_some_and(is_recent) {
            self.warned_of_overflow_at = Some(Instant::now());
            tracing::warn!(
                "The queue for {} is full, so some messages will be delivered again later. Raise \
                 push_consumer.pending_bytes_limit, or lower max_ack_pending",
                self.feed.consumer
            );
        }
    }

    /// Otherwise a slow sink would use up the deliveries of messages that only wait their turn.
    async fn keep_queued_messages(&self) {
        let address = |arrival: &Arrival| arrival.delivery.ticket.address().to_owned();
        let addresses = Vec::from_iter(self.shared.queue.lock().arrivals.iter().map(address));
        if let Err(reason) = self.shared.acks.extend(addresses).await {
            tracing::debug!("Queued messages may be delivered again: {reason}");
        }
    }
}

//! Ends a source at a sequence or a time. The server has no such setting.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nats_sink_model::record::{Origin, Reason, Timestamp};
use nats_sink_pipeline::ports::{
    Backlog, Delivery, FetchRequest, Fetched, Settled, Source, SourceError, SourceLimits, Ticket,
};
use parking_lot::Mutex;

/// Past the end only redeliveries are of use, and each look for one may bring a later message.
const PAUSE_PAST_THE_END: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Sequence(u64),
    /// When the stream stored the message.
    Time(Timestamp),
}

pub(super) struct Bounded {
    source: Arc<dyn Source>,
    end: Position,
    overshoot: Mutex<Overshoot>,
}

#[derive(Default)]
struct Overshoot {
    /// The deliveries past the end, by stream sequence. They go back when the source closes.
    tickets: HashMap<u64, Ticket>,
    is_in_last_fetch: bool,
    /// What a busy stream has delivered by now must be taken at once, or the run could not end.
    is_stopping: bool,
}

impl Overshoot {
    fn calls_for_a_pause(&self) -> bool {
        self.is_in_last_fetch && !self.is_stopping
    }
}

impl Bounded {
    pub fn new(source: Arc<dyn Source>, end: Position) -> Self {
        Self {
            source,
            end,
            overshoot: Mutex::default(),
        }
    }

    fn is_past_the_end(&self, origin: &Origin) -> bool {
        match self.end {
            Position::Sequence(last) => origin.position() > last,
            Position::Time(last) => origin.timestamp_ns.div_euclid(1000) > last.epoch_micros(),
        }
    }
}

#[async_trait]
impl Source for Bounded {
    fn limits(&self) -> SourceLimits {
        self.source.limits()
    }

    async fn fetch(&self, mut request: FetchRequest) -> Result<Fetched, SourceError> {
        if self.overshoot.lock().calls_for_a_pause() {
            tokio::time::sleep(PAUSE_PAST_THE_END).await;
            request.max_messages = 1;
        }
        let mut fetched = self.source.fetch(request).await?;
        let is_late = |delivery: &mut Delivery| self.is_past_the_end(&delivery.record.origin);
        let mut overshoot = self.overshoot.lock();
        overshoot.is_in_last_fetch = false;
        for Delivery { record, ticket } in fetched.deliveries.extract_if(.., is_late) {
            overshoot.tickets.insert(record.origin.position(), ticket);
            overshoot.is_in_last_fetch = true;
        }
        Ok(fetched)
    }

    fn stop_intake(&self) {
        self.overshoot.lock().is_stopping = true;
        self.source.stop_intake();
    }

    async fn ack(&self, settled: Vec<Settled>) -> Result<(), Reason> {
        self.source.ack(settled).await
    }

    async fn nak(&self, tickets: Vec<(Ticket, Duration)>) -> Result<(), Reason> {
        self.source.nak(tickets).await
    }

    async fn extend(&self, addresses: Vec<String>) -> Result<(), Reason> {
        self.source.extend(addresses).await
    }

    async fn backlog(&self) -> Result<Backlog, Reason> {
        // Counted before asking, so that the answer includes every one of them.
        let late = self.overshoot.lock().tickets.len() as u64;
        let mut backlog = self.source.backlog().await?;
        backlog.unacknowledged = backlog.unacknowledged.saturating_sub(late);
        backlog.undelivered = backlog.undelivered.min(match self.end {
            _ if late > 0 => 0,
            Position::Sequence(last) => last.saturating_sub(backlog.delivered_through),
            Position::Time(_) => u64::MAX,
        });
        // Later deliveries that are still on their way are nothing to wait for.
        if let Some(first_late) = self.overshoot.lock().tickets.keys().min() {
            backlog.delivered_through = backlog.delivered_through.min(first_late - 1);
        }
        Ok(backlog)
    }

    async fn last_sequence(&self) -> Option<u64> {
        let newest = self.source.last_sequence().await;
        match self.end {
            Position::Sequence(last) => Some(newest.map_or(last, |newest| newest.min(last))),
            Position::Time(_) => newest,
        }
    }

    async fn close(&self) -> Result<(), Reason> {
        let late = std::mem::take(&mut self.overshoot.lock().tickets).into_values();
        let at_once = late.map(|ticket| (ticket, Duration::ZERO)).collect();
        self.source.stop_intake();
        if let Err(reason) = self.source.nak(at_once).await {
            tracing::debug!("Later messages will come again after their ACK wait: {reason}");
        }
        self.source.close().await
    }
}

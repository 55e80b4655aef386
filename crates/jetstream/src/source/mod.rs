//! How messages are taken from a consumer, and how they are answered.

mod ack_guard;
mod acks;
mod answers;
mod batch;
mod bookmark;
mod bounded;
mod event;
mod feed;
mod health;
mod identity;
mod label;
mod monitor;
mod name_clash;
mod open;
mod originals;
mod priority;
mod pull;
mod push;
pub mod reading;
mod retention;
mod subscription;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use nats_sink_model::record::Reason;
use nats_sink_pipeline::ports::{
    Backlog, FetchRequest, Fetched, Settled, Source, SourceError, SourceLimits, Ticket,
};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub use bookmark::Bookmark;
pub use label::{Label, Usage};
pub(crate) use open::choose_consumer;
pub use open::open_source;

use self::ack_guard::AckGuard;
use self::acks::Acks;
use self::batch::Batch;
use self::health::Health;
use self::originals::Originals;
use self::retention::Retention;
use crate::consumer::Consumer;

/// For the requests at the end of a run that it can do without.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);
/// Without an answer, a large commit merely starts early.
const PENDING_LOOKUP_TIMEOUT: Duration = Duration::from_millis(500);
/// One empty fetch tells the engine all that it needs, and many idle pipelines pay for each repeat.
const IDLE_FETCH_WAIT: Duration = Duration::from_secs(15);

/// Pull or push.
#[async_trait]
trait Intake: Send {
    /// Adds to `batch` until it is due, the source fails or intake stops. Returns true once
    /// nothing more will ever come.
    async fn fill(&mut self, batch: &mut Batch) -> bool;

    /// Makes way for the next worker, once all is answered.
    async fn release(&mut self) {}
}

struct ConsumerSource {
    consumer: Consumer,
    is_temporary: bool,
    may_inspect_stream: bool,
    limits: SourceLimits,
    intake: Mutex<Box<dyn Intake>>,
    last_fetch_was_empty: AtomicBool,
    last_fetch_left_some: AtomicBool,
    acks: Arc<Acks>,
    ack_guard: AckGuard,
    originals: Originals,
    retention: Arc<Mutex<Retention>>,
    health: Arc<Health>,
    /// Dropping it ends them.
    _tasks: JoinSet<()>,
}

impl ConsumerSource {
    /// Hands back what was delivered and never fetched, so that it need not wait out its ACK wait.
    async fn return_unfetched(&self) -> Result<(), Reason> {
        let everything = FetchRequest {
            max_messages: usize::MAX,
            max_bytes: usize::MAX,
            max_wait: Duration::ZERO,
        };
        let mut batch = Batch::new(everything, None);
        self.intake.lock().await.fill(&mut batch).await;
        let unfetched = batch.into_deliveries().into_iter();
        let at_once = unfetched.map(|delivery| (delivery.ticket, Duration::ZERO));
        self.acks.nak(at_once.collect()).await
    }

    async fn count_pending(&self) -> Option<u64> {
        let info = timeout(PENDING_LOOKUP_TIMEOUT, self.consumer.info()).await;
        Some(info.ok()?.ok()?.num_pending)
    }

    /// What was lost since the monitor's last look would be hidden from the next run.
    async fn count_last_losses(&self) -> Option<()> {
        let Consumer { api, stream, .. } = &self.consumer;
        let mut retention = self.retention.lock().await;
        if !self.may_inspect_stream {
            return None;
        }
        let stream = api.stream_info(stream).await.ok()?;
        let info = self.consumer.info().await.ok()?;
        self.ack_guard.identity.recognise(&info).ok()?;
        self.health
            .note_left_unread(retention.look(Some(&stream), &info));
        Some(())
    }
}

#[async_trait]
impl Source for ConsumerSource {
    fn limits(&self) -> SourceLimits {
        self.limits
    }

    async fn fetch(&self, request: FetchRequest) -> Result<Fetched, SourceError> {
        let mut batch = Batch::new(request, self.limits.max_unacknowledged);
        if self.last_fetch_was_empty.load(Relaxed) && self.consumer.api.connection().is_shared() {
            batch.wait_while_empty(IDLE_FETCH_WAIT);
        }
        self.health.note_waiting();
        let ended = self.intake.lock().await.fill(&mut batch).await;
        self.last_fetch_was_empty.store(batch.is_empty(), Relaxed);
        let mut deliveries = batch.into_deliveries();
        self.ack_guard.admit(&mut deliveries).await;
        self.originals.unwrap(&mut deliveries).await;
        if !deliveries.is_empty() {
            self.health.note_delivery();
        } else if let Some(fault) = self.health.state().fault {
            return Err(fault);
        }
        let left_some = deliveries
            .last()
            .is_some_and(|last| last.record.origin.pending > 0);
        let expected_more = self.last_fetch_left_some.swap(left_some, Relaxed);
        let pending = if expected_more && deliveries.is_empty() && !ended {
            self.count_pending().await
        } else {
            None
        };
        Ok(Fetched {
            deliveries,
            ended,
            pending,
        })
    }

    fn stop_intake(&self) {
        self.health.stop();
    }

    async fn ack(&self, settled: Vec<Settled>) -> Result<(), Reason> {
        self.acks.ack(settled).await
    }

    fn terminates(&self, settled: &Settled) -> bool {
        self.acks.terminates(settled)
    }

    async fn nak(&self, tickets: Vec<(Ticket, Duration)>) -> Result<(), Reason> {
        self.acks.nak(tickets).await
    }

    async fn extend(&self, addresses: Vec<String>) -> Result<(), Reason> {
        self.acks.extend(addresses).await
    }

    async fn backlog(&self) -> Result<Backlog, Reason> {
        let info = self.consumer.info().await;
        let info = info.map_err(|error| format!("cannot look up {}: {error}", self.consumer))?;
        self.ack_guard.identity.recognise(&info)?;
        Ok(Backlog {
            exhausted: self.health.count_exhausted(&info),
            ..info.backlog()
        })
    }

    async fn last_sequence(&self) -> Option<u64> {
        if !self.may_inspect_stream {
            return None;
        }
        let stream = self.consumer.api.stream_info(&self.consumer.stream).await;
        stream.ok().map(|stream| stream.state.last_seq)
    }

    async fn close(&self) -> Result<(), Reason> {
        self.stop_intake();
        if let Err(reason) = self.return_unfetched().await {
            tracing::debug!("Unfetched messages will come again after their ACK wait: {reason}");
        }
        let confirmed = self.acks.confirm_all().await;
        if self.health.disowned().is_none() && self.consumer.api.generation().is_some() {
            let release = async { self.intake.lock().await.release().await };
            let farewell = async { tokio::join!(release, self.count_last_losses()) };
            drop(timeout(FAREWELL_TIMEOUT, farewell).await);
        }
        if self.is_temporary && self.consumer.api.generation().is_some() {
            self.consumer.remove().await;
        }
        confirmed
    }
}

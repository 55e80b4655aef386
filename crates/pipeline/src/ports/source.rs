//! What the pipeline needs from a broker.

use std::time::Duration;

use async_trait::async_trait;
use nats_sink_model::record::Reason;

use crate::engine::{FetchRequest, Fetched, Settled, SourceLimits, Ticket};

/// Where messages come from, and where their ACKs go.
///
/// One `fetch` runs at a time. The other calls overlap with it and with each other.
#[async_trait]
pub trait Source: Send + Sync {
    fn limits(&self) -> SourceLimits;

    /// Returns as soon as the request is full, or it has a message and no more are waiting, or
    /// `max_wait` has passed. It rides out reconnects and leader changes itself, saying so in the
    /// log; an error ends the run.
    async fn fetch(&self, request: FetchRequest) -> Result<Fetched, SourceError>;

    /// Asks for no more messages. From now on `fetch`, a running one too, promptly returns what
    /// has already been delivered, and sets `ended` once there is none left.
    fn stop_intake(&self);

    /// An error means that some of these may be delivered again, which is safe.
    async fn ack(&self, settled: Vec<Settled>) -> Result<(), Reason>;

    /// True if `ack` ends this one with a TERM, which the source counts itself.
    fn terminates(&self, _settled: &Settled) -> bool {
        false
    }

    /// Asks for each to be delivered again after its delay.
    async fn nak(&self, tickets: Vec<(Ticket, Duration)>) -> Result<(), Reason>;

    /// Restarts the ACK wait of the deliveries with these addresses.
    async fn extend(&self, addresses: Vec<String>) -> Result<(), Reason>;

    /// Where the consumer stands now, across all its workers.
    async fn backlog(&self) -> Result<Backlog, Reason>;

    /// The newest sequence in the stream now. `None` if we may not ask.
    async fn last_sequence(&self) -> Option<u64>;

    /// Succeeds only once the broker is known to have received every ACK so far.
    async fn close(&self) -> Result<(), Reason>;
}

/// The source cannot go on. Names the stream or consumer, the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SourceError(pub Reason);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// Messages that have never been delivered.
    pub undelivered: u64,
    pub unacknowledged: u64,
    /// At least this many have used their last delivery without an ACK. They are not counted above.
    pub exhausted: u64,
    /// The highest stream sequence that has been delivered.
    pub delivered_through: u64,
    /// Every message up to this stream sequence is acknowledged, or has no deliveries left.
    pub acknowledged_through: u64,
}

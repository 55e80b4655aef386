//! What the pipeline needs from a broker.

use std::time::Duration;

use async_trait::async_trait;
use nats_sink_model::record::{Reason, Record, Rejection};

use crate::engine::{Settled, Ticket};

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

/// As the broker enforces them, whatever the config asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceLimits {
    /// The shortest time after which an unanswered delivery is made again.
    pub ack_wait: Duration,
    pub max_deliveries: Option<u64>,
    pub max_unacknowledged: Option<usize>,
    /// The smallest `max_bytes` that is sure to fit any one message.
    pub max_message_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FetchRequest {
    pub max_messages: usize,
    pub max_bytes: usize,
    pub max_wait: Duration,
}

#[derive(Debug, Default)]
pub struct Fetched {
    pub deliveries: Vec<Delivery>,
    /// Nothing more will ever come.
    pub ended: bool,
}

#[derive(Debug)]
pub struct Delivery {
    pub record: Record,
    pub ticket: Ticket,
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
    /// The highest stream sequence that has been delivered.
    pub delivered_through: u64,
    /// Every message up to this stream sequence is acknowledged, or has no deliveries left.
    pub acknowledged_through: u64,
}

/// Where rejected messages go.
#[async_trait]
pub trait DeadLetters: Send + Sync {
    /// Succeeds only once the dead-letter stream has confirmed that it holds the message. Calls
    /// overlap, and each ends in bounded time.
    async fn publish(&self, record: &Record, rejection: &Rejection) -> Result<(), Reason>;

    /// The most letters that may be published in any one minute.
    fn max_per_minute(&self) -> Option<usize> {
        None
    }
}

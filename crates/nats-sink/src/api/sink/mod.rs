//! A destination of your own, for [`Runner::sink_type`](crate::Runner::sink_type).

pub(super) mod adapter;
mod record;
pub mod suite;

#[doc(no_inline)]
pub use async_trait::async_trait;

pub use self::record::Record;

/// A destination. Implement it under [`#[async_trait]`](macro@async_trait).
///
/// Batching, retries, dead letters and ACKs are the runner's. A sink commits what it is given and
/// tells the truth about each record. The text of its answers goes into logs and dead letters, so
/// keep payloads and secrets out of it.
#[async_trait]
pub trait Sink: Send + Sync + 'static {
    /// Commits the batch, and returns one outcome for each record, in the same order.
    ///
    /// Nothing may be buffered across calls. A record may come again after any outcome, even twice
    /// in one batch. A panic or a wrong number of outcomes counts as
    /// [`Unavailable`](WriteError::Unavailable).
    async fn write(&self, batch: &[Record]) -> Result<Vec<Outcome>, WriteError>;

    /// Finds what would stop a write, without storing a record. A write must work without it,
    /// because the destination may be down at the start.
    async fn check(&self) -> Result<(), WriteError> {
        Ok(())
    }

    /// Called once when a run ends, unless it ended before it began to fetch.
    async fn close(&self) -> Result<(), WriteError> {
        Ok(())
    }

    /// True if the order of writes cannot change the result, so that up to
    /// `delivery.max_in_flight_batches` may overlap. Otherwise they come one at a time.
    fn is_order_free(&self) -> bool {
        false
    }
}

/// What became of one record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Durable now.
    Stored,
    /// This same message is durable already. Another message under the same key is no duplicate.
    Duplicate,
    /// The message is at fault, so it becomes a dead letter.
    Rejected(String),
    /// The destination refused it, and either may be at fault. It becomes a dead letter only if it
    /// keeps failing while other messages are stored.
    Suspect(String),
    /// Not stored, or not known to be, through no fault of the message.
    Retry(String),
}

/// The whole batch failed.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[non_exhaustive]
pub enum WriteError {
    /// The destination is down, full or slow, or the error is not recognised.
    Unavailable(String),
    /// A person must act, as for a missing table or a refused login. Retried all the same.
    Misconfigured(String),
    /// Rolled back because of some record. The batch is halved until that one stands alone, and it
    /// is then rejected.
    BadRecordWithin(String),
    /// Rolled back by an error that a record or the destination may have caused. The batch is
    /// halved, and a record that fails alone is an [`Outcome::Suspect`].
    SuspectWithin(String),
}

impl std::error::Error for WriteError {}

/// It never blames a message.
impl From<std::io::Error> for WriteError {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

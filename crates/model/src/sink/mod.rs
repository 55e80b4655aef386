//! What a destination promises, and how it says what happened.

pub mod suite;

use std::sync::Arc;
use std::time::Duration;

pub use async_trait::async_trait;

use crate::record::{Reason, Record, Rejection};

/// A destination.
///
/// Batching, retries, dead letters and ACKs belong to the engine. A sink commits what it is given
/// and tells the truth about each record.
#[async_trait]
pub trait Sink: Send + Sync {
    /// Commits the batch, and returns one outcome for each record, in the same order.
    ///
    /// Nothing may be buffered across calls. A record may come again after any outcome, even twice
    /// in one batch. The engine never cancels a write, except when the process is about to exit.
    /// Writes come one at a time, in order, unless [`SinkProfile::order_free`] says otherwise.
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError>;

    /// One [`Self::write`] whose batch comes while it is gathered, for a sink that sets
    /// [`Gather::in_parts_up_to_bytes`]. It may fail before it has read all the parts.
    async fn write_in_parts(&self, parts: &mut dyn Parts) -> Result<Vec<Outcome>, WriteError> {
        let mut batch = Vec::new();
        while let Some(part) = parts.next().await {
            batch.extend(part);
        }
        self.write(&batch).await
    }

    /// Says, just before a write, how the one after it will probably begin. A sink may start to
    /// encode these records on another thread. It must store none of them, and must not block.
    fn encode_ahead(&self, _next: Vec<Arc<Record>>) {}

    /// Which of the sink's tables takes this record. A success at one table says nothing about
    /// a failure at another.
    fn table_of(&self, _record: &Record) -> usize {
        0
    }

    /// Finds what would stop a write, without storing a record. It may create what the config says
    /// to create. A write must work without it, because the destination may be down at the start.
    async fn check(&self) -> Result<(), WriteError>;

    /// What `test-sink` runs. Beyond [`Self::check`], it may write a probe and remove it.
    async fn test(&self) -> Result<(), WriteError> {
        self.check().await
    }

    /// What `doctor` runs: as much of [`Self::check`] as creates and changes nothing.
    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        Ok(CheckOutcome::Unknown)
    }

    /// Whether a worker is to call [`Self::keep_stream_settings`].
    fn keeps_stream_settings(&self) -> bool {
        false
    }

    /// Called at a worker's start, and when the settings have changed. It may overlap with writes.
    async fn keep_stream_settings(&self, _stream: &SourceStream) -> Result<(), WriteError> {
        Ok(())
    }

    /// Called once, after the last write.
    async fn close(&self, _ending: Ending) -> Result<(), WriteError> {
        Ok(())
    }

    fn profile(&self) -> SinkProfile {
        SinkProfile::default()
    }
}

/// The batch of one write, piece by piece.
#[async_trait]
pub trait Parts: Send {
    /// `None` once the batch is complete, and is to be committed.
    async fn next(&mut self) -> Option<Vec<Arc<Record>>>;

    /// Says, before a [`Self::release`], how much memory the write's encoded records take by now.
    /// That counts towards the budget, and ends the gathering where whole records would.
    fn charge(&mut self, bytes: usize);

    /// Says which records of the latest part the sink has encoded and holds no longer. The engine
    /// may then keep only their tickets, and has them delivered again unless they are committed.
    /// As after an outage, later records may then be written before them.
    fn release(&mut self, is_encoded: Vec<bool>);
}

/// The stream that a worker reads. It says nothing of the server or the login.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceStream {
    pub name: String,
    pub created_ns: i64,
    /// An object, in the words of the JetStream API.
    pub settings_json: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Durable now.
    Stored,
    /// This same message is durable already. Another message under the same name is no duplicate.
    Duplicate,
    /// All that it asks is durable now, but it met no row, as a delete of a key that has none. So
    /// it is no proof that the destination takes records.
    NoRow,
    /// The error points at the message's own values.
    Rejected(Rejection),
    /// The destination refused it, and the error does not show whose fault that is. The engine
    /// rejects it only once it has failed three times between the successes of others.
    Suspect(Rejection),
    /// Not stored, or not known to be, through no fault of the message.
    Retry(Reason),
    /// The sink stopped at another record's failure. The engine writes this one next, unless it
    /// finds that all records fail.
    Untried,
}

impl Outcome {
    pub fn is_committed(&self) -> bool {
        matches!(self, Self::Stored | Self::Duplicate | Self::NoRow)
    }
}

/// What a sink can say of its destination from only looking at it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckOutcome {
    Ready,
    /// A write would first create this, such as `the table orders`.
    WillCreate(Reason),
    /// The sink has no way to look that is certain to change nothing.
    Unknown,
}

/// The whole batch failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    /// The destination is down, full or slow, or the error is not recognised.
    #[error("{0}")]
    Unavailable(Reason),
    /// A person must act, as for a missing table or a refused login. Retried all the same.
    #[error("{0}")]
    Misconfigured(Reason),
    /// Rolled back by an error that points at some record's own values. The engine halves the
    /// batch until that record stands alone.
    #[error("{0}")]
    BadRecordWithin(Rejection),
    /// Rolled back by an error that a record or the table may have caused, such as a trigger's.
    /// The engine halves the batch, and a record that fails alone is an [`Outcome::Suspect`].
    #[error("{}", .0.reason)]
    SuspectWithin(Rejection),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Everything that the run set out to do is settled.
    Complete,
    Aborted,
}

/// How a sink wants to be fed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SinkProfile {
    /// The order of writes cannot change the result, so they may overlap.
    pub order_free: bool,
    pub gather: Option<Gather>,
}

/// Asks for large commits: the engine holds records until there are this many or they are this old.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gather {
    pub max_records: usize,
    pub max_age: Duration,
    /// Asks for [`Sink::write_in_parts`], and limits the weight of one such write's records. A
    /// commit that is due before a part has filled still comes whole. Where the sink is
    /// [`SinkProfile::order_free`], the parts of one write may come while another commits.
    pub in_parts_up_to_bytes: Option<usize>,
}

/// How long an ACK waits for an optional copy, and when that copy is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OptionalWait {
    pub minimum: Duration,
    pub timeout: Duration,
}

impl OptionalWait {
    pub const LOCAL: Self = Self {
        minimum: Duration::from_millis(100),
        timeout: Duration::from_secs(1),
    };
    pub const REMOTE: Self = Self {
        minimum: Duration::from_secs(1),
        timeout: Duration::from_secs(5),
    };
}

//! What a load asks of its table, whatever holds that.

use std::fmt::Display;
use std::sync::Arc;

use nats_sink_model::record::{Origin, Reason, Record, Timestamp};
use nats_sink_model::sink::{Ending, Outcome, WriteError, async_trait};
use tokio::sync::SetOnce;

/// The message that a row came from.
pub(super) struct Provenance {
    pub stream: String,
    pub sequence: u64,
    pub stored_at: Timestamp,
}

/// Says whether the stream can give a row's message again.
pub(super) type IsKept<'a> = dyn Fn(&Provenance) -> bool + Send + Sync + 'a;

#[async_trait]
pub(super) trait Target: Send + Sync {
    /// Fails if the destination cannot be reached, or has a table that this load cannot continue.
    async fn inspect(&self) -> Result<(), Reason>;

    async fn has_rows(&self) -> Result<bool, Reason>;

    /// Whether a streaming run stored here what the consumer, named after its stream, delivered
    /// under this number or later. Rows below `least_sequence` need not be read.
    async fn has_delivery(
        &self,
        names: (&str, &str),
        number: u64,
        least_sequence: u64,
    ) -> Result<bool, Reason>;

    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError>;

    /// As `Sink::check`.
    async fn check(&self) -> Result<(), WriteError>;

    /// As `Sink::close`. The calls below come after it.
    async fn stop_writing(&self, ending: Ending) -> Result<(), WriteError>;

    /// Whether a replace that has written rows would delete one that `is_kept` does not vouch for.
    async fn would_lose_rows(&self, is_kept: &IsKept<'_>) -> Result<bool, Reason>;

    /// Ends a finite run that has read everything, and committed something.
    async fn finish(&self) -> Result<(), Reason>;

    /// Ends every run, and removes what a replace has left.
    async fn release(&self);
}

/// Why the run must end, once that is known.
#[derive(Clone, Default)]
pub(super) struct Refusal(Arc<SetOnce<Reason>>);

impl Refusal {
    /// Ends the run, as well as the write.
    pub fn give(&self, problem: impl Display) -> Reason {
        let reason = Reason::new(problem);
        drop(self.0.set(reason.clone()));
        reason
    }

    pub fn of_recreated(&self, table: impl Display, stream: &str) -> Reason {
        self.give(format_args!(
            "the table {table} has rows under the ids of stream \"{stream}\" that are older than \
             it, or have no time, so it seems that the stream was re-created. Nothing is \
             overwritten: name another --dest-table, or another file"
        ))
    }

    pub fn reason(&self) -> Option<Reason> {
        self.0.get().cloned()
    }

    pub async fn given(&self) {
        self.0.wait().await;
    }
}

/// The batch's first message in the stream.
pub(super) fn first_of(batch: &[Arc<Record>]) -> Option<&Origin> {
    let origins = batch.iter().map(|record| &record.origin);
    origins.min_by_key(|origin| origin.stream_sequence)
}

/// No message of this one's stream was loaded earlier. One that was mirrored or restored can be
/// older than its stream.
pub(super) fn beginning_of(origin: &Origin) -> Timestamp {
    let created_ns = origin.stream_created_ns.unwrap_or(i64::MAX);
    Timestamp::from_nanos(created_ns.min(origin.timestamp_ns))
}

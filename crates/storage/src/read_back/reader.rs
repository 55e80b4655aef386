//! What a sink's reader must do.

use async_trait::async_trait;
use nats_sink_model::record::{Reason, Record};

use super::{ReadError, StoredRecord};

/// A destination, which is only read.
#[async_trait]
pub trait ReadBack: Send + Sync {
    /// Shows `visit` everything, holding little at a time. An error means that some was not shown.
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason>;

    /// Why a message on this subject may rightly have no record of its own.
    fn sharing(&self, subject: &str) -> Sharing;

    /// The [`StoredRecord::row_key`] that this message would have, under [`Sharing::RowKey`].
    fn row_key(&self, _message: &Record) -> Option<i64> {
        None
    }

    /// Looks up what the destination holds for each of these messages, as its sink would get them.
    /// `None` leaves a message to the records that [`Self::read`] shows.
    async fn inspect(&self, messages: &[&Record]) -> Result<Vec<Option<Holding>>, Reason> {
        Ok(vec![None; messages.len()])
    }

    /// Describes each loss that only a count can show.
    async fn lost_rows(&self) -> Result<Vec<String>, Reason> {
        Ok(Vec::new())
    }

    /// How many records there are, where that is cheap to learn.
    fn count(&self) -> Option<u64> {
        None
    }
}

pub type OpenedReader<'a> = Result<Box<dyn ReadBack + 'a>, Reason>;

/// Takes each record, or else an error that starts with its place.
pub type Visit<'a> = dyn FnMut(Result<StoredRecord, ReadError>) + Send + 'a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    None,
    /// One record stands for all messages with its id.
    MessageId,
    /// One record stands for all messages with its subject and payload.
    Payload,
    /// One row stands for all messages with its key.
    RowKey {
        /// The row is that of the newest of them.
        by_newer: bool,
        is_message_id: bool,
    },
    /// It is deleted once forwarded or by a later message, or no record says whose it is.
    Unknown,
}

/// What a table holds for a message. Of its several rows, the greatest counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holding {
    /// The message gives no row.
    NoRow,
    /// A newer message has replaced or deleted it, or an earlier one keeps its key.
    Superseded,
    /// The table is as it asks.
    Matches,
    /// The side table says that it was stored, and the table has no key by which to find its rows.
    Recorded,
    /// With the columns that differ.
    Altered(Vec<String>),
    Missing,
}

//! A durable consumer that remembers a range of sequences, and how much of it is done.

use std::ops::RangeInclusive;

use nats_sink_model::record::Reason;
use nats_sink_pipeline::delivery::DeliveryConfig;

use super::reading::Reading;
use crate::config::ConsumerMode;
use crate::connection::Connection;
use crate::consumer::{Consumer, provision};
use crate::finding::OpenError;

/// The server has no setting for a consumer's end, so its description holds it.
const END_NOTE: &str = "nats-sink reads through sequence ";

pub struct Bookmark(Consumer);

impl Bookmark {
    pub fn new(connection: &Connection, stream: &str, name: &str) -> Self {
        Self(Consumer::new(connection, stream, name))
    }

    /// Its range, and the sequence up to which all is acknowledged. `None` if it is not placed.
    pub async fn find(&self) -> Result<Option<(RangeInclusive<u64>, u64)>, Reason> {
        let Some(info) = self.0.look_up().await? else {
            return Ok(None);
        };
        let note = info.config.text("description");
        let last = note.and_then(|note| note.strip_prefix(END_NOTE)?.parse().ok());
        let range = info.config.limit("opt_start_seq").zip(last);
        let (first, last) =
            range.ok_or_else(|| format!("{} is not one that nats-sink made", self.0))?;
        Ok(Some((first..=last, info.ack_floor.stream_seq)))
    }

    /// Makes the consumer that `reading` names, unless it is there.
    pub async fn place(
        &self,
        reading: &Reading,
        last: u64,
        delivery: &DeliveryConfig,
    ) -> Result<(), OpenError> {
        let mut definition = reading
            .definition(delivery)
            .initially("description", format!("{END_NOTE}{last}"));
        provision(&self.0, &mut definition, ConsumerMode::Reconcile).await?;
        Ok(())
    }

    /// Warns if it must stay.
    pub async fn remove(&self) {
        self.0.remove().await;
    }
}

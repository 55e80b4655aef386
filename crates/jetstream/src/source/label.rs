//! A note on a durable consumer that says whose it is. Every server keeps a description.

use nats_sink_model::record::Reason;
use nats_sink_pipeline::delivery::DeliveryConfig;

use super::reading::Reading;
use crate::config::ConsumerMode;
use crate::connection::Connection;
use crate::consumer::{Consumer, Settings, provision, submit};
use crate::finding::OpenError;

/// It comes after whatever else the description says.
const OWNER_NOTE: &str = "nats-sink loads into ";

pub struct Label(Consumer);

pub struct Usage {
    pub owner: Option<String>,
    /// Every delivery up to this number is acknowledged.
    pub acknowledged_deliveries: u64,
    /// The same place, as a sequence of the stream.
    pub acknowledged_through: u64,
    /// Somebody waits for its messages.
    pub is_being_read: bool,
}

/// What else the description says, and the owner.
fn description(settings: &Settings) -> (&str, Option<String>) {
    let whole = settings.text("description").unwrap_or_default();
    match whole.rsplit_once(OWNER_NOTE) {
        Some((rest, owner)) => (rest.trim_end(), Some(owner.to_owned())),
        None => (whole, None),
    }
}

impl Label {
    pub fn new(connection: &Connection, stream: &str, name: &str) -> Self {
        Self(Consumer::new(connection, stream, name))
    }

    /// `None` if there is no such consumer.
    pub async fn usage(&self) -> Result<Option<Usage>, Reason> {
        Ok(self.0.look_up().await?.map(|info| Usage {
            owner: description(&info.config).1,
            acknowledged_deliveries: info.ack_floor.consumer_seq,
            acknowledged_through: info.ack_floor.stream_seq,
            is_being_read: info.num_waiting > 0,
        }))
    }

    /// Makes the consumer that `reading` names for `owner`, unless it is there. Says whose it is.
    pub async fn place(
        &self,
        reading: &Reading,
        delivery: &DeliveryConfig,
        owner: &str,
    ) -> Result<Option<String>, OpenError> {
        let note = format!("{OWNER_NOTE}{owner}");
        let mut definition = reading.definition(delivery).initially("description", note);
        let found = provision(&self.0, &mut definition, ConsumerMode::Reconcile).await?;
        Ok(description(&found.info.config).1)
    }

    pub async fn replace(&self, owner: &str) -> Result<(), Reason> {
        let found = self.0.look_up().await?;
        let mut settings = found.ok_or_else(|| format!("{} is gone", self.0))?.config;
        let note = format!("{} {OWNER_NOTE}{owner}", description(&settings).0);
        settings
            .0
            .insert("description".into(), note.trim_start().into());
        match submit(&self.0, "update", settings).await {
            Ok(_) => Ok(()),
            Err(error) => {
                Err(format!("cannot update the description of {}: {error}", self.0).into())
            }
        }
    }
}

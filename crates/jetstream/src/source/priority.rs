//! What a consumer with a priority group asks of those who pull from it.

use nats_sink_model::record::Headers;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::api::ApiError;
use crate::consumer::{Consumer, Settings};

const PIN_HEADER: &str = "Nats-Pin-Id";

/// Our pulls set no threshold and no priority, so under the other policies they are served first.
pub(super) struct PriorityGroup {
    name: String,
    /// Under `pinned_client`, what marks us as the one client that is served.
    pub pin: Option<Box<str>>,
}

impl PriorityGroup {
    pub fn of(settings: &Settings) -> Option<Self> {
        let name = settings.0.get("priority_groups")?.get(0)?.as_str()?.into();
        Some(Self { name, pin: None })
    }

    pub fn add_to(&self, pull: &mut Value) {
        pull["group"] = self.name.as_str().into();
        if let Some(pin) = self.pin.as_deref() {
            pull["id"] = pin.into();
        }
    }

    /// Otherwise the next worker would get nothing until the pin has timed out.
    pub async fn unpin(&self, consumer: &Consumer) -> Result<(), ApiError> {
        if self.pin.is_none() {
            return Ok(());
        }
        let groups = consumer.info().await?.priority_groups;
        if groups
            .iter()
            .any(|group| group.pinned_client_id == self.pin)
        {
            let (endpoint, body) = (consumer.endpoint("UNPIN"), json!({"group": self.name}));
            consumer
                .api
                .call::<IgnoredAny>(&endpoint, Some(&body))
                .await?;
        }
        Ok(())
    }
}

/// Takes out the header that the server put last. It differs between deliveries of one message.
pub(super) fn take_pin(headers: &mut Headers) -> Option<Box<str>> {
    let mut lines = Vec::from_iter(headers.lines());
    let index = lines.iter().rposition(|(name, _)| *name == PIN_HEADER)?;
    let pin = lines.remove(index).1.into();
    *headers = lines.into_iter().collect();
    Some(pin)
}

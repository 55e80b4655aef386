//! What the server says about a consumer.

use std::time::Duration;

use nats_sink_model::record::Timestamp;
use nats_sink_pipeline::ports::Backlog;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::leader::Cluster;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct ConsumerInfo {
    pub config: Settings,
    pub delivered: Position,
    pub ack_floor: Position,
    pub num_ack_pending: u64,
    pub num_pending: u64,
    /// How many pulls are open.
    #[serde(default)]
    pub num_waiting: u64,
    #[serde(default)]
    pub num_redelivered: u64,
    #[serde(default)]
    pub push_bound: bool,
    #[serde(default)]
    pub paused: bool,
    #[serde(default)]
    pub priority_groups: Vec<GroupState>,
    pub cluster: Option<Cluster>,
    created: Option<String>,
    ts: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct GroupState {
    pub pinned_client_id: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Position {
    pub consumer_seq: u64,
    pub stream_seq: u64,
}

impl Position {
    /// At most this many messages were delivered for the first time in between.
    pub fn first_deliveries_since(self, before: Self) -> u64 {
        self.consumer_seq
            .saturating_sub(before.consumer_seq)
            .min(self.stream_seq.saturating_sub(before.stream_seq))
    }
}

impl ConsumerInfo {
    pub fn created(&self) -> Option<Timestamp> {
        Timestamp::parse(self.created.as_deref()?)
    }

    /// By the server's clock. nats-server 2.9 does not say.
    pub fn answered_at(&self) -> Option<Timestamp> {
        Timestamp::parse(self.ts.as_deref()?)
    }

    /// The last sequence that it has been through. Waiting for a start sequence does not count.
    pub fn reached(&self) -> u64 {
        let position = self.delivered.stream_seq;
        let is_waiting =
            self.delivered.consumer_seq == 0 && self.config.limit("opt_start_seq") > Some(position);
        if is_waiting { 0 } else { position }
    }

    /// The server stops counting a message as pending after its last delivery, but counts it as
    /// redelivered until it is acknowledged. First deliveries hide the difference while they are
    /// pending, so what was `known` before stands as long as the count allows it.
    pub fn exhausted(&self, known: u64) -> u64 {
        if self.config.limit("max_deliver").is_none() {
            return 0;
        }
        let certain = self.num_redelivered.saturating_sub(self.num_ack_pending);
        known.clamp(certain, self.num_redelivered)
    }

    pub fn backlog(&self) -> Backlog {
        Backlog {
            undelivered: self.num_pending,
            unacknowledged: self.num_ack_pending,
            exhausted: self.exhausted(0),
            delivered_through: self.delivered.stream_seq,
            acknowledged_through: self.ack_floor.stream_seq,
        }
    }
}

/// Under the server's own keys, so that an update keeps the settings that we don't know.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Settings(pub Map<String, Value>);

impl Settings {
    /// `None` for no limit, which the server writes as 0, as -1 or not at all.
    pub fn limit(&self, key: &str) -> Option<u64> {
        self.0.get(key)?.as_u64().filter(|limit| *limit > 0)
    }

    pub fn size_limit(&self, key: &str) -> Option<usize> {
        self.limit(key)?.try_into().ok()
    }

    pub fn duration(&self, key: &str) -> Option<Duration> {
        self.limit(key).map(Duration::from_nanos)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn flag(&self, key: &str) -> bool {
        self.0.get(key) == Some(&Value::Bool(true))
    }

    /// Sorted. Empty if the consumer reads the whole stream.
    pub fn filters(&self) -> Vec<&str> {
        let several = self.list("filter_subjects").filter_map(Value::as_str);
        let mut filters: Vec<_> = several.chain(self.text("filter_subject")).collect();
        filters.sort_unstable();
        filters
    }

    /// The same, with `>` for the whole stream.
    pub fn effective_filters(&self) -> Vec<&str> {
        match self.filters() {
            none if none.is_empty() => vec![">"],
            filters => filters,
        }
    }

    pub fn backoff(&self) -> Vec<Duration> {
        let nanos = self.list("backoff").filter_map(Value::as_u64);
        nanos.map(Duration::from_nanos).collect()
    }

    /// The shortest time that a delivery waits for its ACK.
    pub fn ack_wait(&self) -> Duration {
        const SERVER_DEFAULT: Duration = Duration::from_secs(30);
        let shortest_step = self.backoff().into_iter().min();
        shortest_step
            .or(self.duration("ack_wait"))
            .unwrap_or(SERVER_DEFAULT)
    }

    /// Without the keys that newer servers add.
    pub fn metadata(&self) -> Map<String, Value> {
        let metadata = self.0.get("metadata").and_then(Value::as_object);
        let mut metadata = metadata.cloned().unwrap_or_default();
        metadata.retain(|key, _| !key.starts_with("_nats."));
        metadata
    }

    fn list(&self, key: &str) -> impl Iterator<Item = &Value> {
        let items = self.0.get(key).and_then(Value::as_array);
        items.into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn later_deliveries_hide_no_exhausted_message_and_a_late_ack_clears_it() {
        let mut known = 0;
        for (redelivered, pending, exhausted) in [(3, 3, 0), (3, 0, 3), (3, 50, 3), (1, 50, 1)] {
            let position = json!({"consumer_seq": 0, "stream_seq": 0});
            let info = json!({
                "config": {"max_deliver": 2}, "delivered": position, "ack_floor": position,
                "num_pending": 0, "num_redelivered": redelivered, "num_ack_pending": pending,
            });
            known = ConsumerInfo::deserialize(info).unwrap().exhausted(known);
            assert_eq!(known, exhausted);
        }
    }
}

//! Reads messages as they were sent, each batch through a consumer that is deleted straight after.

use std::collections::{HashMap, VecDeque};

use nats_sink_model::record::{Origin, Record};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::timeout;

use crate::ack_subject::AckSubject;
use crate::api::{Api, ApiError, REQUEST_TIMEOUT};
use crate::connection::TolerantReader;
use crate::consumer::Consumer;
use crate::stream::StreamInfo;

/// A batch starts at one message, and grows by this factor while the reader goes straight on.
const GROWTH: usize = 8;
const LARGEST_BATCH: usize = 512;
/// What a pull counts beyond `max_payload`: the subject, and the subject for the ACK.
const FRAMING_BYTES: usize = 4096;

pub(super) struct RawReader {
    api: Api,
    origin: Origin,
    /// The latest batch of each filter.
    windows: HashMap<String, Window>,
}

/// Every message of one filter from `from` to `through`.
struct Window {
    from: u64,
    through: u64,
    batch_size: usize,
    records: VecDeque<Record>,
}

impl RawReader {
    /// `origin` is what all messages of the stream have in common.
    pub fn new(api: Api, origin: Origin) -> Self {
        let windows = HashMap::new();
        Self {
            api,
            origin,
            windows,
        }
    }

    pub fn forget(&mut self) {
        self.windows.clear();
    }

    /// The first message at `from` or later, if the latest batch holds it.
    pub fn read_already(&mut self, filter: &str, from: u64) -> Option<Record> {
        let window = self.windows.get_mut(filter).filter(|it| it.from <= from)?;
        while window.records.front()?.origin.stream_sequence < from {
            window.from = window.records.pop_front()?.origin.stream_sequence + 1;
        }
        window.records.front().cloned()
    }

    /// The first message at `from` or later, from a new batch. `stream` must be fresh.
    pub async fn read(
        &mut self,
        stream: &StreamInfo,
        filter: &str,
        from: u64,
    ) -> Result<Option<Record>, ApiError> {
        if stream.config.retention == "workqueue" {
            let problem = "a work queue takes no second consumer";
            return Err(ApiError::other(problem));
        }
        let goes_on = |it: &&Window| (it.from..=it.through + 1).contains(&from);
        let (start, batch_size) = match self.windows.get(filter).filter(goes_on) {
            Some(it) => (it.through + 1, LARGEST_BATCH.min(it.batch_size * GROWTH)),
            None => (from, 1),
        };
        if start > stream.state.last_seq {
            return Ok(None);
        }
        let records = self.fetch(stream, filter, start, batch_size).await?;
        let last = records.back().map(|record| record.origin.stream_sequence);
        let through = last.unwrap_or(stream.state.last_seq);
        let window = Window {
            from,
            through,
            batch_size,
            records,
        };
        self.windows.insert(filter.to_owned(), window);
        Ok(self.read_already(filter, from))
    }

    async fn fetch(
        &self,
        stream: &StreamInfo,
        filter: &str,
        start: u64,
        batch_size: usize,
    ) -> Result<VecDeque<Record>, ApiError> {
        // The client would drop its connection on a subject or header that is not UTF-8.
        let connection = self.api.connection();
        let mut reader = connection.open_tolerant_reader().await?;
        let inbox = self.api.client().new_inbox();
        reader.subscribe(&inbox, None).await?;
        let consumer = Consumer::new(connection, &self.origin.stream, &self.api.temporary_name());
        // Nothing is acknowledged, so an interest stream removes nothing for this consumer.
        let mut config = json!({
            "name": &*consumer.name, "ack_policy": "explicit", "mem_storage": true,
            "deliver_policy": "by_start_sequence", "opt_start_seq": start,
            "num_replicas": u8::from(stream.keeps_acknowledged_messages()),
        });
        if filter != ">" {
            config["filter_subject"] = filter.into();
        }
        let request = json!({"stream_name": &*consumer.stream, "config": config});
        let endpoint = consumer.endpoint("CREATE");
        let created: serde_json::Value = self.api.call(&endpoint, Some(&request)).await?;
        let most_pending = created["config"]["max_ack_pending"].as_u64();
        let most_pending = most_pending.and_then(|most| usize::try_from(most).ok());
        let batch_size = most_pending.map_or(batch_size, |most| most.clamp(1, batch_size));
        let pulled = self.pull(&consumer, &mut reader, inbox, batch_size).await;
        // If it stays, the server removes it once it has been idle for a few seconds.
        let endpoint = consumer.endpoint("DELETE");
        drop(self.api.call::<IgnoredAny>(&endpoint, None).await);
        pulled
    }

    async fn pull(
        &self,
        consumer: &Consumer,
        reader: &mut TolerantReader,
        inbox: String,
        batch_size: usize,
    ) -> Result<VecDeque<Record>, ApiError> {
        let client = self.api.client();
        let subject = self.api.subject(&consumer.endpoint("MSG.NEXT"));
        let mut room_bytes = client.max_payload() + FRAMING_BYTES;
        let pull = json!({"batch": batch_size, "max_bytes": room_bytes, "no_wait": true});
        let sent = client.publish_with_reply(subject.clone(), inbox, pull.to_string().into());
        sent.await.map_err(ApiError::other)?;
        let mut records = VecDeque::new();
        loop {
            let incoming = tokio::select! {
                reason = self.api.connection().denied(&subject) => return Err(ApiError::Denied(reason)),
                next = timeout(REQUEST_TIMEOUT, reader.next()) => next,
            };
            let incoming = match incoming {
                Ok(incoming) => incoming?,
                Err(_) if records.is_empty() => return Err(ApiError::TimedOut),
                Err(_) => return Ok(records),
            };
            let Some(place) = incoming.reply.as_deref().and_then(AckSubject::parse) else {
                return match incoming.status.unwrap_or_default() {
                    (code, _) if code == 404 || !records.is_empty() => Ok(records),
                    (code, text) => Err(ApiError::other(format!("the server said: {code} {text}"))),
                };
            };
            let origin = Origin {
                stream_sequence: place.stream_sequence,
                timestamp_ns: place.timestamp_ns,
                ..self.origin.clone()
            };
            room_bytes = room_bytes.saturating_sub(incoming.size_bytes);
            let is_last = place.pending == 0 || room_bytes == 0;
            records.push_back(incoming.into_record(origin));
            if is_last || records.len() == batch_size {
                return Ok(records);
            }
        }
    }
}

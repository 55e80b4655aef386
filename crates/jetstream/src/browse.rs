//! Reads a stream by sequence. No consumer is made and nothing is acknowledged, so it is safe on a
//! work queue too. It needs the rights to `STREAM.INFO` and `STREAM.MSG.GET`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nats_sink_model::record::{Headers, Origin, Reason, Record, SubjectPattern, Timestamp};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::api::{Api, ApiError};
use crate::connection::Connection;
use crate::stream::StreamInfo;

const NO_MESSAGE: u32 = 10037;

#[derive(Deserialize)]
struct Answer {
    message: Stored,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    subject: String,
    seq: u64,
    hdrs: String,
    data: String,
    time: String,
}

/// The messages of a stream that match some filters, in order, with one request for each.
pub struct Browser {
    api: Api,
    stream: Arc<str>,
    info: StreamInfo,
    last: u64,
    /// The filters whose next message is not known yet, each with where to look from.
    to_ask: Vec<(String, u64)>,
    /// The next message of each other filter.
    upcoming: BTreeMap<u64, (Record, Vec<String>)>,
}

impl Browser {
    /// Over all that the stream holds now.
    pub async fn open(connection: &Connection, stream: &str) -> Result<Self, Reason> {
        let api = Api::new(connection);
        let info = api.stream_info(stream).await;
        let mut browser = Self {
            api,
            stream: stream.into(),
            info: info.map_err(|error| unreadable(stream, &error))?,
            last: 0,
            to_ask: Vec::new(),
            upcoming: BTreeMap::new(),
        };
        browser.select(browser.held(), &[">"]);
        Ok(browser)
    }

    /// The stream's first and last sequence when it was opened.
    pub fn held(&self) -> RangeInclusive<u64> {
        self.info.state.first_seq..=self.info.state.last_seq
    }

    pub fn stream(&self) -> &str {
        &self.stream
    }

    /// False for a work queue or an interest stream, where a consumer can remove messages.
    pub fn keeps_acknowledged_messages(&self) -> bool {
        self.info.keeps_acknowledged_messages()
    }

    /// True if messages between the first and the last have been removed.
    pub fn has_gaps(&self) -> bool {
        self.info.has_gaps()
    }

    /// True only if the stream takes no subject outside `filter`.
    pub fn lies_within(&self, filter: &SubjectPattern) -> bool {
        self.info.lies_within(filter)
    }

    pub fn allows_deletion(&self) -> bool {
        !self.info.config.deny_delete
    }

    /// Removes a message for good, and needs the right to `STREAM.MSG.DELETE`.
    pub async fn delete(&self, sequence: u64) -> Result<(), Reason> {
        let endpoint = format!("STREAM.MSG.DELETE.{}", self.stream);
        let request = json!({"seq": sequence, "no_erase": true});
        match self.api.call::<IgnoredAny>(&endpoint, Some(&request)).await {
            // Servers have several codes for a message that is gone already.
            Err(error) if !matches!(self.get(sequence).await, Ok(None)) => {
                Err(format!("cannot delete it from stream {}: {error}", self.stream).into())
            }
            _ => Ok(()),
        }
    }

    /// The message with this sequence, whatever is selected.
    pub async fn get(&self, sequence: u64) -> Result<Option<Record>, Reason> {
        let found = self.at_or_after(sequence).await?;
        Ok(found.filter(|record| record.origin.stream_sequence == sequence))
    }

    /// The sequence from which all messages were stored at `time` or later.
    pub async fn first_since(&self, time: Timestamp) -> Result<u64, Reason> {
        self.bisect(|origin| origin.timestamp() >= time).await
    }

    /// The sequence up to which all messages were stored at `time` or earlier.
    pub async fn last_until(&self, time: Timestamp) -> Result<u64, Reason> {
        // Cut, not rounded, so that a time copied with its nanoseconds includes its message.
        let is_later = |origin: &Origin| origin.timestamp_ns.div_euclid(1000) > time.epoch_micros();
        Ok(self.bisect(is_later).await? - 1)
    }

    /// The lowest held sequence from which every message is late, or else the one after the last.
    async fn bisect(&self, is_late: impl Fn(&Origin) -> bool) -> Result<u64, Reason> {
        let (first, last) = self.held().into_inner();
        let (mut low, mut high) = (first.max(1), last + 1);
        while low < high {
            let middle = low.midpoint(high);
            match self.at_or_after(middle).await? {
                Some(found) if !is_late(&found.origin) => low = found.origin.stream_sequence + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    async fn at_or_after(&self, sequence: u64) -> Result<Option<Record>, Reason> {
        let found = self.first_match(">", sequence.max(1)..=u64::MAX).await;
        found.map_err(|error| unreadable(&self.stream, &error))
    }

    /// Starts again, over these sequences and subject filters.
    pub fn select(&mut self, sequences: RangeInclusive<u64>, filters: &[impl ToString]) {
        let (first, last) = sequences.into_inner();
        self.to_ask = (filters.iter().map(|it| (it.to_string(), first.max(1)))).collect();
        self.last = last;
        self.upcoming.clear();
    }

    pub async fn next(&mut self) -> Result<Option<Record>, Reason> {
        while let Some((filter, from)) = self.to_ask.last() {
            let found = self.first_match(filter, *from..=self.last).await;
            let found = found.map_err(|error| unreadable(&self.stream, &error))?;
            if let (Some((filter, _)), Some(record)) = (self.to_ask.pop(), found) {
                let place = self.upcoming.entry(record.origin.stream_sequence);
                place.or_insert((record, Vec::new())).1.push(filter);
            }
        }
        Ok(self
            .upcoming
            .pop_first()
            .map(|(sequence, (record, filters))| {
                self.to_ask = filters.into_iter().map(|it| (it, sequence + 1)).collect();
                record
            }))
    }

    async fn first_match(
        &self,
        filter: &str,
        among: RangeInclusive<u64>,
    ) -> Result<Option<Record>, ApiError> {
        if among.is_empty() {
            return Ok(None);
        }
        let endpoint = format!("STREAM.MSG.GET.{}", self.stream);
        let request = json!({"seq": among.start(), "next_by_subj": filter});
        match self.api.call::<Answer>(&endpoint, Some(&request)).await {
            Ok(Answer { message }) if message.seq > *among.end() => Ok(None),
            Ok(Answer { message }) => (self.record(message).map(Some))
                .ok_or_else(|| ApiError::Other("the server's answer is malformed".into())),
            Err(error) if error.code() == Some(NO_MESSAGE) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn record(&self, stored: Stored) -> Option<Record> {
        let time = chrono::DateTime::parse_from_rfc3339(&stored.time).ok()?;
        let origin = Origin {
            stream: Arc::clone(&self.stream),
            stream_sequence: stored.seq,
            deliveries: 1,
            timestamp_ns: time.timestamp_nanos_opt()?,
            ..Origin::default()
        };
        let block = BASE64_STANDARD.decode(stored.hdrs).ok()?;
        let block = String::from_utf8_lossy(&block);
        // The first line is the protocol's version.
        let headers: Headers = block
            .lines()
            .skip(1)
            .filter_map(|it| it.split_once(':'))
            .collect();
        let payload = BASE64_STANDARD.decode(stored.data).ok()?;
        Some(Record::new(stored.subject, headers, payload.into(), origin))
    }
}

fn unreadable(stream: &str, error: &ApiError) -> Reason {
    format!("cannot read the stream {stream}: {error}").into()
}

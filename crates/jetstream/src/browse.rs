//! Reads a stream by sequence. No consumer is made and nothing is acknowledged, so it is safe on a
//! work queue too. It needs the rights to `STREAM.INFO` and `STREAM.MSG.GET`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nats_sink_model::record::{Headers, Origin, Reason, Record};
use serde::Deserialize;
use serde_json::json;

use crate::api::{Api, ApiError};
use crate::connection::Connection;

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
    held: RangeInclusive<u64>,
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
        let state = info.map_err(|error| unreadable(stream, &error))?.state;
        let mut browser = Self {
            api,
            stream: stream.into(),
            held: state.first_seq..=state.last_seq,
            last: 0,
            to_ask: Vec::new(),
            upcoming: BTreeMap::new(),
        };
        browser.select(browser.held(), &[">"]);
        Ok(browser)
    }

    /// The stream's first and last sequence when it was opened.
    pub fn held(&self) -> RangeInclusive<u64> {
        self.held.clone()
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
            let found = self.first_match(filter, *from).await;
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

    async fn first_match(&self, filter: &str, from: u64) -> Result<Option<Record>, ApiError> {
        if from > self.last {
            return Ok(None);
        }
        let endpoint = format!("STREAM.MSG.GET.{}", self.stream);
        let request = json!({"seq": from, "next_by_subj": filter});
        match self.api.call::<Answer>(&endpoint, Some(&request)).await {
            Ok(Answer { message }) if message.seq > self.last => Ok(None),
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

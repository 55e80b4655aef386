//! Finds the next message of a stream by a means that the servers on the way can carry.
//!
//! `STREAM.MSG.GET` answers in base64, which can exceed `max_payload`. A client gets that answer,
//! but a server drops the leaf link that brings it, with all its other traffic.

use std::ops::RangeInclusive;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nats_sink_model::record::{Origin, Record};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use super::raw::RawReader;
use crate::api::{Api, ApiError};
use crate::connection::Incoming;
use crate::restored::RestoredPart;
use crate::stream::{StreamInfo, parse_time_ns};

const NO_MESSAGE: u32 = 10037;
/// Room in an answer for the subject and the rest of the JSON.
const ENVELOPE_BYTES: usize = 4096;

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

pub(super) struct Lookup {
    api: Api,
    /// What all messages of the stream have in common.
    origin: Origin,
    /// An answer may be too large for a link on its way.
    is_narrow: bool,
    raw: Mutex<RawReader>,
    pub restored: RestoredPart,
}

impl Lookup {
    pub fn new(api: &Api, stream: &StreamInfo) -> Self {
        let origin = Origin {
            stream: Arc::from(stream.config.name.as_str()),
            stream_created_ns: stream.created_ns(),
            deliveries: 1,
            ..Origin::default()
        };
        let is_small = stream
            .max_message_bytes()
            .is_some_and(|most| most <= largest_safe(api));
        Self {
            api: api.clone(),
            is_narrow: !is_small && may_cross_a_leaf(api, stream),
            raw: Mutex::new(RawReader::new(api.clone(), origin.clone())),
            restored: RestoredPart::of(stream),
            origin,
        }
    }

    pub fn reads_ahead(&self) -> bool {
        self.is_narrow
    }

    /// Drops what was read ahead.
    pub async fn forget(&self) {
        self.raw.lock().await.forget();
    }

    /// A restored message comes as its original.
    pub async fn first_match(
        &self,
        filter: &str,
        mut among: RangeInclusive<u64>,
    ) -> Result<Option<Record>, ApiError> {
        while let Some(mut record) = self.first_as_stored(filter, among.clone()).await? {
            if self.restored.unwrap(&mut record) {
                return Ok(Some(record));
            }
            among = record.origin.position() + 1..=*among.end();
        }
        Ok(None)
    }

    pub async fn first_as_stored(
        &self,
        filter: &str,
        among: RangeInclusive<u64>,
    ) -> Result<Option<Record>, ApiError> {
        if among.is_empty() {
            return Ok(None);
        }
        let found = if self.is_narrow {
            self.across_a_leaf(filter, *among.start()).await?
        } else {
            self.get(filter, *among.start()).await?
        };
        Ok(found.filter(|record| among.contains(&record.origin.stream_sequence)))
    }

    async fn across_a_leaf(&self, filter: &str, from: u64) -> Result<Option<Record>, ApiError> {
        let mut raw = self.raw.lock().await;
        if let Some(record) = raw.read_already(filter, from) {
            return Ok(Some(record));
        }
        let stream = self.api.stream_info(&self.origin.stream).await?;
        let largest = largest_safe(&self.api);
        if from > stream.state.last_seq {
            return Ok(None);
        } else if usize::try_from(stream.state.bytes).is_ok_and(|all| all <= largest) {
            return self.get(filter, from).await;
        }
        match raw.read(&stream, filter, from).await {
            Err(error) if !error.may_pass() => Err(ApiError::other(format_args!(
                "it may lie across a leaf link, which a request for a large message would break, \
                 and no consumer can read it instead: {error}. Connect to the stream's own \
                 servers, or set its max_msg_size to {largest} or less"
            ))),
            read => read,
        }
    }

    async fn get(&self, filter: &str, from: u64) -> Result<Option<Record>, ApiError> {
        let endpoint = format!("STREAM.MSG.GET.{}", self.origin.stream);
        let request = json!({"seq": from, "next_by_subj": filter});
        let stored = match self.api.call::<Answer>(&endpoint, Some(&request)).await {
            Ok(Answer { message }) => message,
            Err(error) if error.code() == Some(NO_MESSAGE) => return Ok(None),
            Err(error) => return Err(error),
        };
        // JSON has lost the bytes of a subject that is not UTF-8.
        if stored.subject.contains(char::REPLACEMENT_CHARACTER)
            && let Some(exact) = self.read_raw(stored.seq).await
        {
            return Ok(Some(exact));
        }
        let malformed = || ApiError::other("the server's answer is malformed");
        self.record(&stored).map(Some).ok_or_else(malformed)
    }

    async fn read_raw(&self, sequence: u64) -> Option<Record> {
        let stream = self.api.stream_info(&self.origin.stream).await.ok()?;
        let mut raw = RawReader::new(self.api.clone(), self.origin.clone());
        let found = raw.read(&stream, ">", sequence).await.ok()?;
        found.filter(|record| record.origin.stream_sequence == sequence)
    }

    fn record(&self, stored: &Stored) -> Option<Record> {
        let origin = Origin {
            stream_sequence: stored.seq,
            timestamp_ns: parse_time_ns(&stored.time)?,
            ..self.origin.clone()
        };
        let block = BASE64_STANDARD.decode(&stored.hdrs).ok()?;
        let mut read = Incoming::from_wire(stored.subject.as_bytes(), None, &block);
        read.payload = BASE64_STANDARD.decode(&stored.data).ok()?.into();
        Some(read.into_record(origin))
    }
}

/// The largest message whose answer stays within `max_payload`.
fn largest_safe(api: &Api) -> usize {
    api.client().max_payload().saturating_sub(ENVELOPE_BYTES) / 4 * 3
}

/// A client is not told of leaf links, so this holds wherever the stream is not plainly local.
fn may_cross_a_leaf(api: &Api, stream: &StreamInfo) -> bool {
    let server = api.client().server_info();
    let prefix = api.connection().api_prefix();
    let domain = prefix
        .strip_prefix("$JS.")
        .and_then(|rest| rest.strip_suffix(".API"));
    !server.jetstream
        || domain.is_some_and(|domain| server.domain.as_deref() != Some(domain))
        || stream.is_in_another_cluster(&server)
}

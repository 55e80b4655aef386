//! Publishes a letter, and succeeds only if its stream keeps it.

use std::sync::atomic::{AtomicUsize, Ordering};

use async_nats::Request;
use async_trait::async_trait;
use bytes::Bytes;
use nats_sink_model::record::{Reason, Record, Rejection, SubjectPattern, Timestamp};
use nats_sink_pipeline::ports::DeadLetters;
use serde::Deserialize;

use super::letter::{self, Letter};
use super::retention::Requirements;
use super::stream_check::StreamCheck;
use crate::api::{Api, ApiError, REQUEST_TIMEOUT, code, read_answer};
use crate::config::DeadLetterConfig;

/// More than a letter takes in a stream beyond its body and its two subjects.
pub(super) const OVERHEAD_BYTES: usize = 1024;

pub(super) struct Publisher {
    api: Api,
    subject: SubjectPattern,
    config: DeadLetterConfig,
    stream_check: StreamCheck,
    bytes_in_flight: AtomicUsize,
}

#[derive(Deserialize)]
struct Receipt {
    stream: String,
    seq: u64,
    #[serde(default)]
    duplicate: bool,
}

/// Counts a letter among those in flight until it is dropped.
struct InFlight<'a> {
    total: &'a AtomicUsize,
    bytes: usize,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl Publisher {
    pub fn new(api: Api, requirements: Requirements, config: &DeadLetterConfig) -> Self {
        Self {
            subject: requirements.subject.clone(),
            config: config.clone(),
            stream_check: StreamCheck::new(api.clone(), requirements),
            bytes_in_flight: AtomicUsize::default(),
            api,
        }
    }

    /// The look before the letter spares older ones, and the look after it backs the receipt.
    async fn send(&self, letter: Letter<'_>, gzipped: Option<&[u8]>) -> Result<(), ApiError> {
        self.api.live_generation()?;
        let body = Bytes::from(letter.body(gzipped));
        if body.len() > self.api.client().max_payload() {
            return Err(ApiError::TooLarge);
        }
        let bytes = body.len() + self.subject.len() + letter.record.subject.len() + OVERHEAD_BYTES;
        let total = &self.bytes_in_flight;
        let ahead = total.fetch_add(bytes, Ordering::Relaxed);
        let in_flight = InFlight { total, bytes };
        let checked = self.stream_check.look().await?;
        // Older servers admit a message that only just fits, and then evict for its overhead.
        if checked.room_bytes.is_some_and(|room| ahead + bytes > room) {
            let problem = "its stream has reached max_bytes. Raise that, or redrive its letters";
            return Err(ApiError::other(problem));
        }
        let receipt = self.store(letter, body, checked.stream.is_some()).await?;
        drop(in_flight);
        if checked.stream.is_some_and(|name| name != receipt.stream) {
            self.stream_check.turn_to(&receipt.stream).await;
        }
        self.stream_check.look().await?;
        Ok(())
    }

    /// A stream remembers an id after its letter has gone, so that letter is sent under another.
    async fn store(
        &self,
        letter: Letter<'_>,
        body: Bytes,
        may_ask: bool,
    ) -> Result<Receipt, ApiError> {
        /// Each of these ids follows from the receipt before it, so a repeat finds its letter.
        const DERIVED_IDS: usize = 3;
        let mut edition = None;
        for attempt in 1..=DERIVED_IDS + 1 {
            let request = Request::new()
                .headers(letter.headers(edition))
                .payload(body.clone());
            let answer = self.api.request(&self.subject, request, REQUEST_TIMEOUT);
            let receipt: Receipt = read_answer(&answer.await?)?;
            // A cluster can call a letter a duplicate of one that it has seen and not stored.
            if receipt.seq == 0 {
                break;
            }
            let is_held = || self.api.holds_sequence(&receipt.stream, receipt.seq);
            if !receipt.duplicate || (may_ask && is_held().await?) {
                return Ok(receipt);
            }
            edition = Some(if attempt < DERIVED_IDS {
                receipt.seq
            } else {
                Timestamp::now().epoch_micros().unsigned_abs()
            });
        }
        Err(ApiError::other("its stream has not stored it yet"))
    }

    async fn send_to_fit(&self, letter: Letter<'_>) -> Result<(), ApiError> {
        match self.send(letter, None).await {
            Err(error) if is_too_large(&error) && letter.holds_payload() => {
                let payload = letter.record.payload().bytes().clone();
                match tokio::task::spawn_blocking(move || letter::gzip(&payload)).await {
                    Ok(gzipped) => self.send(letter, Some(&gzipped)).await,
                    Err(_) => Err(error),
                }
            }
            result => result,
        }
    }

    /// A letter that came back is its own copy, if its ACK does not delete it.
    async fn vouch_for(&self, record: &Record) -> Result<(), Reason> {
        let name = &record.origin.stream;
        let doubt = match self.api.stream_info(name).await {
            Ok(stream) if stream.keeps_acknowledged_messages() => return Ok(()),
            Ok(stream) => format!("the stream has {} retention", stream.config.retention),
            Err(error) => error.to_string(),
        };
        Err(Reason::new(format_args!(
            "it is itself a dead letter, and an ACK might delete it from stream \"{name}\": \
             {doubt}. Move dead_letter.subject out of the consumer's filter"
        )))
    }
}

fn is_too_large(error: &ApiError) -> bool {
    *error == ApiError::TooLarge || error.code() == Some(code::MESSAGE_TOO_LARGE)
}

#[async_trait]
impl DeadLetters for Publisher {
    fn max_per_minute(&self) -> Option<usize> {
        self.config.max_rate.map(|most| most.usize())
    }

    async fn publish(&self, record: &Record, rejection: &Rejection) -> Result<(), Reason> {
        let Self {
            subject, config, ..
        } = self;
        if letter::has_come_back(record, subject) {
            return self.vouch_for(record).await;
        }
        let record = &*record.as_published();
        let letter = Letter {
            record,
            rejection,
            config,
        };
        self.send_to_fit(letter).await.map_err(|error| {
            let cause = match error {
                ApiError::NoResponders(_) => super::NO_STREAM.into(),
                _ if is_too_large(&error) => format!(
                    "even compressed, {error}. Raise the server's max_payload or the stream's \
                     max_msg_size"
                ),
                _ => error.to_string(),
            };
            format!("cannot publish a dead letter to {subject}: {cause}").into()
        })
    }
}

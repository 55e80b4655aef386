//! Shows messages in order. It reads by sequence, so it consumes nothing under any retention.

mod layout;
mod redaction;

use std::time::{Duration, Instant};

pub use layout::InspectedMessage;
use nats_sink_jetstream::Browser;
use nats_sink_jetstream::connection::Connection;
use nats_sink_model::record::{Reason, Record, Timestamp};
pub use redaction::Redaction;

use super::replay::Bound;
use crate::config::PipelineConfig;

const POLL_PAUSE: Duration = Duration::from_millis(50);

pub struct Limits {
    pub max_messages: u64,
    pub max_payload_bytes: u64,
    /// How long to wait for each message.
    pub patience: Duration,
}

pub struct Inspection<'a> {
    config: &'a PipelineConfig,
    browser: Browser,
    limits: Limits,
    next_sequence: u64,
    /// A start that may lie in the future.
    not_before: Option<Timestamp>,
    messages: u64,
    payload_bytes: u64,
    stopped_reason: &'static str,
}

impl<'a> Inspection<'a> {
    pub async fn open(
        connection: &Connection,
        config: &'a PipelineConfig,
        start: Bound,
        limits: Limits,
    ) -> Result<Self, Reason> {
        let browser = Browser::open(connection, &config.nats.stream).await?;
        let (next_sequence, not_before) = match start {
            Bound::Sequence(first) => (first, None),
            Bound::Time(when) => {
                let time = when.as_start(Timestamp::now());
                (browser.first_since(time).await?, Some(time))
            }
        };
        Ok(Self {
            config,
            browser,
            limits,
            next_sequence,
            not_before,
            messages: 0,
            payload_bytes: 0,
            stopped_reason: "interrupted",
        })
    }

    /// `None` once a limit is reached.
    pub async fn next(&mut self) -> Result<Option<InspectedMessage>, Reason> {
        let room = self.limits.max_payload_bytes - self.payload_bytes;
        self.stopped_reason = if self.messages == self.limits.max_messages {
            "max_messages"
        } else {
            match self.wait_for_message().await? {
                None => "timeout",
                Some(record) if record.payload().len() as u64 > room => "max_payload_bytes",
                Some(mut record) => {
                    self.messages += 1;
                    self.payload_bytes += record.payload().len() as u64;
                    record.origin.consumer_sequence = self.messages;
                    self.config.message_metadata.apply(&mut record);
                    let is_secret = self.config.keeps_secret(&record.subject);
                    return Ok(Some(InspectedMessage { record, is_secret }));
                }
            }
        };
        Ok(None)
    }

    async fn wait_for_message(&mut self) -> Result<Option<Record>, Reason> {
        let (started, subject) = (Instant::now(), [&self.config.nats.subject]);
        loop {
            self.browser.select(self.next_sequence..=u64::MAX, &subject);
            let found = self.browser.next().await?;
            let left = self.limits.patience.saturating_sub(started.elapsed());
            match found {
                Some(record) => {
                    self.next_sequence = record.origin.position() + 1;
                    if Some(record.origin.timestamp()) >= self.not_before {
                        return Ok(Some(record));
                    }
                }
                None if !left.is_zero() => tokio::time::sleep(left.min(POLL_PAUSE)).await,
                None => {}
            }
            if left.is_zero() {
                return Ok(None);
            }
        }
    }

    pub fn summary(&self) -> String {
        format!(
            "Ordered inspection result\ninspection_only=true\nmessages_seen={}\n\
             payload_bytes_seen={}\nstopped_reason={}",
            self.messages, self.payload_bytes, self.stopped_reason
        )
    }
}

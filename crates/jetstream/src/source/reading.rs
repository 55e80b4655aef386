//! A source on a consumer that the caller defines, for commands that read part of a stream.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::config::Setting;
use nats_sink_model::metrics::Metrics;
use nats_sink_model::record::{SubjectPattern, Timestamp};
use nats_sink_pipeline::delivery::DeliveryConfig;
use nats_sink_pipeline::ports::Source;
use serde_json::json;

use super::bounded::Bounded;
pub use super::bounded::Position;
use super::open::{TEMPORARY_LIFETIME, assemble};
use crate::api::{Api, code};
use crate::config::{ConsumerMode, Sections};
use crate::connection::{Connection, NatsConfig};
use crate::consumer::{Consumer, Definition, Settings, provision};
use crate::finding::OpenError;
use crate::restored;

/// Which messages of a stream to read, and through which consumer.
#[derive(Clone, Debug)]
pub struct Reading {
    pub stream: String,
    pub consumer: ConsumerChoice,
    /// None means the whole stream or, for an existing consumer, whatever it reads.
    pub filters: Vec<SubjectPattern>,
    /// The first message to read. A consumer that exists must have been made with the same.
    pub start: Option<Position>,
    /// The last message to read. Later ones are neither handed over nor acknowledged.
    pub end: Option<Position>,
    pub ack_wait: Duration,
    pub max_unacknowledged: usize,
    /// Whether to leave the payloads out. Without it, a consumer that does so is refused.
    pub headers_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConsumerChoice {
    /// Made for this run, and removed at its end.
    Temporary,
    /// Made if it is missing, given the reading's ACK wait and pending limit, and kept.
    Durable(String),
    /// Read as it is, with its own ACK wait and pending limit.
    Existing(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamFacts {
    pub first_sequence: u64,
    pub last_sequence: u64,
    /// `limits`, `interest` or `workqueue`.
    pub retention: String,
    pub keeps_acknowledged_messages: bool,
    /// A new message removes an older one of its subject, as in a key-value bucket.
    pub overwrites: bool,
}

pub async fn describe_stream(
    connection: &Connection,
    stream: &str,
) -> Result<StreamFacts, OpenError> {
    match Api::new(connection).stream_info(stream).await {
        Ok(info) => Ok(StreamFacts {
            first_sequence: info.state.first_seq,
            last_sequence: info.state.last_seq,
            keeps_acknowledged_messages: info.keeps_acknowledged_messages(),
            overwrites: info.config.max_msgs_per_subject > 0,
            retention: info.config.retention,
        }),
        Err(error) if error.code() == Some(code::NO_STREAM) => Err(OpenError::Config(
            format!("there is no stream \"{stream}\". Check its name, whose case matters").into(),
        )),
        Err(error) => Err(OpenError::Failure(
            format!("cannot look up stream \"{stream}\": {error}").into(),
        )),
    }
}

/// The stream that the restored messages of `stream` are of. `None` if that cannot be learnt.
pub async fn restored_from(connection: &Connection, stream: &str) -> Option<String> {
    restored::original_name(&Api::new(connection).stream_info(stream).await.ok()?)
}

impl Reading {
    /// Finds or makes the consumer, and starts to pull from it. With an `end`, run the source
    /// `Until::Drained`.
    pub async fn open(
        &self,
        connection: &Connection,
        nats: &NatsConfig,
        delivery: &DeliveryConfig,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<dyn Source>, OpenError> {
        let api = Api::new(connection);
        let (name, mode) = match &self.consumer {
            ConsumerChoice::Temporary => (api.temporary_name(), ConsumerMode::CreateIfMissing),
            ConsumerChoice::Durable(name) => (name.clone(), ConsumerMode::Reconcile),
            ConsumerChoice::Existing(name) => (name.clone(), ConsumerMode::BindOnly),
        };
        let consumer = Consumer::new(connection, &self.stream, &name);
        let mut definition = self.definition(delivery);
        let found = provision(&consumer, &mut definition, mode).await?;
        if self.start.is_some() && start_of(&found.info.config) != self.start {
            return Err(OpenError::Config(
                format!("{consumer} was made with another start. Use a new consumer").into(),
            ));
        }
        let sections = Sections {
            nats,
            delivery,
            consumer: &defaults()?,
            push: &defaults()?,
            dead_letter: &defaults()?,
            gather: None,
        };
        let source = assemble(consumer, definition, found, sections, metrics).await?;
        Ok(match self.end {
            Some(end) => Arc::new(Bounded::new(source, end)),
            None => source,
        })
    }

    pub(crate) fn definition(&self, delivery: &DeliveryConfig) -> Definition {
        let is_ours = !matches!(self.consumer, ConsumerChoice::Existing(_));
        let ack_wait = u64::try_from(self.ack_wait.as_nanos()).unwrap_or(u64::MAX);
        let filters = match self.filters.as_slice() {
            [] => is_ours.then(|| vec![">"]),
            filters => Some(filters.iter().map(|filter| filter.as_str()).collect()),
        };
        let required = json!({
            "ack_wait": is_ours.then_some(ack_wait),
            "headers_only": self.headers_only.then_some(true),
            "filter_subjects": filters,
        });
        let initial = match self.start {
            None => json!({"deliver_policy": "all"}),
            Some(Position::Sequence(first)) => {
                json!({"deliver_policy": "by_start_sequence", "opt_start_seq": first})
            }
            Some(Position::Time(time)) => {
                json!({"deliver_policy": "by_start_time", "opt_start_time": time.to_string()})
            }
        };
        let mut definition = Definition::of(required, initial);
        if is_ours {
            definition.wish_for_pending_limit(self.max_unacknowledged);
        }
        match self.consumer {
            ConsumerChoice::Temporary => {
                definition.temporary(TEMPORARY_LIFETIME + delivery.retry_backoff_max_ms.millis())
            }
            _ => definition,
        }
    }
}

fn start_of(settings: &Settings) -> Option<Position> {
    let time = settings.text("opt_start_time").and_then(Timestamp::parse);
    time.map(Position::Time)
        .or(settings.limit("opt_start_seq").map(Position::Sequence))
}

fn defaults<S: Setting>() -> Result<S, OpenError> {
    S::from_json("{}").map_err(|errors| OpenError::Config(errors.0.join("; ").into()))
}

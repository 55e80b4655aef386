//! What a config would do with some messages. Nothing is written, consumed or acknowledged.

mod findings;
mod grid;
mod input;
mod json;
mod silent_fields;
mod silent_masks;
mod text;

use std::sync::Arc;
use std::time::Duration;

use nats_sink_jetstream::Browser;
use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::inspect::Finding;
use nats_sink_model::record::{Payload, Reason, Record, Rejection};
use nats_sink_pipeline::ports::Verdict;
use nats_sink_storage::preview::{SinkPreview, Stored};
use tokio::time::timeout;

pub use self::input::{LineForm, read_lines, usual_subject};
use crate::config::{Destination, PipelineConfig};
use crate::rehearsal::Rehearsal;

const DATABASE_WAIT: Duration = Duration::from_secs(10);

pub struct Preview<'a> {
    messages: Vec<Message>,
    /// In the order of the config's active sinks.
    sinks: Vec<Target<'a>>,
    silent_masks: Vec<Finding>,
}

struct Message {
    /// As the stages leave it: decoded, masked and encrypted.
    record: Arc<Record>,
    fate: Fate,
}

enum Fate {
    Routed(Vec<Delivery>),
    /// The consumer would not get it.
    Unread,
    Filtered(Reason),
    Rejected(Reason),
    Waiting(Reason),
}

struct Delivery {
    sink: usize,
    /// The message's position among those that go to that sink.
    place: usize,
    is_required: bool,
}

struct Target<'a> {
    destination: Destination<'a>,
    records: Vec<Arc<Record>>,
    preview: SinkPreview,
}

nats_sink_model::choice! {
    pub enum Outcome {
        Stored = "stored",
        Filtered = "filtered",
        Rejected = "rejected",
        Waiting = "waiting",
        Unread = "unread",
    }
}

/// The last `count` messages of the stream that the config's subjects match, oldest first.
pub async fn latest_messages(
    config: &PipelineConfig,
    connection: &Connection,
    count: usize,
) -> Result<Vec<Record>, Reason> {
    let mut browser = Browser::open(connection, config.nats.stream.as_str()).await?;
    browser.select(browser.held(), config.subjects());
    browser.latest(count).await
}

fn is_read(config: &PipelineConfig, message: &Record) -> bool {
    config
        .subjects()
        .iter()
        .any(|it| it.matches(&message.subject))
}

/// The message as the config's consumer would deliver it.
fn as_delivered(config: &PipelineConfig, mut message: Record) -> Record {
    message.origin.consumer = config.nats.consumer.as_str().into();
    if config.consumer_management.headers_only != Some(true) {
        return message;
    }
    let size = message.payload().len().to_string();
    let size_line = ("Nats-Msg-Size", size.as_str());
    let headers = message.headers.lines().chain([size_line]).collect();
    Record::new(message.subject, headers, Payload::default(), message.origin)
}

impl<'a> Preview<'a> {
    /// Fails if a key of the stages is missing.
    pub async fn of(config: &'a PipelineConfig, sample: Vec<Record>) -> Result<Self, Reason> {
        let rehearsal = Rehearsal::new(config)?;
        let target = |destination| Target {
            destination,
            records: Vec::new(),
            preview: SinkPreview::default(),
        };
        let mut preview = Self {
            messages: Vec::new(),
            sinks: Vec::from_iter(config.destinations.active().into_iter().map(target)),
            silent_masks: silent_masks::find(config, &sample).await?,
        };
        for message in sample {
            let (record, fate) = if is_read(config, &message) {
                let prepared = rehearsal.run(as_delivered(config, message)).await;
                let fate = preview.route(&prepared.record, prepared.verdict);
                (prepared.record, fate)
            } else {
                (Arc::new(message), Fate::Unread)
            };
            preview.messages.push(Message { record, fate });
        }
        for sink in preview.sinks.iter_mut().filter(|it| !it.records.is_empty()) {
            sink.preview = SinkPreview::of(sink.destination.config, &sink.records).await;
        }
        Ok(preview)
    }

    fn route(&mut self, record: &Arc<Record>, verdict: Verdict) -> Fate {
        let route = match verdict {
            Verdict::Deliver(route) => route,
            Verdict::Ignore => return Fate::Filtered("it matches no route".into()),
            Verdict::Filter(reason) => return Fate::Filtered(reason),
            Verdict::Reject(rejection) => return Fate::Rejected(rejection.reason),
            Verdict::Withhold(reason) => return Fate::Waiting(reason),
        };
        let mut deliveries = Vec::new();
        for leg in route.iter() {
            let records = &mut self.sinks[leg.target].records;
            deliveries.push(Delivery {
                sink: leg.target,
                place: records.len(),
                is_required: leg.optional.is_none(),
            });
            records.push(Arc::clone(record));
        }
        Fate::Routed(deliveries)
    }

    /// Whether the active sink at this position has a database, and gets a message.
    pub fn has_database(&self, sink: usize) -> bool {
        let target = &self.sinks[sink];
        target.destination.config.sql().is_some() && !target.records.is_empty()
    }

    /// Judges the rows for the active sink at this position by the columns of its database.
    pub async fn judge_by_columns(&mut self, sink: usize) -> Result<(), Reason> {
        let target = &mut self.sinks[sink];
        let Some(sql) = target.destination.config.sql() else {
            return Ok(());
        };
        let judged = timeout(DATABASE_WAIT, target.preview.judge_by_columns(sql)).await;
        judged.unwrap_or_else(|_| Err(format!("no answer in {DATABASE_WAIT:?}").into()))
    }

    fn stored(&self, delivery: &Delivery) -> &Stored {
        &self.sinks[delivery.sink].preview.stored[delivery.place]
    }

    fn name_of(&self, delivery: &Delivery) -> &str {
        self.sinks[delivery.sink].destination.name
    }

    fn rejection(&self, delivery: &Delivery) -> Option<&Rejection> {
        match self.stored(delivery) {
            Stored::Rejected { rejection, .. } => Some(rejection),
            Stored::Rows(_) | Stored::Payload(_) => None,
        }
    }

    /// With the reason, unless it is stored. An optional sink's refusal counts only if no sink
    /// takes the message.
    fn outcome(&self, message: &Message) -> (Outcome, Option<Reason>) {
        let (outcome, reason) = match &message.fate {
            Fate::Unread => (Outcome::Unread, "the config's subjects do not match".into()),
            Fate::Filtered(reason) => (Outcome::Filtered, reason.clone()),
            Fate::Rejected(reason) => (Outcome::Rejected, reason.clone()),
            Fate::Waiting(reason) => (Outcome::Waiting, reason.clone()),
            Fate::Routed(deliveries) => {
                let has_no_copy = deliveries.iter().all(|it| self.rejection(it).is_some());
                let mut deciding = deliveries.iter().filter(|it| it.is_required || has_no_copy);
                match deciding.find_map(|it| self.rejection(it)) {
                    Some(rejection) => (Outcome::Rejected, rejection.reason.clone()),
                    None => return (Outcome::Stored, None),
                }
            }
        };
        (outcome, Some(reason))
    }

    fn count(&self, outcome: Outcome) -> usize {
        let messages = self.messages.iter();
        messages.filter(|it| self.outcome(it).0 == outcome).count()
    }
}

//! The one subscription on which a consumer's messages and statuses arrive.

use std::time::Duration;

use async_nats::{Message, Subject, Subscriber};
use futures_util::{FutureExt, StreamExt};
use nats_sink_model::record::{Headers, Origin, Record};
use nats_sink_pipeline::engine::Ticket;
use nats_sink_pipeline::runtime::Delivery;
use tokio::task::coop::unconstrained;
use tokio::time::timeout;

use super::ack_subject::AckSubject;
use crate::consumer::{Consumer, OpenError, Settings};

const STOP_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Arrival {
    pub delivery: Delivery,
    /// As the server counts it against a pull's `max_bytes`.
    pub size_bytes: usize,
}

#[derive(Debug)]
pub(super) struct Status {
    pub code: u16,
    pub description: String,
    /// For a pull, the reply subject that it was sent with.
    pub subject: Subject,
    /// Where the server expects an answer before it pushes more.
    pub resume_subject: Option<String>,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all are arrivals")]
pub(super) enum Event {
    Arrival(Arrival),
    Status(Status),
}

pub(super) struct Feed {
    pub consumer: Consumer,
    /// What it subscribes to.
    pub subject: String,
    subscriber: Subscriber,
    is_stopped: bool,
    has_seen_a_stray: bool,
}

impl Feed {
    /// The subject ends in `*`, in place of which each pull puts its number.
    pub async fn pulled(consumer: &Consumer) -> Result<Self, OpenError> {
        let subject = format!("{}.*", consumer.api.client().new_inbox());
        Self::subscribe(consumer, subject, None).await
    }

    pub async fn pushed(consumer: &Consumer, settings: &Settings) -> Result<Self, OpenError> {
        let subject = settings.text("deliver_subject").unwrap_or_default();
        Self::subscribe(consumer, subject.into(), settings.text("deliver_group")).await
    }

    async fn subscribe(
        consumer: &Consumer,
        subject: String,
        group: Option<&str>,
    ) -> Result<Self, OpenError> {
        let client = consumer.api.client();
        let subscriber = match group {
            Some(group) => client.queue_subscribe(subject.clone(), group.into()).await,
            None => client.subscribe(subject.clone()).await,
        };
        let subscriber = subscriber.map_err(|error| {
            OpenError::Failure(format!("cannot subscribe to {consumer}: {error}").into())
        })?;
        Ok(Self {
            consumer: consumer.clone(),
            subject,
            subscriber,
            is_stopped: false,
            has_seen_a_stray: false,
        })
    }

    /// Loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Event {
        while let Some(message) = self.subscriber.next().await {
            if let Some(event) = self.read(message) {
                return event;
            }
        }
        // The connection has closed, which the monitor reports with its cause.
        std::future::pending().await
    }

    /// `None` only if nothing has arrived, however busy the task has been.
    pub fn next_ready(&mut self) -> Option<Event> {
        unconstrained(self.next()).now_or_never()
    }

    /// Makes the server stop sending, and waits for what it had sent.
    pub async fn stop(&mut self) {
        // The client's own `unsubscribe` and `drain` discard messages that are on their way. Given
        // a count too long for the server to read, the server unsubscribes at once while the
        // client goes on listening.
        const UNREADABLE_COUNT: u64 = u64::MAX;
        if std::mem::replace(&mut self.is_stopped, true) || self.consumer.api.generation().is_none()
        {
            return;
        }
        let round_trip = async {
            self.subscriber
                .unsubscribe_after(UNREADABLE_COUNT)
                .await
                .ok()?;
            self.consumer.info().await.ok()
        };
        if !matches!(timeout(STOP_TIMEOUT, round_trip).await, Ok(Some(_))) {
            tracing::debug!("The server did not confirm the end of deliveries");
        }
    }

    /// The ACK subject marks a message, because a publisher can forge a status line.
    fn read(&mut self, message: Message) -> Option<Event> {
        if let Some(origin) = message.reply.as_deref().and_then(|to| self.origin(to)) {
            return Some(Event::Arrival(arrival(message, origin)));
        }
        let is_delivery = (message.reply.as_deref()).is_some_and(|to| to.starts_with("$JS.ACK."));
        if !is_delivery && let Some(code) = message.status {
            return Some(Event::Status(status(message, code.as_u16())));
        }
        if !std::mem::replace(&mut self.has_seen_a_stray, true) {
            tracing::warn!(
                "Ignoring messages on {} that are not deliveries of {}",
                self.subject,
                self.consumer
            );
        }
        None
    }

    fn origin(&self, reply: &str) -> Option<Origin> {
        let Consumer { stream, name, .. } = &self.consumer;
        let said = AckSubject::parse(reply)?;
        (said.stream == &**stream && said.consumer == &**name).then(|| Origin {
            stream: stream.clone(),
            consumer: name.clone(),
            domain: said.domain.map(Into::into),
            stream_sequence: said.stream_sequence,
            consumer_sequence: said.consumer_sequence,
            deliveries: said.deliveries,
            pending: said.pending,
            timestamp_ns: said.timestamp_ns,
        })
    }
}

fn arrival(message: Message, origin: Origin) -> Arrival {
    let named = message.headers.iter().flat_map(|headers| headers.iter());
    let lines = named.flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
    let headers = Headers::from_iter(lines);
    let subject = message.subject.as_str().to_owned();
    let mut record = Record::new(subject, headers, message.payload.into(), origin);
    record.reply = message.reply.map(|reply| reply.as_str().to_owned());
    let ticket = Ticket::new(record.reply.clone().unwrap_or_default());
    Arrival {
        delivery: Delivery { record, ticket },
        size_bytes: message.length,
    }
}

fn status(message: Message, code: u16) -> Status {
    // A heartbeat repeats a flow control request that has had no answer.
    let stalled = (message.headers.as_ref()).and_then(|all| all.get("Nats-Consumer-Stalled"));
    let resume_subject = (message.reply.as_deref()).or(stalled.map(|subject| subject.as_str()));
    let resume_subject = resume_subject.filter(|subject| subject.starts_with("$JS.FC."));
    Status {
        code,
        resume_subject: resume_subject.map(str::to_owned),
        description: message.description.unwrap_or_default(),
        subject: message.subject,
    }
}

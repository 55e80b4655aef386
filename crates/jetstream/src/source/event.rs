//! What a message on a consumer's subscription means.

use nats_sink_model::record::{Origin, Record};
use nats_sink_pipeline::ports::{Delivery, Ticket};

use super::priority::take_pin;
use crate::ack_subject::AckSubject;
use crate::connection::Incoming;
use crate::consumer::{Consumer, Settings};

#[derive(Debug)]
pub(super) struct Arrival {
    pub delivery: Delivery,
    /// As the server counts it against a pull's `max_bytes`.
    pub size_bytes: usize,
    /// What the consumer has pinned us by, if it pins a client.
    pub pin: Option<Box<str>>,
}

#[derive(Debug)]
pub(super) struct Status {
    pub code: u16,
    pub description: String,
    /// For a pull, the reply subject that it was sent with.
    pub subject: String,
    /// Where the server expects an answer before it pushes more.
    pub resume_subject: Option<String>,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all are arrivals")]
pub(super) enum Event {
    Arrival(Arrival),
    Status(Status),
    /// The subscription is ready for pulls on this connection. Earlier pulls may get no answer.
    Listening {
        generation: u64,
    },
}

pub(super) struct Interpreter {
    consumer: Consumer,
    pins_a_client: bool,
    has_seen_a_stray: bool,
}

impl Interpreter {
    pub fn new(consumer: &Consumer, settings: &Settings) -> Self {
        Self {
            consumer: consumer.clone(),
            pins_a_client: settings.text("priority_policy") == Some("pinned_client"),
            has_seen_a_stray: false,
        }
    }

    /// The ACK subject marks a message, because a publisher can forge a status line.
    pub fn read(&mut self, mut message: Incoming) -> Option<Event> {
        if let Some(origin) = message.reply.as_deref().and_then(|to| self.origin(to)) {
            let pin = self.pins_a_client.then(|| take_pin(&mut message.headers));
            return Some(Event::Arrival(arrival(message, origin, pin.flatten())));
        }
        let is_delivery = message
            .reply
            .as_deref()
            .is_some_and(|to| to.starts_with("$JS.ACK."));
        if !is_delivery && let Some((code, description)) = message.status.take() {
            return Some(Event::Status(status(message, code, description)));
        }
        if !std::mem::replace(&mut self.has_seen_a_stray, true) {
            let consumer = &self.consumer;
            tracing::warn!("Ignoring messages that arrive among the deliveries of {consumer}");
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
            stream_created_ns: None,
            restored_to: None,
        })
    }
}

fn arrival(message: Incoming, origin: Origin, pin: Option<Box<str>>) -> Arrival {
    let payload = message.payload.into();
    let mut record = Record::new(message.subject, message.headers, payload, origin);
    let ticket = Ticket::new(message.reply.clone().unwrap_or_default());
    record.reply = message.reply;
    Arrival {
        delivery: Delivery { record, ticket },
        size_bytes: message.size_bytes,
        pin,
    }
}

fn status(message: Incoming, code: u16, description: String) -> Status {
    // A heartbeat repeats a flow control request that has had no answer.
    let stalled = message.headers.get("Nats-Consumer-Stalled");
    let resume_subject = message.reply.as_deref().or(stalled);
    let resume_subject = resume_subject.filter(|subject| subject.starts_with("$JS.FC."));
    Status {
        code,
        resume_subject: resume_subject.map(str::to_owned),
        description,
        subject: message.subject,
    }
}

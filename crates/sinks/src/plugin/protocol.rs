//! The requests and replies of the plugin protocol, each a JSON object on one line.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nats_sink_model::json::{Json, JsonWriter, Style, WriteJson};
use nats_sink_model::record::{ErrorType, Reason, Record, Rejection};
use nats_sink_model::sink::{Ending, Outcome, WriteError};
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub(super) const VERSION: u64 = 1;

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    Describe,
    Validate(&'a Json),
    Open(&'a Json),
    Check,
    Write(&'a [Arc<Record>]),
    /// Only for the connector of a built-in sink, which takes these in place of records.
    Calls(&'a [Json]),
    Close(Ending),
}

impl Request<'_> {
    pub fn op(self) -> &'static str {
        match self {
            Self::Describe => "describe",
            Self::Validate(_) => "validate",
            Self::Open(_) => "open",
            Self::Check => "check",
            Self::Write(_) => "write",
            Self::Calls(_) => "calls",
            Self::Close(_) => "close",
        }
    }

    pub fn line(self, id: u64) -> String {
        let mut line = String::new();
        JsonWriter::new(&mut line, Style::AS_WRITTEN).object(|request| {
            request.field("id", id);
            request.field("op", self.op());
            match self {
                Self::Describe => request.field("protocol", VERSION),
                Self::Validate(config) | Self::Open(config) => request.field("config", config),
                Self::Check => {}
                Self::Write(batch) => {
                    let records = batch.iter().map(|record| Sent(record));
                    request.key("records").array(records);
                }
                Self::Calls(calls) => request.field("calls", calls),
                Self::Close(ending) => request.field("complete", ending == Ending::Complete),
            }
        });
        line.push('\n');
        line
    }
}

/// It is the same on every delivery, so a plugin may compare or hash it.
struct Sent<'a>(&'a Record);

impl WriteJson for Sent<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        let (record, origin) = (self.0, &self.0.origin);
        writer.object(|sent| {
            sent.field("idempotency_key", record.lasting_key());
            sent.field("stream", &origin.stream);
            sent.field("stream_sequence", origin.stream_sequence);
            sent.field("timestamp_ns", origin.timestamp_ns);
            sent.field("subject", &record.subject);
            sent.field(
                "payload_base64",
                BASE64_STANDARD.encode(record.payload().bytes()),
            );
            if let Some(original) = record.original() {
                sent.field("original_base64", BASE64_STANDARD.encode(original.bytes()));
            }
            sent.field("encrypted", record.is_sealed());
            sent.field("sent_sha256", record.sent_sha256());
            sent.field("metadata", record.constant_metadata());
            sent.field("custody", record.constant_custody());
            sent.field("repeated_headers", record.headers.repeated());
        });
    }
}

#[doc(hidden)]
#[derive(Debug)]
pub enum BadReply {
    Refusal(WriteError),
    /// What the request was answered with. It quotes nothing, as a reply may hold a payload.
    Breach(&'static str),
}

pub(super) fn read_reply<T: DeserializeOwned>(line: &[u8], id: u64) -> Result<T, BadReply> {
    let breach = |what| Err(BadReply::Breach(what));
    let Ok(Object::<Head>(head)) = serde_json::from_slice(line) else {
        return breach("a line that is no reply; its log belongs on standard error");
    };
    match head.error {
        _ if head.id != id => breach("the id of another request"),
        Some(refusal) => Err(BadReply::Refusal(refusal.into())),
        None => {
            serde_json::from_slice(line).or_else(|_| breach("a field that is missing or invalid"))
        }
    }
}

/// The reply to the `write` with this id.
pub fn read_outcomes(line: &[u8], id: u64) -> Result<Vec<Outcome>, BadReply> {
    read_reply(line, id).map(Written::into_outcomes)
}

/// What every reply has.
#[derive(Deserialize)]
struct Head {
    id: u64,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    kind: Option<String>,
    message: String,
}

impl From<Refusal> for WriteError {
    fn from(Refusal { kind, message }: Refusal) -> Self {
        match kind.as_deref() {
            Some("misconfigured") => Self::Misconfigured(message.into()),
            _ => Self::Unavailable(message.into()),
        }
    }
}

/// What an executable says of itself.
#[derive(Clone, Debug, Deserialize)]
pub struct Description {
    pub(super) protocol: u64,
    pub(super) name: String,
    pub production_ready: bool,
    /// Keys of its config whose values must not be shown.
    #[serde(default)]
    pub secret_fields: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Validated {
    pub problems: Vec<Problem>,
}

#[derive(Deserialize)]
pub(super) struct Problem {
    pub field: Option<String>,
    pub message: String,
}

#[derive(Deserialize)]
pub(super) struct Called<T> {
    pub results: Vec<T>,
}

#[derive(Deserialize)]
pub(super) struct Written {
    outcomes: Vec<Object<Answer>>,
}

impl Written {
    pub fn into_outcomes(self) -> Vec<Outcome> {
        self.outcomes
            .into_iter()
            .map(|Object(answer)| answer.into())
            .collect()
    }
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Answer {
    Stored,
    Duplicate,
    Rejected { reason: String },
    Suspect { reason: String },
    Retry { reason: String },
}

impl From<Answer> for Outcome {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Stored => Self::Stored,
            Answer::Duplicate => Self::Duplicate,
            Answer::Rejected { reason } => {
                Self::Rejected(Rejection::new(ErrorType::PermanentSink, reason))
            }
            Answer::Suspect { reason } => {
                Self::Suspect(Rejection::new(ErrorType::PermanentSink, reason))
            }
            Answer::Retry { reason } => Self::Retry(Reason::new(reason)),
        }
    }
}

/// Left to itself, serde also takes a list, as the fields in their order.
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor(PhantomData))
    }
}

struct ObjectVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
    type Value = Object<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Object<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(members)).map(Object)
    }
}

//! The requests and replies of the plugin protocol, each a JSON object on one line.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nats_sink_model::json::{Json, JsonWriter, Style, WriteJson};
use nats_sink_model::record::{ErrorType, Reason, Record, Rejection, Timestamp};
use nats_sink_model::sink::{Ending, Outcome, WriteError};
use serde::Deserialize;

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
                    let now = Timestamp::now();
                    let records = batch.iter().map(|record| Sent { record, now });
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

struct Sent<'a> {
    record: &'a Record,
    now: Timestamp,
}

impl WriteJson for Sent<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        let (record, origin) = (self.record, &self.record.origin);
        writer.object(|sent| {
            sent.field("idempotency_key", record.idempotency_key());
            sent.field("stream", &origin.stream);
            sent.field("stream_sequence", origin.stream_sequence);
            sent.field("timestamp_ns", origin.timestamp_ns);
            sent.field("subject", &record.subject);
            sent.field(
                "payload_base64",
                BASE64_STANDARD.encode(record.payload().bytes()),
            );
            sent.field("encrypted", record.is_sealed());
            sent.field("sent_sha256", record.sent_sha256());
            sent.field("metadata", record.metadata(self.now));
            sent.field("custody", &record.custody);
            sent.field("repeated_headers", record.headers.repeated());
        });
    }
}

/// What every reply has.
#[derive(Deserialize)]
pub(super) struct Head {
    pub id: u64,
    pub error: Option<Refusal>,
}

#[derive(Deserialize)]
pub(super) struct Refusal {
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
    pub outcomes: Vec<Answer>,
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(super) enum Answer {
    Stored,
    Duplicate,
    Rejected { reason: String },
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
            Answer::Retry { reason } => Self::Retry(Reason::new(reason)),
        }
    }
}

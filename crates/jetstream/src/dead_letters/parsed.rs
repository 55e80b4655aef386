//! Reads a dead letter back, whether we wrote it or nats-sinks did.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use nats_sink_model::gzip;
use nats_sink_model::record::{Headers, Origin, Payload, Reason, Record, Timestamp};
use serde::Deserialize;

use super::letter::{ERROR_TYPE_HEADER, ID_HEADER, REFUSED_BY_HEADER, SEALED_HEADER, id_prefix};

/// More than the envelope of the largest message that a server can carry.
const LARGEST_PAYLOAD_BYTES: u64 = 128 << 20;

/// What a letter says of the message that it stands for.
#[derive(Clone, Debug)]
pub struct DeadLetter {
    /// The letter's own sequence, in the dead-letter stream.
    pub sequence: u64,
    pub written_at: Timestamp,
    /// Where the message came from. In a letter of nats-sinks the time may be a microsecond off.
    pub origin: Origin,
    pub subject: String,
    pub message_id: Option<String>,
    pub error_type: Option<String>,
    pub error: Option<String>,
    /// `sink`, or the config section of a stage. nats-sinks does not say.
    pub refused_by: Option<String>,
    /// Whether the worker encrypted the payload. nats-sinks does not say.
    pub is_sealed: Option<bool>,
    /// `None` if the letter was written without them.
    pub headers: Option<Headers>,
    /// `None` if the letter was written without it.
    pub payload: Option<Payload>,
}

#[derive(Deserialize)]
struct Body {
    subject: String,
    stream: String,
    stream_created_epoch_ns: Option<i64>,
    stream_sequence: u64,
    timestamp: String,
    consumer: Option<String>,
    consumer_sequence: Option<u64>,
    pending: Option<u64>,
    redelivered: Option<bool>,
    message_id: Option<String>,
    error_type: Option<String>,
    error: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    #[serde(default)]
    repeated_headers: BTreeMap<String, Vec<String>>,
    payload_base64: Option<String>,
    payload_gzip_base64: Option<String>,
}

impl DeadLetter {
    /// `letter` is a message of the dead-letter stream. An error quotes nothing from it.
    pub fn parse(letter: &Record) -> Result<Self, Reason> {
        let body: Body = serde_json::from_slice(letter.payload().bytes())
            .map_err(|_| "it is not the JSON of a dead letter")?;
        let header = |name| letter.headers.get(name);
        Ok(Self {
            sequence: letter.origin.position(),
            written_at: letter.origin.timestamp(),
            origin: body.origin(header(ID_HEADER))?,
            headers: body.headers(),
            payload: body.payload()?,
            subject: body.subject,
            message_id: body.message_id,
            error_type: body
                .error_type
                .or_else(|| header(ERROR_TYPE_HEADER).map(Into::into)),
            error: body.error,
            refused_by: header(REFUSED_BY_HEADER).map(Into::into),
            is_sealed: header(SEALED_HEADER).and_then(|text| text.parse().ok()),
        })
    }
}

impl Body {
    fn origin(&self, letter_id: Option<&str>) -> Result<Origin, Reason> {
        let time = Timestamp::parse(&self.timestamp);
        let time = time.and_then(|time| i64::try_from(time.epoch_nanos()).ok());
        let mut origin = Origin {
            stream: self.stream.as_str().into(),
            consumer: self.consumer.as_deref().unwrap_or_default().into(),
            domain: None,
            stream_sequence: self.stream_sequence,
            consumer_sequence: self.consumer_sequence.unwrap_or_default(),
            deliveries: 1 + u64::from(self.redelivered == Some(true)),
            pending: self.pending.unwrap_or_default(),
            timestamp_ns: time.ok_or("its timestamp is not a time")?,
            stream_created_ns: self.stream_created_epoch_ns,
            restored_to: None,
        };
        // The body has the time to the microsecond, and our id to the nanosecond.
        let prefix = format!("{}{}:", id_prefix(&origin), origin.stream_sequence);
        let exact =
            letter_id.and_then(|id| id.strip_prefix(&prefix)?.split(':').next()?.parse().ok());
        origin.timestamp_ns = exact.unwrap_or(origin.timestamp_ns);
        Ok(origin)
    }

    fn headers(&self) -> Option<Headers> {
        let lines = self.headers.as_ref()?.iter().flat_map(|(name, last)| {
            let all = self.repeated_headers.get(name);
            let values = all.map_or(std::slice::from_ref(last), Vec::as_slice);
            values.iter().map(move |value| (name, value))
        });
        Some(lines.collect())
    }

    fn payload(&self) -> Result<Option<Payload>, Reason> {
        let gunzip = |gzipped: Vec<u8>| gzip::decompress(&gzipped, LARGEST_PAYLOAD_BYTES).ok();
        let bytes = match (&self.payload_base64, &self.payload_gzip_base64) {
            (Some(text), _) => BASE64.decode(text).ok(),
            (None, Some(text)) => BASE64.decode(text).ok().and_then(gunzip),
            (None, None) => return Ok(None),
        };
        Ok(Some(bytes.ok_or("its payload is damaged")?.into()))
    }
}

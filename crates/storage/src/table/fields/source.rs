//! The places in a message that a field can read.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use derive_more::Deref;
use nats_sink_model::config::setting::spelt_as_text;
use nats_sink_model::config::{HeaderName, List, Reader, Setting, any_of};
use nats_sink_model::json::Json;

use super::JsonPath;

#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum FieldSource {
    Payload(JsonPath),
    /// A path that starts with `@`, in the element that a row is made of.
    #[display("{}", _0.spelt_from('@'))]
    Element(JsonPath),
    #[display("body")]
    Body,
    #[display("header:{_0}")]
    Header(HeaderName),
    #[display("subject")]
    Subject,
    #[display("subject:{_0}")]
    SubjectToken(NonZeroUsize),
    /// This token and all that follow it.
    #[display("subject:{_0}..")]
    SubjectTail(NonZeroUsize),
    /// The whole key of an entry in a KV bucket.
    #[display("key")]
    KvKey,
    #[display("stream_time")]
    StreamTime,
    #[display("stream_sequence")]
    StreamSequence,
}

impl FieldSource {
    pub fn reads_payload(&self) -> bool {
        matches!(self, Self::Payload(_) | Self::Element(_) | Self::Body)
    }

    fn parse(text: &str) -> Option<Self> {
        if let Some(name) = text.strip_prefix("header:") {
            return HeaderName::new(name).ok().map(Self::Header);
        }
        if let Some(place) = text.strip_prefix("subject:") {
            return match place.strip_suffix("..") {
                Some(first) => first.trim().parse().ok().map(Self::SubjectTail),
                None => place.trim().parse().ok().map(Self::SubjectToken),
            };
        }
        match text {
            "body" => Some(Self::Body),
            "subject" => Some(Self::Subject),
            "key" => Some(Self::KvKey),
            "stream_time" => Some(Self::StreamTime),
            "stream_sequence" => Some(Self::StreamSequence),
            _ if text.starts_with('@') => JsonPath::parse_from('@', text).map(Self::Element),
            _ => JsonPath::parse(text).map(Self::Payload),
        }
    }
}

impl FromStr for FieldSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text.trim()).ok_or_else(|| {
            "must be a path to one value, such as $.total.amount, $.items[0] or $['a b']; or \
             body, header:NAME, subject, stream_time or stream_sequence; or subject:N or \
             subject:N.., with N from 1"
                .into()
        })
    }
}

spelt_as_text!(FieldSource, str::parse);

/// One source or more, of which the first that a message has counts.
#[derive(Clone, Debug, PartialEq, Eq, Deref)]
#[deref(forward)]
pub struct FieldSources(pub(super) Vec<FieldSource>);

type Several = List<FieldSource, 1, 16>;

impl From<FieldSource> for FieldSources {
    fn from(source: FieldSource) -> Self {
        Self(vec![source])
    }
}

impl fmt::Display for FieldSources {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each: Vec<_> = self.iter().map(FieldSource::to_string).collect();
        formatter.write_str(&each.join(" or "))
    }
}

impl Setting for FieldSources {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match value {
            Json::Array(_) => Some(Self(Several::read(value, reader)?.to_vec())),
            _ => FieldSource::read(value, reader).map(Self::from),
        }
    }

    fn effective(&self) -> Json {
        match self.0.as_slice() {
            [only] => only.effective(),
            _ => self.0.effective(),
        }
    }

    fn schema() -> Json {
        any_of([FieldSource::schema(), Several::schema()])
    }
}

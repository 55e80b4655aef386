//! Headers that a config adds to a request.

use nats_sink_model::config::{Map, Reader, Setting};
use nats_sink_model::json::Json;
use nats_sink_model::text;

use derive_more::Deref;
use nats_sink_model::config::setting::{CREDENTIAL_HEADERS, Plain, Shape, has_repeats};

const SET_BY_THE_SINK: [&str; 9] = [
    "accept",
    "connection",
    "content-length",
    "content-type",
    "host",
    "keep-alive",
    "transfer-encoding",
    "upgrade",
    "user-agent",
];

text! {
    /// The name of an HTTP header that the sink does not set itself.
    pub struct RequestHeader = |text| if SET_BY_THE_SINK.contains(&&*text.to_lowercase()) {
        Err("must not be a header that the sink sets itself".into())
    } else {
        Shape::HTTP_HEADER_NAME.check(text)
    }
}

impl RequestHeader {
    pub fn carries_a_secret(&self) -> bool {
        CREDENTIAL_HEADERS.contains(&&*self.to_lowercase())
    }
}

pub type HeaderValue = Plain<2048>;

/// Up to 32 names, which differ in more than case, and their values. Null stands for none.
#[derive(Clone, Debug, PartialEq, Deref)]
#[deref(forward)]
pub struct HeaderMap<V, N = RequestHeader>(Vec<(N, V)>);

impl<V: Setting, N: Setting + std::ops::Deref<Target = str>> Setting for HeaderMap<V, N> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let members = match value {
            Json::Null => return Some(Self(Vec::new())),
            Json::Object(members) => members,
            _ => return reader.wrong_type("an object", value),
        };
        if members.len() > 32 {
            return reader.refuse("must hold at most 32 names");
        }
        if has_repeats(members.keys().map(|name| name.to_lowercase())) {
            return reader.refuse("must not hold two names that differ only in case");
        }
        let read = |(key, value): (&String, _)| {
            let name = reader.read_at(key.as_str(), &key.as_str().into());
            name.zip(reader.read_at(key.as_str(), value))
        };
        let entries: Vec<_> = members.iter().map(read).collect();
        entries.into_iter().collect::<Option<_>>().map(Self)
    }

    fn effective(&self) -> Json {
        Json::object(
            self.iter()
                .map(|(name, value)| (&**name, value.effective())),
        )
    }

    fn schema() -> Json {
        Option::<Map<V>>::schema()
    }
}

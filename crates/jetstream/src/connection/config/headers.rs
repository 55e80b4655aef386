//! The headers that a user adds to the WebSocket handshake.

use derive_more::Deref;
use nats_sink_model::config::setting::{
    CREDENTIAL_HEADERS, Shape, TRANSPORT_HEADERS, UpperEnvName, has_controls,
};
use nats_sink_model::config::{Map, Reader, Setting};
use nats_sink_model::json::Json;
use nats_sink_model::text;

use super::Hidden;

const MOST_HEADERS: usize = 32;

text! {
    /// The value of a header.
    pub struct HeaderText = |text| {
        if has_controls(text) || text.trim() != text || text.chars().count() > 2048 {
            return Err("must be one line of at most 2048 characters, with no space around it".into());
        }
        Ok(text.to_owned())
    }
}

/// Where the value of a header comes from.
pub trait HeaderSource: Setting {
    /// The headers that carry secrets, if this source is no place for one.
    const REFUSED: &[&str];
}

impl HeaderSource for HeaderText {
    const REFUSED: &[&str] = &CREDENTIAL_HEADERS;
}

impl HeaderSource for UpperEnvName {
    const REFUSED: &[&str] = &[];
}

/// Headers by name. Null stands for none.
#[derive(Clone, Debug, PartialEq, Deref)]
pub struct WebsocketHeaders<T>(Map<Hidden<T>>);

impl<T> WebsocketHeaders<T> {
    pub(super) fn names(&self, header: &str) -> bool {
        self.keys().any(|name| name.eq_ignore_ascii_case(header))
    }
}

fn check_name(name: &str, refused: &[&str], earlier: &[String]) -> Result<(), &'static str> {
    if !Shape::HTTP_HEADER_NAME.fits(name) {
        Err("must be an HTTP header name of at most 128 characters, such as X-Site")
    } else if TRANSPORT_HEADERS.contains(&name) {
        Err("belongs to the WebSocket protocol and cannot be set")
    } else if refused.contains(&name) {
        Err("carries a secret, so it belongs in websocket_headers_env")
    } else if earlier.iter().any(|other| other == name) {
        Err("is set twice; header names ignore case")
    } else {
        Ok(())
    }
}

impl<T: HeaderSource> Setting for WebsocketHeaders<T> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let headers = Option::<Map<Hidden<T>>>::read(value, reader)?.unwrap_or_default();
        if headers.len() > MOST_HEADERS {
            return reader.refuse(format!("must hold at most {MOST_HEADERS} headers"));
        }
        let faults_before = reader.faults.len();
        let lowered: Vec<_> = headers.keys().map(|key| key.to_ascii_lowercase()).collect();
        for (index, name) in headers.keys().enumerate() {
            let is_given = reader.at(name.as_str(), |reader| reader.is_from_outside());
            let refused = if is_given { &[][..] } else { T::REFUSED };
            if let Err(problem) = check_name(&lowered[index], refused, &lowered[..index]) {
                reader.refuse_at(name.as_str(), problem);
            }
        }
        (reader.faults.len() == faults_before).then_some(Self(headers))
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        Option::<Map<T>>::schema()
    }
}

//! The parts of a request that are the same for every record.

use nats_sink_model::record::Reason;
use url::{Position, Url};

use crate::http::header::{ACCEPT, CONTENT_TYPE, HOST, USER_AGENT};
use crate::http::{HeaderValue, Method, Request};

const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub fn json_request(method: Method, url: &Url, agent: &str) -> Result<Request<()>, Reason> {
    let request = Request::builder()
        .method(method)
        .uri(&url[..Position::AfterPath])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
        .header(ACCEPT, JSON)
        .header(CONTENT_TYPE, JSON)
        .header(USER_AGENT, header_text(agent, "user_agent")?);
    request
        .body(())
        .map_err(|error| format!("cannot make a request of the URL: {error}").into())
}

/// Text in Latin-1, as nats-sinks sends it. `field` names the setting, for the error.
pub fn header_text(text: &str, field: &str) -> Result<HeaderValue, Reason> {
    let value = if text.is_ascii() {
        HeaderValue::from_str(text).ok()
    } else {
        text.chars()
            .map(|letter| u8::try_from(letter).ok())
            .collect::<Option<Vec<_>>>()
            .and_then(|bytes| bytes.try_into().ok())
    };
    value.ok_or_else(|| format!("{field} holds a character that a header cannot carry").into())
}

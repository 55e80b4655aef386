//! What a server answered.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use nats_sink_model::record::Reason;

#[derive(derive_more::Debug)]
// Leaves out the headers and the body, which may hold a token.
#[debug("Response({status})")]
pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// An error if it was too long, too slow or broke off. The status holds all the same.
    pub body: Result<Bytes, Reason>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The wait that `Retry-After` asks for, in seconds or as a date. The caller must cap it.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?.trim();
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(Duration::from_secs(text.parse().unwrap_or(u64::MAX)));
        }
        let date = |text| httpdate::parse_http_date(text).ok();
        // The server's own clock, where it gives it, makes ours irrelevant.
        let now = self.header("date").and_then(date);
        let wait = date(text)?.duration_since(now.unwrap_or_else(SystemTime::now));
        Some(wait.unwrap_or_default())
    }
}

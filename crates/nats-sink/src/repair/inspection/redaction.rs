//! How much of a message may be shown.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::{Headers, Payload};

/// A header whose name holds one of these, once `-` and `_` are dropped, is hidden.
const SECRET_WORDS: [&str; 12] = [
    "apikey",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "jwt",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "token",
    "accesskey",
];

pub struct Redaction {
    pub include_payload: bool,
    pub max_headers: usize,
    pub max_header_value_bytes: usize,
}

impl Redaction {
    pub fn headers(&self, headers: &Headers) -> Json {
        let shown = headers.iter().take(self.max_headers);
        let shown = Json::object(shown.map(|(name, value)| (name, self.value(name, value).into())));
        match headers.iter().skip(self.max_headers).count() {
            0 => shown,
            omitted => shown.with("<truncated>", format!("{omitted} header(s) omitted")),
        }
    }

    fn value(&self, name: &str, value: &str) -> String {
        let name = name.to_lowercase();
        let joined = name.replace(['-', '_'], "");
        // Joined, "Partition-Key" would hold "nkey".
        if name.contains("nkey") || SECRET_WORDS.iter().any(|word| joined.contains(word)) {
            return "<redacted>".into();
        }
        match value
            .as_bytes()
            .split_at_checked(self.max_header_value_bytes)
        {
            Some((start, [_, ..])) => format!("{}<truncated>", String::from_utf8_lossy(start)),
            _ => value.to_owned(),
        }
    }

    pub fn payload(&self, payload: &Payload) -> Json {
        let facts = json_object! {
            "redacted": !self.include_payload,
            "bytes": payload.len(),
            "sha256": payload.sha256().to_string(),
        };
        match payload.text() {
            _ if !self.include_payload => facts,
            Some(text) => facts.with("encoding", "utf-8").with("data", text),
            None => facts
                .with("encoding", "base64")
                .with("data", BASE64_STANDARD.encode(payload.bytes())),
        }
    }
}

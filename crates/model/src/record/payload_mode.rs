//! How a body of any kind becomes a JSON value.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;

use super::{ErrorType, Payload, PayloadFormat, Rejection};
use crate::json::{self, Json, JsonWriter, Style, WriteJson};

crate::choice! {
    pub enum PayloadMode {
        JsonOrEnvelope = "json_or_envelope",
        JsonOnly = "json_only",
        TextEnvelope = "text_envelope",
        BytesEnvelope = "bytes_envelope",
    }
}

impl PayloadMode {
    pub fn apply(self, payload: &Payload) -> Result<StoredPayload<'_>, Rejection> {
        let refuse = |problem: String| {
            let reason = format!("payload_mode is {self}, but the payload is {problem}");
            Err(Rejection::new(ErrorType::Serialization, reason))
        };
        let format = match self {
            Self::JsonOrEnvelope if payload.is_padded_scalar() => PayloadFormat::Text,
            Self::JsonOrEnvelope => payload.format(),
            Self::JsonOnly if payload.format() == PayloadFormat::Json => PayloadFormat::Json,
            Self::JsonOnly => {
                let cause = json::validate(payload.bytes()).err();
                return refuse(format!(
                    "not JSON{}",
                    cause.map(|c| format!(": {c}")).unwrap_or_default()
                ));
            }
            Self::TextEnvelope if payload.text().is_some() => PayloadFormat::Text,
            Self::TextEnvelope => return refuse("not UTF-8".into()),
            Self::BytesEnvelope => PayloadFormat::Bytes,
        };
        Ok(StoredPayload { payload, format })
    }
}

/// Writes as the publisher's own JSON, or as the `_nats_sinks` wrapper around text or base64.
#[derive(Clone, Copy, Debug)]
pub struct StoredPayload<'a> {
    payload: &'a Payload,
    format: PayloadFormat,
}

impl<'a> StoredPayload<'a> {
    /// Wrapped so that no string of the JSON holds a NUL: as text if that will do, or as base64.
    pub fn wrapped_without_nul(payload: &'a Payload) -> Self {
        let format = if payload.text().is_some_and(|text| !text.contains('\0')) {
            PayloadFormat::Text
        } else {
            PayloadFormat::Bytes
        };
        Self { payload, format }
    }

    /// The form under a custody hash.
    pub(super) fn canonical(&self) -> String {
        let text = self.to_json(Style::CANONICAL);
        // An encryption envelope escapes more of its key id than the canonical form does.
        let tree = text
            .contains('\\')
            .then(|| Json::parse(text.as_bytes()).ok());
        tree.flatten()
            .map_or(text, |tree| tree.to_json(Style::CANONICAL))
    }

    /// As a whole body. The publisher's JSON is not copied.
    pub fn to_bytes(&self) -> Bytes {
        if self.is_wrapped() {
            self.to_json(Style::CANONICAL).into()
        } else {
            self.payload.bytes().clone()
        }
    }

    pub fn format(&self) -> PayloadFormat {
        self.format
    }

    pub fn is_wrapped(&self) -> bool {
        self.format != PayloadFormat::Json
    }

    /// The note of the white space that the payload loses in a document that `writer` writes.
    pub fn white_space_note(&self, writer: &JsonWriter<'_>) -> Option<String> {
        if self.is_wrapped() || writer.keeps_white_space(self.payload.bytes()) {
            return None;
        }
        writer.white_space_note(self.payload.text()?)
    }

    /// The `payload_info` block.
    pub fn info(&self) -> impl WriteJson + '_ {
        PayloadInfo(self)
    }

    fn write_wrapper(&self, writer: &mut JsonWriter<'_>, encoding: &str, content: &str) {
        writer.object(|wrapper| {
            wrapper.key("_nats_sinks").object(|about| {
                about.field("payload_encoding", encoding);
                about.field("payload_envelope_version", 1);
                about.field("payload_format", self.format.as_str());
                about.field("sha256", self.payload.sha256());
                about.field("size_bytes", self.payload.len());
            });
            wrapper.field("payload", content);
        });
    }
}

impl WriteJson for StoredPayload<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        match (self.format, self.payload.text()) {
            (PayloadFormat::Json, Some(text)) => writer.publisher_json(text),
            (PayloadFormat::Text, Some(text)) => self.write_wrapper(writer, "utf-8", text),
            _ => self.write_wrapper(
                writer,
                "base64",
                &BASE64_STANDARD.encode(self.payload.bytes()),
            ),
        }
    }
}

struct PayloadInfo<'a>(&'a StoredPayload<'a>);

impl WriteJson for PayloadInfo<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.object(|info| {
            info.field("original_format", self.0.format.as_str());
            info.field("sha256", self.0.payload.sha256());
            info.field("size_bytes", self.0.payload.len());
            if let Some(note) = self.0.white_space_note(info) {
                info.field("white_space", note);
            }
            info.field("wrapped", self.0.is_wrapped());
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(mode: PayloadMode, body: &'static [u8]) -> Result<Json, Rejection> {
        let text = mode.apply(&body.into())?.to_json(Style::CANONICAL);
        Ok(Json::parse(text.as_bytes()).unwrap())
    }

    #[test]
    fn the_default_mode_stores_anything() {
        let content = |body| stored(PayloadMode::JsonOrEnvelope, body).unwrap();
        assert_eq!(
            content(br#"{"z":0.10,"a":1e400}"#).to_string(),
            r#"{"z":0.10,"a":1e400}"#
        );
        assert_eq!(
            content(br#"{"a":1,"a":2}"#).get("payload"),
            Some(&r#"{"a":1,"a":2}"#.into())
        );
        let protobuf = content(b"\n\n4155551234");
        assert_eq!(protobuf.get("payload"), Some(&"\n\n4155551234".into()));
        assert_eq!(content(b"{\"a\":1}\n").get("a"), Some(&1.into()));
        assert_eq!(content(b"").get("payload"), Some(&"".into()));
        assert_eq!(content(b"\xff\0").get("payload"), Some(&"/wA=".into()));
    }

    #[test]
    fn a_strict_mode_says_why_without_quoting_the_payload() {
        let refusal = stored(PayloadMode::JsonOnly, b"[1, secret]").unwrap_err();
        assert_eq!(refusal.error_type, ErrorType::Serialization);
        assert_eq!(
            refusal.reason.as_str(),
            "payload_mode is json_only, but the payload is not JSON: expected value at byte 4"
        );
        assert!(stored(PayloadMode::TextEnvelope, b"\xff").is_err());
    }
}

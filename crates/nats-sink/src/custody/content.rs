//! A payload as a destination gives it back, and the digests by which it is compared.

use std::fmt;

use nats_sink_model::encryption::{Envelope, decode_base64};
use nats_sink_model::json::{Json, JsonWriter, Style, WriteJson};
use nats_sink_model::record::{Payload, PayloadFormat, PayloadMode, Sha256};
use serde::{Deserialize, Serialize};

/// A SHA-256, which is lower-case hex as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Sha256::of(bytes).into()
    }

    pub fn of_canonical(value: &impl WriteJson) -> Self {
        Self::of(value.to_json(Style::CANONICAL).as_bytes())
    }

    pub fn parse(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text).ok().map(Self)
    }
}

impl From<Sha256> for Digest {
    fn from(digest: Sha256) -> Self {
        Self(digest.0)
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not 64 hex digits")
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Sha256(self.0).fmt(formatter)
    }
}

/// How much of the bytes that a sink was given its destination has kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fidelity {
    Exact,
    /// Every JSON token, but perhaps not the white space between them.
    Tokens,
    /// The text is canonical JSON, so nats-sinks may have rewritten it.
    Canonical,
    /// The column's type rewrites JSON.
    Normalised,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Content {
    pub fidelity: Fidelity,
    pub exact: Digest,
    pub compact: Digest,
    pub canonical: Digest,
    /// The digest of an envelope's plaintext, if the envelope states it or has been decrypted.
    pub plaintext: Option<Digest>,
    /// The size of an envelope's plaintext.
    pub sealed_bytes: Option<u32>,
}

impl Content {
    /// True for what stands in a record whose body a headers-only consumer left out.
    pub fn is_of_nothing(&self) -> bool {
        self.sealed_bytes == Some(0) || self.exact == Digest::of(b"")
    }

    /// True if this is what storing `sent` in clear could have left.
    pub fn is_copy_of(&self, sent: &Self) -> bool {
        match self.fidelity {
            Fidelity::Exact => self.exact == sent.exact,
            Fidelity::Tokens => self.compact == sent.compact,
            Fidelity::Canonical | Fidelity::Normalised => self.canonical == sent.canonical,
        }
    }
}

pub(super) struct Body {
    pub payload: Payload,
    /// What `payload_hash` covers.
    pub canonical: String,
    pub content: Content,
}

impl Body {
    pub fn exact(payload: Payload) -> Self {
        Self::new(payload, Fidelity::Exact)
    }

    pub fn new(payload: Payload, mut fidelity: Fidelity) -> Self {
        let tree = Json::parse(payload.bytes()).ok();
        let canonical = match &tree {
            Some(tree) => tree.to_json(Style::CANONICAL),
            None => (PayloadMode::JsonOrEnvelope.apply(&payload))
                .map(|wrapped| wrapped.to_json(Style::CANONICAL))
                .unwrap_or_default(),
        };
        let exact = payload.sha256().into();
        let compact = tree.as_ref().and_then(|_| compact_json(payload.bytes()));
        let compact = compact.unwrap_or(exact);
        let canonical_digest = Digest::of(canonical.as_bytes());
        let is_escaped_canonical = |tree: &Json| {
            canonical.bytes().any(|byte| byte >= 0x7f)
                && compact == Digest::of(tree.to_json(Style::CANONICAL_ASCII).as_bytes())
        };
        if fidelity == Fidelity::Tokens
            && (compact == canonical_digest || tree.as_ref().is_some_and(is_escaped_canonical))
        {
            fidelity = Fidelity::Canonical;
        }
        let sealed = tree.filter(|tree| tree.get(ENVELOPE_KEY).is_some());
        let envelope = sealed.and_then(|tree| Envelope::from_tree(&tree).ok());
        let content = Content {
            fidelity,
            exact,
            compact,
            canonical: canonical_digest,
            plaintext: (envelope.as_ref()).and_then(|it| Some(it.plaintext_sha256?.into())),
            sealed_bytes: envelope.and_then(|it| it.plaintext_size_bytes.try_into().ok()),
        };
        Self {
            payload,
            canonical,
            content,
        }
    }

    /// From the wrapper around text or bytes. `None` unless it is just as a sink would write it.
    pub fn unwrapped(wrapper: &[u8]) -> Option<Self> {
        let wrapper = Json::parse(wrapper).ok()?;
        let format = wrapper.get(WRAPPER_KEY)?.get("payload_format")?.as_str()?;
        let text = wrapper.get("payload")?.as_str()?;
        let (mode, bytes) = match format {
            "text" => (PayloadMode::TextEnvelope, text.into()),
            _ => (PayloadMode::BytesEnvelope, decode_base64(text)?),
        };
        let payload = Payload::from(bytes);
        let rewrapped = mode.apply(&payload).ok()?.to_json(Style::CANONICAL);
        (rewrapped == wrapper.to_json(Style::CANONICAL)).then(|| Self::exact(payload))
    }
}

pub(super) const ENVELOPE_KEY: &str = "_nats_sinks_encryption";
pub(super) const WRAPPER_KEY: &str = "_nats_sinks";

/// The digest of a JSON payload without the white space between its tokens, if it has any.
pub(super) fn compact_digest(payload: &Payload) -> Option<Digest> {
    (payload.format() == PayloadFormat::Json).then(|| compact_json(payload.bytes()))?
}

fn compact_json(json: &[u8]) -> Option<Digest> {
    let (mut kept, mut start) = (Vec::new(), 0);
    let (mut in_text, mut is_escaped) = (false, false);
    for (at, byte) in json.iter().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_text = !in_text,
            b' ' | b'\t' | b'\r' | b'\n' if !in_text => {
                kept.extend_from_slice(&json[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    (start > 0).then(|| {
        kept.extend_from_slice(&json[start..]);
        Digest::of(&kept)
    })
}

/// The parts of a record that every delivery of its message shares, in key order.
pub(super) const CONTEXT: [&str; 6] = [
    "classification",
    "headers",
    "labels",
    "mission_metadata",
    "priority",
    "security_labels",
];

pub(super) fn context_digest(values: [&dyn WriteJson; CONTEXT.len()]) -> Digest {
    let mut text = String::new();
    JsonWriter::new(&mut text, Style::CANONICAL).object(|context| {
        for (key, value) in CONTEXT.into_iter().zip(values) {
            context.field(key, value);
        }
    });
    Digest::of(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_copy(stored: &'static str, fidelity: Fidelity, sent: &'static str) -> bool {
        let stored = Body::new(stored.into(), fidelity).content;
        stored.is_copy_of(&Body::exact(sent.into()).content)
    }

    #[test]
    fn only_white_space_between_tokens_may_differ() {
        let sent = "{\"b\": \"x \\\" y\\\\\",\n \"a\": 1.10}";
        let differs = |stored| !is_copy(stored, Fidelity::Tokens, sent);
        assert!(!differs(r#"{"b":"x \" y\\","a":1.10}"#));
        assert!(differs(r#"{"b":"x \"y\\","a":1.10}"#));
        assert!(differs(r#"{"b":"x \" y\\","a":1.100000000000000000001}"#));
        assert!(!is_copy("[1, 2]", Fidelity::Exact, "[1,2]"));
    }

    #[test]
    fn the_canonical_forms_of_nats_sinks_are_copies() {
        let sent = r#"{"b": 1E3, "a": "é"}"#;
        for stored in [r#"{"a":"é","b":1000.0}"#, r#"{"a":"\u00e9","b":1000.0}"#] {
            assert!(is_copy(stored, Fidelity::Tokens, sent));
        }
    }
}

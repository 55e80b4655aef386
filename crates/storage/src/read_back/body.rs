//! A payload as a destination gives it back, and the digests by which it is compared.

use std::borrow::Cow;

use nats_sink_model::encryption::{Envelope, decode_base64};
use nats_sink_model::json::{Json, Style, WriteJson, compact};
use nats_sink_model::record::{Payload, PayloadFormat, PayloadMode, Sha256};

pub const WRAPPER_KEY: &str = "_nats_sinks";

/// How much of the bytes that a sink was given its destination has kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fidelity {
    Exact,
    /// Every JSON token, but perhaps not the white space between them.
    Tokens,
    /// The text is canonical JSON, so nats-sinks may have rewritten it.
    Canonical,
    /// The column's type rewrites JSON.
    Normalised,
}

#[derive(Clone, Copy, Debug)]
pub struct DigestsByFidelity {
    pub fidelity: Fidelity,
    pub exact: Sha256,
    pub compact: Sha256,
    pub canonical: Sha256,
    /// The digest of an envelope's plaintext, if the envelope states it or has been decrypted.
    pub plaintext: Option<Sha256>,
    /// The size of an envelope's plaintext.
    pub sealed_bytes: Option<u32>,
}

impl DigestsByFidelity {
    /// True for what stands in a record whose body a headers-only consumer left out.
    pub fn is_of_nothing(&self) -> bool {
        self.sealed_bytes == Some(0) || self.exact == Sha256::of(b"")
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

pub struct Body {
    pub payload: Payload,
    /// What `payload_hash` covers.
    pub canonical: String,
    pub digests: DigestsByFidelity,
}

impl Body {
    pub fn exact(payload: Payload) -> Self {
        Self::new(payload, Fidelity::Exact)
    }

    pub fn new(payload: Payload, mut fidelity: Fidelity) -> Self {
        let tree = Json::parse(payload.bytes()).ok();
        let canonical = match &tree {
            Some(tree) => tree.to_json(Style::CANONICAL),
            None => PayloadMode::JsonOrEnvelope
                .apply(&payload)
                .map(|wrapped| wrapped.to_json(Style::CANONICAL))
                .unwrap_or_default(),
        };
        let exact = payload.sha256();
        let compact = compact_digest(&payload).unwrap_or(exact);
        let canonical_digest = Sha256::of(canonical.as_bytes());
        let is_escaped_canonical = |tree: &Json| {
            canonical.bytes().any(|byte| byte >= 0x7f)
                && compact == Sha256::of(tree.to_json(Style::CANONICAL_ASCII).as_bytes())
        };
        if fidelity == Fidelity::Tokens
            && (compact == canonical_digest || tree.as_ref().is_some_and(is_escaped_canonical))
        {
            fidelity = Fidelity::Canonical;
        }
        let claimed = tree.filter(Envelope::is_claimed_by);
        let envelope = claimed.and_then(|tree| Envelope::from_tree(&tree).ok());
        let digests = DigestsByFidelity {
            fidelity,
            exact,
            compact,
            canonical: canonical_digest,
            plaintext: envelope.as_ref().and_then(|it| it.plaintext_sha256),
            sealed_bytes: envelope.and_then(|it| it.plaintext_size_bytes.try_into().ok()),
        };
        Self {
            payload,
            canonical,
            digests,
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

/// The digest of a JSON payload without the white space between its tokens, if it has any.
pub fn compact_digest(payload: &Payload) -> Option<Sha256> {
    let is_json = payload.format() == PayloadFormat::Json;
    match compact(payload.text().filter(|_| is_json)?) {
        Cow::Owned(tokens) => Some(Sha256::of(tokens.as_bytes())),
        Cow::Borrowed(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_copy(stored: &'static str, fidelity: Fidelity, sent: &'static str) -> bool {
        let stored = Body::new(stored.into(), fidelity).digests;
        stored.is_copy_of(&Body::exact(sent.into()).digests)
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

//! The JSON that stands in for an encrypted payload.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::config::{Algorithm, Suite};
use super::decode_base64;
use crate::config::{Reader, Setting};
use crate::json::{Json, JsonWriter, WriteJson};
use crate::record::{Reason, Sha256};

pub const ENVELOPE_KEY: &str = "_nats_sinks_encryption";
const DIGEST_KEY: &str = "plaintext_sha256";
const SCHEMA: &str = "nats_sinks.encrypted_payload.v1";

/// A well-formed envelope. Only [`Keyring::open`](super::Keyring::open) shows that it is genuine.
#[derive(Clone, Debug)]
pub struct Envelope {
    pub key_id: String,
    /// Only nats-sinks and 0.1.0 state it, for a short plaintext can be guessed from it.
    pub plaintext_sha256: Option<Sha256>,
    pub plaintext_size_bytes: usize,
    pub(super) suite: Suite,
    pub(super) nonce: Vec<u8>,
    /// With the tag at its end.
    pub(super) ciphertext: Vec<u8>,
}

impl Envelope {
    pub fn parse(text: &[u8]) -> Result<Self, Reason> {
        let json = Json::parse(text)
            .map_err(|error| format!("not an encryption envelope, because not JSON: {error}"))?;
        Self::from_tree(&json)
    }

    /// True if it names the schema of envelopes. A publisher's own JSON may have only their key.
    pub fn is_claimed_by(json: &Json) -> bool {
        json.at(&[ENVELOPE_KEY, "schema"]).and_then(Json::as_str) == Some(SCHEMA)
    }

    /// From the object that has the `_nats_sinks_encryption` key.
    pub fn from_tree(json: &Json) -> Result<Self, Reason> {
        let body = json
            .get(ENVELOPE_KEY)
            .ok_or_else(|| format!("not an encryption envelope: it has no {ENVELOPE_KEY}"))?;
        let size = |value: &Json| usize::try_from(value.as_i64()?).ok();
        let bytes = |value: &Json| decode_base64(value.as_str()?);
        let is = |wanted: Json| move |value: &Json| (*value == wanted).then_some(());
        field(body, "schema", is(SCHEMA.into()))?;
        field(body, "version", is(1.into()))?;
        field(body, "ciphertext_encoding", is("base64".into()))?;
        let nonce = field(body, "nonce", bytes)?;
        field(body, "nonce_size_bytes", is(nonce.len().into()))?;
        let digest = |value: &Json| Sha256::parse(value.as_str()?);
        let stated = body
            .get(DIGEST_KEY)
            .map(|_| field(body, DIGEST_KEY, digest));
        Ok(Self {
            key_id: field(body, "key_id", |value| Some(value.as_str()?.to_owned()))?,
            plaintext_sha256: stated.transpose()?,
            plaintext_size_bytes: field(body, "plaintext_size_bytes", size)?,
            suite: Suite {
                algorithm: field(body, "algorithm", |value| {
                    Algorithm::read(value, &mut Reader::default())
                })?,
                nonce_bytes: nonce.len(),
                tag_bytes: field(body, "tag_length", size)?,
            },
            nonce,
            ciphertext: field(body, "ciphertext", bytes)?,
        })
    }
}

fn field<T>(body: &Json, name: &str, read: impl Fn(&Json) -> Option<T>) -> Result<T, Reason> {
    let value = body.get(name).and_then(read);
    value.ok_or_else(|| format!("the encryption envelope's {name} is missing or invalid").into())
}

impl WriteJson for Envelope {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.object(|root| {
            root.key(ENVELOPE_KEY).object(|body| {
                body.field("algorithm", self.suite.algorithm.as_str());
                body.field("ciphertext", BASE64_STANDARD.encode(&self.ciphertext));
                body.field("ciphertext_encoding", "base64");
                body.field("key_id", &self.key_id);
                body.field("nonce", BASE64_STANDARD.encode(&self.nonce));
                body.field("nonce_size_bytes", self.suite.nonce_bytes);
                if let Some(digest) = self.plaintext_sha256 {
                    body.field(DIGEST_KEY, digest);
                }
                body.field("plaintext_size_bytes", self.plaintext_size_bytes);
                body.field("schema", SCHEMA);
                body.field("tag_length", self.suite.tag_bytes);
                body.field("version", 1);
            });
        });
    }
}

//! A message body, with what has been learnt about it cached.

use std::fmt;
use std::sync::OnceLock;

use aws_lc_rs::digest;
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::json::{JsonWriter, Outline, WriteJson};

/// Prints as lower-case hex.
#[derive(Clone, Copy, PartialEq, Eq, Hash, derive_more::Debug)]
#[debug("{self}")]
pub struct Sha256(pub [u8; 32]);

impl Sha256 {
    pub fn of(bytes: &[u8]) -> Self {
        let mut value = [0; 32];
        value.copy_from_slice(digest::digest(&digest::SHA256, bytes).as_ref());
        Self(value)
    }

    pub fn parse(digits: &str) -> Option<Self> {
        hex::FromHex::from_hex(digits).ok().map(Self)
    }

    fn with_hex<T>(&self, then: impl FnOnce(&str) -> T) -> T {
        let mut digits = [0; 64];
        let _ = hex::encode_to_slice(self.0, &mut digits);
        then(std::str::from_utf8(&digits).unwrap_or_default())
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_hex(|digits| formatter.pad(digits))
    }
}

impl Serialize for Sha256 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_hex(|digits| serializer.serialize_str(digits))
    }
}

impl<'de> Deserialize<'de> for Sha256 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let digits = String::deserialize(deserializer)?;
        Self::parse(&digits).ok_or_else(|| de::Error::custom("not 64 hex digits"))
    }
}

impl WriteJson for Sha256 {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        self.with_hex(|digits| digits.write_json(writer));
    }
}

crate::choice! {
    pub enum PayloadFormat { Json = "json", Text = "text", Bytes = "bytes" }
}

#[derive(Clone, Default, derive_more::Debug)]
#[debug("Payload({} bytes)", bytes.len())]
pub struct Payload {
    bytes: Bytes,
    sha256: OnceLock<Sha256>,
    form: OnceLock<Form>,
}

#[derive(Clone)]
enum Form {
    Json(Outline),
    Text,
    Bytes,
}

impl Payload {
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn text(&self) -> Option<&str> {
        std::str::from_utf8(&self.bytes).ok()
    }

    pub fn sha256(&self) -> Sha256 {
        *self.sha256.get_or_init(|| Sha256::of(&self.bytes))
    }

    /// The narrowest format that it fits.
    pub fn format(&self) -> PayloadFormat {
        match self.form() {
            Form::Json(_) => PayloadFormat::Json,
            Form::Text => PayloadFormat::Text,
            Form::Bytes => PayloadFormat::Bytes,
        }
    }

    /// `None` unless it is strict JSON.
    pub fn outline(&self) -> Option<&Outline> {
        match self.form() {
            Form::Json(outline) => Some(outline),
            Form::Text | Form::Bytes => None,
        }
    }

    /// Its text, if it is strict JSON.
    pub fn json(&self) -> Option<&str> {
        self.outline().and_then(|_| self.text())
    }

    fn form(&self) -> &Form {
        self.form.get_or_init(|| match self.text() {
            Some(text) => Outline::of(text).map_or(Form::Text, Form::Json),
            None => Form::Bytes,
        })
    }

    /// True for a lone JSON number, string or literal with white space around it. That may well be
    /// no JSON at all: Protobuf writes a text of ten digits as two line breaks and the digits.
    pub fn is_padded_scalar(&self) -> bool {
        let trimmed = self.bytes.trim_ascii();
        trimmed.len() < self.len()
            && !matches!(trimmed.first(), Some(b'{' | b'['))
            && self.format() == PayloadFormat::Json
    }
}

impl<T: Into<Bytes>> From<T> for Payload {
    fn from(bytes: T) -> Self {
        Self {
            bytes: bytes.into(),
            ..Self::default()
        }
    }
}

//! One entry of a sink's `fields`.

use std::num::NonZeroUsize;
use std::str::FromStr;

use nats_sink_model::config::HeaderName;
use nats_sink_model::config::setting::{First, Shape, spelt_as_text};
use nats_sink_model::{section, text};

use super::{FieldType, JsonPath};

section! {
    /// A column that is filled from each message.
    pub struct FieldConfig {
        /// The column's name.
        name: FieldName,
        /// Where the value is: a path in the payload such as `$.total.amount` or `$.items[0]`,
        /// `header:NAME`, or `subject:N` for a token of the subject, counted from 1.
        from: FieldSource,
        /// `text`, `integer`, `float`, `decimal(p,s)`, `boolean`, `timestamp`, `date` or `json`.
        r#type: FieldType,
        /// Whether a message is refused when the value is missing or null.
        required: bool = false,
        /// Must be true for a value from a payload that `encryption` encrypts. It is then read
        /// from the plaintext, and stored unencrypted.
        in_clear: bool = false,
    }
}

impl FieldConfig {
    pub fn reads_payload(&self) -> bool {
        matches!(self.from, FieldSource::Payload(_))
    }
}

text! {
    /// A name that every database takes.
    pub struct FieldName = |text| Shape::new(First::LetterOrUnderscore, "_", 63).check(text)
}

#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum FieldSource {
    Payload(JsonPath),
    #[display("header:{_0}")]
    Header(HeaderName),
    #[display("subject:{_0}")]
    SubjectToken(NonZeroUsize),
}

impl FromStr for FieldSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let source = if let Some(name) = text.strip_prefix("header:") {
            HeaderName::new(name).ok().map(Self::Header)
        } else if let Some(position) = text.strip_prefix("subject:") {
            position.trim().parse().ok().map(Self::SubjectToken)
        } else {
            JsonPath::parse(text).map(Self::Payload)
        };
        source.ok_or_else(|| {
            "must be a path to one value, such as $.total.amount, $.items[0] or $['a b']; or \
             header:NAME; or subject:N, with N from 1"
                .into()
        })
    }
}

spelt_as_text!(FieldSource, str::parse);
spelt_as_text!(FieldType, str::parse);

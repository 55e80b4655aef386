//! From what a message holds to a typed value: exactly or not at all, unless the field says how
//! to round.

use std::borrow::Cow;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use nats_sink_model::json::{self, Style, WriteJson};
use nats_sink_model::record::{Payload, PayloadMode, Timestamp};

use super::digits::Digits;
use super::time::TimeRules;
use super::{Decimal, DeclaredType, FieldType, Uuid, Value};

/// What is wrong with a value, in words that follow "the value" and never quote it.
pub type Misfit = &'static str;

/// A type, and the settings of a field that bear on reading it.
#[derive(Clone, Copy)]
pub(super) struct Conversion<'a> {
    pub to: DeclaredType,
    pub rounds: bool,
    pub times: TimeRules<'a>,
    /// The JSON may be such as the strict reader refuses.
    pub is_odd: bool,
}

impl Conversion<'_> {
    pub fn to(to: DeclaredType) -> Self {
        Self {
            to,
            rounds: false,
            times: TimeRules::default(),
            is_odd: false,
        }
    }

    /// Reads one valid JSON value. Text may spell a number, and a number may be kept as text.
    pub fn read_json(self, json: &str) -> Result<Value, Misfit> {
        match json {
            _ if !self.to.is_list => self.item_of_json(json),
            "null" | "\"\"" => Ok(Value::Null),
            _ if json.starts_with('[') => {
                let items = json::items(json).map(|item| self.item_of_json(item));
                items.collect::<Result<_, _>>().map(Value::List)
            }
            _ => Err("is not a list"),
        }
    }

    /// Reads plain text, such as a header's value. A list is spelt as JSON.
    pub fn read_text(self, text: &str) -> Result<Value, Misfit> {
        if !self.to.is_list {
            self.item_of_text(text)
        } else if text.is_empty() {
            Ok(Value::Null)
        } else {
            json::validate(text.as_bytes()).or(Err("is not a list in JSON"))?;
            self.read_json(text.trim_ascii())
        }
    }

    /// A line break after a number or a time, as `echo` leaves one, is no part of the value.
    pub fn read_body(self, body: &Payload) -> Result<Value, Misfit> {
        let text = || body.text().ok_or("is not UTF-8; bytes keeps it");
        match (self.to.kind, self.to.is_list) {
            (FieldType::Bytes, false) => Ok(Value::Bytes(body.bytes().to_vec())),
            (FieldType::Text, false) => self.read_text(text()?),
            _ => self.read_text(text()?.trim_ascii()),
        }
    }

    pub fn read_instant(self, time: Timestamp) -> Result<Value, Misfit> {
        match self.to.kind {
            FieldType::Timestamp => Ok(Value::Timestamp(time)),
            FieldType::Date => self.times.day_of(time).map(Value::Date),
            _ => self.read_text(&time.to_string()),
        }
    }

    pub fn read_count(self, count: u64) -> Result<Value, Misfit> {
        match i64::try_from(count) {
            Ok(count) if self.to == DeclaredType::from(FieldType::Integer) => Ok(count.into()),
            _ => self.read_text(&count.to_string()),
        }
    }

    fn item_of_json(self, json: &str) -> Result<Value, Misfit> {
        match (json.as_bytes().first(), self.to.kind) {
            (Some(b'n'), _) => Ok(Value::Null),
            (_, FieldType::Json) if self.is_odd => Ok(Value::Json(strict(json))),
            (_, FieldType::Json) => Ok(Value::Json(json.to_owned())),
            (Some(b'{'), _) => Err("is an object"),
            (Some(b'['), _) => Err("is a list"),
            (Some(b'"'), _) => self.item_of_text(&unquoted(json)?),
            // `true` and `1234` would pass for base64.
            (_, FieldType::Bytes | FieldType::Uuid) => Err("is not text"),
            (_, FieldType::Timestamp | FieldType::Date) => {
                self.times.check_number(json)?;
                self.item_of_text(json)
            }
            _ => self.item_of_text(json),
        }
    }

    fn item_of_text(self, text: &str) -> Result<Value, Misfit> {
        match self.to.kind {
            FieldType::Text => Ok(text.into()),
            FieldType::Bytes => base64(text).map(Value::Bytes),
            FieldType::Json => match json::validate(text.as_bytes()) {
                Ok(()) => Ok(Value::Json(text.to_owned())),
                Err(_) => Err("is not valid JSON"),
            },
            _ if text.is_empty() => Ok(Value::Null),
            FieldType::Integer => self.integer(text).map(Value::Integer),
            FieldType::Float => self.float(text).map(Value::Float),
            FieldType::Decimal { precision, scale } => self.decimal(text, precision, scale),
            FieldType::Boolean => boolean(text).map(Value::Boolean),
            FieldType::Timestamp => self.times.timestamp(text).map(Value::Timestamp),
            FieldType::Date => self.times.date(text).map(Value::Date),
            FieldType::Uuid => Uuid::try_parse(text)
                .map(Value::Uuid)
                .or(Err("is not a UUID")),
        }
    }

    fn integer(self, text: &str) -> Result<i64, Misfit> {
        text.parse().or_else(|_| match number(text)? {
            digits if digits.decimals() > 0 && !self.rounds => {
                Err("is not a whole number; \"round\": true rounds it")
            }
            digits => digits
                .rounded(0)
                .and_then(|wide| wide.try_into().ok())
                .ok_or("does not fit in 64 bits"),
        })
    }

    fn float(self, text: &str) -> Result<f64, Misfit> {
        if is_short_decimal(text)
            && let Ok(float) = text.parse()
        {
            return Ok(float);
        }
        let digits = number(text)?;
        match text.parse::<f64>() {
            Ok(float) if !float.is_finite() => Err("is too large for a float"),
            Ok(float) if self.rounds || digits.survive_in(float) => Ok(float),
            _ => Err("would be rounded; a decimal or text keeps every digit"),
        }
    }

    fn decimal(self, text: &str, precision: u8, scale: u8) -> Result<Value, Misfit> {
        let digits = number(text)?;
        if digits.decimals() > scale.into() && !self.rounds {
            return Err("has too many digits after the point; \"round\": true rounds it");
        }
        let limit = 10_u128.checked_pow(precision.into());
        let fits = |unscaled: &i128| limit.is_none_or(|limit| unscaled.unsigned_abs() < limit);
        let unscaled = digits.rounded(scale).filter(fits);
        let unscaled = unscaled.ok_or("has too many digits before the point")?;
        Ok(Value::Decimal(Decimal { unscaled, scale }))
    }
}

impl FieldType {
    /// Reads one valid JSON value, as a field with no other setting does.
    pub fn read_json(self, json: &str) -> Result<Value, Misfit> {
        Conversion::to(self.into()).read_json(json)
    }

    /// The same for plain text. Bytes are spelt in base64.
    pub fn read_text(self, text: &str) -> Result<Value, Misfit> {
        Conversion::to(self.into()).read_text(text)
    }

    /// A value of this type again, after a store has given it back in a type of its own. A list
    /// stays as it is.
    pub fn restore(self, stored: Value) -> Value {
        match (self, stored) {
            (Self::Boolean, Value::Integer(number)) => Value::Boolean(number != 0),
            (Self::Text, same @ Value::Text(_))
            | (Self::Integer, same @ Value::Integer(_))
            | (Self::Uuid, same @ Value::Uuid(_))
            | (Self::Bytes, same @ Value::Bytes(_))
            | (_, same @ Value::List(_)) => same,
            (_, stored) => reread(self.into(), stored),
        }
    }
}

impl DeclaredType {
    /// As [`FieldType::restore`]. A list may come as a list, or as its JSON.
    pub fn restore(self, stored: Value) -> Value {
        match stored {
            _ if !self.is_list => self.kind.restore(stored),
            Value::List(items) => {
                let restore = |item| self.kind.restore(item);
                Value::List(items.into_iter().map(restore).collect())
            }
            _ => reread(self, stored),
        }
    }
}

/// What does not read exactly stays as it is, so that it equals no value of the type.
fn reread(to: DeclaredType, stored: Value) -> Value {
    let mut conversion = Conversion::to(to);
    conversion.times.must_be_exact = true;
    match stored.to_text().map(|text| conversion.read_text(&text)) {
        None | Some(Ok(Value::Null) | Err(_)) => stored,
        Some(Ok(restored)) => restored,
    }
}

fn unquoted(json: &str) -> Result<Cow<'_, str>, Misfit> {
    json::unquoted(json).ok_or("has half a surrogate pair, which is no text; json keeps it")
}

/// Readers of a JSON column refuse or misread an odd value, so it is wrapped as such a payload is.
fn strict(json: &str) -> String {
    let value = Payload::from(json.to_owned());
    let stored = PayloadMode::JsonOrEnvelope.apply(&value);
    stored
        .expect("the default mode takes any payload")
        .to_json(Style::CANONICAL)
}

fn number(text: &str) -> Result<Digits, Misfit> {
    Digits::parse(text).ok_or("is not a number")
}

/// True if it has no exponent, and so few digits that a float keeps them whatever they are.
fn is_short_decimal(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let is_digit_or_point = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.');
    unsigned.len() <= f64::DIGITS as usize
        && unsigned.first().is_some_and(u8::is_ascii_digit)
        && unsigned.last().is_some_and(u8::is_ascii_digit)
        && unsigned.iter().all(is_digit_or_point)
}

/// PostgreSQL spells them `t` and `f`.
fn boolean(text: &str) -> Result<bool, Misfit> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    if ["true", "1", "t"].into_iter().any(is) {
        Ok(true)
    } else if ["false", "0", "f"].into_iter().any(is) {
        Ok(false)
    } else {
        Err("is neither true nor false, nor 1 or 0")
    }
}

/// Either alphabet, padded or not, as in Protobuf's JSON.
fn base64(text: &str) -> Result<Vec<u8>, Misfit> {
    const ANY_PADDING: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    static USUAL: GeneralPurpose = GeneralPurpose::new(&STANDARD, ANY_PADDING);
    static FOR_URLS: GeneralPurpose = GeneralPurpose::new(&URL_SAFE, ANY_PADDING);
    let decoded = USUAL.decode(text).or_else(|_| FOR_URLS.decode(text));
    decoded.or(Err("is not base64"))
}

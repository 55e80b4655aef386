//! The types of columns, and their values.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::NaiveDate;
use derive_more::{Display, From};
use nats_sink_model::json::{Style, WriteJson};
use nats_sink_model::record::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
pub use uuid::Uuid;

use crate::table::{Cell, Column};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldType {
    Text,
    /// 64 bits, signed.
    Integer,
    /// IEEE 754 binary64.
    Float,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Boolean,
    /// An instant, to the microsecond.
    Timestamp,
    Date,
    Json,
    Uuid,
    Bytes,
}

impl FieldType {
    /// What an `i128` holds, and the limit of DuckDB and Parquet.
    pub const MAX_PRECISION: u8 = 38;

    const PLAIN: [(&str, Self); 9] = [
        ("text", Self::Text),
        ("integer", Self::Integer),
        ("float", Self::Float),
        ("boolean", Self::Boolean),
        ("timestamp", Self::Timestamp),
        ("date", Self::Date),
        ("json", Self::Json),
        ("uuid", Self::Uuid),
        ("bytes", Self::Bytes),
    ];

    fn decimal(text: &str) -> Option<Self> {
        let sizes = text.strip_prefix("decimal")?.trim_start();
        let (precision, scale) = sizes
            .strip_prefix('(')?
            .strip_suffix(')')?
            .split_once(',')?;
        let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
        ((1..=Self::MAX_PRECISION).contains(&precision) && scale <= precision)
            .then_some(Self::Decimal { precision, scale })
    }
}

impl FromStr for FieldType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let plain = Self::PLAIN.iter().find(|(name, _)| *name == text);
        let found = plain.map(|(_, kind)| *kind).or(Self::decimal(&text));
        found.ok_or_else(|| {
            "must be text, integer, float, boolean, timestamp, date, uuid, bytes, json, or \
             decimal(p,s) with p from 1 to 38 and s from 0 to p"
                .into()
        })
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Decimal { precision, scale } = self {
            return write!(formatter, "decimal({precision},{scale})");
        }
        let plain = Self::PLAIN.iter().find(|(_, kind)| kind == self);
        formatter.write_str(plain.map_or("", |(name, _)| name))
    }
}

/// The `type` of a field: one value of a kind, or a list of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeclaredType {
    pub kind: FieldType,
    pub is_list: bool,
}

impl DeclaredType {
    pub fn list_of(kind: FieldType) -> Self {
        let is_list = true;
        Self { kind, is_list }
    }
}

impl From<FieldType> for DeclaredType {
    fn from(kind: FieldType) -> Self {
        let is_list = false;
        Self { kind, is_list }
    }
}

impl From<&Column> for DeclaredType {
    fn from(column: &Column) -> Self {
        let (kind, is_list) = (column.kind, column.is_list);
        Self { kind, is_list }
    }
}

impl FromStr for DeclaredType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let in_brackets = text.strip_prefix("list").map(str::trim_start);
        let declared = match in_brackets.and_then(|it| it.strip_prefix('(')?.strip_suffix(')')) {
            Some(item) => item.parse::<FieldType>().map(Self::list_of),
            None => text.parse::<FieldType>().map(Self::from),
        };
        declared.map_err(|kinds| format!("{kinds}; or list(T) of one of these"))
    }
}

impl fmt::Display for DeclaredType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_list {
            write!(formatter, "list({})", self.kind)
        } else {
            write!(formatter, "{}", self.kind)
        }
    }
}

impl Serialize for DeclaredType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for DeclaredType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

/// `unscaled` divided by ten to the power of `scale`. Prints with exactly `scale` decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decimal {
    pub unscaled: i128,
    pub scale: u8,
}

impl fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = usize::from(self.scale);
        let digits = format!("{:01$}", self.unscaled.unsigned_abs(), scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.unscaled < 0 { "-" } else { "" };
        let point = if scale > 0 { "." } else { "" };
        write!(formatter, "{sign}{whole}{point}{fraction}")
    }
}

/// Prints as `2026-01-31`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
#[display("{}", self.to_naive())]
pub struct Date {
    /// Days since 1970-01-01.
    pub epoch_days: i32,
}

impl Date {
    pub fn to_naive(self) -> NaiveDate {
        NaiveDate::from_epoch_days(self.epoch_days).unwrap_or_default()
    }
}

/// What a column of each [`FieldType`] holds.
#[derive(Clone, Debug, PartialEq, From)]
pub enum Value {
    /// The message does not mention it. The SQL writer decides what that means, so no driver
    /// is given one.
    Absent,
    Null,
    #[from(String, &str)]
    Text(String),
    #[from]
    Integer(i64),
    /// Always finite.
    Float(f64),
    /// With the scale of its type.
    Decimal(Decimal),
    Boolean(bool),
    Timestamp(Timestamp),
    Date(Date),
    /// The text of a JSON value.
    Json(String),
    Uuid(Uuid),
    Bytes(Vec<u8>),
    /// For a column that `is_list`. Each item is null, or of the column's kind.
    List(Vec<Value>),
}

impl Value {
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Json(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            _ => None,
        }
    }

    /// Roughly the memory that these values take.
    pub fn weight_of(values: &[Self]) -> usize {
        let on_heap = |value: &Self| match value {
            Self::Text(text) | Self::Json(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(items) => Self::weight_of(items),
            _ => 0,
        };
        size_of_val(values) + values.iter().map(on_heap).sum::<usize>()
    }

    /// A spelling that loses nothing. `None` for null.
    pub fn to_text(&self) -> Option<String> {
        Some(match self {
            Self::Absent | Self::Null => return None,
            Self::Text(text) | Self::Json(text) => text.clone(),
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => number.to_string(),
            Self::Decimal(number) => number.to_string(),
            Self::Boolean(truth) => truth.to_string(),
            Self::Timestamp(time) => time.to_string(),
            Self::Date(date) => date.to_string(),
            Self::Uuid(id) => id.to_string(),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
            Self::List(_) => Cell::from(self.clone()).to_json(Style::CANONICAL),
        })
    }
}

/// No value is NaN.
impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Absent | Self::Null => {}
            Self::Text(text) | Self::Json(text) => text.hash(state),
            Self::Integer(number) => number.hash(state),
            // The sum turns -0.0 into the 0.0 that it equals.
            Self::Float(number) => (number + 0.0).to_bits().hash(state),
            Self::Decimal(number) => number.hash(state),
            Self::Boolean(truth) => truth.hash(state),
            Self::Timestamp(time) => time.hash(state),
            Self::Date(date) => date.hash(state),
            Self::Uuid(id) => id.hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
            Self::List(items) => items.hash(state),
        }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

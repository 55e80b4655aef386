//! A value in the type of its column, and back in the type of its field.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use nats_sink_model::json::{self, Style, WriteJson};
use nats_sink_model::record::Timestamp;

use super::{Capacity, Misfit, Padding, lists, spellings};
use crate::sql::StoredColumn;
use crate::table::fields::{Date, Decimal, Digits, FieldType, Uuid, Value};
use crate::table::{Cell, Column};

const MICROS_PER_DAY: i64 = 86_400_000_000;
const OUT_OF_RANGE: Misfit = "a number that is out of range";
const ROUNDED: Misfit = "a number that would be rounded";
const TOO_FINE: Misfit = "a time that is finer than the column keeps";

impl StoredColumn {
    /// The value as the database is to get it. It is borrowed if it is so already.
    pub fn fit<'a>(&self, value: &'a Value) -> Result<Cow<'a, Value>, Misfit> {
        if !self.is_list || *value == Value::Null {
            return self.capacity.fit(value);
        }
        let items = lists::items(value, self.capacity == Capacity::Json);
        let items = items.ok_or("a value that is no list, or has lists in it")?;
        let fit = |item| self.capacity.fit(item).map(Cow::into_owned);
        let items = items.iter().map(fit).collect::<Result<_, _>>()?;
        Ok(Cow::Owned(Value::List(items)))
    }

    /// The one spelling, in the type of `column`, of all values that this column stores alike. It
    /// takes a value that is to be sent, or one that was read.
    pub fn respell(&self, column: &Column, value: Value) -> Value {
        if self.keeps_raw_bytes && column.kind == FieldType::Bytes {
            let as_bytes = Self {
                capacity: Capacity::Bytes {
                    length: None,
                    reads_hex: false,
                },
                keeps_raw_bytes: false,
                ..self.clone()
            };
            return as_bytes.respell(column, value);
        }
        let value = match self.fit(&value) {
            Ok(Cow::Owned(fitted)) => fitted,
            _ => value,
        };
        let restore = |item: &Value| self.capacity.restore(column.kind, item.clone());
        let items = match (&self.capacity, &value) {
            _ if !column.is_list && !self.is_list => None,
            (Capacity::Set(_), Value::Text(text)) => {
                let members = text.split(',').filter(|member| !member.is_empty());
                Some(members.map(Value::from).collect())
            }
            _ => lists::items(&value, column.kind == FieldType::Json),
        };
        match items.map(|items| Value::List(items.iter().map(restore).collect())) {
            Some(list) if column.is_list => list,
            Some(list) => self.capacity.restore(column.kind, list.to_text().into()),
            None => self.capacity.restore(column.kind, value),
        }
    }

    /// False if [`Self::respell`] may give another value for what was read than for what was sent.
    pub fn keeps_spelling(&self) -> bool {
        !matches!(self.capacity, Capacity::Json | Capacity::Other)
    }
}

impl Capacity {
    /// As [`StoredColumn::fit`], for a single value.
    pub fn fit<'a>(&self, value: &'a Value) -> Result<Cow<'a, Value>, Misfit> {
        let changed = match (self, value) {
            (_, Value::Null | Value::Absent)
            | (Self::Json, Value::Json(_))
            | (Self::Boolean, Value::Boolean(_))
            | (Self::Date, Value::Date(_))
            | (Self::Uuid, Value::Uuid(_))
            | (&Self::DOUBLE, Value::Float(_)) => None,
            (Self::Any, Value::List(_)) => Some(Value::Json(text_of(value).into())),
            (Self::Any, _) => None,
            (Self::Text { max_chars, padding }, _) => as_text(value, *max_chars, *padding)?,
            (Self::Integer { min, max }, _) => as_integer(value, *min, *max)?,
            (Self::Decimal { .. }, _) => self.as_decimal(value)?,
            (Self::Timestamp { decimals }, _) => as_timestamp(value, *decimals)?,
            (Self::Bytes { length, reads_hex }, _) => as_bytes(value, *length, *reads_hex)?,
            (Self::Json, _) => Some(Value::Json(as_json(value)?)),
            (Self::Date, _) => Some(as_date(value)?),
            (Self::Float { .. }, _) => Some(self.as_float(value)?),
            (Self::Set(members), Value::List(items)) => {
                let items = Vec::from_iter(items.iter().map(text_of));
                Some(spellings::set(members, items.iter().map(|it| &**it))?.into())
            }
            _ => Some(self.read(&text_of(value))?),
        };
        Ok(changed.map_or(Cow::Borrowed(value), Cow::Owned))
    }

    /// For the types that are made from a value's text alone.
    fn read(&self, text: &str) -> Result<Value, Misfit> {
        Ok(match self {
            Self::Members(members) if !members.iter().any(|member| member == text) => {
                return Err("a value that is not exactly one of the ENUM's members");
            }
            Self::Set(members) => {
                spellings::set(members, text.split(',').filter(|_| !text.is_empty()))?.into()
            }
            Self::Boolean => Value::Boolean(truth(text).ok_or("a value that is no boolean")?),
            Self::Uuid => Value::Uuid(text.parse().or(Err("a value that is no UUID"))?),
            Self::Time { decimals, .. } if is_finer(text, *decimals) => return Err(TOO_FINE),
            Self::Time { has_zone, .. } => spellings::time(text, *has_zone)?.into(),
            Self::Interval => spellings::interval(text)?.into(),
            Self::Address { is_always_v6 } => spellings::address(text, *is_always_v6)?.into(),
            Self::MacAddress => spellings::mac_address(text)?.into(),
            _ => text.into(),
        })
    }

    fn as_decimal(&self, value: &Value) -> Result<Option<Value>, Misfit> {
        let Self::Decimal {
            whole,
            scale,
            digits: most,
        } = *self
        else {
            return Ok(None);
        };
        let exact = match value {
            Value::Integer(number) => Some((i128::from(*number), 0)),
            Value::Decimal(number) => Some((number.unscaled, i64::from(number.scale))),
            _ => None,
        };
        if let Some((unscaled, decimals)) = exact {
            let length = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
            if decimals <= scale && i64::from(length) - decimals <= whole && length as usize <= most
            {
                return Ok(None);
            }
        }
        let (digits, text) = number(value)?;
        let (significant, point) = digits.significant();
        let last = significant.len() as i64 - point;
        if !significant.is_empty() && point > whole {
            return Err(OUT_OF_RANGE);
        } else if !significant.is_empty() && (last > scale || significant.len() > most) {
            return Err(ROUNDED);
        }
        // A column without a scale shows the zeros at the end as they were sent.
        let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
        let spelt = fraction.bytes().take_while(u8::is_ascii_digit).count() as i64;
        let scales = [spelt.min(scale).max(digits.decimals()), digits.decimals()];
        let decimal = scales.into_iter().find_map(|scale| {
            let scale = u8::try_from(scale).ok()?;
            let unscaled = digits.unscaled(scale)?;
            Some(Value::Decimal(Decimal { unscaled, scale }))
        });
        Ok(Some(decimal.unwrap_or_else(|| Value::Text(text.into()))))
    }

    /// A single is given as the double that equals it, because a key is compared as that.
    fn as_float(&self, value: &Value) -> Result<Value, Misfit> {
        let (digits, text) = number(value)?;
        let double = text.parse().ok().filter(|it| digits.survive_in(*it));
        let mut double: f64 = double.ok_or(ROUNDED)?;
        let Self::Float {
            is_single,
            max_decimals,
        } = *self
        else {
            return Ok(Value::Float(double));
        };
        let mut shown = double;
        if is_single {
            let single = f64::from(double as f32);
            shown = shortest_single(single);
            if double != single && double != shown {
                return Err(ROUNDED);
            }
            double = single;
        }
        let decimals = || Digits::parse(&shown.to_string()).map_or(0, |it| it.decimals());
        if max_decimals.is_some_and(|most| decimals() > most) {
            return Err(ROUNDED);
        }
        Ok(Value::Float(double))
    }

    /// From a value that fits, or that was read, to one of this `kind`.
    fn restore(&self, kind: FieldType, value: Value) -> Value {
        use FieldType::{Boolean, Bytes, Date, Json, Text, Timestamp};
        let value = match (self, value) {
            (
                Self::Float {
                    is_single: true, ..
                },
                Value::Float(it),
            ) => Value::Float(shortest_single(it)),
            (Self::Decimal { .. }, Value::Decimal(it)) => without_zeros(it),
            (Self::Json, Value::Json(text)) if !matches!(kind, Text | Json) => {
                let tree = json::Json::parse(text.as_bytes());
                tree.map_or(Value::Json(text), lists::item)
            }
            (_, value) => value,
        };
        match (kind, value) {
            (_, Value::Null) => Value::Null,
            (_, Value::Absent) => Value::Absent,
            (Bytes, same @ Value::Bytes(_)) | (Json, same @ Value::Json(_)) => same,
            (Bytes, Value::Text(text)) => match BASE64_STANDARD.decode(&text) {
                Ok(bytes) => Value::Bytes(bytes),
                Err(_) => Value::Text(text),
            },
            (FieldType::Uuid, Value::Bytes(bytes)) => {
                Uuid::from_slice(&bytes).map_or(Value::Bytes(bytes), Value::Uuid)
            }
            (Text | Json, Value::Bytes(bytes)) => kind.restore(self.spell_bytes(bytes).into()),
            (Date, time @ Value::Timestamp(_)) => as_date(&time).unwrap_or(time),
            (Timestamp, Value::Date(date)) => Value::Timestamp(midnight(date)),
            (FieldType::Decimal { .. }, Value::Decimal(it)) => kind.restore(it.to_string().into()),
            (FieldType::Integer, Value::Boolean(truth)) => i64::from(truth).into(),
            (Boolean, other) => truth(&text_of(&other)).map_or(other, Value::Boolean),
            (_, other) => kind.restore(other),
        }
    }

    /// Text that gives these bytes again.
    fn spell_bytes(&self, bytes: Vec<u8>) -> String {
        let reads_hex = matches!(
            self,
            Self::Bytes {
                reads_hex: true,
                ..
            }
        );
        match String::from_utf8(bytes) {
            Ok(text) if reads_hex && text.starts_with("\\x") => lists::hex_literal(text.as_bytes()),
            Ok(text) => text,
            Err(error) => match Uuid::from_slice(error.as_bytes()) {
                Ok(id) if !reads_hex => id.to_string(),
                _ => lists::hex_literal(error.as_bytes()),
            },
        }
    }
}

fn text_of(value: &Value) -> Cow<'_, str> {
    let spelt = || value.to_text().unwrap_or_default().into();
    value.as_str().map_or_else(spelt, Cow::Borrowed)
}

fn truth(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Some(true),
        "false" | "f" | "0" => Some(false),
        _ => None,
    }
}

fn number(value: &Value) -> Result<(Digits, Cow<'_, str>), Misfit> {
    let text = match value {
        Value::Boolean(truth) => Cow::Borrowed(if *truth { "1" } else { "0" }),
        _ => text_of(value),
    };
    Ok((
        Digits::parse(&text).ok_or("a value that is no number")?,
        text,
    ))
}

fn shortest_single(single: f64) -> f64 {
    (single as f32).to_string().parse().unwrap_or(single)
}

fn without_zeros(mut number: Decimal) -> Value {
    while number.scale > 0 && number.unscaled % 10 == 0 {
        (number.unscaled, number.scale) = (number.unscaled / 10, number.scale - 1);
    }
    Value::Decimal(number)
}

/// Whether the text of a time has a digit that counts after so many decimals.
fn is_finer(text: &str, decimals: u8) -> bool {
    let fraction = text.split_once(['.', ',']).map_or("", |(_, rest)| rest);
    let digits = fraction.bytes().take_while(u8::is_ascii_digit);
    digits.skip(decimals.into()).any(|digit| digit != b'0')
}

fn as_text(
    value: &Value,
    max_chars: Option<usize>,
    padding: Padding,
) -> Result<Option<Value>, Misfit> {
    let changed = match value {
        Value::Text(_) | Value::Json(_) => None,
        // Each database has a spelling of its own for these, and stored keys have that.
        Value::Decimal(_) | Value::Boolean(_) | Value::Timestamp(_) | Value::Date(_) => {
            return Ok(None);
        }
        _ => value.to_text().map(Value::Text),
    };
    let text = changed
        .as_ref()
        .unwrap_or(value)
        .as_str()
        .unwrap_or_default();
    match (max_chars, padding) {
        (Some(most), _) if text.len() > most && text.chars().count() > most => {
            Err("a value that is too long")
        }
        (_, Padding::Dropped) if text.ends_with(' ') => Err("trailing spaces that would be lost"),
        (Some(width), Padding::Added) if text.chars().count() < width => {
            Err("a value that would be padded with spaces")
        }
        _ => Ok(changed),
    }
}

fn as_integer(value: &Value, min: i128, max: i128) -> Result<Option<Value>, Misfit> {
    let whole = match value {
        Value::Integer(number) => i128::from(*number),
        _ => match number(value)?.0 {
            digits if digits.decimals() > 0 => return Err(ROUNDED),
            digits => digits.unscaled(0).ok_or(OUT_OF_RANGE)?,
        },
    };
    if !(min..=max).contains(&whole) {
        return Err(OUT_OF_RANGE);
    }
    let wide = Value::Decimal(Decimal {
        unscaled: whole,
        scale: 0,
    });
    let fitted = i64::try_from(whole).map_or(wide, Value::Integer);
    Ok((fitted != *value).then_some(fitted))
}

fn midnight(date: Date) -> Timestamp {
    Timestamp::from_micros(i64::from(date.epoch_days).saturating_mul(MICROS_PER_DAY))
}

fn instant(value: &Value) -> Result<Timestamp, Misfit> {
    match value {
        Value::Timestamp(time) => Ok(*time),
        Value::Date(date) => Ok(midnight(*date)),
        Value::Text(text) if is_finer(text, 6) => Err(TOO_FINE),
        _ => match FieldType::Timestamp.read_text(&text_of(value)) {
            Ok(Value::Timestamp(time)) => Ok(time),
            _ => Err("a value that is no ISO 8601 date or time"),
        },
    }
}

fn as_timestamp(value: &Value, decimals: u8) -> Result<Option<Value>, Misfit> {
    let time = instant(value)?;
    if time.epoch_micros() % 10_i64.pow(6_u8.saturating_sub(decimals).into()) != 0 {
        return Err(TOO_FINE);
    }
    Ok((!matches!(value, Value::Timestamp(_))).then_some(Value::Timestamp(time)))
}

fn as_date(value: &Value) -> Result<Value, Misfit> {
    let micros = instant(value)?.epoch_micros();
    if micros % MICROS_PER_DAY != 0 {
        return Err("a time of day, which a date does not keep");
    }
    let epoch_days = (micros / MICROS_PER_DAY) as i32;
    Ok(Value::Date(Date { epoch_days }))
}

fn as_bytes(
    value: &Value,
    length: Option<usize>,
    reads_hex: bool,
) -> Result<Option<Value>, Misfit> {
    let changed = match value {
        Value::Bytes(_) => None,
        Value::Uuid(id) => Some(id.as_bytes().to_vec()),
        _ => {
            let text = text_of(value);
            let id = (length == Some(size_of::<Uuid>())).then(|| text.parse::<Uuid>());
            Some(match (id, text.strip_prefix("\\x").filter(|_| reads_hex)) {
                (Some(Ok(id)), _) => id.as_bytes().to_vec(),
                (_, Some(digits)) => hex::decode(digits).or(Err("a `\\x` without hexadecimal"))?,
                _ => text.as_bytes().to_vec(),
            })
        }
    };
    let changed = changed.map(Value::Bytes);
    match (changed.as_ref().unwrap_or(value), length) {
        (Value::Bytes(bytes), Some(length)) if bytes.len() != length => {
            Err("a value that would be padded or cut to the column's length")
        }
        _ => Ok(changed),
    }
}

fn as_json(value: &Value) -> Result<String, Misfit> {
    match value {
        Value::Text(text) if json::validate(text.as_bytes()).is_err() => {
            Err("text that is not JSON")
        }
        Value::Text(_) | Value::Decimal(_) | Value::List(_) => Ok(text_of(value).into()),
        _ => Ok(Cell::from(value.clone()).to_json(Style::CANONICAL)),
    }
}

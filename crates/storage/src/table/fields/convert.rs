//! From what a message holds to a typed value: exactly, or not at all.

use nats_sink_model::json::{self, Json};
use nats_sink_model::record::Timestamp;

use super::digits::Digits;
use super::{Date, Decimal, FieldType, Value};

/// What is wrong with a value, in words that follow "the value" and never quote it.
pub type Misfit = &'static str;

const MICROS_PER_DAY: i64 = 86_400_000_000;

impl FieldType {
    /// Reads one valid JSON value. Text may spell a number, and a number may be kept as text.
    pub fn read_json(self, json: &str) -> Result<Value, Misfit> {
        match json.as_bytes().first() {
            Some(b'n') => Ok(Value::Null),
            _ if self == Self::Json => Ok(Value::Json(json.to_owned())),
            Some(b'{') => Err("is an object"),
            Some(b'[') => Err("is a list"),
            Some(b'"') if !json.contains('\\') => self.read_text(json.trim_matches('"')),
            Some(b'"') => match Json::parse(json.as_bytes()) {
                Ok(Json::String(text)) => self.read_text(&text),
                _ => Err("has half a surrogate pair, which is no text; json keeps it"),
            },
            _ if matches!(self, Self::Timestamp | Self::Date) => Err("is not ISO 8601 text"),
            _ => self.read_text(json),
        }
    }

    /// Reads plain text, such as a header's value.
    pub fn read_text(self, text: &str) -> Result<Value, Misfit> {
        match self {
            Self::Text => Ok(text.into()),
            Self::Integer => integer(text).map(Value::Integer),
            Self::Float => float(text).map(Value::Float),
            Self::Decimal { precision, scale } => decimal(text, precision, scale),
            Self::Boolean if text.eq_ignore_ascii_case("true") => Ok(Value::Boolean(true)),
            Self::Boolean if text.eq_ignore_ascii_case("false") => Ok(Value::Boolean(false)),
            Self::Boolean => Err("is neither true nor false"),
            Self::Timestamp => timestamp(text).map(Value::Timestamp),
            Self::Date => date(text).map(Value::Date),
            Self::Json => match json::validate(text.as_bytes()) {
                Ok(()) => Ok(Value::Json(text.to_owned())),
                Err(_) => Err("is not valid JSON"),
            },
        }
    }

    /// A value of this type again, after a store has given it back in a type of its own.
    pub fn restore(self, stored: Value) -> Value {
        match (self, stored) {
            (Self::Boolean, Value::Integer(number)) => Value::Boolean(number != 0),
            (Self::Text, same @ Value::Text(_)) | (Self::Integer, same @ Value::Integer(_)) => same,
            (_, stored) => {
                let restored = stored.to_text().and_then(|text| self.read_text(&text).ok());
                restored.unwrap_or(stored)
            }
        }
    }
}

fn number(text: &str) -> Result<Digits, Misfit> {
    Digits::parse(text).ok_or("is not a number")
}

fn integer(text: &str) -> Result<i64, Misfit> {
    text.parse().or_else(|_| match number(text)? {
        digits if digits.decimals() > 0 => Err("is not a whole number"),
        digits => digits
            .unscaled(0)
            .and_then(|wide| wide.try_into().ok())
            .ok_or("does not fit in 64 bits"),
    })
}

fn float(text: &str) -> Result<f64, Misfit> {
    let digits = number(text)?;
    let nearest = text.parse().ok().filter(|float| digits.survive_in(*float));
    nearest.ok_or("would be rounded; a decimal or text keeps every digit")
}

fn decimal(text: &str, precision: u8, scale: u8) -> Result<Value, Misfit> {
    let digits = number(text)?;
    if digits.decimals() > scale.into() {
        return Err("has too many digits after the point");
    }
    let fits = digits.whole_digits() <= precision.saturating_sub(scale).into();
    let unscaled = digits.unscaled(scale).filter(|_| fits);
    let unscaled = unscaled.ok_or("has too many digits before the point")?;
    Ok(Value::Decimal(Decimal { unscaled, scale }))
}

fn timestamp(text: &str) -> Result<Timestamp, Misfit> {
    const YEARS_1_TO_9999_MICROS: std::ops::Range<i64> =
        -62_135_596_800_000_000..253_402_300_800_000_000;
    let time = Timestamp::parse(text).filter(|_| has_a_plain_clock(text));
    let time = time.ok_or("is not an ISO 8601 time such as 2026-01-31T12:30:00Z")?;
    let fraction = text.split_once(['.', ',']).map_or("", |(_, rest)| rest);
    let mut finer = fraction.bytes().take_while(u8::is_ascii_digit).skip(6);
    if finer.any(|digit| digit != b'0') {
        Err("is finer than a microsecond; text keeps every digit")
    } else if !YEARS_1_TO_9999_MICROS.contains(&time.epoch_micros()) {
        Err("is outside the years 1 to 9999")
    } else {
        Ok(time)
    }
}

/// [`Timestamp::parse`] is as lax as Python: it takes the zone in `2026-01-31+02:00` for a time of
/// day, and the half hour in `12.5` for half a second.
fn has_a_plain_clock(text: &str) -> bool {
    let has_dashes = text.as_bytes().get(4) == Some(&b'-');
    let after_date = text.get(if has_dashes { 10 } else { 8 }..);
    let after_date = after_date.unwrap_or_default();
    let Some(clock) = after_date.strip_prefix(['T', 't', ' ']) else {
        return after_date.is_empty();
    };
    clock.split_once(['.', ',']).is_none_or(|(whole, _)| {
        !whole.contains(['+', '-']) && whole.bytes().filter(u8::is_ascii_digit).count() == 6
    })
}

fn date(text: &str) -> Result<Date, Misfit> {
    let midnight = Timestamp::parse(text).filter(|_| text.len() <= "2026-01-31".len());
    let micros = midnight
        .ok_or("is not a date such as 2026-01-31")?
        .epoch_micros();
    Ok(Date {
        epoch_days: micros.div_euclid(MICROS_PER_DAY) as i32,
    })
}

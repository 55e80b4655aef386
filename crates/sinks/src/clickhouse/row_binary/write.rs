//! Writes a value, or refuses one that the server would wrap, cut or replace in silence.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use clickhouse_types::put_leb128;
use nats_sink_model::json::Json;
use nats_sink_storage::sql::{Capacity, Misfit, NOT_NULL, list_item, list_items};
use nats_sink_storage::table::fields::{Digits, Value};

use super::{MICROS_PER_SECOND, swap_halves};
use crate::clickhouse::types::{Type, Wire};

/// The days of the years 1900 to 2299. Functions take any other day for the first or the last.
const DAYS: RangeInclusive<i64> = -25_567..=120_529;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
const OUT_OF_RANGE: Misfit = "a date or time outside the range of the column's type";
const WRONG_TYPE: Misfit = "a value that the column's type cannot hold";

/// After an error, `out` may hold a part of the value.
pub fn write(column: &Type, value: &Value, out: &mut Vec<u8>) -> Result<(), Misfit> {
    if column.is_empty_for_null() && is_null(column, value) {
        write_zero(column, out);
        return Ok(());
    }
    write_item(column, value, out)
}

fn is_null(column: &Type, value: &Value) -> bool {
    match (value, column) {
        (Value::Null | Value::Absent, _) => true,
        (Value::Json(_), Type::Nullable(inner)) => is_null(inner, value),
        (Value::Json(text), _) => column.is_empty_for_null() && text == "null",
        _ => false,
    }
}

fn write_item(column: &Type, value: &Value, out: &mut Vec<u8>) -> Result<(), Misfit> {
    match column {
        Type::Nullable(_) if is_null(column, value) => out.push(1),
        Type::Nullable(inner) => {
            out.push(0);
            write_item(inner, value, out)?;
        }
        _ if is_null(column, value) => return Err(NOT_NULL),
        Type::Scalar(wire, capacity) => write_scalar(*wire, capacity, value, out)?,
        Type::Array(item) => {
            let items = list_items(value, false).ok_or("a value that is no list")?;
            put_leb128(&mut *out, items.len() as u64);
            for value in items.iter() {
                write_item(item, value, out)?;
            }
        }
        Type::Map(parts) => {
            let tree = value.as_str().map(|text| Json::parse(text.as_bytes()));
            let Some(Ok(Json::Object(members))) = tree else {
                return Err("a value that is no JSON object");
            };
            put_leb128(&mut *out, members.len() as u64);
            for (key, member) in members {
                write_item(&parts[0], &key.into(), out)?;
                write_item(&parts[1], &list_item(member), out)?;
            }
        }
    }
    Ok(())
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_leb128(&mut *out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

fn write_scalar(
    wire: Wire,
    capacity: &Capacity,
    value: &Value,
    out: &mut Vec<u8>,
) -> Result<(), Misfit> {
    if let (Value::Bytes(bytes), Capacity::Text { .. }) = (value, capacity) {
        write_bytes(bytes, out);
        return Ok(());
    }
    let value = capacity.fit(value)?;
    match (wire, &*value) {
        (Wire::String, Value::Json(text))
            if *capacity == Capacity::Json && !text.trim_start().starts_with('{') =>
        {
            return Err("JSON that is no object");
        }
        (Wire::String, Value::Text(text) | Value::Json(text)) => write_bytes(text.as_bytes(), out),
        (Wire::String, other) => write_bytes(other.to_text().ok_or(NOT_NULL)?.as_bytes(), out),
        (Wire::FixedString(_), Value::Bytes(bytes)) => out.extend_from_slice(bytes),
        (Wire::Bool, Value::Boolean(truth)) => out.push(u8::from(*truth)),
        (Wire::Integer { bytes, .. }, number) => {
            out.extend_from_slice(&unscaled(number, 0)?.to_le_bytes()[..bytes]);
        }
        (Wire::LongInteger { bound, is_signed }, number) => {
            let digits = long_integer(number, bound, is_signed);
            write_bytes(
                digits.ok_or("a number that is out of range")?.as_bytes(),
                out,
            );
        }
        (Wire::Decimal { precision, scale }, number) => {
            let bytes = Wire::decimal_bytes(precision);
            out.extend_from_slice(&unscaled(number, scale)?.to_le_bytes()[..bytes]);
        }
        (Wire::Float32, Value::Float(number)) => out.extend((*number as f32).to_le_bytes()),
        (Wire::Float64, Value::Float(number)) => out.extend(number.to_le_bytes()),
        (Wire::Uuid, Value::Uuid(id)) => out.extend(swap_halves(id.into_bytes())),
        (Wire::Date, Value::Date(date)) => {
            let days = u16::try_from(date.epoch_days).or(Err(OUT_OF_RANGE))?;
            out.extend(days.to_le_bytes());
        }
        (Wire::Date32, Value::Date(date)) if DAYS.contains(&date.epoch_days.into()) => {
            out.extend(date.epoch_days.to_le_bytes());
        }
        (Wire::Date32, _) => return Err(OUT_OF_RANGE),
        (Wire::DateTime, Value::Timestamp(time)) => {
            let seconds = u32::try_from(time.epoch_micros() / MICROS_PER_SECOND);
            out.extend(seconds.or(Err(OUT_OF_RANGE))?.to_le_bytes());
        }
        (Wire::DateTime64 { decimals }, Value::Timestamp(time)) => {
            out.extend(
                ticks(time.epoch_micros(), decimals)
                    .ok_or(OUT_OF_RANGE)?
                    .to_le_bytes(),
            );
        }
        (Wire::Ipv4, Value::Text(text)) => {
            let address: Ipv4Addr = text.parse().or(Err("a value that is no IPv4 address"))?;
            out.extend(address.to_bits().to_le_bytes());
        }
        (Wire::Ipv6, Value::Text(text)) => {
            let address: Ipv6Addr = text.parse().or(Err("a value that is no IPv6 address"))?;
            out.extend(address.octets());
        }
        _ => return Err(WRONG_TYPE),
    }
    Ok(())
}

/// A number that fits its column, times ten to the power of `scale`.
fn unscaled(number: &Value, scale: u8) -> Result<i128, Misfit> {
    let (digits, own_scale) = match number {
        Value::Integer(number) => (i128::from(*number), 0),
        Value::Decimal(number) => (number.unscaled, number.scale),
        _ => return Err(WRONG_TYPE),
    };
    let shift = scale.checked_sub(own_scale).ok_or(WRONG_TYPE)?;
    let scaled = digits.checked_mul(10_i128.pow(shift.into()));
    scaled.ok_or(WRONG_TYPE)
}

/// The plain digits of a whole number that is no longer than `bound`, if it is in range.
fn long_integer(number: &Value, bound: &str, is_signed: bool) -> Option<String> {
    let text = number.to_text()?;
    let digits = Digits::parse(&text)?;
    let (significant, length) = digits.significant();
    let magnitude = format!("{significant:0<0$}", usize::try_from(length).ok()?.max(1));
    let order = (magnitude.len(), magnitude.as_str()).cmp(&(bound.len(), bound));
    if text.starts_with('-') && !significant.is_empty() {
        (is_signed && order.is_le()).then(|| format!("-{magnitude}"))
    } else {
        order.is_lt().then_some(magnitude)
    }
}

fn ticks(micros: i64, decimals: u8) -> Option<i64> {
    let ticks = i128::from(micros) * 10_i128.pow(decimals.into()) / i128::from(MICROS_PER_SECOND);
    let is_in_range = DAYS.contains(&micros.div_euclid(MICROS_PER_DAY));
    i64::try_from(ticks).ok().filter(|_| is_in_range)
}

/// What a row has where no value is meant, as a delete has outside its key.
pub fn write_zero(column: &Type, out: &mut Vec<u8>) {
    let bytes = match column {
        Type::Nullable(_) => return out.push(1),
        Type::Array(_) | Type::Map(_) => 1,
        Type::Scalar(wire, capacity) => match wire {
            Wire::String | Wire::LongInteger { .. } => {
                let text = match capacity {
                    Capacity::Members(members) => members.first().map_or("", String::as_str),
                    Capacity::Json => "{}",
                    Capacity::Text { .. } => "",
                    _ => "0",
                };
                return write_bytes(text.as_bytes(), out);
            }
            Wire::Bool => 1,
            Wire::Date => 2,
            Wire::Float32 | Wire::Date32 | Wire::DateTime | Wire::Ipv4 => 4,
            Wire::Float64 | Wire::DateTime64 { .. } => 8,
            Wire::Uuid | Wire::Ipv6 => 16,
            Wire::Integer { bytes, .. } | Wire::FixedString(bytes) => *bytes,
            Wire::Decimal { precision, .. } => Wire::decimal_bytes(*precision),
        },
    };
    out.resize(out.len() + bytes, 0);
}

//! Spells a value that Debezium has encoded as the JSON that any other producer would write.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use jiff::civil::{self, DateTime};
use nats_sink_model::json::Json;
use nats_sink_model::record::Payload;
use num_bigint::BigInt;

use super::schema::Encoding;
use crate::table::fields::{JsonSlice, Misfit, Step};

const EPOCH: DateTime = civil::date(1970, 1, 1).at(0, 0, 0, 0);
const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// PostgreSQL's driver has these for the infinite timestamps.
const INFINITY: i64 = 9_223_372_036_825_200_000;
const MINUS_INFINITY: i64 = -9_223_372_036_832_400_000;
/// And Debezium these for the infinite dates, where its count of days has overflowed.
const INFINITE_DAYS: i64 = -2_147_472_692;
const MINUS_INFINITE_DAYS: i64 = -2_147_472_691;
/// About 10,000 digits. Printing takes a time that grows with the square of this.
const LONGEST_DECIMAL_BYTES: usize = 4096;
const LARGEST_SCALE: u32 = 16_383;

const NOT_AS_DECLARED: Misfit = "is not what the message's schema says";
const OUT_OF_RANGE: Misfit = "is outside the years 1 to 9999";

pub(super) fn spell(encoding: &Encoding, value: JsonSlice<'_>) -> Result<String, Misfit> {
    let json = value.text();
    let count = || json.parse::<i64>().or(Err(NOT_AS_DECLARED));
    Ok(match encoding {
        _ if json == "null" => json.to_owned(),
        Encoding::Plain | Encoding::Typed(_) | Encoding::Text | Encoding::Bytes => json.to_owned(),
        Encoding::Bits { length } => quoted(&bits(&bytes(json)?, *length)),
        Encoding::Json => {
            let inner = Payload::from(string(json)?);
            let inner = JsonSlice::of(&inner).or(Err("is not valid JSON"))?;
            inner.text().to_owned()
        }
        // The converter's `decimal.format` is `NUMERIC`.
        Encoding::Decimal { .. } if !json.starts_with('"') => json.to_owned(),
        Encoding::Decimal { scale } => decimal(json, scale.ok_or(NOT_AS_DECLARED)?)?,
        Encoding::VariableDecimal => {
            let member = |name: &str| {
                let mut members = value.children();
                let found = members.find(|(step, _)| matches!(step, Step::Key(key) if key == name));
                found.map(|(_, it)| it.text()).ok_or(NOT_AS_DECLARED)
            };
            let scale = member("scale")?.parse().or(Err(NOT_AS_DECLARED))?;
            decimal(member("value")?, scale)?
        }
        Encoding::Days => date(count()?)?,
        Encoding::Clock { per_second } => quoted(&clock(count()?, *per_second)),
        Encoding::DateTime { per_second } => quoted(&date_time(count()?, *per_second)?),
        Encoding::Zoneless => quoted(string(json)?.trim_end_matches('Z')),
        Encoding::List(item) if json.starts_with('[') => {
            let items = value.children().map(|(_, it)| spell(item, it));
            format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(","))
        }
        Encoding::Struct(_) if json.starts_with('{') => {
            let mut spelt = Vec::new();
            for (name, member) in members(value) {
                let plain = spell(encoding.member(&name).unwrap_or(&Encoding::Plain), member)?;
                spelt.push(format!("{}:{plain}", quoted(&name)));
            }
            format!("{{{}}}", spelt.join(","))
        }
        Encoding::List(_) | Encoding::Struct(_) => return Err(NOT_AS_DECLARED),
    })
}

pub(super) fn members(object: JsonSlice<'_>) -> impl Iterator<Item = (String, JsonSlice<'_>)> {
    object.children().filter_map(|(step, value)| match step {
        Step::Key(name) => Some((name, value)),
        Step::Index(_) => None,
    })
}

pub(super) fn quoted(text: &str) -> String {
    Json::from(text).to_string()
}

pub(super) fn string(json: &str) -> Result<String, Misfit> {
    serde_json::from_str(json).or(Err(NOT_AS_DECLARED))
}

fn bytes(json: &str) -> Result<Vec<u8>, Misfit> {
    BASE64_STANDARD
        .decode(string(json)?)
        .or(Err("is not base64"))
}

/// A column without a limit declares the largest length that there is.
fn bits(bytes: &[u8], length: Option<usize>) -> String {
    let digits = String::from_iter(bytes.iter().rev().map(|byte| format!("{byte:08b}")));
    let width = length
        .filter(|it| *it <= usize::from(u16::MAX))
        .unwrap_or(1);
    format!("{:0>width$}", digits.trim_start_matches('0'))
}

fn decimal(json: &str, scale: i32) -> Result<String, Misfit> {
    let bytes = bytes(json)?;
    if bytes.len() > LONGEST_DECIMAL_BYTES || scale.unsigned_abs() > LARGEST_SCALE {
        return Err("has too many digits");
    }
    let unscaled = BigInt::from_signed_bytes_be(&bytes).to_string();
    let (sign, digits) = unscaled.split_at(usize::from(unscaled.starts_with('-')));
    let places = scale.unsigned_abs() as usize;
    if scale <= 0 {
        let zeros = if digits == "0" { 0 } else { places };
        return Ok(format!("{unscaled}{}", "0".repeat(zeros)));
    }
    let digits = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    Ok(format!("{sign}{whole}.{fraction}"))
}

/// As JSON.
pub(super) fn date(days: i64) -> Result<String, Misfit> {
    Ok(quoted(&match days {
        INFINITE_DAYS => "infinity".into(),
        MINUS_INFINITE_DAYS => "-infinity".into(),
        _ => {
            let seconds = days.checked_mul(86_400).ok_or(OUT_OF_RANGE)?;
            after_epoch(seconds, 1)?.date().to_string()
        }
    }))
}

fn date_time(count: i64, per_second: i64) -> Result<String, Misfit> {
    let is = |limit: i64| count == limit || (per_second == 1000 && count == limit / 1000);
    if is(INFINITY) || count == i64::MAX {
        Ok("infinity".into())
    } else if is(MINUS_INFINITY) || count == i64::MIN {
        Ok("-infinity".into())
    } else {
        Ok(after_epoch(count, per_second)?.to_string())
    }
}

fn after_epoch(count: i64, per_second: i64) -> Result<DateTime, Misfit> {
    let nanos = count % per_second * (NANOS_PER_SECOND / per_second);
    let duration = SignedDuration::new(count / per_second, nanos as i32);
    let time = EPOCH.checked_add(duration).ok();
    time.filter(|it| it.year() >= 1).ok_or(OUT_OF_RANGE)
}

/// MySQL's times and every interval may be negative, and longer than a day.
fn clock(count: i64, per_second: i64) -> String {
    let sign = if count < 0 { "-" } else { "" };
    let seconds = (count / per_second).unsigned_abs();
    let nanos = (count % per_second).abs() * (NANOS_PER_SECOND / per_second);
    let fraction = format!(".{nanos:09}");
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}")
}

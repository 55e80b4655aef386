//! Times to the microsecond, in the forms that nats-sinks reads and writes.

use std::fmt;
use std::ops::Range;

use chrono::{DateTime, Datelike, NaiveDate, Timelike, Utc};

use crate::json::{JsonWriter, WriteJson};

const MICROS_PER_SECOND: i64 = 1_000_000;

/// Prints as `2026-01-02T03:04:05.000006+00:00`, without the fraction when that is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    epoch_micros: i64,
}

impl Timestamp {
    pub fn now() -> Self {
        Self::from_micros(Utc::now().timestamp_micros())
    }

    pub const fn from_micros(epoch_micros: i64) -> Self {
        Self { epoch_micros }
    }

    /// Rounds. nats-sinks rounds through a float, so its figure may differ by one microsecond.
    pub const fn from_nanos(epoch_nanos: i64) -> Self {
        Self::from_micros(epoch_nanos.saturating_add(500).div_euclid(1000))
    }

    pub const fn epoch_micros(self) -> i64 {
        self.epoch_micros
    }

    /// Wide, because a publisher may name any year up to 9999.
    pub fn epoch_nanos(self) -> i128 {
        i128::from(self.epoch_micros) * 1000
    }

    /// Zero if `earlier` is in fact later.
    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.epoch_micros
            .saturating_sub(earlier.epoch_micros)
            .max(0) as f64
            / 1e6
    }

    pub fn to_datetime(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.epoch_micros).unwrap_or_default()
    }

    /// The ISO 8601 forms that Python's `fromisoformat` takes. With no zone, it is UTC.
    pub fn parse(text: &str) -> Option<Self> {
        let (date, rest) = leading_date(text)?;
        let midnight = date.and_hms_opt(0, 0, 0)?.and_utc().timestamp_micros();
        let mut after_date = rest.chars();
        if after_date.next().is_none() {
            return Some(Self::from_micros(midnight));
        }
        let time = after_date.as_str();
        let (clock, zone) = time.split_at(time.find(['Z', '+', '-']).unwrap_or(time.len()));
        let offset = match zone.split_at_checked(1) {
            None | Some(("Z", "")) => 0,
            Some(("+", offset)) => clock_micros(offset)?,
            Some(("-", offset)) => -clock_micros(offset)?,
            Some(_) => return None,
        };
        Some(Self::from_micros(midnight + clock_micros(clock)? - offset))
    }
}

fn digits(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// `2024-01-31`, `20240131`, `2024-W05-3` or `2024W053`, and what follows it.
fn leading_date(text: &str) -> Option<(NaiveDate, &str)> {
    let (year, rest) = text.split_at_checked(4)?;
    let year = i32::try_from(digits(year)?).ok().filter(|year| *year > 0)?;
    let dash = if rest.starts_with('-') { "-" } else { "" };
    let rest = rest.strip_prefix(dash)?;
    let is_week = rest.starts_with('W');
    let (period, rest) = rest[usize::from(is_week)..].split_at_checked(2)?;
    let (day, rest) = rest
        .strip_prefix(dash)?
        .split_at_checked(if is_week { 1 } else { 2 })?;
    let (period, day) = (digits(period)?, digits(day)?);
    let date = if is_week {
        let weekday = u8::try_from(day.checked_sub(1)?).ok()?.try_into().ok()?;
        NaiveDate::from_isoywd_opt(year, period, weekday)
    } else {
        NaiveDate::from_ymd_opt(year, period, day)
    };
    Some((date?, rest))
}

/// `HH[:MM[:SS[.ffffff]]]`, with or without the colons. Digits past the sixth are cut.
fn clock_micros(text: &str) -> Option<i64> {
    let (mut rest, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let colon = if rest.contains(':') { ":" } else { "" };
    let mut seconds = 0;
    for (separator, unit_seconds, limit) in [("", 3600, 24), (colon, 60, 60), (colon, 1, 60)] {
        let (field, after) = rest.strip_prefix(separator)?.split_at_checked(2)?;
        seconds += digits(field).filter(|value| *value < limit)? * unit_seconds;
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    let is_whole =
        rest.is_empty() && !fraction.is_empty() && fraction.bytes().all(|b| b.is_ascii_digit());
    let micros = digits(&format!("{fraction:0<6.6}")).filter(|_| is_whole)?;
    Some(i64::from(seconds) * MICROS_PER_SECOND + i64::from(micros))
}

impl Timestamp {
    /// Without `write!`, which is slow: each stored record holds several times.
    fn with_text<T>(self, then: impl FnOnce(&str) -> T) -> T {
        let time = self.to_datetime().naive_utc();
        let micros = self.epoch_micros.rem_euclid(MICROS_PER_SECOND) as u32;
        let mut text = *b"0000-00-00T00:00:00.000000+00:00";
        let mut put = |place: Range<usize>, mut number: u32| {
            for digit in text[place].iter_mut().rev() {
                (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
            }
        };
        put(0..4, time.year().unsigned_abs());
        put(5..7, time.month());
        put(8..10, time.day());
        put(11..13, time.hour());
        put(14..16, time.minute());
        put(17..19, time.second());
        put(20..26, micros);
        let mut length = text.len();
        if micros == 0 {
            text.copy_within(26.., 19);
            length -= 7;
        }
        let text = std::str::from_utf8(&text[..length]).unwrap_or_default();
        match time.year() {
            0..=9999 => then(text),
            year => then(&format!("{year:04}{}", &text[4..])),
        }
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| formatter.write_str(text))
    }
}

impl WriteJson for Timestamp {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        self.with_text(|text| text.write_json(writer));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_that_python_reads_are_read() {
        for (text, utc) in [
            ("2024-02-29T12:30:45Z", "2024-02-29T12:30:45+00:00"),
            (
                "2024-06-01T01:02:03.5+05:30",
                "2024-05-31T19:32:03.500000+00:00",
            ),
            (
                "2024-06-01 01:02:03.123456789",
                "2024-06-01T01:02:03.123456+00:00",
            ),
            ("2024-01-01", "2024-01-01T00:00:00+00:00"),
            ("20240101T101010", "2024-01-01T10:10:10+00:00"),
            ("2024-01-01T10:10-0100", "2024-01-01T11:10:00+00:00"),
            ("9999-12-31T23:00-02:00", "10000-01-01T01:00:00+00:00"),
            ("0001-01-01T00:00+02:00", "0000-12-31T22:00:00+00:00"),
            ("2024-W01-1", "2024-01-01T00:00:00+00:00"),
            (
                "1960-01-01T00:00:00,5+00",
                "1960-01-01T00:00:00.500000+00:00",
            ),
        ] {
            assert_eq!(Timestamp::parse(text).unwrap().to_string(), utc);
        }
    }

    #[test]
    fn anything_else_is_not_a_time() {
        for text in [
            "",
            "last Tuesday",
            "1700000000",
            "2024-02-30",
            "2024-01-01T",
            "2024-01-01T10:10:60Z",
            "2024-01-01T10:10:10z",
            "2024-01-01T10:10:10.é",
            "202é-01-01",
        ] {
            assert_eq!(Timestamp::parse(text), None, "{text}");
        }
    }
}

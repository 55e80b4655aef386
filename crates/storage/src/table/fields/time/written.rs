//! A time as its text gives it, before a zone makes an instant of it.

use jiff::civil::{DateTime, ISOWeekDate, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::{Offset, TimeZone};

use super::TimeFormat;
use super::settings::named_zone;
use crate::table::fields::Misfit;

/// No time is longer, and the search for a leap second reads a text more than once.
const LONGEST_BYTES: usize = 256;
const NOT_ISO: Misfit =
    "is not an ISO 8601 time such as 2026-01-31T12:30:00Z; \"format\" reads other forms";
const UNKNOWN_ZONE: Misfit = "names a time zone that is not known";

pub(super) struct Written {
    pub clock: DateTime,
    pub offset: Option<Offset>,
    pub zone: Option<TimeZone>,
    /// It has digits beyond the nanosecond, which `clock` lacks.
    pub is_finer: bool,
    /// Its second is 60, and `clock` has 59.
    pub is_leap: bool,
}

impl Written {
    pub fn parse(text: &str, format: Option<&TimeFormat>) -> Result<Self, Misfit> {
        if text.len() > LONGEST_BYTES {
            return Err("is too long for a time");
        }
        let parse = |text: &str| match format {
            Some(format) => Self::in_format(text, format),
            None => Self::of_iso(text).or_else(|why| Self::of_variant(text).unwrap_or(Err(why))),
        };
        let mut written = parse(text)?;
        // The parser gives 59 for 60 without saying so. The 60 is the second if the second follows
        // a change to it.
        let is_second = |(at, _): (usize, &str)| {
            let changed = [&text[..at], "58", &text[at + 2..]].concat();
            parse(&changed).is_ok_and(|other| other.clock.second() == 58)
        };
        written.is_leap = written.clock.second() == 59 && text.match_indices("60").any(is_second);
        Ok(written)
    }

    fn new(clock: DateTime, offset: Option<Offset>, zone: Option<TimeZone>) -> Self {
        Self {
            clock,
            offset,
            zone,
            is_finer: false,
            is_leap: false,
        }
    }

    fn in_format(text: &str, format: &TimeFormat) -> Result<Self, Misfit> {
        const MISMATCH: Misfit = "is not a time in the field's format";
        let parts = strtime::parse(format.as_str(), text).or(Err(MISMATCH))?;
        let clock = parts.to_datetime().or(Err(MISMATCH))?;
        // `%Y` would take the 26 of 2026 for a year in the first century.
        if clock.year() < 1000 && !text.contains(&format!("{:04}", clock.year())) {
            return Err("has a year of fewer than four digits, which needs %y in the format");
        }
        let zone = parts.iana_time_zone();
        let zone = zone.map(|name| named_zone(name).ok_or(UNKNOWN_ZONE));
        Ok(Self::new(clock, parts.offset(), zone.transpose()?))
    }

    /// ISO 8601, with the zone in brackets that Java and JavaScript may add.
    fn of_iso(text: &str) -> Result<Self, Misfit> {
        let pieces = Pieces::parse(text).or(Err(NOT_ISO))?;
        let offset = pieces.to_numeric_offset();
        let zone = match (pieces.offset(), pieces.to_time_zone()) {
            // `Z` gives the instant, and says nothing of the local clock.
            (Some(PiecesOffset::Zulu), _) => None,
            (Some(_), _) if has_fraction_in_offset(text) => return Err(NOT_ISO),
            (_, Ok(zone)) if zone.as_ref().is_none_or(|zone| !zone.is_unknown()) => zone,
            (Some(_), _) => None,
            (None, _) => return Err(UNKNOWN_ZONE),
        };
        let time = pieces.time().unwrap_or(Time::midnight());
        Ok(Self::new(pieces.date().to_datetime(time), offset, zone))
    }

    /// What differs from ISO 8601 only in spelling: a week date, more than nine decimals, or a zone
    /// after a space. `None` if it is no such text.
    fn of_variant(text: &str) -> Option<Result<Self, Misfit>> {
        let has_dashes = text.as_bytes().get(4) == Some(&b'-');
        let (date, rest) = text.split_at_checked(if has_dashes { 10 } else { 8 })?;
        let mut iso = match date.parse::<ISOWeekDate>() {
            Ok(week_date) => week_date.date().to_string(),
            Err(_) => date.to_owned(),
        };
        let mut is_finer = false;
        if !rest.is_empty() {
            let rest = rest.strip_prefix(['T', 't', ' '])?;
            // Go adds the reading of its monotonic clock.
            let rest = rest.split_once(" m=").map_or(rest, |(time, _)| time);
            let (clock, zone) = rest.split_once(' ').unwrap_or((rest, ""));
            let (start, beyond_nanos, end) = split_decimals(clock);
            is_finer = beyond_nanos.bytes().any(|digit| digit != b'0');
            iso.extend(["T", start, end, zone_suffix(zone)?.as_str()]);
        }
        Some(Self::of_iso(&iso).map(|written| Self {
            is_finer,
            ..written
        }))
    }
}

/// The parser would round it to a second.
fn has_fraction_in_offset(text: &str) -> bool {
    let before_brackets = text.split('[').next().unwrap_or_default();
    let offset = before_brackets.rsplit(['+', '-']).next();
    offset.is_some_and(|offset| offset.contains(['.', ',']))
}

/// The text up to its ninth decimal, the decimals after that, and the rest.
fn split_decimals(clock: &str) -> (&str, &str, &str) {
    let first = clock
        .find(['.', ','])
        .map_or(clock.len(), |point| point + 1);
    let count = clock[first..]
        .bytes()
        .take_while(u8::is_ascii_digit)
        .count();
    let (kept, end) = (first + count.min(9), first + count);
    (&clock[..kept], &clock[kept..end], &clock[end..])
}

/// The ISO 8601 for `UTC`, `+0100`, `+0100 CET` or `Europe/Paris`. An abbreviation alone is none,
/// because `CST` and `IST` each name several zones.
fn zone_suffix(words: &str) -> Option<String> {
    let is_utc = |word: &str| ["UTC", "GMT", "Z"].contains(&word);
    let is_offset = |word: &str| word.starts_with(['+', '-']);
    let Some((offset, name)) = words.split_once(' ') else {
        return match words {
            _ if is_utc(words) => Some("Z".into()),
            _ if words.contains('/') => Some(format!("[{words}]")),
            _ => (words.is_empty() || is_offset(words)).then(|| words.to_owned()),
        };
    };
    let agrees = match name {
        _ if is_utc(name) => offset.chars().all(|it| "+-0:".contains(it)),
        // Go writes `+0400 +04` for a zone without an abbreviation.
        _ if is_offset(name) => offset.starts_with(name),
        // `PM` and `BC` would change the meaning.
        _ => name.len() >= 3 && name.bytes().all(|it| it.is_ascii_alphabetic()),
    };
    (is_offset(offset) && agrees).then(|| offset.to_owned())
}

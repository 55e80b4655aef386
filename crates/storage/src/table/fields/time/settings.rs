//! The settings by which a field reads a time.

use std::str::FromStr;

use jiff::civil::date;
use jiff::fmt::strtime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use nats_sink_model::config::setting::spelt_as_text;
use nats_sink_model::{choice, text};

choice! {
    /// What a number counts since 1970 began in UTC.
    pub enum Unit { Seconds = "s", Millis = "ms", Micros = "us", Nanos = "ns" }
}

impl Unit {
    /// One of it is ten to this power of microseconds.
    pub(in crate::table::fields) fn exponent(self) -> i8 {
        match self {
            Self::Seconds => 6,
            Self::Millis => 3,
            Self::Micros => 0,
            Self::Nanos => -3,
        }
    }
}

/// A zone of the IANA database, which is built in, or a fixed offset.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{name}")]
pub struct Zone {
    name: String,
    pub(super) rules: TimeZone,
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_owned();
        // The parser would take `UTC+1` too, which in POSIX is an hour behind UTC.
        let rules = if name.starts_with(['+', '-']) {
            DateTimeParser::new().parse_time_zone(&name).ok()
        } else {
            named_zone(&name)
        };
        let problem =
            "must be a time zone such as Europe/Paris or UTC, or an offset such as +01:00";
        let rules = rules.ok_or(problem)?;
        Ok(Self { name, rules })
    }
}

spelt_as_text!(Zone, str::parse);

pub(super) fn named_zone(name: &str) -> Option<TimeZone> {
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown())
}

text! {
    /// Directives of `strptime` that give a date, and perhaps a time of day and its zone.
    pub struct TimeFormat = check_format
}

fn check_format(format: &str) -> Result<String, String> {
    if format.matches("%m").count() > 1 {
        Err("must not have %m twice; that is the month, and %M is the minute".into())
    } else if gives_back_a_time(format).unwrap_or(false) {
        Ok(format.to_owned())
    } else {
        Err(
            "must give the year, month and day in the directives of strptime, as in \
             %d.%m.%Y %H:%M:%S%.f %z. %I needs %p. In place of %Z, which is ambiguous, set zone; \
             in place of %s, set unit"
                .into(),
        )
    }
}

/// The time is in the afternoon, so that a clock of twelve hours without `%p` is found out.
fn gives_back_a_time(format: &str) -> Result<bool, jiff::Error> {
    let time = date(2026, 11, 23).at(15, 45, 56, 123_456_000);
    let written = strtime::format(format, &time.in_tz("Europe/Paris")?)?;
    let read = strtime::parse(format, written)?;
    Ok(read.timestamp().is_none()
        && read.to_datetime()?.date() == time.date()
        && read.hour().is_none_or(|hour| hour == time.hour()))
}

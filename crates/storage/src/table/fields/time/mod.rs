//! Times and dates as producers write them. What could mean two instants is refused.

mod settings;
mod usual;
mod written;

use std::ops::Range;

use jiff::civil::{self, DateTime, Time};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use nats_sink_model::record::Timestamp;

pub use self::settings::{TimeFormat, Unit, Zone};
use self::written::Written;
use super::{Date, Digits, Misfit};

const EPOCH: DateTime = civil::date(1970, 1, 1).at(0, 0, 0, 0);
const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
const YEARS_1_TO_9999_MICROS: Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;

const OUT_OF_RANGE: Misfit = "is outside the years 1 to 9999";
const NEEDS_UNIT: Misfit = "is a number, so the field needs a \"unit\": s, ms, us or ns";
const NEEDS_ZONE: Misfit = "has a time of day; a field with a \"zone\" takes its date in that zone";

#[derive(Clone, Copy, Default)]
pub(super) struct TimeRules<'a> {
    pub unit: Option<Unit>,
    pub format: Option<&'a TimeFormat>,
    pub zone: Option<&'a Zone>,
    /// Refuses what a microsecond cannot hold, which is otherwise cut towards the past.
    pub must_be_exact: bool,
}

/// The last whole microsecond at or before a time.
struct Instant {
    time: Timestamp,
    is_cut: bool,
}

/// What a value turns out to be.
enum Reading {
    Counted(Instant),
    Written(Written),
}

impl TimeRules<'_> {
    /// For a JSON value that is no string. The number 20260131 is a date only if a format says so.
    pub fn check_number(self, json: &str) -> Result<(), Misfit> {
        match json {
            "true" | "false" => Err("is not a time"),
            _ if self.unit.is_none() && self.format.is_none() => Err(NEEDS_UNIT),
            _ => Ok(()),
        }
    }

    pub fn timestamp(self, text: &str) -> Result<Timestamp, Misfit> {
        if self.format.is_none()
            && let Some(time) = usual::timestamp(text)
        {
            return Ok(time);
        }
        let instant = match self.read(text)? {
            Reading::Counted(instant) => instant,
            Reading::Written(written) => self.instant_of(&written)?,
        };
        if instant.is_cut && self.must_be_exact {
            return Err(
                "is finer than a microsecond or in a leap second, and a key is never cut; \
                        text keeps every digit",
            );
        }
        Ok(instant.time)
    }

    /// Many producers have no type for a date, and write its midnight.
    pub fn date(self, text: &str) -> Result<Date, Misfit> {
        let written = match self.read(text)? {
            Reading::Written(written) => written,
            Reading::Counted(Instant { time, is_cut }) => {
                let is_midnight = !is_cut && time.epoch_micros() % MICROS_PER_DAY == 0;
                return match self.zone {
                    None if !is_midnight => Err(NEEDS_ZONE),
                    _ => self.day_of(time),
                };
            }
        };
        let names_zone = written.offset.is_some() || written.zone.is_some();
        match self.zone {
            Some(_) if names_zone => self.day_of(self.instant_of(&written)?.time),
            None if written.clock.time() != Time::midnight() => Err(NEEDS_ZONE),
            _ => date_of(written.clock.date()),
        }
    }

    /// In the field's zone, or in UTC.
    pub fn day_of(self, time: Timestamp) -> Result<Date, Misfit> {
        let Some(zone) = self.zone else {
            let epoch_days = time.epoch_micros().div_euclid(MICROS_PER_DAY) as i32;
            return Ok(Date { epoch_days });
        };
        let time = jiff::Timestamp::from_nanosecond(time.epoch_nanos());
        date_of(zone.rules.to_datetime(time.or(Err(OUT_OF_RANGE))?).date())
    }

    fn read(self, text: &str) -> Result<Reading, Misfit> {
        if let Some(unit) = self.unit
            && let Some(count) = Digits::parse(text)
        {
            return counted(&count, unit).map(Reading::Counted);
        }
        match Written::parse(text, self.format) {
            Err(_) if self.format.is_none() && Digits::parse(text).is_some() => Err(NEEDS_UNIT),
            written => written.map(Reading::Written),
        }
    }

    fn offset_of(self, written: &Written) -> Result<Offset, Misfit> {
        let offsets_in = |zone: &TimeZone| zone.to_ambiguous_timestamp(written.clock).offset();
        if let Some(stated) = written.offset {
            let agrees = |zone: &TimeZone| match offsets_in(zone) {
                AmbiguousOffset::Unambiguous { offset } => stated == offset,
                AmbiguousOffset::Fold { before, after } => stated == before || stated == after,
                AmbiguousOffset::Gap { .. } => false,
            };
            let offset = written.zone.as_ref().is_none_or(agrees).then_some(stated);
            return offset.ok_or("has an offset that its time zone does not have at that time");
        }
        let zone = written.zone.as_ref().or(self.zone.map(|zone| &zone.rules));
        match zone.map(offsets_in) {
            None => Ok(Offset::UTC),
            Some(AmbiguousOffset::Unambiguous { offset }) => Ok(offset),
            Some(AmbiguousOffset::Gap { .. }) => {
                Err("is a time that its zone skips when the clocks go forward")
            }
            Some(AmbiguousOffset::Fold { .. }) => {
                Err("comes twice in its zone when the clocks go back, and has no offset")
            }
        }
    }

    /// It is worked out from the clock, because jiff's own instants end a day before the year 9999
    /// does, and that last day is how .NET and many tables say "never".
    fn instant_of(self, written: &Written) -> Result<Instant, Misfit> {
        let offset_micros = i64::from(self.offset_of(written)?.seconds()) * MICROS_PER_SECOND;
        let clock_nanos = written.clock.duration_since(EPOCH).as_nanos();
        let mut micros = clock_nanos.div_euclid(1000) as i64 - offset_micros;
        if written.is_leap {
            let left_of_day = MICROS_PER_DAY - micros.rem_euclid(MICROS_PER_DAY);
            if left_of_day > MICROS_PER_SECOND {
                return Err("has the second 60, but not at the end of a day in UTC");
            }
            micros += left_of_day - 1;
        }
        Ok(Instant {
            time: within_years(micros).ok_or(OUT_OF_RANGE)?,
            is_cut: written.is_leap || written.is_finer || clock_nanos % 1000 != 0,
        })
    }
}

fn counted(count: &Digits, unit: Unit) -> Result<Instant, Misfit> {
    let micros = count.floor(unit.exponent());
    let time = micros.and_then(|micros| within_years(micros.try_into().ok()?));
    Ok(Instant {
        time: time.ok_or("is outside the years 1 to 9999 in the field's unit")?,
        is_cut: !count.is_whole_times(unit.exponent()),
    })
}

fn within_years(micros: i64) -> Option<Timestamp> {
    let is_within = YEARS_1_TO_9999_MICROS.contains(&micros);
    is_within.then_some(Timestamp::from_micros(micros))
}

fn date_of(date: civil::Date) -> Result<Date, Misfit> {
    if date.year() < 1 {
        return Err(OUT_OF_RANGE);
    }
    let epoch_days = (date.duration_since(EPOCH.date()).as_secs() / 86_400) as i32;
    Ok(Date { epoch_days })
}

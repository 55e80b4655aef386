//! A time on the command line.

use std::str::FromStr;

use nats_sink_model::record::Timestamp;

const MICROS_PER_SECOND: i64 = 1_000_000;
const DAY_SECONDS: i64 = 86_400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    At(Timestamp),
    /// The day that begins then, in UTC.
    Day(Timestamp),
    SecondsAgo(i64),
}

impl When {
    pub fn as_start(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) | Self::Day(time) => time,
            Self::SecondsAgo(seconds) => {
                let micros = seconds.saturating_mul(MICROS_PER_SECOND);
                Timestamp::from_micros(now.epoch_micros().saturating_sub(micros).max(0))
            }
        }
    }

    /// Bounds are inclusive, so a day ends with its last microsecond.
    pub fn as_end(self, now: Timestamp) -> Timestamp {
        match self {
            Self::Day(start) => {
                Timestamp::from_micros(start.epoch_micros() + DAY_SECONDS * MICROS_PER_SECOND - 1)
            }
            _ => self.as_start(now),
        }
    }
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let absolute = || {
            // Without its dashes, a date could be a sequence under the wrong flag.
            let time = Timestamp::parse(&text.to_uppercase()).filter(|_| text.contains('-'))?;
            let is_day = text.len() <= "2026-01-31".len();
            Some(if is_day {
                Self::Day(time)
            } else {
                Self::At(time)
            })
        };
        seconds_in(text).map(Self::SecondsAgo).or_else(absolute).ok_or(
            "give a time such as 2026-01-31T14:00:00Z, a date such as 2026-01-31, or an age such \
             as 90s, 15m, 2h, 1d12h or 1w",
        )
    }
}

fn seconds_in(text: &str) -> Option<i64> {
    let mut parts = text.split_inclusive(|it: char| !it.is_ascii_digit());
    let total = parts.try_fold(0_i64, |total, part| {
        let (count, unit) = part.split_at_checked(part.len() - 1)?;
        let unit_seconds = match unit {
            "s" => 1,
            "m" => 60,
            "h" => 3600,
            "d" => DAY_SECONDS,
            "w" => 7 * DAY_SECONDS,
            _ => return None,
        };
        total.checked_add(count.parse::<i64>().ok()?.checked_mul(unit_seconds)?)
    });
    total.filter(|_| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounds(text: &str) -> [String; 2] {
        let now = Timestamp::parse("2026-03-10T12:00:00Z").unwrap();
        let when: When = text.parse().unwrap();
        [when.as_start(now), when.as_end(now)].map(|time| time.to_string())
    }

    #[test]
    fn a_time_is_exact_a_date_is_a_whole_day_and_an_age_counts_back() {
        assert_eq!(
            bounds("2026-03-09t15:00:00+01:00"),
            ["2026-03-09T14:00:00+00:00"; 2]
        );
        assert_eq!(
            bounds("2026-03-09"),
            [
                "2026-03-09T00:00:00+00:00",
                "2026-03-09T23:59:59.999999+00:00"
            ]
        );
        assert_eq!(bounds("1d2h30m"), ["2026-03-09T09:30:00+00:00"; 2]);
        assert_eq!(bounds("9999999999w"), ["1970-01-01T00:00:00+00:00"; 2]);
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "",
            "2",
            "h",
            "-2h",
            "2x",
            "2é",
            "1.5h",
            "20260309",
            "2026-02-30",
        ] {
            assert!(text.parse::<When>().is_err(), "{text}");
        }
    }
}

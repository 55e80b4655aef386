//! A short way for the spelling that most times have: `2026-01-31T12:30:00Z`, with up to six
//! decimals.

use jiff::civil::Date;
use nats_sink_model::record::Timestamp;

use super::{MICROS_PER_DAY, MICROS_PER_SECOND, date_of};

/// `None` for any other text, and for all that needs a rule or a refusal.
pub(super) fn timestamp(text: &str) -> Option<Timestamp> {
    let (clock, rest) = text.as_bytes().split_first_chunk::<19>()?;
    if [4, 7, 10, 13, 16].map(|at| clock[at]) != *b"--T::" {
        return None;
    }
    let micros = match rest.strip_suffix(b"Z")? {
        [] => 0,
        [b'.', decimals @ ..] if (1..=6).contains(&decimals.len()) => {
            number(decimals)? * 10_i64.pow(6 - decimals.len() as u32)
        }
        _ => return None,
    };
    let below = |end: i64, at: usize| number(&clock[at..at + 2]).filter(|it| *it < end);
    let (year, month, day) = (number(&clock[..4])?, below(13, 5)?, below(32, 8)?);
    let date = date_of(Date::new(year as i16, month as i8, day as i8).ok()?).ok()?;
    let seconds = (below(24, 11)? * 60 + below(60, 14)?) * 60 + below(60, 17)?;
    Some(Timestamp::from_micros(
        i64::from(date.epoch_days) * MICROS_PER_DAY + seconds * MICROS_PER_SECOND + micros,
    ))
}

fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |number, digit| {
        let digit = char::from(*digit).to_digit(10)?;
        Some(number * 10 + i64::from(digit))
    })
}

#[cfg(test)]
mod tests {
    use super::super::{TimeRules, Written};
    use super::*;

    #[test]
    fn whatever_it_reads_the_full_parser_reads_alike() {
        for text in [
            "2024-02-29T23:59:50Z",
            "0001-01-01T00:00:00.5Z",
            "1969-12-31T20:00:00.012345Z",
            "9999-12-31T23:59:59.999999Z",
        ] {
            assert!(timestamp(text).is_some(), "{text}");
            let places = (0..text.len()).flat_map(|at| [(at, at), (at, at + 1)]);
            for ((start, end), new) in places.flat_map(|it| (' '..='z').map(move |new| (it, new))) {
                let edited = format!("{}{new}{}", &text[..start], &text[end..]);
                let Some(time) = timestamp(&edited) else {
                    continue;
                };
                let written = Written::parse(&edited, None).unwrap();
                let full = TimeRules::default().instant_of(&written).unwrap();
                assert_eq!((full.time, full.is_cut), (time, false), "{edited}");
            }
        }
    }
}

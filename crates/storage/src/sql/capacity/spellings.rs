//! One spelling for each value of the types that no field has. Databases read these types laxly,
//! and drop in silence what they have no place for.

use std::net::IpAddr;

use super::Misfit;
use crate::sql::join;
use crate::table::fields::Digits;

const BILLION: i128 = 1_000_000_000;
const SECOND_MICROS: i128 = 1_000_000;
const HOUR_MICROS: i128 = 3600 * SECOND_MICROS;

/// From a list of SQL literals, such as `enum('a','it''s')`.
pub fn members(list: &str, has_backslash_escapes: bool) -> Vec<String> {
    let (mut members, mut characters) = (Vec::new(), list.chars().peekable());
    while characters.any(|it| it == '\'') {
        let mut member = String::new();
        while let Some(character) = characters.next() {
            member.push(match character {
                '\'' if characters.next_if_eq(&'\'').is_none() => break,
                '\\' if has_backslash_escapes => match characters.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('0') => '\0',
                    other => other.unwrap_or('\\'),
                },
                plain => plain,
            });
        }
        members.push(member);
    }
    members
}

/// The `chosen` members in the order in which the column has them.
pub(super) fn set<'a>(
    members: &[String],
    chosen: impl Iterator<Item = &'a str>,
) -> Result<String, Misfit> {
    let chosen = Vec::from_iter(chosen);
    if !chosen
        .iter()
        .all(|it| members.iter().any(|member| member == it))
    {
        return Err("a value that is not exactly one of the SET's members");
    }
    let kept = members.iter().filter(|it| chosen.contains(&it.as_str()));
    Ok(join(kept, ",", String::clone))
}

fn digits(text: &str) -> Option<i128> {
    let is_plain = text.len() <= 12 && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_plain)
}

/// Microseconds, from `1:02`, `-01:02:03` or `100:02:03.5`.
fn clock(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (hours, rest) = unsigned.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "0"));
    let (seconds, fraction) = seconds.split_once('.').unwrap_or((seconds, "0"));
    let fraction = format!("{:0<6}", fraction.trim_end_matches('0'));
    let sixtieth = |text| digits(text).filter(|number| *number < 60);
    let seconds = (digits(hours)? * 60 + sixtieth(minutes)?) * 60 + sixtieth(seconds)?;
    let micros = seconds * SECOND_MICROS + digits(&fraction).filter(|_| fraction.len() == 6)?;
    Some(if text.starts_with('-') {
        -micros
    } else {
        micros
    })
}

fn spell_clock(micros: i128) -> String {
    let sign = if micros < 0 { "-" } else { "" };
    let (seconds, fraction) = (micros.abs() / SECOND_MICROS, micros.abs() % SECOND_MICROS);
    let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    let fraction = format!(".{fraction:06}");
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}")
}

/// A time that needs a zone and has none is in UTC.
pub(super) fn time(text: &str, has_zone: bool) -> Result<String, Misfit> {
    const NO_TIME: Misfit = "a value that is no time of day such as 12:30:00";
    let start = text.rfind(['+', '-', 'Z', 'z']).filter(|at| *at > 0);
    let (time, zone) = text.split_at(start.unwrap_or(text.len()));
    let time = spell_clock(clock(time).ok_or(NO_TIME)?);
    let offset = match (zone, zone.split_at_checked(3)) {
        ("", _) if !has_zone => return Ok(time),
        _ if !has_zone => return Err("a time with a zone, which the column does not keep"),
        ("" | "Z" | "z", _) => Some(0),
        (_, Some((hours, ""))) => clock(&format!("{hours}:00")),
        (_, Some((hours, rest))) => clock(&format!("{hours}:{}", rest.trim_start_matches(':'))),
        _ => None,
    };
    let offset = offset.filter(|it| it % SECOND_MICROS == 0).ok_or(NO_TIME)?;
    let sign = if offset < 0 { "" } else { "+" };
    let offset = spell_clock(offset);
    let offset = offset.strip_suffix(":00").unwrap_or(&offset);
    Ok(format!("{time}{sign}{offset}"))
}

/// The three parts of an interval, which databases keep apart.
#[derive(Default)]
struct Interval {
    months: i128,
    days: i128,
    micros: i128,
}

impl Interval {
    /// `None` if the unit is unknown, or the amount would be rounded.
    fn add(&mut self, amount: &str, unit: &str) -> Option<()> {
        let (months, days, micros) = match unit {
            "y" | "yr" | "yrs" | "year" | "years" => (12, 0, 0),
            "mon" | "mons" | "month" | "months" => (1, 0, 0),
            "w" | "week" | "weeks" => (0, 7, 0),
            "d" | "day" | "days" => (0, 1, 0),
            "h" | "hr" | "hrs" | "hour" | "hours" => (0, 0, HOUR_MICROS),
            "m" | "min" | "mins" | "minute" | "minutes" => (0, 0, 60 * SECOND_MICROS),
            "s" | "sec" | "secs" | "second" | "seconds" => (0, 0, SECOND_MICROS),
            "ms" | "millisecond" | "milliseconds" => (0, 0, 1000),
            "us" | "microsecond" | "microseconds" => (0, 0, 1),
            _ => return None,
        };
        let amount = Digits::parse(amount).filter(|it| it.whole_digits() <= 18)?;
        let billionths = amount.unscaled(9)?;
        let (months, days) = (billionths * months, billionths * days);
        let micros = billionths * micros + days % BILLION * 24 * HOUR_MICROS;
        self.months += months / BILLION;
        self.days += days / BILLION;
        self.micros += micros / BILLION;
        (months % BILLION == 0 && micros % BILLION == 0).then_some(())
    }

    /// From lower-case text, without the `p` if it is in the form of ISO 8601.
    fn read(mut rest: &str, is_iso: bool) -> Option<Self> {
        let (mut interval, mut is_in_time) = (Self::default(), !is_iso);
        loop {
            if let Some(after) = rest.strip_prefix('t').filter(|_| !is_in_time) {
                (rest, is_in_time) = (after, true);
            }
            let end = rest.find(|it: char| !it.is_ascii_digit() && !"+-.:".contains(it));
            let (amount, after) = rest.split_at(end.unwrap_or(rest.len()));
            rest = after.trim_start();
            if amount.contains(':') {
                interval.micros += clock(amount)?;
            } else {
                let letters = rest.bytes().take_while(u8::is_ascii_alphabetic).count();
                let (unit, after) = rest.split_at(if is_iso { letters.min(1) } else { letters });
                interval.add(
                    amount,
                    if unit == "m" && !is_in_time {
                        "mon"
                    } else {
                        unit
                    },
                )?;
                rest = after.trim_start();
            }
            if rest.is_empty() {
                return Some(interval);
            }
        }
    }
}

/// From `P1DT2H`, `1h30m` or `1 mon -2 days 03:00:00`.
pub(super) fn interval(text: &str) -> Result<String, Misfit> {
    let text = text.trim().to_ascii_lowercase();
    let (read, sign) = if let Some(rest) = text.strip_prefix('p') {
        (Interval::read(rest, true), 1)
    } else if let Some(rest) = text.strip_prefix("-p") {
        (Interval::read(rest, true), -1)
    } else if let Some(rest) = text.strip_suffix(" ago") {
        (Interval::read(rest, false), -1)
    } else if let Some(rest) = text.strip_prefix('-').filter(|it| !it.contains(' ')) {
        // In Go's `-1h30m` the sign is that of the whole.
        (Interval::read(rest, false), -1)
    } else {
        (Interval::read(&text, false), 1)
    };
    let read = read.ok_or("a value that is no exact interval such as P1DT2H or 1 day 02:00:00")?;
    let [months, days, micros] = [read.months, read.days, read.micros].map(|part| part * sign);
    let (hours, rest) = (micros / HOUR_MICROS, micros % HOUR_MICROS);
    let (seconds, micros) = (rest / SECOND_MICROS, rest % SECOND_MICROS);
    Ok(format!(
        "{months} months {days} days {hours} hours {seconds} seconds {micros} microseconds"
    ))
}

pub(super) fn address(text: &str, is_always_v6: bool) -> Result<String, Misfit> {
    const NO_ADDRESS: Misfit = "a value that is no IP address";
    let (host, prefix) = text.split_once('/').unzip();
    let host = match host.unwrap_or(text).parse().or(Err(NO_ADDRESS))? {
        IpAddr::V4(host) if is_always_v6 => IpAddr::V6(host.to_ipv6_mapped()),
        host => host,
    };
    let bits = if host.is_ipv4() { 32 } else { 128 };
    match prefix.map_or(Some(bits), digits) {
        Some(prefix) if prefix == bits => Ok(host.to_string()),
        Some(prefix) if prefix < bits => Ok(format!("{host}/{prefix}")),
        _ => Err(NO_ADDRESS),
    }
}

pub(super) fn mac_address(text: &str) -> Result<String, Misfit> {
    let bytes = hex::decode(text.replace([':', '-', '.'], "")).ok();
    let bytes = bytes.filter(|bytes| bytes.len() == 6);
    let bytes = bytes.ok_or("a value that is no MAC address")?;
    Ok(join(bytes, ":", |byte| format!("{byte:02x}")))
}

//! `--mask`: ingestr's algorithms, each of which replaces the whole value of a column.

use std::str::FromStr;

use aws_lc_rs::hmac;
use chrono::{Datelike, NaiveDate};
use md5::{Digest, Md5};
use nats_sink_model::record::{Reason, Sha256};
use nats_sink_storage::table::fields::{FieldType, Misfit, Value};

const KNOWN: &str = "hash, sha256, md5, hmac, email, phone, credit_card, ssn, redact, stars, fixed, \
                     partial, first_letter, round, range, year_only and month_year";

/// `column:algorithm[:parameter]`. It has no `Debug`, because the parameter may be a key.
#[derive(Clone)]
pub struct ColumnMask {
    pub(super) column: String,
    pub(super) mask: Mask,
}

#[derive(Clone)]
pub(super) enum Mask {
    Sha256,
    Md5,
    Hmac(Box<hmac::Key>),
    Email,
    Phone,
    CreditCard,
    Ssn,
    Stars,
    Fixed(String),
    /// Keeps this many characters at each end.
    Partial(usize),
    FirstLetter,
    Round(f64),
    Range(u32),
    Year,
    Month,
}

impl FromStr for ColumnMask {
    type Err = Reason;

    /// No error quotes the text, since a misplaced key may be in any part of it.
    fn from_str(text: &str) -> Result<Self, Reason> {
        let mut parts = text.splitn(3, ':');
        let (Some(column), Some(algorithm)) = (parts.next(), parts.next()) else {
            return Err("must be column:algorithm or column:algorithm:parameter".into());
        };
        Ok(Self {
            column: column.trim().to_owned(),
            mask: Mask::named(&algorithm.trim().to_lowercase(), parts.next())?,
        })
    }
}

impl Mask {
    fn named(algorithm: &str, parameter: Option<&str>) -> Result<Self, Reason> {
        let given = parameter.filter(|text| !text.is_empty());
        let count = |default: u32| {
            let count = given.map_or(Some(default), |text| text.parse().ok());
            let problem = || format!("{algorithm} takes a whole number above 0");
            count.filter(|count| *count > 0).ok_or_else(problem)
        };
        Ok(match algorithm {
            "hash" | "sha256" => Self::Sha256,
            "md5" => Self::Md5,
            "hmac" => {
                let key = given.ok_or("hmac needs a key, as in data:hmac:KEY")?;
                Self::Hmac(Box::new(hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes())))
            }
            "email" => Self::Email,
            "phone" => Self::Phone,
            "credit_card" => Self::CreditCard,
            "ssn" => Self::Ssn,
            "redact" => Self::Fixed("REDACTED".into()),
            "stars" => Self::Stars,
            "fixed" => Self::Fixed(parameter.unwrap_or("MASKED").into()),
            "partial" => Self::Partial(count(2)? as usize),
            "first_letter" => Self::FirstLetter,
            "round" => {
                let step = given.map_or(Some(10.0), |text| text.parse::<f64>().ok());
                let step = step.filter(|step| step.is_finite() && *step > 0.0);
                Self::Round(step.ok_or("round takes a number above 0")?)
            }
            "range" => Self::Range(count(100)?),
            "year_only" => Self::Year,
            "month_year" => Self::Month,
            "random" | "uuid" | "sequential" | "noise" | "date_shift" => {
                return Err(Reason::new(format_args!(
                    "{algorithm} is not supported, because it would give a message another value \
                     each time that it is loaded. Use hmac, round, range or month_year"
                )));
            }
            _ => return Err(format!("the algorithm must be one of {KNOWN}").into()),
        })
    }

    pub fn kind(&self) -> FieldType {
        match self {
            Self::Round(_) | Self::Year => FieldType::Integer,
            _ => FieldType::Text,
        }
    }

    /// Whether values that differ stay different, as those of a key must.
    pub fn keeps_values_apart(&self) -> bool {
        matches!(self, Self::Sha256 | Self::Md5 | Self::Hmac(_))
    }

    /// False for one that needs a number or a date.
    pub fn takes_any_text(&self) -> bool {
        !matches!(
            self,
            Self::Round(_) | Self::Range(_) | Self::Year | Self::Month
        )
    }

    pub fn apply(&self, text: &str) -> Result<Value, Misfit> {
        let masked = match self {
            _ if !self.takes_any_text() && text.trim().is_empty() => return Ok(Value::Null),
            Self::Sha256 => Sha256::of(text.as_bytes()).to_string(),
            Self::Md5 => hex::encode(Md5::digest(text.as_bytes())),
            Self::Hmac(key) => hex::encode(hmac::sign(key, text.as_bytes())),
            Self::Email => email(text),
            Self::Phone => match digits(text) {
                all if all.len() < 10 => stars(&all),
                all => format!("{}-***-****", &all[..3]),
            },
            Self::CreditCard => match digits(text) {
                all if all.len() < 12 => stars(&all),
                all => ends_only(&all, 0, 4),
            },
            Self::Ssn => match digits(text) {
                all if all.len() == 9 => format!("***-**-{}", &all[5..]),
                all => stars(&all),
            },
            Self::Stars => stars(text),
            Self::Fixed(fixed) => fixed.clone(),
            Self::Partial(count) => ends_only(text, *count, *count),
            Self::FirstLetter if text.chars().count() == 1 => text.to_owned(),
            Self::FirstLetter => ends_only(text, 1, 0),
            Self::Round(step) => return Ok((((number(text)? / step).round() * step) as i64).into()),
            Self::Range(width) => {
                let width = i64::from(*width);
                let lowest = (number(text)?.floor() as i64).div_euclid(width) * width;
                format!("{lowest}-{}", lowest + width)
            }
            Self::Year => return Ok(i64::from(date(text)?.year()).into()),
            Self::Month => date(text)?.format("%Y-%m").to_string(),
        };
        Ok(masked.into())
    }
}

fn stars(text: &str) -> String {
    "*".repeat(text.chars().count())
}

fn digits(text: &str) -> String {
    text.chars().filter(char::is_ascii_digit).collect()
}

/// Stars for all but so many characters at each end, or for all if that would hide none.
fn ends_only(text: &str, leading: usize, trailing: usize) -> String {
    let length = text.chars().count();
    if length <= leading.saturating_add(trailing) {
        return stars(text);
    }
    let hidden = leading..length - trailing;
    let show = |(at, character)| if hidden.contains(&at) { '*' } else { character };
    text.chars().enumerate().map(show).collect()
}

/// What follows the `@` stays only if it is a domain. In a JSON object it would be all other values.
fn email(text: &str) -> String {
    let is_in_domain = |character: char| character.is_alphanumeric() || ".-".contains(character);
    match text.split_once('@') {
        Some((name, domain)) if domain.trim_end().chars().all(is_in_domain) => {
            format!("{}@{domain}", ends_only(name, 1, 1))
        }
        _ => ends_only(text, 2, 2),
    }
}

fn number(text: &str) -> Result<f64, Misfit> {
    const LARGEST: f64 = 1e18;
    let number = text.trim().parse::<f64>().ok();
    let number = number.filter(|number| number.abs() <= LARGEST);
    number.ok_or("is not a number of at most 18 digits")
}

/// The day as it is written, whatever zone follows.
fn date(text: &str) -> Result<NaiveDate, Misfit> {
    let read = NaiveDate::parse_and_remainder(text.trim(), "%Y-%m-%d").ok();
    let date = read.map(|(date, _)| date).filter(|date| date.year() >= 100);
    date.ok_or("does not start with a date such as 2026-01-31")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(algorithm: &str, text: &str) -> Result<Option<String>, Misfit> {
        let ColumnMask { mask, .. } = format!("data:{algorithm}").parse().unwrap();
        Ok(mask.apply(text)?.to_text())
    }

    #[test]
    fn each_algorithm_gives_ingestrs_result() {
        let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let hmac = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
        for (algorithm, text, wanted) in [
            ("HASH", "abc", sha256),
            ("md5", "abc", "900150983cd24fb0d6963f7d28e17f72"),
            ("hmac:Jefe", "what do ya want for nothing?", hmac),
            ("email", "ann.lee@example.com", "a*****e@example.com"),
            ("email", "al@example.com", "**@example.com"),
            ("email", "nobody", "no**dy"),
            ("phone", "+1 (415) 555-1234", "141-***-****"),
            ("phone", "555-1234", "*******"),
            ("credit_card", "4111 1111 1111 1234", "************1234"),
            ("ssn", "123-45-6789", "***-**-6789"),
            ("redact", "x", "REDACTED"),
            ("stars", "größe", "*****"),
            ("fixed:a:b", "x", "a:b"),
            ("fixed", "x", "MASKED"),
            ("partial:1", "größe", "g***e"),
            ("partial", "four", "****"),
            ("first_letter", "Änne", "Ä***"),
            ("round", "1235", "1240"),
            ("range:10", "-57.5", "-60--50"),
            ("year_only", "2026-12-31T23:30:00-05:00", "2026"),
            ("month_year", "2026-02-03", "2026-02"),
        ] {
            let found = masked(algorithm, text);
            assert_eq!(found, Ok(Some(wanted.into())), "{algorithm}");
        }
    }

    #[test]
    fn an_email_mask_shows_nothing_that_follows_the_address() {
        let found = masked("email", r#"{"to":"a@b.c","pin":1234}"#);
        assert_eq!(found, Ok(Some(format!("{{\"{}4}}", "*".repeat(21)))));
    }

    #[test]
    fn a_value_that_is_no_number_or_date_is_refused_and_a_blank_one_is_null() {
        for algorithm in ["round", "range", "year_only", "month_year"] {
            assert!(masked(algorithm, "NaN").is_err());
            assert_eq!(masked(algorithm, " "), Ok(None));
        }
    }
}

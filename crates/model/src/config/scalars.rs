//! Booleans, bounded numbers and plain text, with the coercions that nats-sinks allows.

use std::time::Duration;

use super::{Reader, Setting, schema_of_type};
use crate::json::Json;

/// The upper bound of a number that has none.
pub const UNBOUNDED: i64 = i64::MAX;

impl Setting for String {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        if reader.is_tilde(value) {
            reader.note_meaning("~".into());
            return Some("~".into());
        }
        let text = value.as_str().map(str::to_owned);
        text.or_else(|| reader.wrong_type("text in double quotes", value))
    }

    fn effective(&self) -> Json {
        self.as_str().into()
    }

    fn schema() -> Json {
        schema_of_type("string")
    }
}

/// Any JSON at all.
impl Setting for Json {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        reader.free_form(value)
    }

    fn effective(&self) -> Json {
        self.clone()
    }

    fn schema() -> Json {
        super::empty_object()
    }
}

impl Setting for bool {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let word = match value {
            Json::Bool(value) => return Some(*value),
            Json::Number(number) => number.as_f64().to_string(),
            Json::String(text) => text.to_ascii_lowercase(),
            _ => return reader.wrong_type("true or false", value),
        };
        let truth = match word.as_str() {
            "1" | "true" | "t" | "yes" | "y" | "on" => true,
            "0" | "false" | "f" | "no" | "n" | "off" => false,
            _ => return reader.refuse("must be true or false"),
        };
        reader.note_meaning(truth.into());
        Some(truth)
    }

    fn effective(&self) -> Json {
        (*self).into()
    }

    fn schema() -> Json {
        schema_of_type("boolean")
    }
}

/// A number in text may group its digits with single underscores.
fn digits_of(text: &str) -> Option<String> {
    (!text.split('_').any(str::is_empty)).then(|| text.replace('_', ""))
}

/// Saturates, so that a huge value fails an upper bound and passes where there is none.
fn whole_number(value: &Json) -> Option<i64> {
    use std::num::IntErrorKind::PosOverflow;
    let parse = |digits: &str| match digits.parse::<i64>() {
        Err(error) if *error.kind() == PosOverflow => Some(i64::MAX),
        parsed => parsed.ok(),
    };
    match value {
        Json::Bool(value) => Some(i64::from(*value)),
        Json::Number(number) if number.is_integer() => parse(number.as_str()),
        Json::Number(number) => {
            let float = number.as_f64();
            (float.fract() == 0.0 && float.abs() < i64::MAX as f64).then_some(float as i64)
        }
        Json::String(text) => {
            let text = text.trim();
            let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
            let is_whole = !fraction.is_empty() && fraction.bytes().all(|digit| digit == b'0');
            parse(&digits_of(whole)?).filter(|_| is_whole)
        }
        _ => None,
    }
}

fn finite_number(value: &Json) -> Option<f64> {
    let number = match value {
        Json::Bool(value) => f64::from(u8::from(*value)),
        Json::Number(number) => number.as_f64(),
        Json::String(text) => digits_of(text.trim())?.parse().ok()?,
        _ => return None,
    };
    number.is_finite().then_some(number)
}

fn range_text(minimum: i64, maximum: i64) -> String {
    match maximum {
        UNBOUNDED => format!("of at least {minimum}"),
        _ => format!("from {minimum} to {maximum}"),
    }
}

fn range_schema(kind: &str, lower_keyword: &str, minimum: i64, maximum: i64) -> Json {
    let schema = schema_of_type(kind).with(lower_keyword, minimum);
    match maximum {
        UNBOUNDED => schema,
        _ => schema.with("maximum", maximum),
    }
}

/// Long enough to mean "never", and short enough to add to a clock.
const LONGEST_WAIT: Duration = Duration::from_secs(100 * 365 * 86_400);

/// An integer from `MIN` to `MAX`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
pub struct Int<const MIN: i64, const MAX: i64>(i64);

impl<const MIN: i64, const MAX: i64> Int<MIN, MAX> {
    pub fn new(value: i64) -> Option<Self> {
        (MIN..=MAX).contains(&value).then_some(Self(value))
    }

    pub const fn get(self) -> i64 {
        self.0
    }

    /// As a count or a size. Compiles only where the range has no negative numbers.
    pub fn usize(self) -> usize {
        usize::try_from(self.u64()).unwrap_or(usize::MAX)
    }

    pub const fn u64(self) -> u64 {
        const { assert!(MIN >= 0) };
        self.0.unsigned_abs()
    }

    pub fn millis(self) -> Duration {
        Duration::from_millis(self.u64()).min(LONGEST_WAIT)
    }

    pub fn seconds(self) -> Duration {
        Duration::from_secs(self.u64()).min(LONGEST_WAIT)
    }
}

impl<const MIN: i64, const MAX: i64> Setting for Int<MIN, MAX> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let number = whole_number(&reader.as_number(value)).and_then(Self::new);
        let number = number.inspect(|number| reader.note_meaning(number.effective()));
        number.or_else(|| reader.refuse(format!("must be a whole number {}", range_text(MIN, MAX))))
    }

    fn effective(&self) -> Json {
        self.0.into()
    }

    fn schema() -> Json {
        range_schema("integer", "minimum", MIN, MAX)
    }
}

/// A finite number from `MIN` to `MAX`. `MIN` itself is allowed unless `ABOVE` is set.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Float<const MIN: i64, const MAX: i64, const ABOVE: bool = false>(f64);

/// A finite number above zero and at most `MAX`.
pub type PositiveFloat<const MAX: i64> = Float<0, MAX, true>;

impl<const MIN: i64, const MAX: i64, const ABOVE: bool> Float<MIN, MAX, ABOVE> {
    pub const fn get(self) -> f64 {
        self.0
    }

    pub fn seconds(self) -> Duration {
        Duration::from_secs_f64(self.0.clamp(0.0, LONGEST_WAIT.as_secs_f64()))
    }
}

impl<const MIN: i64, const MAX: i64, const ABOVE: bool> Setting for Float<MIN, MAX, ABOVE> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let fits = |number: &f64| {
            let high_enough = if ABOVE {
                *number > MIN as f64
            } else {
                *number >= MIN as f64
            };
            high_enough && (MAX == UNBOUNDED || *number <= MAX as f64)
        };
        let value = reader.as_number(value);
        let number = finite_number(&value).filter(fits);
        number
            .inspect(|_| reader.note_meaning(value))
            .map(Self)
            .or_else(|| {
                let range = match (ABOVE, MAX) {
                    (true, UNBOUNDED) => format!("above {MIN}"),
                    (true, _) => format!("above {MIN} and at most {MAX}"),
                    (false, _) => range_text(MIN, MAX),
                };
                reader.refuse(format!("must be a number {range}"))
            })
    }

    fn effective(&self) -> Json {
        self.0.into()
    }

    fn schema() -> Json {
        let lower_keyword = if ABOVE { "exclusiveMinimum" } else { "minimum" };
        range_schema("number", lower_keyword, MIN, MAX)
    }
}

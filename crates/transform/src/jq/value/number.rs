//! Numbers, which keep their digits until they are computed with.

use std::cmp::Ordering;
use std::fmt;
use std::rc::Rc;

use nats_sink_model::json;

use crate::jq::meter::charge_text;

/// Up to here, a float holds every integer.
const LARGEST_EXACT_FLOAT: f64 = (1_u64 << 53) as f64;

#[derive(Clone)]
pub(in crate::jq) enum Number {
    Integer(i64),
    Float(f64),
    /// Any other JSON number, as it was written.
    Spelt(Rc<str>),
}

impl Number {
    /// `text` must be a JSON number.
    pub fn spelt(text: &str) -> Self {
        charge_text(text.len());
        match text.parse() {
            Ok(integer) if text != "-0" => Self::Integer(integer),
            _ => Self::Spelt(text.into()),
        }
    }

    /// Also takes what JSON forbids and jq allows, such as `007` and `.5`.
    pub fn parse(text: &str) -> Option<Self> {
        let is_numeric = |byte: u8| byte.is_ascii_digit() || b"+-.eE".contains(&byte);
        if !text.bytes().all(is_numeric) {
            None
        } else if text.parse::<i64>().is_ok() || json::validate(text.as_bytes()).is_ok() {
            Some(Self::spelt(text))
        } else {
            text.parse().ok().map(Self::Float)
        }
    }

    pub fn to_f64(&self) -> f64 {
        match self {
            Self::Integer(integer) => *integer as f64,
            Self::Float(float) => *float,
            Self::Spelt(text) => {
                charge_text(text.len());
                text.parse().unwrap_or(f64::NAN)
            }
        }
    }

    /// `None` unless it is whole, and known to the last digit.
    pub fn to_integer(&self) -> Option<i64> {
        if let Self::Integer(integer) = self {
            return Some(*integer);
        }
        let float = self.to_f64();
        (float.fract() == 0.0 && float.abs() <= LARGEST_EXACT_FLOAT).then_some(float as i64)
    }

    pub fn is_spelt_as_integer(&self) -> bool {
        match self {
            Self::Integer(_) => true,
            Self::Float(_) => false,
            Self::Spelt(text) => {
                charge_text(text.len());
                !text.contains(['.', 'e', 'E'])
            }
        }
    }

    pub fn negated(&self) -> Self {
        match self {
            Self::Float(float) => Self::Float(-float),
            Self::Integer(integer) if *integer != i64::MIN => Self::Integer(-integer),
            _ => {
                let text = self.to_string();
                match text.strip_prefix('-') {
                    Some(positive) => Self::spelt(positive),
                    None => Self::spelt(&format!("-{text}")),
                }
            }
        }
    }

    /// Exact between integers while the result fits in 64 bits, and otherwise as floats.
    pub fn combine(
        &self,
        other: &Self,
        exactly: fn(i64, i64) -> Option<i64>,
        roughly: fn(f64, f64) -> f64,
    ) -> Self {
        if let (Self::Integer(left), Self::Integer(right)) = (self, other)
            && let Some(result) = exactly(*left, *right)
        {
            return Self::Integer(result);
        }
        Self::Float(roughly(self.to_f64(), other.to_f64()))
    }

    /// Two numbers that were not computed compare by all their digits. NaN is the least.
    pub fn compare(&self, other: &Self) -> Ordering {
        if let (Self::Integer(left), Self::Integer(right)) = (self, other) {
            return left.cmp(right);
        }
        let (left, right) = (self.to_f64(), other.to_f64());
        let is_computed = matches!(self, Self::Float(_)) || matches!(other, Self::Float(_));
        match left.partial_cmp(&right) {
            None => right.is_nan().cmp(&left.is_nan()),
            Some(Ordering::Equal) if !is_computed && left != 0.0 => {
                let order = magnitude(&self.to_string()).cmp(&magnitude(&other.to_string()));
                if left < 0.0 { order.reverse() } else { order }
            }
            Some(order) => order,
        }
    }
}

/// Of a number that is not zero: the power of ten of its first digit, and its significant digits.
fn magnitude(text: &str) -> (i64, String) {
    let unsigned = text.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let significant = digits.trim_start_matches('0');
    let shift = significant.len() as i64 - fraction.len() as i64;
    let power = exponent.parse().unwrap_or(i64::MAX).saturating_add(shift);
    (power, significant.trim_end_matches('0').to_owned())
}

/// As jq writes it: NaN is `null`, and an infinity is the largest float.
impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => write!(formatter, "{integer}"),
            Self::Spelt(text) => formatter.write_str(text),
            Self::Float(float) if float.is_nan() => formatter.write_str("null"),
            Self::Float(float) if float.fract() == 0.0 && float.abs() < 1e17 => {
                write!(formatter, "{float}")
            }
            Self::Float(float) => write!(formatter, "{:?}", float.clamp(f64::MIN, f64::MAX)),
        }
    }
}

//! JSON numbers, and the way Python prints them.

use std::fmt::Write;

/// A JSON number as it was spelt. Two numbers are equal when their spelling is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub struct Number(Box<str>);

impl Number {
    pub(super) fn spelt(text: &str) -> Self {
        Self(text.into())
    }

    /// `None` for NaN and the infinities, which JSON cannot hold.
    pub fn from_f64(value: f64) -> Option<Self> {
        value.is_finite().then(|| {
            let mut text = String::new();
            push_python_float(&mut text, value);
            Self(text.into())
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// True when written without a fraction or an exponent: `1.0` is not an integer.
    pub fn is_integer(&self) -> bool {
        !self.0.contains(['.', 'e', 'E'])
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    /// The nearest float, which is infinite for a literal such as `1e999`.
    pub fn as_f64(&self) -> f64 {
        self.0.parse().unwrap_or(f64::NAN)
    }

    /// The spelling under a hash. A literal too large for a float has none, and keeps its own.
    pub fn canonical(&self) -> Self {
        match self.as_str() {
            "-0" => Self::spelt("0"),
            _ if self.is_integer() => self.clone(),
            _ => Self::from_f64(self.as_f64()).unwrap_or_else(|| self.clone()),
        }
    }
}

/// Python's `repr` of a finite float.
///
/// The digits come from Ryū because it breaks ties towards even, as Python does and the standard
/// library does not. The two also agree on notation, except between 1e-5 and 1e-4 and in how the
/// exponent is padded.
pub(super) fn push_python_float(out: &mut String, value: f64) {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format_finite(value);
    let (sign, magnitude) = text.split_at(usize::from(text.starts_with('-')));
    if let Some(digits) = magnitude.strip_prefix("0.0000") {
        let (first, rest) = digits.split_at(1);
        let point = if rest.is_empty() { "" } else { "." };
        return out.extend([sign, first, point, rest, "e-05"]);
    }
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return out.push_str(text);
    };
    out.push_str(mantissa);
    let _ = match exponent.strip_prefix('-') {
        Some(digits) => write!(out, "e-{digits:0>2}"),
        None => write!(out, "e+{exponent:0>2}"),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_numbers_are_spelt_as_python_prints_them() {
        for (sent, canonical) in [
            ("-0", "0"),
            ("-0.0", "-0.0"),
            ("1E3", "1000.0"),
            ("1.10", "1.1"),
            ("1e15", "1000000000000000.0"),
            ("1e16", "1e+16"),
            ("1.5e300", "1.5e+300"),
            ("0.0001", "0.0001"),
            ("0.00001", "1e-05"),
            ("-0.0000123", "-1.23e-05"),
            ("1e-7", "1e-07"),
            ("2.5e-400", "0.0"),
            ("1125899906842624.25", "1125899906842624.2"),
            ("18446744073709551616", "18446744073709551616"),
            ("1e999", "1e999"),
        ] {
            assert_eq!(Number::spelt(sent).canonical().as_str(), canonical);
        }
    }
}

//! A number as its decimal digits, so that it can be converted exactly or not at all.

/// `digits` times ten to the power of `exponent`.
#[derive(Debug, PartialEq, Eq)]
pub struct Digits {
    negative: bool,
    /// With no zero at either end, and so empty for zero.
    digits: String,
    exponent: i64,
}

impl Digits {
    /// Takes what JSON does, and also a plus sign and leading zeros.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        if !is_digits(whole) || !is_digits(fraction) {
            return None;
        }
        let all = [whole, fraction].concat();
        let significant = all.trim_end_matches('0');
        let exponent = i64::from(exponent.parse::<i32>().ok()?);
        let exponent = exponent + whole.len() as i64 - significant.len() as i64;
        let digits = significant.trim_start_matches('0').to_owned();
        Some(Self {
            negative: text.starts_with('-') && !digits.is_empty(),
            exponent: if digits.is_empty() { 0 } else { exponent },
            digits,
        })
    }

    /// How many digits stand before the point.
    pub fn whole_digits(&self) -> i64 {
        (self.digits.len() as i64 + self.exponent).max(0)
    }

    /// How many digits stand after the point.
    pub fn decimals(&self) -> i64 {
        (-self.exponent).max(0)
    }

    /// The digits that are no zeros at either end, and how many of them stand before the point.
    /// That is less than none for 0.01.
    pub fn significant(&self) -> (&str, i64) {
        (&self.digits, self.digits.len() as i64 + self.exponent)
    }

    /// The number times ten to the power of `scale`, if that is whole and fits.
    pub fn unscaled(&self, scale: u8) -> Option<i128> {
        self.rounded(scale)
            .filter(|_| self.decimals() <= scale.into())
    }

    /// The same, rounded to the nearest whole number. A half goes away from zero, as in SQL.
    pub fn rounded(&self, scale: u8) -> Option<i128> {
        let (magnitude, first_cut) = self.cut(scale.into())?;
        let magnitude = magnitude.checked_add((first_cut >= Some(b'5')).into())?;
        Some(if self.negative { -magnitude } else { magnitude })
    }

    /// The greatest whole number up to the number times ten to this power, if it fits.
    pub fn floor(&self, power: i8) -> Option<i128> {
        let (magnitude, first_cut) = self.cut(power.into())?;
        if self.negative {
            Some(-magnitude - i128::from(first_cut.is_some()))
        } else {
            Some(magnitude)
        }
    }

    /// Whether the number times ten to this power is whole.
    pub fn is_whole_times(&self, power: i8) -> bool {
        self.digits.is_empty() || self.exponent + i64::from(power) >= 0
    }

    /// Of the magnitude times ten to this power: the whole part, and the first decimal unless all
    /// of them are zero.
    fn cut(&self, power: i64) -> Option<(i128, Option<u8>)> {
        if self.digits.is_empty() {
            return Some((0, None));
        }
        let shift = self.exponent + power;
        if shift >= 0 {
            let factor = 10_i128.checked_pow(shift.try_into().ok()?)?;
            return Some((self.digits.parse::<i128>().ok()?.checked_mul(factor)?, None));
        }
        let Ok(kept) = usize::try_from(self.digits.len() as i64 + shift) else {
            return Some((0, Some(b'0')));
        };
        let whole = match &self.digits[..kept] {
            "" => 0,
            digits => digits.parse().ok()?,
        };
        Some((whole, Some(self.digits.as_bytes()[kept])))
    }

    /// True if printing `float` gives these digits back, at its shortest or at their length.
    pub fn survive_in(&self, float: f64) -> bool {
        let is_same = |printed: String| Self::parse(&printed).as_ref() == Some(self);
        let decimals = self.digits.len().saturating_sub(1);
        // No float has more digits than this.
        const LONGEST: usize = 767;
        (float.is_normal() && self.digits.len() <= f64::DIGITS as usize)
            || is_same(format!("{float:e}"))
            || (decimals < LONGEST && is_same(format!("{float:.decimals$e}")))
    }
}

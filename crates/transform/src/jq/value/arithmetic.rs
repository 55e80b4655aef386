//! jq's operators.

use std::mem::take;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::rc::Rc;

use jaq_core::Error;
use jaq_core::ops::Math;

use super::{Computed, Members, Nested, Number, Value};
use crate::jq::meter::{charge, charge_text};

fn mismatch(left: &Value, operator: Math, right: &Value) -> Computed {
    Err(Error::math(left.blamed(), operator, right.blamed()))
}

fn zero_divisor(divisor: Number) -> Computed {
    Err(Value::Number(divisor).unfit("divisor, because it is zero"))
}

/// The right side wins, except between two objects if the merge `is_deep`.
fn merge(mut left: Rc<Nested<Members>>, right: &Nested<Members>, is_deep: bool) -> Value {
    let merged = Nested::members_mut(&mut left);
    merged.note_inside(right.depth - 1);
    for (name, new) in right.iter() {
        let slot = merged.slot(name);
        *slot = match (take(slot), new) {
            (Value::Object(old), Value::Object(new)) if is_deep => merge(old, new, true),
            _ => new.clone(),
        };
    }
    Value::Object(left)
}

impl Add for Value {
    type Output = Computed;

    fn add(self, other: Self) -> Computed {
        charge(1);
        Ok(match (self, other) {
            (Self::Null, value) | (value, Self::Null) => value,
            (Self::Number(left), Self::Number(right)) => {
                Self::Number(left.combine(&right, i64::checked_add, f64::add))
            }
            (Self::Text(mut left), Self::Text(right)) => {
                let copied = usize::from(Rc::strong_count(&left) > 1) * left.len();
                charge_text(copied + right.len());
                Rc::make_mut(&mut left).push_str(&right);
                Self::Text(left)
            }
            (Self::Array(mut left), Self::Array(right)) => {
                charge(right.len());
                let joined = Nested::items_mut(&mut left);
                joined.note_inside(right.depth - 1);
                joined.content.extend_from_slice(&right.content);
                Self::Array(left)
            }
            (Self::Object(left), Self::Object(right)) => merge(left, &right, false),
            (left, right) => return mismatch(&left, Math::Add, &right),
        })
    }
}

impl Sub for Value {
    type Output = Computed;

    fn sub(self, other: Self) -> Computed {
        charge(1);
        match (&self, &other) {
            (Self::Number(left), Self::Number(right)) => {
                let difference = left.combine(right, i64::checked_sub, f64::sub);
                Ok(Self::Number(difference))
            }
            (Self::Array(left), Self::Array(right)) => {
                let kept = left.iter().filter(|item| !right.contains(item));
                Ok(kept.cloned().collect())
            }
            _ => mismatch(&self, Math::Sub, &other),
        }
    }
}

impl Mul for Value {
    type Output = Computed;

    fn mul(self, other: Self) -> Computed {
        charge(1);
        Ok(match (self, other) {
            (Self::Number(left), Self::Number(right)) => {
                Self::Number(left.combine(&right, i64::checked_mul, f64::mul))
            }
            (Self::Text(text), Self::Number(times)) | (Self::Number(times), Self::Text(text)) => {
                let times = times.to_f64();
                if times < 0.0 || times.is_nan() {
                    return Ok(Self::Null);
                }
                let times = if text.is_empty() { 0 } else { times as usize };
                charge_text(text.len().saturating_mul(times));
                Self::Text(Rc::new(text.repeat(times)))
            }
            (Self::Object(left), Self::Object(right)) => merge(left, &right, true),
            (left, right) => return mismatch(&left, Math::Mul, &right),
        })
    }
}

impl Div for Value {
    type Output = Computed;

    fn div(self, other: Self) -> Computed {
        charge(1);
        match (&self, &other) {
            (Self::Number(_), Self::Number(right)) if right.to_f64() == 0.0 => {
                zero_divisor(right.clone())
            }
            (Self::Number(left), Self::Number(right)) => {
                let exactly = |left: i64, right: i64| {
                    let quotient = left.checked_div(right)?;
                    (left.checked_rem(right)? == 0).then_some(quotient)
                };
                Ok(Self::Number(left.combine(right, exactly, f64::div)))
            }
            (Self::Text(_), Self::Text(_)) => Ok(match (self.as_text()?, other.as_text()?) {
                ("", _) => Self::array(Vec::new()),
                (text, "") => text.chars().map(|it| Self::from(it.to_string())).collect(),
                (text, separator) => text.split(separator).map(Self::text).collect(),
            }),
            _ => mismatch(&self, Math::Div, &other),
        }
    }
}

impl Rem for Value {
    type Output = Computed;

    /// Both sides lose their fractions first.
    fn rem(self, other: Self) -> Computed {
        charge(1);
        match (&self, &other) {
            (Self::Number(_), Self::Number(right)) if right.to_f64().trunc() == 0.0 => {
                zero_divisor(right.clone())
            }
            (Self::Number(left), Self::Number(right)) => {
                let roughly = |left: f64, right: f64| left.trunc() % right.trunc();
                Ok(Self::Number(left.combine(right, i64::checked_rem, roughly)))
            }
            _ => mismatch(&self, Math::Rem, &other),
        }
    }
}

impl Neg for Value {
    type Output = Computed;

    fn neg(self) -> Computed {
        Ok(Self::Number(self.as_number()?.negated()))
    }
}

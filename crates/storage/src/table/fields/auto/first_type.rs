//! The type of a new column, of which only one value is known.
//!
//! No column is ever turned into text, so a guess that is too narrow would reject each later message
//! that disproves it.

use crate::table::fields::infer::ends_like_a_time;
use crate::table::fields::{Digits, FieldType};

const AMOUNT_DECIMALS: u8 = 4;
const AMOUNT: FieldType = FieldType::Decimal {
    precision: 18,
    scale: AMOUNT_DECIMALS,
};
/// A number of so many digits may be a hash, of which half are too large for 63 bits.
const HASH_DIGITS: i64 = 17;

/// What can become of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    Widens,
    /// The store cannot change its type.
    Fixed,
    /// It is fixed too, and must keep all different values apart.
    Key,
}

/// For the first value of a key, which is valid JSON and not null.
pub fn first_type(key: &str, json: &str, outlook: Outlook) -> FieldType {
    match json.as_bytes().first() {
        Some(b'{' | b'[') => FieldType::Json,
        Some(b't' | b'f') => FieldType::Boolean,
        Some(b'"') if outlook != Outlook::Key && is_instant(key, json) => FieldType::Timestamp,
        Some(b'"') => FieldType::Text,
        _ => of_number(json, outlook).unwrap_or(FieldType::Text),
    }
}

/// Both the name and the value must say so. Without a zone, the instant would be a guess.
fn is_instant(key: &str, json: &str) -> bool {
    let text = json.trim_matches('"');
    let time_of_day = text.get("2026-01-31T".len()..).unwrap_or_default();
    text.get(4..5) == Some("-")
        && time_of_day.contains(['Z', 'z', '+', '-'])
        && ends_like_a_time(key)
        && FieldType::Timestamp.read_json(json).is_ok()
}

fn of_number(json: &str, outlook: Outlook) -> Option<FieldType> {
    let digits = Digits::parse(json)?;
    let widest = |scale: i64| {
        let scale = u8::try_from(scale).ok()?;
        let precision = FieldType::MAX_PRECISION;
        (scale <= precision).then_some(FieldType::Decimal { precision, scale })
    };
    let may_outgrow = outlook != Outlook::Widens && digits.whole_digits() >= HASH_DIGITS;
    let candidates = if !json.contains(['.', 'e', 'E']) {
        [
            (!may_outgrow).then_some(FieldType::Integer),
            widest(0),
            None,
        ]
    } else if outlook == Outlook::Key {
        [widest(digits.decimals().max(9)), None, None]
    } else {
        let amount = (!json.contains(['e', 'E'])).then_some(AMOUNT);
        [amount, Some(FieldType::Float), widest(digits.decimals())]
    };
    let mut candidates = candidates.into_iter().flatten();
    candidates.find(|kind| kind.read_json(json).is_ok())
}

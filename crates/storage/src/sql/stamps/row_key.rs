//! The text under which the side table keeps a key. It compares as bytes in every database.

use std::fmt::Write;

use nats_sink_model::record::Sha256;

use crate::table::Table;
use crate::table::fields::Value;

/// The width of the column.
pub(super) const MOST_CHARS: u16 = 100;

/// The start of a SHA-256, in hexadecimal digits.
pub(super) fn digest(text: &str, digits: usize) -> String {
    hex::encode(&Sha256::of(text.as_bytes()).0[..digits / 2])
}

/// A short key is spelt out, which keeps neighbours together in the index. Any other is a digest.
pub(super) fn spell<'a>(prefix: &str, parts: impl Iterator<Item = &'a Value> + Clone) -> String {
    let mut text = String::with_capacity(32);
    text.push_str(prefix);
    let mut is_plain = true;
    for (index, part) in parts.clone().enumerate() {
        text.push(if index == 0 { ':' } else { ',' });
        let start = text.len();
        push(&mut text, part);
        let mut bytes = text[start..].bytes();
        is_plain &= bytes.all(|byte| byte.is_ascii_graphic() && byte != b',');
    }
    if is_plain && text.len() <= usize::from(MOST_CHARS) {
        return text;
    }
    let counted = parts.map(|part| {
        let mut text = String::new();
        push(&mut text, part);
        format!("{}:{text}", text.len())
    });
    format!("{prefix}#{}", digest(&String::from_iter(counted), 32))
}

fn push(text: &mut String, part: &Value) {
    match part {
        Value::Text(plain) => text.push_str(plain),
        Value::Integer(number) => write!(text, "{number}").expect("a string takes any text"),
        // A key keeps its text when its column is given more decimals.
        Value::Decimal(number) if number.scale > 0 => {
            let digits = number.to_string();
            text.push_str(digits.trim_end_matches('0').trim_end_matches('.'));
        }
        other => text.push_str(&other.to_text().unwrap_or_default()),
    }
}

/// How the keys of one table are spelt.
#[derive(Clone)]
pub(super) struct RowKeys {
    /// It stands for the key's columns, so that the stamps of an earlier key are not mistaken.
    pub prefix: String,
    /// The positions of those columns, in the order of their names.
    positions: Vec<usize>,
}

impl RowKeys {
    pub fn of(table: &Table) -> Self {
        let name = |at: &usize| table.columns[*at].name.as_str().to_ascii_lowercase();
        let mut positions = table.key.clone();
        positions.sort_by_key(name);
        let names = Vec::from_iter(positions.iter().map(name));
        Self {
            prefix: digest(&names.join(","), 6),
            positions,
        }
    }

    pub fn of_row(&self, row: &[Value]) -> String {
        spell(&self.prefix, self.positions.iter().map(|at| &row[*at]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::fields::Decimal;

    #[test]
    fn keys_are_spelt_as_the_stored_format_says() {
        let spelt = |parts: &[Value]| spell("p", parts.iter());
        let decimal = |unscaled| Value::Decimal(Decimal { unscaled, scale: 2 });
        assert_eq!(spelt(&["a".into(), Value::Integer(-7)]), "p:a,-7");
        assert_eq!(
            spelt(&[decimal(1000), decimal(50), decimal(0)]),
            "p:10,0.5,0"
        );
        for odd in ["a,b", "a ", "é", "\0", &"k".repeat(99)] {
            let expected = digest(&format!("{}:{odd}", odd.len()), 32);
            assert_eq!(spelt(&[odd.into()]), format!("p#{expected}"));
        }
        assert_eq!(digest("id", 6), "a56145");
    }
}

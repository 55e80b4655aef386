//! Values that a column would change with neither an error nor a note, even in strict mode.

use nats_sink_storage::sql::{DbError, Description};
use nats_sink_storage::table::fields::{Digits, Value};
use nats_sink_storage::table::{Row, Table};

enum Limit {
    /// An `ENUM` takes a number for a position, and ignores case and trailing spaces.
    Members(Vec<String>),
    /// A `CHAR` drops trailing spaces.
    Unpadded,
    /// MySQL's `JSON` keeps a number as 64 bits.
    ShortNumbers,
}

/// The limits of a table's columns, each with its position. Most tables have none.
pub(super) struct Limits(Vec<(usize, Limit)>);

impl Limits {
    pub fn of(table: &Table, stored: &Description) -> Self {
        let limit = |at: usize| {
            let declared = &stored.column(&table.columns[at].name)?.type_name;
            let limit = match declared.split_once('(').unwrap_or((declared, "")) {
                ("enum", list) => Limit::Members(members(list)),
                ("char", _) => Limit::Unpadded,
                ("json", _) => Limit::ShortNumbers,
                _ => return None,
            };
            Some((at, limit))
        };
        Self((0..table.columns.len()).filter_map(limit).collect())
    }

    pub fn check(&self, table: &Table, rows: &[Row]) -> Result<(), DbError> {
        for (at, limit) in &self.0 {
            if let Some(problem) = rows.iter().find_map(|row| limit.problem(&row[*at])) {
                let column = &table.columns[*at].name;
                return Err(DbError::refused(problem, table, Some(column)));
            }
        }
        Ok(())
    }
}

impl Limit {
    fn problem(&self, value: &Value) -> Option<&'static str> {
        let text = value.as_str()?;
        match self {
            Self::Members(members) => (!members.iter().any(|member| member == text))
                .then_some("a value that is not exactly one of the ENUM's members"),
            Self::Unpadded => text
                .ends_with(' ')
                .then_some("a trailing space, which CHAR would drop"),
            Self::ShortNumbers => (!numbers_in(text).all(fits_64_bits))
                .then_some("a number that the type JSON would round and LONGTEXT would keep"),
        }
    }
}

/// From a list of SQL literals, such as `'a','it''s')`.
fn members(list: &str) -> Vec<String> {
    let (mut members, mut characters) = (Vec::new(), list.chars().peekable());
    while characters.any(|it| it == '\'') {
        let mut member = String::new();
        while let Some(character) = characters.next() {
            member.push(match character {
                '\'' if characters.next_if_eq(&'\'').is_none() => break,
                '\\' => match characters.next() {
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

fn numbers_in(json: &str) -> impl Iterator<Item = &str> {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let is_gap = move |character: char| {
        let was_escaped = is_escaped;
        is_escaped = character == '\\' && !was_escaped;
        is_in_string ^= character == '"' && !was_escaped;
        is_in_string || !matches!(character, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    };
    // The last letter of `true` and `false` is no number.
    json.split(is_gap).filter(|word| !matches!(*word, "" | "e"))
}

fn fits_64_bits(number: &str) -> bool {
    number.parse::<i64>().is_ok()
        || number.parse::<u64>().is_ok()
        || Digits::parse(number)
            .zip(number.parse().ok())
            .is_some_and(|(digits, double)| digits.survive_in(double))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_members_of_an_enum_are_unescaped() {
        assert_eq!(
            members(r"'a''b','c\\d','x,y','')"),
            ["a'b", r"c\d", "x,y", ""]
        );
    }

    #[test]
    fn numbers_are_found_only_outside_strings() {
        let json = r#"{"1\"2":[true,-3.5e+1,"4\\",5],"e":false}"#;
        assert_eq!(Vec::from_iter(numbers_in(json)), ["-3.5e+1", "5"]);
    }
}

//! Values that MySQL would change with neither an error nor a note.

use std::borrow::Cow;

use nats_sink_storage::sql::{Capacity, DbError, Description};
use nats_sink_storage::table::fields::{Digits, Value};
use nats_sink_storage::table::{Row, Table};

/// In a column of text, MySQL would drop the fraction of a second, and give a date a time of day.
/// The keys of stored rows have that time of day, so a date in a key keeps it.
pub(super) fn spell_times_for_text(
    description: &Description,
    table: &Table,
    rows: &mut Cow<'_, [Row]>,
) {
    let is_text = |at: &usize| {
        let stored = description.column(&table.columns[*at].name);
        stored.is_some_and(|it| matches!(it.capacity, Capacity::Text { .. }))
    };
    let texts = Vec::from_iter((0..table.columns.len()).filter(is_text));
    for index in 0..rows.len() {
        for at in texts.iter().copied() {
            let text = match &rows[index][at] {
                Value::Timestamp(time) => {
                    let iso = time.to_string();
                    iso.trim_end_matches("+00:00").replace('T', " ")
                }
                Value::Date(date) if !table.key.contains(&at) => date.to_string(),
                _ => continue,
            };
            Row::make_mut(&mut rows.to_mut()[index])[at] = text.into();
        }
    }
}

/// The type `JSON` keeps a number as 64 bits.
pub(super) fn refuse_long_numbers(
    description: &Description,
    table: &Table,
    rows: &[Row],
) -> Result<(), DbError> {
    for (at, column) in table.columns.iter().enumerate() {
        let is_short =
            |row: &Row| numbers_in(row[at].as_str().unwrap_or_default()).all(fits_64_bits);
        let is_json = description.column_at(table, at)?.capacity == Capacity::Json;
        if is_json && !rows.iter().all(is_short) {
            let problem = "a number that the type JSON would round and LONGTEXT would keep";
            return Err(DbError::refused(problem, table, Some(&column.name)));
        }
    }
    Ok(())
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
    fn numbers_are_found_only_outside_strings() {
        let json = r#"{"1\"2":[true,-3.5e+1,"4\\",5],"e":false}"#;
        assert_eq!(Vec::from_iter(numbers_in(json)), ["-3.5e+1", "5"]);
    }
}

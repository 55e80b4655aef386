//! SQLite's types. A column's declared type only chooses how SQLite converts what it is given.

use nats_sink_storage::sql::{Dialect, StoredColumn};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{Column, Identifier, Table, TableName};
use rusqlite::types::{Assign, Null, ToSql, ValueRef};

/// How many digits of a number SQLite keeps.
const EXACT_DIGITS: u8 = 15;

pub(crate) struct SqliteDialect;

impl Dialect for SqliteDialect {
    fn product(&self) -> &'static str {
        "SQLite"
    }

    fn json_text(&self, column: &str, keys: &[&str]) -> String {
        let path = keys.join(".");
        format!("cast(json_extract({column}, '$.{path}') as text)")
    }

    fn normalising_json_type(&self) -> Option<&'static str> {
        None
    }

    fn column_type(&self, column: &Column, _: &Table) -> String {
        match column.kind {
            // A column declared as JSON would round a payload that is a bare number.
            FieldType::Text | FieldType::Json => "TEXT".into(),
            FieldType::Integer => "INTEGER".into(),
            FieldType::Float => "REAL".into(),
            FieldType::Decimal { precision, scale } if precision > EXACT_DIGITS => {
                // BLOB in the name turns conversion off, so that a long value can stay text.
                format!("DECIMAL_BLOB({precision},{scale})")
            }
            other => other.to_string().to_uppercase(),
        }
    }

    fn inserted_at_type(&self) -> &'static str {
        "TIMESTAMP NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%f+00:00', 'now'))"
    }

    fn table_name(&self, table: &TableName) -> String {
        self.quote(&Identifier::new(stored_name(table)))
    }

    fn lock_clause(&self) -> &'static str {
        ""
    }

    fn largest_integer(&self, _: &StoredColumn) -> Option<i64> {
        None
    }

    fn keeps_values(&self, column: &Column, stored: &StoredColumn) -> bool {
        column.kind != FieldType::Integer || Affinity::of(&stored.type_name) != Affinity::Real
    }

    fn create_schema(&self, _: &Identifier) -> Option<String> {
        None
    }

    fn tables_like(&self, pattern: &str) -> String {
        format!("SELECT name FROM sqlite_master WHERE name LIKE '{pattern}'")
    }

    fn swap_tables(&self, staging: &TableName, target: &TableName) -> Vec<String> {
        let (from, to) = (self.table_name(staging), self.table_name(target));
        vec![
            // Without this, a view of the table makes the rename fail.
            "PRAGMA legacy_alter_table = ON".into(),
            format!("DROP TABLE IF EXISTS {to}"),
            format!("ALTER TABLE {from} RENAME TO {to}"),
        ]
    }
}

/// A file has the one schema `main`, so any other becomes part of the name.
pub(super) fn stored_name(table: &TableName) -> String {
    match &table.schema {
        Some(schema) if !schema.is("main") => table.to_string(),
        _ => table.name.to_string(),
    }
}

/// What a column of this declared type keeps exactly, by SQLite's rules of affinity.
pub(super) fn holds(declared: &str) -> Option<FieldType> {
    let declared = declared.to_ascii_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    let spelt = declared.replace("numeric", "decimal").replace("_blob", "");
    match spelt.parse() {
        Ok(FieldType::Decimal { precision, .. }) if precision > EXACT_DIGITS && !has(&["blob"]) => {
            None
        }
        Ok(kind) => Some(kind),
        _ if has(&["int"]) => Some(FieldType::Integer),
        _ if has(&["char", "clob", "text", "blob"]) || declared.is_empty() => Some(FieldType::Text),
        _ if has(&["real", "floa", "doub"]) => Some(FieldType::Float),
        _ if has(&["bool"]) => Some(FieldType::Boolean),
        _ if has(&["time"]) => Some(FieldType::Timestamp),
        _ => None,
    }
}

/// What SQLite makes of text that looks like a number.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Affinity {
    None,
    /// An integer if it is whole, and else a float. `JSON`, `STRING` and `UUID` are such types.
    Numeric,
    Real,
}

impl Affinity {
    pub fn of(declared: &str) -> Self {
        let declared = declared.to_ascii_lowercase();
        let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        if has(&["int"]) {
            Self::Numeric
        } else if has(&["char", "clob", "text", "blob"]) || declared.is_empty() {
            Self::None
        } else if has(&["real", "floa", "doub"]) {
            Self::Real
        } else {
            Self::Numeric
        }
    }

    /// True if the value is text that would not be read back as it is spelt.
    pub fn would_change(self, value: &Value) -> bool {
        let Some(text) = value.as_str().filter(|_| self != Self::None) else {
            return false;
        };
        let trimmed = text.trim_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
        let is_numeral = |byte: u8| byte.is_ascii_digit() || b"+-.eE".contains(&byte);
        let number = trimmed
            .bytes()
            .all(is_numeral)
            .then(|| trimmed.parse::<f64>());
        let Some(Ok(number)) = number else {
            return false;
        };
        let is_whole = text.parse::<i64>().is_ok_and(|it| it.to_string() == text);
        // Beyond these bounds SQLite rounds a float, or spells it with an exponent.
        let is_plain = number.fract() != 0.0
            && number.abs() >= 1e-4
            && text.len() <= usize::from(EXACT_DIGITS) + 1
            && number.to_string() == text;
        !(is_plain || (is_whole && self == Self::Numeric))
    }
}

pub(super) struct Parameter<'a>(pub &'a Value);

impl ToSql for Parameter<'_> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self.0 {
            Value::Null => Null.to_sql(slot),
            Value::Text(text) | Value::Json(text) => text.to_sql(slot),
            Value::Integer(number) => number.to_sql(slot),
            Value::Float(number) => number.to_sql(slot),
            Value::Boolean(truth) => truth.to_sql(slot),
            // A number wherever that loses nothing, so that it sorts and compares as one.
            Value::Decimal(number) => {
                let text = number.to_string();
                let is_short = number.unscaled.unsigned_abs() < 10u128.pow(EXACT_DIGITS.into());
                match (text.parse::<i64>(), text.parse::<f64>()) {
                    (Ok(whole), _) => whole.to_sql(slot),
                    (_, Ok(float)) if is_short => float.to_sql(slot),
                    _ => text.to_sql(slot),
                }
            }
            Value::Timestamp(time) => time.to_string().to_sql(slot),
            Value::Date(date) => date.to_string().to_sql(slot),
        }
    }
}

pub(super) fn value(stored: ValueRef<'_>) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => Value::Float(number),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => (*String::from_utf8_lossy(bytes)).into(),
    }
}

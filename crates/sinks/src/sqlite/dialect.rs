//! SQLite's types. A column's declared type only chooses how SQLite converts what it is given.

use nats_sink_storage::sql::{Capacity, Description, Dialect, StoredColumn};
use nats_sink_storage::table::fields::{Decimal, FieldType, Value};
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
            _ if column.is_list => "TEXT".into(),
            // A column declared as JSON would round a payload that is a bare number.
            FieldType::Text | FieldType::Json => "TEXT".into(),
            FieldType::Integer => "INTEGER".into(),
            FieldType::Float => "REAL".into(),
            FieldType::Uuid => "TEXT".into(),
            FieldType::Bytes => "BLOB".into(),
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

    fn max_columns(&self) -> usize {
        2000
    }

    fn widest_decimal(&self) -> Option<(u8, u8)> {
        None
    }

    fn change_type(&self, _: &Table, _: &Column, _: &Description) -> Option<String> {
        None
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

/// From a row that starts with the column's name and its type. `is_typed` is for a column of a
/// `STRICT` table, or one that stands for the row's id.
pub(super) fn column(row: &[Value], is_typed: bool) -> StoredColumn {
    let declared = row[1].as_str().unwrap_or_default().to_ascii_lowercase();
    let is_text = ["char", "clob", "text"]
        .iter()
        .any(|it| declared.contains(it));
    let capacity = match (Affinity::of(&declared, is_typed), declared.as_str()) {
        (Affinity::Real, _) => Capacity::DOUBLE,
        (Affinity::None, _) if is_text => Capacity::TEXT,
        (_, "int" | "integer") if is_typed => Capacity::integer(64, true),
        (_, "blob") if is_typed => Capacity::Bytes {
            length: None,
            reads_hex: false,
        },
        _ => Capacity::Any,
    };
    StoredColumn {
        holds: meant_for(&declared),
        ..StoredColumn::from_row(row, |_| capacity)
    }
}

/// The type of field that the declared type suggests. SQLite itself heeds only its affinity.
fn meant_for(declared: &str) -> Option<FieldType> {
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    let spelt = declared.replace("numeric", "decimal").replace("_blob", "");
    match spelt.parse() {
        Ok(kind) => Some(kind),
        _ if has(&["int"]) => Some(FieldType::Integer),
        _ if has(&["char", "clob", "text"]) => Some(FieldType::Text),
        _ if has(&["blob"]) => Some(FieldType::Bytes),
        _ if has(&["real", "floa", "doub", "numeric", "decimal"]) => Some(FieldType::Float),
        _ if has(&["bool"]) => Some(FieldType::Boolean),
        _ if has(&["datetime", "timestamp"]) => Some(FieldType::Timestamp),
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
    pub fn of(declared: &str, is_strict: bool) -> Self {
        let declared = declared.to_ascii_lowercase();
        let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        if is_strict && declared == "any" {
            Self::None
        } else if has(&["int"]) {
            Self::Numeric
        } else if has(&["char", "clob", "text", "blob"]) || declared.is_empty() {
            Self::None
        } else if has(&["real", "floa", "doub"]) {
            Self::Real
        } else {
            Self::Numeric
        }
    }

    /// True if the value travels as text, and would not be read back as it is spelt.
    pub fn would_change(self, value: &Value) -> bool {
        if let Value::Decimal(number) = value {
            return self != Self::None && as_number(*number).is_none();
        }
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

/// A decimal is a number wherever that loses nothing, so that it sorts and compares as one.
fn as_number(number: Decimal) -> Option<Value> {
    let text = number.to_string();
    let is_short = number.unscaled.unsigned_abs() < 10u128.pow(EXACT_DIGITS.into());
    let float = || text.parse().ok().filter(|_| is_short).map(Value::Float);
    text.parse().ok().map(Value::Integer).or_else(float)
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
            Value::Decimal(number) => match as_number(*number) {
                Some(number) => Parameter(&number).to_sql(slot),
                None => number.to_string().to_sql(slot),
            },
            Value::Bytes(bytes) => bytes.to_sql(slot),
            Value::Timestamp(time) => time.to_string().to_sql(slot),
            Value::Date(date) => date.to_string().to_sql(slot),
            other => other.to_text().unwrap_or_default().to_sql(slot),
        }
    }
}

pub(super) fn value(stored: ValueRef<'_>) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => Value::Float(number),
        ValueRef::Text(bytes) => (*String::from_utf8_lossy(bytes)).into(),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
    }
}

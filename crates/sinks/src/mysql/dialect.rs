//! The statements and types of MySQL and MariaDB.

use chrono::{Datelike, NaiveDateTime, NaiveTime, Timelike};
use mysql_async::Value as Wire;
use mysql_async::consts::ColumnType;
use nats_sink_storage::sql::{Dialect, StoredColumn, join};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{Column, Identifier, Table, TableName};

/// An index takes 3072 bytes, and a character up to four.
const KEY_CHARS: usize = 768;
/// As much of that as any other type takes.
const OTHER_CHARS: usize = 5;

/// The error with which an upsert stops at a row that has another key: a number out of range.
pub(super) const ANOTHER_KEYS_ROW: u16 = 1690;

pub(crate) struct MysqlDialect {
    /// Compares bytes, and counts trailing spaces where the server can.
    key_collation: &'static str,
    /// For JSON that a publisher wrote. MySQL's own type rounds long numbers; MariaDB's is text.
    exact_json: &'static str,
}

impl MysqlDialect {
    pub const LATEST: &Self = &Self {
        key_collation: "utf8mb4_0900_bin",
        exact_json: "longtext",
    };

    pub fn of(version: &str) -> &'static Self {
        if version.contains("MariaDB") {
            &Self {
                key_collation: "utf8mb4_nopad_bin",
                exact_json: "json",
            }
        } else if version.starts_with("5.") {
            &Self {
                key_collation: "utf8mb4_bin",
                exact_json: "longtext",
            }
        } else {
            Self::LATEST
        }
    }

    /// A statement that changes one row by its key, and the positions of the values that it takes.
    pub(super) fn update(&self, table: &Table) -> (String, Vec<usize>) {
        let name = |at: &usize| self.name(table, *at);
        let takes = |at: &usize| format!("{} = ?", name(at));
        let assignments = match table.updated() {
            [] => join(table.key.first(), "", |at| format!("{0} = {0}", name(at))),
            updated => join(updated, ", ", takes),
        };
        let target = self.table_name(&table.name);
        let key = join(&table.key, " AND ", takes);
        let statement = format!("UPDATE {target} SET {assignments} WHERE {key}");
        (statement, [table.updated(), &table.key].concat())
    }
}

impl Dialect for MysqlDialect {
    fn product(&self) -> &'static str {
        "MySQL"
    }

    fn json_text(&self, column: &str, keys: &[&str]) -> String {
        let path = keys.join(".");
        format!("json_unquote(json_extract({column}, '$.{path}'))")
    }

    fn normalising_json_type(&self) -> Option<&'static str> {
        Some("json")
    }

    fn column_type(&self, column: &Column, table: &Table) -> String {
        let chars = column.max_chars.map(usize::from);
        match (column.kind, chars) {
            (FieldType::Text, _) if table.is_in_key(column) => {
                let is_text = |part: &&Column| part.kind == FieldType::Text;
                let texts = table.key_columns().filter(is_text).count();
                let others = (table.key.len() - texts) * OTHER_CHARS;
                let share = KEY_CHARS.saturating_sub(others) / texts;
                let chars = chars.unwrap_or(share).min(share);
                let collation = self.key_collation;
                format!("varchar({chars}) CHARACTER SET utf8mb4 COLLATE {collation}")
            }
            (FieldType::Text, Some(chars)) => format!("varchar({chars})"),
            (FieldType::Text, None) if column.is_field() => "longtext CHARACTER SET utf8mb4".into(),
            (FieldType::Text, None) => "text".into(),
            (FieldType::Integer, _) => "bigint".into(),
            (FieldType::Float, _) => "double".into(),
            (FieldType::Timestamp, _) => "datetime(6)".into(),
            (FieldType::Json, _) => self.exact_json.into(),
            (other, _) => other.to_string(),
        }
    }

    fn inserted_at_type(&self) -> &'static str {
        "timestamp(6) NOT NULL DEFAULT current_timestamp(6)"
    }

    fn quote(&self, name: &Identifier) -> String {
        format!("`{}`", name.as_str().replace('`', "``"))
    }

    fn table_options(&self) -> &'static str {
        " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4"
    }

    fn upsert_needs_unique_key(&self) -> bool {
        false
    }

    fn keeps_values(&self, column: &Column, stored: &StoredColumn) -> bool {
        use FieldType::{Decimal, Integer, Json, Text, Timestamp};
        match (column.kind, stored.holds) {
            (kind, _) if stored.type_name.starts_with("enum") => kind == Text,
            _ if column.is_field() => true,
            (_, Some(Text)) | (Integer, Some(Decimal { .. })) => true,
            (Text | Json | Integer, held) => held == Some(column.kind),
            (Timestamp, _) => stored.type_name.contains("(6)"),
            _ => true,
        }
    }

    /// Never `INSERT IGNORE`, which also cuts and coerces values.
    ///
    /// The clause takes a row that is in the way in any unique key, and has no `WHERE`. So its
    /// first assignment overflows unless the row has our key, which is [`ANOTHER_KEYS_ROW`].
    fn conflict_clause(&self, table: &Table) -> String {
        let name = |at: &usize| self.name(table, *at);
        let is_same = |at: &usize| format!("{0} <=> VALUES({0})", name(at));
        let is_ours = join(&table.key, " AND ", is_same);
        let guard = join(table.key.first().map(name), "", |first| {
            format!("{first} = IF(EXP(1000 * (NOT ({is_ours}))) > 0, {first}, NULL)")
        });
        let change = |at: &usize| format!(", {0} = VALUES({0})", name(at));
        let changes = join(table.updated(), "", change);
        format!(" ON DUPLICATE KEY UPDATE {guard}{changes}")
    }

    fn equals_text(&self, value: &str, _: Option<&StoredColumn>) -> (String, String) {
        let comparison = "= convert(? using utf8mb4) collate utf8mb4_bin";
        (comparison.into(), value.to_owned())
    }

    /// MySQL commits each of these statements, so the swap must be a single one.
    fn swap_tables(&self, staging: &TableName, target: &TableName) -> Vec<String> {
        let (from, to) = (self.table_name(staging), self.table_name(target));
        let old = self.table_name(&TableName {
            name: Identifier::new(format!("{}_old", staging.name)),
            ..staging.clone()
        });
        vec![
            format!("CREATE TABLE IF NOT EXISTS {to} LIKE {from}"),
            format!("RENAME TABLE {to} TO {old}, {from} TO {to}"),
            format!("DROP TABLE {old}"),
        ]
    }
}

/// What a column keeps exactly, by its type as `SHOW COLUMNS` spells it. The values that `char`,
/// `enum` and `json` would change are refused by [`super::exact`].
pub(super) fn holds(declared: &str) -> Option<FieldType> {
    match declared.split(['(', ' ']).next()? {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Some(FieldType::Integer),
        "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" | "char" | "enum" => {
            Some(FieldType::Text)
        }
        "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Some(FieldType::Text),
        "double" if !declared.contains('(') => Some(FieldType::Float),
        "datetime" if declared.starts_with("datetime(6)") => Some(FieldType::Timestamp),
        "decimal" => FieldType::of_decimal_column(declared),
        "date" => Some(FieldType::Date),
        "json" => Some(FieldType::Json),
        _ => None,
    }
}

fn moment(time: NaiveDateTime) -> Wire {
    let (year, month, day) = (time.year() as u16, time.month() as u8, time.day() as u8);
    let (hour, minute, second) = (time.hour() as u8, time.minute() as u8, time.second() as u8);
    let micros = time.nanosecond() / 1000;
    Wire::Date(year, month, day, hour, minute, second, micros)
}

pub(super) fn parameter(value: &Value) -> Wire {
    match value {
        Value::Null => Wire::NULL,
        Value::Text(text) | Value::Json(text) => text.into(),
        Value::Integer(number) => Wire::Int(*number),
        Value::Float(number) => Wire::Double(*number),
        Value::Decimal(number) => number.to_string().into(),
        Value::Boolean(truth) => Wire::Int((*truth).into()),
        Value::Timestamp(time) => moment(time.to_datetime().naive_utc()),
        Value::Date(date) => moment(date.to_naive().and_time(NaiveTime::MIN)),
    }
}

pub(super) fn value(stored: Wire, kind: ColumnType) -> Value {
    match stored {
        Wire::NULL => Value::Null,
        Wire::Bytes(bytes) => (*String::from_utf8_lossy(&bytes)).into(),
        Wire::Int(number) => number.into(),
        Wire::UInt(wide) => {
            i64::try_from(wide).map_or_else(|_| wide.to_string().into(), Value::from)
        }
        Wire::Float(number) => Value::Float(number.into()),
        Wire::Double(number) => Value::Float(number),
        Wire::Date(..) | Wire::Time(..) => {
            let text = Value::from(stored.as_sql(true).trim_matches('\''));
            match kind {
                ColumnType::MYSQL_TYPE_DATE => FieldType::Date.restore(text),
                _ => FieldType::Timestamp.restore(text),
            }
        }
    }
}

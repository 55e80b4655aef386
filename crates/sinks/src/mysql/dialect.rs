//! The statements and types of MySQL and MariaDB.

use chrono::{Datelike, NaiveDateTime, NaiveTime, Timelike};
use mysql_async::Value as Wire;
use mysql_async::consts::ColumnType;
use nats_sink_storage::sql::{Capacity, Description, Dialect, StoredColumn, join};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{Column, Identifier, Role, Table, TableName};

/// An index takes 3072 bytes, and a character up to four.
const KEY_CHARS: usize = 768;
/// As much of that as any other type takes.
const OTHER_CHARS: usize = 5;
const UUID_CHARS: usize = 36;
/// The width of a column of bytes in a key.
const KEY_BYTES: usize = 512;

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
        let assignments = if table.changes_rows() {
            self.set_list(table, table.updated().iter().map(takes).collect())
        } else {
            join(table.key.first(), "", |at| format!("{0} = {0}", name(at)))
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
            _ if column.is_list => self.exact_json.into(),
            (FieldType::Bytes, _) if table.is_in_key(column) => {
                format!("varbinary({KEY_BYTES})")
            }
            (FieldType::Text, _) if table.is_in_key(column) => {
                let is_text = |part: &&Column| part.kind == FieldType::Text;
                let texts = table.key_columns().filter(is_text).count();
                let chars_of = |part: &Column| match part.kind {
                    FieldType::Text => 0,
                    FieldType::Uuid => UUID_CHARS,
                    FieldType::Bytes => KEY_BYTES.div_ceil(4),
                    _ => OTHER_CHARS,
                };
                let others = table.key_columns().map(chars_of).sum();
                let share = KEY_CHARS.saturating_sub(others) / texts;
                let chars = chars.unwrap_or(share).min(share);
                let collation = self.key_collation;
                format!("varchar({chars}) CHARACTER SET utf8mb4 COLLATE {collation}")
            }
            (FieldType::Text, Some(chars)) => format!("varchar({chars})"),
            (FieldType::Text, None) if matches!(column.role, Role::Field | Role::Bookkeeping) => {
                "longtext CHARACTER SET utf8mb4".into()
            }
            (FieldType::Text, None) => "text".into(),
            (FieldType::Integer, _) => "bigint".into(),
            (FieldType::Float, _) => "double".into(),
            (FieldType::Uuid, _) => format!("char({UUID_CHARS})"),
            (FieldType::Bytes, _) => "longblob".into(),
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

    /// The markers of all rows are alike, so they are spelt once.
    fn insert(&self, table: &Table, rows: usize) -> String {
        let row = format!("({})", vec!["?"; table.columns.len()].join(","));
        let (name, columns) = (self.table_name(&table.name), self.all_names(table));
        let values = vec![row.as_str(); rows].join(",");
        format!("INSERT INTO {name} ({columns}) VALUES {values}")
    }

    fn upsert_needs_unique_key(&self) -> bool {
        false
    }

    /// Spatial types and vectors are not made from their text.
    fn can_fill(&self, stored: &StoredColumn) -> bool {
        stored.capacity != Capacity::Other
    }

    fn takes_column_name(&self, name: &str) -> bool {
        let of_innodb = ["db_row_id", "db_trx_id", "db_roll_ptr", "fts_doc_id"];
        let is_in_first_plane = name.chars().all(|it| it.len_utf16() == 1);
        is_in_first_plane && !of_innodb.iter().any(|it| it.eq_ignore_ascii_case(name))
    }

    fn widest_decimal(&self) -> Option<(u8, u8)> {
        Some((65, 30))
    }

    /// The limit of InnoDB.
    fn max_columns(&self) -> usize {
        1017
    }

    /// `MODIFY` drops whatever it does not repeat, so it gets the column's line of the definition.
    fn change_type(&self, table: &Table, column: &Column, found: &Description) -> Option<String> {
        let name = self.quote(&column.name);
        let start = format!("  {name} {}", found.column(&column.name)?.type_name);
        let mut lines = found.version.lines();
        let rest = lines.find_map(|line| line.strip_prefix(&start))?;
        let (kind, rest) = (self.column_type(column, table), rest.trim_end_matches(','));
        let table = self.table_name(&table.name);
        Some(format!("ALTER TABLE {table} MODIFY {name} {kind}{rest}"))
    }

    /// `ALTER TABLE` ends a transaction with its locks, but not this lock. The wait is a year.
    fn definition_lock(&self, _: &TableName) -> (Option<String>, Option<String>) {
        let lock = "DO GET_LOCK('nats-sink types', 31536000)";
        let unlock = "DO RELEASE_LOCK('nats-sink types')";
        (Some(lock.into()), Some(unlock.into()))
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
        let change = |at: &usize| format!("{0} = VALUES({0})", name(at));
        let changes = [guard]
            .into_iter()
            .chain(table.updated().iter().map(change));
        let changes = self.set_list(table, changes.collect());
        format!(" ON DUPLICATE KEY UPDATE {changes}")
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
        Value::Bytes(bytes) => Wire::Bytes(bytes.clone()),
        other => other.to_text().into(),
    }
}

pub(super) fn value(stored: Wire, kind: ColumnType) -> Value {
    match stored {
        Wire::NULL => Value::Null,
        Wire::Bytes(bits) if kind == ColumnType::MYSQL_TYPE_BIT => {
            let number = bits.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
            value(Wire::UInt(number), kind)
        }
        // A binary column may hold text, so only its field can say which of the two this is.
        Wire::Bytes(bytes) => match String::from_utf8(bytes) {
            Ok(text) => text.into(),
            Err(error) => Value::Bytes(error.into_bytes()),
        },
        Wire::Int(number) => number.into(),
        Wire::UInt(wide) => {
            i64::try_from(wide).map_or_else(|_| wide.to_string().into(), Value::from)
        }
        Wire::Float(number) => Value::Float(number.into()),
        Wire::Double(number) => Value::Float(number),
        Wire::Time(..) => stored.as_sql(true).trim_matches('\'').into(),
        Wire::Date(..) => {
            let text = Value::from(stored.as_sql(true).trim_matches('\''));
            match kind {
                ColumnType::MYSQL_TYPE_DATE => FieldType::Date.restore(text),
                _ => FieldType::Timestamp.restore(text),
            }
        }
    }
}

//! What each type of DuckDB stores, and how a batch's values become it.

use nats_sink_model::json::Json;
use nats_sink_storage::sql::{Capacity, StoredColumn, members};
use nats_sink_storage::table::Column;
use nats_sink_storage::table::fields::{Digits, FieldType, Value};

/// From a row that starts with the column's name and its type.
pub(super) fn column(row: &[Value]) -> StoredColumn {
    let is_list = item_type(row[1].as_str().unwrap_or_default()).is_some();
    let column = StoredColumn::from_row(row, |name| capacity(item_type(name).unwrap_or(name)));
    let holds = is_nested(&column).then_some(FieldType::Json);
    StoredColumn {
        holds: holds.or(column.holds),
        is_list,
        ..column
    }
}

/// Of a list or an array whose items have no parts.
fn item_type(type_name: &str) -> Option<&str> {
    let (item, _) = type_name.strip_suffix(']')?.rsplit_once('[')?;
    (capacity(item) != Capacity::Other).then_some(item)
}

pub(super) fn capacity(type_name: &str) -> Capacity {
    let integer = |bits| Capacity::integer(bits, !type_name.starts_with('U'));
    let huge = |min| Capacity::Integer {
        min,
        max: i128::MAX,
    };
    let time = |has_zone| Capacity::Time {
        decimals: 6,
        has_zone,
    };
    match type_name.split('(').next().unwrap_or_default() {
        _ if type_name.ends_with(']') => Capacity::Other,
        "VARCHAR" => Capacity::TEXT,
        "ENUM" => Capacity::Members(members(type_name, false)),
        "TINYINT" | "UTINYINT" => integer(8),
        "SMALLINT" | "USMALLINT" => integer(16),
        "INTEGER" | "UINTEGER" => integer(32),
        "BIGINT" | "UBIGINT" => integer(64),
        "HUGEINT" | "BIGNUM" | "VARINT" => huge(i128::MIN),
        "UHUGEINT" => huge(0),
        "DECIMAL" => match Capacity::sizes(type_name)[..] {
            [precision, scale] => Capacity::decimal(precision, scale),
            _ => Capacity::Other,
        },
        "FLOAT" => Capacity::SINGLE,
        "DOUBLE" => Capacity::DOUBLE,
        "BOOLEAN" => Capacity::Boolean,
        "TIMESTAMP_S" => Capacity::Timestamp { decimals: 0 },
        "TIMESTAMP_MS" => Capacity::Timestamp { decimals: 3 },
        "TIMESTAMP" | "TIMESTAMP_NS" | "TIMESTAMP WITH TIME ZONE" => {
            Capacity::Timestamp { decimals: 6 }
        }
        "DATE" => Capacity::Date,
        "TIME" | "TIME_NS" => time(false),
        "TIME WITH TIME ZONE" => time(true),
        "INTERVAL" => Capacity::Interval,
        "UUID" => Capacity::Uuid,
        "BLOB" => Capacity::Bytes {
            length: None,
            reads_hex: true,
        },
        "JSON" => Capacity::Json,
        _ => Capacity::Other,
    }
}

/// A struct, a map, or a list of such or of lists. It is made from JSON.
pub(super) fn is_nested(stored: &StoredColumn) -> bool {
    let name = &stored.type_name;
    stored.capacity == Capacity::Other
        && (name.ends_with(']') || name.starts_with("STRUCT(") || name.starts_with("MAP("))
}

/// The type in which a batch holds the column's values. The appender must refuse none that fits.
pub(super) fn staged_type<'a>(stored: &'a StoredColumn, column: &Column) -> &'a str {
    use Capacity::{Boolean, Date, Decimal, Float, Integer, Json, Text, Timestamp, Uuid};
    match stored.capacity {
        _ if stored.is_list || column.is_list => "VARCHAR",
        Text { .. } if column.kind == FieldType::Timestamp => "TIMESTAMPTZ",
        Timestamp { .. } if stored.type_name.contains('_') => "TIMESTAMP",
        Integer { max: i128::MAX, .. } => "VARCHAR",
        Integer { .. } | Decimal { .. } | Float { .. } | Timestamp { .. } => &stored.type_name,
        Boolean | Date | Json | Uuid => &stored.type_name,
        _ => "VARCHAR",
    }
}

/// An expression of the column's type, from one of the type that [`staged_type`] gives.
pub(super) fn made_from(stored: &StoredColumn, staged: &str) -> String {
    let source = match stored.capacity {
        Capacity::Bytes { .. } if stored.is_list => {
            format!("[from_base64(item) FOR item IN {staged}::JSON::VARCHAR[]]")
        }
        Capacity::Bytes { .. } => format!("from_base64({staged})"),
        _ if stored.is_list || is_nested(stored) => format!("{staged}::JSON"),
        _ => staged.to_owned(),
    };
    format!("CAST({source} AS {})", stored.type_name)
}

/// An expression whose text [`StoredColumn::respell`] reads, from one of the column's type.
pub(super) fn spelt(stored: &StoredColumn, value: &str) -> String {
    match stored.capacity {
        Capacity::Bytes { .. } if stored.is_list => {
            format!("to_json(['\\x' || hex(item) FOR item IN {value}])")
        }
        Capacity::Bytes { .. } => format!("'\\x' || hex({value})"),
        _ if stored.is_list || is_nested(stored) => format!("to_json({value})"),
        _ => value.to_owned(),
    }
}

/// Whether a nested value has all that was sent. DuckDB rounds its numbers, and cuts its times.
pub(super) fn keeps(sent: &Json, stored: &Json) -> bool {
    match (sent, stored) {
        (Json::Object(members), Json::Object(_)) => members.iter().all(|(key, member)| {
            stored
                .get(key)
                .map_or(member.is_null(), |it| keeps(member, it))
        }),
        (Json::Array(sent), Json::Array(stored)) => {
            sent.len() == stored.len() && sent.iter().zip(stored).all(|(a, b)| keeps(a, b))
        }
        (Json::Null, _) | (_, Json::Null) => sent.is_null() && stored.is_null(),
        _ => {
            let text = |it: &Json| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
            is_same_value(&text(sent), &text(stored))
        }
    }
}

fn is_same_value(sent: &str, stored: &str) -> bool {
    let is_same_as = |type_name: &str| {
        let column = StoredColumn::new(String::new(), String::new(), capacity(type_name));
        let (sent, stored) = (Value::from(sent), Value::from(stored));
        let (sent, stored) = (column.fit(&sent), column.fit(&stored));
        sent.is_ok() && sent == stored
    };
    sent == stored
        || Digits::parse(sent).is_some_and(|digits| Digits::parse(stored) == Some(digits))
        || ["FLOAT", "TIMESTAMP", "UUID", "TIME", "INTERVAL"]
            .into_iter()
            .any(is_same_as)
}

//! What each type of MySQL and MariaDB stores.

use nats_sink_storage::sql::{Capacity, Padding, members};

/// By the type as `SHOW COLUMNS` spells it. Even in strict mode, the server would round, pad or
/// reinterpret many values that do not fit this.
pub(super) fn capacity(declared: &str) -> Capacity {
    let sizes = Capacity::sizes(declared);
    let length = sizes.first().and_then(|it| usize::try_from(*it).ok());
    let integer = |bits| Capacity::integer(bits, !declared.contains("unsigned"));
    let text = |max_chars, padding| Capacity::Text { max_chars, padding };
    let float = |is_single| Capacity::Float {
        is_single,
        max_decimals: sizes.get(1).copied(),
    };
    let bytes = |length| Capacity::Bytes {
        length,
        reads_hex: false,
    };
    let decimals = length.and_then(|it| it.try_into().ok()).unwrap_or(0);
    match declared.split(['(', ' ']).next().unwrap_or_default() {
        "tinyint" => integer(8),
        "smallint" => integer(16),
        "mediumint" => integer(24),
        "int" => integer(32),
        "bigint" => integer(64),
        "bit" => Capacity::integer(length.map_or(1, |bits| bits.min(64) as u32), false),
        // It takes a number below 100 for a year near 2000.
        "year" => Capacity::Integer {
            min: 1901,
            max: 2155,
        },
        "decimal" => match sizes[..] {
            [precision, scale] => Capacity::decimal(precision, scale),
            _ => Capacity::decimal(10, 0),
        },
        "float" => float(true),
        "double" => float(false),
        "char" => text(length, Padding::Dropped),
        "varchar" => text(length, Padding::None),
        "tinytext" | "text" | "mediumtext" | "longtext" => Capacity::TEXT,
        "enum" => Capacity::Members(members(declared, true)),
        "set" => Capacity::Set(members(declared, true)),
        "binary" => bytes(length),
        "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => bytes(None),
        "datetime" | "timestamp" => Capacity::Timestamp { decimals },
        "date" => Capacity::Date,
        "time" => Capacity::Time {
            decimals,
            has_zone: false,
        },
        "json" => Capacity::Json,
        "uuid" => Capacity::Uuid,
        name @ ("inet4" | "inet6") => Capacity::Address {
            is_always_v6: name == "inet6",
        },
        _ => Capacity::Other,
    }
}

//! The statements and types of Oracle Database.

use nats_sink_storage::sql::lineage::BIND_NAME;
use nats_sink_storage::sql::{Capacity, Description, Dialect, Padding, StoredColumn, join};
use nats_sink_storage::table::fields::FieldType;
use nats_sink_storage::table::{Column, Identifier, Table};

/// As many characters as always fit in the 4,000 bytes of a `VARCHAR2`.
pub(super) const TEXT_KEY_CHARS: u16 = 1000;
/// An index takes about 6,400 bytes, and a character up to four.
const KEY_CHARS: usize = 1500;

pub(super) struct OracleDialect {
    /// Release 21 brought the `JSON` type, and JSON values other than objects and arrays.
    pub has_json: bool,
}

impl OracleDialect {
    pub fn of(major_version: usize) -> &'static Self {
        match major_version {
            ..21 => &Self { has_json: false },
            _ => &Self { has_json: true },
        }
    }

    /// Takes one value for each of these columns.
    pub(super) fn insert_into(&self, table: &Table, positions: &[usize]) -> String {
        format!(
            "INSERT INTO {} ({}) VALUES ({})",
            self.table_name(&table.name),
            self.names(table, positions),
            join(1..=positions.len(), ", ", |at| self.placeholder(at))
        )
    }

    /// Takes one value for each of these columns, and then the key.
    pub(super) fn update(&self, table: &Table, positions: &[usize]) -> String {
        let equals = |(at, number): (&usize, usize)| {
            format!("{} = {}", self.name(table, *at), self.placeholder(number))
        };
        let assignments = positions.iter().zip(1..).map(equals).collect();
        format!(
            "UPDATE {} SET {} WHERE {}",
            self.table_name(&table.name),
            self.set_list(table, assignments),
            join(table.key.iter().zip(positions.len() + 1..), " AND ", equals)
        )
    }
}

impl Dialect for OracleDialect {
    fn product(&self) -> &'static str {
        "Oracle"
    }

    fn json_text(&self, column: &str, keys: &[&str]) -> String {
        let path = keys.join(".");
        format!("json_value({column}, '$.{path}')")
    }

    fn normalising_json_type(&self) -> Option<&'static str> {
        Some("json")
    }

    fn column_type(&self, column: &Column, table: &Table) -> String {
        match (column.kind, column.max_chars) {
            _ if column.is_list => "CLOB".into(),
            (FieldType::Bytes, _) if table.is_in_key(column) => "RAW(512)".into(),
            (FieldType::Text, Some(chars)) => format!("VARCHAR2({chars} CHAR)"),
            (FieldType::Text, None) if table.is_in_key(column) => {
                let is_text = |part: &&Column| part.kind == FieldType::Text;
                let texts = table.key_columns().filter(is_text).count();
                let chars = (KEY_CHARS / texts).min(TEXT_KEY_CHARS.into());
                format!("VARCHAR2({chars} CHAR)")
            }
            // A CLOB can be neither compared nor indexed.
            (FieldType::Text, None) if column.is_field() => "VARCHAR2(4000 CHAR)".into(),
            (FieldType::Json, _) if self.has_json && !column.is_field() => "JSON".into(),
            (FieldType::Text | FieldType::Json, _) => "CLOB".into(),
            (FieldType::Uuid, _) => "VARCHAR2(36 CHAR)".into(),
            (FieldType::Bytes, _) => "BLOB".into(),
            (FieldType::Integer, _) => "NUMBER(19)".into(),
            (FieldType::Float, _) => "BINARY_DOUBLE".into(),
            (FieldType::Boolean, _) => "NUMBER(1)".into(),
            (FieldType::Decimal { precision, scale }, _) => {
                // NUMBER(1) stands for a boolean.
                format!("NUMBER({},{scale})", precision.max(2))
            }
            (FieldType::Timestamp, _) => "TIMESTAMP(6)".into(),
            (FieldType::Date, _) => "DATE".into(),
        }
    }

    fn inserted_at_type(&self) -> &'static str {
        "TIMESTAMP DEFAULT SYSTIMESTAMP NOT NULL"
    }

    fn placeholder(&self, number: usize) -> String {
        format!(":{number}")
    }

    fn upsert_inserts(&self) -> bool {
        false
    }

    fn page(&self, skipped: usize, count: usize) -> String {
        match skipped {
            0 => format!("fetch first {count} rows only"),
            _ => format!("offset {skipped} rows fetch first {count} rows only"),
        }
    }

    fn matches_any_key(&self) -> bool {
        true
    }

    /// A time with a zone would be read in the zone of the session.
    fn can_fill(&self, stored: &StoredColumn) -> bool {
        stored.capacity != Capacity::Other
    }

    fn max_columns(&self) -> usize {
        1000
    }

    /// It needs no lock, because Oracle refuses to narrow a column that has values.
    fn change_type(&self, table: &Table, column: &Column, _: &Description) -> Option<String> {
        let definition = self.column_definition(column, table);
        let table = self.table_name(&table.name);
        Some(format!("ALTER TABLE {table} MODIFY ({definition})"))
    }

    /// A schema is an account.
    fn create_schema(&self, _: &Identifier) -> Option<String> {
        None
    }

    /// `IF NOT EXISTS` came only with release 23.
    fn create_table_words(&self) -> &'static str {
        "CREATE TABLE"
    }

    fn add_column(&self, table: &Table, column: &Column) -> String {
        let definition = self.column_definition(column, table);
        let table = self.table_name(&table.name);
        format!("ALTER TABLE {table} ADD ({definition})")
    }

    /// `=` refuses a CLOB, so one is compared by a `LIKE` that has no wildcards.
    fn equals_text(&self, value: &str, stored: Option<&StoredColumn>) -> (String, String) {
        if stored.is_some_and(|column| column.type_name.ends_with("CLOB")) {
            let pattern = value
                .replace('!', "!!")
                .replace('%', "!%")
                .replace('_', "!_");
            (format!("like :{BIND_NAME} escape '!'"), pattern)
        } else {
            (format!("= :{BIND_NAME}"), value.to_owned())
        }
    }

    fn first_rows(&self, order: &[String], limit: i64) -> String {
        let order = join(order, ", ", |column| format!("{column} nulls last"));
        format!("order by {order} fetch first {limit} rows only")
    }

    fn quotes_lineage_names(&self) -> bool {
        false
    }
}

/// By the column's type as the driver spells it.
pub(super) fn capacity(declared: &str) -> Capacity {
    let sizes = Capacity::sizes(declared);
    let size = sizes.first().and_then(|it| usize::try_from(*it).ok());
    match (declared.split('(').next().unwrap_or_default(), &sizes[..]) {
        _ if declared.ends_with("TIME ZONE") => Capacity::Other,
        ("VARCHAR2" | "NVARCHAR2" | "CLOB" | "NCLOB", _) => Capacity::TEXT,
        ("CHAR" | "NCHAR", _) => Capacity::Text {
            max_chars: size,
            padding: Padding::Added,
        },
        ("NUMBER", [1]) => Capacity::Integer { min: -9, max: 9 },
        ("NUMBER", [precision]) => Capacity::decimal(*precision, 0),
        // That scale stands for `FLOAT`, whose precision is in bits.
        ("NUMBER", [bits, -127]) | ("FLOAT", [bits]) => floating(bits * 3 / 10),
        ("NUMBER", [precision, scale]) => Capacity::decimal(*precision, *scale),
        ("NUMBER", _) => floating(38),
        ("BINARY_FLOAT", _) => Capacity::SINGLE,
        ("BINARY_DOUBLE", _) => Capacity::DOUBLE,
        ("BOOLEAN", _) => Capacity::Boolean,
        ("DATE", _) => Capacity::Timestamp { decimals: 0 },
        ("TIMESTAMP", _) => Capacity::Timestamp {
            decimals: size.map_or(6, |it| it.min(6) as u8),
        },
        ("RAW" | "BLOB", _) => Capacity::Bytes {
            length: None,
            reads_hex: false,
        },
        ("JSON", _) => Capacity::Json,
        _ => Capacity::Other,
    }
}

/// So many digits, wherever the point is.
fn floating(digits: i64) -> Capacity {
    Capacity::Decimal {
        whole: 38,
        scale: 38,
        digits: digits.try_into().unwrap_or_default(),
    }
}

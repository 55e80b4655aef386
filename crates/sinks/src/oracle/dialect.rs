//! The statements and types of Oracle Database.

use nats_sink_storage::sql::lineage::BIND_NAME;
use nats_sink_storage::sql::{Dialect, StoredColumn, join};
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
        format!(
            "UPDATE {} SET {} WHERE {}",
            self.table_name(&table.name),
            join(positions.iter().zip(1..), ", ", equals),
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

    fn matches_any_key(&self) -> bool {
        true
    }

    fn keeps_values(&self, column: &Column, stored: &StoredColumn) -> bool {
        let name = stored.type_name.split('(').next().unwrap_or_default();
        let changes_any = ["CHAR", "NCHAR", "RAW", "FLOAT", "BINARY_FLOAT"].contains(&name);
        let changes_this = match column.kind {
            FieldType::Text | FieldType::Json => {
                ["NUMBER", "BINARY_DOUBLE", "DATE", "TIMESTAMP", "BOOLEAN"].contains(&name)
            }
            FieldType::Integer => name == "BINARY_DOUBLE" || stored.type_name.contains(",-"),
            _ => false,
        };
        !changes_any && !changes_this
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

/// What a column keeps exactly, by its type as the driver spells it.
pub(super) fn holds(declared: &str) -> Option<FieldType> {
    match declared {
        "NUMBER(1)" => Some(FieldType::Integer),
        "TIMESTAMP(6)" | "TIMESTAMP(7)" | "TIMESTAMP(8)" | "TIMESTAMP(9)" => {
            Some(FieldType::Timestamp)
        }
        _ => match declared.split('(').next()? {
            "VARCHAR2" | "NVARCHAR2" | "CLOB" | "NCLOB" => Some(FieldType::Text),
            "NUMBER" => FieldType::of_decimal_column(declared),
            "BINARY_DOUBLE" => Some(FieldType::Float),
            "BOOLEAN" => Some(FieldType::Boolean),
            "DATE" => Some(FieldType::Date),
            "JSON" => Some(FieldType::Json),
            _ => None,
        },
    }
}

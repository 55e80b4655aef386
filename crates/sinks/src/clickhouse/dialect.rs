//! How ClickHouse spells statements.

use nats_sink_storage::sql::{Capacity, Description, Dialect, Misfit, StoredColumn, join};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{Column, Identifier, Role, Table, TableName};

use super::engine::{self, Engine, SYNC_SETTINGS};
use super::row_binary;
use super::types::Type;

/// It holds every integer of 64 bits, and the decimals that a float prints.
const WIDE_DECIMAL: (u8, u8) = (38, 18);

pub(super) struct ClickhouseDialect;

fn quoted(text: &str, mark: char) -> String {
    let escaped = text
        .replace('\\', "\\\\")
        .replace(mark, &format!("\\{mark}"));
    format!("{mark}{escaped}{mark}")
}

pub(super) fn literal(text: &str) -> String {
    quoted(text, '\'')
}

pub(super) fn plain_type(kind: FieldType) -> String {
    match kind {
        FieldType::Decimal { precision, scale } => return format!("Decimal({precision}, {scale})"),
        // The type JSON drops nulls, and respells numbers and dates.
        FieldType::Text | FieldType::Json | FieldType::Bytes => "String",
        FieldType::Integer => "Int64",
        FieldType::Float => "Float64",
        FieldType::Boolean => "Bool",
        FieldType::Timestamp => "DateTime64(6, 'UTC')",
        FieldType::Date => "Date32",
        FieldType::Uuid => "UUID",
    }
    .into()
}

impl Dialect for ClickhouseDialect {
    fn product(&self) -> &'static str {
        "ClickHouse"
    }

    fn json_text(&self, column: &str, keys: &[&str]) -> String {
        let keys = join(keys, ", ", |key| literal(key));
        format!("JSONExtractString(toString({column}), {keys})")
    }

    fn normalising_json_type(&self) -> Option<&'static str> {
        Some("JSON")
    }

    fn column_type(&self, column: &Column, table: &Table) -> String {
        let plain = plain_type(column.kind);
        let is_document = column.kind == FieldType::Json && !column.is_field();
        match column.role {
            Role::Stream => "LowCardinality(String)".into(),
            Role::Deletion => "UInt8".into(),
            Role::Sequence | Role::StreamTime => plain,
            _ if column.is_list => format!("Array(Nullable({plain}))"),
            _ if column.not_null || is_document || table.is_in_key(column) => plain,
            _ => format!("Nullable({plain})"),
        }
    }

    fn inserted_at_type(&self) -> &'static str {
        "DateTime64(6, 'UTC') DEFAULT now64(6)"
    }

    fn quote(&self, name: &Identifier) -> String {
        quoted(name.as_str(), '`')
    }

    fn selected(&self, name: &Identifier, kind: FieldType) -> String {
        format!(
            "CAST({} AS Nullable({}))",
            self.quote(name),
            plain_type(kind)
        )
    }

    fn select(&self, stored: &StoredColumn) -> String {
        let name = self.quote(&Identifier::new(&stored.name));
        match Type::parse(&stored.type_name) {
            Some(wire) => format!("CAST({name} AS {wire})"),
            None => format!("toString({name})"),
        }
    }

    fn placeholder(&self, number: usize) -> String {
        format!("{{p{number}:String}}")
    }

    fn can_fill(&self, stored: &StoredColumn) -> bool {
        // A column that "auto" has only planned has no type of ClickHouse yet.
        stored.capacity == Capacity::Any || Type::parse(&stored.type_name).is_some()
    }

    fn misfit(&self, stored: &StoredColumn, value: &Value) -> Option<Misfit> {
        row_binary::write(&Type::parse(&stored.type_name)?, value, &mut Vec::new()).err()
    }

    fn only_appends(&self) -> bool {
        true
    }

    fn key_obstacle(&self, table: &Table, found: &Description) -> Option<String> {
        engine::key_obstacle(table, found)
    }

    fn current_rows(&self, table: &TableName, found: &Description) -> String {
        let is_replacing = Engine::of(found).is_replacing();
        self.table_name(table) + if is_replacing { " FINAL" } else { "" }
    }

    /// ClickHouse has no limit, and advises against more.
    fn max_columns(&self) -> usize {
        1000
    }

    /// A dot makes a column part of a nested one.
    fn takes_column_name(&self, name: &str) -> bool {
        const ITS_OWN: [&str; 3] = ["_block_number", "_block_offset", "_row_exists"];
        !name.contains('.') && !ITS_OWN.contains(&name)
    }

    fn widest_decimal(&self) -> Option<(u8, u8)> {
        Some(WIDE_DECIMAL)
    }

    /// Any other type of number was chosen for its size.
    fn sole_widening(&self, stored: &StoredColumn) -> Option<(u8, u8)> {
        let name = stored.type_name.trim_start_matches("Nullable(");
        (name.starts_with("Int64") || name.starts_with("Decimal(")).then_some(WIDE_DECIMAL)
    }

    fn change_type(&self, table: &Table, column: &Column, found: &Description) -> Option<String> {
        let column = Column {
            not_null: found.column(&column.name)?.refuses_null,
            ..column.clone()
        };
        let definition = self.column_definition(&column, table);
        let name = self.table_name(&table.name);
        Some(format!("ALTER TABLE {name} MODIFY COLUMN {definition}"))
    }

    fn create_schema(&self, schema: &Identifier) -> Option<String> {
        Some(format!(
            "CREATE DATABASE IF NOT EXISTS {}",
            self.quote(schema)
        ))
    }

    fn create_table(&self, table: &Table) -> String {
        let define = |column| self.column_definition(column, table);
        let mut parts = Vec::from_iter(table.columns.iter().map(define));
        if let Some(name) = &table.inserted_at {
            parts.push(format!("{} {}", self.quote(name), self.inserted_at_type()));
        }
        let mut engine = "MergeTree".to_owned();
        if let Some(stamp) = table.stamp().filter(|_| table.shares_keys()) {
            let place = self.names(table, &[stamp.sequence, stamp.time_ns]);
            parts.push(format!(
                "INDEX by_place ({place}) TYPE minmax GRANULARITY 1"
            ));
            let arguments =
                Vec::from_iter([stamp.time_ns].into_iter().chain(table.deletion_flag()));
            engine = format!("ReplacingMergeTree({})", self.names(table, &arguments));
        }
        format!(
            "CREATE TABLE IF NOT EXISTS {} ({}) ENGINE = {engine} ORDER BY ({}) SETTINGS {}",
            self.table_name(&table.name),
            parts.join(", "),
            self.names(table, &table.key),
            join(SYNC_SETTINGS, ", ", |setting| format!("{setting} = 1"))
        )
    }

    fn add_column(&self, table: &Table, column: &Column) -> String {
        let nullable = Column {
            not_null: false,
            ..column.clone()
        };
        let (name, column) = (
            self.table_name(&table.name),
            self.column_definition(&nullable, table),
        );
        format!("ALTER TABLE {name} ADD COLUMN IF NOT EXISTS {column}")
    }

    fn probes(&self, table: &Table) -> Vec<String> {
        let (name, columns) = (self.table_name(&table.name), self.all_names(table));
        vec![format!(
            "INSERT INTO {name} ({columns}) SELECT {columns} FROM {name} WHERE 0"
        )]
    }

    fn is_columnar(&self) -> bool {
        true
    }
}

//! The statements and types of PostgreSQL.

use nats_sink_storage::sql::{Dialect, StoredColumn, join};
use nats_sink_storage::table::fields::FieldType;
use nats_sink_storage::table::{Column, Identifier, Role, Table};

pub(crate) struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn product(&self) -> &'static str {
        "PostgreSQL"
    }

    fn json_text(&self, column: &str, keys: &[&str]) -> String {
        match keys {
            [key] => format!("{column}::json ->> '{key}'"),
            _ => format!("{column}::json #>> '{{{}}}'", keys.join(",")),
        }
    }

    fn normalising_json_type(&self) -> Option<&'static str> {
        Some("jsonb")
    }

    fn column_type(&self, column: &Column, table: &Table) -> String {
        match column.kind {
            FieldType::Text if table.is_in_key(column) => "text COLLATE \"C\"".into(),
            FieldType::Integer => "bigint".into(),
            FieldType::Float => "double precision".into(),
            FieldType::Timestamp => "timestamptz".into(),
            // `json` keeps the text as it was sent, and loads faster than `jsonb`.
            other => other.to_string(),
        }
    }

    fn inserted_at_type(&self) -> &'static str {
        "timestamptz NOT NULL DEFAULT now()"
    }

    fn placeholder(&self, number: usize) -> String {
        format!("${number}")
    }

    /// The cast also takes the padding off a `char(n)`.
    fn selected(&self, name: &Identifier, kind: FieldType) -> String {
        match kind {
            FieldType::Text => format!("{}::text", self.quote(name)),
            _ => self.quote(name),
        }
    }

    fn keeps_values(&self, column: &Column, stored: &StoredColumn) -> bool {
        match column.kind {
            FieldType::Text if stored.type_name.starts_with("character(") => true,
            _ if column.role == Role::LoadTime => true,
            kind => stored.holds_every(kind),
        }
    }

    fn longest_name_bytes(&self) -> Option<usize> {
        Some(63)
    }

    fn takes_nul_in_json(&self) -> bool {
        false
    }
}

impl PostgresDialect {
    /// The end of a statement about the rows whose keys the select list `keys` gives.
    pub(super) fn among(&self, table: &Table, keys: &str) -> String {
        let (name, key) = (self.table_name(&table.name), self.names(table, &table.key));
        format!("FROM {name} WHERE ({key}) IN (SELECT {keys})")
    }

    pub(super) fn find_among(&self, table: &Table, columns: &[usize], keys: &str) -> String {
        let select = |at: &usize| self.selected(&table.columns[*at].name, table.columns[*at].kind);
        let lock = table.newest_wins().then(|| self.lock_clause());
        let (list, rows) = (join(columns, ", ", select), self.among(table, keys));
        format!("SELECT {list} {rows}{}", lock.unwrap_or_default())
    }
}

/// What a column keeps exactly, by its type as `format_type` spells it.
pub(super) fn holds(declared: &str) -> Option<FieldType> {
    match declared.split('(').next()? {
        _ if declared.ends_with("[]") => None,
        "text" | "character varying" | "citext" => Some(FieldType::Text),
        "smallint" | "integer" | "bigint" => Some(FieldType::Integer),
        "double precision" => Some(FieldType::Float),
        "numeric" => FieldType::of_decimal_column(declared),
        "boolean" => Some(FieldType::Boolean),
        "timestamp" if declared.contains("(6)") => Some(FieldType::Timestamp),
        "timestamp with time zone" | "timestamp without time zone" => Some(FieldType::Timestamp),
        "date" => Some(FieldType::Date),
        "json" | "jsonb" => Some(FieldType::Json),
        _ => None,
    }
}

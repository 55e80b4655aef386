//! The statements and types of PostgreSQL.

use crate::shared::fields::FieldType;
use crate::shared::sql::{Column, Dialect, Table};

pub(crate) struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn column_type(&self, column: &Column, table: &Table) -> String {
        let is_key = (table.key.iter()).any(|at| table.columns[*at].name == column.name);
        match column.kind {
            FieldType::Text if is_key => "text COLLATE \"C\"".into(),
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

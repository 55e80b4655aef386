//! DuckDB's statements, types and errors.

use super::binding::Error;
use crate::shared::fields::FieldType;
use crate::shared::sql::{Column, DbError, Dialect, Fault, Table, TableName, join};

/// The name under which the file is attached. Its own might be that of a schema, and ambiguous.
pub(super) const CATALOG: &str = "nats_sink_file";
/// The temporary table through which a batch goes.
pub(super) const BATCH: &str = "nats_sink_batch";

pub(crate) struct Duckdb;

impl Dialect for Duckdb {
    fn column_type(&self, column: &Column, _: &Table) -> String {
        match column.kind {
            FieldType::Text => "VARCHAR".into(),
            FieldType::Integer => "BIGINT".into(),
            FieldType::Float => "DOUBLE".into(),
            FieldType::Timestamp => "TIMESTAMPTZ".into(),
            kind => kind.to_string().to_uppercase(),
        }
    }

    fn inserted_at_type(&self) -> &'static str {
        "TIMESTAMPTZ DEFAULT current_timestamp"
    }

    fn table_name(&self, table: &TableName) -> String {
        let schema = table.schema.as_ref().map(|schema| self.quote(schema));
        let schema = schema.as_deref().unwrap_or("main");
        format!("{CATALOG}.{schema}.{}", self.quote(&table.name))
    }

    fn lock_clause(&self) -> &'static str {
        ""
    }

    fn upsert_needs_unique_key(&self) -> bool {
        false
    }
}

impl Duckdb {
    pub fn create_batch(&self, table: &Table) -> String {
        let define = |column: &Column| {
            format!(
                "{} {}",
                self.quote(&column.name),
                self.column_type(column, table)
            )
        };
        let columns = join(&table.columns, ", ", define);
        format!("CREATE OR REPLACE TEMPORARY TABLE {BATCH} ({columns})")
    }

    pub fn insert_batch(&self, table: &Table) -> String {
        let (name, columns) = (self.table_name(&table.name), self.all_names(table));
        format!("INSERT INTO {name} ({columns}) SELECT * FROM {BATCH}")
    }

    pub fn merge_batch(&self, table: &Table) -> String {
        let assign = |at: &usize| {
            let name = self.quote(&table.columns[*at].name);
            format!("{name} = batch.{name}")
        };
        let update = match table.updated() {
            [] => String::new(),
            updated => format!(
                "WHEN MATCHED THEN UPDATE SET {}",
                join(updated, ", ", assign)
            ),
        };
        format!(
            "MERGE INTO {} AS stored USING {BATCH} AS batch ON {} {update} \
             WHEN NOT MATCHED THEN INSERT ({}) VALUES ({})",
            self.table_name(&table.name),
            self.same_key(table),
            self.all_names(table),
            join(&table.columns, ", ", |column| format!(
                "batch.{}",
                self.quote(&column.name)
            )),
        )
    }

    pub fn find_batch(&self, table: &Table) -> String {
        format!(
            "SELECT {} FROM {} AS stored SEMI JOIN {BATCH} AS batch ON {}",
            self.names(table, &table.identity()),
            self.table_name(&table.name),
            self.same_key(table)
        )
    }

    fn same_key(&self, table: &Table) -> String {
        join(&table.key, " AND ", |at| {
            let name = self.quote(&table.columns[*at].name);
            format!("stored.{name} = batch.{name}")
        })
    }
}

/// The type whose values a column stores exactly or refuses.
pub(super) fn held_by(type_name: &str) -> Option<FieldType> {
    match type_name {
        "VARCHAR" => Some(FieldType::Text),
        "DOUBLE" => Some(FieldType::Float),
        "FLOAT" => None,
        "TIMESTAMP WITH TIME ZONE" => Some(FieldType::Timestamp),
        _ if type_name.ends_with("INT") || type_name.ends_with("INTEGER") => {
            Some(FieldType::Integer)
        }
        _ => type_name.parse().ok(),
    }
}

/// Passes on no message that can quote a value.
pub(super) fn classify(Error(message): Error, table: Option<&Table>) -> DbError {
    let line = message.lines().next().unwrap_or_default();
    let (class, detail) = line.split_once(" Error: ").unwrap_or(("", line));
    let is_constraint = ["Constraint", "TransactionContext"].contains(&class);
    let says = |words: &[&str]| words.iter().any(|words| detail.contains(words));
    match class {
        "Constraint" if detail.starts_with("NOT NULL") => {
            let column = table.and_then(|table| table.column_named_in(detail, &['.', '"']));
            match column {
                Some(_) => DbError::bad_row("a null where none is allowed", column),
                // No record could fill a column that we do not write.
                None => DbError::new(Fault::Misconfigured, format_args!("DuckDB: {detail}")),
            }
        }
        _ if is_constraint && says(&["Duplicate key", "PRIMARY KEY or UNIQUE"]) => {
            DbError::new(Fault::Conflict, "another row has the same key")
        }
        "Constraint" => DbError::bad_row("a constraint of the table refuses the row", None),
        "Conversion" | "Out of Range" | "Invalid Input" if table.is_some() => {
            DbError::bad_row("a value does not fit its column's type", None)
        }
        "Binder" | "Catalog" | "Parser" | "Permission" | "Settings" => {
            DbError::new(Fault::Misconfigured, format_args!("DuckDB: {detail}"))
        }
        _ => DbError::new(Fault::Unavailable, format_args!("DuckDB: {line}")),
    }
}

//! DuckDB's statements, types and errors.

use nats_sink_storage::sql::{DbError, Dialect, Fault, StoredColumn, join};
use nats_sink_storage::table::fields::FieldType;
use nats_sink_storage::table::{Column, Identifier, Role, Table, TableName};

use super::binding::Error;

/// The name under which the file is attached. Its own might be that of a schema, and ambiguous.
pub(super) const CATALOG: &str = "nats_sink_file";
/// The temporary table through which a batch goes.
pub(super) const BATCH: &str = "nats_sink_batch";

pub(crate) struct Duckdb;

impl Dialect for Duckdb {
    fn product(&self) -> &'static str {
        "DuckDB"
    }

    fn json_text(&self, column: &str, keys: &[&str]) -> String {
        let path = keys.join(".");
        format!("json_extract_string({column}, '$.{path}')")
    }

    fn normalising_json_type(&self) -> Option<&'static str> {
        None
    }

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

    fn keeps_values(&self, column: &Column, stored: &StoredColumn) -> bool {
        match column.kind {
            FieldType::Text if stored.type_name.starts_with("ENUM(") => true,
            _ if column.role == Role::LoadTime => true,
            kind => stored.holds_every(kind),
        }
    }

    fn convert_to_json(&self, table: &TableName, column: &Identifier) -> Option<String> {
        Some(format!(
            "ALTER TABLE {table} ALTER {column} TYPE JSON USING to_json({column})"
        ))
    }

    /// DuckDB holds an index in memory, and rewrites most of one on hashes at each commit.
    fn is_columnar(&self) -> bool {
        true
    }
}

impl Duckdb {
    /// With the columns at these positions.
    pub fn create_batch(&self, table: &Table, positions: &[usize]) -> String {
        let define = |at: &usize| self.column_definition(&table.columns[*at], table);
        let columns = join(positions, ", ", define);
        format!("CREATE OR REPLACE TEMPORARY TABLE {BATCH} ({columns})")
    }

    pub fn insert_batch(&self, table: &Table) -> String {
        let (name, columns) = (self.table_name(&table.name), self.all_names(table));
        format!("INSERT INTO {name} ({columns}) SELECT * FROM {BATCH}")
    }

    pub fn merge_batch(&self, table: &Table, has_collation: bool) -> String {
        let assign = |at: &usize| format!("{0} = batch.{0}", self.name(table, *at));
        let staged = |column: &Column| format!("batch.{}", self.quote(&column.name));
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
            self.same_key(table, has_collation),
            self.all_names(table),
            join(&table.columns, ", ", staged),
        )
    }

    pub fn find_batch(&self, table: &Table, columns: &[usize], has_collation: bool) -> String {
        format!(
            "SELECT {} FROM {} AS stored SEMI JOIN {BATCH} AS batch ON {}",
            self.names(table, columns),
            self.table_name(&table.name),
            self.same_key(table, has_collation)
        )
    }

    pub fn delete_batch(&self, table: &Table, has_collation: bool) -> String {
        let name = self.table_name(&table.name);
        let same_key = self.same_key(table, has_collation);
        format!("DELETE FROM {name} AS stored USING {BATCH} AS batch WHERE {same_key}")
    }

    /// A unique key compares bytes whatever the collation, so `=` alone could match two rows.
    fn same_key(&self, table: &Table, has_collation: bool) -> String {
        join(&table.key, " AND ", |at| {
            let name = self.name(table, *at);
            if has_collation && table.columns[*at].kind == FieldType::Text {
                format!("encode(stored.{name}::VARCHAR) = encode(batch.{name})")
            } else {
                format!("stored.{name} = batch.{name}")
            }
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

/// Passes on no message that can quote a value. `table` is the one whose rows the statement held.
pub(super) fn classify(Error(message): Error, table: Option<&Table>) -> DbError {
    let line = message.lines().next().unwrap_or_default();
    let (class, detail) = line.split_once(" Error: ").unwrap_or(("", line));
    let is_constraint = ["Constraint", "TransactionContext"].contains(&class);
    let says = |words: &[&str]| words.iter().any(|words| detail.contains(words));
    let suspect = |problem: &str| DbError::suspect(format_args!("DuckDB: {problem}"));
    match (class, table) {
        ("Constraint", Some(table)) if detail.starts_with("NOT NULL") => {
            let column =
                table.column_named_in(detail.rsplit('.').next().unwrap_or_default(), &['"']);
            DbError::refused("a null where none is allowed", table, column)
        }
        _ if is_constraint && says(&["Duplicate key", "PRIMARY KEY or UNIQUE"]) => {
            blame_duplicate(detail, table)
        }
        _ if class == "Constraint" || (is_constraint && says(&["constraint"])) => {
            suspect("a constraint refuses a row")
        }
        ("Conversion" | "Out of Range", _) => suspect("a value does not fit its type"),
        ("Binder" | "Catalog" | "Parser" | "Permission" | "Settings", _) => {
            DbError::misconfigured(format_args!("DuckDB: {detail}"))
        }
        ("Sequence", _) => DbError::misconfigured("DuckDB: a sequence has run out"),
        ("IO" | "Out of Memory" | "TransactionContext", _) | (_, None) => {
            DbError::unavailable(format_args!("DuckDB: {line}"))
        }
        ("FATAL" | "INTERNAL", _) => {
            DbError::unavailable("DuckDB failed, and its file is opened again")
        }
        _ => suspect("a function or a cast refused a row"),
    }
}

/// The message quotes the key as `"a: 1, b: 2"`, unless both rows are new.
fn blame_duplicate(detail: &str, table: Option<&Table>) -> DbError {
    let key = detail.strip_prefix("Duplicate key \"").unwrap_or_default();
    let mut names = key
        .split(", ")
        .filter_map(|part| Some(part.split_once(": ")?.0));
    match (table, names.clone().next()) {
        (Some(table), Some(first)) if !names.any(|name| table.fills(name)) => {
            let problem = format_args!(
                "the column {first} of {}, which the sink does not fill, gets values that rows \
                 already have; if a sequence fills it, move that past the highest",
                table.name
            );
            DbError::misconfigured(problem)
        }
        _ => DbError::new(Fault::Conflict, "another row has the same key"),
    }
}

//! DuckDB's statements, types and errors.

use nats_sink_storage::sql::{DbError, Description, Dialect, Fault, StoredColumn, join};
use nats_sink_storage::table::fields::FieldType;
use nats_sink_storage::table::{Column, Identifier, Table, TableName};

use super::binding::Error;
use super::types::{made_from, spelt, staged_type};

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
        let item: String = match column.kind {
            FieldType::Text => "VARCHAR".into(),
            FieldType::Integer => "BIGINT".into(),
            FieldType::Float => "DOUBLE".into(),
            FieldType::Uuid => "UUID".into(),
            FieldType::Bytes => "BLOB".into(),
            FieldType::Timestamp => "TIMESTAMPTZ".into(),
            kind => kind.to_string().to_uppercase(),
        };
        item + if column.is_list { "[]" } else { "" }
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

    fn select(&self, stored: &StoredColumn) -> String {
        spelt(stored, &self.quote(&Identifier::new(&stored.name)))
    }

    /// DuckDB has no limit, but each column costs memory in each commit.
    fn max_columns(&self) -> usize {
        2000
    }

    fn convert_to_json(&self, table: &TableName, column: &Identifier) -> Option<String> {
        Some(format!(
            "ALTER TABLE {table} ALTER {column} TYPE JSON USING to_json({column})"
        ))
    }

    fn spill_early(&self) -> Option<String> {
        Some("SET memory_limit = '96MiB'".into())
    }

    /// DuckDB holds an index in memory, and rewrites most of one on hashes at each commit.
    fn is_columnar(&self) -> bool {
        true
    }
}

/// The statements that take a table's rows through the temporary table.
pub(super) struct Batch<'a> {
    table: &'a Table,
    /// One for each of the table's columns.
    pub stored: Vec<&'a StoredColumn>,
    has_collation: bool,
}

impl<'a> Batch<'a> {
    pub fn new(table: &'a Table, description: &'a Description) -> Result<Self, DbError> {
        let stored = (0..table.columns.len()).map(|at| description.column_at(table, at));
        Ok(Self {
            table,
            stored: stored.collect::<Result<_, _>>()?,
            has_collation: description.version.contains(" COLLATE "),
        })
    }

    /// With the columns at these positions.
    pub fn create(&self, positions: &[usize]) -> String {
        let columns = join(positions, ", ", |at| {
            let kind = staged_type(self.stored[*at], &self.table.columns[*at]);
            format!("{} {kind}", Duckdb.name(self.table, *at))
        });
        format!("CREATE OR REPLACE TEMPORARY TABLE {BATCH} ({columns})")
    }

    /// The staged value at this position, in the type of its column.
    pub fn value(&self, at: usize) -> String {
        let staged = format!("batch.{}", Duckdb.name(self.table, at));
        made_from(self.stored[at], &staged)
    }

    fn values(&self) -> String {
        join(0..self.stored.len(), ", ", |at| self.value(at))
    }

    fn target(&self) -> String {
        Duckdb.table_name(&self.table.name)
    }

    pub fn insert(&self) -> String {
        let (name, columns) = (self.target(), Duckdb.all_names(self.table));
        let values = self.values();
        format!("INSERT INTO {name} ({columns}) SELECT {values} FROM {BATCH} AS batch")
    }

    pub fn merge(&self) -> String {
        let assign = |at: &usize| format!("{} = {}", Duckdb.name(self.table, *at), self.value(*at));
        let assignments = self.table.updated().iter().map(assign).collect();
        let update = match Duckdb.set_list(self.table, assignments) {
            none if none.is_empty() => none,
            changes => format!("WHEN MATCHED THEN UPDATE SET {changes}"),
        };
        format!(
            "MERGE INTO {} AS stored USING {BATCH} AS batch ON {} {update} \
             WHEN NOT MATCHED THEN INSERT ({}) VALUES ({})",
            self.target(),
            self.same_key(),
            Duckdb.all_names(self.table),
            self.values(),
        )
    }

    pub fn find(&self, columns: &[usize]) -> String {
        let select = |at: &usize| Duckdb.select(self.stored[*at]);
        format!(
            "SELECT {} FROM {} AS stored SEMI JOIN {BATCH} AS batch ON {}",
            join(columns, ", ", select),
            self.target(),
            self.same_key()
        )
    }

    pub fn delete(&self) -> String {
        let (name, same_key) = (self.target(), self.same_key());
        format!("DELETE FROM {name} AS stored USING {BATCH} AS batch WHERE {same_key}")
    }

    /// A unique key compares bytes whatever the collation, so `=` alone could match two rows.
    fn same_key(&self) -> String {
        join(&self.table.key, " AND ", |at| {
            let (name, value) = (Duckdb.name(self.table, *at), self.value(*at));
            if self.has_collation && self.stored[*at].type_name == "VARCHAR" {
                format!("encode(stored.{name}::VARCHAR) = encode({value})")
            } else {
                format!("stored.{name} = {value}")
            }
        })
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

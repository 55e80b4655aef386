//! Finds in a few queries the rows of a batch that a table would refuse.

use nats_sink_storage::sql::{DbError, Dialect, join};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{OnConflict, Table};

use super::dialect::{BATCH, Batch, Duckdb};
use super::types::staged_type;

/// A query for the positions of staged rows, and what is wrong with them.
pub(super) struct RowCheck {
    pub query: String,
    pub cause: DbError,
}

fn check(condition: &str, cause: DbError) -> RowCheck {
    let query = format!("SELECT rowid FROM {BATCH} AS batch WHERE {condition}");
    RowCheck { query, cause }
}

/// Nulls that are not allowed, and values that their column's type does not take.
pub(super) fn about_columns(table: &Table, batch: &Batch<'_>) -> Vec<RowCheck> {
    let mut checks = Vec::new();
    for (at, (column, stored)) in table.columns.iter().zip(&batch.stored).enumerate() {
        let name = Duckdb.quote(&column.name);
        let cause = |problem| DbError::refused(problem, table, Some(&column.name));
        if stored.refuses_null {
            let is_null = format!("{name} IS NULL");
            checks.push(check(&is_null, cause("a null where none is allowed")));
        }
        if stored.type_name != staged_type(stored, column) {
            let misfits = format!("{name} IS NOT NULL AND TRY({}) IS NULL", batch.value(at));
            checks.push(check(&misfits, cause("a value that does not fit its type")));
        }
    }
    checks
}

/// Selects each constraint's type, expression, columns, and the table and columns that it refers
/// to. It takes the table's place twice.
pub(super) fn constraints_query(of_table: &str) -> String {
    let quoted = |list| {
        format!("array_to_string(['\"' || replace(c, '\"', '\"\"') || '\"' FOR c IN {list}], ', ')")
    };
    format!(
        "SELECT constraint_type, expression, {}, referenced_table, {} FROM duckdb_constraints() \
         {of_table} AND constraint_type <> 'NOT NULL' UNION ALL \
         SELECT 'UNIQUE', NULL, trim(expressions::VARCHAR, '[]'), NULL, NULL \
         FROM duckdb_indexes() {of_table} AND is_unique",
        quoted("constraint_column_names"),
        quoted("referenced_column_names")
    )
}

/// For a row of [`constraints_query`]. Its query fails if it needs a column that we do not fill.
pub(super) fn about_constraint(table: &Table, constraint: &[Value]) -> Option<RowCheck> {
    let text = |at: usize| constraint.get(at)?.as_str();
    let (name, columns) = (Duckdb.table_name(&table.name), text(2)?);
    let own = || table.column_named_in(columns, &['"']);
    let cause = |problem| DbError::refused(problem, table, own());
    Some(match text(0)? {
        "CHECK" => check(
            &format!("NOT ({})", text(1)?),
            cause("a row that fails a check"),
        ),
        "FOREIGN KEY" => {
            let schema = table.name.schema.as_ref();
            let schema = schema.map_or("main".into(), |it| Duckdb.quote(it));
            let parent = format!("{schema}.\"{}\"", text(3)?.replace('"', "\"\""));
            let unknown = format!("({columns}) NOT IN (SELECT {} FROM {parent})", text(4)?);
            check(&unknown, cause("a value that a foreign key does not know"))
        }
        _ => {
            // Rows with the same key are one row, unless the mode refuses the second.
            let shares_keys = table.on_conflict != OnConflict::Refuse && !table.key.is_empty();
            let is_other = if shares_keys {
                "ours.key IS DISTINCT FROM theirs.key"
            } else {
                "true"
            };
            let key = join(&table.key, "", |at| {
                format!("{}, ", Duckdb.name(table, *at))
            });
            let parts = format!("row({columns}) AS value, row({key}0) AS key");
            // The first `IN` leaves out nulls, which collide with nothing.
            RowCheck {
                query: format!(
                    "SELECT place FROM (SELECT rowid AS place, {parts} FROM {BATCH} \
                     WHERE ({columns}) IN (SELECT {columns} FROM {BATCH})) ours SEMI JOIN \
                     (SELECT rowid AS place, {parts} FROM {BATCH} UNION ALL SELECT -1, {parts} \
                     FROM {name} WHERE ({columns}) IN (SELECT {columns} FROM {BATCH})) theirs \
                     ON ours.value = theirs.value AND theirs.place < ours.place AND {is_other}"
                ),
                // Only the write itself can show that this is the cause.
                cause: DbError::suspect("another row has the same value in a unique key"),
            }
        }
    })
}

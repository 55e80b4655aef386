//! How one database spells statements. The defaults are standard SQL.

use std::fmt;

use super::{Description, Misfit, StoredColumn};
use crate::table::fields::{FieldType, Value};
use crate::table::{Column, Identifier, Table, TableName};

pub trait Dialect: Send + Sync {
    /// The database's name, such as `PostgreSQL`.
    fn product(&self) -> &'static str;

    /// The text that lies under these keys of a JSON column. The keys are our own, and plain words.
    fn json_text(&self, column: &str, keys: &[&str]) -> String;

    /// The type of column in which this database rewrites JSON, if it has one.
    fn normalising_json_type(&self) -> Option<&'static str>;

    /// The column's type. Text in a key must compare as bytes.
    fn column_type(&self, column: &Column, table: &Table) -> String;

    /// The type and default of [`Table::inserted_at`].
    fn inserted_at_type(&self) -> &'static str;

    fn quote(&self, name: &Identifier) -> String {
        format!("\"{}\"", name.as_str().replace('"', "\"\""))
    }

    fn table_name(&self, table: &TableName) -> String {
        match &table.schema {
            Some(schema) => format!("{}.{}", self.quote(schema), self.quote(&table.name)),
            None => self.quote(&table.name),
        }
    }

    /// How a query selects a column of this type.
    fn selected(&self, name: &Identifier, _kind: FieldType) -> String {
        self.quote(name)
    }

    /// How a query selects a column of any type, for [`StoredColumn::respell`].
    fn select(&self, stored: &StoredColumn) -> String {
        self.quote(&Identifier::new(&stored.name))
    }

    /// The marker of a parameter. `number` counts from 1.
    fn placeholder(&self, _number: usize) -> String {
        "?".into()
    }

    /// What ends a `SELECT` whose rows no other writer may change until we commit.
    fn lock_clause(&self) -> &'static str {
        " FOR UPDATE"
    }

    /// What follows the list of columns in `CREATE TABLE`.
    fn table_options(&self) -> &'static str {
        ""
    }

    /// False where [`Connection::upsert`](super::Connection::upsert) runs without a unique key.
    fn upsert_needs_unique_key(&self) -> bool {
        true
    }

    /// False where [`Connection::upsert`](super::Connection::upsert) takes only rows that exist.
    fn upsert_inserts(&self) -> bool {
        true
    }

    /// What ends a query of `count` rows, after the first `skipped`.
    fn page(&self, skipped: usize, count: usize) -> String {
        format!("LIMIT {count} OFFSET {skipped}")
    }

    /// True where nats-sinks finds rows by the configured key even if no constraint guards it.
    fn matches_any_key(&self) -> bool {
        false
    }

    /// False for a column to which the driver can send no value exactly.
    fn can_fill(&self, _stored: &StoredColumn) -> bool {
        true
    }

    /// What is wrong with a value that fits the column's [`Capacity`](super::Capacity), where the
    /// type has more rules than that.
    fn misfit(&self, _stored: &StoredColumn, _value: &Value) -> Option<Misfit> {
        None
    }

    /// True for a database without transactions, unique keys or updates. Each row then has its
    /// stamp, a newer row hides the older ones of its key, and a delete is a row with a flag.
    ///
    /// Its [`Connection`](super::Connection) is given whole rows, absent values included. It must
    /// hold them back until the commit, and then skip each row that the table has already.
    fn only_appends(&self) -> bool {
        false
    }

    /// Where it [only appends](Self::only_appends): why the table as `found` would not keep or
    /// replace rows as `table` needs, in words that follow "the table t".
    fn key_obstacle(&self, _table: &Table, _found: &Description) -> Option<String> {
        None
    }

    /// What follows `FROM` to read the rows that are neither replaced nor deleted.
    fn current_rows(&self, table: &TableName, _found: &Description) -> String {
        self.table_name(table)
    }

    /// The most columns that a table may have.
    fn max_columns(&self) -> usize;

    /// False for a name that the database keeps for itself, or cannot spell.
    fn takes_column_name(&self, name: &str) -> bool {
        !name.eq_ignore_ascii_case("rowid")
    }

    /// The most digits and decimals that a column is widened to. `None` if none can be.
    fn widest_decimal(&self) -> Option<(u8, u8)> {
        Some((FieldType::MAX_PRECISION, FieldType::MAX_PRECISION))
    }

    /// For a database without a [lock on a definition](Self::definition_lock): the precision and
    /// scale of the only type that this column is widened to, so that no worker undoes another's.
    fn sole_widening(&self, _stored: &StoredColumn) -> Option<(u8, u8)> {
        None
    }

    fn create_table_words(&self) -> &'static str {
        "CREATE TABLE IF NOT EXISTS"
    }

    fn create_schema(&self, schema: &Identifier) -> Option<String> {
        let name = self.quote(schema);
        Some(format!("CREATE SCHEMA IF NOT EXISTS {name}"))
    }

    /// The column's name and type.
    fn column_definition(&self, column: &Column, table: &Table) -> String {
        let (name, kind) = (self.quote(&column.name), self.column_type(column, table));
        format!("{name} {kind}")
    }

    fn create_table(&self, table: &Table) -> String {
        let define = |column: &Column| {
            let null = if column.not_null { " NOT NULL" } else { "" };
            self.column_definition(column, table) + null
        };
        let mut parts: Vec<_> = table.columns.iter().map(define).collect();
        if let Some(name) = &table.inserted_at {
            parts.push(format!("{} {}", self.quote(name), self.inserted_at_type()));
        }
        if !table.key.is_empty() {
            parts.push(format!("PRIMARY KEY ({})", self.names(table, &table.key)));
        }
        let (name, options) = (self.table_name(&table.name), self.table_options());
        let words = self.create_table_words();
        format!("{words} {name} ({}){options}", parts.join(", "))
    }

    /// The column may be null, as it is in the rows that are there.
    fn add_column(&self, table: &Table, column: &Column) -> String {
        let definition = self.column_definition(column, table);
        let name = self.table_name(&table.name);
        format!("ALTER TABLE {name} ADD COLUMN {definition}")
    }

    /// Gives a column of the table, which is as `found`, the type of `column`, and changes nothing
    /// else about it. `None` if the database cannot.
    fn change_type(&self, table: &Table, column: &Column, _found: &Description) -> Option<String> {
        let (name, kind) = (self.quote(&column.name), self.column_type(column, table));
        let table = self.table_name(&table.name);
        Some(format!(
            "ALTER TABLE {table} ALTER COLUMN {name} TYPE {kind}"
        ))
    }

    /// A statement that keeps other workers from changing the table's types during a transaction,
    /// and one that must follow the transaction.
    fn definition_lock(&self, _table: &TableName) -> (Option<String>, Option<String>) {
        (None, None)
    }

    /// The quoted name of the column at this position.
    fn name(&self, table: &Table, at: usize) -> String {
        self.quote(&table.columns[at].name)
    }

    /// The same for several, with commas.
    fn names(&self, table: &Table, positions: &[usize]) -> String {
        join(positions, ", ", |at| self.name(table, *at))
    }

    fn all_names(&self, table: &Table) -> String {
        join(&table.columns, ", ", |column| self.quote(&column.name))
    }

    /// Takes the values of this many rows.
    fn insert(&self, table: &Table, rows: usize) -> String {
        let width = table.columns.len();
        let row = |row: usize| {
            let markers = join(1..=width, ",", |at| self.placeholder(row * width + at));
            format!("({markers})")
        };
        let (name, columns) = (self.table_name(&table.name), self.all_names(table));
        let values = join(0..rows, ",", row);
        format!("INSERT INTO {name} ({columns}) VALUES {values}")
    }

    /// What follows `SET`: these assignments, and then one for each of [`Table::reset`].
    fn set_list(&self, table: &Table, mut assignments: Vec<String>) -> String {
        let reset = |name| format!("{} = DEFAULT", self.quote(name));
        assignments.extend(table.reset.iter().map(reset));
        assignments.join(", ")
    }

    /// What makes an upsert of [`insert`](Self::insert).
    fn conflict_clause(&self, table: &Table) -> String {
        // A column that the insert leaves out has its default in `excluded`.
        let updated = table.updated().iter().map(|at| &table.columns[*at].name);
        let assign = |name| format!("{0} = excluded.{0}", self.quote(name));
        let action = match join(updated.chain(&table.reset), ", ", assign) {
            none if none.is_empty() => "NOTHING".into(),
            changes => format!("UPDATE SET {changes}"),
        };
        let key = self.names(table, &table.key);
        format!(" ON CONFLICT ({key}) DO {action}")
    }

    /// A condition that takes the values of this many keys.
    fn has_key(&self, table: &Table, keys: usize) -> String {
        let width = table.key.len();
        let matches = |key: usize| {
            let equals = |(index, at): (usize, &usize)| {
                let name = self.name(table, *at);
                format!("{name} = {}", self.placeholder(key * width + index + 1))
            };
            format!("({})", join(table.key.iter().enumerate(), " AND ", equals))
        };
        join(0..keys, " OR ", matches)
    }

    /// Takes the values of this many keys, and selects these columns.
    fn find(&self, table: &Table, columns: &[usize], keys: usize) -> String {
        let lock = table.newest_wins().then(|| self.lock_clause());
        format!(
            "SELECT {} FROM {} WHERE {}{}",
            self.names(table, columns),
            self.table_name(&table.name),
            self.has_key(table, keys),
            lock.unwrap_or_default()
        )
    }

    /// Takes the values of this many keys.
    fn delete(&self, table: &Table, keys: usize) -> String {
        let name = self.table_name(&table.name);
        format!("DELETE FROM {name} WHERE {}", self.has_key(table, keys))
    }

    /// Statements that change no row, and need the same rights as a write.
    fn probes(&self, table: &Table) -> Vec<String> {
        let (name, columns) = (self.table_name(&table.name), self.all_names(table));
        let insert =
            format!("INSERT INTO {name} ({columns}) SELECT {columns} FROM {name} WHERE 1 = 0");
        let update = table.updated().first().map(|at| {
            let column = self.name(table, *at);
            format!("UPDATE {name} SET {column} = {column} WHERE 1 = 0")
        });
        let insert = (!table.columns.is_empty()).then_some(insert);
        insert.into_iter().chain(update).collect()
    }

    /// What follows a text to compare it exactly with the one parameter, and the value to bind for
    /// `value`. `stored` is the text's column, where that is known.
    fn equals_text(&self, value: &str, _stored: Option<&StoredColumn>) -> (String, String) {
        (format!("= {}", self.placeholder(1)), value.to_owned())
    }

    /// What ends a query of the first rows in the order of these columns.
    fn first_rows(&self, order: &[String], limit: i64) -> String {
        format!("order by {} limit {limit}", order.join(", "))
    }

    /// False where the lineage query must be that of nats-sinks to the letter.
    fn quotes_lineage_names(&self) -> bool {
        true
    }

    /// Makes the connection's queries spill to disk early, where they would take our own memory.
    /// It holds until the next rollback.
    fn spill_early(&self) -> Option<String> {
        None
    }

    /// Selects the names of the tables that match a `LIKE` pattern of our own.
    fn tables_like(&self, pattern: &str) -> String {
        format!(
            "SELECT table_name FROM information_schema.tables WHERE table_name LIKE '{pattern}'"
        )
    }

    /// The statements of a transaction after which `staging` is `target`.
    fn swap_tables(&self, staging: &TableName, target: &TableName) -> Vec<String> {
        let (from, to) = (self.table_name(staging), self.table_name(target));
        vec![
            format!("DROP TABLE IF EXISTS {to}"),
            format!("ALTER TABLE {from} RENAME TO {}", self.quote(&target.name)),
        ]
    }

    /// The statements of a transaction that gives its key to a table which was filled without one.
    /// None where that is not faster. With `has_repeats`, they first leave one row of each key.
    fn add_key(&self, _table: &Table, _has_repeats: bool) -> Vec<String> {
        Vec::new()
    }

    /// The statement that makes a column JSON, where the database has exactly one type for that.
    fn convert_to_json(&self, _table: &TableName, _column: &Identifier) -> Option<String> {
        None
    }

    /// The most bytes in a name, where the database cuts a longer one in silence.
    fn longest_name_bytes(&self) -> Option<usize> {
        None
    }

    /// False where an escaped NUL in a JSON column makes the queries over that column fail.
    fn takes_nul_in_json(&self) -> bool {
        true
    }

    /// True where an index is costly to keep, and a search skips blocks by their range instead.
    fn is_columnar(&self) -> bool {
        false
    }
}

impl fmt::Debug for dyn Dialect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.product())
    }
}

/// Spells each item, with `separator` between them.
pub fn join<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    spell: impl FnMut(T) -> String,
) -> String {
    let parts: Vec<_> = items.into_iter().map(spell).collect();
    parts.join(separator)
}

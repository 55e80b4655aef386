//! The side table's name and columns, and the statements on it.

use std::sync::Arc;

use super::row_key::{self, RowKeys};
use super::state::{Head, read_detail, row_with, spell_detail};
use crate::sql::{
    Connection, DbError, Description, Fault, refused_stamps, schema, write_stamps_now,
};
use crate::table::fields::{FieldType, Value};
use crate::table::{Column, Identifier, KeyRule, OnConflict, Role, Row, Table, TableName};

const SUFFIX: &str = "_nats_stamps";
/// Within every database's limit, with room for the name of its key.
const MOST_NAME_BYTES: usize = 58;
const HEAD_KEY: &str = "table";
const ALL_COLUMNS: [usize; 5] = [0, 1, 2, 3, 4];

#[derive(Clone)]
pub(in crate::sql) struct SideTable {
    pub table: Arc<Table>,
    pub description: Arc<Description>,
    pub(super) row_keys: RowKeys,
}

/// Plain and in one case, so that no database folds or cuts it into another table's.
fn name_beside(table: &Identifier) -> String {
    let name = table.as_str();
    let is_plain = |it: &char| it.is_ascii_alphanumeric() || *it == '_';
    let (lower, upper) = (name.to_ascii_lowercase(), name.to_ascii_uppercase());
    if name.chars().all(|it| is_plain(&it)) && name.len() + SUFFIX.len() <= MOST_NAME_BYTES {
        if name == lower {
            return lower + SUFFIX;
        } else if name == upper {
            return upper + &SUFFIX.to_ascii_uppercase();
        }
    }
    let start = String::from_iter(lower.chars().filter(is_plain).take(32));
    format!("{start}_{}{SUFFIX}", row_key::digest(name, 8))
}

fn definition(beside: &Table, key_rule: KeyRule) -> Table {
    let name = name_beside(&beside.name.name);
    let is_upper = !name.ends_with(SUFFIX);
    let column = |name: &str, kind, max_chars| {
        let name = if is_upper {
            name.to_ascii_uppercase()
        } else {
            name.to_owned()
        };
        Column {
            max_chars,
            ..Column::new(Identifier::new(name), kind, Role::Bookkeeping)
        }
    };
    let columns = vec![
        Column {
            not_null: true,
            ..column("row_key", FieldType::Text, Some(row_key::MOST_CHARS))
        },
        column("stream_name", FieldType::Text, Some(255)),
        column("stream_sequence", FieldType::Integer, None),
        column("time_ns", FieldType::Integer, None),
        column("detail", FieldType::Text, None),
    ];
    let name = TableName {
        schema: beside.name.schema.clone(),
        name: Identifier::new(name),
    };
    Table {
        key: vec![0],
        key_rule,
        on_conflict: OnConflict::Update(ALL_COLUMNS[1..].to_vec()),
        ..Table::new(name, columns)
    }
}

impl SideTable {
    /// Its reads lock nothing, so they need no right but to read.
    pub fn for_reading(beside: &Table) -> Self {
        Self {
            table: Arc::new(definition(beside, KeyRule::WriteOrder)),
            description: Arc::default(),
            row_keys: RowKeys::of(beside),
        }
    }

    /// Creates it if it is missing, also without `auto_create`, because it is none of the user's.
    pub async fn prepare(
        connection: &mut dyn Connection,
        beside: &Table,
        allow_non_durable: bool,
    ) -> Result<Self, DbError> {
        let table = Arc::new(definition(beside, KeyRule::NewestWins));
        let cause = match schema::prepare(connection, &table, true, allow_non_durable).await {
            Ok(ready) => {
                return Ok(Self {
                    table: ready.table,
                    description: ready.description,
                    row_keys: RowKeys::of(beside),
                });
            }
            Err(cause) => cause,
        };
        // MySQL does not say whether a table exists on which the account has no right.
        let is_there = matches!(connection.describe(&table.name).await, Ok(Some(_)));
        if is_there || cause.fault != Fault::Misconfigured {
            return Err(cause);
        }
        Err(DbError::misconfigured(format_args!(
            "the sink needs the table {} to recognise the messages of {}, and can neither use nor \
             create it ({cause}). Create it, and grant this account SELECT, INSERT, UPDATE and \
             DELETE on it: {};",
            table.name,
            beside.name,
            connection.dialect().create_table(&table)
        )))
    }

    pub async fn exists(&self, connection: &mut dyn Connection) -> Result<bool, DbError> {
        Ok(connection.describe(&self.table.name).await?.is_some())
    }

    pub(super) fn damaged(&self) -> DbError {
        DbError::misconfigured(format_args!(
            "the side table {} has a row that the sink did not write so; restore it, or delete it",
            self.table.name
        ))
    }

    /// The rows that have these keys, which are locked unless it is only for reading.
    pub(super) async fn find<'a>(
        &self,
        connection: &mut dyn Connection,
        row_keys: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let sought = Vec::from_iter(row_keys.map(|key| row_with(key, Value::Null)));
        if sought.is_empty() {
            return Ok(Vec::new());
        }
        let found = connection.find(&self.table, &ALL_COLUMNS, &sought).await;
        found.map_err(|error| refused_stamps(&self.table, error))
    }

    pub async fn write(
        &self,
        connection: &mut dyn Connection,
        new: &[Row],
        changed: &[Row],
    ) -> Result<(), DbError> {
        write_stamps_now(connection, &self.table, new, changed).await
    }

    /// What follows `FROM` in a statement about the rows whose keys start with a word of ours.
    pub(super) fn rows_under(&self, connection: &dyn Connection, prefix: &str) -> String {
        let (dialect, table) = (connection.dialect(), &self.table);
        let (name, row_key) = (dialect.table_name(&table.name), dialect.name(table, 0));
        format!("{name} WHERE {row_key} LIKE '{prefix}%'")
    }

    /// A query of the rows whose keys start with a word of ours.
    pub(super) fn select_under(&self, connection: &dyn Connection, prefix: &str) -> String {
        let columns = connection.dialect().all_names(&self.table);
        let rows = self.rows_under(connection, prefix);
        format!("SELECT {columns} FROM {rows}")
    }

    pub async fn head(&self, connection: &mut dyn Connection) -> Result<Option<Head>, DbError> {
        let found = self.find(connection, [HEAD_KEY].into_iter()).await?;
        let read = |row: &Vec<Value>| read_detail(row).ok_or_else(|| self.damaged());
        found.first().map(read).transpose()
    }

    /// Keeps the table's other writers out until the transaction ends.
    pub async fn lock_head(&self, connection: &mut dyn Connection) -> Result<Head, DbError> {
        if let Some(head) = self.head(connection).await? {
            return Ok(head);
        }
        let row = row_with(HEAD_KEY, spell_detail(&Head::default()));
        self.write(connection, &[row], &[]).await?;
        Ok(Head::default())
    }

    /// The head must be locked.
    pub(super) async fn write_head(
        &self,
        connection: &mut dyn Connection,
        head: &Head,
    ) -> Result<(), DbError> {
        let row = row_with(HEAD_KEY, spell_detail(head));
        self.write(connection, &[], &[row]).await
    }
}

/// Whether a `SELECT` finds anything. `from` is what follows its `FROM`.
pub(super) async fn finds_any(
    connection: &mut dyn Connection,
    from: &str,
) -> Result<bool, DbError> {
    let query = format!("SELECT 1 FROM {from} {}", connection.dialect().page(0, 1));
    let found = connection.rows(&query, &[]).await;
    Ok(!found.map_err(DbError::blaming_no_record)?.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_table_has_a_side_table_with_a_short_plain_name() {
        let name = |table: &str| name_beside(&Identifier::new(table));
        assert_eq!(name("orders"), "orders_nats_stamps");
        assert_eq!(name("ORDERS"), "ORDERS_NATS_STAMPS");
        let digest = row_key::digest("My Orders", 8);
        assert_eq!(name("My Orders"), format!("myorders_{digest}_nats_stamps"));
        let [first, second] = ["1", "2"].map(|end| name(&("t".repeat(62) + end)));
        assert!(first != second && first.len() <= MOST_NAME_BYTES);
    }
}

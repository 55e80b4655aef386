//! Makes sure that a table is there and can take its rows.

use std::sync::Arc;

use super::{Connection, DbError, Description, Dialect, join};
use crate::table::fields::{FieldType, Value};
use crate::table::{Column, KeyRule, OnConflict, Role, Row, Table};

/// What the writer must know of a table that is ready.
#[derive(Clone, Debug)]
pub(super) struct Ready {
    /// With the key by which the database finds its rows.
    pub table: Arc<Table>,
    pub description: Arc<Description>,
    /// A key stands for one row.
    pub key_is_unique: bool,
    /// No constraint sees to that, so each write must look for its keys first.
    pub key_is_unguarded: bool,
    /// The position and the limit of the column for the sequence, if it has fewer than 64 bits.
    largest_sequence: Option<(usize, i64)>,
}

impl Ready {
    /// Such a column works until the stream outgrows it, and then refuses every record.
    pub fn check_sequence(&self, row: &Row) -> Result<(), DbError> {
        if let Some((at, largest)) = self.largest_sequence
            && matches!(row[at], Value::Integer(sequence) if sequence > largest)
        {
            let name = &self.table.columns[at].name;
            let problem = format!(
                "has a column {name} that ends at {largest}, and the stream's sequence has passed \
                 that; make it a bigint"
            );
            return Err(misconfigured(&self.table, problem));
        }
        Ok(())
    }

    /// A delete must find exactly the row that another message put.
    pub fn check_deletes(&self) -> Result<(), DbError> {
        let shares_keys = self.table.key_rule != KeyRule::Position
            && self.table.on_conflict != OnConflict::Refuse;
        if shares_keys && self.key_is_unique {
            return Ok(());
        }
        let problem = "has no unique key that messages share, so none can delete a row; add one";
        Err(misconfigured(&self.table, problem))
    }
}

fn misconfigured(table: &Table, problem: impl std::fmt::Display) -> DbError {
    let name = &table.name;
    DbError::misconfigured(format_args!("the table {name} {problem}"))
}

pub(super) async fn prepare(
    connection: &mut dyn Connection,
    table: &Arc<Table>,
    auto_create: bool,
    allow_non_durable: bool,
) -> Result<Ready, DbError> {
    if let Some(staging) = connection.staging_table() {
        check_columns(connection, &staging, auto_create).await?;
    }
    let found = check_columns(connection, table, auto_create).await?;
    if let Some(cause) = found.non_durable.as_ref().filter(|_| !allow_non_durable) {
        let problem = format!(
            "{cause}, so rows whose messages are acknowledged can be lost; change the table, or \
             set allow_non_durable"
        );
        return Err(misconfigured(table, problem));
    }
    check_key(table, &Arc::new(found), connection.dialect())
}

async fn check_columns(
    connection: &mut dyn Connection,
    table: &Table,
    auto_create: bool,
) -> Result<Description, DbError> {
    let mut found = connection.describe(&table.name).await?;
    if auto_create && create_missing(connection, table, found.as_ref()).await? {
        found = connection.describe(&table.name).await?;
    }
    let advice = "does not exist, or this account cannot see it; create it, or set auto_create";
    let found = found.ok_or_else(|| misconfigured(table, advice))?;
    for column in &table.columns {
        check_column(table, column, &found, connection.dialect())?;
    }
    check_times(table, &found, connection.dialect())?;
    check_takes_rows(table, &found)?;
    Ok(found)
}

/// What `auto_create` would add, in words.
pub(super) async fn missing(
    connection: &mut dyn Connection,
    table: &Table,
) -> Result<Vec<String>, DbError> {
    let name = &table.name;
    let Some(found) = connection.describe(name).await? else {
        return Ok(vec![format!("the table {name}")]);
    };
    let mut missing = Vec::new();
    for column in &table.columns {
        if column.may_be_added() && found.column(&column.name).is_none() {
            missing.push(format!("the column {} of {name}", column.name));
        } else {
            check_column(table, column, &found, connection.dialect())?;
        }
    }
    Ok(missing)
}

/// Makes the table if none was `found`, or else the columns that may be added to it. True if it
/// changed anything.
pub async fn create_missing(
    connection: &mut dyn Connection,
    table: &Table,
    found: Option<&Description>,
) -> Result<bool, DbError> {
    let dialect = connection.dialect();
    let Some(found) = found else {
        let schema = table.name.schema.as_ref();
        if let Some(statement) = schema.and_then(|schema| dialect.create_schema(schema)) {
            // An account may lack the right to this even where the schema exists.
            drop(connection.execute(&statement).await);
        }
        create(connection, &dialect.create_table(table), table, |_| true).await?;
        return Ok(true);
    };
    let mut changed = false;
    for column in &table.columns {
        if column.may_be_added() && found.column(&column.name).is_none() {
            let has_it = |found: &Description| found.column(&column.name).is_some();
            let statement = dialect.add_column(table, column);
            create(connection, &statement, table, has_it).await?;
            tracing::info!("added the column {} to {}", column.name, table.name);
            changed = true;
        }
    }
    Ok(changed)
}

/// A failure is none if another worker has just made the same.
async fn create(
    connection: &mut dyn Connection,
    statement: &str,
    table: &Table,
    is_made: impl Fn(&Description) -> bool,
) -> Result<(), DbError> {
    let Err(cause) = connection.execute(statement).await else {
        return Ok(());
    };
    match connection.describe(&table.name).await {
        Ok(Some(found)) if is_made(&found) => Ok(()),
        _ => Err(cause),
    }
}

fn check_takes_rows(table: &Table, found: &Description) -> Result<(), DbError> {
    if let Some(refusal) = &found.refusal {
        return Err(misconfigured(table, refusal));
    }
    let mut required = found.columns.iter().filter(|it| it.refuses_null);
    let Some(unfilled) = required.find(|it| !it.has_default && !table.fills(&it.name)) else {
        return Ok(());
    };
    let problem = format!(
        "would refuse every row, because its column {} is NOT NULL and the sink does not fill it; \
         give it a default, or add it to the fields",
        unfilled.name
    );
    Err(misconfigured(table, problem))
}

fn check_column(
    table: &Table,
    column: &Column,
    found: &Description,
    dialect: &dyn Dialect,
) -> Result<(), DbError> {
    let (name, kind) = (&column.name, column.kind);
    let problem = match found.column(name) {
        None if column.is_field() => format!("has no column {name}; add it, or set auto_create"),
        None => format!("has no column {name}; add it, or name another in the config"),
        Some(stored) if column.is_field() && !stored.holds_every(kind) => {
            format!(
                "has the column {name} as {}, which cannot hold every {kind} exactly; change the \
                 column or the field's type, or give the field a new name",
                stored.type_name
            )
        }
        Some(stored) if !dialect.keeps_values(column, stored) => format!(
            "has the column {name} as {}, which would change some values; make it {}",
            stored.type_name,
            dialect.column_type(column, table)
        ),
        Some(_) => return Ok(()),
    };
    Err(misconfigured(table, problem))
}

/// A column that is too narrow for a time in nanoseconds would refuse every record.
fn check_times(table: &Table, found: &Description, dialect: &dyn Dialect) -> Result<(), DbError> {
    for column in &table.columns {
        if matches!(column.role, Role::StreamTime | Role::Bookkeeping)
            && column.kind == FieldType::Integer
            && let Some(stored) = found.column(&column.name)
            && dialect.largest_integer(stored).is_some()
        {
            let problem = format!(
                "has the column {} as {}, which is too narrow for nanoseconds; make it a bigint",
                column.name, stored.type_name
            );
            return Err(misconfigured(table, problem));
        }
    }
    Ok(())
}

fn check_key(
    table: &Arc<Table>,
    found: &Arc<Description>,
    dialect: &dyn Dialect,
) -> Result<Ready, DbError> {
    let name = |at: &usize| &table.columns[*at].name;
    let is_unique = |key: &[usize]| {
        let covers =
            |unique: &Vec<String>| key.iter().all(|at| unique.iter().any(|it| name(at).is(it)));
        let mut keys = found.unique_keys.iter();
        keys.any(|unique| unique.len() == key.len() && covers(unique))
    };
    let key = || table.key_columns().map(|column| &column.name);
    let key_is_unique = is_unique(&table.key);
    let limit = |at: usize| Some((at, dialect.largest_integer(found.column(name(&at))?)?));
    let ready = Ready {
        table: Arc::clone(table),
        description: Arc::clone(found),
        key_is_unique,
        key_is_unguarded: false,
        largest_sequence: table.stamp().and_then(|stamp| limit(stamp.sequence)),
    };
    if !key_is_unique && !table.key.is_empty() && table.on_conflict != OnConflict::Refuse {
        let names = join(key(), ", ", ToString::to_string);
        let problem = format!("has no primary key or unique constraint on ({names}); add one");
        match table.key_rule {
            KeyRule::Position | KeyRule::PeerId if dialect.matches_any_key() => {
                let warning = misconfigured(table, problem);
                tracing::warn!("{warning}, or two workers can store a key twice");
                return Ok(Ready {
                    key_is_unique: true,
                    key_is_unguarded: true,
                    ..ready
                });
            }
            rule if dialect.upsert_needs_unique_key() || rule == KeyRule::NewestWins => {
                return Err(misconfigured(table, problem));
            }
            KeyRule::WriteOrder => {}
            _ => tracing::warn!("{}, or a key can come twice", misconfigured(table, problem)),
        }
    }
    // nats-sinks creates each table with this key, whatever the config's.
    if let Some(stamp) = table.stamp()
        && !key_is_unique
        && is_unique(&[stamp.stream, stamp.sequence])
    {
        let table = Arc::new(Table {
            key: vec![stamp.stream, stamp.sequence],
            key_rule: KeyRule::Position,
            ..Table::clone(table)
        });
        return Ok(Ready {
            table,
            key_is_unique: true,
            ..ready
        });
    }
    let is_loose = |name: &_| found.column(name).is_some_and(|it| it.compares_loosely);
    if let Some(name) = key().find(|name| is_loose(name))
        && table.key_rule != KeyRule::Position
    {
        tracing::warn!(
            "the key column {name} of {} takes text that differs in case, accents, trailing spaces \
             or beyond a prefix for equal, so the second of two such messages is refused; give it \
             a binary collation without padding, and a key on all of it",
            table.name
        );
    }
    Ok(ready)
}

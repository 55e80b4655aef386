//! Makes sure that a table is there and can take its rows.

use std::sync::Arc;

use super::evolve::{add_column, create};
use super::{Connection, DbError, Description, Dialect, join};
use crate::table::fields::{FieldType, Value};
use crate::table::{Column, Identifier, KeyRule, OnConflict, Role, Row, Stamp, Table, TableName};

/// What the writer must know of a table that is ready.
#[derive(Clone, Debug)]
pub(super) struct Ready {
    /// With the database's own names, and the key by which it finds rows.
    pub table: Arc<Table>,
    pub description: Arc<Description>,
    /// A key stands for one row.
    pub key_is_unique: bool,
    /// No constraint sees to that, so each write must look for its keys first.
    pub key_is_unguarded: bool,
    /// As [`Dialect::only_appends`].
    pub only_appends: bool,
    /// The position and the limit of the column for the sequence, if it has fewer than 64 bits.
    largest_sequence: Option<(usize, i64)>,
    /// The positions of the key's columns that store several spellings of a value alike, each with
    /// its position in the description.
    respelt: Vec<(usize, usize)>,
}

impl Ready {
    /// Spells a row's key as [`Connection::find`] gives it back, so that the two can be compared.
    pub fn respell_key(&self, row: &mut Row) {
        for (at, stored) in &self.respelt {
            let stored = &self.description.columns[*stored];
            let value = stored.respell(&self.table.columns[*at], row[*at].clone());
            if value != row[*at] {
                Row::make_mut(row)[*at] = value;
            }
        }
    }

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
    let (table, found) = check_columns(connection, table, auto_create).await?;
    let table = &Arc::new(table);
    if let Some(cause) = found.non_durable.as_ref().filter(|_| !allow_non_durable) {
        let problem = format!(
            "{cause}, so rows whose messages are acknowledged can be lost; change the table, or \
             set allow_non_durable"
        );
        return Err(misconfigured(table, problem));
    }
    let mut ready = check_key(table, &Arc::new(found), connection.dialect())?;
    let respelt = |at: &usize| {
        let (column, mut stored) = (&ready.table.columns[*at], ready.description.columns.iter());
        let index = stored.position(|it| it.name == column.name.as_str())?;
        let is_native = ready.description.columns[index]
            .capacity
            .is_native(column.kind);
        (!is_native).then_some((*at, index))
    };
    ready.respelt = ready.table.key.iter().filter_map(respelt).collect();
    Ok(ready)
}

/// The table's real name and its description. The folded name wins where it exists.
pub async fn locate(
    connection: &mut dyn Connection,
    name: &TableName,
) -> Result<Option<(TableName, Description)>, DbError> {
    for name in name.spellings() {
        if let Some(found) = connection.describe(&name).await? {
            return Ok(Some((name, found)));
        }
    }
    Ok(None)
}

/// Gives the table with the database's own names.
async fn check_columns(
    connection: &mut dyn Connection,
    table: &Table,
    auto_create: bool,
) -> Result<(Table, Description), DbError> {
    let (mut table, dialect) = (table.clone(), connection.dialect());
    check_limits(&table, dialect)?;
    let (name, mut found) = locate(connection, &table.name).await?.unzip();
    if let Some(name) = name {
        table.name = name;
    }
    if auto_create && create_missing(connection, &table, found.as_ref()).await? {
        found = connection.describe(&table.name).await?;
    }
    let advice = "does not exist, or this account cannot see it; create it, or set auto_create";
    let found = found.ok_or_else(|| misconfigured(&table, advice))?;
    check_stamp(&table, &found, dialect)?;
    for column in &table.columns {
        check_column(&table, column, &found, dialect)?;
    }
    for column in &mut table.columns {
        column.name = found.real_name(&column.name);
    }
    check_times(&table, &found)?;
    check_takes_rows(&table, &found, dialect)?;
    Ok((table, found))
}

/// A table of the user's own is likely to lack the whole stamp, so all of it is named at once.
fn check_stamp(table: &Table, found: &Description, dialect: &dyn Dialect) -> Result<(), DbError> {
    let stamp = table.stamp().filter(|_| dialect.only_appends());
    let columns = stamp.into_iter().flat_map(Stamp::positions);
    let columns = columns.map(|at| &table.columns[at]);
    let missing = Vec::from_iter(columns.filter(|it| found.column(&it.name).is_none()));
    if missing.is_empty() {
        return Ok(());
    }
    let problem = format!(
        "must say which message each row came from; add the columns {}",
        join(missing, ", ", |it| dialect.column_definition(it, table))
    );
    Err(misconfigured(table, problem))
}

fn check_limits(table: &Table, dialect: &dyn Dialect) -> Result<(), DbError> {
    let (product, most) = (dialect.product(), dialect.max_columns());
    if table.columns.len() > most {
        let problem = format!("would have more than the {most} columns that {product} allows");
        return Err(misconfigured(table, problem));
    }
    let Some(most) = dialect.longest_name_bytes() else {
        return Ok(());
    };
    let mut names = table
        .columns
        .iter()
        .map(|it| &it.name)
        .chain([&table.name.name]);
    names
        .find(|name| name.as_str().len() > most)
        .map_or(Ok(()), |name| {
            let problem = format!("has the name {name}, which {product} would cut to {most} bytes");
            Err(misconfigured(table, problem))
        })
}

/// What `auto_create` would add, in words.
pub(super) async fn missing(
    connection: &mut dyn Connection,
    table: &Table,
) -> Result<Vec<String>, DbError> {
    let name = &table.name;
    let Some((_, found)) = locate(connection, name).await? else {
        return Ok(vec![format!("the table {name}")]);
    };
    check_stamp(table, &found, connection.dialect())?;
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
        if column.may_be_added() && found.column(&column.name).is_none() && !found.is_view {
            add_column(connection, table, column).await?;
            changed = true;
        }
    }
    Ok(changed)
}

fn check_takes_rows(
    table: &Table,
    found: &Description,
    dialect: &dyn Dialect,
) -> Result<(), DbError> {
    if let Some(refusal) = &found.refusal {
        return Err(misconfigured(table, refusal));
    }
    if dialect.only_appends() {
        // A column that is left out gets the zero of its type there.
        let obstacle = dialect.key_obstacle(table, found);
        return obstacle.map_or(Ok(()), |it| Err(misconfigured(table, it)));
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
        Some(stored) if stored.is_generated => format!(
            "computes its column {name} itself, and takes no value for it; leave it out of the \
             config"
        ),
        Some(stored) if stored.suits(column) && dialect.can_fill(stored) => return Ok(()),
        Some(stored) if column.is_field() => format!(
            "has the column {name} as {}, which holds no {}{kind}; change the column or the \
             field's type, or give the field a new name",
            stored.type_name,
            if column.is_list { "list of " } else { "" }
        ),
        Some(stored) => format!(
            "has the column {name} as {}, which would change some values; make it {}",
            stored.type_name,
            dialect.column_type(column, table)
        ),
    };
    Err(misconfigured(table, problem))
}

/// A column that is too narrow for a time in nanoseconds would refuse every record.
fn check_times(table: &Table, found: &Description) -> Result<(), DbError> {
    for column in &table.columns {
        if matches!(column.role, Role::StreamTime | Role::Bookkeeping)
            && column.kind == FieldType::Integer
            && let Some(stored) = found.column(&column.name)
            && stored.largest_integer().is_some()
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
    let limit = |at: usize| Some((at, found.column(name(&at))?.largest_integer()?));
    let ready = Ready {
        table: Arc::clone(table),
        description: Arc::clone(found),
        key_is_unique,
        key_is_unguarded: false,
        only_appends: dialect.only_appends(),
        largest_sequence: table.stamp().and_then(|stamp| limit(stamp.sequence)),
        respelt: Vec::new(),
    };
    if ready.only_appends {
        // The rows of a re-created stream stand beside the earlier ones.
        return Ok(Ready {
            key_is_unique: table.shares_keys(),
            key_is_unguarded: true,
            ..ready
        });
    }
    if !key_is_unique && !table.key.is_empty() && table.on_conflict != OnConflict::Refuse {
        if found.is_view {
            return through_view(ready);
        }
        if let Some(table) = keyed_for_partitions(table, found, dialect) {
            return Ok(Ready {
                table: Arc::new(table),
                key_is_unique: true,
                ..ready
            });
        }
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
    warn_of_loose_key(table, found);
    Ok(ready)
}

/// A view shows no key and takes no upsert, so each write looks for its messages first.
fn through_view(ready: Ready) -> Result<Ready, DbError> {
    if ready.table.key_rule != KeyRule::Position {
        let problem = "is a view, which takes no upsert; leave the key out, or name the table that \
                       is to hold the rows";
        return Err(misconfigured(&ready.table, problem));
    }
    let table = Arc::new(Table {
        on_conflict: OnConflict::Keep,
        ..Table::clone(&ready.table)
    });
    Ok(Ready {
        table,
        key_is_unique: true,
        key_is_unguarded: true,
        ..ready
    })
}

/// Partitions by time need the time in each unique key. Such a key guards a place in the stream
/// just as well, if every delivery of a message has the same values in its other columns.
fn keyed_for_partitions(
    table: &Table,
    found: &Description,
    dialect: &dyn Dialect,
) -> Option<Table> {
    // nats-sinks has rounded the times in its tables, and they work without such a key.
    let may_be_peers = !dialect.upsert_needs_unique_key() || dialect.matches_any_key();
    if table.key_rule != KeyRule::Position || may_be_peers {
        return None;
    }
    let is_steady = |at: &usize| {
        let column = &table.columns[*at];
        let is_given =
            column.not_null || found.column(&column.name).is_some_and(|it| !it.has_default);
        table.key.contains(at) || column.role == Role::StreamTime || (column.is_field() && is_given)
    };
    let key = found.unique_keys.iter().find_map(|unique| {
        let key: Vec<_> = unique
            .iter()
            .map(|it| table.position(it))
            .collect::<Option<_>>()?;
        (table.key.iter().all(|at| key.contains(at)) && key.iter().all(is_steady)).then_some(key)
    })?;
    let updated = table.updated().iter().filter(|at| !key.contains(at));
    let on_conflict = match Vec::from_iter(updated.copied()) {
        updated if updated.is_empty() => OnConflict::Keep,
        updated => OnConflict::Update(updated),
    };
    Some(Table {
        key,
        on_conflict,
        ..table.clone()
    })
}

fn warn_of_loose_key(table: &Table, found: &Description) {
    let is_loose = |name: &&Identifier| found.column(name).is_some_and(|it| it.compares_loosely);
    if let Some(name) = table.key_columns().map(|it| &it.name).find(is_loose)
        && table.key_rule != KeyRule::Position
    {
        tracing::warn!(
            "the key column {name} of {} takes text that differs in case, accents, trailing spaces \
             or beyond a prefix for equal, so the second of two such messages is refused; give it \
             a binary collation without padding, and a key on all of it",
            table.name
        );
    }
}

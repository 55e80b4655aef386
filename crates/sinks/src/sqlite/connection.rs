//! A SQLite file, through rusqlite.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::config::FilePermissions;
use nats_sink_model::sink::async_trait;
use nats_sink_storage::sql::{
    Blocking, Capacity, Connection, Database, DbError, Description, Dialect, EachRow, HeldFile,
    StoredColumn, confirm_stored, create_empty_file, create_folders, join,
};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{OnConflict, Row, Table, TableName};
use rusqlite::{InterruptHandle, OpenFlags, params_from_iter};

use super::dialect::{self, Affinity, Parameter, SqliteDialect};
use super::errors::{classify_write, has_trigger, of_query};
use super::turns::Turns;

/// How long a write waits for another program's lock before it is retried like any failure.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// The last test finds the one `INTEGER PRIMARY KEY`, which SQLite fills itself.
const COLUMNS: &str = "SELECT c.name, c.type, c.\"notnull\", EXISTS (SELECT 1 \
    FROM pragma_index_list(?1) l, pragma_index_xinfo(l.name) i WHERE l.\"unique\" AND i.key \
    AND i.cid = c.cid AND upper(i.coll) <> 'BINARY'), c.dflt_value, c.hidden, \
    c.pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk') \
    FROM pragma_table_xinfo(?1) c";
/// Whether it is a view, whether it is strict, and whether it has a trigger that takes inserts.
const FACTS: &str = "SELECT type = 'view', strict, EXISTS (SELECT 1 FROM sqlite_schema \
    WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE AND sql LIKE '%instead%of%insert%') \
    FROM pragma_table_list(?1)";
const DEFAULT: &str = "SELECT dflt_value FROM pragma_table_info(?1) WHERE name = ?2";
/// The table, its indexes and its triggers. Other pipelines may make tables in the file meanwhile.
const VERSION: &str =
    "SELECT json_group_array(sql) FROM sqlite_schema WHERE tbl_name = ?1 COLLATE NOCASE";
/// What follows that list in the version of a `STRICT` table.
const STRICT: &str = " strict";
const KEYS: &str = "SELECT '', name FROM pragma_table_info(?1) WHERE pk > 0 UNION ALL \
    SELECT l.name, i.name FROM pragma_index_list(?1) l, pragma_index_info(l.name) i \
    WHERE l.\"unique\" AND NOT l.partial ORDER BY 1";

pub(super) struct Sqlite {
    path: PathBuf,
    create: bool,
    pub permissions: FilePermissions,
}

impl Sqlite {
    /// With `create`, a missing file and its folders are made.
    pub fn new(path: PathBuf, create: bool) -> Self {
        Self {
            path,
            create,
            permissions: FilePermissions::default(),
        }
    }
}

#[async_trait]
impl Database for Sqlite {
    fn file_to_create(&self) -> Option<&Path> {
        self.create.then_some(self.path.as_path())
    }

    fn is_embedded(&self) -> bool {
        true
    }

    async fn connect(&self) -> Result<Box<dyn Connection>, DbError> {
        let (path, create) = (self.path.clone(), self.create);
        let permissions = self.permissions.clone();
        // A new file must have its journal mode before a second connection opens it.
        let mut turns = Turns::at(&path);
        if create {
            turns.take().await;
        }
        let file = Blocking::open(move || OpenFile::open(path, create, &permissions)).await;
        turns.give_up();
        let attempt = || format!("cannot open {}", self.path.display());
        let file = file.map_err(|error| error.context(attempt()))?;
        let interrupt = file.run(|file| Ok(file.driver.get_interrupt_handle()));
        Ok(Box::new(SqliteConnection {
            _interrupter: Interrupter(interrupt.await?),
            file,
            turns,
            held: HashMap::new(),
        }))
    }
}

struct OpenFile {
    driver: rusqlite::Connection,
    held: HeldFile,
}

impl OpenFile {
    fn open(path: PathBuf, create: bool, permissions: &FilePermissions) -> Result<Self, DbError> {
        let is_new = matches!(path.try_exists(), Ok(false));
        if is_new && !create {
            let advice = "it does not exist; create it, or set auto_create";
            return Err(DbError::misconfigured(advice));
        } else if is_new {
            // An empty file is a database, and SQLite gives its logs the same mode.
            let folder = path.parent().unwrap_or(&path);
            create_folders(folder, permissions.folder_mode())
                .and_then(|()| create_empty_file(&path, permissions.file_mode()))
                .map_err(DbError::misconfigured)?;
        }
        Ok(Self {
            driver: connect(&path, is_new).map_err(of_query)?,
            held: HeldFile::at(path),
        })
    }
}

fn connect(path: &Path, is_new: bool) -> rusqlite::Result<rusqlite::Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let driver = rusqlite::Connection::open_with_flags(path, flags)?;
    driver.busy_timeout(LOCK_WAIT)?;
    if is_new {
        // A usual event row fills just over half of the default page, and so would have its own.
        driver.pragma_update(None, "page_size", 8192)?;
        // One sync for each commit, and readers never wait. A file that exists keeps its mode.
        driver.pragma_update(None, "journal_mode", "WAL")?;
    }
    driver.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")?;
    Ok(driver)
}

/// Stops a statement that was given up, so that its lock is released.
struct Interrupter(InterruptHandle);

impl Drop for Interrupter {
    fn drop(&mut self) {
        self.0.interrupt();
    }
}

struct SqliteConnection {
    file: Blocking<OpenFile>,
    turns: Turns,
    /// The tables as the last write found them.
    held: HashMap<TableName, Arc<Description>>,
    _interrupter: Interrupter,
}

impl SqliteConnection {
    async fn version(&self, table: &TableName) -> Result<String, DbError> {
        let name = dialect::stored_name(table);
        let read = move |file: &mut OpenFile| {
            let mut statement = file.driver.prepare_cached(VERSION).map_err(of_query)?;
            let version = statement.query_row([name], |row| row.get::<_, String>(0));
            version.map_err(of_query)
        };
        self.file.run(read).await
    }

    async fn load(
        &mut self,
        table: &Arc<Table>,
        rows: &[Row],
        ending: &str,
    ) -> Result<(), DbError> {
        let description = self.description(table).await?;
        let rows = description.fitted(table, 0..table.columns.len(), rows)?;
        refuse_conversions(&description, table, &rows)?;
        let insert = if table.columns.is_empty() {
            let name = SqliteDialect.table_name(&table.name);
            format!("INSERT INTO {name} DEFAULT VALUES")
        } else {
            SqliteDialect.insert(table, 1)
        };
        // A table may declare that conflicts are ignored or replaced; this overrules it.
        let statement = insert.replacen("INSERT", "INSERT OR ABORT", 1) + ending;
        let is_view = description.is_view;
        let may_skip = !ending.is_empty() && table.on_conflict == OnConflict::Keep;
        let (table, rows) = (Arc::clone(table), rows.to_vec());
        let load = move |file: &mut OpenFile| {
            let mut statement = file.driver.prepare_cached(&statement).map_err(of_query)?;
            let blame = |error| classify_write(&error, &table, has_trigger(&file.driver, &table));
            for row in &rows {
                let values = params_from_iter(row.iter().map(Parameter));
                let before = file.driver.total_changes();
                let changed = statement.execute(values).map_err(blame)?;
                // What the trigger of a view writes is only in the total.
                let is_taken = changed > 0 || (is_view && file.driver.total_changes() > before);
                if !is_taken && !may_skip {
                    let problem = format_args!("a trigger of {} dropped a row", table.name);
                    return Err(DbError::suspect(problem));
                }
            }
            Ok(())
        };
        self.file.run(load).await
    }
}

fn refuse_conversions(
    description: &Description,
    table: &Table,
    rows: &[Row],
) -> Result<(), DbError> {
    let mut loose = Vec::new();
    for at in 0..table.columns.len() {
        let stored = description.column_at(table, at)?;
        let affinity = Affinity::of(&stored.type_name, description.version.ends_with(STRICT));
        loose.extend((stored.capacity == Capacity::Any).then_some((at, affinity)));
    }
    for row in rows {
        if let Some((at, _)) = loose.iter().find(|(at, it)| it.would_change(&row[*at])) {
            let problem = "SQLite would round or respell a number, unless the type were TEXT";
            return Err(DbError::refused(
                problem,
                table,
                Some(&table.columns[*at].name),
            ));
        }
    }
    Ok(())
}

#[async_trait]
impl Connection for SqliteConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        &SqliteDialect
    }

    async fn execute(&mut self, statement: &str) -> Result<(), DbError> {
        let statement = statement.to_owned();
        self.file
            .run(move |file| file.driver.execute_batch(&statement).map_err(of_query))
            .await
    }

    async fn query(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError> {
        let (statement, parameters) = (statement.to_owned(), parameters.to_vec());
        let query = move |file: &mut OpenFile, each: &mut EachRow<'_>| {
            let mut statement = file.driver.prepare_cached(&statement).map_err(of_query)?;
            let width = statement.column_count();
            let mut rows = statement
                .query(params_from_iter(parameters.iter().map(Parameter)))
                .map_err(of_query)?;
            while let Some(row) = rows.next().map_err(of_query)? {
                let values = (0..width).map(|at| row.get_ref(at).map(dialect::value));
                if each(values.collect::<Result<_, _>>().map_err(of_query)?).is_break() {
                    break;
                }
            }
            Ok(())
        };
        self.file.stream(query, each).await
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError> {
        let name = [dialect::stored_name(table).into()];
        let is_set = |flag: &Value| flag.as_i64().is_some_and(|it| it != 0);
        let version = self.version(table).await?;
        let facts = self.rows(FACTS, &name).await?;
        let fact = |at: usize| facts.first().is_some_and(|row| is_set(&row[at]));
        let (is_view, is_strict, has_trigger) = (fact(0), fact(1), fact(2));
        let column = |row: &Vec<Value>| {
            let (default, is_generated, is_counter) =
                (row[4].as_str(), is_set(&row[5]), is_set(&row[6]));
            StoredColumn {
                refuses_null: is_set(&row[2]),
                compares_loosely: is_set(&row[3]),
                has_default: default.is_some() || is_generated || is_counter,
                default_varies: is_counter || default.is_some_and(StoredColumn::is_varying),
                is_generated,
                is_counter,
                ..dialect::column(row, is_strict || is_counter)
            }
        };
        let columns = Vec::from_iter(self.rows(COLUMNS, &name).await?.iter().map(column));
        let description = Description::of(columns, &self.rows(KEYS, &name).await?);
        let refusal = (is_view && !has_trigger).then(|| {
            "is a view that takes no insert; give it an INSTEAD OF trigger, or name the table \
             that is to hold the rows"
                .into()
        });
        Ok(description.map(|found| Description {
            refusal,
            version: version + if is_strict { STRICT } else { "" },
            ..if is_view { found.of_a_view() } else { found }
        }))
    }

    fn held(&self, table: &TableName) -> Option<Arc<Description>> {
        self.held.get(table).cloned()
    }

    async fn hold_definition(
        &mut self,
        table: &Arc<Table>,
        known: &Arc<Description>,
    ) -> Result<(), DbError> {
        if self.version(&table.name).await? != known.version.trim_end_matches(STRICT) {
            return Err(DbError::changed(table));
        }
        self.held.insert(table.name.clone(), Arc::clone(known));
        Ok(())
    }

    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(table, rows, "").await?;
        if self.description(table).await?.is_view && !table.key.is_empty() {
            confirm_stored(self, table, rows).await?;
        }
        Ok(())
    }

    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(table, rows, &SqliteDialect.conflict_clause(table))
            .await
    }

    async fn update(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        let description = self.description(table).await?;
        let rows = description.fitted(table, 0..table.columns.len(), rows)?;
        refuse_conversions(&description, table, &rows)?;
        let takes = |at: &usize| format!("{} = ?{}", SqliteDialect.name(table, *at), at + 1);
        let mut changes = Vec::from_iter(table.updated().iter().map(takes));
        // An update of SQLite's has no word for a default.
        for name in &table.reset {
            let names = [dialect::stored_name(&table.name), name.to_string()];
            let found = self.rows(DEFAULT, &names.map(Value::from)).await?;
            let default = found.first().and_then(|row| row[0].as_str());
            let default = default.ok_or_else(|| DbError::changed(table))?;
            changes.push(format!("{} = ({default})", SqliteDialect.quote(name)));
        }
        let statement = format!(
            "UPDATE OR ABORT {} SET {} WHERE {}",
            SqliteDialect.table_name(&table.name),
            changes.join(", "),
            join(&table.key, " AND ", takes)
        );
        let (table, rows) = (Arc::clone(table), rows.to_vec());
        let update = move |file: &mut OpenFile| {
            let mut statement = file.driver.prepare_cached(&statement).map_err(of_query)?;
            let blame = |error| classify_write(&error, &table, has_trigger(&file.driver, &table));
            for row in &rows {
                let values = params_from_iter(row.iter().map(Parameter));
                if statement.execute(values).map_err(blame)? == 0 {
                    let problem = format_args!("a trigger of {} kept a row as it was", table.name);
                    return Err(DbError::suspect(problem));
                }
            }
            Ok(())
        };
        self.file.run(update).await
    }

    async fn delete(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<usize, DbError> {
        let description = self.description(table).await?;
        let rows = description.fitted(table, table.key.clone(), rows)?;
        let (table, rows) = (Arc::clone(table), rows.to_vec());
        let delete = move |file: &mut OpenFile| {
            let statement = file.driver.prepare_cached(&SqliteDialect.delete(&table, 1));
            let mut statement = statement.map_err(of_query)?;
            let blame = |error| classify_write(&error, &table, has_trigger(&file.driver, &table));
            let delete = |row: &Row| {
                let key = table.key_of(row).into_iter().map(Parameter);
                statement.execute(params_from_iter(key)).map_err(blame)
            };
            rows.iter().map(delete).sum()
        };
        self.file.run(delete).await
    }

    async fn begin(&mut self) -> Result<(), DbError> {
        self.turns.take().await;
        let begun = self.execute("BEGIN IMMEDIATE").await;
        begun.inspect_err(|_| self.turns.give_up())
    }

    async fn commit(&mut self) -> Result<(), DbError> {
        let commit = |file: &mut OpenFile| {
            file.driver.execute_batch("COMMIT").map_err(of_query)?;
            file.held.check_still_there()
        };
        let ended = self.file.run(commit).await;
        self.turns.give_up();
        ended
    }

    async fn rollback(&mut self) -> Result<(), DbError> {
        // Some errors end the transaction themselves.
        let rollback = |file: &mut OpenFile| {
            if file.driver.is_autocommit() {
                Ok(())
            } else {
                file.driver.execute_batch("ROLLBACK").map_err(of_query)
            }
        };
        let ended = self.file.run(rollback).await;
        self.turns.give_up();
        ended
    }

    async fn close(self: Box<Self>) {
        self.file.close().await;
    }
}

//! A SQLite file, through rusqlite.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::config::FilePermissions;
use nats_sink_model::sink::async_trait;
use nats_sink_storage::sql::{
    Blocking, Connection, Database, DbError, Description, Dialect, EachRow, HeldFile, StoredColumn,
    create_empty_file, create_folders,
};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{OnConflict, Row, Table, TableName};
use rusqlite::{InterruptHandle, OpenFlags, params_from_iter};

use super::dialect::{self, Affinity, Parameter, SqliteDialect};
use super::errors::{classify_write, has_trigger, of_query};

/// How long a write waits for another program's lock before it is retried like any failure.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// The last test finds the one `INTEGER PRIMARY KEY`, which SQLite fills itself.
const COLUMNS: &str = "SELECT c.name, c.type, c.\"notnull\", EXISTS (SELECT 1 \
    FROM pragma_index_list(?1) l, pragma_index_xinfo(l.name) i WHERE l.\"unique\" AND i.key \
    AND i.cid = c.cid AND upper(i.coll) <> 'BINARY'), c.dflt_value IS NOT NULL OR c.hidden \
    OR (c.pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')) \
    FROM pragma_table_xinfo(?1) c";
const IS_VIEW: &str =
    "SELECT 1 FROM sqlite_schema WHERE type = 'view' AND name = ?1 COLLATE NOCASE";
/// It changes with any table of the file.
const VERSION: &str = "PRAGMA schema_version";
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
        let file = Blocking::open(move || OpenFile::open(path, create, &permissions)).await;
        let attempt = || format!("cannot open {}", self.path.display());
        let file = file.map_err(|error| error.context(attempt()))?;
        let interrupt = file.run(|file| Ok(file.driver.get_interrupt_handle()));
        Ok(Box::new(SqliteConnection {
            _interrupter: Interrupter(interrupt.await?),
            file,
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
    /// The tables as the last write found them.
    held: HashMap<TableName, Arc<Description>>,
    _interrupter: Interrupter,
}

impl SqliteConnection {
    async fn version(&self) -> Result<String, DbError> {
        let read = |file: &mut OpenFile| {
            let mut statement = file.driver.prepare_cached(VERSION).map_err(of_query)?;
            let version = statement.query_row([], |row| row.get::<_, i64>(0));
            Ok(version.map_err(of_query)?.to_string())
        };
        self.file.run(read).await
    }

    fn refuse_conversions(&self, table: &Table, rows: &[Row]) -> Result<(), DbError> {
        let Some(description) = self.held.get(&table.name) else {
            return Ok(());
        };
        for (at, column) in table.columns.iter().enumerate() {
            let stored = description.column(&column.name);
            let affinity = stored.map_or(Affinity::None, |it| Affinity::of(&it.type_name));
            if rows.iter().any(|row| affinity.would_change(&row[at])) {
                let problem =
                    "SQLite would change a value into a number, unless the type were TEXT";
                return Err(DbError::refused(problem, table, Some(&column.name)));
            }
        }
        Ok(())
    }

    async fn load(&self, table: &Arc<Table>, rows: &[Row], ending: &str) -> Result<(), DbError> {
        self.refuse_conversions(table, rows)?;
        // A table may declare that conflicts are ignored or replaced; this overrules it.
        let insert = SqliteDialect.insert(table, 1);
        let statement = insert.replacen("INSERT", "INSERT OR ABORT", 1) + ending;
        let may_skip = !ending.is_empty() && table.on_conflict == OnConflict::Keep;
        let (table, rows) = (Arc::clone(table), rows.to_vec());
        let load = move |file: &mut OpenFile| {
            let mut statement = file.driver.prepare_cached(&statement).map_err(of_query)?;
            let blame = |error| classify_write(&error, &table, has_trigger(&file.driver, &table));
            for row in &rows {
                let values = params_from_iter(row.iter().map(Parameter));
                let changed = statement.execute(values).map_err(blame)?;
                if changed == 0 && !may_skip {
                    let problem = format_args!("a trigger of {} dropped a row", table.name);
                    return Err(DbError::suspect(problem));
                }
            }
            Ok(())
        };
        self.file.run(load).await
    }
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
        let column = |row: &Vec<Value>| StoredColumn {
            refuses_null: is_set(&row[2]),
            compares_loosely: is_set(&row[3]),
            has_default: is_set(&row[4]),
            ..StoredColumn::from_row(row, dialect::holds)
        };
        let version = self.version().await?;
        let columns = Vec::from_iter(self.rows(COLUMNS, &name).await?.iter().map(column));
        let description = Description::of(columns, &self.rows(KEYS, &name).await?);
        let is_view = !self.rows(IS_VIEW, &name).await?.is_empty();
        let refusal = is_view.then(|| {
            "is a view, whose trigger can drop a row unnoticed; name the table that is to hold \
             the rows"
                .into()
        });
        Ok(description.map(|it| Description {
            refusal,
            version,
            ..it
        }))
    }

    async fn hold_definition(
        &mut self,
        table: &Arc<Table>,
        known: &Arc<Description>,
    ) -> Result<(), DbError> {
        if self.version().await? != known.version {
            return Err(DbError::changed(table));
        }
        self.held.insert(table.name.clone(), Arc::clone(known));
        Ok(())
    }

    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(table, rows, "").await
    }

    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(table, rows, &SqliteDialect.conflict_clause(table))
            .await
    }

    async fn delete(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<usize, DbError> {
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
        self.execute("BEGIN IMMEDIATE").await
    }

    async fn commit(&mut self) -> Result<(), DbError> {
        let commit = |file: &mut OpenFile| {
            file.driver.execute_batch("COMMIT").map_err(of_query)?;
            file.held.check_still_there()
        };
        self.file.run(commit).await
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
        self.file.run(rollback).await
    }

    async fn close(self: Box<Self>) {
        self.file.close().await;
    }
}

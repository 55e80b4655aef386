//! A SQLite file, through rusqlite.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::sink::async_trait;
use rusqlite::{ErrorCode, OpenFlags, ffi, params_from_iter};

use super::dialect::{self, Parameter, SqliteDialect};
use crate::shared::fields::Value;
use crate::shared::sql::{
    Blocking, Connection, Database, DbError, Description, Dialect, EachRow, Fault, HeldFile, Row,
    StoredColumn, Table, TableName,
};

/// How long a write waits for another program's lock before it is retried like any failure.
const LOCK_WAIT: Duration = Duration::from_secs(5);

const COLUMNS: &str = "SELECT name, type FROM pragma_table_info(?1)";
const KEYS: &str = "SELECT '', name FROM pragma_table_info(?1) WHERE pk > 0 UNION ALL \
    SELECT l.name, i.name FROM pragma_index_list(?1) l, pragma_index_info(l.name) i \
    WHERE l.\"unique\" AND NOT l.partial ORDER BY 1";

pub struct Sqlite {
    path: PathBuf,
    create: bool,
}

impl Sqlite {
    /// With `create`, a missing file and its folders are made.
    pub fn new(path: PathBuf, create: bool) -> Self {
        Self { path, create }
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
        let file = Blocking::open(move || OpenFile::open(path, create)).await;
        let file = file.map_err(|error| {
            let path = self.path.display();
            DbError::new(error.fault, format_args!("cannot open {path}: {error}"))
        })?;
        Ok(Box::new(SqliteConnection(file)))
    }
}

struct OpenFile {
    driver: rusqlite::Connection,
    held: HeldFile,
}

impl OpenFile {
    fn open(path: PathBuf, create: bool) -> Result<Self, DbError> {
        let is_new = matches!(path.try_exists(), Ok(false));
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        if is_new && !create {
            let advice = "it does not exist; create it, or set auto_create";
            return Err(DbError::new(Fault::Misconfigured, advice));
        } else if is_new {
            flags |= OpenFlags::SQLITE_OPEN_CREATE;
            (path.parent().map_or(Ok(()), fs::create_dir_all))
                .map_err(|error| DbError::new(Fault::Misconfigured, error))?;
        }
        let driver = rusqlite::Connection::open_with_flags(&path, flags)?;
        driver.busy_timeout(LOCK_WAIT)?;
        if is_new {
            // One sync for each commit, and readers never wait. A file that exists keeps its mode.
            driver.pragma_update(None, "journal_mode", "WAL")?;
        }
        driver.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")?;
        Ok(Self {
            driver,
            held: HeldFile::at(path),
        })
    }
}

struct SqliteConnection(Blocking<OpenFile>);

impl SqliteConnection {
    async fn load(&self, table: &Arc<Table>, rows: &[Row], ending: &str) -> Result<(), DbError> {
        // A table may declare that conflicts are ignored or replaced; this overrules it.
        let insert = SqliteDialect.insert(table, 1);
        let statement = insert.replacen("INSERT", "INSERT OR ABORT", 1) + ending;
        let (table, rows) = (Arc::clone(table), rows.to_vec());
        let load = move |file: &mut OpenFile| {
            let mut statement = file.driver.prepare_cached(&statement)?;
            for row in &rows {
                let values = params_from_iter(row.iter().map(Parameter));
                (statement.execute(values)).map_err(|error| row_error(error, &table))?;
            }
            Ok(())
        };
        self.0.run(load).await
    }
}

#[async_trait]
impl Connection for SqliteConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        &SqliteDialect
    }

    async fn execute(&mut self, statement: &str) -> Result<(), DbError> {
        let statement = statement.to_owned();
        (self
            .0
            .run(move |file| Ok(file.driver.execute_batch(&statement)?)))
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
            let mut statement = file.driver.prepare_cached(&statement)?;
            let width = statement.column_count();
            let mut rows = statement.query(params_from_iter(parameters.iter().map(Parameter)))?;
            while let Some(row) = rows.next()? {
                let values = (0..width).map(|at| row.get_ref(at).map(dialect::value));
                if each(values.collect::<Result<_, _>>()?).is_break() {
                    break;
                }
            }
            Ok(())
        };
        self.0.stream(query, each).await
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError> {
        let name = [dialect::stored_name(table).into()];
        let column = |row: &Vec<Value>| StoredColumn::from_row(row, dialect::holds);
        let columns = self
            .rows(COLUMNS, &name)
            .await?
            .iter()
            .map(column)
            .collect();
        Ok(Description::of(columns, &self.rows(KEYS, &name).await?))
    }

    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(table, rows, "").await
    }

    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        (self.load(table, rows, &SqliteDialect.conflict_clause(table))).await
    }

    async fn begin(&mut self) -> Result<(), DbError> {
        self.execute("BEGIN IMMEDIATE").await
    }

    async fn commit(&mut self) -> Result<(), DbError> {
        let commit = |file: &mut OpenFile| {
            file.driver.execute_batch("COMMIT")?;
            file.held.check_still_there()
        };
        self.0.run(commit).await
    }

    async fn rollback(&mut self) -> Result<(), DbError> {
        // Some errors end the transaction themselves.
        let rollback = |file: &mut OpenFile| match file.driver.is_autocommit() {
            true => Ok(()),
            false => Ok(file.driver.execute_batch("ROLLBACK")?),
        };
        self.0.run(rollback).await
    }

    async fn close(self: Box<Self>) {
        self.0.close().await;
    }
}

/// A column that we do not write, and that must not be null, would refuse every record.
fn row_error(error: rusqlite::Error, table: &Table) -> DbError {
    let code = error.sqlite_error().map(|error| error.extended_code.get());
    let error = DbError::from(error);
    let column = error.reason.as_str().rsplit('.').next().unwrap_or_default();
    match code {
        Some(ffi::SQLITE_CONSTRAINT_NOTNULL) if table.column_named_in(column, &[]).is_none() => {
            error.blaming_no_record()
        }
        _ => error,
    }
}

/// SQLite's messages name columns and constraints, and never a value.
impl From<rusqlite::Error> for DbError {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{
            CannotOpen, ConstraintViolation, NotADatabase, PermissionDenied, ReadOnly, TooBig,
            TypeMismatch,
        };
        const TAKEN: [i32; 2] = [
            ffi::SQLITE_CONSTRAINT_PRIMARYKEY,
            ffi::SQLITE_CONSTRAINT_UNIQUE,
        ];
        let fault = match error
            .sqlite_error()
            .map(|it| (it.code, it.extended_code.get()))
        {
            Some((_, code)) if TAKEN.contains(&code) => Fault::Conflict,
            Some((ConstraintViolation | TooBig | TypeMismatch, _)) => Fault::BadRow,
            Some((CannotOpen | NotADatabase | PermissionDenied | ReadOnly, _)) => {
                Fault::Misconfigured
            }
            _ => Fault::Unavailable,
        };
        Self::new(fault, format_args!("SQLite: {error}"))
    }
}

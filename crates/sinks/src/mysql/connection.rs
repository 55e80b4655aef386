//! A session with MySQL or MariaDB, through mysql_async.

use std::sync::Arc;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error};
use nats_sink_model::sink::async_trait;

use super::dialect::{self, MysqlDialect, parameter};
use super::errors::{DATA_TRUNCATED, classify_write, too_large};
use crate::shared::fields::Value;
use crate::shared::sql::{
    Connection, DbError, Description, Dialect, EachRow, Fault, Row, StoredColumn, Table, TableName,
};

const MAX_PLACEHOLDERS: usize = 65_535;
/// Longer statements are no faster, and the server keeps each that is prepared.
const MAX_ROWS: usize = 500;
/// The most that a value takes in a packet beyond its text: its type, and a length or a number.
const VALUE_OVERHEAD_BYTES: usize = 48;

const NO_SUCH_DATABASE: u16 = 1049;
const NO_SUCH_TABLE: u16 = 1146;

/// Without autocommit a transaction needs no `BEGIN`, which saves a round trip on each write.
const SESSION: &str = "SET NAMES utf8mb4, autocommit = 0, \
    sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'";

pub(super) struct MysqlConnection {
    driver: Conn,
    dialect: &'static MysqlDialect,
    max_packet_bytes: usize,
}

impl MysqlConnection {
    pub async fn new(mut driver: Conn) -> Result<Self, DbError> {
        driver.query_drop(SESSION).await?;
        let facts = driver.query_first("SELECT @@version, @@max_allowed_packet");
        let silent = || DbError::new(Fault::Unavailable, "the server did not give its version");
        let (version, max_packet_bytes): (String, usize) = facts.await?.ok_or_else(silent)?;
        Ok(Self {
            driver,
            dialect: MysqlDialect::of(&version),
            max_packet_bytes,
        })
    }

    /// In as few statements as the limits on packets and placeholders allow.
    async fn load(&mut self, table: &Table, mut rows: &[Row], ending: &str) -> Result<(), DbError> {
        let most = MAX_ROWS.min(MAX_PLACEHOLDERS / table.columns.len());
        while !rows.is_empty() {
            let mut bytes = 0;
            let fits = |row: &&Row| {
                bytes += packet_bytes(row);
                bytes < self.max_packet_bytes
            };
            let (part, rest) = rows.split_at(rows.iter().take(most).take_while(fits).count());
            if part.is_empty() {
                return Err(too_large());
            }
            let mut values = Vec::with_capacity(part.len() * table.columns.len());
            values.extend(part.iter().flat_map(|row| row.iter().map(parameter)));
            let statement = self.dialect.insert(table, part.len()) + ending;
            let loaded = self.driver.exec_drop(statement, values).await;
            loaded.map_err(|error| classify_write(error, table, part))?;
            self.refuse_rounding(table).await?;
            rows = rest;
        }
        Ok(())
    }

    /// Even strict mode rounds a decimal and cuts trailing spaces with a mere note.
    async fn refuse_rounding(&mut self, table: &Table) -> Result<(), DbError> {
        if self.driver.get_warnings() == 0 {
            return Ok(());
        }
        let notes: Vec<(String, u16, String)> = self.driver.query("SHOW WARNINGS").await?;
        match notes.iter().find(|(_, code, _)| *code == DATA_TRUNCATED) {
            Some((.., note)) => {
                let column = table.column_named_in(note, &['\'']);
                Err(DbError::bad_row("MySQL would cut or round a value", column))
            }
            None => Ok(()),
        }
    }

    /// The chosen columns of a `SHOW` statement's rows.
    async fn show(&mut self, what: String, chosen: &[usize]) -> Result<Vec<Vec<Value>>, Error> {
        let rows: Vec<mysql_async::Row> = self.driver.query(format!("SHOW {what}")).await?;
        let choose = |row: Vec<Value>| chosen.iter().map(|at| row[*at].clone()).collect();
        Ok(rows.into_iter().map(values).map(choose).collect())
    }
}

fn packet_bytes(row: &Row) -> usize {
    let bytes = |value: &Value| VALUE_OVERHEAD_BYTES + value.as_str().map_or(0, str::len);
    row.iter().map(bytes).sum()
}

fn values(row: mysql_async::Row) -> Vec<Value> {
    let columns = row.columns();
    let cells = row.unwrap().into_iter().zip(columns.iter());
    (cells.map(|(cell, column)| dialect::value(cell, column.column_type()))).collect()
}

#[async_trait]
impl Connection for MysqlConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        self.dialect
    }

    async fn execute(&mut self, statement: &str) -> Result<(), DbError> {
        Ok(self.driver.query_drop(statement).await?)
    }

    async fn query(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError> {
        let parameters: Vec<_> = parameters.iter().map(parameter).collect();
        let mut rows = self.driver.exec_iter(statement, parameters).await?;
        while let Some(row) = rows.next().await? {
            if each(values(row)).is_break() {
                break;
            }
        }
        Ok(rows.drop_result().await?)
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError> {
        let name = self.dialect.table_name(table);
        let columns = match self
            .show(format!("FULL COLUMNS FROM {name}"), &[0, 1, 2])
            .await
        {
            Err(Error::Server(error))
                if [NO_SUCH_DATABASE, NO_SUCH_TABLE].contains(&error.code) =>
            {
                return Ok(None);
            }
            columns => columns?,
        };
        let column = |row: &Vec<Value>| StoredColumn {
            compares_loosely: row[2].as_str().is_some_and(|it| !it.ends_with("_bin")),
            ..StoredColumn::from_row(row, dialect::holds)
        };
        let keys = self.show(format!("INDEX FROM {name} WHERE Non_unique = 0"), &[2, 4]);
        Ok(Description::of(
            columns.iter().map(column).collect(),
            &keys.await?,
        ))
    }

    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(table, rows, "").await
    }

    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        (self.load(table, rows, &self.dialect.conflict_clause(table))).await
    }

    async fn begin(&mut self) -> Result<(), DbError> {
        Ok(())
    }

    async fn close(self: Box<Self>) {
        drop(self.driver.disconnect().await);
    }
}

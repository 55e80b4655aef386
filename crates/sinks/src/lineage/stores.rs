//! How each database is opened for a lineage query, and spells it.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::record::Reason;
use nats_sink_storage::spec::SinkConfig;

use crate::duckdb::{Duckdb, DuckdbConfig};
use crate::mysql::{Mysql, MysqlConfig, MysqlDialect};
use crate::oracle::OracleConfig;
use crate::postgres::{Postgres, PostgresConfig, PostgresDialect};
use crate::sqlite::{Sqlite, SqliteConfig, SqliteDialect};
use nats_sink_storage::sql::{Database, Dialect, Field, TableName, Tables, join, with_deadlines};
use nats_sink_storage::table::fields::FieldType;

type Open<'a> = Box<dyn Fn() -> Result<Arc<dyn Database>, Reason> + Send + Sync + 'a>;

pub(super) struct Store<'a> {
    pub product: &'static str,
    pub tables: &'a Tables,
    /// `None` for Oracle, whose statement is that of nats-sinks to the letter.
    dialect: Option<&'static dyn Dialect>,
    /// From a column and a key, the text under that key.
    pub json_text: fn(&str, &str) -> String,
    /// Compares exactly with the one bind.
    pub equals: &'static str,
    /// Where `=` refuses a CLOB: a `LIKE` whose escape character is `!`.
    pub lob_equals: Option<&'static str>,
    timeout: Duration,
    open: Open<'a>,
}

impl<'a> Store<'a> {
    pub fn of(sink: &'a dyn SinkConfig) -> Result<Self, &'static str> {
        let sink: &dyn Any = sink;
        (sink.downcast_ref().map(Self::oracle))
            .or_else(|| sink.downcast_ref().map(Self::mysql))
            .or_else(|| sink.downcast_ref().map(Self::postgres))
            .or_else(|| sink.downcast_ref().map(Self::sqlite))
            .or_else(|| sink.downcast_ref().map(Self::duckdb))
            .ok_or("lineage queries need a sink of type oracle, mysql, postgres, sqlite or duckdb")
    }

    fn oracle(config: &'a OracleConfig) -> Self {
        Self {
            product: "Oracle",
            tables: &config.tables,
            dialect: None,
            json_text: |column, key| format!("json_value({column}, '$.{key}')"),
            equals: "= :lineage_value",
            lob_equals: Some("like :lineage_value escape '!'"),
            timeout: config.timeout_seconds.seconds(),
            open: Box::new(|| config.reader()),
        }
    }

    fn mysql(config: &'a MysqlConfig) -> Self {
        Self {
            product: "MySQL",
            tables: &config.tables,
            // Every version quotes alike.
            dialect: Some(MysqlDialect::of("")),
            json_text: |column, key| format!("json_unquote(json_extract({column}, '$.{key}'))"),
            equals: "= convert(? using utf8mb4) collate utf8mb4_bin",
            lob_equals: None,
            timeout: config.timeout_seconds.seconds(),
            open: Box::new(|| Ok(Arc::new(Mysql::new(config)?))),
        }
    }

    fn postgres(config: &'a PostgresConfig) -> Self {
        Self {
            product: "PostgreSQL",
            tables: &config.tables,
            dialect: Some(&PostgresDialect),
            json_text: |column, key| format!("{column}::json ->> '{key}'"),
            equals: "= $1",
            lob_equals: None,
            timeout: config.timeout_seconds.seconds(),
            open: Box::new(|| Ok(Arc::new(Postgres::new(config)?))),
        }
    }

    fn sqlite(config: &'a SqliteConfig) -> Self {
        Self {
            product: "SQLite",
            tables: &config.tables,
            dialect: Some(&SqliteDialect),
            json_text: |column, key| format!("cast(json_extract({column}, '$.{key}') as text)"),
            equals: "= ?",
            lob_equals: None,
            timeout: config.timeout_seconds.seconds(),
            open: Box::new(|| Ok(Arc::new(Sqlite::new(config.path.resolve()?, false)))),
        }
    }

    fn duckdb(config: &'a DuckdbConfig) -> Self {
        Self {
            product: "DuckDB",
            tables: &config.tables,
            dialect: Some(&Duckdb),
            json_text: |column, key| format!("json_extract_string({column}, '$.{key}')"),
            equals: "= ?",
            lob_equals: None,
            timeout: config.timeout_seconds.seconds(),
            open: Box::new(|| Ok(Arc::new(config.file(false)?))),
        }
    }

    /// Creates nothing.
    pub fn open(&self) -> Result<Arc<dyn Database>, Reason> {
        Ok(with_deadlines((self.open)()?, self.timeout))
    }

    /// The column as a query selects or compares it.
    pub fn value(&self, field: Field) -> String {
        match (self.dialect, field.kind()) {
            (Some(dialect), FieldType::Text) => {
                dialect.selected(self.tables.columns.name_of(field), FieldType::Text)
            }
            _ => self.column(field),
        }
    }

    pub fn column(&self, field: Field) -> String {
        let name = self.tables.columns.name_of(field);
        (self.dialect).map_or_else(|| name.to_string(), |dialect| dialect.quote(name))
    }

    pub fn table(&self, name: &TableName) -> String {
        (self.dialect).map_or_else(|| name.to_string(), |dialect| dialect.table_name(name))
    }

    /// What ends a query of the first rows in this order.
    pub fn first(&self, order: &[Field], limit: i64) -> String {
        let (nulls, ending) = match self.dialect {
            None => (" nulls last", format!("fetch first {limit} rows only")),
            Some(_) => ("", format!("limit {limit}")),
        };
        let order = join(order, ", ", |field| self.column(*field) + nulls);
        format!("order by {order} {ending}")
    }
}

//! A session with PostgreSQL, through tokio-postgres.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::TryStreamExt;
use nats_sink_model::sink::async_trait;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::{Client, Error, Statement};

use super::dialect::{self, PostgresDialect};
use super::errors::classify;
use super::wire::{Incoming, Outgoing};
use crate::shared::fields::Value;
use crate::shared::sql::{
    Connection, DbError, Description, Dialect, EachRow, Fault, Row, StoredColumn, Table, TableName,
};

const MAX_PLACEHOLDERS: usize = 32_767;
const MAX_UPSERT_ROWS: usize = 128;
const MAX_PREPARED: usize = 256;

const COLUMNS: &str = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute \
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
const KEYS: &str = "SELECT indexrelid::bigint, attname FROM pg_index JOIN pg_attribute \
    ON attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) \
    WHERE indrelid = to_regclass($1) AND indisunique AND indimmediate AND indisvalid \
    AND indpred IS NULL AND indexprs IS NULL ORDER BY 1";
/// The columns of the table `$1` that a sequence fills, and that are in the index `$2.$3`. That may
/// be the index of a partition, so they are matched by name.
const COUNTERS: &str = "SELECT own.attname FROM pg_index JOIN pg_attribute keyed \
    ON keyed.attrelid = indrelid AND keyed.attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) \
    JOIN pg_attribute own ON own.attrelid = to_regclass($1) AND own.attname = keyed.attname \
    LEFT JOIN pg_attrdef ON adrelid = own.attrelid AND adnum = own.attnum \
    WHERE indexrelid = to_regclass(quote_ident($2) || '.' || quote_ident($3)) \
    AND (own.attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%')";

pub(super) struct PostgresConnection {
    client: Client,
    prepared: HashMap<String, Statement>,
}

impl PostgresConnection {
    pub fn new(client: Client) -> Self {
        let prepared = HashMap::new();
        Self { client, prepared }
    }

    async fn prepare(&mut self, text: &str) -> Result<Statement, Error> {
        if let Some(statement) = self.prepared.get(text) {
            return Ok(statement.clone());
        }
        if self.prepared.len() == MAX_PREPARED {
            self.prepared.clear();
        }
        let statement = self.client.prepare(text).await?;
        self.prepared.insert(text.to_owned(), statement.clone());
        Ok(statement)
    }

    /// Gives the types of the table's columns. Running it fails if one has changed since, which
    /// binary values would not always do, and keeps them as they are until the commit.
    async fn shape(&mut self, table: &Table) -> Result<Statement, Error> {
        let name = PostgresDialect.table_name(&table.name);
        let columns = PostgresDialect.all_names(table);
        (self.prepare(&format!("SELECT {columns} FROM {name} LIMIT 0"))).await
    }

    async fn copy(&mut self, table: &Table, rows: &[Row]) -> Result<(), Error> {
        let name = PostgresDialect.table_name(&table.name);
        let columns = PostgresDialect.all_names(table);
        let copy = format!("COPY {name} ({columns}) FROM STDIN (FORMAT binary)");
        let (shape, copy) = (self.shape(table).await?, self.prepare(&copy).await?);
        // Both are sent before either is answered.
        let (check, start) = (self.client.execute(&shape, &[]), self.client.copy_in(&copy));
        let (checked, started) = futures_util::future::join(check, start).await;
        let types: Vec<_> = shape
            .columns()
            .iter()
            .map(|it| it.type_().clone())
            .collect();
        let mut writer = pin!(BinaryCopyInWriter::new(checked.and(started)?, &types));
        for row in rows {
            writer.as_mut().write_raw(outgoing(row.iter())).await?;
        }
        writer.finish().await.map(drop)
    }

    async fn merge(&mut self, table: &Table, mut rows: &[Row]) -> Result<(), Error> {
        let shape = self.shape(table).await?;
        self.client.execute(&shape, &[]).await?;
        let most = MAX_UPSERT_ROWS.min(MAX_PLACEHOLDERS / table.columns.len());
        while !rows.is_empty() {
            // In powers of two, so that a few prepared statements serve every batch.
            let (part, rest) = rows.split_at(1 << rows.len().min(most).ilog2());
            let insert = PostgresDialect.insert(table, part.len());
            let statement = insert + &PostgresDialect.conflict_clause(table);
            let statement = self.prepare(&statement).await?;
            let values = outgoing(part.iter().flat_map(|row| row.iter()));
            self.client.execute_raw(&statement, values).await?;
            rows = rest;
        }
        Ok(())
    }

    /// A number from a sequence is taken only if the sequence lags its rows, as after a restore.
    /// That is no record's fault.
    async fn blame(&mut self, written: Result<(), Error>, table: &Table) -> Result<(), DbError> {
        let Err(error) = written else { return Ok(()) };
        let classified = classify(&error, Some(table));
        let index = (error.as_db_error()).and_then(|it| it.schema().zip(it.constraint()));
        let (Fault::Conflict, Some((schema, index))) = (classified.fault, index) else {
            return Err(classified);
        };
        self.rollback().await?;
        let name = PostgresDialect.table_name(&table.name);
        let names = [name.into(), schema.into(), index.into()];
        let counters = self.rows(COUNTERS, &names).await?;
        let mut counters = counters.iter().filter_map(|row| row[0].as_str());
        let Some(counter) = counters.find(|it| table.column_named_in(it, &[]).is_none()) else {
            return Err(classified);
        };
        let problem = format!(
            "the sequence of the column {counter} of {} gives numbers that rows already have; \
             move it past the highest with setval",
            table.name
        );
        Err(DbError::new(Fault::Misconfigured, problem))
    }
}

fn outgoing<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<Outgoing<'a>> {
    values.map(Outgoing).collect()
}

#[async_trait]
impl Connection for PostgresConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        &PostgresDialect
    }

    async fn execute(&mut self, statement: &str) -> Result<(), DbError> {
        Ok(self.client.batch_execute(statement).await?)
    }

    async fn query(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError> {
        let statement = self.prepare(statement).await?;
        let parameters = outgoing(parameters.iter());
        let mut rows = pin!(self.client.query_raw(&statement, parameters).await?);
        while let Some(row) = rows.try_next().await? {
            let values = (0..row.len()).map(|at| row.try_get(at).map(|Incoming(value)| value));
            if each(values.collect::<Result<_, _>>()?).is_break() {
                break;
            }
        }
        Ok(())
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError> {
        let name = [PostgresDialect.table_name(table).into()];
        let column = |row: &Vec<Value>| StoredColumn {
            compares_loosely: row[1].as_str() == Some("citext"),
            ..StoredColumn::from_row(row, dialect::holds)
        };
        let columns = self
            .rows(COLUMNS, &name)
            .await?
            .iter()
            .map(column)
            .collect();
        Ok(Description::of(columns, &self.rows(KEYS, &name).await?))
    }

    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        let written = self.copy(table, rows).await;
        self.blame(written, table).await
    }

    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        let written = self.merge(table, rows).await;
        self.blame(written, table).await
    }
}

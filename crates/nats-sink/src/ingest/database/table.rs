//! Questions about the rows that a destination's table holds already.

use std::ops::ControlFlow;
use std::sync::Arc;

use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_storage::sql::{Connection, Database, DbError, Dialect};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Identifier, TableName};

use crate::ingest::layout::Shape;
use crate::ingest::part::Part;
use crate::ingest::target::{IsKept, Provenance};

pub(super) struct Table {
    pub database: Arc<dyn Database>,
    pub name: TableName,
    pub shape: Shape,
}

fn provenance(row: &[Value]) -> Option<Provenance> {
    let text = |position: usize| row.get(position)?.to_text();
    Some(Provenance {
        stream: text(0)?,
        sequence: text(1)?.parse().ok()?,
        stored_at: Timestamp::parse(&text(2)?)?,
    })
}

impl Table {
    pub async fn connect(&self) -> Result<Box<dyn Connection>, Reason> {
        self.database.connect().await.map_err(|error| error.reason)
    }

    pub async fn has_rows(&self) -> Result<bool, Reason> {
        let query = |_: &dyn Dialect, table: &str| format!("SELECT 1 FROM {table} LIMIT 1");
        Ok(self.any(&[], query, &[], |_| true).await? == Some(true))
    }

    /// Whether a streaming run stored here what `consumer` delivered under this number, or later.
    pub async fn has_delivery(
        &self,
        (stream, consumer): (&str, &str),
        number: u64,
        least_sequence: u64,
    ) -> Result<bool, Reason> {
        let Some([envelope, order]) = self.intact([Part::Envelope, Part::Order]) else {
            return Ok(false);
        };
        let query = |dialect: &dyn Dialect, table: &str| {
            let nats = |key| dialect.json_text(&dialect.quote(envelope), &["nats", key]);
            format!(
                "SELECT 1 FROM {table} WHERE {} >= {least_sequence} AND {} = {} AND {} = {} \
                 AND CAST({} AS DECIMAL(20,0)) >= {number} LIMIT 1",
                dialect.quote(order),
                nats("stream"),
                dialect.placeholder(1),
                nats("consumer"),
                dialect.placeholder(2),
                nats("consumer_sequence"),
            )
        };
        let columns = [envelope, order];
        let names = [stream.into(), consumer.into()];
        Ok(self.any(&columns, query, &names, |_| true).await? == Some(true))
    }

    /// Whether `staging` lacks a row of this table whose message `is_kept` does not vouch for.
    pub async fn has_rows_beyond(
        &self,
        staging: &TableName,
        is_kept: &IsKept<'_>,
    ) -> Result<bool, Reason> {
        let Some([nats, id]) = self.intact([Part::Nats, Part::Id]) else {
            return self.has_ids_beyond(staging).await;
        };
        let columns = [nats, id];
        // A stream that was made anew repeats its ids, so the times must agree too.
        let query = |dialect: &dyn Dialect, table: &str| {
            let name = dialect.quote(nats);
            let nats = |side: &str, key| dialect.json_text(&format!("{side}.{name}"), &[key]);
            format!(
                "SELECT {}, {}, {time} FROM {table} stale WHERE NOT EXISTS (SELECT 1 FROM {} fresh \
                 WHERE fresh.{id} = stale.{id} AND {} = {time})",
                nats("stale", "stream"),
                nats("stale", "stream_sequence"),
                dialect.table_name(staging),
                nats("fresh", "timestamp"),
                time = nats("stale", "timestamp"),
                id = dialect.quote(id),
            )
        };
        let is_lost = |row: &[Value]| !provenance(row).is_some_and(|it| is_kept(&it));
        match self.any(&columns, query, &[], is_lost).await? {
            Some(is_found) => Ok(is_found),
            None => self.has_rows().await,
        }
    }

    /// The same for rows that do not name their messages. Their ids prove nothing without the load
    /// times, by which [`is_recreated`](super::recreation::is_recreated) has judged them.
    async fn has_ids_beyond(&self, staging: &TableName) -> Result<bool, Reason> {
        let columns = self.intact([Part::Id, Part::LoadedAt]);
        let Some(columns) = columns.filter(|_| self.shape.is_keyed_by_place()) else {
            return self.has_rows().await;
        };
        // With a `LIMIT`, PostgreSQL would scan the staging table, which has no key yet, for each row.
        let query = |dialect: &dyn Dialect, table: &str| {
            format!(
                "SELECT 1 FROM {table} stale WHERE NOT EXISTS (SELECT 1 FROM {} fresh WHERE \
                 fresh.{id} = stale.{id})",
                dialect.table_name(staging),
                id = dialect.quote(columns[0]),
            )
        };
        match self.any(&columns, query, &[], |_| true).await? {
            Some(is_found) => Ok(is_found),
            None => self.has_rows().await,
        }
    }

    pub async fn has_id_and_load_time(
        &self,
        connection: &mut dyn Connection,
    ) -> Result<bool, DbError> {
        let Some(columns) = self.intact([Part::Id, Part::LoadedAt]) else {
            return Ok(false);
        };
        self.has_columns(connection, &columns).await
    }

    fn intact(&self, [first, second]: [Part; 2]) -> Option<[&Identifier; 2]> {
        Some([self.shape.intact(first)?, self.shape.intact(second)?])
    }

    async fn has_columns(
        &self,
        connection: &mut dyn Connection,
        columns: &[&Identifier],
    ) -> Result<bool, DbError> {
        let found = connection.describe(&self.name).await?;
        Ok(found.is_some_and(|found| columns.iter().all(|name| found.column(name).is_some())))
    }

    /// Whether a row of the query passes the test. `None` if the table or a column is missing.
    async fn any(
        &self,
        columns: &[&Identifier],
        query: impl Fn(&dyn Dialect, &str) -> String + Send + Sync,
        parameters: &[Value],
        test: impl Fn(&[Value]) -> bool + Send + Sync,
    ) -> Result<Option<bool>, Reason> {
        match self.search(columns, &query, parameters, &test, true).await {
            // Long values can need more memory than is allowed at first.
            Err(_) if self.database.is_embedded() => {
                self.search(columns, &query, parameters, &test, false).await
            }
            found => found,
        }
    }

    async fn search(
        &self,
        columns: &[&Identifier],
        query: &(dyn Fn(&dyn Dialect, &str) -> String + Send + Sync),
        parameters: &[Value],
        test: &(dyn Fn(&[Value]) -> bool + Send + Sync),
        spills: bool,
    ) -> Result<Option<bool>, Reason> {
        let mut connection = self.connect().await?;
        let search = async {
            if !self.has_columns(&mut *connection, columns).await? {
                return Ok(None);
            }
            let dialect = connection.dialect();
            let query = query(dialect, &dialect.table_name(&self.name));
            if let Some(statement) = dialect.spill_early().filter(|_| spills) {
                connection.execute(&statement).await?;
            }
            let mut is_found = false;
            let mut look = |row: Vec<Value>| {
                is_found = test(&row);
                if is_found {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            };
            connection.query(&query, parameters, &mut look).await?;
            Ok::<_, DbError>(Some(is_found))
        };
        let found = search.await;
        connection.close().await;
        found.map_err(|error| format!("cannot read the table {}: {error}", self.name).into())
    }
}

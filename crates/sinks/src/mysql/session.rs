//! Transactions that bring their own settings, because a proxy may give each another session.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error, Params, Value as Wire};
use nats_sink_storage::sql::SessionId;
use nats_sink_storage::table::fields::Value;

use super::dialect;

pub(super) type Rows = Vec<Vec<Value>>;

/// Strict mode refuses most values that do not fit, and a note tells of the others.
const SETTINGS: &str = "SET NAMES utf8mb4, sql_notes = 1, unique_checks = 1, \
    sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'";

const UTC: &str = "+00:00";
/// How many minutes the session's zone is ahead of UTC now. MariaDB takes no offset beyond 13 hours.
const OFFSET: &str = "LEAST(TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), NOW()), 780)";

/// What is added to a connection's number, which other servers at the same address use too.
const SERVER: &str = "(CRC32(CONCAT(@@hostname, @@port)) >> 1 << 32)";

#[derive(Clone, Copy, PartialEq)]
enum Transaction {
    None,
    /// It starts with the next statement, and where possible in the same round trip.
    Due,
    Open,
}

pub(super) struct Session {
    pub driver: Conn,
    pub version: String,
    pub max_packet_bytes: usize,
    /// The statements that start a transaction. The last gives the session's id and offset.
    opening: String,
    transaction: Transaction,
    id: Option<SessionId>,
    /// No proxy stands between, so the id holds from one transaction to the next.
    is_direct: bool,
    /// That of the zone when the transaction started.
    offset_minutes: i64,
    is_offset_fixed: bool,
}

pub(super) fn values(row: mysql_async::Row) -> Vec<Value> {
    let columns = row.columns();
    let cells = row.unwrap().into_iter().zip(columns.iter());
    cells
        .map(|(cell, column)| dialect::value(cell, column.column_type()))
        .collect()
}

impl Session {
    /// Without `is_in_utc` the zone is that of the login, as the defaults of users' columns depend
    /// on it.
    pub async fn new(mut driver: Conn, is_in_utc: bool) -> Result<Self, Error> {
        let id = format!("{SERVER} + CONNECTION_ID()");
        let facts = format!("SELECT @@version, @@max_allowed_packet, @@time_zone, {id}");
        let facts: Option<(String, usize, String, SessionId)> = driver.query_first(facts).await?;
        let (version, max_packet_bytes, zone, own) =
            facts.ok_or_else(|| Error::Other("the server did not give its version".into()))?;
        let zone = Wire::from(if is_in_utc { UTC } else { zone.as_str() }).as_sql(true);
        Ok(Self {
            opening: format!(
                "START TRANSACTION; {SETTINGS}, time_zone = {zone}; SELECT {id}, {OFFSET}"
            ),
            offset_minutes: 0,
            is_offset_fixed: false,
            transaction: Transaction::None,
            id: Some(own),
            is_direct: own as u32 == driver.id(),
            driver,
            version,
            max_packet_bytes,
        })
    }

    pub fn id(&self) -> Option<SessionId> {
        self.id
            .filter(|_| self.is_direct || self.transaction == Transaction::Open)
    }

    pub fn begin(&mut self) {
        self.transaction = Transaction::Due;
    }

    /// Makes sure that a transaction is open. True if the caller must end it with [`Self::leave`].
    pub async fn enter(&mut self) -> Result<bool, Error> {
        let is_own = self.transaction == Transaction::None;
        if self.transaction != Transaction::Open {
            self.start("").await?;
        }
        Ok(is_own)
    }

    /// A `TIMESTAMP` column takes and gives times in the session's zone, in which an hour may come
    /// twice. So the open transaction goes on at the zone's present offset, which has no such hour
    /// and still gives the defaults of other columns the local time.
    pub async fn fix_offset(&mut self) -> Result<(), Error> {
        if !self.is_offset_fixed {
            let sign = if self.offset_minutes < 0 { '-' } else { '+' };
            let (hours, minutes) = (
                self.offset_minutes.abs() / 60,
                self.offset_minutes.abs() % 60,
            );
            let statement = format!("SET time_zone = '{sign}{hours:02}:{minutes:02}'");
            self.run(&statement).await?;
            self.is_offset_fixed = true;
        }
        Ok(())
    }

    /// How far the times in `TIMESTAMP` columns are ahead of UTC, once the offset is fixed.
    pub fn offset_micros(&self) -> i64 {
        self.offset_minutes * 60_000_000
    }

    /// Ends a transaction of our own, and undoes what it has not committed.
    pub async fn leave<T>(&mut self, is_own: bool, result: Result<T, Error>) -> Result<T, Error> {
        if !is_own {
            return result;
        }
        let ended = self.end("ROLLBACK").await;
        result.and_then(|value| ended.map(|()| value))
    }

    pub async fn end(&mut self, word: &str) -> Result<(), Error> {
        self.transaction = Transaction::None;
        self.driver.query_drop(word).await
    }

    /// Runs statements in the transaction that is due or open, and gives the rows of the last.
    pub async fn run(&mut self, statements: &str) -> Result<Rows, Error> {
        match self.transaction {
            Transaction::Open => Ok(self.results(statements).await?.pop().unwrap_or_default()),
            _ => self.start(&format!("; {statements}")).await,
        }
    }

    async fn start(&mut self, then: &str) -> Result<Rows, Error> {
        const ID_AT: usize = 2;
        (self.transaction, self.id) = (Transaction::Open, self.id());
        self.is_offset_fixed = false;
        let mut results = self.results(&[&self.opening, then].concat()).await?;
        let row = results.get(ID_AT).and_then(|rows| rows.first());
        let number = |at: usize| row?[at].to_text()?.parse::<i64>().ok();
        self.id = number(0);
        self.offset_minutes = number(1).unwrap_or_default();
        Ok(results.pop().unwrap_or_default())
    }

    async fn results(&mut self, statements: &str) -> Result<Vec<Rows>, Error> {
        let mut answer = self.driver.query_iter(statements).await?;
        let mut results = vec![answer.map(values).await?];
        while !answer.is_empty() {
            results.push(answer.map(values).await?);
        }
        // An error of a later statement may still be waiting.
        answer.drop_result().await?;
        Ok(results)
    }

    pub async fn select(
        &mut self,
        query: &str,
        parameters: impl Into<Params> + Send,
    ) -> Result<Rows, Error> {
        self.driver.exec_map(query, parameters, values).await
    }

    /// Gives how many rows the statement found.
    pub async fn change(&mut self, statement: &str, values: Vec<Wire>) -> Result<u64, Error> {
        self.driver.exec_drop(statement, values).await?;
        Ok(self.driver.affected_rows())
    }

    /// The number and state of a session of our own account, if it is on this server.
    async fn find(&mut self, id: SessionId) -> Result<Option<(u64, String, String)>, Error> {
        let query = format!(
            "SELECT ID, COMMAND, COALESCE(STATE, '') FROM information_schema.PROCESSLIST \
             WHERE {SERVER} + ID = {id} AND ID <> CONNECTION_ID() \
             AND CAST(USER AS BINARY) = CAST(SUBSTRING_INDEX(USER(), '@', 1) AS BINARY)"
        );
        self.driver.query_first(query).await
    }

    pub async fn is_at_work(&mut self, other: SessionId) -> Result<bool, Error> {
        const WAITS: [&str; 3] = ["lock", " net", "client"];
        Ok(self.find(other).await?.is_some_and(|(_, command, state)| {
            command != "Sleep" && !WAITS.iter().any(|wait| state.contains(wait))
        }))
    }

    pub async fn kill(&mut self, other: SessionId) -> Result<(), Error> {
        // The transaction keeps both statements on one server.
        let is_own = self.enter().await?;
        let killed = match self.find(other).await {
            Ok(Some((number, ..))) => self.driver.query_drop(format!("KILL {number}")).await,
            other => other.map(drop),
        };
        self.leave(is_own, killed).await
    }
}

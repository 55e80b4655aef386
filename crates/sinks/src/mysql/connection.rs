//! The writer's connection to MySQL or MariaDB, through mysql_async.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join;
use mysql_async::consts::ColumnType;
use mysql_async::prelude::Queryable;
use mysql_async::{Error, Value as Wire};
use nats_sink_model::record::Timestamp;
use nats_sink_model::sink::async_trait;
use nats_sink_storage::sql::{
    Connection, DbError, Description, Dialect, EachRow, SessionId, confirm_stored, key_lists,
};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Row, Table, TableName};

use super::blame::Refused;
use super::catalog::{self, is_missing};
use super::dialect::{ANOTHER_KEYS_ROW, MysqlDialect, parameter};
use super::errors::{DATA_TRUNCATED, ROW_TOO_WIDE, of_query, of_write, too_large};
use super::exact::{refuse_long_numbers, spell_times_for_text};
use super::session::{Session, values};

/// Longer statements are no faster, and the server keeps each that is prepared.
const MAX_ROWS: usize = 500;
/// Preparing a statement costs as much as storing a third of its rows, so long ones have few lengths.
const ROWS_STEP: usize = 100;
/// The driver makes three copies of a statement's values. A larger row goes alone.
const STATEMENT_BYTES: usize = 1536 << 10;
/// The most that a value takes in a packet beyond its text: its type, and a length or a number.
const VALUE_OVERHEAD_BYTES: usize = 48;
/// So the limit on bytes is one on placeholders too, of which a statement may have 65,535.
const _: () = assert!(STATEMENT_BYTES / VALUE_OVERHEAD_BYTES <= 65_535);

pub(super) struct MysqlConnection {
    session: Session,
    dialect: &'static MysqlDialect,
    /// The tables as the last write found them.
    held: HashMap<TableName, Arc<Description>>,
}

impl MysqlConnection {
    pub fn new(session: Session) -> Self {
        Self {
            dialect: MysqlDialect::of(&session.version),
            session,
            held: HashMap::new(),
        }
    }

    /// Readies the session for `rows`, and gives them with the values at these positions in the
    /// types of their columns.
    async fn fitted<'a>(
        &mut self,
        table: &Table,
        positions: Vec<usize>,
        rows: &'a [Row],
    ) -> Result<Cow<'a, [Row]>, DbError> {
        let description = self.description(table).await?;
        let mut rows = description.fitted(table, positions, rows)?;
        spell_times_for_text(&description, table, &mut rows);
        self.session.enter().await.map_err(of_query)?;
        let zoned = self.enter_zone(table, &description).await?;
        let offset = self.session.offset_micros();
        if offset != 0 && !zoned.is_empty() {
            for row in rows.to_mut() {
                let row = Row::make_mut(row);
                zoned.iter().for_each(|at| shift(&mut row[*at], offset));
            }
        }
        Ok(rows)
    }

    /// Readies the open transaction for the `TIMESTAMP` columns of `table`, and gives their positions.
    async fn enter_zone(
        &mut self,
        table: &Table,
        description: &Description,
    ) -> Result<Vec<usize>, DbError> {
        let is_zoned = |at: &usize| {
            let stored = description.column(&table.columns[*at].name);
            stored.is_some_and(|it| it.type_name.starts_with("timestamp"))
        };
        let zoned = Vec::from_iter((0..table.columns.len()).filter(is_zoned));
        if !zoned.is_empty() {
            self.session.fix_offset().await.map_err(of_query)?;
        }
        Ok(zoned)
    }

    async fn load(&mut self, table: &Table, rows: &[Row], merges: bool) -> Result<(), DbError> {
        let width = table.columns.len();
        let fitted = self.fitted(table, (0..width).collect(), rows).await?;
        let mut rows = &*fitted;
        refuse_long_numbers(&*self.description(table).await?, table, rows)?;
        let max_packet_bytes = self.session.max_packet_bytes;
        let encode = |rows: &[Row]| {
            let length = next_length(rows, max_packet_bytes);
            (length, parameters(&rows[..length]))
        };
        let mut next = encode(rows);
        while !rows.is_empty() {
            let (length, values) = next;
            let (part, rest) = rows.split_at(length);
            if part.is_empty() {
                return Err(too_large());
            }
            let mut statement = self.dialect.insert(table, part.len());
            if merges {
                statement += &self.dialect.conflict_clause(table);
            }
            // The next statement's values are copied while the server works on this one's.
            let changed = self.session.change(&statement, values);
            let result;
            (result, next) = join(changed, async { encode(rest) }).await;
            match result {
                Err(Error::Server(error)) if merges && error.code == ANOTHER_KEYS_ROW => {
                    self.upsert_each(table, part).await?;
                }
                result => self.settle(result, table, part, merges).await?,
            }
            rows = rest;
        }
        Ok(())
    }

    /// Finds each row by its key alone, so that another unique key refuses only what it must.
    async fn upsert_each(&mut self, table: &Table, rows: &[Row]) -> Result<(), DbError> {
        let (update, positions) = self.dialect.update(table);
        for rows in rows.chunks(1) {
            let values = Vec::from_iter(positions.iter().map(|at| parameter(&rows[0][*at])));
            let updated = self.session.change(&update, values).await;
            let is_new = matches!(updated, Ok(0));
            self.settle(updated, table, rows, true).await?;
            if is_new {
                let insert = self.dialect.insert(table, 1);
                let inserted = self.session.change(&insert, parameters(rows)).await;
                self.settle(inserted, table, rows, false).await?;
            }
        }
        Ok(())
    }

    /// Judges the result of a statement that held `rows`.
    async fn settle(
        &mut self,
        result: Result<u64, Error>,
        table: &Table,
        rows: &[Row],
        is_update: bool,
    ) -> Result<(), DbError> {
        let Err(error) = result else {
            return self.refuse_rounding(table).await;
        };
        let refused = Refused {
            dialect: self.dialect,
            table,
            rows,
            is_update,
        };
        Err(refused.blame(&mut self.session, error).await)
    }

    /// Even strict mode rounds a decimal and cuts trailing spaces with a mere note.
    async fn refuse_rounding(&mut self, table: &Table) -> Result<(), DbError> {
        let driver = &mut self.session.driver;
        if driver.get_warnings() == 0 {
            return Ok(());
        }
        let notes: Vec<(String, u16, Vec<u8>)> =
            driver.query("SHOW WARNINGS").await.map_err(of_query)?;
        let Some((.., note)) = notes.iter().find(|(_, code, _)| *code == DATA_TRUNCATED) else {
            return Ok(());
        };
        let column = table.column_named_in(&String::from_utf8_lossy(note), &['\'']);
        let problem = "MySQL would cut or round a value";
        Err(DbError::refused(problem, table, column))
    }

    async fn read(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), Error> {
        let parameters: Vec<_> = parameters.iter().map(parameter).collect();
        let offset = self.session.offset_micros();
        let mut rows = self.session.driver.exec_iter(statement, parameters).await?;
        while let Some(row) = rows.next().await? {
            let (columns, mut row) = (row.columns(), values(row));
            for (value, column) in row.iter_mut().zip(columns.iter()) {
                if column.column_type() == ColumnType::MYSQL_TYPE_TIMESTAMP {
                    shift(value, -offset);
                }
            }
            if each(row).is_break() {
                break;
            }
        }
        rows.drop_result().await
    }
}

fn shift(value: &mut Value, micros: i64) {
    if let Value::Timestamp(time) = value {
        *time = Timestamp::from_micros(time.epoch_micros() + micros);
    }
}

fn parameters(rows: &[Row]) -> Vec<Wire> {
    let mut values = Vec::with_capacity(rows.iter().map(|row| row.len()).sum());
    values.extend(rows.iter().flat_map(|row| row.iter().map(parameter)));
    values
}

/// How many of `rows` the next statement takes. With 0, the first is too large for the server.
fn next_length(rows: &[Row], max_packet_bytes: usize) -> usize {
    let (mut count, mut bytes) = (0, 0);
    for row in rows.iter().take(MAX_ROWS) {
        bytes += packet_bytes(row);
        let is_full = bytes > STATEMENT_BYTES;
        if bytes >= max_packet_bytes || (is_full && count > 0) {
            break;
        }
        count += 1;
    }
    match count % ROWS_STEP {
        odd if count > ROWS_STEP => count - odd,
        _ => count,
    }
}

fn packet_bytes(row: &Row) -> usize {
    let bytes = |value: &Value| match value {
        Value::Bytes(bytes) => VALUE_OVERHEAD_BYTES + bytes.len(),
        _ => VALUE_OVERHEAD_BYTES + value.as_str().map_or(0, str::len),
    };
    row.iter().map(bytes).sum()
}

#[async_trait]
impl Connection for MysqlConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        self.dialect
    }

    async fn execute(&mut self, statement: &str) -> Result<(), DbError> {
        let is_own = self.session.enter().await.map_err(of_query)?;
        let statement = [statement, if is_own { "; COMMIT" } else { "" }].concat();
        let mut result = self.session.run(&statement).await;
        if matches!(&result, Err(Error::Server(error)) if error.code == ROW_TOO_WIDE) {
            // MySQL refuses a table whose widest row would not fit, though its usual rows do.
            let lenient = format!("SET innodb_strict_mode = OFF; {statement}");
            result = self.session.run(&lenient).await.or(result);
            drop(self.session.run("SET innodb_strict_mode = DEFAULT").await);
        }
        let result = self.session.leave(is_own, result).await;
        result.map(drop).map_err(of_query)
    }

    async fn query(
        &mut self,
        statement: &str,
        parameters: &[Value],
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError> {
        let is_own = self.session.enter().await.map_err(of_query)?;
        if is_own {
            self.session.fix_offset().await.map_err(of_query)?;
        }
        let result = self.read(statement, parameters, each).await;
        self.session.leave(is_own, result).await.map_err(of_query)
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Description>, DbError> {
        let is_own = self.session.enter().await.map_err(of_query)?;
        let result = catalog::describe(&mut self.session, self.dialect, table).await;
        match self.session.leave(is_own, result).await {
            Err(error) if is_missing(&error) => Ok(None),
            found => Ok(Some(found.map_err(of_query)?)),
        }
    }

    async fn hold_definition(
        &mut self,
        table: &Arc<Table>,
        known: &Arc<Description>,
    ) -> Result<(), DbError> {
        let is_unchanged =
            match catalog::hold(&mut self.session, self.dialect, &table.name, known).await {
                Err(error) if is_missing(&error) => false,
                held => held.map_err(of_query)?,
            };
        if !is_unchanged {
            return Err(DbError::changed(table));
        }
        self.held.insert(table.name.clone(), Arc::clone(known));
        self.enter_zone(table, known).await.map(drop)
    }

    fn held(&self, table: &TableName) -> Option<Arc<Description>> {
        self.held.get(table).cloned()
    }

    async fn insert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(table, rows, false).await?;
        if self.description(table).await?.is_view && !table.key.is_empty() {
            confirm_stored(self, table, rows).await?;
        }
        Ok(())
    }

    async fn find(
        &mut self,
        table: &Arc<Table>,
        columns: &[usize],
        rows: &[Row],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let rows = self.fitted(table, table.key.clone(), rows).await?;
        let mut found = Vec::new();
        for (keys, parameters) in key_lists(table, &rows) {
            let statement = self.dialect.find(table, columns, keys);
            found.extend(self.rows(&statement, &parameters).await?);
        }
        self.description(table)
            .await?
            .respelt(table, columns, found)
    }

    async fn upsert(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        self.load(table, rows, true).await
    }

    async fn update(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<(), DbError> {
        let positions = (0..table.columns.len()).collect();
        let rows = self.fitted(table, positions, rows).await?;
        refuse_long_numbers(&*self.description(table).await?, table, &rows)?;
        let is_too_large = |row: &Row| packet_bytes(row) >= self.session.max_packet_bytes;
        if rows.iter().any(is_too_large) {
            return Err(too_large());
        }
        self.upsert_each(table, &rows).await
    }

    async fn delete(&mut self, table: &Arc<Table>, rows: &[Row]) -> Result<usize, DbError> {
        let rows = self.fitted(table, table.key.clone(), rows).await?;
        let mut count = 0;
        for (keys, values) in key_lists(table, &rows) {
            let values = Vec::from_iter(values.iter().map(parameter));
            let statement = self.dialect.delete(table, keys);
            let deleted = self.session.change(&statement, values).await;
            count += deleted.map_err(of_write)? as usize;
        }
        Ok(count)
    }

    fn session(&self) -> Option<SessionId> {
        self.session.id()
    }

    async fn is_at_work(&mut self, other: SessionId) -> Result<bool, DbError> {
        self.session.is_at_work(other).await.map_err(of_query)
    }

    async fn end_session(&mut self, other: SessionId) -> Result<(), DbError> {
        self.session.kill(other).await.map_err(of_query)
    }

    /// Without `IGNORE`, MariaDB refuses the probe over a column that a trigger would fill.
    fn probes(&self, table: &Table) -> Vec<String> {
        let mut probes = self.dialect.probes(table);
        if let Some(insert) = probes.first_mut() {
            *insert = insert.replacen("INSERT", "INSERT IGNORE", 1);
        }
        probes
    }

    async fn begin(&mut self) -> Result<(), DbError> {
        self.session.begin();
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), DbError> {
        self.session.end("COMMIT").await.map_err(of_write)
    }

    async fn rollback(&mut self) -> Result<(), DbError> {
        self.session.end("ROLLBACK").await.map_err(of_query)
    }

    async fn close(self: Box<Self>) {
        drop(self.session.driver.disconnect().await);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(count: usize, row: &[Value], max_packet_bytes: usize) -> Vec<usize> {
        let rows = vec![Row::from(row); count];
        let (mut rest, mut lengths) = (&rows[..], Vec::new());
        while let length @ 1.. = next_length(rest, max_packet_bytes) {
            lengths.push(length);
            rest = &rest[length..];
        }
        lengths
    }

    #[test]
    fn statements_keep_to_each_limit_and_have_few_lengths() {
        let text = |bytes: usize| [Value::from("x".repeat(bytes))];
        assert_eq!(lengths(100, &text(10), usize::MAX), [100]);
        assert_eq!(lengths(1234, &text(10), usize::MAX), [500, 500, 200, 34]);
        assert_eq!(
            lengths(70, &vec![Value::Null; 1000], usize::MAX),
            [32, 32, 6]
        );
        assert_eq!(lengths(2, &text(4 << 20), usize::MAX), [1, 1]);
        assert_eq!(lengths(3, &text(1000), 2500), [2, 1]);
        assert!(lengths(1, &text(3000), 2500).is_empty());
    }
}

//! Reads the event tables back.
//!
//! A row that has the event columns is a whole record. Any other table gives only bare records,
//! which say what messages it has taken, and is [inspected](ReadBack::inspect) for its values.

mod event_row;
mod inspect;
mod row_keys;

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_model::json::{Json, Style, WriteJson, has_escaped_nul};
use nats_sink_model::record::{Reason, Record, Timestamp};
use tokio::sync::Mutex;

use self::inspect::Inspection;
use self::row_keys::RowKeys;
use super::schema::{self, Ready, locate};
use super::stamps::{KeyStamps, SideTable, keyless};
use super::transaction::Transaction;
use super::{
    Connection, Database, DbError, Description, Dialect, EventTable, Field, StoredColumn, Tables,
};
use crate::read_back::{Fidelity, Holding, Keys, ReadBack, ReadError, Sharing, Visit};
use crate::table::fields::{FieldType, Value};
use crate::table::{Column, OwnedRows, Projection, Table, TableName};

/// A row with these columns can be checked against its own hashes and payload.
const WHOLE_RECORD: [Field; 7] = [
    Field::StreamName,
    Field::StreamSequence,
    Field::JetStreamTimestamp,
    Field::Subject,
    Field::MessageId,
    Field::Payload,
    Field::Metadata,
];

/// The rows of a list's elements are never whole, because none of them stands for its message.
fn has_whole_records(table: &EventTable) -> bool {
    table.reading.rows.is_none() && WHOLE_RECORD.iter().all(|it| table.columns.has(*it))
}

pub(crate) struct SqlReader<'a> {
    database: Arc<dyn Database>,
    tables: Tables,
    /// The type of column in which this database rewrites JSON.
    normalising_type: Option<&'static str>,
    keys: &'a Keys,
    row_keys: RowKeys,
    /// The tables that have been inspected, by their positions.
    ready: Mutex<HashMap<usize, Ready>>,
}

/// Whether a column holds what a message gives it.
fn agrees(real: &StoredColumn, column: &Column, sent: &Value, stored: &Value) -> bool {
    let canonical = |value: &Value| {
        let tree = Json::parse(value.to_text()?.as_bytes()).ok()?;
        Some(tree.to_json(Style::CANONICAL))
    };
    let is_empty = matches!(stored, Value::List(items) if items.is_empty())
        || matches!(stored.as_str(), Some("[]" | "{}"));
    match (sent, stored) {
        _ if real.is_empty_for_null && is_empty && agrees(real, column, sent, &Value::Null) => true,
        (_, Value::Absent) | (Value::Null | Value::Absent, Value::Null) => true,
        // The column may be newer than the row.
        (_, Value::Null) if column.is_auto => true,
        // Oracle stores an empty value as null.
        (Value::Text(text), Value::Null) => text.is_empty(),
        (Value::Bytes(bytes), Value::Null) => bytes.is_empty(),
        (_, Value::Null) => false,
        (Value::Absent, _) => real.has_default,
        (Value::Null, _) => false,
        // The database may rewrite it, or the sink has wrapped it.
        _ if !real.keeps_spelling() => true,
        (Value::Json(text), _) if !real.is_list => {
            has_escaped_nul(text) || canonical(sent) == canonical(stored)
        }
        // A payload's column keeps no white space, but the text of a nested value does.
        (Value::Text(text), _)
            if sent != stored && text.starts_with(['{', '[']) && canonical(sent).is_some() =>
        {
            canonical(sent) == canonical(stored)
        }
        _ => real.respell(column, sent.clone()) == real.respell(column, stored.clone()),
    }
}

impl<'a> SqlReader<'a> {
    pub fn new(
        database: Arc<dyn Database>,
        dialect: &'static dyn Dialect,
        tables: &Tables,
        keys: &'a Keys,
    ) -> Self {
        Self {
            database,
            tables: tables.clone(),
            normalising_type: dialect.normalising_json_type(),
            keys,
            row_keys: RowKeys::new(tables),
            ready: Mutex::default(),
        }
    }

    fn table(&self, position: usize) -> &Arc<Table> {
        &self.row_keys.projection.tables()[position]
    }

    fn is_inspected(&self, position: usize) -> bool {
        let table = self.table(position);
        !has_whole_records(&self.tables.all()[position])
            || table.needs_side_table()
            || table.deletion_flag().is_some()
    }

    /// False if there is no such table.
    async fn read_table(
        &self,
        connection: &mut dyn Connection,
        position: usize,
        visit: &mut Visit<'_>,
    ) -> Result<bool, DbError> {
        let table = self.table(position);
        let Some((name, description)) = locate(connection, &table.name).await? else {
            return Ok(false);
        };
        self.row_keys.learn(position, &description);
        if table.stamp().is_some() {
            self.read_rows(connection, position, &name, &description, visit)
                .await?;
        } else if !table.key.is_empty() {
            let side = self.side_table(position, name);
            let mut each = |stamps: Result<KeyStamps, DbError>| {
                let stamps = stamps.map_err(ReadError::damaged);
                visit(stamps.and_then(|it| event_row::of_stamps(table, &side.table.name, it)));
            };
            if side.exists(connection).await? {
                side.each_key(connection, &mut each).await?;
            }
        }
        Ok(true)
    }

    /// `name` is the table's real one.
    fn side_table(&self, position: usize, name: TableName) -> SideTable {
        SideTable::for_reading(&Table {
            name,
            ..Table::clone(self.table(position))
        })
    }

    async fn read_rows(
        &self,
        connection: &mut dyn Connection,
        position: usize,
        name: &TableName,
        description: &Description,
        visit: &mut Visit<'_>,
    ) -> Result<(), DbError> {
        let (table, settings) = (self.table(position), &self.tables.all()[position]);
        let columns = &settings.columns;
        let fields = Vec::from_iter(columns.iter().map(|(field, _)| field));
        let is_needed = |at: usize| match fields.get(at) {
            _ if has_whole_records(settings) => true,
            // They tell whether a redrive has corrected the message.
            Some(Field::Headers) => true,
            Some(field) => WHOLE_RECORD.contains(field) && *field != Field::Metadata,
            None => false,
        };
        let mut real = Vec::new();
        for (at, column) in table.columns.iter().enumerate() {
            let stored = description.column(&column.name);
            if stored.is_none() && at < fields.len() {
                let problem = format_args!("it has no column {}", column.name);
                return Err(DbError::misconfigured(problem));
            }
            real.push(stored.filter(|_| is_needed(at) || table.deletes.mark() == Some(at)));
        }
        let payload = columns.name_of(Field::Payload);
        let payload = payload.and_then(|name| description.column(name));
        let fidelity = match payload.zip(self.normalising_type) {
            Some((it, name)) if it.type_name.eq_ignore_ascii_case(name) => Fidelity::Normalised,
            _ => Fidelity::Tokens,
        };
        let dialect = connection.dialect();
        let selected = Vec::from_iter(real.iter().flatten().map(|it| dialect.select(it)));
        let (selected, from) = (selected.join(", "), dialect.current_rows(name, description));
        let mut each = |found: Vec<Value>| {
            let mut found = found.into_iter();
            let value = |(column, real): (&Column, &Option<&StoredColumn>)| {
                let Some(real) = real else {
                    return Value::Absent;
                };
                let value = found.next().unwrap_or(Value::Null);
                match column.kind {
                    FieldType::Json if !column.is_field() => value,
                    _ => real.respell(column, value),
                }
            };
            let row = Vec::from_iter(table.columns.iter().zip(&real).map(value));
            visit(self.record(position, &real, row, fidelity));
            ControlFlow::Continue(())
        };
        let statement = format!("SELECT {selected} FROM {from}");
        connection.query(&statement, &[], &mut each).await
    }

    async fn inspect_on(
        &self,
        connection: &mut dyn Connection,
        sought: Transaction<'_>,
        holdings: &mut [Option<Holding>],
    ) -> Result<(), DbError> {
        let mut known = self.ready.lock().await;
        for (position, mut rows) in sought.tables {
            let table = self.table(position);
            if !known.contains_key(&position) && locate(connection, &table.name).await?.is_some() {
                let ready = schema::prepare(connection, table, false, true).await?;
                known.insert(position, ready);
            }
            let found = match known.get(&position) {
                Some(ready) => {
                    rows.respell_keys(ready);
                    let compared = self.compared(position);
                    let inspection = Inspection { ready, compared };
                    inspection.run(connection, &rows.rows).await?
                }
                None => vec![Holding::Missing; rows.rows.len()],
            };
            for (row, holding) in rows.rows.iter().zip(found) {
                let worst = &mut holdings[row.position];
                *worst = worst.take().max(Some(holding));
            }
        }
        Ok(())
    }

    /// The other event columns depend on the worker, or on the config that it had.
    fn compared(&self, position: usize) -> Vec<usize> {
        let (table, columns) = (self.table(position), &self.tables.all()[position].columns);
        let fields = Vec::from_iter(columns.iter().map(|(field, _)| field));
        let is_compared = |at: &usize| {
            let field = fields.get(*at);
            field.is_none_or(|it| matches!(it, Field::Subject | Field::MessageId))
        };
        (0..table.columns.len()).filter(is_compared).collect()
    }

    async fn lost_rows_on(&self, connection: &mut dyn Connection) -> Result<Vec<String>, DbError> {
        let mut losses = Vec::new();
        for (position, table) in self.row_keys.projection.tables().iter().enumerate() {
            if table.key.is_empty()
                && let Some((name, _)) = locate(connection, &table.name).await?
            {
                let side = self.side_table(position, name.clone());
                if side.exists(connection).await?
                    && let count @ 1.. = keyless::count_lost(connection, &name, &side).await?
                {
                    losses.push(format!(
                        "the table {name} has {count} fewer rows than were stored in it; it has \
                         no key by which to say which"
                    ));
                }
            }
        }
        Ok(losses)
    }
}

#[async_trait]
impl ReadBack for SqlReader<'_> {
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason> {
        let mut connection = self.database.connect().await.map_err(Reason::new)?;
        let mut has_table = false;
        for (position, table) in self.tables.all().iter().enumerate() {
            let read = self.read_table(connection.as_mut(), position, visit).await;
            has_table |= read.map_err(|cause| format!("table {}: {cause}", table.name))?;
        }
        connection.close().await;
        if !has_table {
            return Err("none of its tables exists".into());
        }
        Ok(())
    }

    fn sharing(&self, subject: &str) -> Sharing {
        self.row_keys.sharing(self.tables.position_for(subject))
    }

    fn row_key(&self, message: &Record) -> Option<i64> {
        self.row_keys.of_message(message)
    }

    async fn inspect(&self, messages: &[&Record]) -> Result<Vec<Option<Holding>>, Reason> {
        let (projection, now) = (&self.row_keys.projection, Timestamp::now());
        let (mut holdings, mut sought) = (vec![None; messages.len()], Transaction::default());
        for (position, message) in messages.iter().copied().enumerate() {
            if self.is_inspected(projection.table_of(message))
                && let Ok(rows) = OwnedRows::of(projection, message, now)
            {
                holdings[position] = Some(Holding::NoRow);
                sought.add(position, message, rows);
            }
        }
        if !sought.tables.is_empty() {
            let mut connection = self.database.connect().await.map_err(Reason::new)?;
            let inspected = self.inspect_on(&mut *connection, sought, &mut holdings);
            let inspected = inspected.await;
            connection.close().await;
            inspected.map_err(Reason::new)?;
        }
        Ok(holdings)
    }

    async fn lost_rows(&self) -> Result<Vec<String>, Reason> {
        let tables = self.row_keys.projection.tables();
        if tables.iter().all(|table| !table.key.is_empty()) {
            return Ok(Vec::new());
        }
        let mut connection = self.database.connect().await.map_err(Reason::new)?;
        let losses = self.lost_rows_on(&mut *connection).await;
        connection.close().await;
        losses.map_err(Reason::new)
    }
}

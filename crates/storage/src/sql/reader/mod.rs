//! Reads the event tables back.

mod row_keys;

use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_model::json::{Json, Object, has_escaped_nul};
use nats_sink_model::record::{Reason, Record};

use self::row_keys::RowKeys;
use super::{
    Connection, Database, DbError, Description, Dialect, EventTable, Field, KeySource, Tables,
};
use crate::read_back::{
    Body, Fidelity, Keys, ReadBack, ReadError, Sharing, StoredRecord, Visit, WRAPPER_KEY,
};
use crate::table::fields::{FieldType, Value};

pub(crate) struct SqlReader<'a> {
    database: Arc<dyn Database>,
    tables: &'a Tables,
    /// The type of column in which this database rewrites JSON.
    normalising_type: Option<&'static str>,
    keys: &'a Keys,
    row_keys: RowKeys,
}

impl<'a> SqlReader<'a> {
    pub fn new(
        database: Arc<dyn Database>,
        dialect: &'static dyn Dialect,
        tables: &'a Tables,
        keys: &'a Keys,
    ) -> Self {
        Self {
            database,
            tables,
            normalising_type: dialect.normalising_json_type(),
            keys,
            row_keys: RowKeys::new(tables),
        }
    }

    fn select(&self, dialect: &dyn Dialect, table: &EventTable, stored: &Description) -> String {
        let columns = &self.tables.columns;
        let mut names = Vec::new();
        for (field, name) in columns.iter() {
            names.push(dialect.selected(name, field.kind()));
        }
        let subject = dialect.quote(columns.name_of(Field::Subject));
        for (name, field) in columns.typed().iter().zip(self.tables.fields.iter()) {
            names.push(match stored.column(name) {
                Some(_) => dialect.selected(name, field.r#type),
                // The null has a type, because some drivers read no other.
                None => format!("NULLIF({subject}, {subject})"),
            });
        }
        let from = dialect.table_name(&table.name);
        format!("SELECT {} FROM {from}", names.join(", "))
    }

    /// False if there is no such table.
    async fn read_table(
        &self,
        connection: &mut dyn Connection,
        position: usize,
        visit: &mut Visit<'_>,
    ) -> Result<bool, DbError> {
        let table = &self.tables.all()[position];
        let Some(description) = connection.describe(&table.name).await? else {
            return Ok(false);
        };
        let columns = &self.tables.columns;
        let payload = description.column(columns.name_of(Field::Payload));
        let fidelity = match payload.zip(self.normalising_type) {
            Some((it, name)) if it.type_name.eq_ignore_ascii_case(name) => Fidelity::Normalised,
            _ => Fidelity::Tokens,
        };
        let statement = self.select(connection.dialect(), table, &description);
        let mut each = |row: Vec<Value>| {
            let fields = columns.iter().map(|(field, _)| field);
            let row_key = self.row_keys.of_row(position, &row);
            let mut row = row.into_iter();
            let mut read = record(table, fields.zip(&mut row).collect(), fidelity);
            if let Ok(record) = &mut read {
                record.row_key = row_key;
                record.check_typed(&self.tables.fields, self.keys, row);
            }
            visit(read);
            ControlFlow::Continue(())
        };
        connection.query(&statement, &[], &mut each).await?;
        Ok(true)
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
}

fn record(
    table: &EventTable,
    row: Vec<(Field, Value)>,
    fidelity: Fidelity,
) -> Result<StoredRecord, ReadError> {
    let place = format!("table {}", table.name);
    let damaged = |problem: &str| {
        let sequence = row.iter().find(|(it, _)| *it == Field::StreamSequence);
        let sequence = sequence.and_then(|(_, value)| value.to_text());
        let place = format!("{place}, sequence {}", sequence.unwrap_or_default());
        ReadError::damaged(problem).at(place)
    };
    let (mut fields, mut payload) = (Object::new(), String::new());
    for (field, value) in &row {
        let name = match field {
            Field::StreamName => "stream",
            Field::Payload => {
                payload = value.to_text().unwrap_or_default();
                continue;
            }
            other => other.setting(),
        };
        let tree = match value.to_text() {
            Some(text) if field.kind() != FieldType::Text => Json::parse(&unwrapped(text))
                .map_err(|_| damaged(&format!("its {name} is not JSON")))?,
            text => text.into(),
        };
        fields.insert(name.into(), tree);
    }
    let fields = Json::Object(fields);
    let of_metadata = |key| fields.at(&["metadata", key]).cloned();
    let (custody, id) = (of_metadata("custody"), of_metadata("message_id"));
    let mut fields = fields.with("custody", custody);
    if matches!(table.key_source, KeySource::PayloadField(_)) {
        fields = fields.with("message_id", id);
    }
    let body = body(payload, &fields, fidelity);
    StoredRecord::located(place, StoredRecord::new(fields, Some(body)))
}

/// PostgreSQL holds a document that has a NUL in the wrapper for text.
fn unwrapped(column: String) -> Vec<u8> {
    match wrapped_in(&column) {
        Some(Body { payload, .. }) if payload.text().is_some_and(has_escaped_nul) => {
            payload.bytes().to_vec()
        }
        _ => column.into(),
    }
}

/// A publisher's own JSON may look like our wrapper, but then it is longer than what that holds.
fn body(column: String, fields: &Json, fidelity: Fidelity) -> Body {
    let size = fields.at(&["metadata", "payload", "delivered_size_bytes"]);
    let size = size.and_then(Json::as_i64);
    wrapped_in(&column)
        .filter(|body| size.is_none_or(|size| size == body.payload.len() as i64))
        .unwrap_or_else(|| Body::new(column.into(), fidelity))
}

fn wrapped_in(column: &str) -> Option<Body> {
    let may_be_wrapper = column.contains(WRAPPER_KEY);
    may_be_wrapper.then(|| Body::unwrapped(column.as_bytes()))?
}

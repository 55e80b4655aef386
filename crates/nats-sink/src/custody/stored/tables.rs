//! The event tables of the SQL sinks.

use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_model::json::{Json, Object, has_escaped_nul};
use nats_sink_model::record::{Reason, Record};
use nats_sink_storage::sql::{Connection, Database, DbError, EventTable, Field, KeySource, Tables};
use nats_sink_storage::table::fields::Value;

use super::row_keys::RowKeys;
use super::{Sharing, Store, StoredRecord, Unread, Visit, find, integer};
use crate::custody::content::{Body, Fidelity, WRAPPER_KEY};
use crate::custody::decrypt::Keys;

pub(super) struct SqlTables<'a> {
    pub database: Arc<dyn Database>,
    pub tables: &'a Tables,
    /// The type of column in which this database rewrites JSON.
    pub normalising_type: Option<&'static str>,
    pub keys: &'a Keys,
    pub row_keys: RowKeys,
}

impl SqlTables<'_> {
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
        let (columns, dialect) = (&self.tables.columns, connection.dialect());
        let payload = description.column(columns.name_of(Field::Payload));
        let types = payload.zip(self.normalising_type);
        let fidelity =
            match types.is_some_and(|(column, name)| column.type_name.eq_ignore_ascii_case(name)) {
                true => Fidelity::Normalised,
                false => Fidelity::Tokens,
            };
        let typed = columns
            .typed()
            .iter()
            .zip(self.tables.fields.iter())
            .map(|(name, field)| match description.column(name) {
                Some(_) => dialect.selected(name, field.r#type),
                // A typed null, because some drivers read no other.
                None => format!(
                    "NULLIF({0}, {0})",
                    dialect.quote(columns.name_of(Field::Subject))
                ),
            });
        let names = columns
            .iter()
            .map(|(field, name)| dialect.selected(name, field.kind()));
        let names: Vec<_> = names.chain(typed).collect();
        let from = dialect.table_name(&table.name);
        let statement = format!("SELECT {} FROM {from}", names.join(", "));
        let mut each = |row: Vec<Value>| {
            let fields = columns.iter().map(|(field, _)| field);
            let row_key = self.row_keys.of_row(position, &row);
            let mut row = row.into_iter();
            let mut found = record(table, fields.zip(&mut row).collect(), fidelity);
            if let Ok(record) = &mut found {
                record.row_key = row_key;
                record.check_typed(&self.tables.fields, self.keys, row);
            }
            visit(found);
            ControlFlow::Continue(())
        };
        connection.query(&statement, &[], &mut each).await?;
        Ok(true)
    }
}

#[async_trait(?Send)]
impl Store for SqlTables<'_> {
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason> {
        let mut connection = self.database.connect().await.map_err(Reason::new)?;
        let mut has_table = false;
        for (position, table) in self.tables.all().iter().enumerate() {
            let read = self.read_table(connection.as_mut(), position, visit).await;
            has_table |= read.map_err(|cause| format!("table {}: {cause}", table.name))?;
        }
        connection.close().await;
        (has_table.then_some(())).ok_or_else(|| "none of its tables exists".into())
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
) -> Result<StoredRecord, Unread> {
    let place = format!("table {}", table.name);
    let damaged = |problem: &str| {
        let sequence = row[Field::StreamSequence as usize].1.to_text();
        let place = format!("{place}, sequence {}", sequence.unwrap_or_default());
        Unread::damaged(&place, problem)
    };
    let (mut fields, mut payload) = (Object::new(), String::new());
    for (field, value) in &row {
        let (name, is_json) = match field {
            Field::StreamName => ("stream", false),
            Field::StreamSequence => ("stream_sequence", true),
            Field::Subject => ("subject", false),
            Field::MessageId => ("message_id", false),
            Field::Priority => ("priority", false),
            Field::Classification => ("classification", false),
            Field::Labels => ("labels", false),
            Field::MessageCreatedAt => ("message_created_at_epoch_ns", true),
            Field::JetStreamTimestamp => ("jetstream_timestamp_epoch_ns", true),
            Field::ReceivedAt => ("received_at_epoch_ns", true),
            Field::StoredAt => ("stored_at_epoch_ns", true),
            Field::Headers => ("headers", true),
            Field::Metadata => ("metadata", true),
            Field::MissionMetadata => ("mission_metadata", true),
            Field::SecurityLabels => ("security_labels", true),
            Field::Payload => {
                payload = value.to_text().unwrap_or_default();
                continue;
            }
        };
        let tree = match value.to_text() {
            Some(text) if is_json => Json::parse(&unwrapped(text))
                .map_err(|_| damaged(&format!("its {name} is not JSON")))?,
            text => text.into(),
        };
        fields.insert(name.into(), tree);
    }
    let fields = Json::Object(fields);
    let of_metadata = |key| find(&fields, &["metadata", key]).cloned();
    let (custody, id) = (of_metadata("custody"), of_metadata("message_id"));
    let mut fields = fields.with("custody", custody);
    if matches!(table.key_source, KeySource::PayloadField(_)) {
        fields = fields.with("message_id", id);
    }
    let body = body(payload, &fields, fidelity);
    StoredRecord::new(place, fields, Some(body))
}

/// PostgreSQL holds a document that has a NUL in the wrapper for text.
fn unwrapped(column: String) -> Vec<u8> {
    let inner = (column.contains(WRAPPER_KEY)).then(|| Body::unwrapped(column.as_bytes()));
    (inner.flatten())
        .filter(|inner| inner.payload.text().is_some_and(has_escaped_nul))
        .map_or(column.into(), |inner| inner.payload.bytes().to_vec())
}

/// A publisher's own JSON may look like our wrapper, but then it is longer than what that holds.
fn body(column: String, fields: &Json, fidelity: Fidelity) -> Body {
    let size = find(fields, &["metadata", "payload", "delivered_size_bytes"]).and_then(integer);
    let unwrapped = (column.contains(WRAPPER_KEY)).then(|| Body::unwrapped(column.as_bytes()));
    (unwrapped.flatten())
        .filter(|body| size.is_none_or(|size| size == body.payload.len() as i64))
        .unwrap_or_else(|| Body::new(column.into(), fidelity))
}

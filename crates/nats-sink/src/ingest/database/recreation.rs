//! Tells from a table's rows that its stream was made anew, and so repeats their ids.

use std::sync::Arc;

use nats_sink_model::record::{Origin, Record, Timestamp};
use nats_sink_storage::sql::{Connection, DbError};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{OwnedRows, TableName};

use crate::ingest::layout::Shape;
use crate::ingest::part::Part;
use crate::ingest::target::{beginning_of, first_of};

/// Whether `table` holds older messages under the ids of this batch, or may.
pub(super) async fn is_recreated(
    connection: &mut dyn Connection,
    shape: &Shape,
    table: &TableName,
    batch: &[Arc<Record>],
) -> Result<bool, DbError> {
    let Some(first) = first_of(batch) else {
        return Ok(false);
    };
    if let Some(query) = stream_time_query(connection, shape, table, first) {
        let stream = [Value::from(&*first.stream)];
        let rows = rows_in_little_memory(connection, &query, &stream).await?;
        let time = rows.first().and_then(|row| row[0].as_str());
        let time = time.and_then(Timestamp::parse);
        return Ok(time.is_some_and(|it| it.epoch_micros() < first.timestamp_ns.div_euclid(1000)));
    }
    let Some(load_time) = shape.position_of(Part::LoadedAt) else {
        // Nothing shows that the rows are of this stream. Such a shape is refused before any run.
        return Ok(true);
    };
    let began = beginning_of(first);
    let projection = shape.projection(table, &shape.key);
    let project = |record: &Arc<Record>| OwnedRows::of(&*projection, record, began).ok();
    let rows = batch.iter().filter_map(project);
    let rows: Vec<_> = rows.flat_map(|it| it.0).map(|row| row.values).collect();
    if rows.is_empty() {
        return Ok(false);
    }
    connection.begin().await?;
    let found = connection
        .find(&projection.tables()[0], &[load_time], &rows)
        .await;
    connection.rollback().await?;
    let is_later = |row: &Vec<Value>| matches!(row[0], Value::Timestamp(time) if time >= began);
    Ok(!found?.iter().all(is_later))
}

/// For a query that may read a whole column, which an embedded database would cache.
async fn rows_in_little_memory(
    connection: &mut dyn Connection,
    query: &str,
    parameters: &[Value],
) -> Result<Vec<Vec<Value>>, DbError> {
    if let Some(statement) = connection.dialect().spill_early() {
        connection.execute(&statement).await?;
        let rows = connection.rows(query, parameters).await;
        connection.rollback().await?;
        // Long values can need more memory than is allowed at first.
        if rows.is_ok() {
            return rows;
        }
    }
    connection.rows(query, parameters).await
}

/// Finds when the stream stored the first row at or after `first`, if the rows still say that.
fn stream_time_query(
    connection: &dyn Connection,
    shape: &Shape,
    table: &TableName,
    first: &Origin,
) -> Option<String> {
    let dialect = connection.dialect();
    let nats = |key: &str| {
        Some(if shape.is_streaming() {
            let envelope = dialect.quote(shape.intact(Part::Envelope)?);
            dialect.json_text(&envelope, &["nats", key])
        } else {
            dialect.json_text(&dialect.quote(shape.intact(Part::Nats)?), &[key])
        })
    };
    let sequence = match shape.intact(Part::Order) {
        Some(name) => dialect.quote(name),
        None => format!("CAST({} AS DECIMAL(20,0))", nats("stream_sequence")?),
    };
    Some(format!(
        "SELECT {} FROM {} WHERE {sequence} >= {} AND {} = {} ORDER BY {sequence} LIMIT 1",
        nats("timestamp")?,
        dialect.table_name(table),
        first.stream_sequence,
        nats("stream")?,
        dialect.placeholder(1),
    ))
}

//! Finds a table that holds other messages under the sequences that the stream will deliver, as
//! after the stream was re-created or restored.

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::inspect::Finding;
use nats_sink_jetstream::{Browser, ConsumerCoverage};
use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_storage::sql::{self, DbError, EventTable, Field, Tables};
use nats_sink_storage::table::fields::{FieldType, Value};

use crate::config::{Destination, PipelineConfig};

#[derive(Clone, Copy)]
struct Row {
    sequence: u64,
    time: Option<Timestamp>,
}

/// `None` too where the stream may not be asked about, which another finding says.
pub(super) async fn find_collision(
    config: &PipelineConfig,
    nats: &Connection,
    destination: Destination<'_>,
) -> Result<Option<Finding>, Reason> {
    let Some(target) = destination.config.sql() else {
        return Ok(None);
    };
    let (database, tables) = (target.database()?, target.tables());
    let stream = config.nats.stream.as_str();
    let Ok(before) = Browser::open(nats, stream).await else {
        return Ok(None);
    };
    let coverage = ConsumerCoverage::of(nats, stream, &config.nats.consumer).await;
    let settled = coverage.map_or(0, |it| it.backlog.acknowledged_through);
    let from = (settled + 1).max(*before.held().start());
    let mut connection = database.connect().await.map_err(Reason::new)?;
    let mut rows = Vec::new();
    for table in tables.all() {
        let outer = outer_rows(connection.as_mut(), tables, table, stream, from).await;
        for row in outer.map_err(Reason::new)? {
            rows.push((&table.name, row));
        }
    }
    connection.close().await;
    // Opened after the tables were read, so that a running worker cannot be ahead of it.
    let browser = Browser::open(nats, stream).await?;
    for (table, row) in rows {
        if is_of_another_life(&browser, row).await {
            let message = format!(
                "the table {table} holds another message as sequence {} of stream \"{stream}\", so \
                 the stream was re-created or restored. New messages with such sequences will wait",
                row.sequence
            );
            let fix = "Write to a new table, or give the old rows another stream name";
            return Ok(Some(Finding::error(message, fix)));
        }
    }
    Ok(None)
}

/// The stream's first and last row at `from` or later, if the table takes each sequence only once.
async fn outer_rows(
    connection: &mut dyn sql::Connection,
    tables: &Tables,
    table: &EventTable,
    stream: &str,
    from: u64,
) -> Result<Vec<Row>, DbError> {
    let (columns, dialect) = (&table.columns, connection.dialect());
    let place = [Field::StreamName, Field::StreamSequence].map(|field| columns.name_of(field));
    // Without these columns, a new life of the stream has keys of its own.
    let [Some(name), Some(sequence)] = place else {
        return Ok(Vec::new());
    };
    let Some((table_name, description)) = sql::locate(connection, &table.name).await? else {
        return Ok(Vec::new());
    };
    let is_unique = description
        .unique_keys
        .iter()
        .flatten()
        .any(|name| sequence.is(name));
    let is_key = table.key_columns.is_empty() || table.key_columns.contains(sequence);
    if !is_key || !(is_unique || (dialect.matches_any_key() && tables.mode.needs_key())) {
        return Ok(Vec::new());
    }
    let quoted = |name| dialect.quote(&description.real_name(name));
    let (name, sequence) = (quoted(name), quoted(sequence));
    let time = columns.name_of(Field::JetStreamTimestamp).map(quoted);
    let of_stream = format!(
        "FROM {} WHERE {name} = {}",
        dialect.table_name(&table_name),
        dialect.placeholder(1)
    );
    let mut integer = async |query: String| {
        let rows = connection.rows(&query, &[Value::from(stream)]).await?;
        let first = rows.into_iter().flatten().next();
        Ok::<_, DbError>(first.and_then(|value| FieldType::Integer.restore(value).as_i64()))
    };
    let mut rows = Vec::new();
    for end in ["min", "max"] {
        let query = format!("SELECT {end}({sequence}) {of_stream} AND {sequence} >= {from}");
        if let Some(found) = integer(query).await? {
            let time_ns = match &time {
                Some(time) => {
                    integer(format!(
                        "SELECT {time} {of_stream} AND {sequence} = {found}"
                    ))
                    .await?
                }
                None => None,
            };
            rows.push(Row {
                sequence: found.unsigned_abs(),
                time: time_ns.map(Timestamp::from_nanos),
            });
        }
    }
    Ok(rows)
}

async fn is_of_another_life(stream: &Browser, row: Row) -> bool {
    if row.sequence > *stream.held().end() {
        return true;
    }
    let position = stream.position_of(row.sequence);
    let Some(time) = row.time.filter(|_| stream.held().contains(&position)) else {
        return false;
    };
    let is_before = |start_ns| time.is_surely_before(Timestamp::from_nanos(start_ns));
    match stream.get_original(row.sequence).await {
        Ok(message) => message.is_some_and(|it| !it.origin.timestamp().is_same_time(time)),
        // A worker's user may not read messages. A mirror's can be older than the mirror.
        Err(_) => {
            stream.created_ns().is_some_and(is_before)
                && stream.first_time_ns().is_some_and(is_before)
        }
    }
}

//! What the rows of a store's table say of their messages.

use std::ops::ControlFlow;

use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table_store::{Scan, StoreTable};
use serde::Deserialize;

use crate::ingest::layout::Shape;
use crate::ingest::part::Part;
use crate::ingest::target::Provenance;

#[derive(Deserialize)]
struct Nats {
    stream: String,
    stream_sequence: u64,
    timestamp: String,
    consumer: String,
    consumer_sequence: u64,
}

#[derive(Deserialize)]
struct Envelope {
    nats: Nats,
}

/// It has nothing where a column is left out, changed or null.
#[derive(Default)]
pub(super) struct StoredRow {
    pub message: Option<Provenance>,
    /// The consumer, and its number for the delivery.
    pub delivery: Option<(String, u64)>,
    pub id: Option<String>,
    pub loaded_at: Option<Timestamp>,
}

impl StoredRow {
    fn take(&mut self, part: Part, value: Value) {
        match (part, value) {
            (Part::LoadedAt, Value::Timestamp(time)) => self.loaded_at = Some(time),
            (Part::Id | Part::StreamingId, Value::Text(id)) => self.id = Some(id),
            (Part::Nats, Value::Text(json) | Value::Json(json)) => {
                self.name(serde_json::from_str(&json).ok());
            }
            (Part::Envelope, Value::Text(json) | Value::Json(json)) => {
                self.name(serde_json::from_str(&json).ok().map(|it: Envelope| it.nats));
            }
            _ => {}
        }
    }

    fn name(&mut self, nats: Option<Nats>) {
        let Some(nats) = nats else { return };
        self.delivery = Some((nats.consumer, nats.consumer_sequence));
        self.message = Timestamp::parse(&nats.timestamp).map(|stored_at| Provenance {
            stream: nats.stream,
            sequence: nats.stream_sequence,
            stored_at,
        });
    }
}

/// Whether a row passes the test, which sees no row after that one. Rows before `least_sequence`
/// may be left out.
pub(super) async fn any_row(
    table: &dyn StoreTable,
    shape: &Shape,
    least_sequence: u64,
    mut test: impl FnMut(StoredRow) -> bool + Send,
) -> Result<bool, Reason> {
    let position = |part| shape.intact(part).and(shape.position_of(part));
    let wanted = [
        Part::Nats,
        Part::Envelope,
        Part::Id,
        Part::StreamingId,
        Part::LoadedAt,
    ];
    let found = wanted
        .into_iter()
        .filter_map(|part| Some((part, position(part)?)));
    let (parts, mut columns): (Vec<_>, Vec<_>) = found.unzip();
    if columns.is_empty() {
        // The rows can still be counted.
        columns.push(0);
    }
    let least = i64::try_from(least_sequence)
        .ok()
        .filter(|least| *least > 0);
    let scan = Scan {
        columns,
        at_least: position(Part::Order).zip(least),
    };
    let mut is_found = false;
    let mut look = |values: Vec<Value>| {
        let mut row = StoredRow::default();
        for (part, value) in parts.iter().zip(values) {
            row.take(*part, value);
        }
        is_found = test(row);
        if is_found {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    table.scan(scan, &mut look).await?;
    Ok(is_found)
}

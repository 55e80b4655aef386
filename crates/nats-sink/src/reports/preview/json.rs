//! A preview as one JSON object for each message.

use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::json_object;
use nats_sink_model::record::Reason;
use nats_sink_storage::preview::Stored;
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Cell, Change, OwnedRow, Table};

use super::{Delivery, Fate, Message, Preview};

impl Preview<'_> {
    pub fn to_json(&self) -> Vec<Json> {
        let messages = self.messages.iter();
        messages.map(|it| self.message_json(it)).collect()
    }

    fn message_json(&self, message: &Message) -> Json {
        let (outcome, reason) = self.outcome(message);
        let deliveries = match &message.fate {
            Fate::Routed(deliveries) => deliveries.as_slice(),
            _ => &[],
        };
        json_object! {
            "sequence": message.record.origin.stream_sequence,
            "subject": message.record.subject.as_str(),
            "outcome": outcome.as_str(),
            "reason": reason.as_ref().map(Reason::as_str),
            "encrypted": message.record.is_sealed(),
            "sinks": Json::array(deliveries.iter().map(|it| self.delivery_json(it))),
        }
    }

    fn delivery_json(&self, delivery: &Delivery) -> Json {
        let object = json_object! {
            "name": self.name_of(delivery),
            "required": delivery.is_required,
        };
        let tables = &self.sinks[delivery.sink].preview.tables;
        match self.stored(delivery) {
            Stored::Rows(rows) => {
                let rows = rows.0.iter().map(|row| row_json(&tables[row.table], row));
                object.with("rows", Json::array(rows))
            }
            Stored::Payload(text) => object.with("payload", parsed(text)),
            Stored::Rejected { rejection, .. } => {
                object.with("rejected", rejection.reason.as_str())
            }
        }
    }
}

fn row_json(table: &Table, row: &OwnedRow) -> Json {
    let values = table.columns.iter().enumerate().filter_map(|(at, column)| {
        let value = value_at(table, row, at)?;
        Some((column.name.as_str(), value_json(value)))
    });
    json_object! {
        "table": table.name.to_string(),
        "change": name_of(row.change),
        "values": Json::object(values),
    }
}

pub(super) fn name_of(change: Change) -> &'static str {
    match change {
        Change::Put => "put",
        Change::Delete => "delete",
        Change::Truncate => "truncate",
    }
}

/// `None` if the row says nothing of the column at this position.
pub(super) fn value_at<'a>(table: &Table, row: &'a OwnedRow, at: usize) -> Option<&'a Value> {
    let is_read = match row.change {
        Change::Put => true,
        Change::Delete => table.key.contains(&at),
        Change::Truncate => false,
    };
    let value = row.values.get(at).filter(|_| is_read)?;
    (*value != Value::Absent).then_some(value)
}

pub(super) fn value_json(value: &Value) -> Json {
    parsed(&Cell::from(value.clone()).to_json(Style::AS_WRITTEN))
}

/// A tree, which prints on one line and keeps each number's digits.
pub(super) fn parsed(json: &str) -> Json {
    Json::parse(json.as_bytes()).unwrap_or_else(|_| json.into())
}

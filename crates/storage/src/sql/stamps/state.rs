//! What the side table says of a key, and of the table as a whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use nats_sink_model::record::{MessageIdentity, Record, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::table::Row;
use crate::table::fields::Value;

type Triple = (String, i64, Option<i64>);

/// Which message did something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Triple", into = "Triple")]
pub(in crate::sql) struct MessageStamp {
    pub stream: Arc<str>,
    pub sequence: i64,
    pub time_ns: Option<i64>,
    /// Known only of a message in hand.
    life_ns: Option<i64>,
}

impl From<Triple> for MessageStamp {
    fn from((stream, sequence, time_ns): Triple) -> Self {
        Self {
            stream: stream.into(),
            sequence,
            time_ns,
            life_ns: None,
        }
    }
}

impl From<MessageStamp> for Triple {
    fn from(stamp: MessageStamp) -> Self {
        (stamp.stream.to_string(), stamp.sequence, stamp.time_ns)
    }
}

impl MessageStamp {
    pub fn of(record: &Record) -> Self {
        let origin = &record.origin;
        Self {
            stream: Arc::clone(&origin.stream),
            sequence: origin.stream_sequence.cast_signed(),
            time_ns: Some(origin.timestamp_ns),
            life_ns: origin.stream_created_ns,
        }
    }

    /// From the columns for the stream, the sequence and the time.
    pub fn read(columns: &[Value]) -> Option<Self> {
        let [stream, sequence, time_ns] = columns else {
            return None;
        };
        Some(Self {
            stream: stream.as_str()?.into(),
            sequence: integer(sequence)?,
            time_ns: integer(time_ns),
            life_ns: None,
        })
    }

    fn identity(&self) -> MessageIdentity<'_> {
        MessageIdentity {
            stream: Some(&self.stream),
            sequence: Some(self.sequence),
            time_ns: self.time_ns,
            life_ns: self.life_ns,
        }
    }

    pub fn is(&self, held: Option<&Self>) -> bool {
        held.is_some_and(|held| self.identity().is_same_message(held.identity()))
    }

    /// `self` must be a message in hand, because only that knows the life of its stream.
    pub fn gives_way_to(&self, held: Option<&Self>) -> bool {
        held.is_some_and(|held| self.identity().gives_way_to(held.identity()))
    }

    pub fn is_newer_than(&self, held: Option<&Self>) -> bool {
        !self.is(held) && !self.gives_way_to(held)
    }

    pub fn time(&self) -> Timestamp {
        Timestamp::from_nanos(self.time_ns.unwrap_or_default())
    }
}

/// Some drivers give a number as text or as a decimal.
fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.to_text()?.parse().ok())
}

/// The messages that last changed a key.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::sql) struct KeyStamps {
    pub put: Option<MessageStamp>,
    pub deleted: Option<MessageStamp>,
    /// By their names, for a row whose columns come from several puts. `None` gives all to `put`.
    pub columns: Option<BTreeMap<String, MessageStamp>>,
}

#[derive(Default, Serialize, Deserialize)]
struct KeyDetail {
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted: Option<MessageStamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    columns: Option<Vec<(MessageStamp, Vec<String>)>>,
}

/// The last column of a row of the side table. `None` if it is not as we write it.
pub(super) fn read_detail<T: DeserializeOwned + Default>(row: &[Value]) -> Option<T> {
    match row.last()?.as_str() {
        Some(text) => serde_json::from_str(text).ok(),
        None => Some(T::default()),
    }
}

pub(super) fn spell_detail(detail: &impl Serialize) -> Value {
    Value::Text(serde_json::to_string(detail).expect("a detail holds only text and numbers"))
}

/// A row of the side table that names no put.
pub(super) fn row_with(row_key: &str, detail: Value) -> Row {
    let null = || Value::Null;
    Arc::new([row_key.into(), null(), null(), null(), detail])
}

impl KeyStamps {
    /// From a row of the side table.
    pub(super) fn read(row: &[Value]) -> Option<Self> {
        let detail: KeyDetail = read_detail(row)?;
        let by_name = |(stamp, names): (MessageStamp, Vec<String>)| {
            names.into_iter().map(move |name| (name, stamp.clone()))
        };
        let columns = detail.columns;
        Some(Self {
            put: MessageStamp::read(row.get(1..4)?),
            deleted: detail.deleted,
            columns: columns.map(|groups| groups.into_iter().flat_map(by_name).collect()),
        })
    }

    pub(super) fn into_row(self, row_key: &str) -> Row {
        let detail = match (self.deleted, self.columns.map(grouped)) {
            (None, None) => Value::Null,
            (deleted, columns) => spell_detail(&KeyDetail { deleted, columns }),
        };
        let Some(put) = self.put else {
            return row_with(row_key, detail);
        };
        let (stream, sequence) = (Value::from(&*put.stream), put.sequence.into());
        Arc::new([row_key.into(), stream, sequence, put.time_ns.into(), detail])
    }

    /// The put that gave this column its value.
    pub fn of_column(&self, name: &str) -> Option<&MessageStamp> {
        match &self.columns {
            Some(columns) => columns.get(name),
            None => self.put.as_ref(),
        }
    }

    /// For a key whose row is gone.
    pub fn forget_puts(&mut self) {
        (self.put, self.columns) = (None, None);
    }
}

fn grouped(columns: BTreeMap<String, MessageStamp>) -> Vec<(MessageStamp, Vec<String>)> {
    let mut groups = Vec::<(MessageStamp, Vec<String>)>::new();
    for (name, stamp) in columns {
        match groups.iter_mut().find(|(known, _)| stamp.is(Some(known))) {
            Some((_, names)) => names.push(name),
            None => groups.push((stamp, vec![name])),
        }
    }
    groups
}

/// What holds for the whole table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::sql) struct Head {
    /// The newest truncate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<MessageStamp>,
    /// Rows were seen in the table. A policy or a trigger can hide all that we write, and such a
    /// table must not pass for emptied.
    pub shows_rows: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_in_the_stored_format_is_read_and_written_alike() {
        let detail =
            r#"{"deleted":["S",2,20],"columns":[[["S",3,30],["a","c"]],[["S",4,40],["b"]]]}"#;
        let (sequence, time_ns) = (Value::Integer(4), Value::Integer(40));
        let row = ["k".into(), "S".into(), sequence, time_ns, detail.into()];
        let stamps = KeyStamps::read(&row).unwrap();
        let sequences = ["a", "b", "d"].map(|name| stamps.of_column(name).map(|it| it.sequence));
        assert_eq!(sequences, [Some(3), Some(4), None]);
        assert_eq!(*stamps.into_row("k"), row);
    }
}

//! The rows of one commit, made as their messages arrive. A record is then freed while it is still
//! in the processor's cache, and only its row waits.

use std::collections::HashSet;
use std::sync::Arc;

use nats_sink_model::record::{Record, Timestamp};
use nats_sink_model::sink::{Outcome, Parts};
use nats_sink_storage::sql::SqlSink;
use nats_sink_storage::table::Row;
use nats_sink_storage::table::fields::Value;

#[derive(Default)]
pub(in crate::ingest) struct Gathered {
    pub(super) rows: Vec<Row>,
    /// For each row, the place of its message in the stream.
    sequences: Vec<u64>,
    /// For each record, once the rows are committed.
    pub(super) outcomes: Vec<Outcome>,
    /// The earliest message, by which a re-created stream is told.
    pub(super) earliest: Option<Arc<Record>>,
    bytes: usize,
    pub(super) has_redelivery: bool,
}

impl Gathered {
    pub(super) async fn from(parts: &mut dyn Parts, writer: &SqlSink) -> Self {
        let mut gathered = Self::default();
        while let Some(part) = parts.next().await {
            let is_encoded = gathered.add(&part, writer);
            drop(part);
            parts.charge(gathered.bytes);
            parts.release(is_encoded);
        }
        gathered
    }

    /// Says of each record whether it is no longer needed.
    fn add(&mut self, part: &[Arc<Record>], writer: &SqlSink) -> Vec<bool> {
        let (now, mut is_encoded) = (Timestamp::now(), Vec::with_capacity(part.len()));
        for record in part {
            self.has_redelivery |= record.origin.is_redelivery();
            let rows = writer.rows_of(record, now);
            is_encoded.push(rows.is_ok());
            let outcome = rows.map_or_else(Outcome::Rejected, |rows| {
                let Ok([row]) = rows.0.into_inner() else {
                    unreachable!("a message has one row");
                };
                self.bytes += Value::weight_of(&row.values);
                self.rows.push(row.values);
                self.sequences.push(record.origin.stream_sequence);
                Outcome::Stored
            });
            self.outcomes.push(outcome);
        }
        let candidates = self.earliest.iter().chain(part);
        self.earliest = candidates
            .min_by_key(|it| it.origin.stream_sequence)
            .cloned();
        is_encoded
    }

    /// Keeps the last row of a message that came more than once.
    pub(super) fn drop_repeats(&mut self) {
        if self.sequences.is_sorted_by(|one, next| one < next) {
            return;
        }
        let mut seen = HashSet::new();
        let rows = self.sequences.drain(..).zip(self.rows.drain(..)).rev();
        let mut last = Vec::from_iter(rows.filter(|(sequence, _)| seen.insert(*sequence)));
        last.reverse();
        (self.sequences, self.rows) = last.into_iter().unzip();
    }

    /// Puts the present time into the column at this position.
    pub(super) fn stamp(&mut self, position: usize) {
        let now = Timestamp::now();
        for row in &mut self.rows {
            Row::make_mut(row)[position] = Value::Timestamp(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_came_twice_keeps_its_later_row() {
        let row = |number| Row::from([Value::Integer(number)]);
        let mut gathered = Gathered {
            rows: (0..5).map(row).collect(),
            sequences: vec![7, 8, 8, 9, 7],
            ..Gathered::default()
        };
        gathered.drop_repeats();
        assert_eq!(gathered.rows, [2, 3, 4].map(row));
    }
}

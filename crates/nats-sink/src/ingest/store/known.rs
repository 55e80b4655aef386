//! The messages that a store's table has. Without SQL to ask it, a run reads them once.

use std::collections::HashSet;

use nats_sink_model::record::{Origin, Timestamp};

use super::rows::StoredRow;
use super::sequences::Sequences;
use crate::ingest::document::message_id;
use crate::ingest::target::beginning_of;

pub(super) struct Known {
    /// The first message of the batch for which the table was read.
    pub first: Origin,
    began: Timestamp,
    /// Of this life of the stream.
    pub sequences: Sequences,
    /// The same, for rows that do not name their messages.
    ids: HashSet<String>,
    /// Rows under ids that the stream may repeat, because it was made anew since.
    older_sequences: Sequences,
    older_ids: HashSet<String>,
}

impl Known {
    pub fn starting_at(first: &Origin) -> Self {
        Self {
            first: first.clone(),
            began: beginning_of(first),
            sequences: Sequences::default(),
            ids: HashSet::new(),
            older_sequences: Sequences::default(),
            older_ids: HashSet::new(),
        }
    }

    /// Whether the row is of an earlier life of the stream, or may be.
    pub fn is_older(&self, row: &StoredRow) -> bool {
        let Some(message) = &row.message else {
            return row.loaded_at.is_none_or(|time| time < self.began);
        };
        let first_micros = self.first.timestamp_ns.div_euclid(1000);
        if message.sequence >= self.first.stream_sequence {
            message.stored_at.epoch_micros() < first_micros
        } else {
            message.stored_at.epoch_micros() < self.began.epoch_micros()
        }
    }

    pub fn add(&mut self, row: StoredRow) {
        let (sequences, ids) = if self.is_older(&row) {
            (&mut self.older_sequences, &mut self.older_ids)
        } else {
            (&mut self.sequences, &mut self.ids)
        };
        match row.message {
            Some(message) if message.stream == *self.first.stream => {
                sequences.insert(message.sequence);
            }
            Some(_) => {}
            None => ids.extend(row.id),
        }
    }

    pub fn has(&self, origin: &Origin) -> bool {
        is_among(origin, &self.sequences, &self.ids)
    }

    /// Whether another message has this one's id.
    pub fn clashes_with(&self, origin: &Origin) -> bool {
        is_among(origin, &self.older_sequences, &self.older_ids)
    }
}

fn is_among(origin: &Origin, sequences: &Sequences, ids: &HashSet<String>) -> bool {
    sequences.contains(origin.stream_sequence)
        || (!ids.is_empty() && ids.contains(&message_id(&origin.stream, origin.stream_sequence)))
}

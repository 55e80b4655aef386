//! Messages that could be neither stored nor dead-lettered.

use std::collections::BTreeSet;

use super::Notice;

/// Each takes a place under the consumer's pending limit until it is settled.
#[derive(Debug)]
pub(super) struct Stranded {
    sequences: BTreeSet<u64>,
    limit: Option<usize>,
    first_abandoned: Option<u64>,
}

impl Stranded {
    pub fn new(limit: Option<usize>) -> Self {
        Self {
            sequences: BTreeSet::new(),
            limit,
            first_abandoned: None,
        }
    }

    pub fn len(&self) -> usize {
        self.sequences.len()
    }

    pub fn first(&self) -> Option<u64> {
        self.sequences
            .first()
            .copied()
            .into_iter()
            .chain(self.first_abandoned)
            .min()
    }

    pub fn contains(&self, sequence: u64) -> bool {
        self.sequences.contains(&sequence)
    }

    /// Warns when the limit comes near, and each time round once it is reached.
    pub fn insert(&mut self, sequence: u64) -> Option<Notice> {
        const MOST_REMEMBERED: usize = 1_000_000;
        let is_new = self.sequences.insert(sequence);
        // The source cannot owe more than its limit, so another worker has settled some of these.
        if self.len() > self.limit.unwrap_or(MOST_REMEMBERED) {
            self.sequences.pop_first();
        }
        let (stranded, limit) = (self.len(), self.limit?);
        let is_near = is_new && stranded == limit * 4 / 5;
        let is_full = stranded == limit && (is_new || self.sequences.first() == Some(&sequence));
        (is_near || is_full).then_some(Notice::PendingLimit { stranded, limit })
    }

    pub fn remove(&mut self, sequence: u64) {
        self.sequences.remove(&sequence);
    }

    /// The source has given it up, which frees its place.
    pub fn abandon(&mut self, sequence: u64) {
        self.remove(sequence);
        self.first_abandoned = Some(
            self.first_abandoned
                .map_or(sequence, |first| first.min(sequence)),
        );
    }
}

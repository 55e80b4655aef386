//! The message ids that the server may still remember, and would drop a message for.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use nats_sink_model::record::Headers;

use crate::restored::headers::MESSAGE_ID;

/// An id is kept for at least this many others, and this long. The server keeps it for 0.1 s.
const FEWEST_KEPT: usize = 400_000;
const SHORTEST_KEPT: Duration = Duration::from_secs(5);

/// Digests will do: an id that is mistaken for a repeat only travels under our prefix.
#[derive(Default)]
pub(super) struct RecentIds {
    hasher: RandomState,
    newer: HashSet<u64>,
    older: HashSet<u64>,
    newer_since: Option<Instant>,
}

impl RecentIds {
    /// Notes the ids of a message, and says whether an earlier one had any of them.
    pub fn has_repeat(&mut self, headers: &Headers) -> bool {
        let since = *self.newer_since.get_or_insert_with(Instant::now);
        if self.newer.len() >= FEWEST_KEPT && since.elapsed() >= SHORTEST_KEPT {
            (self.older, self.newer_since) = (std::mem::take(&mut self.newer), None);
        }
        let mut has_repeat = false;
        for (_, id) in headers.lines().filter(|(name, _)| *name == MESSAGE_ID) {
            let digest = self.hasher.hash_one(id);
            has_repeat |= !self.newer.insert(digest) || self.older.contains(&digest);
        }
        has_repeat
    }
}

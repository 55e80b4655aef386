//! From the order of time to the order of the stream.
//!
//! A sequence that falls means that the stream was created again, unless it fills a gap that opened
//! a moment ago. Then the server's clock had stepped back, as it may when a cluster's leader changes.

use std::collections::{BTreeMap, VecDeque};

use nats_sink_model::record::{LARGEST_CLOCK_STEP_NS, Reason};

use super::listed::Listed;
use super::merge::Merge;

const MOST_WAITING: usize = 100_000;

pub(super) struct StreamOrder {
    pub merge: Merge,
    /// The messages behind a gap, by sequence.
    waiting: BTreeMap<u64, Listed>,
    ready: VecDeque<Listed>,
    /// The last sequence of this life that was made ready.
    reached: Option<u64>,
}

impl StreamOrder {
    pub fn new(merge: Merge) -> Self {
        Self {
            merge,
            waiting: BTreeMap::new(),
            ready: VecDeque::new(),
            reached: None,
        }
    }

    pub async fn next(&mut self) -> Result<Option<Listed>, Reason> {
        while self.ready.is_empty() {
            let Some(message) = self.merge.next().await? else {
                self.release(i64::MAX);
                break;
            };
            self.take(message);
        }
        Ok(self.ready.pop_front())
    }

    fn take(&mut self, mut message: Listed) {
        let (sequence, time_ns) = (message.sequence, message.time_ns);
        self.release(time_ns);
        let rises = self.reached.is_some_and(|reached| sequence > reached);
        if rises && !self.waiting.contains_key(&sequence) {
            self.waiting.insert(sequence, message);
            return self.release(time_ns);
        }
        self.release(i64::MAX);
        (message.begins_life, self.reached) = (true, Some(sequence));
        self.ready.push_back(message);
    }

    /// Makes ready what no message of `now_ns` or later could precede.
    fn release(&mut self, now_ns: i64) {
        let is_full = self.waiting.len() > MOST_WAITING;
        let is_overdue = |it: &Listed| now_ns.saturating_sub(it.time_ns) > LARGEST_CLOCK_STEP_NS;
        let mut must_go = is_full;
        while let Some(first) = self.waiting.first_entry()
            && (std::mem::take(&mut must_go)
                || self.reached == Some(first.key() - 1)
                || is_overdue(first.get()))
        {
            self.reached = Some(*first.key());
            self.ready.push_back(first.remove());
        }
    }
}

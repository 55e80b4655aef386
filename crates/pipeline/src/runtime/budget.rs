//! One limit on the memory for messages, for all the pipelines of a process.
//!
//! Half of it is reserved for the pipelines in equal parts, so none can be starved. The other half
//! is lent to those that have work, and each gets at most half of what the others have left.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::engine::{Event, FetchRequest};

/// It is counted as `delivery.max_in_flight_bytes` is.
#[derive(Debug)]
pub struct MemoryBudget {
    total_bytes: usize,
    pipelines: AtomicUsize,
    lent_bytes: AtomicUsize,
}

impl MemoryBudget {
    pub fn new(total_bytes: usize) -> Self {
        Self {
            total_bytes,
            pipelines: AtomicUsize::new(1),
            lent_bytes: AtomicUsize::new(0),
        }
    }

    /// A pipeline whose part has shrunk keeps what it holds, and fetches less.
    pub fn divide_among(&self, pipelines: usize) {
        self.pipelines.store(pipelines.max(1), Relaxed);
    }

    pub(super) fn is_shared(&self) -> bool {
        self.pipelines.load(Relaxed) > 1
    }

    fn reserved_bytes(&self) -> usize {
        self.total_bytes / 2 / self.pipelines.load(Relaxed)
    }
}

/// One pipeline's use of the budget. Dropping it returns what was borrowed.
pub(super) struct Share<'a> {
    budget: &'a MemoryBudget,
    /// A fetch of this size is always allowed, and is not counted.
    largest_message_bytes: usize,
    borrowed_bytes: usize,
    fetching_bytes: usize,
    has_backlog: bool,
}

impl<'a> Share<'a> {
    pub fn new(budget: &'a MemoryBudget, largest_message_bytes: usize) -> Self {
        Self {
            budget,
            largest_message_bytes,
            borrowed_bytes: 0,
            fetching_bytes: 0,
            has_backlog: false,
        }
    }

    /// What the pipeline may use while it handles `event`.
    pub fn allowance(&mut self, event: &Event, held_bytes: usize) -> usize {
        if let Event::Fetched(fetched) = event {
            let last = fetched.deliveries.last();
            self.has_backlog = last.is_some_and(|it| it.record.origin.pending > 0);
            self.fetching_bytes = 0;
        }
        let budget = self.budget;
        let lent_to_others = budget.lent_bytes.load(Relaxed) - self.borrowed_bytes;
        let on_offer = (budget.total_bytes / 2).saturating_sub(lent_to_others) / 2;
        // Without a backlog a fetch may stay open and empty, and must not tie up what others need.
        let wanted = if self.has_backlog {
            usize::MAX
        } else {
            held_bytes.saturating_mul(4)
        };
        budget.reserved_bytes() + on_offer.min(wanted)
    }

    pub fn note_fetch(&mut self, request: &FetchRequest) {
        self.fetching_bytes = request.max_bytes.saturating_sub(self.largest_message_bytes);
    }

    pub fn note_held(&mut self, held_bytes: usize) {
        // As much again is needed to encode it.
        let used = (held_bytes + self.fetching_bytes).saturating_mul(2);
        self.borrow_exactly(used.saturating_sub(self.budget.reserved_bytes()));
    }

    fn borrow_exactly(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.borrowed_bytes, bytes);
        if bytes > before {
            self.budget.lent_bytes.fetch_add(bytes - before, Relaxed);
        } else if bytes < before {
            self.budget.lent_bytes.fetch_sub(before - bytes, Relaxed);
        }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.borrow_exactly(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOTAL: usize = 1 << 20;

    fn busy(budget: &MemoryBudget) -> Share<'_> {
        let mut share = Share::new(budget, 0);
        share.has_backlog = true;
        share
    }

    #[test]
    fn pipelines_that_stall_with_all_they_may_hold_leave_the_last_its_part() {
        let budget = MemoryBudget::new(TOTAL);
        budget.divide_among(16);
        let (mut stalled, mut used) = (Vec::new(), 0);
        for _ in 0..15 {
            let mut share = busy(&budget);
            let allowance = share.allowance(&Event::Timer, 0);
            share.note_held(allowance / 2);
            used += allowance;
            stalled.push(share);
        }
        let left = busy(&budget).allowance(&Event::Timer, 0);
        assert!(left >= TOTAL / 32 && used + left <= TOTAL, "{used} {left}");
        drop(stalled);
        let alone = busy(&budget).allowance(&Event::Timer, 0);
        assert_eq!(alone, TOTAL / 32 + TOTAL / 4);
    }

    #[test]
    fn an_idle_pipeline_is_offered_only_its_reserved_part() {
        let budget = MemoryBudget::new(TOTAL);
        budget.divide_among(4);
        let empty = Event::Fetched(Default::default());
        assert_eq!(busy(&budget).allowance(&empty, 0), TOTAL / 8);
    }
}

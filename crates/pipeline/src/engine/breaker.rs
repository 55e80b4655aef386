//! Bounds the rate of dead letters, so that a bad deploy cannot drain a stream into them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Long enough for a burst of bad messages to pass, and for an alert to see a pause.
const WINDOW: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Breaker {
    most_per_window: Option<usize>,
    /// When each letter of the last window was sent, oldest first.
    sent: VecDeque<Instant>,
    /// A letter is waiting for its turn.
    pub is_tripped: bool,
}

impl Breaker {
    pub fn new(most_per_window: Option<usize>) -> Self {
        Self {
            most_per_window,
            sent: VecDeque::new(),
            is_tripped: false,
        }
    }

    /// Counts a letter, if one may be sent now.
    pub fn admit(&mut self, now: Instant) -> bool {
        let Some(most) = self.most_per_window else {
            return true;
        };
        while self.sent.pop_front_if(|at| *at + WINDOW <= now).is_some() {}
        let has_room = self.sent.len() < most;
        if has_room {
            self.sent.push_back(now);
        }
        has_room
    }

    /// A letter that failed drained nothing.
    pub fn refund(&mut self) {
        self.sent.pop_back();
    }

    pub fn next_turn(&self) -> Option<Instant> {
        let oldest = self.sent.front().filter(|_| self.is_tripped);
        oldest.map(|at| *at + WINDOW)
    }
}

//! Logs connection events at a bounded rate, so that a flapping link cannot fill a disk.

use std::collections::HashMap;
use std::fmt::Arguments;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const LINES_PER_PERIOD: u64 = 5;
const PERIOD: Duration = Duration::from_secs(60);

/// Each has its own allowance, so that a flood of one hides no other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Topic {
    Attempt,
    Lost,
    Regained,
    Denial,
    Overflow,
    Server,
}

#[derive(Default)]
pub(super) struct Journal(Mutex<HashMap<Topic, Period>>);

struct Period {
    start: Instant,
    events: u64,
}

impl Journal {
    pub fn info(&self, topic: Topic, line: Arguments<'_>) {
        if let Some(note) = self.admit(topic, Instant::now()) {
            tracing::info!("{line}{note}");
        }
    }

    pub fn warn(&self, topic: Topic, line: Arguments<'_>) {
        if let Some(note) = self.admit(topic, Instant::now()) {
            tracing::warn!("{line}{note}");
        }
    }

    /// What to add to the line, unless it is to be left out.
    fn admit(&self, topic: Topic, now: Instant) -> Option<String> {
        let fresh = || Period {
            start: now,
            events: 0,
        };
        let mut periods = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let period = periods.entry(topic).or_insert_with(fresh);
        let mut left_out = 0;
        if now - period.start >= PERIOD {
            left_out = std::mem::replace(period, fresh())
                .events
                .saturating_sub(LINES_PER_PERIOD);
        }
        period.events += 1;
        (period.events <= LINES_PER_PERIOD).then(|| match left_out {
            0 => String::new(),
            _ => format!(" ({left_out} more like this were not logged)"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_counted_and_hides_no_other_topic() {
        let (journal, start) = (Journal::default(), Instant::now());
        let logged = (0..100).filter_map(|_| journal.admit(Topic::Lost, start));
        assert_eq!(logged.count(), 5);
        assert_eq!(journal.admit(Topic::Denial, start).unwrap(), "");
        assert_eq!(
            journal.admit(Topic::Lost, start + PERIOD).unwrap(),
            " (95 more like this were not logged)"
        );
    }
}

//! Holds each kind of log line to a bounded rate, so that a flood cannot fill a disk.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(60);

/// Each kind has its own allowance, so that a flood of one hides no other.
pub struct LogRate<Kind> {
    lines_per_minute: u64,
    last_note: &'static str,
    /// When each kind's period began, and its events since.
    periods: Mutex<HashMap<Kind, (Instant, u64)>>,
}

impl<Kind: Eq + Hash> LogRate<Kind> {
    /// `last_note` is added to the line that uses up an allowance.
    pub fn new(lines_per_minute: u64, last_note: &'static str) -> Self {
        Self {
            lines_per_minute,
            last_note,
            periods: Mutex::default(),
        }
    }

    /// What to add to the line, unless it is to be left out.
    pub fn admit(&self, kind: Kind, now: Instant) -> Option<String> {
        let mut periods = self.periods.lock();
        let (start, events) = periods.entry(kind).or_insert((now, 0));
        let mut left_out = 0;
        if now - *start >= PERIOD {
            left_out = events.saturating_sub(self.lines_per_minute);
            (*start, *events) = (now, 0);
        }
        *events += 1;
        (*events <= self.lines_per_minute).then(|| match left_out {
            _ if *events == self.lines_per_minute => self.last_note.into(),
            0 => String::new(),
            _ => format!(" ({left_out} more like this were not logged)"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_left_out_is_counted_and_hides_no_other_kind() {
        let (rate, start) = (LogRate::new(50, " (the last)"), Instant::now());
        let notes: Vec<_> = (0..80).filter_map(|_| rate.admit('a', start)).collect();
        assert!(notes.len() == 50 && notes[49] == " (the last)");
        assert_eq!(rate.admit('b', start).unwrap(), "");
        let note = rate.admit('a', start + PERIOD).unwrap();
        assert_eq!(note, " (30 more like this were not logged)");
    }
}

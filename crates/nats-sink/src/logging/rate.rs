//! Holds each kind of line to a bounded rate, so that a flood of bad messages cannot fill a disk.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::callsite::Identifier;

const LINES_PER_PERIOD: u64 = 50;
const PERIOD: Duration = Duration::from_secs(60);

/// When each kind's period began, and its events since. A kind is a place in the code.
pub(super) struct Rate<Kind = Identifier>(Mutex<HashMap<Kind, (Instant, u64)>>);

impl<Kind> Default for Rate<Kind> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Kind: Eq + Hash> Rate<Kind> {
    /// What to add to the line, unless it is to be left out.
    pub fn admit(&self, kind: Kind, now: Instant) -> Option<String> {
        let mut periods = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (start, events) = periods.entry(kind).or_insert((now, 0));
        let mut left_out = 0;
        if now - *start >= PERIOD {
            left_out = events.saturating_sub(LINES_PER_PERIOD);
            (*start, *events) = (now, 0);
        }
        *events += 1;
        (*events <= LINES_PER_PERIOD).then(|| match (*events, left_out) {
            (LINES_PER_PERIOD, _) => " (more like this are left out for up to a minute)".into(),
            (_, 0) => String::new(),
            _ => format!(" ({left_out} more like this were not logged)"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_left_out_is_counted_and_hides_no_other_kind() {
        let (rate, start) = (Rate::default(), Instant::now());
        let notes: Vec<_> = (0..80).filter_map(|_| rate.admit('a', start)).collect();
        assert!(notes.len() == 50 && notes[49].contains("left out"));
        assert_eq!(rate.admit('b', start).unwrap(), "");
        let note = rate.admit('a', start + PERIOD).unwrap();
        assert_eq!(note, " (30 more like this were not logged)");
    }
}

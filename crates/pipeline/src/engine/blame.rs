//! Whose fault a failure is, when the sink's error does not say.
//!
//! The evidence is what happens to other records at the same table or endpoint. A record is at
//! fault if it fails alone three times between their successes, and then on its next three attempts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::in_flight::MessageKey;

const STRIKES: u8 = 3;
/// The strikes come back to back, so one bad moment of an overloaded endpoint can give all three.
/// These further attempts follow the back-off.
const CONFIRMATIONS: u8 = 3;
/// Another worker may settle a record that failed here, so old entries must be able to go.
const MOST_REMEMBERED: usize = 100_000;

/// What to do with a record that a sink has refused alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Judgement {
    /// Its table has stored nothing yet, so another record must go first.
    TryAnother,
    TryAgain,
    Wait,
    Reject,
}

#[derive(Debug)]
struct History {
    table: usize,
    first_failed_at: Instant,
    successes_at_first_failure: u64,
    strikes: u8,
    successes_at_last_strike: u64,
}

/// What one sink has stored and failed.
#[derive(Debug, Default)]
pub(super) struct Blame {
    /// How many records each table has stored.
    successes: Vec<u64>,
    failing: BTreeMap<MessageKey, History>,
    /// Records that have failed for the first time since the sink last took one.
    streak: usize,
    /// A record from the end of the batch has been tried during this streak.
    pub has_looked_ahead: bool,
}

impl Blame {
    pub fn streak(&self) -> usize {
        self.streak
    }

    pub fn extend_streak(&mut self) {
        self.streak += 1;
    }

    pub fn end_streak(&mut self) {
        (self.streak, self.has_looked_ahead) = (0, false);
    }

    fn successes_at(&self, table: usize) -> u64 {
        self.successes.get(table).copied().unwrap_or(0)
    }

    /// A duplicate is no success, because it meets no trigger or constraint.
    pub fn stored(&mut self, key: MessageKey, table: usize) {
        if self.successes.len() <= table {
            self.successes.resize(table + 1, 0);
        }
        self.successes[table] += 1;
        // If three failures were not this record's fault, those of the others prove nothing either.
        if self.forget(key).is_some_and(|strikes| strikes >= STRIKES) {
            self.drop_strikes();
        }
    }

    /// Returns the strikes that it had.
    pub fn forget(&mut self, key: MessageKey) -> Option<u8> {
        if self.failing.is_empty() {
            return None;
        }
        let history = self.failing.remove(&key)?;
        Some(history.strikes)
    }

    pub fn drop_strikes(&mut self) {
        for history in self.failing.values_mut() {
            history.strikes = 0;
        }
    }

    pub fn failed(&mut self, key: MessageKey, table: usize, now: Instant) {
        if self.has_failed(key) {
            return;
        }
        if self.failing.len() == MOST_REMEMBERED {
            self.failing.pop_first();
        }
        self.streak += 1;
        let history = History {
            table,
            first_failed_at: now,
            successes_at_first_failure: self.successes_at(table),
            strikes: 0,
            successes_at_last_strike: 0,
        };
        self.failing.insert(key, history);
    }

    pub fn has_failed(&self, key: MessageKey) -> bool {
        self.failing.contains_key(&key)
    }

    /// How long it has been failing, if its table has stored others meanwhile.
    pub fn failing_alone_for(&self, key: MessageKey, now: Instant) -> Option<Duration> {
        let history = self.failing.get(&key)?;
        let others_passed = self.successes_at(history.table) > history.successes_at_first_failure;
        others_passed.then(|| now - history.first_failed_at)
    }

    /// True if it needs no further success of others to be rejected.
    pub fn is_near_rejection(&self, key: MessageKey) -> bool {
        self.failing
            .get(&key)
            .is_some_and(|history| history.strikes > STRIKES)
    }

    /// Weighs a refusal that [`Self::failed`] has been told of.
    pub fn judge(&mut self, key: MessageKey, table: usize) -> Judgement {
        let successes = self.successes_at(table);
        let Some(history) = self.failing.get_mut(&key) else {
            return Judgement::Wait;
        };
        match history.strikes {
            _ if successes == 0 => Judgement::TryAnother,
            // The last success may have ended a fault of the table, so only later failures count.
            STRIKES if successes == history.successes_at_last_strike => Judgement::Wait,
            STRIKES.. => {
                history.strikes = history.strikes.saturating_add(1);
                if history.strikes < STRIKES + CONFIRMATIONS {
                    Judgement::Wait
                } else {
                    Judgement::Reject
                }
            }
            earlier => {
                history.strikes = earlier + 1;
                history.successes_at_last_strike = successes;
                if history.strikes < STRIKES {
                    Judgement::TryAgain
                } else {
                    Judgement::Wait
                }
            }
        }
    }
}

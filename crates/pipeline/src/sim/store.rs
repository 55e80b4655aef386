//! A sink that fails in every way that a real one does.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use nats_sink_model::record::{ErrorType, Record, Rejection};
use nats_sink_model::sink::{Outcome, WriteError};

use super::scenario::{Faults, LANES, Message, Nature};

pub fn position(record: &Record) -> usize {
    record.origin.stream_sequence as usize
}

pub fn rejection() -> Rejection {
    Rejection::new(ErrorType::PermanentSink, "poison")
}

pub struct Store {
    target: usize,
    /// Like a database, it rolls back a batch without naming the bad record. Any other store
    /// is like an endpoint, and stops at the first failure.
    is_transactional: bool,
    down_until: Duration,
    /// A table breaks only once: a record that met two such faults could rightly be blamed.
    broken_until: Option<Duration>,
    /// The records of writes that failed here, which may come in any order.
    pub failed: BTreeSet<usize>,
    pub committed: BTreeSet<usize>,
    pub writes_in_flight: usize,
    pub last_write_ended: Duration,
    /// For each lane, the latest delivery that was committed.
    pub newest_delivery: [u64; LANES.len()],
}

impl Store {
    pub fn new(target: usize, is_transactional: bool) -> Self {
        Self {
            target,
            is_transactional,
            down_until: Duration::ZERO,
            broken_until: None,
            failed: BTreeSet::new(),
            committed: BTreeSet::new(),
            writes_in_flight: 0,
            last_write_ended: Duration::ZERO,
            newest_delivery: [0; LANES.len()],
        }
    }

    pub fn write(
        &mut self,
        now: Duration,
        batch: &[Arc<Record>],
        messages: &[Message],
        faults: Faults,
        random: &mut Rng,
    ) -> Result<Vec<Outcome>, WriteError> {
        if now >= self.down_until && random.f64() < faults.outage {
            self.down_until = now + Duration::from_millis(random.u64(..40_000));
        }
        if now < self.down_until {
            self.failed.extend(batch.iter().map(|it| position(it)));
            return Err(WriteError::Unavailable("down".into()));
        }
        let poison = Nature::RefusedByTarget(self.target);
        let is_poison = |record: &Arc<Record>| messages[position(record)].nature == poison;
        if self.is_transactional && batch.iter().any(is_poison) {
            return Err(WriteError::BadRecordWithin(rejection()));
        }
        if self.broken_until.is_none()
            && faults.broken_table > 0.0
            && random.f64() < faults.broken_table
        {
            self.broken_until = Some(now + Duration::from_millis(random.u64(..20_000)));
        }
        let is_broken = self.broken_until.is_some_and(|until| now < until);
        let suspect = Nature::SuspectedByTarget(self.target);
        let is_suspect =
            |record: &Arc<Record>| is_broken || messages[position(record)].nature == suspect;
        if self.is_transactional && batch.iter().any(is_suspect) {
            self.failed.extend(
                batch
                    .iter()
                    .filter(|it| is_suspect(it))
                    .map(|it| position(it)),
            );
            return Err(WriteError::SuspectWithin(rejection()));
        }
        let mut has_stopped = false;
        let outcome = |record| {
            let outcome = match random.f64() {
                _ if has_stopped => Outcome::Untried,
                _ if is_poison(record) => Outcome::Rejected(rejection()),
                _ if is_suspect(record) => Outcome::Suspect(rejection()),
                draw if draw < faults.false_commit => Outcome::Stored,
                draw if draw < faults.record_retry => Outcome::Retry("busy".into()),
                _ if self.committed.insert(position(record)) => Outcome::Stored,
                _ => Outcome::Duplicate,
            };
            if matches!(
                outcome,
                Outcome::Retry(_) | Outcome::Suspect(_) | Outcome::Untried
            ) {
                self.failed.insert(position(record));
                has_stopped = !self.is_transactional;
            }
            outcome
        };
        let mut outcomes: Vec<_> = batch.iter().map(outcome).collect();
        if random.f64() < faults.lost_reply {
            if random.bool() {
                self.failed.extend(batch.iter().map(|it| position(it)));
                return Err(WriteError::Unavailable(
                    "connection lost in the commit".into(),
                ));
            }
            outcomes.pop();
        }
        Ok(outcomes)
    }
}

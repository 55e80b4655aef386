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
    /// Like a database, it rolls back a batch without naming the bad record.
    is_transactional: bool,
    down_until: Duration,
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
            return Err(WriteError::Unavailable("down".into()));
        }
        let poison = Nature::RefusedByTarget(self.target);
        let is_poison = |record: &Arc<Record>| messages[position(record)].nature == poison;
        if self.is_transactional && batch.iter().any(is_poison) {
            return Err(WriteError::BadRecordWithin(rejection()));
        }
        let outcome = |record| match random.f64() {
            _ if is_poison(record) => Outcome::Rejected(rejection()),
            draw if draw < faults.false_commit => Outcome::Stored,
            draw if draw < faults.record_retry => Outcome::Retry("busy".into()),
            _ if self.committed.insert(position(record)) => Outcome::Stored,
            _ => Outcome::Duplicate,
        };
        let mut outcomes: Vec<_> = batch.iter().map(outcome).collect();
        if random.f64() < faults.lost_reply {
            if random.bool() {
                return Err(WriteError::Unavailable(
                    "connection lost in the commit".into(),
                ));
            }
            outcomes.pop();
        }
        Ok(outcomes)
    }
}

//! The size of a batch, which follows the backlog as far as the sinks keep up.

use std::time::{Duration, Instant};

use nats_sink_model::sink::{Outcome, WriteError};

use super::{Engine, Settings, WriteId};

/// A write that is full lets the next be this many times as large.
const STEP: usize = 4;
/// A stop waits for several writes, and a longer commit would save next to nothing.
const LONGEST_WRITE: Duration = Duration::from_secs(1);
/// The batches in hand then leave most of the ACK wait to a sink that slows down.
const WRITES_IN_AN_ACK_WAIT: u32 = 30;
/// A target that has had nothing to write for this long no longer holds back the others.
const PACE_LIFETIME: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Growth {
    smallest: usize,
    largest: usize,
    longest_write: Duration,
    /// When each target's last write ended, and what it has shown.
    paces: Vec<Option<(Instant, Pace)>>,
}

#[derive(Clone, Copy, Debug)]
struct Pace {
    wanted_records: usize,
    /// How many it can write in time. A write that was small and quick does not show that.
    most_records: Option<usize>,
}

impl Growth {
    pub fn new(settings: &Settings) -> Self {
        let (delivery, smallest) = (&settings.delivery, settings.batch_records());
        let pending_limit = settings.source.max_unacknowledged;
        // A batch that took the whole pending limit would keep fetching from overlapping its write.
        let overlapping = pending_limit.map(|limit| limit / delivery.batches_in_hand());
        let limits = [overlapping, settings.max_batch_records];
        let asked_for = delivery.backlog_batch_size.map_or(0, |size| size.usize());
        let largest = limits.into_iter().flatten().fold(asked_for, usize::min);
        Self {
            smallest,
            largest: largest.max(smallest),
            longest_write: LONGEST_WRITE.min(settings.source.ack_wait / WRITES_IN_AN_ACK_WAIT),
            paces: vec![None; settings.targets.len()],
        }
    }

    pub fn batch_records(&self) -> usize {
        let paces = || self.paces.iter().flatten().map(|(_, pace)| pace);
        let wanted = paces().map(|pace| pace.wanted_records).max();
        let limits = paces().filter_map(|pace| pace.most_records);
        let size = limits.fold(wanted.unwrap_or(0), usize::min);
        size.clamp(self.smallest, self.largest)
    }

    pub fn has_grown(&self) -> bool {
        self.batch_records() > self.smallest
    }

    fn pace_of(&self, records: usize, took: Duration) -> Pace {
        let is_telling = records >= self.smallest || took > self.longest_write;
        let in_time = records as u128 * self.longest_write.as_nanos() / took.as_nanos().max(1);
        Pace {
            wanted_records: records.saturating_mul(STEP),
            most_records: usize::try_from(in_time).ok().filter(|_| is_telling),
        }
    }
}

impl Engine {
    /// Must come before the write is taken off its target.
    pub(super) fn resize_batches(
        &mut self,
        write: WriteId,
        result: &Result<Vec<Outcome>, WriteError>,
    ) {
        let (growth, target) = (&mut self.growth, &self.targets[write.target]);
        if growth.largest == growth.smallest || target.gathers() {
            return;
        }
        let is_final = |outcome: &Outcome| {
            !matches!(
                outcome,
                Outcome::Retry(_) | Outcome::Suspect(_) | Outcome::Untried
            )
        };
        let pace = match (result, target.started_at(write)) {
            (Ok(outcomes), Some(started_at)) if outcomes.iter().all(is_final) => {
                growth.pace_of(outcomes.len(), self.now - started_at)
            }
            // A failure costs more in a large batch: more halvings, or more deliveries.
            _ => Pace {
                wanted_records: 0,
                most_records: Some(0),
            },
        };
        growth.paces[write.target] = Some((self.now, pace));
        for (pace, target) in growth.paces.iter_mut().zip(&self.targets) {
            let is_at_rest = target.is_idle() && target.outage.is_none();
            pace.take_if(|(shown_at, _)| is_at_rest && self.now - *shown_at > PACE_LIFETIME);
        }
        let records = growth.batch_records();
        for target in self.targets.iter_mut().filter(|it| !it.gathers()) {
            target.resize_writes(records);
        }
    }
}

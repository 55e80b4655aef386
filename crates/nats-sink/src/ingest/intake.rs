//! Stands in for the stages: passes every record on, and notices messages that vanish unread.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::reading::describe_stream;
use nats_sink_model::record::{Origin, Reason, Record};
use nats_sink_pipeline::engine::{Leg, Route, Verdict};
use nats_sink_pipeline::stages::{Prepare, Prepared};

#[derive(Default)]
pub(super) struct Intake(Mutex<Trail>);

#[derive(Clone, Copy, Default)]
struct Trail {
    last_sequence: u64,
    /// How many messages the server said were behind that one.
    pending: u64,
    /// The first sequence after which fewer came than the server had announced.
    short_after: Option<u64>,
}

impl Trail {
    fn follow(&mut self, origin: &Origin) {
        if origin.is_redelivery() {
            return;
        }
        if origin.stream_sequence > self.last_sequence + 1 && origin.pending + 1 < self.pending {
            self.short_after.get_or_insert(self.last_sequence);
        }
        (self.last_sequence, self.pending) = (origin.stream_sequence, origin.pending);
    }

    fn shortfall(self, cutoff: Option<u64>) -> Option<u64> {
        let ends_early = self.pending > 0 && cutoff.is_some_and(|last| self.last_sequence < last);
        self.short_after
            .or(ends_early.then_some(self.last_sequence))
    }
}

impl Intake {
    fn trail(&self) -> MutexGuard<'_, Trail> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A consumer skips what a purge removes, and then looks as if it had read everything.
    pub async fn check_complete(
        &self,
        connection: &Connection,
        stream: &str,
        cutoff: Option<u64>,
    ) -> Result<(), Reason> {
        let Some(sequence) = self.trail().shortfall(cutoff) else {
            return Ok(());
        };
        let now = describe_stream(connection, stream)
            .await
            .map_err(Reason::new)?;
        match now.keeps_acknowledged_messages && now.first_sequence > sequence + 1 {
            true => Err(Reason::new(format_args!(
                "the load is incomplete: messages after sequence {sequence} were removed from \
                 stream \"{stream}\" before they were read"
            ))),
            false => Ok(()),
        }
    }
}

impl Prepare for Intake {
    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared> {
        let mut trail = self.trail();
        let route: Route = Arc::new([Leg {
            target: 0,
            optional: None,
        }]);
        let pass = |(position, record): (usize, Record)| {
            trail.follow(&record.origin);
            // Cached, so that the write, which overlaps with this, need not scan the payload.
            record.payload().format();
            Prepared {
                position,
                record: Arc::new(record),
                verdict: Verdict::Deliver(route.clone()),
            }
        };
        batch.into_iter().enumerate().map(pass).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shortfall(deliveries: &[(u64, u64)]) -> Option<u64> {
        let mut trail = Trail::default();
        for &(stream_sequence, pending) in deliveries {
            trail.follow(&Origin {
                stream_sequence,
                pending,
                ..Origin::default()
            });
        }
        trail.shortfall(Some(9))
    }

    #[test]
    fn a_gap_counts_only_if_announced_messages_never_came() {
        assert_eq!(shortfall(&[(2, 2), (5, 1), (7, 0)]), None);
        assert_eq!(shortfall(&[(8, 1), (9, 4)]), None);
        assert_eq!(shortfall(&[(1, 8), (2, 7), (9, 0)]), Some(2));
        assert_eq!(shortfall(&[(1, 8), (2, 7)]), Some(2));
    }
}

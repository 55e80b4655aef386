//! Notices messages that vanish unread during a replay.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::reading::describe_stream;
use nats_sink_model::record::{Origin, Reason, Record};
use nats_sink_pipeline::ports::{Expanded, Fanout, Prepare, Prepared};
use parking_lot::Mutex;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Stages that keep track of what passes through them.
pub(super) struct GapDetector {
    stages: Arc<dyn Prepare>,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    last_sequence: u64,
    /// How many messages the server said were behind that one.
    pending: u64,
    /// Where the stream began at the latest look.
    stream_start: u64,
    /// The first sequence after which fewer came than the server had announced.
    short_after: Option<u64>,
}

impl Progress {
    fn follow(&mut self, origin: &Origin) {
        if origin.is_redelivery() {
            return;
        }
        let skipped = self.last_sequence + 1..origin.position();
        // New messages can keep `pending` from falling, so a jump to the stream's start counts too.
        let is_overtaken =
            self.last_sequence > 0 && skipped.contains(&self.stream_start.saturating_sub(1));
        if !skipped.is_empty() && (origin.pending + 1 < self.pending || is_overtaken) {
            self.short_after.get_or_insert(self.last_sequence);
        }
        (self.last_sequence, self.pending) = (origin.position(), origin.pending);
    }

    fn shortfall(self, cutoff: u64) -> Option<u64> {
        let ends_early = self.pending > 0 && self.last_sequence < cutoff;
        self.short_after
            .or(ends_early.then_some(self.last_sequence))
    }
}

impl GapDetector {
    pub fn new(stages: Arc<dyn Prepare>) -> Arc<Self> {
        let progress = Mutex::default();
        Arc::new(Self { stages, progress })
    }

    /// Follows the stream's start for as long as it is polled.
    pub async fn watch_stream_start(&self, connection: &Connection, stream: &str) -> Infallible {
        loop {
            if let Ok(now) = describe_stream(connection, stream).await {
                self.progress.lock().stream_start = now.first_sequence;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// A consumer skips what a purge removes, and then looks as if it had read everything.
    pub async fn check_complete(
        &self,
        connection: &Connection,
        stream: &str,
        cutoff: u64,
    ) -> Result<(), Reason> {
        let Some(sequence) = self.progress.lock().shortfall(cutoff) else {
            return Ok(());
        };
        let now = describe_stream(connection, stream)
            .await
            .map_err(Reason::new)?;
        if now.keeps_acknowledged_messages && now.first_sequence > sequence + 1 {
            return Err(Reason::new(format_args!(
                "messages after sequence {sequence} were removed from stream \"{stream}\" before \
                 they were read"
            )));
        }
        Ok(())
    }
}

impl Prepare for GapDetector {
    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared> {
        let mut progress = self.progress.lock();
        batch
            .iter()
            .for_each(|record| progress.follow(&record.origin));
        drop(progress);
        self.stages.prepare(batch)
    }

    fn expand(&self, batch: &mut [Record], room_bytes: usize) -> Option<Expanded> {
        self.stages.expand(batch, room_bytes)
    }

    fn max_batch_records(&self) -> Option<usize> {
        self.stages.max_batch_records()
    }

    fn fanout(&self) -> Option<&dyn Fanout> {
        self.stages.fanout()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shortfall(deliveries: &[(u64, u64)]) -> Option<u64> {
        let mut progress = Progress::default();
        for &(stream_sequence, pending) in deliveries {
            progress.follow(&Origin {
                stream_sequence,
                pending,
                ..Origin::default()
            });
        }
        progress.shortfall(9)
    }

    #[test]
    fn a_jump_to_the_streams_start_counts_while_publishers_go_on() {
        for (stream_start, short_after) in [(3, None), (40, Some(2)), (90, None)] {
            let mut progress = Progress {
                last_sequence: 2,
                pending: 50,
                stream_start,
                short_after: None,
            };
            progress.follow(&Origin {
                stream_sequence: 40,
                pending: 70,
                ..Origin::default()
            });
            assert_eq!(progress.short_after, short_after);
        }
    }

    #[test]
    fn a_gap_counts_only_if_announced_messages_never_came() {
        assert_eq!(shortfall(&[(2, 2), (5, 1), (7, 0)]), None);
        assert_eq!(shortfall(&[(8, 1), (9, 4)]), None);
        assert_eq!(shortfall(&[(1, 8), (2, 7), (9, 0)]), Some(2));
        assert_eq!(shortfall(&[(1, 8), (2, 7)]), Some(2));
    }
}

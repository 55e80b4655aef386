//! Notices messages that vanish unread during a finite run.
//!
//! A consumer skips what the stream removes, and then looks as if it had read everything. Its count
//! of pending messages hides that while publishers go on, so the messages are counted at the start.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use nats_sink_jetstream::OpenError;
use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::reading::{ConsumerChoice, Position, Reading, StreamFacts};
use nats_sink_model::record::{Origin, Reason, Timestamp};
use nats_sink_pipeline::ports::Source;

use super::plan::Plan;

/// How many of these messages may expire before the first fetch. A full stream always drops some.
pub(super) fn tolerance(messages: u64) -> u64 {
    messages.div_ceil(100)
}

/// The distinct messages that a run has read.
#[derive(Default)]
pub(super) struct ReadCount {
    pub read: u64,
    first_sequence: Option<u64>,
    last_sequence: u64,
    /// The first sequence that was passed over, once one was.
    first_gap: Option<u64>,
    last_delivery: u64,
    has_missed_a_delivery: bool,
    /// Where the messages are whose first delivery was lost, and those of them that have come.
    holes: Vec<Range<u64>>,
    redelivered: HashSet<u64>,
}

impl ReadCount {
    pub fn add(&mut self, origin: &Origin) {
        let (sequence, next) = (origin.position(), self.last_sequence + 1);
        self.has_missed_a_delivery |= origin.consumer_sequence != self.last_delivery + 1;
        self.last_delivery = origin.consumer_sequence;
        if sequence < next {
            let is_in_a_hole = self.holes.iter().any(|hole| hole.contains(&sequence));
            self.read += u64::from(is_in_a_hole && self.redelivered.insert(sequence));
            return;
        }
        if sequence > next {
            if self.has_missed_a_delivery {
                self.holes.push(next..sequence);
            }
            self.first_gap = self.first_gap.or(self.first_sequence.map(|_| next));
        }
        // A redelivery can be the first that we see of a message, and others may lie before it.
        self.has_missed_a_delivery &= origin.is_redelivery();
        self.first_sequence.get_or_insert(sequence);
        (self.last_sequence, self.read) = (sequence, self.read + 1);
    }

    /// How many of the `expected` messages never came.
    pub fn missing(&self, expected: u64, at_start: &StreamFacts, now: &StreamFacts) -> u64 {
        let front = self.first_sequence.unwrap_or(0).min(now.first_sequence);
        let early = front.saturating_sub(at_start.first_sequence);
        // An overwritten key has not expired, and its new value may lie past the run's end.
        let excused = if at_start.overwrites {
            0
        } else {
            early.min(tolerance(expected))
        };
        expected.saturating_sub(self.read + excused)
    }

    /// False if all that is missing was removed from the middle, as a key's older values are.
    pub fn was_overtaken(&self, at_start: &StreamFacts, now: &StreamFacts) -> bool {
        let front = self
            .first_sequence
            .unwrap_or(u64::MAX)
            .min(now.first_sequence);
        let unread = self.first_gap.unwrap_or(self.last_sequence + 1);
        front > at_start.first_sequence || now.first_sequence > unread
    }
}

/// How many of its messages the stream has stored since a reading's end, if that is a time.
pub(super) async fn count_past_the_end(
    connection: &Connection,
    plan: &Plan,
    reading: &Reading,
    stream: &StreamFacts,
) -> Result<u64, OpenError> {
    let Some(Position::Time(end)) = reading.end else {
        return Ok(0);
    };
    // Such a stream allows no consumer that starts late, or loses messages to it.
    if !stream.keeps_acknowledged_messages {
        return Ok(u64::MAX);
    }
    let start = Timestamp::from_micros(end.epoch_micros().max(0) + 1);
    let rest = Reading {
        consumer: ConsumerChoice::Temporary,
        start: Some(Position::Time(start)),
        end: None,
        ..reading.clone()
    };
    let source = rest.open(connection, &plan.nats, &plan.delivery, Arc::default());
    let source = source.await?;
    let count = count_unread(&*source).await;
    drop(source.close().await);
    count.map_err(OpenError::Failure)
}

/// For a source that has acknowledged nothing yet.
pub(super) async fn count_unread(source: &dyn Source) -> Result<u64, Reason> {
    let backlog = source.backlog().await?;
    Ok(backlog.undelivered + backlog.unacknowledged)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each delivery is its place in the stream, and its number.
    fn count_of(deliveries: impl IntoIterator<Item = (u64, u64)>) -> ReadCount {
        let mut count = ReadCount::default();
        for (stream_sequence, consumer_sequence) in deliveries {
            count.add(&Origin {
                stream_sequence,
                consumer_sequence,
                ..Origin::default()
            });
        }
        count
    }

    fn from(first_sequence: u64) -> StreamFacts {
        StreamFacts {
            first_sequence,
            last_sequence: 1000,
            retention: "limits".into(),
            keeps_acknowledged_messages: true,
            overwrites: false,
        }
    }

    #[test]
    fn a_message_counts_once_also_if_its_first_delivery_was_lost() {
        let deliveries = [(1, 1), (4, 3), (1, 4), (2, 5), (2, 6), (4, 7), (9, 8)];
        assert_eq!(count_of(deliveries).read, 4);
    }

    #[test]
    fn only_a_few_of_the_oldest_messages_may_expire_before_the_first_fetch() {
        let missing = |sequences: Vec<u64>| {
            count_of(sequences.into_iter().zip(1..)).missing(1000, &from(1), &from(600))
        };
        assert_eq!(missing((6..=1000).collect()), 0);
        assert_eq!(missing((501..=1000).collect()), 490);
        assert_eq!(missing((1..=1000).filter(|it| *it != 500).collect()), 1);
    }

    #[test]
    fn no_key_that_is_overwritten_before_the_first_fetch_is_excused() {
        let bucket = StreamFacts {
            overwrites: true,
            ..from(1)
        };
        assert_eq!(
            count_of((6..=1000).zip(1..)).missing(1000, &bucket, &from(6)),
            5
        );
    }
}

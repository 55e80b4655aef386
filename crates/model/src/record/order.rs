//! Which of two messages with the same key is the later.

use super::{MessageIdentity, Timestamp};

/// Where nothing else tells, a time that falls by more than this belongs to another life.
pub const LARGEST_CLOCK_STEP_NS: i64 = 2_000_000_000;

impl MessageIdentity<'_> {
    /// Within one life of a stream the sequence decides, because a clock can step back. A stream
    /// that is created again counts from 1, so a later life wins. Failing both, the time decides.
    pub fn gives_way_to(self, held: Self) -> bool {
        let by_sequence = held.sequence > self.sequence;
        let by_time = if held.time_ns.is_some() && self.has_same_time(held) {
            by_sequence
        } else {
            held.time_ns > self.time_ns
        };
        let is_comparable = self.stream == held.stream && self.sequence != held.sequence;
        let Some(life) = self.life_ns.filter(|_| is_comparable) else {
            return by_time;
        };
        let is_of_this_life = |message: Self| {
            let time = message.time_ns.map(Timestamp::from_nanos);
            time.is_some_and(|time| !time.is_surely_before(Timestamp::from_nanos(life)))
        };
        let is_far_later =
            |(ours, held): (i64, i64)| held.saturating_sub(ours) > LARGEST_CLOCK_STEP_NS;
        match held.life_ns {
            Some(other) if other == life => by_sequence,
            // A server that restarts may give the same life another time.
            Some(other) if other > life => by_time,
            _ if is_of_this_life(held) => by_sequence,
            _ if is_of_this_life(self) => false,
            // Ours was mirrored or restored into this life, so the stored one may be of its own
            // life, of an earlier one, or of one that came between it and the restore.
            _ => {
                by_time && (by_sequence || self.time_ns.zip(held.time_ns).is_some_and(is_far_later))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Origin;

    #[test]
    fn the_sequence_decides_within_a_life_and_a_later_life_wins() {
        const MS: i64 = 1_000_000;
        let life = Some(100 * MS);
        // Each message is its sequence, its time in milliseconds, and its life.
        let identity = |(sequence, time, life_ns)| MessageIdentity {
            stream: Some("S"),
            sequence: Some(sequence),
            time_ns: Some(time * MS),
            life_ns,
        };
        for (what, ours, held) in [
            ("the clock stepped back", (2, 150, life), (1, 200, None)),
            ("to before the stream", (2, 50, life), (1, 200, None)),
            ("an earlier life's row", (1, 150, life), (9, 50, None)),
            ("mirrored, and in order", (2, 20, life), (1, 10, None)),
            (
                "restored over an earlier life",
                (1, 20, life),
                (9, 10, None),
            ),
        ] {
            assert!(!identity(ours).gives_way_to(identity(held)), "{what}");
        }
        for (what, ours, held) in [
            ("the older comes late", (1, 200, life), (2, 150, None)),
            ("both in one batch", (1, 200, life), (2, 50, life)),
            (
                "an earlier life's message",
                (9, 50, Some(0)),
                (1, 120, life),
            ),
            ("mirrored, and late", (1, 10, life), (2, 20, None)),
            ("no life is known", (9, 10, None), (1, 20, None)),
        ] {
            assert!(identity(ours).gives_way_to(identity(held)), "{what}");
        }
    }

    #[test]
    fn a_restored_message_gives_way_to_one_of_a_life_between_its_own_and_the_restore() {
        let restored = Origin {
            stream: "S".into(),
            stream_sequence: 9,
            timestamp_ns: 10_000_000_000,
            stream_created_ns: Some(100_000_000_000),
            ..Origin::default()
        };
        let gives_way = |seconds: i64| {
            let time = Timestamp::from_micros(seconds * 1_000_000);
            let held = MessageIdentity::stored("S", 1, Some(time));
            restored.identity().gives_way_to(held)
        };
        assert_eq!([5, 11, 60].map(gives_way), [false, false, true]);
    }

    #[test]
    fn a_time_that_nats_sinks_rounded_up_does_not_outrank_a_later_sequence() {
        let second = Origin {
            stream: "S".into(),
            stream_sequence: 2,
            timestamp_ns: 4500,
            ..Origin::default()
        };
        let first = |micros| MessageIdentity::stored("S", 1, Some(Timestamp::from_micros(micros)));
        assert!(!second.identity().gives_way_to(first(5)));
        assert!(second.identity().gives_way_to(first(9)));
    }
}

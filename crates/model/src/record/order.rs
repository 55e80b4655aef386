//! Which of two messages with the same key is the later.

use super::Origin;

/// nats-sinks takes the time through a float twice, and can be over a microsecond off.
const ROUNDING_NS: u64 = 2000;

/// A message's place in its stream, as far as it is known.
#[derive(Clone, Copy, Debug)]
pub struct Mark<'a> {
    pub stream: Option<&'a str>,
    pub sequence: Option<i64>,
    pub time_ns: Option<i64>,
    /// When its stream was created. What is stored does not say.
    pub life_ns: Option<i64>,
}

impl Origin {
    /// Whether the stored message at this place is later than this one.
    pub fn gives_way_to(&self, stream: &str, sequence: u64, time_ns: Option<i64>) -> bool {
        let ours = Mark {
            stream: Some(&self.stream),
            sequence: self.stream_sequence.try_into().ok(),
            time_ns: Some(self.timestamp_ns),
            life_ns: self.stream_created_ns,
        };
        ours.gives_way_to(Mark {
            stream: Some(stream),
            sequence: sequence.try_into().ok(),
            time_ns,
            life_ns: None,
        })
    }
}

impl Mark<'_> {
    fn has_same_time(self, other: Self) -> bool {
        let times = self.time_ns.zip(other.time_ns);
        times.is_none_or(|(ours, theirs)| ours.abs_diff(theirs) < ROUNDING_NS)
    }

    pub fn is_same_message(self, other: Self) -> bool {
        self.stream == other.stream && self.sequence == other.sequence && self.has_same_time(other)
    }

    /// Within one life of a stream the sequence decides, because a clock can step back. A stream
    /// that is created again counts from 1, so a later life wins. Failing both, the time decides.
    pub fn gives_way_to(self, held: Self) -> bool {
        let by_sequence = held.sequence > self.sequence;
        let by_time = match held.time_ns.is_some() && self.has_same_time(held) {
            true => by_sequence,
            false => held.time_ns > self.time_ns,
        };
        let is_comparable = self.stream == held.stream && self.sequence != held.sequence;
        let Some(life) = self.life_ns.filter(|_| is_comparable) else {
            return by_time;
        };
        let is_of_this_life =
            |mark: Self| mark.time_ns >= Some(life.saturating_sub_unsigned(ROUNDING_NS));
        match held.life_ns {
            Some(other) if other == life => by_sequence,
            // A server that restarts may give the same life another time.
            Some(other) if other > life => by_time,
            _ if is_of_this_life(held) => by_sequence,
            _ if is_of_this_life(self) => false,
            // Both were mirrored or restored into this life, or the stored one is of an earlier.
            _ => by_sequence && by_time,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sequence_decides_within_a_life_and_a_later_life_wins() {
        const MS: i64 = 1_000_000;
        let life = Some(100 * MS);
        // Each message is its sequence, its time in milliseconds, and its life.
        for (what, ours, held, gives_way) in [
            (
                "the clock stepped back",
                (2, 150, life),
                (1, 200, None),
                false,
            ),
            ("to before the stream", (2, 50, life), (1, 200, None), false),
            ("the older comes late", (1, 200, life), (2, 150, None), true),
            ("both in one batch", (1, 200, life), (2, 50, life), true),
            (
                "an earlier life's row",
                (1, 150, life),
                (9, 50, None),
                false,
            ),
            (
                "an earlier life's message",
                (9, 50, Some(0)),
                (1, 120, life),
                true,
            ),
            ("mirrored, and late", (1, 10, life), (2, 20, None), true),
            (
                "mirrored, and in order",
                (2, 20, life),
                (1, 10, None),
                false,
            ),
            (
                "restored over an earlier life",
                (1, 20, life),
                (9, 10, None),
                false,
            ),
            ("no life is known", (9, 10, None), (1, 20, None), true),
        ] {
            let mark = |(sequence, time, life_ns)| Mark {
                stream: Some("S"),
                sequence: Some(sequence),
                time_ns: Some(time * MS),
                life_ns,
            };
            assert_eq!(mark(ours).gives_way_to(mark(held)), gives_way, "{what}");
        }
    }

    #[test]
    fn a_time_that_nats_sinks_rounded_up_does_not_outrank_a_later_sequence() {
        let second = Origin {
            stream: "S".into(),
            stream_sequence: 2,
            timestamp_ns: 4500,
            ..Origin::default()
        };
        assert!(!second.gives_way_to("S", 1, Some(5000)));
        assert!(second.gives_way_to("S", 1, Some(9000)));
    }
}

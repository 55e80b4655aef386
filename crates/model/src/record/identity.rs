//! Whether two accounts are of the same message.

use super::{Origin, Timestamp};

/// A message's stream, sequence and time, as far as they are known. A stream that is created again
/// repeats sequences, so only the time tells its messages from the earlier ones.
#[derive(Clone, Copy, Debug)]
pub struct MessageIdentity<'a> {
    pub stream: Option<&'a str>,
    pub sequence: Option<i64>,
    pub time_ns: Option<i64>,
    /// When its stream was created. What is stored does not say.
    pub life_ns: Option<i64>,
}

impl<'a> MessageIdentity<'a> {
    /// As a destination gives it back.
    pub fn stored(stream: &'a str, sequence: u64, time: Option<Timestamp>) -> Self {
        Self {
            stream: Some(stream),
            sequence: Some(sequence.cast_signed()),
            time_ns: time.map(|time| time.epoch_micros().saturating_mul(1000)),
            life_ns: None,
        }
    }

    pub fn is_same_message(self, other: Self) -> bool {
        self.stream == other.stream && self.sequence == other.sequence && self.has_same_time(other)
    }

    /// Some records of nats-sinks have no time, and one that is not known differs from none.
    pub fn has_same_time(self, other: Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.time_ns.map(Timestamp::from_nanos));
        ours.zip(theirs).is_none_or(|(a, b)| a.is_same_time(b))
    }
}

impl Origin {
    pub fn identity(&self) -> MessageIdentity<'_> {
        MessageIdentity {
            stream: Some(&self.stream),
            sequence: Some(self.stream_sequence.cast_signed()),
            time_ns: Some(self.timestamp_ns),
            life_ns: self.stream_created_ns,
        }
    }
}

impl Timestamp {
    /// nats-sinks takes times through a float, so it may round to the microsecond next to ours.
    pub fn is_same_time(self, other: Self) -> bool {
        self.epoch_micros().abs_diff(other.epoch_micros()) <= 1
    }

    /// True if it is earlier by more than rounding explains.
    pub fn is_surely_before(self, other: Self) -> bool {
        self < other && !self.is_same_time(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_may_be_missing_or_a_microsecond_off() {
        let origin = Origin {
            stream: "S".into(),
            stream_sequence: 2,
            timestamp_ns: 4600,
            ..Origin::default()
        };
        let is_same = |stream, sequence, micros: Option<i64>| {
            let time = micros.map(Timestamp::from_micros);
            let stored = MessageIdentity::stored(stream, sequence, time);
            origin.identity().is_same_message(stored)
        };
        let by_time = [3, 4, 5, 6, 7].map(|micros| is_same("S", 2, Some(micros)));
        assert_eq!(by_time, [false, true, true, true, false]);
        assert!(is_same("S", 2, None) && !is_same("S", 3, None) && !is_same("T", 2, None));
    }
}

//! What a restore leaves in a stream, and how a reader gets the original messages back from it.
//!
//! `docs/backup.md` states the headers and the marker.

pub mod headers;
pub mod marker;

use nats_sink_model::record::Record;

use self::marker::Marker;
use crate::stream::StreamInfo;

/// The name of the stream from whose archive this one was restored.
pub(crate) fn original_name(stream: &StreamInfo) -> Option<String> {
    Some(Marker::of(stream)?.extent?.stream)
}

/// The part of a stream that only a restore can have published to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RestoredPart {
    through: u64,
    /// `None` while the restore is under way.
    until_ns: Option<i64>,
    shift: u64,
}

impl RestoredPart {
    /// It is empty for most streams.
    pub fn of(stream: &StreamInfo) -> Self {
        // An unfinished restore has not used all its sequences, so others must be shut out.
        let is_sound = |marker: &Marker| marker.until_ns.is_some() || marker::is_closed(stream);
        let part = Marker::of(stream).filter(is_sound).map(|marker| Self {
            through: marker.through,
            until_ns: marker.until_ns,
            shift: marker.shift,
        });
        part.unwrap_or_default()
    }

    /// Its last sequence, once that cannot change.
    pub fn final_sequence(&self) -> Option<u64> {
        self.until_ns.map(|_| self.through)
    }

    pub fn reaches(&self, position: u64) -> bool {
        (1..=self.through).contains(&position)
    }

    /// Where the stream has the message that is known by `sequence`.
    pub fn position_of(&self, sequence: u64) -> u64 {
        let shifted = sequence.checked_add(self.shift);
        shifted.filter(|it| self.reaches(*it)).unwrap_or(sequence)
    }

    /// Makes a restored message its original. False for a filler, which is no message at all.
    pub fn unwrap(&self, record: &mut Record) -> bool {
        let origin = &record.origin;
        // The time tells apart a later stream that was made from a copy of these settings.
        let is_within = self.reaches(origin.position())
            && self.until_ns.is_none_or(|end| origin.timestamp_ns <= end);
        if is_within && headers::is_filler(record) {
            return false;
        } else if is_within {
            headers::unwrap(record);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use nats_sink_model::record::Headers;

    use super::*;

    fn restored(original: &Record, position: u64, time_ns: i64) -> Record {
        let (subject, map) = headers::wrap(original, false);
        let lines = map
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
        let mut record = Record::sample(position, &subject, "x");
        record.headers = Headers::from_iter(lines);
        record.origin.timestamp_ns = time_ns;
        record
    }

    const PART: RestoredPart = RestoredPart {
        through: 20,
        until_ns: Some(500),
        shift: 10,
    };

    #[test]
    fn odd_subjects_and_headers_come_back_as_they_were() {
        for subject in ["a.b", "a.*.>", "a..b", "a b.50%"] {
            let mut original = Record::sample(3, subject, "x");
            original.origin.timestamp_ns += 7;
            original.headers = Headers::from_iter([
                ("A a%20", "1"),
                ("Nats-Rollup", "all"),
                ("Nats-Sinks-Restored-Sequence", "1"),
                ("Nats-Sinks-Restored-Header-X", "2"),
                ("Tag", "b"),
                ("Tag", "a"),
            ]);
            let mut record = restored(&original, 13, 400);
            assert_eq!(record.headers.get("Nats-Rollup"), None);
            assert!(PART.unwrap(&mut record));
            assert_eq!(record.subject, subject);
            assert!(record.headers.lines().eq(original.headers.lines()));
            let origin = &record.origin;
            assert_eq!((origin.stream_sequence, origin.position()), (3, 13));
            assert_eq!(origin.timestamp_ns, original.origin.timestamp_ns);
        }
    }

    #[test]
    fn nothing_is_believed_past_the_last_sequence_or_time() {
        for (position, time_ns) in [(21, 400), (13, 501)] {
            let mut record = restored(&Record::sample(3, "a", "x"), position, time_ns);
            assert!(PART.unwrap(&mut record));
            assert_eq!(record.origin.stream_sequence, position);
        }
        assert_eq!([3, 10, 21].map(|it| PART.position_of(it)), [13, 20, 21]);
    }
}

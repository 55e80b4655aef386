//! What `verify` reports.

use std::fmt;

use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::{choice, json_object};

choice! {
    pub enum Kind {
        Added = "added",
        Altered = "altered",
        BrokenLink = "broken_link",
        Damaged = "damaged",
        Foreign = "foreign",
        Ledger = "ledger",
        Missing = "missing",
        Removed = "removed",
        Stale = "stale",
        Swapped = "swapped",
    }
}

/// It prints as one line, whatever the record holds.
#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: String,
    pub sink: Option<String>,
    pub stream: Option<String>,
    pub sequence: Option<u64>,
    pub place: Option<String>,
    pub problem: String,
}

impl Finding {
    pub(super) fn new(kind: Kind, problem: impl fmt::Display) -> Self {
        Self {
            kind: kind.as_str().into(),
            sink: None,
            stream: None,
            sequence: None,
            place: None,
            problem: problem.to_string(),
        }
    }

    pub(super) fn about(mut self, stream: &str, sequence: u64) -> Self {
        (self.stream, self.sequence) = (Some(stream.into()), Some(sequence));
        self
    }

    pub(super) fn within(mut self, sink: &str) -> Self {
        self.sink = Some(sink.into());
        self
    }

    pub(super) fn at(mut self, place: &str) -> Self {
        self.place = Some(place.into());
        self
    }

    pub fn to_json(&self) -> Json {
        json_object! {
            "kind": self.kind.as_str(),
            "sink": self.sink.as_deref(),
            "stream": self.stream.as_deref(),
            "sequence": self.sequence,
            "place": self.place.as_deref(),
            "problem": self.problem.as_str(),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.stream.as_ref().zip(self.sequence);
        let parts = [
            message.map(|(stream, sequence)| format!("{stream}:{sequence}")),
            self.sink.as_ref().map(|sink| format!("sink {sink}")),
            self.place.clone(),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        let (kind, whereabouts, problem) = (&self.kind, parts.join(", "), &self.problem);
        Reason::new(format_args!("{kind}: {whereabouts}: {problem}")).fmt(formatter)
    }
}

macro_rules! counts {
    ($($variant:ident, $key:literal, $words:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Count { $($variant,)* }

        impl Count {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its key in JSON, and its name for people.
            pub fn names(self) -> (&'static str, &'static str) {
                match self { $(Self::$variant => ($key, $words),)* }
            }
        }
    };
}

counts! {
    Records, "records", "Records read";
    Verified, "verified", "Records that match their hashes";
    PartlyVerified, "partly_verified", "Records that match, but whose payload or metadata is not both hashed and stored";
    WithoutCustody, "without_custody", "Records without custody data, whose hashes are NOT verified";
    Links, "links", "Previous-hash links that hold";
    LedgerEntries, "ledger_entries", "Ledger entries whose signatures hold";
    Signed, "signed", "Records that the ledger vouches for";
    SignedAsDuplicate, "signed_as_duplicate", "Records that it vouches for by the content of another delivery";
    LedgerUnjudged, "ledger_unjudged", "Messages in the ledger with no record, which may be replaced or forwarded";
    StreamMessages, "stream_messages", "Delivered messages read from the stream";
    Matched, "matched", "Records that equal their message";
    MatchedSealed, "matched_sealed", "Encrypted records that decrypt to their message, or state its digest";
    MatchedBySize, "matched_by_size", "Encrypted records whose payloads are NOT compared but for their size, for want of the key";
    MatchedWithoutBody, "matched_without_body", "Records that equal their message, but keep no payload to compare";
    Corrected, "corrected", "Records that were corrected in a redrive, and state the original's digest";
    CorrectedUnjudged, "corrected_unjudged", "Records that say they were corrected in a redrive, which a mask leaves NOT compared";
    MatchedAsPublished, "matched_as_published", "Records that equal their message as published, which this config would not store so";
    MatchedRows, "matched_rows", "Messages whose rows in a table are as they give them";
    Recorded, "recorded", "Messages that a table without a key has recorded, whose rows are NOT compared";
    WithoutRows, "without_rows", "Messages that give a table no row";
    Shared, "shared", "Messages that share their key with a stored one";
    DeadLettered, "dead_lettered", "Messages that are dead letters";
    Ignored, "ignored", "Messages that no route requires";
    Filtered, "filtered", "Messages that the config filters";
    Unacknowledged, "unacknowledged", "Messages that may not be acknowledged yet";
    CopiesMissed, "optional_copies_missed", "Optional copies that are absent";
    StreamUnjudged, "stream_unjudged", "Messages with no record, which may be replaced or forwarded";
    NotRetained, "not_retained", "Records whose messages the stream no longer holds";
    OfOtherStreams, "of_other_streams", "Records of other streams, which are not compared";
}

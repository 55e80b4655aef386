//! The standard `metadata` document.
//!
//! nats-sinks must be able to recompute its hash, so new keys go elsewhere in a stored record.

use super::{Record, Timestamp};
use crate::json::{JsonWriter, WriteJson};

const SIZE_HEADER: &str = "Nats-Msg-Size";
const CREATED_HEADER: &str = "Nats-Time-Stamp";

/// Stored under these spellings, however they were sent.
const RESERVED_HEADERS: [&str; 26] = [
    "Accept-Encoding",
    "Nats-Expected-Last-Msg-Id",
    "Nats-Expected-Last-Sequence",
    "Nats-Expected-Last-Subject-Sequence",
    "Nats-Expected-Last-Subject-Sequence-Subject",
    "Nats-Expected-Stream",
    "Nats-Last-Sequence",
    "Nats-Msg-Id",
    "Nats-Num-Pending",
    "Nats-Rollup",
    "Nats-Schedule",
    "Nats-Schedule-TTL",
    "Nats-Schedule-Target",
    "Nats-Schedule-Time-Zone",
    "Nats-Sequence",
    "Nats-Stream",
    "Nats-Stream-Source",
    "Nats-Subject",
    "Nats-TTL",
    "Nats-Time-Stamp",
    "Nats-Trace-Dest",
    "Nats-Trace-Hop",
    "Nats-Trace-Only",
    "Nats-Trace-Origin-Account",
    "Nats-UpTo-Sequence",
    "traceparent",
];

/// Whether the body was delivered, or left out by a headers-only consumer.
#[derive(Clone, Copy, Debug)]
pub struct PayloadPresence<'a> {
    size_header: Option<&'a str>,
    declared_size_bytes: Option<u64>,
    sent_size_bytes: usize,
    delivered_size_bytes: usize,
}

impl PayloadPresence<'_> {
    pub fn is_omitted(&self) -> bool {
        self.sent_size_bytes == 0 && self.declared_size_bytes.is_some()
    }

    /// It is omitted, and was not empty anyway.
    pub fn hides_a_body(&self) -> bool {
        self.is_omitted() && self.declared_size_bytes != Some(0)
    }

    pub fn omitted_reason(&self) -> Option<&'static str> {
        self.is_omitted().then_some("headers_only")
    }
}

impl WriteJson for PayloadPresence<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        let malformed = self.size_header.is_some() && self.declared_size_bytes.is_none();
        let original = self
            .declared_size_bytes
            .unwrap_or(self.sent_size_bytes as u64);
        writer.object(|block| {
            block.field("delivered_size_bytes", self.delivered_size_bytes);
            block.field("nats_msg_size_header", self.size_header);
            block.field("nats_msg_size_header_malformed", malformed);
            block.field("omitted", self.is_omitted());
            block.field("omitted_reason", self.omitted_reason());
            block.field("original_size_bytes", original);
            block.field("present", !self.is_omitted());
        });
    }
}

/// When the event happened: by the publisher's header if that parses, else by the server.
#[derive(Clone, Copy, Debug)]
pub struct Created {
    pub at: Timestamp,
    pub source: &'static str,
    pub header_is_malformed: bool,
}

impl Record {
    pub fn payload_presence(&self) -> PayloadPresence<'_> {
        let size_header = self.headers.get(SIZE_HEADER);
        PayloadPresence {
            size_header,
            declared_size_bytes: size_header.and_then(|text| text.parse().ok()),
            sent_size_bytes: self.sent_size_bytes(),
            delivered_size_bytes: self.payload().len(),
        }
    }

    pub fn created(&self) -> Created {
        let header = self.headers.get(CREATED_HEADER);
        let stated = header.and_then(Timestamp::parse);
        let (at, source) = match stated {
            Some(at) => (at, "nats_time_stamp"),
            None => (self.origin.timestamp(), "jetstream_timestamp"),
        };
        Created {
            at,
            source,
            header_is_malformed: header.is_some() && stated.is_none(),
        }
    }

    pub fn metadata(&self, stored_at: Timestamp) -> MetadataDocument<'_> {
        MetadataDocument {
            record: self,
            stored_at: Some(stored_at),
            with_custody: false,
            with_delivery: true,
        }
    }

    /// The form under the custody hash, which leaves out when the record was stored.
    pub fn stable_metadata(&self) -> MetadataDocument<'_> {
        self.metadata(self.received_at).without_stored_at()
    }

    /// The form that is the same on every delivery, to any consumer: what is not, is null.
    pub fn constant_metadata(&self) -> MetadataDocument<'_> {
        MetadataDocument {
            with_delivery: false,
            ..self.metadata(self.received_at)
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MetadataDocument<'a> {
    record: &'a Record,
    stored_at: Option<Timestamp>,
    with_custody: bool,
    with_delivery: bool,
}

impl MetadataDocument<'_> {
    /// For destinations that keep the custody block inside the metadata.
    #[must_use]
    pub fn with_custody(self) -> Self {
        Self {
            with_custody: true,
            ..self
        }
    }

    pub(super) fn without_stored_at(self) -> Self {
        Self {
            stored_at: None,
            ..self
        }
    }

    fn of_delivery<T>(&self, value: T) -> Option<T> {
        self.with_delivery.then_some(value)
    }

    fn write_freshness(&self, block: &mut JsonWriter<'_>, created: Created) {
        let received_at = self.record.received_at;
        let stored_at = self.stored_at.unwrap_or(received_at);
        block.field(
            "event_age_at_receive_seconds",
            self.of_delivery(received_at.seconds_since(created.at)),
        );
        block.field(
            "event_age_at_store_seconds",
            self.of_delivery(stored_at.seconds_since(created.at)),
        );
        block.field(
            "message_created_at_header_malformed",
            created.header_is_malformed,
        );
        block.field("message_created_at_missing", false);
        block.field("message_created_at_source", created.source);
        block.field(
            "source_clock_skew_seconds",
            self.of_delivery(created.at.seconds_since(received_at)),
        );
    }

    fn write_jetstream(&self, block: &mut JsonWriter<'_>) {
        let origin = &self.record.origin;
        block.field("consumer", self.of_delivery(&origin.consumer));
        block.field(
            "consumer_sequence",
            self.of_delivery(origin.consumer_sequence),
        );
        block.field("domain", self.of_delivery(&origin.domain));
        block.field("pending", self.of_delivery(origin.pending));
        block.field("redelivered", self.of_delivery(origin.is_redelivery()));
        block.field("stream", &origin.stream);
        block.field("stream_sequence", origin.stream_sequence);
        block.field("timestamp", origin.timestamp());
        block.field("timestamp_epoch_ns", origin.timestamp().epoch_nanos());
    }

    fn write_reserved_headers(&self, block: &mut JsonWriter<'_>) {
        let headers = self.record.headers.iter();
        let mut reserved: Vec<_> = headers
            .filter_map(|(name, value)| Some((reserved_name(name)?, value)))
            .collect();
        // Of names that differ only in case, one is listed.
        reserved.sort_by(|a, b| lower_case(a.0).cmp(lower_case(b.0)));
        reserved.dedup_by(|later, first| later.0.eq_ignore_ascii_case(first.0));
        reserved.sort_unstable();
        block.key("reserved_headers").object(|object| {
            reserved
                .iter()
                .for_each(|(name, value)| object.field(name, value));
        });
        block
            .key("reserved_headers_present")
            .array(reserved.iter().map(|(name, _)| name));
    }

    fn write_timestamps(&self, block: &mut JsonWriter<'_>, created: Created) {
        let record = self.record;
        block.field(
            "jetstream_timestamp_epoch_ns",
            record.origin.timestamp().epoch_nanos(),
        );
        block.field("message_created_at_epoch_ns", created.at.epoch_nanos());
        block.field(
            "message_created_at_header_malformed",
            created.header_is_malformed,
        );
        block.field("message_created_at_source", created.source);
        block.field("nats_time_stamp", record.headers.get(CREATED_HEADER));
        block.field("received_at", self.of_delivery(record.received_at));
        block.field(
            "received_at_epoch_ns",
            self.of_delivery(record.received_at.epoch_nanos()),
        );
        if let Some(stored_at) = self.stored_at {
            block.field("stored_at", self.of_delivery(stored_at));
            block.field(
                "stored_at_epoch_ns",
                self.of_delivery(stored_at.epoch_nanos()),
            );
        }
    }
}

fn lower_case(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().map(|byte| byte.to_ascii_lowercase())
}

fn reserved_name(sent: &str) -> Option<&str> {
    let known = RESERVED_HEADERS
        .into_iter()
        .find(|name| name.eq_ignore_ascii_case(sent));
    let has_prefix = sent
        .get(..5)
        .is_some_and(|start| start.eq_ignore_ascii_case("nats-"));
    known.or(has_prefix.then_some(sent))
}

impl WriteJson for MetadataDocument<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        let record = self.record;
        let created = record.created();
        writer.object(|document| {
            if self.with_custody {
                document.field("custody", &record.custody);
            }
            document
                .key("freshness")
                .object(|block| self.write_freshness(block, created));
            document.field("headers", &record.headers);
            document
                .key("jetstream")
                .object(|block| self.write_jetstream(block));
            document.field("message_id", record.message_id());
            document.key("message_metadata").object(|block| {
                block.field("classification", &record.classification);
                block.field("labels", &*record.labels);
                block.field("priority", &record.priority);
            });
            document.field("metadata_version", 1);
            document.field("mission_metadata", &record.mission_metadata);
            document
                .key("nats")
                .object(|block| self.write_reserved_headers(block));
            document.field("payload", record.payload_presence());
            document.field("reply", self.of_delivery(&record.reply));
            document.field("security_labels", &record.security_labels);
            document.field("subject", &record.subject);
            document
                .key("timestamps")
                .object(|block| self.write_timestamps(block, created));
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::{Json, Style};

    fn document(body: &'static str, headers: &[(&str, &str)]) -> Json {
        let mut record = Record::sample(1, "a", body);
        record.headers = headers.iter().copied().collect();
        let text = record
            .metadata(record.received_at)
            .to_json(Style::CANONICAL);
        let document = Json::parse(text.as_bytes()).unwrap();
        assert_eq!(
            document.to_json(Style::CANONICAL),
            text,
            "keys are out of order"
        );
        document
    }

    fn member(document: &Json, path: &[&str]) -> String {
        document.at(path).unwrap().to_string()
    }

    #[test]
    fn reserved_headers_are_respelt_and_others_with_the_prefix_are_kept() {
        let sent = [
            ("Traceparent", "t"),
            ("nats-subject", "s"),
            ("NATS-Other", "o"),
            ("X", "x"),
        ];
        assert_eq!(
            member(&document("1", &sent), &["nats", "reserved_headers"]),
            r#"{"NATS-Other":"o","Nats-Subject":"s","traceparent":"t"}"#
        );
    }

    #[test]
    fn only_an_empty_body_with_a_valid_size_counts_as_omitted() {
        let omitted = |body, size| {
            let document = document(body, &[(SIZE_HEADER, size)]);
            member(&document, &["payload", "omitted"])
                .parse::<bool>()
                .unwrap()
        };
        assert!(omitted("", "5") && !omitted("x", "5") && !omitted("", "-1"));
    }

    #[test]
    fn a_time_header_that_does_not_parse_falls_back_to_the_server() {
        let created = |stamp| {
            let document = document("1", &[(CREATED_HEADER, stamp)]);
            member(&document, &["timestamps", "message_created_at_epoch_ns"])
        };
        assert_eq!(created("9999-12-31T23:59:59Z"), "253402300799000000000");
        assert_eq!(created("yesterday"), "1767225600001000000");
    }
}

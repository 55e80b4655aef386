//! Writes a document.

use nats_sink_model::json::{JsonWriter, Style, WriteJson};
use nats_sink_model::record::{Record, StoredPayload, Timestamp};

/// Enough for all but the payload of most records.
pub const USUAL_OVERHEAD_BYTES: usize = 2560;

/// What sets one sink's document apart. Each flag keeps the member of its name.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub schema: &'static str,
    pub label_separator: &'static str,
    pub metadata: Metadata,
    pub payload: bool,
    pub mission_metadata: bool,
    pub security_labels: bool,
    pub custody: bool,
    /// Without it, all that differs between deliveries of one message is null.
    pub delivery: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metadata {
    Whole,
    WithCustody,
    /// Only the part without which a clash would pass for a duplicate.
    Identity,
    Omitted,
}

/// A member that only one sink has.
pub type Extra<'a> = (&'static str, &'a dyn WriteJson);

impl Layout {
    pub const fn whole(schema: &'static str) -> Self {
        Self {
            schema,
            label_separator: ";",
            metadata: Metadata::Whole,
            payload: true,
            mission_metadata: true,
            security_labels: true,
            custody: true,
            delivery: true,
        }
    }

    /// `extras` must be in key order.
    pub fn encode(
        &self,
        record: &Record,
        payload: StoredPayload<'_>,
        extras: &[Extra<'_>],
        style: Style,
    ) -> String {
        self.encode_at(Timestamp::now(), record, payload, extras, style)
    }

    /// For a sink that also stores the time of the write elsewhere.
    pub fn encode_at(
        &self,
        stored_at: Timestamp,
        record: &Record,
        payload: StoredPayload<'_>,
        extras: &[Extra<'_>],
        style: Style,
    ) -> String {
        let mut text = String::with_capacity(USUAL_OVERHEAD_BYTES + record.payload().len());
        JsonWriter::new(&mut text, style).object(|writer| {
            let mut members = Members { writer, extras };
            self.write(&mut members, record, payload, stored_at);
            for (key, value) in members.extras {
                members.writer.field(key, value);
            }
        });
        text
    }

    fn write(
        &self,
        members: &mut Members<'_, '_>,
        record: &Record,
        payload: StoredPayload<'_>,
        stored_at: Timestamp,
    ) {
        let origin = &record.origin;
        members.add("classification", &record.classification);
        let delivery = self.delivery.then_some(origin);
        members.add("consumer", delivery.map(|it| &it.consumer));
        members.add("consumer_sequence", delivery.map(|it| it.consumer_sequence));
        match (self.custody, self.delivery) {
            (true, true) => members.add("custody", &record.custody),
            (true, false) => members.add("custody", record.constant_custody()),
            (false, _) => {}
        }
        let has_identity = self.metadata == Metadata::Identity;
        members.add_if(has_identity, "identity", Identity(record));
        members.add("labels", joined_labels(record, self.label_separator));
        members.add("labels_list", &*record.labels);
        members.add("message_id", record.message_id());
        let metadata = match self.metadata {
            Metadata::Whole if !self.delivery => Some(record.constant_metadata()),
            Metadata::Whole => Some(record.metadata(stored_at)),
            Metadata::WithCustody => Some(record.metadata(stored_at).with_custody()),
            Metadata::Identity | Metadata::Omitted => None,
        };
        members.add_if(metadata.is_some(), "metadata", metadata);
        let mission = &record.mission_metadata;
        members.add_if(self.mission_metadata, "mission_metadata", mission);
        let original = record.stored_original();
        members.add_if(original.is_some(), "original", original);
        members.add_if(self.payload, "payload", payload);
        members.add("payload_info", payload.info());
        members.add("priority", &record.priority);
        // Whoever turns the metadata off expects no headers in the document.
        if let Some(repeated) = metadata.and_then(|_| record.headers.repeated()) {
            members.add("repeated_headers", repeated);
        }
        members.add("schema", self.schema);
        members.add("schema_version", 1);
        let security = &record.security_labels;
        members.add_if(self.security_labels, "security_labels", security);
        members.add("stream", &origin.stream);
        members.add("stream_sequence", origin.stream_sequence);
        members.add("subject", &record.subject);
    }
}

/// `None` if there are no labels.
pub fn joined_labels(record: &Record, separator: &str) -> Option<String> {
    (!record.labels.is_empty()).then(|| record.labels.join(separator))
}

/// Puts each extra member in its place among the others.
struct Members<'a, 'text> {
    writer: &'a mut JsonWriter<'text>,
    extras: &'a [Extra<'a>],
}

impl Members<'_, '_> {
    // Inlined, so that the compiler does the search for escapes in each constant key.
    #[inline(always)]
    fn add(&mut self, key: &str, value: impl WriteJson) {
        while let [(earlier, extra), rest @ ..] = self.extras
            && *earlier < key
        {
            self.writer.field(earlier, extra);
            self.extras = rest;
        }
        self.writer.field(key, value);
    }

    #[inline(always)]
    fn add_if(&mut self, is_wanted: bool, key: &str, value: impl WriteJson) {
        if is_wanted {
            self.add(key, value);
        }
    }
}

/// The `storage` member: the rules under which a record was stored.
pub struct Storage<'a> {
    pub duplicate_policy: &'a str,
    pub key_strategy: &'a str,
    pub mode: &'a str,
    /// The bytes that the sink was given can be had back from the document. `None` where the
    /// payload is not a member of it.
    pub payload_exact: Option<bool>,
}

impl<'a> Storage<'a> {
    /// For a sink that has no choice of key.
    pub const fn by_sequence(mode: &'a str, duplicate_policy: &'a str) -> Self {
        Self {
            duplicate_policy,
            key_strategy: "stream_sequence",
            mode,
            payload_exact: None,
        }
    }
}

impl WriteJson for Storage<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.object(|storage| {
            storage.field("duplicate_policy", self.duplicate_policy);
            storage.field("key_strategy", self.key_strategy);
            storage.field("mode", self.mode);
            if let Some(is_exact) = self.payload_exact {
                storage.field("payload_exact", is_exact);
            }
        });
    }
}

/// True if JSON goes into a document of one line with none of its white space dropped.
pub fn fits_a_line(json: &[u8]) -> bool {
    memchr::memchr2(b'\n', b'\r', json).is_none() && json.trim_ascii().len() == json.len()
}

struct Identity<'a>(&'a Record);

impl WriteJson for Identity<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        let time = self.0.origin.timestamp();
        writer.object(|identity| {
            identity.field("payload_omitted", self.0.payload_presence().is_omitted());
            identity.field("timestamp_epoch_ns", time.epoch_nanos());
        });
    }
}

//! Bounds on the size of each part of a record.

use nats_sink_model::config::{Int, Reader};
use nats_sink_model::json::{JsonWriter, Style, WriteJson};
use nats_sink_model::record::{ErrorType, Record, Rejection};
use nats_sink_model::section;

const STAGE: &str = "size_policy";

type Size = Int<0, { 1 << 30 }>;
type Count = Int<0, 1_000_000>;
type NameSize = Int<1, 65_536>;

section! {
    /// Refuses records that are too large. Sizes are in bytes of UTF-8, taken after encryption.
    pub struct SizePolicyConfig {
        /// When off, none of these bounds applies.
        enabled: bool = false,
        /// The largest payload, or encryption envelope.
        max_payload_bytes: Size = 16 << 20,
        /// The most header names.
        max_header_count: Count = 128,
        /// The longest header name.
        max_header_name_bytes: NameSize = 256,
        /// The longest header value.
        max_header_value_bytes: Size = 8192,
        /// All header names and values together, repeats included.
        max_headers_bytes: Size = 65_536,
        /// The most labels.
        max_label_count: Count = 64,
        /// The longest label.
        max_label_bytes: NameSize = 128,
        /// All labels together.
        max_labels_bytes: Size = 4096,
        /// The mission metadata, as compact JSON.
        max_mission_metadata_bytes: Size = 8192,
        /// The record's `metadata` document, as compact JSON.
        max_standard_metadata_bytes: Size = 262_144,
        /// The payload, the original that is kept of a decoded one, and the `metadata` document together.
        max_normalized_record_bytes: Size = 20 << 20,
        /// The most messages in a batch. Batches are kept this small; no message is refused for it.
        max_batch_messages: Int<1, 1_000_000> = 10_000,
    }
    check = SizePolicyConfig::check
}

/// The name of a field, and its value.
macro_rules! bound {
    ($config:ident.$field:ident) => {
        (stringify!($field), $config.$field.usize())
    };
}

impl SizePolicyConfig {
    fn check(&mut self, reader: &mut Reader) {
        let record = bound!(self.max_normalized_record_bytes);
        let headers = bound!(self.max_headers_bytes);
        for ((whole, whole_bytes), (part, part_bytes)) in [
            (record, bound!(self.max_payload_bytes)),
            (headers, bound!(self.max_header_name_bytes)),
            (headers, bound!(self.max_header_value_bytes)),
            (bound!(self.max_labels_bytes), bound!(self.max_label_bytes)),
        ] {
            if whole_bytes < part_bytes {
                let rule = format!("must be at least {part}, which is {part_bytes}");
                reader.fault(whole, rule);
            }
        }
    }

    /// `scratch` is a buffer that the records of a batch share.
    pub(super) fn admit(&self, record: &Record, scratch: &mut String) -> Result<(), Rejection> {
        let (headers, labels) = (&record.headers, &record.labels);
        let names = headers.lines().map(|(name, _)| name.len());
        let values = headers.lines().map(|(_, value)| value.len());
        let label_sizes = || labels.iter().map(String::len);
        let payload = record.payload().len();
        let original = record.original().map_or(0, |it| it.len());
        let mission = record.mission_metadata.as_ref();
        let mission = mission.map_or(0, |object| json_bytes(object, scratch));
        let metadata = json_bytes(&record.metadata(record.received_at), scratch);
        let measures = [
            (bound!(self.max_payload_bytes), payload),
            (bound!(self.max_header_count), headers.iter().count()),
            (bound!(self.max_header_name_bytes), names.max().unwrap_or(0)),
            (
                bound!(self.max_header_value_bytes),
                values.max().unwrap_or(0),
            ),
            (bound!(self.max_headers_bytes), headers.size_bytes()),
            (bound!(self.max_label_count), labels.len()),
            (
                bound!(self.max_label_bytes),
                label_sizes().max().unwrap_or(0),
            ),
            (bound!(self.max_labels_bytes), label_sizes().sum()),
            (bound!(self.max_mission_metadata_bytes), mission),
            (bound!(self.max_standard_metadata_bytes), metadata),
            (
                bound!(self.max_normalized_record_bytes),
                payload + original + metadata,
            ),
        ];
        let faults: Vec<_> = measures
            .into_iter()
            .filter(|((_, limit), found)| found > limit)
            .map(|((name, limit), found)| format!("{found} is over {name} ({limit})"))
            .collect();
        if faults.is_empty() {
            return Ok(());
        }
        let reason = format!("{STAGE} refused the message: {}", faults.join("; "));
        Err(Rejection::new(ErrorType::SizePolicyViolation, reason).at_stage(STAGE))
    }
}

fn json_bytes(value: &impl WriteJson, scratch: &mut String) -> usize {
    scratch.clear();
    value.write_json(&mut JsonWriter::new(scratch, Style::CANONICAL));
    scratch.len()
}

//! The settings of the `foundry` sink.

use nats_sink_model::config::setting::{First, Shape, require_distinct};
use nats_sink_model::config::{Int, NULL, Reader};
use nats_sink_model::{choice, text};
use nats_sink_net::endpoint::Endpoint;
use nats_sink_storage::keyed::KeyStrategy;

use crate::palantir::palantir_section;

palantir_section! {
    /// Pushes records into a Palantir Foundry stream.
    pub struct FoundryConfig {
        /// Selects this sink.
        r#type: String = "foundry",
        /// What is written to.
        target: FoundryTarget = "stream",
        /// The stream's `https` push URL, or the public API's URL that ends in `/publishRecords`.
        stream_push_url: Endpoint,
        /// The most records in one request.
        batch_size: Int<1, 1000> = 100,
        /// The most bytes of JSON in one record.
        max_record_bytes: Int<1024, 10_485_760> = 262_144,
        /// What a record's key stands for.
        record_key_strategy: KeyStrategy = "idempotency_key",
        /// The key under which each record's fields are sent to a push URL.
        record_wrapper: RecordWrapper = "value",
        /// The field for the record's key.
        record_key_field: FieldName = "nats_sinks_record_key",
        /// The field for the subject.
        subject_field: FieldName = "subject",
        /// The field for the payload.
        payload_field: FieldName = "payload",
        /// The field for the payload's format, size and digest.
        payload_info_field: FieldName = "payload_info",
        /// The field for the bytes as published, which only a decoded message has.
        original_field: FieldName = "original_payload",
        /// The field for the metadata document.
        metadata_field: FieldName = "metadata",
        /// The field for the priority.
        priority_field: FieldName = "priority",
        /// The field for the classification.
        classification_field: FieldName = "classification",
        /// The field for the labels, joined by commas.
        labels_field: FieldName = "labels",
        /// The field for the labels, as a list.
        labels_list_field: FieldName = "labels_list",
        /// The field for the mission metadata.
        mission_metadata_field: FieldName = "mission_metadata",
        /// The field for the security labels.
        security_labels_field: FieldName = "security_labels",
        /// The field for the custody record.
        custody_field: FieldName = "custody",
    }
    check = FoundryConfig::check,
    url = stream_push_url,
    item_limit = max_record_bytes
}

impl FoundryConfig {
    fn check(&self, reader: &mut Reader) {
        let fields = [
            ("record_key_field", &self.record_key_field),
            ("subject_field", &self.subject_field),
            ("payload_field", &self.payload_field),
            ("payload_info_field", &self.payload_info_field),
            ("original_field", &self.original_field),
            ("metadata_field", &self.metadata_field),
            ("priority_field", &self.priority_field),
            ("classification_field", &self.classification_field),
            ("labels_field", &self.labels_field),
            ("labels_list_field", &self.labels_list_field),
            ("mission_metadata_field", &self.mission_metadata_field),
            ("security_labels_field", &self.security_labels_field),
            ("custody_field", &self.custody_field),
        ];
        require_distinct(fields, reader);
    }
}

choice! {
    pub enum FoundryTarget { Stream = "stream" }
}

choice! {
    pub enum RecordWrapper { Value = "value" }
}

text! {
    pub struct FieldName = |text| Shape::new(First::LetterOrUnderscore, "_", 128).check(text)
}

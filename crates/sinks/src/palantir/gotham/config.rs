//! The settings of the `gotham` sink.

use nats_sink_model::config::setting::{First, Letters, Set, Shape, plain, require_distinct};
use nats_sink_model::config::{EMPTY_LIST, Int, NULL, Reader};
use nats_sink_model::{choice, text};
use nats_sink_net::endpoint::Endpoint;
use nats_sink_storage::keyed::KeyStrategy;

use crate::palantir::palantir_section;

const DEFAULT_TITLE_PREFIX: &str = "nats-sinks event ";

palantir_section! {
    /// Creates an object in Palantir Gotham for each record.
    pub struct GothamConfig {
        /// Selects this sink.
        r#type: String = "gotham",
        /// What is created.
        target: GothamTarget = "object",
        /// Gotham's `https` URL, with no path.
        gotham_base_url: Endpoint,
        /// The objects' type, such as `com.example.object.event`.
        object_type: TypeName,
        /// The property for the object's external id.
        external_id_property_type: TypeName,
        /// The property for the subject.
        subject_property_type: TypeName,
        /// The property for the payload.
        payload_property_type: TypeName,
        /// The property, if any, for the payload's format, size and digest.
        payload_info_property_type: Option<TypeName> = NULL,
        /// The property, if any, for the bytes as published of a decoded message.
        original_property_type: Option<TypeName> = NULL,
        /// The property, if any, for the metadata document.
        metadata_property_type: Option<TypeName> = NULL,
        /// The property, if any, for the priority.
        priority_property_type: Option<TypeName> = NULL,
        /// The property, if any, for the classification.
        classification_property_type: Option<TypeName> = NULL,
        /// The property, if any, for the labels, joined by commas.
        labels_property_type: Option<TypeName> = NULL,
        /// The property, if any, for the labels, as a list.
        labels_list_property_type: Option<TypeName> = NULL,
        /// The property, if any, for the mission metadata.
        mission_metadata_property_type: Option<TypeName> = NULL,
        /// The property, if any, for the security labels.
        security_labels_property_type: Option<TypeName> = NULL,
        /// The property, if any, for the custody record.
        custody_property_type: Option<TypeName> = NULL,
        /// The security markings of every object.
        security_portion_markings: Set<Marking> = EMPTY_LIST,
        /// How strictly Gotham checks an object against its ontology.
        validation_mode: ValidationMode = "STRICT",
        /// The most objects in one batch.
        batch_size: Int<1, 250> = 25,
        /// The most bytes of JSON in one object.
        max_object_bytes: Int<1024, 10_485_760> = 262_144,
        /// What the external id stands for.
        external_id_strategy: KeyStrategy = "idempotency_key",
        /// The start of each object's title.
        object_title_prefix: TitlePrefix = DEFAULT_TITLE_PREFIX,
        /// The longest title, in characters.
        max_title_length: Int<32, 1024> = 240,
        /// Takes the status 409 to mean that the object is stored already.
        treat_conflict_as_duplicate: bool = false,
    }
    check = GothamConfig::check,
    url = gotham_base_url,
    item_limit = max_object_bytes
}

impl GothamConfig {
    fn check(&self, reader: &mut Reader) {
        let is_base = !self.gotham_base_url.has_path();
        reader.require(is_base, "gotham_base_url", "must have no path");
        let required = [
            ("external_id_property_type", &self.external_id_property_type),
            ("subject_property_type", &self.subject_property_type),
            ("payload_property_type", &self.payload_property_type),
        ];
        let optional = [
            (
                "payload_info_property_type",
                &self.payload_info_property_type,
            ),
            ("original_property_type", &self.original_property_type),
            ("metadata_property_type", &self.metadata_property_type),
            ("priority_property_type", &self.priority_property_type),
            (
                "classification_property_type",
                &self.classification_property_type,
            ),
            ("labels_property_type", &self.labels_property_type),
            ("labels_list_property_type", &self.labels_list_property_type),
            (
                "mission_metadata_property_type",
                &self.mission_metadata_property_type,
            ),
            (
                "security_labels_property_type",
                &self.security_labels_property_type,
            ),
            ("custody_property_type", &self.custody_property_type),
        ];
        let given = optional.map(|(field, name)| Some((field, name.as_ref()?)));
        require_distinct(
            required.into_iter().chain(given.into_iter().flatten()),
            reader,
        );
    }
}

choice! {
    pub enum GothamTarget { Object = "object" }
}

choice! {
    pub enum ValidationMode { Strict = "STRICT", Lenient = "LENIENT" }
}

text! {
    /// The name of a type of object or property in Gotham's API.
    pub struct TypeName = |text| {
        const PART: Shape = Shape::new(First::Letter, "_-", usize::MAX);
        if text.contains('.') && text.split('.').all(|part| PART.fits(part)) {
            Ok(text.to_owned())
        } else {
            Err(format!("must be two or more names joined by dots, each {PART}"))
        }
    }
}

text! {
    pub struct Marking = |text| Shape::new(First::Any, "._:-", 128).with(Letters::Upper).check(text)
}

text! {
    pub struct TitlePrefix = |text| match text {
        // It ends in a space, and must be as valid written out as left out.
        DEFAULT_TITLE_PREFIX => Ok(text.to_owned()),
        _ => plain(text, usize::MAX),
    }
}

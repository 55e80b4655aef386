//! One request for each object.

use nats_sink_model::json::{Json, JsonWriter, Style, WriteJson};
use nats_sink_model::record::{Reason, Record, Rejection, Sha256};
use nats_sink_model::sink::{Outcome, async_trait};
use nats_sink_storage::document::joined_labels;

use super::{GothamConfig, TypeName};
use crate::palantir::{Answer, Limits, PalantirSink, Product, Service, must_wait};

const RECORD_ERRORS: &[&str] = &["InvalidPropertyValue"];

pub(super) struct Gotham(GothamConfig);

pub(super) fn open(config: &GothamConfig) -> Result<PalantirSink<Gotham>, Reason> {
    let mut url = config.gotham_base_url.url("gotham_base_url")?.clone();
    url.set_path(&format!(
        "/api/gotham/v1/objects/types/{}",
        config.object_type
    ));
    Ok(PalantirSink {
        product: Gotham(config.clone()),
        service: Service::new("Gotham", &url, RECORD_ERRORS, config.service_settings())?,
        limits: Limits {
            items: config.batch_size.usize(),
            frame_bytes: 0,
            batch_bytes: config.max_batch_bytes.usize(),
            item_bytes: config.max_object_bytes.usize(),
            item_setting: "max_object_bytes",
        },
    })
}

struct Property<'a>(&'a TypeName, &'a dyn WriteJson);

impl<'a> Property<'a> {
    /// One that has no type in the config, or no value, is left out.
    fn optional(kind: &'a Option<TypeName>, value: Option<&'a impl WriteJson>) -> Option<Self> {
        Some(Self(kind.as_ref()?, value?))
    }
}

impl WriteJson for Property<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.object(|property| {
            property.field("propertyType", self.0.as_str());
            property.field("value", self.1);
        });
    }
}

impl Gotham {
    /// A title that is cut ends in a digest, so that it still differs from others.
    fn title(&self, id: &str) -> String {
        let title = format!("{}{id}", self.0.object_title_prefix);
        let longest = self.0.max_title_length.usize();
        if title.chars().count() <= longest {
            return title;
        }
        let end = format!("-{:.16}", Sha256::of(id.as_bytes()));
        title
            .chars()
            .take(longest - end.len())
            .chain(end.chars())
            .collect()
    }

    fn outcome(&self, answer: Answer) -> Outcome {
        let has_key = |body: &Json| {
            let key = body.get("primaryKey").and_then(Json::as_str);
            key.is_some_and(|key| !key.is_empty())
        };
        match answer {
            Answer::Accepted(Some(body)) if has_key(&body) => Outcome::Stored,
            Answer::Accepted(_) => Outcome::Retry("Gotham's answer has no primaryKey".into()),
            Answer::TooLarge(rejection) => Outcome::Rejected(rejection),
            Answer::Unexplained(rejection) => Outcome::Suspect(rejection),
            Answer::Conflict(_) if self.0.treat_conflict_as_duplicate => Outcome::Duplicate,
            Answer::Conflict(reason) => {
                let advice = "if that means stored, set treat_conflict_as_duplicate";
                Outcome::Retry(format!("{reason}; {advice}").into())
            }
            Answer::Failed(reason) => Outcome::Retry(reason),
        }
    }
}

#[async_trait]
impl Product for Gotham {
    fn encode(&self, record: &Record) -> Result<String, Rejection> {
        let config = &self.0;
        let payload = config.payload_mode.apply(record.payload())?;
        let id = config
            .external_id_strategy
            .sent_key(record, "external_id_strategy")?;
        let (info, labels) = (payload.info(), joined_labels(record, ","));
        let label_list = labels.as_ref().map(|_| &*record.labels);
        let metadata = config.include_metadata.then(|| record.constant_metadata());
        let mission = record
            .mission_metadata
            .as_ref()
            .filter(|_| config.include_mission_metadata);
        let security = record
            .security_labels
            .as_ref()
            .filter(|_| config.include_security_labels);
        let custody = config
            .include_custody
            .then(|| record.constant_custody())
            .flatten();
        let original = record.stored_original();
        let properties = [
            Some(Property(&config.external_id_property_type, &id)),
            Some(Property(&config.subject_property_type, &record.subject)),
            Some(Property(&config.payload_property_type, &payload)),
            Property::optional(&config.payload_info_property_type, Some(&info)),
            Property::optional(&config.original_property_type, original.as_ref()),
            Property::optional(&config.priority_property_type, record.priority.as_ref()),
            Property::optional(
                &config.classification_property_type,
                record.classification.as_ref(),
            ),
            Property::optional(&config.labels_property_type, labels.as_ref()),
            Property::optional(&config.labels_list_property_type, label_list.as_ref()),
            Property::optional(&config.metadata_property_type, metadata.as_ref()),
            Property::optional(&config.mission_metadata_property_type, mission),
            Property::optional(&config.security_labels_property_type, security),
            Property::optional(&config.custody_property_type, custody.as_ref()),
        ];
        let mut text = String::new();
        JsonWriter::new(&mut text, Style::CANONICAL).object(|object| {
            object.field("title", self.title(&id));
            object.key("properties").array(properties.iter().flatten());
            object.field("validationMode", config.validation_mode.as_str());
            let markings = &config.security_portion_markings;
            if !markings.is_empty() {
                object.key("security").object(|security| {
                    let names = markings.iter().map(|marking| marking.as_str());
                    security.key("portionMarkings").array(names);
                });
            }
        });
        Ok(text)
    }

    async fn send(&self, service: &Service, items: &[String]) -> Vec<Outcome> {
        let mut outcomes = Vec::with_capacity(items.len());
        for item in items {
            outcomes.push(self.outcome(service.post(item.clone().into()).await));
            if outcomes.last().is_some_and(must_wait) {
                break;
            }
        }
        outcomes
    }
}

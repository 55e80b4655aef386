//! Foundry's two forms of request, and the outcome for each record in one.

use nats_sink_model::json::{Json, JsonWriter, Style};
use nats_sink_model::record::{ErrorType, Reason, Record, Rejection, StoredPayload};
use nats_sink_model::sink::{Outcome, async_trait};
use nats_sink_storage::document::joined_labels;

use super::FoundryConfig;
use crate::palantir::{Answer, Limits, PalantirSink, Product, Service, must_wait};

const RECORD_ERRORS: &[&str] = &["RecordDoesNotMatchStreamSchema"];

pub(super) struct Foundry {
    config: FoundryConfig,
    /// The public API's form, and not that of a push URL.
    is_public: bool,
}

pub(super) fn open(config: &FoundryConfig) -> Result<PalantirSink<Foundry>, Reason> {
    let url = config.stream_push_url.url("stream_push_url")?;
    let product = Foundry {
        config: config.clone(),
        is_public: url.path().ends_with("/publishRecords"),
    };
    Ok(PalantirSink {
        service: Service::new("Foundry", url, RECORD_ERRORS, config.service_settings())?,
        limits: Limits {
            items: config.batch_size.usize(),
            frame_bytes: product.body(&[]).len(),
            batch_bytes: config.max_batch_bytes.usize(),
            item_bytes: config.max_record_bytes.usize(),
            item_setting: "max_record_bytes",
        },
        product,
    })
}

impl Foundry {
    fn body(&self, items: &[String]) -> String {
        if self.is_public {
            format!(r#"{{"records":[{}]}}"#, items.join(","))
        } else {
            format!("[{}]", items.join(","))
        }
    }

    fn write(
        &self,
        row: &mut JsonWriter<'_>,
        key: &str,
        record: &Record,
        payload: StoredPayload<'_>,
    ) {
        let config = &self.config;
        row.field(&config.record_key_field, key);
        row.field(&config.subject_field, &record.subject);
        row.field(&config.payload_field, payload);
        row.field(&config.payload_info_field, payload.info());
        if let Some(original) = record.stored_original() {
            row.field(&config.original_field, original);
        }
        row.field(&config.priority_field, &record.priority);
        row.field(&config.classification_field, &record.classification);
        row.field(&config.labels_field, joined_labels(record, ","));
        row.field(&config.labels_list_field, &*record.labels);
        if config.include_metadata {
            row.field(&config.metadata_field, record.constant_metadata());
        }
        if config.include_mission_metadata {
            row.field(&config.mission_metadata_field, &record.mission_metadata);
        }
        if config.include_security_labels {
            row.field(&config.security_labels_field, &record.security_labels);
        }
        if config.include_custody {
            row.field(&config.custody_field, record.constant_custody());
        }
    }
}

#[async_trait]
impl Product for Foundry {
    fn encode(&self, record: &Record) -> Result<String, Rejection> {
        let config = &self.config;
        let payload = config.payload_mode.apply(record.payload())?;
        let key = config
            .record_key_strategy
            .sent_key(record, "record_key_strategy")?;
        let fields = |row: &mut JsonWriter<'_>| self.write(row, &key, record, payload);
        let mut text = String::new();
        JsonWriter::new(&mut text, Style::CANONICAL).object(|item| {
            if self.is_public {
                fields(item)
            } else {
                item.key(config.record_wrapper.as_str()).object(fields)
            }
        });
        Ok(text)
    }

    /// A refused request is halved here and not by the engine, which would send the write's earlier
    /// requests again, and Foundry would keep both copies.
    async fn send(&self, service: &Service, items: &[String]) -> Vec<Outcome> {
        let (mut outcomes, mut parts) = (Vec::new(), vec![items]);
        while let Some(part) = parts.pop() {
            let outcome = match service.post(self.body(part).into()).await {
                Answer::Accepted(receipt) => by_receipt(receipt.as_ref(), part.len()),
                Answer::TooLarge(rejection) => Outcome::Rejected(rejection),
                Answer::Unexplained(rejection) => Outcome::Suspect(rejection),
                Answer::Conflict(reason) | Answer::Failed(reason) => Outcome::Retry(reason),
            };
            match outcome {
                Outcome::Rejected(_) | Outcome::Suspect(_) if part.len() > 1 => {
                    let (left, right) = part.split_at(part.len() / 2);
                    parts.extend([right, left]);
                }
                _ => outcomes.resize(outcomes.len() + part.len(), outcome),
            }
            if outcomes.last().is_some_and(must_wait) {
                break;
            }
        }
        outcomes
    }
}

/// Foundry documents no counts, but nats-sinks reads these, and a gateway may have been made for it.
fn by_receipt(receipt: Option<&Json>, sent: usize) -> Outcome {
    let count = |name, unsaid: usize| match receipt.and_then(|receipt| receipt.get(name)) {
        Some(count) => usize::try_from(count.as_number()?.as_i64()?).ok(),
        None => Some(unsaid),
    };
    let accepted = count("accepted_records", sent);
    let duplicates = count("duplicate_records", 0);
    match (accepted, duplicates, count("rejected_records", 0)) {
        (_, _, Some(1..)) => {
            let reason = "Foundry counted the record as rejected";
            Outcome::Suspect(Rejection::new(ErrorType::PermanentSink, reason))
        }
        (Some(0), Some(old), Some(0)) if old == sent => Outcome::Duplicate,
        (Some(new), Some(old), Some(0)) if new.checked_add(old) == Some(sent) => Outcome::Stored,
        _ => Outcome::Retry("Foundry's counts do not confirm every record".into()),
    }
}

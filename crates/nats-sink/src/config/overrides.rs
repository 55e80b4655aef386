//! The environment variables that replace values of the file.

use std::env::{self, VarError};

use nats_sink_model::config::{ConfigErrors, Document};

/// Each variable, and the setting that it replaces.
#[rustfmt::skip]
pub const OVERRIDES: &[(&str, &str)] = &[
    ("NATS_SINKS_ADVISORIES_ENABLED", "advisories.enabled"),
    ("NATS_SINKS_CONSUMER_MANAGEMENT_MODE", "consumer_management.mode"),
    ("NATS_SINKS_CUSTODY_ALGORITHM", "custody.algorithm"),
    ("NATS_SINKS_CUSTODY_ENABLED", "custody.enabled"),
    ("NATS_SINKS_CUSTODY_KEY_ID", "custody.key_id"),
    ("NATS_SINKS_ENCRYPTION_ALGORITHM", "encryption.algorithm"),
    ("NATS_SINKS_ENCRYPTION_ENABLED", "encryption.enabled"),
    ("NATS_SINKS_ENCRYPTION_KEY_B64_ENV", "encryption.key_b64_env"),
    ("NATS_SINKS_ENCRYPTION_KEY_ID", "encryption.key_id"),
    ("NATS_SINKS_LOG_LEVEL", "logging.level"),
    ("NATS_SINKS_MESSAGE_AUTHENTICITY_ALGORITHM_HEADER", "message_authenticity.algorithm_header"),
    ("NATS_SINKS_MESSAGE_AUTHENTICITY_ENABLED", "message_authenticity.enabled"),
    ("NATS_SINKS_MESSAGE_AUTHENTICITY_KEY_ID_HEADER", "message_authenticity.key_id_header"),
    ("NATS_SINKS_MESSAGE_AUTHENTICITY_SIGNATURE_HEADER", "message_authenticity.signature_header"),
    ("NATS_SINKS_CLASSIFICATION_DEFAULT", "message_metadata.classification.default"),
    ("NATS_SINKS_CLASSIFICATION_HEADER", "message_metadata.classification.header"),
    ("NATS_SINKS_LABELS_DEFAULT", "message_metadata.labels.default"),
    ("NATS_SINKS_LABELS_HEADER", "message_metadata.labels.header"),
    ("NATS_SINKS_PRIORITY_DEFAULT", "message_metadata.priority.default"),
    ("NATS_SINKS_PRIORITY_HEADER", "message_metadata.priority.header"),
    ("NATS_SINKS_MISSION_METADATA_ENABLED", "mission_metadata.enabled"),
    ("NATS_SINKS_MISSION_METADATA_HEADER", "mission_metadata.header"),
    ("NATS_SINKS_NATS_CONSUMER", "nats.consumer"),
    ("NATS_SINKS_NATS_NO_ECHO", "nats.no_echo"),
    ("NATS_SINKS_NATS_STREAM", "nats.stream"),
    ("NATS_SINKS_NATS_SUBJECT", "nats.subject"),
    ("NATS_SINKS_NATS_URL", "nats.url"),
    ("NATS_SINKS_SECURITY_LABELS_ENABLED", "security_labels.enabled"),
    ("NATS_SINKS_SECURITY_LABELS_HEADER", "security_labels.header"),
    ("NATS_SINKS_SINK_TYPE", "sink.type"),
];

pub fn apply(document: &mut Document) -> Result<(), ConfigErrors> {
    for (variable, setting) in OVERRIDES {
        match env::var(variable) {
            Ok(value) => document.set(setting, value.into(), variable),
            Err(VarError::NotPresent) => {}
            Err(VarError::NotUnicode(_)) => {
                return Err(ConfigErrors(vec![format!(
                    "{variable}: {setting}: must be UTF-8"
                )]));
            }
        }
    }
    Ok(())
}

//! Describes a config as a data product, in the manifest format of nats-sinks.

use std::iter::once;

use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_pipeline::stages::profiles;
use nats_sink_pipeline::stages::routing::Target;
use nats_sink_storage::sql::lineage;

use crate::config::{Config, Destinations, PipelineConfig};

const SCHEMA: &str = "nats_sinks.catalog_manifest.v1";

/// Settings are taken from the redacted config, so that no part shows what another hides.
pub fn manifest(config: &Config, dataset_name: Option<&str>) -> Json {
    let (redacted, config) = (config.redacted(), &config.pipeline);
    let setting = |path: &str| {
        let found = path.split('.').try_fold(&redacted, |at, key| at.get(key));
        found.cloned().unwrap_or_default()
    };
    let hint = |key| match setting(&format!("mission_metadata.default.{key}")) {
        Json::Array(_) | Json::Object(_) => Json::Null,
        plain => plain,
    };
    let governance = json_object! {
        "artifact_reference_profile": profiles::ARTIFACT_REFERENCE,
        "data_quality_profile": profiles::DATA_QUALITY,
        "retention_category": hint("retention_category"),
        "schema_profile": hint("schema_profile"),
        "schema_version": hint("schema_version"),
    };
    let metadata = json_object! {
        "classification_default": setting("message_metadata.classification.default"),
        "custody_enabled": setting("custody.enabled"),
        "first_party_metadata_profiles": sorted(profiles::ALL),
        "labels_default": setting("message_metadata.labels.default"),
        "lineage_fields": sorted(lineage::FIELDS),
        "mission_metadata_allowed_profiles": setting("mission_metadata.allowed_profiles"),
        "mission_metadata_enabled": setting("mission_metadata.enabled"),
        "priority_default": setting("message_metadata.priority.default"),
        "security_labels_enabled": setting("security_labels.enabled"),
    };
    json_object! {
        "schema": SCHEMA,
        "dataset": dataset(config, dataset_name),
        "governance": governance,
        "metadata": metadata,
        "routing": routing(&config.destinations),
        "sinks": sinks(&config.destinations),
        "redacted_config": redacted,
    }
}

fn sorted<const COUNT: usize>(mut names: [&str; COUNT]) -> Json {
    names.sort_unstable();
    Json::array(names)
}

fn dataset(config: &PipelineConfig, name: Option<&str>) -> Json {
    let (nats, filters) = (&config.nats, config.consumer_management.filters());
    let subjects = once(&nats.subject).chain(filters);
    let name = name.filter(|name| !name.is_empty());
    json_object! {
        "name": name.unwrap_or(nats.stream.as_str()),
        "stream": nats.stream.as_str(),
        "consumer": nats.consumer.as_str(),
        "subject_patterns": Json::array(subjects.map(|it| it.as_str())),
    }
}

fn routing(Destinations { routing, .. }: &Destinations) -> Json {
    let names = |targets: &[Target]| Json::array(targets.iter().map(|target| &*target.sink));
    let routes = routing.routes.iter().map(|route| {
        json_object! {
            "name": &*route.name,
            "targets": names(&route.targets),
        }
    });
    json_object! {
        "enabled": routing.enabled,
        "mode": routing.mode.as_str(),
        "default_targets": names(&routing.default_targets),
        "routes": Json::array(routes),
    }
}

fn sinks(destinations: &Destinations) -> Json {
    let named = destinations
        .named()
        .map(|sink| (sink.name, sink.sink_type.into()));
    json_object! {
        "active": destinations.active_type(),
        "named": Json::object(named),
    }
}

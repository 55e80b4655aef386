//! The files of a package.

use std::collections::BTreeMap;

use bytes::Bytes;
use nats_sink_model::json::{Json, JsonWriter, Style, WriteJson};
use nats_sink_model::record::{Record, Sha256, Timestamp};
use nats_sink_storage::document::Storage;

use super::ReviewPackageConfig;

pub(super) const HASHES: &str = "hashes.json";
const METADATA: &str = "metadata.json";
pub(super) const PAYLOAD: &str = "payload.bin";

pub(super) fn package_id(record: &Record) -> String {
    let key = record.idempotency_key().to_string();
    format!("pkg-{:.32}", Sha256::of(key.as_bytes()))
}

/// The manifest lists the evidence, and the hashes list the evidence and the manifest.
pub(super) fn files(config: &ReviewPackageConfig, record: &Record) -> Vec<(&'static str, Bytes)> {
    let now = Timestamp::now();
    let mut files = Files {
        style: Style::CANONICAL.pretty(config.pretty),
        by_name: BTreeMap::new(),
    };
    files.add(
        METADATA,
        files.render(|json| record.metadata(now).write_json(json)),
    );
    if config.include_payload {
        files.add(PAYLOAD, record.payload().bytes().clone());
        if let Some(original) = record.stored_original() {
            files.add(
                "original.json",
                files.render(|json| original.write_json(json)),
            );
        }
    }
    let mission = record.mission_metadata.as_deref();
    let part = |profile, key| mission_part(mission?, profile, key);
    let quality = part("nats-sinks.data-quality.v1", "data_quality");
    let quality = quality.filter(|value| matches!(value, Json::Object(_)));
    let references = part("nats-sinks.artifact-reference.v1", "artifact_references");
    let references = references.filter(|value| matches!(value, Json::Object(_) | Json::Array(_)));
    for (name, value) in [
        ("mission_metadata.json", mission),
        ("data_quality.json", quality),
        ("artifact_references.json", references),
        ("security_labels.json", record.security_labels.as_deref()),
        ("custody.json", record.custody.as_ref()),
    ] {
        if let Some(value) = value {
            files.add(name, files.render(|json| value.write_json(json)));
        }
    }
    let manifest = files.render_object(|manifest| {
        manifest.field("created_at", now.to_string().replace("+00:00", "Z"));
        manifest.field("files", &files);
        manifest.field("idempotency_key", record.idempotency_key());
        manifest.field("message_id", record.message_id());
        manifest.field("package_id", package_id(record));
        manifest.field(
            "review_boundary",
            "evidence_only_not_a_guard_or_release_authority",
        );
        manifest.field("schema", "nats_sinks.review_package.v1");
        let policy = config.duplicate_policy.as_str();
        manifest.field(
            "storage",
            Storage::by_sequence("one_folder_per_message", policy),
        );
        manifest.field("stream", &record.origin.stream);
        manifest.field("stream_sequence", record.origin.stream_sequence);
        manifest.field("subject", &record.subject);
    });
    files.add("manifest.json", manifest);
    let hashes = files.render_object(|hashes| {
        hashes.field("files", &files);
        hashes.field("schema", "nats_sinks.review_package.hashes.v1");
    });
    let listed = files.by_name.into_iter();
    let listed = listed.map(|(name, (content, _))| (name, content));
    listed.chain([(HASHES, hashes)]).collect()
}

/// All of the mission metadata if it has this profile, or else what it holds under this key.
fn mission_part<'a>(mission: &'a Json, profile: &str, key: &str) -> Option<&'a Json> {
    if mission.get("profile").and_then(Json::as_str) == Some(profile) {
        return Some(mission);
    }
    mission.get(key)
}

/// Writes as the digest and size of each.
struct Files {
    style: Style,
    by_name: BTreeMap<&'static str, (Bytes, Sha256)>,
}

impl Files {
    fn add(&mut self, name: &'static str, content: Bytes) {
        let digest = Sha256::of(&content);
        self.by_name.insert(name, (content, digest));
    }

    fn render(&self, write: impl FnOnce(&mut JsonWriter<'_>)) -> Bytes {
        let mut text = String::with_capacity(2048);
        write(&mut JsonWriter::new(&mut text, self.style));
        text.push('\n');
        text.into()
    }

    fn render_object(&self, members: impl FnOnce(&mut JsonWriter<'_>)) -> Bytes {
        self.render(|json| json.object(members))
    }
}

impl WriteJson for Files {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.object(|files| {
            for (name, (content, digest)) in &self.by_name {
                files.key(name).object(|file| {
                    file.field("sha256", digest);
                    file.field("size_bytes", content.len());
                });
            }
        });
    }
}

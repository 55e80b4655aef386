//! The `archive` sink, on a folder and in buckets.

mod azure;
mod bucket;
mod exactly_once;
mod fields;
mod gathering;
mod gcs;
mod partitions;
mod readers;
mod s3;

use nats_sink_model::config::{Document, System, Unset};
use nats_sink_sinks::archive::{ArchiveConfig, ArchivedRecord, read_rows};
use serde_json::{Value, json};

use crate::support::{Config, Rig, files_under};

/// An archive in the config's output directory.
pub fn in_folder(rig: &Rig, settings: Value) -> Config {
    let config = rig.config();
    let url = format!("file://{}", config.output().display());
    let sink = json!({"type": "archive", "directory": null, "url": url});
    config
        .merge(json!({ "sink": sink }))
        .merge(json!({ "sink": settings }))
}

fn parse(sink: &Value) -> ArchiveConfig {
    let mut document = Document::parse("config", sink.to_string().as_bytes()).unwrap();
    document
        .fill(&mut System::default(), Unset::Refuse)
        .unwrap();
    document.read().unwrap().0
}

pub async fn read(sink: &Value) -> Vec<ArchivedRecord> {
    let (config, mut records) = (parse(sink), Vec::new());
    let read = read_rows(&config, |row| records.push(row.unwrap()));
    read.await.unwrap();
    records
}

fn sequence(record: &ArchivedRecord) -> u64 {
    let sequence = record.columns.get("stream_sequence").unwrap();
    sequence.to_string().parse().unwrap()
}

/// The number of lines in each file that `**/*.jsonl` finds, in the order of their paths.
fn lines_per_file(config: &Config) -> Vec<usize> {
    let mut files = files_under(&config.output());
    files.retain(|path| path.extension().is_some_and(|end| end == "jsonl"));
    let lines = |path| std::fs::read_to_string(path).unwrap().lines().count();
    files.into_iter().map(lines).collect()
}

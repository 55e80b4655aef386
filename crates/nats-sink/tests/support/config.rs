use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Command, Finished, Process, nats_sink, records_under, sequences_under, wait_until};

pub const STREAM: &str = "ORDERS";
pub const SUBJECTS: &str = "orders.>";
pub const CONSUMER: &str = "test-sink";
pub const DLQ_STREAM: &str = "DEAD";
pub const DLQ_SUBJECT: &str = "dead.orders";

/// A config with a file sink, in a temporary directory that its clones share. Keep it for as long
/// as a command uses it.
#[derive(Clone)]
pub struct Config {
    pub json: Value,
    directory: Arc<TempDir>,
}

impl Config {
    pub fn new(url: &str) -> Self {
        let directory = Arc::new(TempDir::new().unwrap());
        let json = json!({
            "nats": {"url": url, "stream": STREAM, "consumer": CONSUMER, "subject": SUBJECTS},
            "sink": {"type": "file", "directory": directory.path().join("out")},
        });
        Self { json, directory }
    }

    /// Merges objects key by key. A `null` removes its key.
    #[must_use]
    pub fn merge(mut self, sections: Value) -> Self {
        merge(&mut self.json, sections);
        self
    }

    /// Replaces the whole section.
    #[must_use]
    pub fn with_sink(mut self, sink: Value) -> Self {
        self.json["sink"] = sink;
        self
    }

    #[must_use]
    pub fn with_dead_letters(self) -> Self {
        self.merge(json!({"dead_letter": {"enabled": true, "subject": DLQ_SUBJECT}}))
    }

    /// Where commands run, and a place for a test's other files.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The file sink's directory.
    pub fn output(&self) -> PathBuf {
        self.directory().join("out")
    }

    pub fn stored(&self) -> Vec<Value> {
        records_under(&self.output())
    }

    pub fn stored_sequences(&self) -> Vec<u64> {
        sequences_under(&self.output())
    }

    pub async fn wait_until_stored(&self, count: usize) {
        wait_until("the messages to be stored", async || {
            self.stored().len() == count
        })
        .await;
    }

    /// Writes a new file each time, so a worker that is still starting keeps its own.
    pub fn save(&self) -> PathBuf {
        let mut builder = tempfile::Builder::new();
        let file = builder
            .prefix("config-")
            .suffix(".json")
            .tempfile_in(self.directory());
        let path = file.unwrap().keep().unwrap().1;
        fs::write(&path, format!("{:#}", self.json)).unwrap();
        path
    }

    /// `nats-sink SUBCOMMAND CONFIG`, ready for more arguments and variables.
    pub fn command(&self, subcommand: &str) -> Command {
        let command = nats_sink(subcommand.split_whitespace())
            .arg(self.save())
            .current_dir(self.directory());
        if self.json["sink"]["type"] == "duckdb" {
            command.env("DUCKDB_LIBRARY", super::duckdb::library())
        } else {
            command
        }
    }

    /// Starts `nats-sink run`.
    pub fn worker(&self) -> Process {
        self.command("run").spawn()
    }

    /// Runs `nats-sink run --until-drained` to its end.
    pub async fn drain(&self) -> Finished {
        self.command("run").arg("--until-drained").finish().await
    }
}

pub(super) fn merge(base: &mut Value, change: Value) {
    match (base, change) {
        (Value::Object(base), Value::Object(change)) => {
            for (key, value) in change {
                if value.is_null() {
                    base.remove(&key);
                } else {
                    merge(base.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (base, change) => *base = change,
    }
}

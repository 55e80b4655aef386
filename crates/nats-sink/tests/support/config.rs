use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::minio::{LOGIN, LOGIN_VARIABLE};
use super::{Command, Finished, Process, nats_sink, records_under, sequences_under, wait_until};

pub const STREAM: &str = "ORDERS";
pub const SUBJECTS: &str = "orders.>";
pub const CONSUMER: &str = "test-sink";
pub const DLQ_STREAM: &str = "DEAD";
pub const DLQ_SUBJECT: &str = "dead.orders";
/// The bytes 0 to 31, as in `docs/custody.md`. It serves as any kind of key.
pub const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
/// The Ed25519 counterpart of [`KEY`].
pub const PUBLIC_KEY: &str = "A6EHv/POEL4dcN0Y50vAmWfk1jCbpQ1fHdyGZBJVMbg=";
pub const OTHER_KEY: &str = "bmV4dG5leHRuZXh0bmV4dG5leHRuZXh0bmV4dG5leHQ=";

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

    /// For commands that need no server. Nothing listens on port 1.
    pub fn offline() -> Self {
        Self::new("nats://127.0.0.1:1")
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

    /// A fan-out in the long form, with the sinks and the routing at the top level.
    #[must_use]
    pub fn with_fanout(self, sinks: Value, mut routing: Value) -> Self {
        routing["enabled"] = true.into();
        let config = self.with_sink(json!({"type": "fanout"}));
        config.merge(json!({"sinks": sinks, "routing": routing}))
    }

    /// Dead-letters whatever is not JSON.
    #[must_use]
    pub fn strict(self) -> Self {
        let sink = json!({"sink": {"payload_mode": "json_only"}});
        self.with_dead_letters().merge(sink)
    }

    #[must_use]
    pub fn encrypted(self) -> Self {
        self.merge(json!({"encryption": {"enabled": true, "key_b64": KEY}}))
    }

    /// Makes a worker write its [`snapshot`](Self::snapshot).
    #[must_use]
    pub fn measured(self) -> Self {
        self.merge(json!({"metrics": {"enabled": true, "snapshot_file": "metrics.json"}}))
    }

    /// A copy with these sections merged in.
    pub fn changed(&self, sections: Value) -> Self {
        self.clone().merge(sections)
    }

    /// A copy that reads through another consumer.
    pub fn as_consumer(&self, name: &str) -> Self {
        self.changed(json!({"nats": {"consumer": name}}))
    }

    /// The last snapshot of the metrics. `null` before the first.
    pub fn snapshot(&self) -> Value {
        let text = fs::read(self.directory().join("metrics.json"));
        text.map_or(Value::Null, |text| serde_json::from_slice(&text).unwrap())
    }

    /// The value in the last snapshot of a metric that nats-sinks lacks. `null` if it is absent.
    pub fn extra_metric(&self, name: &str) -> Value {
        let snapshot = self.snapshot();
        let mut rows = snapshot["extra_metrics"].as_array().unwrap().iter();
        let row = rows.find(|row| row["name"] == name);
        row.map_or(Value::Null, |row| row["value"].clone())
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
        let command = nats_sink(subcommand.split_whitespace()).arg(self.save());
        let kind = self.json["sink"]["type"].as_str().unwrap_or_default();
        let mut command = command.current_dir(self.directory()).for_sink(kind);
        if self.json["sink"]["aws_access_key_id_env"] == LOGIN_VARIABLE {
            command = command.env(LOGIN_VARIABLE, LOGIN);
        }
        command
    }

    /// Runs `nats-sink WORDS CONFIG` to its end, and asserts the exit code.
    #[track_caller]
    pub fn run(&self, words: &str, code: i32) -> impl Future<Output = Finished> + use<> {
        self.command(words).exits_with(code)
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

/// A typed field that is named after its key in the payload.
pub fn field(name: &str, kind: &str) -> Value {
    json!({"name": name, "from": format!("$.{name}"), "type": kind})
}

pub fn file_sink(directory: &str) -> Value {
    json!({"type": "file", "directory": directory})
}

pub fn http_sink(url: &str) -> Value {
    json!({"type": "http", "url": url, "allow_http_for_local_testing": true})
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

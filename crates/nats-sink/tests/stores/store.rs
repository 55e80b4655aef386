//! A recorder from `tests/stores/`, and the sinks that write to it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use nats_sink_model::config::Document;
use nats_sink_model::json::Json;
use nats_sink_model::sink::suite::Destination;
use nats_sink_model::sink::{Sink, async_trait};
use nats_sink_net::{Client, ClientOptions, http};
use nats_sink_storage::spec::SinkContext;
use serde_json::{Value, json};

use crate::support::{Command, Process, obtain, project_root, python};

pub static CLIENTS: LazyLock<PathBuf> = LazyLock::new(|| obtain(&["oracle-clients"]));

/// The connector's folder, for the `PATH` of a worker. A sink in this process finds a link to it.
pub static CONNECTOR: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = obtain(&["oracle-nosql-connector"]);
    let tests = std::env::current_exe().unwrap();
    let link = tests.with_file_name(built.file_name().unwrap());
    std::fs::remove_file(&link).ok();
    std::os::unix::fs::symlink(&built, link).unwrap();
    built.parent().unwrap().to_owned()
});

pub struct Store {
    section: Value,
    control: String,
    /// The answer of a fault that stands for an outage.
    outage: &'static str,
    _process: Process,
}

pub struct Seen {
    /// Those since the last look.
    pub calls: Vec<Value>,
    pub documents: BTreeMap<String, Value>,
    /// The documents again, with no number rounded by parsing.
    pub text: String,
}

impl Seen {
    pub fn of(&self, op: &str) -> Vec<&Value> {
        self.calls.iter().filter(|call| call["op"] == op).collect()
    }
}

impl Store {
    pub async fn nosql(table: &str, credentials: Option<&Path>) -> Self {
        LazyLock::force(&CONNECTOR);
        let arguments = [table.as_ref()].into_iter();
        let arguments = arguments.chain(credentials.map(Path::as_os_str));
        let section = |address| json!({"type": "oracle_nosql", "endpoint": address});
        Self::start("nosql", arguments.collect(), "cut", section).await
    }

    pub async fn coherence(handshake: &str) -> Self {
        let section = |address| json!({"type": "coherence", "address": address, "session_disconnect_seconds": 0});
        Self::start(
            "coherence",
            vec![handshake.as_ref()],
            "UNAVAILABLE",
            section,
        )
        .await
    }

    async fn start(
        name: &str,
        arguments: Vec<&OsStr>,
        outage: &'static str,
        section: fn(String) -> Value,
    ) -> Self {
        let script = project_root().join(format!("tests/stores/{name}_recorder.py"));
        let python = Command::new(python()).env("PYTHONPATH", &*CLIENTS);
        let mut process = python.arg(script).args(arguments).spawn();
        let line = process.wait_for_log("listening").await;
        let ports: Vec<_> = line.split(' ').collect();
        let mut section = section(format!("127.0.0.1:{}", ports[1]));
        section["request_timeout_seconds"] = 50.into();
        Self {
            section,
            control: format!("http://127.0.0.1:{}/", ports[2]),
            outage,
            _process: process,
        }
    }

    pub fn section(&self, settings: Value) -> Value {
        let mut section = self.section.clone();
        let settings = settings.as_object().unwrap().clone();
        section.as_object_mut().unwrap().extend(settings);
        section
    }

    pub fn sink(&self, settings: Value) -> Box<dyn Sink> {
        open(&self.section(settings)).unwrap()
    }

    pub async fn inject(&self, fault: Value) {
        self.order(json!({ "fault": fault })).await;
    }

    pub async fn look(&self) -> Seen {
        self.order(json!({})).await
    }

    /// Looks, and then empties the store.
    pub async fn reset(&self) -> Seen {
        self.order(json!({"reset": true, "fault": null})).await
    }

    async fn order(&self, order: Value) -> Seen {
        let options = ClientOptions {
            timeout: Duration::from_secs(60),
            max_response_bytes: 64 << 20,
            ..ClientOptions::default()
        };
        let request = http::Request::post(&self.control).body(order.to_string().into());
        let client = Client::new(options);
        let body = client.send(&request.unwrap()).await.unwrap().body.unwrap();
        let seen: Value = serde_json::from_slice(&body).unwrap();
        let parsed = |(key, text): (&String, &Value)| {
            let document = serde_json::from_str(text.as_str().unwrap());
            (key.clone(), document.unwrap())
        };
        let documents = seen["documents"].as_object().unwrap();
        Seen {
            calls: seen["calls"].as_array().unwrap().clone(),
            documents: documents.iter().map(parsed).collect(),
            text: documents.values().filter_map(Value::as_str).collect(),
        }
    }
}

pub fn open(section: &Value) -> Result<Box<dyn Sink>, String> {
    let spec = nats_sink_sinks::find(section["type"].as_str().unwrap()).unwrap();
    let document = Document::parse("sink.json", section.to_string().as_bytes()).unwrap();
    let (config, _warnings) = document.read_with(spec.read).unwrap();
    let sink = config.open(&SinkContext::default());
    sink.map_err(|reason| reason.to_string())
}

#[async_trait]
impl Destination for Store {
    fn open(&self) -> Box<dyn Sink> {
        self.sink(json!({"payload_mode": "json_only"}))
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        let copy = |document: Value| {
            let payload = Json::parse(document["payload"].to_string().as_bytes());
            let sequence = document["stream_sequence"].as_u64();
            (sequence.unwrap(), payload.unwrap())
        };
        let documents = self.look().await.documents;
        documents.into_values().map(copy).collect()
    }

    async fn break_down(&self) {
        self.inject(json!({"answer": self.outage})).await;
    }

    async fn mend(&self) {
        self.inject(Value::Null).await;
    }
}

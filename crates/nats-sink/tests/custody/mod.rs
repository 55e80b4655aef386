//! `verify`, the ledger, `trace`, `decrypt`, `sign` and `keygen`.

mod destinations;
pub mod evidence;
mod keys;
mod ledger;
mod malformed;
mod privacy;
mod stream;
mod tampering;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Command, Config, Finished, Rig, STREAM, files_under, obtain, wait_until};

/// The bytes 0 to 31, as in `docs/custody.md`.
const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
const PUBLIC_KEY: &str = "A6EHv/POEL4dcN0Y50vAmWfk1jCbpQ1fHdyGZBJVMbg=";
const OTHER_KEY: &str = "bmV4dG5leHRuZXh0bmV4dG5leHRuZXh0bmV4dG5leHQ=";
pub const SIGNED: [&str; 2] = ["--public-key", PUBLIC_KEY];
pub const STREAM_TOO: [&str; 1] = ["--against-stream"];
pub const EVERYTHING: [&str; 3] = [STREAM_TOO[0], SIGNED[0], SIGNED[1]];

pub fn with_ledger(config: Config) -> Config {
    let ledger = json!({"directory": "ledger", "signing_key_b64_env": "LEDGER_KEY"});
    config.merge(json!({"custody": {"enabled": true, "ledger": ledger}}))
}

fn run(config: &Config) -> Command {
    config.command("run").env("LEDGER_KEY", KEY)
}

pub async fn drain(config: &Config) -> Finished {
    let finished = run(config).arg("--until-drained").finish().await;
    finished.expect_code(0)
}

/// Until it has acknowledged this many messages. It is given MinIO's login.
pub async fn drain_with_nats_sinks(rig: &Rig, config: &Config, count: u64) {
    let peer = Command::new(obtain(&["venv"]).join("bin/nats-sink"));
    let mut worker = login(peer).arg("run").arg(config.save()).spawn();
    let consumer = config.json["nats"]["consumer"].as_str().unwrap();
    wait_until("nats-sinks to store all", async || {
        assert!(worker.is_running(), "{}", worker.log());
        let info = rig.js.consumer_info(STREAM, consumer).await;
        info.is_some_and(|info| info.ack_floor.stream_sequence == count)
    })
    .await;
}

/// Sets the variable that `Minio::connection` names.
fn login(command: Command) -> Command {
    command.env("CARGO_PKG_NAME", env!("CARGO_PKG_NAME"))
}

pub const TYPED_PAYLOAD: &str = r#"{"id":8,"price":1.5,"ratio":1e-7,"paid":true,"at":"2026-01-02T03:04:05.678Z","day":"2026-01-02","note":"é"}"#;

pub fn typed_fields() -> Value {
    let types =
        "id:integer price:decimal(9,2) ratio:float paid:boolean at:timestamp day:date note:text";
    let field = |(name, kind)| json!({"name": name, "from": format!("$.{name}"), "type": kind});
    let fields = types.split(' ').flat_map(|pair| pair.split_once(':'));
    json!({"fields": fields.map(field).collect::<Vec<_>>()})
}

fn chains(config: &Config) -> Vec<PathBuf> {
    files_under(&config.directory().join("ledger"))
}

/// Payloads that a destination stores in each of the ways that there are.
pub async fn publish_every_kind(rig: &Rig) -> u64 {
    let payloads: [&'static [u8]; 7] = [
        br#"{"id":1}"#,
        "{\"z\": 1.10, \"a\": \"é\", \"n\": 1E3}".as_bytes(),
        b" [1,\n 2]\n",
        b"text",
        b"\xff\x00",
        b"",
        br#"{"_nats_sinks":{"payload_format":"text"},"payload":"x"}"#,
    ];
    for (index, payload) in payloads.into_iter().enumerate() {
        let id = format!("id-{}", index + 1);
        let headers = [("Nats-Msg-Id", &*id), ("Nats-Sinks-Labels", "b;a")];
        rig.js
            .publish_with_headers("orders.new", &headers, payload)
            .await;
    }
    payloads.len() as u64
}

pub struct Verdict {
    code: Option<i32>,
    report: Value,
}

pub async fn verify(config: &Config, options: &[&str]) -> Verdict {
    Verdict::of(config.command("verify").args(options)).await
}

impl Verdict {
    pub async fn of(verify: Command) -> Self {
        let finished = verify.arg("--json").finish().await;
        let report = serde_json::from_str(&finished.stdout);
        Self {
            code: finished.code,
            report: report.unwrap_or_else(|_| panic!("{}", finished.log())),
        }
    }

    /// Each distinct finding as `kind` or `kind sequence`. None means that all is well.
    #[track_caller]
    pub fn finds(&self, expected: &[&str]) -> &Self {
        let name = |finding: &Value| match (finding["kind"].as_str(), finding["sequence"].as_u64())
        {
            (Some(kind), Some(sequence)) => format!("{kind} {sequence}"),
            (kind, _) => kind.unwrap().to_owned(),
        };
        let mut found: Vec<_> = self.report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(name)
            .collect();
        found.sort();
        found.dedup();
        assert_eq!(found, expected, "{:#}", self.report);
        assert_eq!(
            self.code,
            Some(i32::from(!expected.is_empty())),
            "{:#}",
            self.report
        );
        self
    }

    #[track_caller]
    pub fn counts(&self, key: &str, expected: u64) -> &Self {
        assert_eq!(
            self.report["counts"][key], expected,
            "{key}: {:#}",
            self.report
        );
        self
    }

    #[track_caller]
    fn says(&self, text: &str) -> &Self {
        assert!(self.report.to_string().contains(text), "{:#}", self.report);
        self
    }
}

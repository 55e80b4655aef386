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

use crate::support::{
    Command, Config, Finished, KEY, PUBLIC_KEY, Rig, STREAM, field, files_under, peer, wait_until,
};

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
    run(config).arg("--until-drained").exits_with(0).await
}

/// Until it has acknowledged this many messages.
pub async fn drain_with_nats_sinks(rig: &Rig, config: &Config, count: u64) {
    let mut worker = peer("run", config).spawn();
    let consumer = config.json["nats"]["consumer"].as_str().unwrap();
    wait_until("nats-sinks to store all", async || {
        assert!(worker.is_running(), "{}", worker.log());
        let info = rig.js.consumer_info(STREAM, consumer).await;
        info.is_some_and(|info| info.ack_floor.stream_sequence == count)
    })
    .await;
}

pub const TYPED_PAYLOAD: &str = r#"{"id":8,"price":1.5,"ratio":1e-7,"paid":true,"at":"2026-01-02T03:04:05.678Z","day":"2026-01-02","note":"é"}"#;

pub fn typed_fields() -> Value {
    let types =
        "id:integer price:decimal(9,2) ratio:float paid:boolean at:timestamp day:date note:text";
    let fields = types.split(' ').flat_map(|pair| pair.split_once(':'));
    json!({"fields": fields.map(|(name, kind)| field(name, kind)).collect::<Vec<_>>()})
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
        rig.publish(&headers, payload).await;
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
        let name = |finding: &Value| {
            let kind = finding["kind"].as_str().unwrap();
            let sequence = finding["sequence"].as_u64();
            sequence.map_or(kind.to_owned(), |sequence| format!("{kind} {sequence}"))
        };
        let report = &self.report;
        let findings = report["findings"].as_array().unwrap();
        let mut found: Vec<_> = findings.iter().map(name).collect();
        found.sort();
        found.dedup();
        assert_eq!(found, expected, "{report:#}");
        let code = i32::from(!expected.is_empty());
        assert_eq!(self.code, Some(code), "{report:#}");
        self
    }

    #[track_caller]
    pub fn counts(&self, key: &str, expected: u64) -> &Self {
        let report = &self.report;
        assert_eq!(report["counts"][key], expected, "{key}: {report:#}");
        self
    }

    #[track_caller]
    fn says(&self, text: &str) -> &Self {
        assert!(self.report.to_string().contains(text), "{:#}", self.report);
        self
    }
}

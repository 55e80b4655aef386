//! Numbers that neither a float nor 64 bits can hold. Each database runs this in its own tests.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::Outcome;
use nats_sink_model::sink::suite::{self, Destination};
use nats_sink_net::recorder::{Recorder, Reply};
use serde_json::json;

use crate::archive::{in_folder, read};
use crate::support::{KEY, Rig, files_under};

/// 2^53 + 1, 2^64, and two of 30 digits.
const NUMBERS: [&str; 4] = [
    "9007199254740993",
    "18446744073709551616",
    "-123456789012345678901234567890",
    "12345678901234567890.1234567891",
];

pub fn payload() -> String {
    format!(r#"{{"long":[{}],"n":1}}"#, NUMBERS.join(","))
}

#[track_caller]
pub fn assert_has_digits(text: &str) {
    assert!(NUMBERS.iter().all(|it| text.contains(it)), "{text}");
}

fn text_under(directory: &Path) -> String {
    let files = files_under(directory).into_iter();
    let bytes = Vec::from_iter(files.flat_map(|path| fs::read(path).unwrap()));
    String::from_utf8_lossy(&bytes).into_owned()
}

pub async fn long_numbers_keep_their_digits(destination: &impl Destination) {
    let record = Arc::new(Record::sample(1, suite::SUBJECT, payload()));
    let outcomes = suite::write(&*destination.open(), &[record]).await;
    assert_eq!(outcomes, [Outcome::Stored]);
    let [(_, stored)]: [(u64, Json); 1] = destination.read_back().await.try_into().unwrap();
    assert_has_digits(&stored.to_string());
}

#[tokio::test]
async fn long_numbers_reach_files_with_their_digits() {
    let rig = Rig::with_payloads([payload()]).await;
    let key = json!({"enabled": true, "key_id": "k", "key_b64": KEY});
    let spool = json!({"type": "spool", "directory": "spool", "encryption": key});
    let package = json!({"type": "review_package", "enabled": true, "directory": "out", "include_payload": true});
    for sink in [
        json!({"type": "file", "directory": "out"}),
        package,
        spool.clone(),
    ] {
        let target = rig.config();
        let config = target.as_consumer(sink["type"].as_str().unwrap());
        let config = config.with_sink(sink);
        config.drain().await.expect_code(0);
        if config.json["sink"] == spool {
            let replay = config.command("replay-spool").arg(target.save());
            replay.exits_with(0).await;
        }
        assert_has_digits(&text_under(&target.output()));
    }
}

#[tokio::test]
async fn long_numbers_reach_an_archive_with_their_digits() {
    let rig = Rig::with_payloads([payload()]).await;
    for format in ["jsonl", "parquet"] {
        let config = in_folder(&rig, json!({"format": format}));
        let config = config.as_consumer(format);
        config.drain().await.expect_code(0);
        assert_has_digits(&read(&config.json["sink"]).await[0].payload);
    }
}

#[tokio::test]
async fn long_numbers_reach_services_with_their_digits() {
    let rig = Rig::with_payloads([payload()]).await;
    let server = Recorder::scripted([Reply::status(200).body(r#"{"primaryKey":"ri.1"}"#)]);
    let url = server.url("");
    for mut sink in [
        json!({"type": "http", "url": url}),
        json!({"type": "foundry", "stream_push_url": server.url("/push"),
               "bearer_token_env": "TOKEN"}),
        json!({"type": "gotham", "gotham_base_url": url, "bearer_token_env": "TOKEN",
               "object_type": "a.b", "external_id_property_type": "p.id",
               "subject_property_type": "p.subject", "payload_property_type": "p.payload"}),
    ] {
        let mut config = rig.config_with(json!({"nats": {"consumer": sink["type"]}}));
        sink["allow_http_for_local_testing"] = true.into();
        config.json["sink"] = sink;
        let run = config.command("run").arg("--until-drained");
        run.env("TOKEN", "dummy").exits_with(0).await;
        assert_has_digits(server.take().last().unwrap().text());
    }
}

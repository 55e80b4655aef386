//! Searches all that each sink stores for the masked values, and for their unkeyed hashes.

use std::fs;
use std::path::Path;

use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::Sha256;
use nats_sink_net::recorder::{Recorder, Reply};
use serde_json::{Value, json};

use crate::archive;
use crate::custody::{drain, with_ledger};
use crate::sql::store::Store;
use crate::support::{
    Config, KEY, Minio, Rig, assert_hides, assert_says, field, files_under, http_sink,
};

/// Stored, filtered, and rejected by the mask.
const MESSAGES: [&str; 3] = [
    r#"{"kept":"visible", "email":"hush-1","card":{"\u0070in":"hush-2"},"notes":["hush-3"]}"#,
    r#"{"kept":"no","email":"hush-4"}"#,
    r#"{"kept":"visible","email":"hush-5","email":"hush-6"}"#,
];

/// `hush` in base64, at each of the three offsets that it can have.
const IN_BASE64: [&str; 3] = ["aHVzaC", "h1c2gt", "odXNoL"];

fn masked(config: Config) -> Config {
    with_ledger(config).with_dead_letters().merge(json!({
        "logging": {"level": "DEBUG"},
        "transform": {
            "filter": r#".kept != "no""#,
            "mask": [
                {"path": "$.email", "with": "hash", "key_b64": KEY},
                {"path": "$..pin", "with": "remove"},
                {"path": "$.notes[*]", "with": "redact"},
            ],
        },
    }))
}

/// The log of a run, and the names and bytes of all its files but the config, the ledger included.
async fn run(config: &Config) -> String {
    let finished = drain(config).await;
    assert_says(
        &finished.stdout,
        &["Stored 1,", "dead-lettered 1, filtered 1"],
    );
    finished.log() + &bytes_under(config.directory())
}

fn bytes_under(directory: &Path) -> String {
    let mut text = String::new();
    for path in files_under(directory) {
        text += &path.to_string_lossy();
        if !path
            .file_name()
            .unwrap()
            .to_string_lossy()
            .starts_with("config-")
        {
            text += &String::from_utf8_lossy(&fs::read(path).unwrap());
        }
    }
    text
}

#[track_caller]
fn assert_no_leak(everything: &str) {
    assert_says(everything, &["visible"]);
    let canonical = |text: &str| Some(Json::parse(text.as_bytes()).ok()?.to_json(Style::CANONICAL));
    let mut guesses: Vec<String> = (1..=6).map(|number| format!("hush-{number}")).collect();
    guesses.extend(MESSAGES.map(str::to_owned));
    guesses.extend(MESSAGES.map(|text| text.replace(' ', "")));
    guesses.extend(MESSAGES.into_iter().filter_map(canonical));
    for guess in guesses {
        assert_hides(everything, &Sha256::of(guess.as_bytes()).to_string()[..16]);
    }
    for spelling in IN_BASE64.into_iter().chain(["hush-"]) {
        assert_hides(everything, spelling);
    }
}

#[tokio::test]
async fn no_file_holds_a_masked_value() {
    let rig = Rig::with_payloads(MESSAGES).await;
    let sinks = [
        json!({}),
        json!({"filename_strategy": "payload_sha256"}),
        json!({"type": "spool", "allow_unencrypted": true}),
        json!({"type": "review_package", "enabled": true, "include_payload": true}),
    ];
    for (number, sink) in sinks.into_iter().enumerate() {
        let config = masked(rig.config_with(json!({"sink": sink})));
        assert_no_leak(&run(&config.as_consumer(&format!("files-{number}"))).await);
    }
    for format in ["jsonl", "parquet"] {
        let settings = json!({"format": format, "fields": [field("email", "text")]});
        let config = masked(archive::in_folder(&rig, settings)).as_consumer(format);
        let mut everything = run(&config).await;
        // The files may be compressed.
        for row in archive::read(&config.json["sink"]).await {
            everything += &format!("{}{}", row.columns, row.payload);
        }
        assert_no_leak(&everything);
    }
}

#[tokio::test]
async fn no_request_holds_a_masked_value() {
    let (rig, server) = (
        Rig::with_payloads(MESSAGES).await,
        Recorder::scripted([Reply::status(200)]),
    );
    let config = masked(rig.config().with_sink(http_sink(&server.url("/in"))));
    let mut everything = run(&config).await;
    for request in server.requests() {
        everything += &format!("{:?}{}", request.headers, request.text());
    }
    assert_no_leak(&everything);
}

#[tokio::test]
async fn no_object_holds_a_masked_value() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    let (rig, bucket) = (
        Rig::with_payloads(MESSAGES).await,
        minio.bucket("masks").await,
    );
    let sink = json!({"type": "s3", "bucket": "masks", "key_strategy": "payload_sha256"});
    let config = rig.config().with_sink(minio.connection());
    let mut everything = run(&masked(config.merge(json!({"sink": sink})))).await;
    for key in bucket.list("", None, 100).await.unwrap() {
        let object = bucket.get(&key, 1 << 20).await.unwrap().unwrap();
        let body = String::from_utf8_lossy(&object.body);
        everything += &format!("{key}{:?}{body}", object.attributes);
    }
    assert_no_leak(&everything);
}

pub async fn no_row_holds_a_masked_value(store: &Store) {
    let rig = Rig::with_payloads(MESSAGES).await;
    let fields: Value = json!({"fields": [field("email", "text"), field("card", "json")]});
    let everything = run(&masked(store.worker_config(&rig, fields))).await;
    let columns = "email, card, payload_json, headers_json, metadata_json, message_id";
    assert_no_leak(&(everything + &store.select(columns).await.concat()));
}

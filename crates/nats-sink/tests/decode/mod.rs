//! The `decode` stage.

pub mod originals;
mod registry;

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nats_sink_model::json::Json;
use serde_json::{Value, json};

use crate::support::{
    Command, Config, Rig, assert_hides, assert_says, files_under, json_lines, obtain, project_root,
};

/// The payloads of the file sink by sequence, with every digit as it is stored.
fn payloads(config: &Config) -> Vec<String> {
    let files = files_under(&config.output()).into_iter();
    let files = files.filter(|path| path.extension().is_some_and(|it| it == "json"));
    let records = files.map(|path| Json::parse(&fs::read(path).unwrap()).unwrap());
    let mut records: Vec<_> = records.collect();
    records.sort_by_key(|record| record.get("stream_sequence").unwrap().as_i64());
    let payload = |record: &Json| record.get("payload").unwrap().to_string();
    records.iter().map(payload).collect()
}

fn unbase64(text: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn what_each_formats_own_library_encodes_is_stored_as_the_values_that_went_in() {
    let rig = Rig::start().await;
    let config = rig.config();
    let python = Command::new(obtain(&["venv", "formats"]).join("bin/python"));
    let script = python.arg(project_root().join("crates/nats-sink/tests/decode/cases.py"));
    let made = script.current_dir(config.directory()).exits_with(0).await;
    let (mut rules, mut expected) = (Vec::new(), Vec::new());
    for (index, case) in json_lines(&made.stdout).iter().enumerate() {
        let subject = format!("orders.{index}");
        let headers: Vec<(String, String)> =
            serde_json::from_value(case["headers"].clone()).unwrap();
        let headers = Vec::from_iter(headers.iter().map(|(name, value)| (&**name, &**value)));
        let body = unbase64(&case["body"]);
        rig.js.publish_with_headers(&subject, &headers, body).await;
        let mut rule = case["rule"].clone();
        rule["subject"] = subject.into();
        rules.push(rule);
        let json = Json::parse(case["json"].as_str().unwrap().as_bytes());
        expected.push(json.unwrap().to_string());
    }
    assert_eq!(rules.len(), 21);
    let config = config.merge(json!({"decode": rules}));
    config.drain().await.expect_code(0);
    let stored = payloads(&config);
    assert_eq!(stored.len(), expected.len());
    for ((stored, expected), rule) in stored.iter().zip(&expected).zip(&rules) {
        assert_eq!(stored, expected, "{rule}");
    }
}

#[tokio::test]
async fn a_dead_letter_holds_the_bytes_as_published_whoever_refused_them() {
    let bodies = ["dgood", "hunter2", "rrefused by policy!"];
    let rig = Rig::with_payloads(bodies).await;
    let config = rig.config_with(json!({
        "decode": [{"format": "cbor", "keep_original": false}],
        "size_policy": {"enabled": true, "max_payload_bytes": 10},
    }));
    let config = config.with_dead_letters().measured();
    let log = config.drain().await.expect_code(0).log();
    assert_says(
        &log,
        &["decode[0] cannot decode the message: it ends in the middle"],
    );
    assert_hides(&log, "unter2");
    assert_eq!(payloads(&config), [r#""good""#]);
    assert_eq!(config.stored()[0].get("original"), None);
    let letters = rig.letter_bodies().await;
    let mut held = Vec::from_iter(letters.iter().map(|it| unbase64(&it["payload_base64"])));
    held.sort();
    assert_eq!(held, [bodies[1].as_bytes(), bodies[2].as_bytes()]);
    assert_eq!(config.extra_metric("messages_decoded_total"), 2);
    assert_eq!(config.extra_metric("decode_errors_total"), 1);
}

#[tokio::test]
async fn messages_that_decode_to_more_than_the_budget_are_all_stored() {
    let text = format!("\"{}\"", "a".repeat(200_000));
    let rig = Rig::with_payloads(vec![
        nats_sink_model::gzip::compress(text.as_bytes(), 6);
        20
    ])
    .await;
    let config = rig.config_with(json!({
        "decode": [{"compression": "gzip"}],
        "delivery": {"max_in_flight_bytes": 1 << 20},
    }));
    config.drain().await.expect_code(0);
    assert!(payloads(&config) == vec![text; 20]);
    assert_eq!(
        rig.consumer().await.unwrap().delivered.consumer_sequence,
        20
    );
}

#[tokio::test]
async fn a_rule_that_cannot_work_is_a_config_error_with_its_place() {
    let config = Config::offline();
    let write = |name: &str, text: &str| fs::write(config.directory().join(name), text).unwrap();
    write(
        "shop.proto",
        "syntax = \"proto3\"; package shop; message Order {}",
    );
    write("broken.proto", "syntax = \"proto3\";\nmessage {");
    write("broken.avsc", r#""Undefined""#);
    let proto = |schema| json!({"format": "protobuf", "schema": schema, "message": "Order"});
    let config = config.changed(json!({"decode": [
        proto("shop.proto"),
        proto("broken.proto"),
        proto("missing.proto"),
        {"format": "avro", "schema": "broken.avsc"},
        {"format": "avro"},
        {"format": "cbor", "schema": "shop.proto"},
    ]}));
    let faults = [
        "decode[0].message: must be the full name of a message in the schema; did you mean `shop.Order`?",
        "decode[1].schema: cannot be used: broken.proto:2:",
        "decode[2].schema: cannot be read: No such file",
        "decode[3].schema: cannot be used: it is no Avro schema",
        "decode[4].schema: is required",
        "decode[5].schema: has no use",
    ];
    assert_says(&config.run("validate", 2).await.log(), &faults);
    let config = config.merge(json!({"decode": [{"format": "avro", "framing": "confluent"}]}));
    let fault = "decode[0].framing: needs the section schema_registry";
    assert_says(&config.run("validate", 2).await.log(), &[fault]);
}

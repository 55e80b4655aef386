//! `verify --against-stream` with custody off, and `trace`.

use std::fs;

use serde_json::json;

use super::{EVERYTHING, SIGNED, STREAM_TOO, drain, verify, with_ledger};
use crate::support::{
    Config, DLQ_STREAM, Rig, STREAM, assert_hides, assert_says, file_sink, files_under,
};

#[tokio::test]
async fn each_acknowledged_message_is_stored_or_a_dead_letter_or_named() {
    let rig = Rig::with_orders(40).await;
    rig.js.publish("orders.new", "not JSON").await;
    rig.js.publish("orders.other", "{}").await;
    let settings =
        json!({"sink": {"payload_mode": "json_only"}, "nats": {"subject": "orders.new"}});
    let config = rig.config().with_dead_letters().merge(settings);
    drain(&config).await;
    rig.js.publish("orders.new", r#""not delivered""#).await;
    let before = rig.consumer().await.unwrap();
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict
        .finds(&[])
        .counts("matched", 40)
        .counts("dead_lettered", 1);
    verdict.counts("without_custody", 40).counts("verified", 0);
    assert_eq!(rig.consumer().await.unwrap().delivered, before.delivered);
    assert_eq!(verify(&config, &[]).await.code, Some(2));

    let files = files_under(&config.output());
    fs::remove_file(&files[0]).unwrap();
    fs::remove_file(&files[29]).unwrap();
    let stream = async |name| rig.js.context.get_stream(name).await.unwrap();
    stream(STREAM).await.purge().sequence(11).await.unwrap();
    stream(DLQ_STREAM).await.purge().await.unwrap();
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict
        .finds(&["missing 30", "missing 41"])
        .counts("not_retained", 9);
    assert_eq!(verdict.report["expired_sequences"], json!([1, 10]));

    let other_consumer = config.as_consumer("none");
    let verdict = verify(&other_consumer, &STREAM_TOO).await;
    assert_eq!(verdict.says("cannot ask").code, Some(2));
}

#[tokio::test]
async fn what_came_before_the_consumer_or_shares_a_key_is_not_missing() {
    let rig = Rig::with_payloads(["before"]).await;
    let config = with_ledger(rig.config()).merge(json!({
        "consumer_management": {"deliver_policy": "new"},
        "sink": {"filename_strategy": "payload_sha256"},
    }));
    drain(&config).await;
    for payload in [r#"{"b": 1, "a": 2}"#, r#"{"b": 1, "a": 2}"#, "other"] {
        rig.js.publish("orders.new", payload).await;
    }
    drain(&config).await;
    let verdict = verify(&config, &EVERYTHING).await;
    verdict.finds(&[]).counts("records", 2).counts("shared", 1);
    for file in files_under(&config.output()) {
        fs::remove_file(file).unwrap();
    }
    verify(&config, &STREAM_TOO)
        .await
        .finds(&["missing 2", "missing 3", "missing 4"]);
}

#[tokio::test]
async fn a_record_may_lack_its_body_only_if_the_consumer_leaves_bodies_out() {
    let rig = Rig::with_payloads(["body"]).await;
    let bare =
        with_ledger(rig.config()).merge(json!({"consumer_management": {"headers_only": true}}));
    drain(&bare).await;
    let verdict = verify(&bare, &EVERYTHING).await;
    verdict.finds(&[]).counts("matched_without_body", 1);
    rig.js.create_consumer(STREAM, "whole", json!({})).await;
    let whole = bare.as_consumer("whole");
    verify(&whole, &STREAM_TOO).await.finds(&["altered 1"]);
}

#[tokio::test]
async fn a_fan_out_is_held_to_its_routes() {
    let rig = Rig::with_subjects(&["orders.both", "orders.one", "orders.none"]).await;
    let route = |name: &str, targets| json!({"name": name, "match": {"subject": format!("orders.{name}")}, "targets": targets});
    let routes = [route("both", json!(["a", "b"])), route("one", json!(["a"]))];
    let sinks = json!({"a": file_sink("a"), "b": file_sink("b")});
    let routing = json!({"no_match": "ignore", "routes": routes});
    let config = with_ledger(rig.config()).with_fanout(sinks, routing);
    drain(&config).await;
    let verdict = verify(&config, &EVERYTHING).await;
    verdict.finds(&[]).counts("signed", 3).counts("ignored", 1);
    fs::remove_file(&files_under(&config.directory().join("b"))[0]).unwrap();
    let verdict = verify(&config, &EVERYTHING).await;
    verdict
        .finds(&["missing 1", "removed 1"])
        .says(r#""sink":"b""#);
    let only_a = [&EVERYTHING[..], &["--sink-name", "a"]].concat();
    verify(&config, &only_a).await.finds(&[]);
}

async fn assert_story(config: &Config, options: &[&str], parts: &[&str]) {
    let trace = config.command("trace").args(options);
    let story = trace.exits_with(0).await.stdout;
    assert_says(&story, parts);
    assert_hides(&story, "confidential");
}

#[tokio::test]
async fn trace_tells_where_a_message_went_and_why() {
    let rig = Rig::start().await;
    for (id, payload) in [("good", r#""confidential""#), ("bad", "confidential")] {
        rig.publish(&[("Nats-Msg-Id", id)], payload).await;
    }
    let config = with_ledger(rig.config().strict());
    drain(&config).await;
    rig.publish(&[("Nats-Msg-Id", "late")], "1").await;
    let record = config.stored().remove(0);
    let hash = record["custody"]["record_hash"].as_str().unwrap();
    let stored = [
        "ORDERS:1 at",
        "no longer pending",
        "00001.json",
        hash,
        "its signature holds",
    ];
    assert_story(&config, &["--sequence", "1", SIGNED[0], SIGNED[1]], &stored).await;
    let refused = [
        "ORDERS:2 at",
        "on dead.orders",
        "SerializationError",
        "dead-lettered",
    ];
    assert_story(&config, &["--message-id", "bad"], &refused).await;
    assert_story(&config, &["--message-id", "late"], &["not delivered yet"]).await;
    let absent = config.command("trace").args(["--sequence", "9"]);
    absent.exits_with(1).await;

    assert_eq!(record["idempotency_key"], "stream-sequence:ORDERS:1");
    assert_eq!(record["storage"]["duplicate_policy"], "skip_existing");
    let letter = rig.letter_bodies().await.remove(0);
    assert_eq!(letter["dead_letter_subject"], "dead.orders");
    assert!(letter["received_at"].is_string() && letter["message_created_at"].is_string());
    drop(rig);
    let offline = [hash, "Not checked: NATS"];
    assert_story(&config, &["--message-id", "good"], &offline).await;
}

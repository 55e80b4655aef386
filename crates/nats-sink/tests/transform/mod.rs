//! Filters, maps and masks, and the commands that must apply them too.

mod language;
pub mod leaks;

use std::fs;

use nats_sink_model::encryption::decode_base64;
use nats_sink_model::gzip;
use serde_json::{Value, json};

use crate::custody::{EVERYTHING, STREAM_TOO, drain, verify, with_ledger};
use crate::support::{
    Config, KEY, Rig, assert_hides, assert_says, field, file_sink, records_under, sequences_under,
};

const MESSAGES: [&str; 4] = [
    r#"{"id":1,"net":2,"tax":0.5,"email":"ann@example.org","debug":true}"#,
    r#"{"type":"heartbeat"}"#,
    r#"{"id":3,"net":"ann@example.org","tax":1}"#,
    r#"{"id":4,"net":1,"tax":1}"#,
];

fn transformed(config: Config) -> Config {
    config.with_dead_letters().merge(json!({"transform": {
        "filter": r#".type != "heartbeat""#,
        "map": "del(.debug) | .total = .net + .tax",
        "mask": [{"path": "$.email", "with": "redact"}],
    }}))
}

fn payloads(config: &Config) -> Vec<Value> {
    let stored = config.stored().into_iter();
    stored.map(|record| record["payload"].clone()).collect()
}

#[tokio::test]
async fn a_worker_filters_maps_and_masks_and_verify_and_trace_agree() {
    let rig = Rig::with_payloads(MESSAGES).await;
    let config = with_ledger(transformed(rig.config())).measured();
    let run = drain(&config).await;
    assert_says(
        &run.stdout,
        &["Stored 2,", "dead-lettered 1, filtered 1 in"],
    );
    assert_hides(&run.log(), "ann@");
    rig.wait_until_settled().await;
    assert_eq!(
        payloads(&config),
        [
            json!({"id": 1, "net": 2, "tax": 0.5, "email": "***", "total": 2.5}),
            json!({"id": 4, "net": 1, "tax": 1, "total": 2}),
        ]
    );
    assert_eq!(config.extra_metric("messages_filtered_total"), 1);
    let letter = rig.letter_bodies().await.remove(0);
    let published = decode_base64(letter["payload_base64"].as_str().unwrap());
    assert_eq!(published.unwrap(), MESSAGES[2].as_bytes());
    assert_says(
        &letter["error"].to_string(),
        &["transform.map", "a string + a number"],
    );

    let verdict = verify(&config, &EVERYTHING).await;
    verdict
        .finds(&[])
        .counts("matched", 2)
        .counts("filtered", 1);
    let trace = config.run("trace --sequence 2", 0).await.stdout;
    assert_says(&trace, &["filtered: transform.filter", "filtered, record"]);
    assert_hides(&trace, "SHA-256");

    let other_map = config.changed(json!({"transform": {"map": "del(.debug) | .total = 2"}}));
    verify(&other_map, &STREAM_TOO).await.finds(&["altered 1"]);
    let no_filter = config.changed(json!({"transform": {"filter": null}}));
    verify(&no_filter, &STREAM_TOO).await.finds(&["missing 2"]);
}

#[tokio::test]
async fn the_steps_see_the_decoded_payload_and_so_does_verify() {
    let compress = |text: &str| gzip::compress(text.as_bytes(), gzip::USUAL_LEVEL);
    let rig = Rig::with_payloads(MESSAGES.map(compress)).await;
    let decoding = || rig.config_with(json!({"decode": [{"compression": "gzip"}]}));
    let (plain, masked) = (decoding().as_consumer("plain"), transformed(decoding()));
    for (config, stored) in [(&plain, 4), (&masked, 2)] {
        config.drain().await.expect_code(0);
        let verdict = verify(config, &STREAM_TOO).await;
        verdict.finds(&[]).counts("matched", stored);
    }
    // This is how the bytes as published begin, in base64.
    assert_says(&Value::from(plain.stored()).to_string(), &["H4sI"]);
    assert_hides(&Value::from(masked.stored()).to_string(), "H4sI");
}

#[tokio::test]
async fn what_was_stored_before_a_mask_is_counted_apart_and_not_altered() {
    let rig = Rig::with_payloads([MESSAGES[0]]).await;
    let config = rig.config();
    config.drain().await.expect_code(0);
    let verdict = verify(&transformed(config.clone()), &STREAM_TOO).await;
    verdict.finds(&[]).counts("matched_as_published", 1);
}

#[tokio::test]
async fn a_replay_and_a_redrive_apply_the_same_steps() {
    let rig = Rig::with_payloads(MESSAGES).await;
    let config = transformed(rig.config());
    let said = config.run("replay --start-sequence 1 --execute", 0).await;
    assert_says(
        &said.stdout,
        &["Written 2, duplicate 0, dead-lettered 1, skipped 1"],
    );
    assert_eq!(payloads(&config)[0]["email"], "***");

    let rig = Rig::with_payloads(MESSAGES).await;
    let config = transformed(rig.config());
    let failing = config.changed(json!({"transform": {"filter": "error"}}));
    failing.drain().await.expect_code(0);
    let redriven = config.command("dlq redrive --execute").finish().await;
    assert_says(
        &redriven.stdout,
        &["Written 2, duplicate 0, filtered 1, failed 1"],
    );
    assert_says(&redriven.stderr, &["sequence 3 was rejected again"]);
    assert_eq!(rig.dead_letters().await.len(), 1);
    fs::write(config.directory().join("fixed.json"), MESSAGES[0]).unwrap();
    let correct = "dlq redrive --original-sequence 3 --payload fixed.json --execute";
    config.run(correct, 0).await;
    assert_eq!(config.stored_sequences(), [1, 3, 4]);
    assert_hides(&Value::from(config.stored()).to_string(), "ann@");
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict.finds(&[]).counts("corrected_unjudged", 1);
}

#[tokio::test]
async fn a_spool_is_masked_on_its_way_out_and_its_hashes_follow() {
    let rig = Rig::with_payloads([MESSAGES[0]]).await;
    let custody = json!({"custody": {"enabled": true}});
    let spool = json!({"sink": {"type": "spool", "allow_unencrypted": true}});
    let spool = rig.config_with(spool).merge(custody.clone());
    spool.drain().await.expect_code(0);
    let target = transformed(rig.config_with(custody));
    let forward = spool.command("replay-spool").arg(target.save());
    forward.exits_with(0).await;
    assert_eq!(payloads(&target)[0]["email"], "***");
    verify(&target, &[]).await.finds(&[]).counts("verified", 1);
}

#[tokio::test]
async fn the_same_steps_on_both_sides_of_a_spool_store_what_a_worker_stores() {
    let rig = Rig::with_payloads([MESSAGES[0]]).await;
    let config = || {
        rig.config_with(json!({"transform": {
            "filter": ".debug",
            "map": "del(.debug) | .net += 1",
            "mask": [{"path": "$.email", "with": "hash", "key_b64": KEY}],
        }}))
    };
    let (direct, target) = (config().as_consumer("direct"), config());
    let spool = config().merge(json!({"sink": {"type": "spool", "allow_unencrypted": true}}));
    for worker in [&direct, &spool] {
        assert_says(&worker.drain().await.stdout, &["Stored 1,"]);
    }
    let forward = spool.command("replay-spool").arg(target.save());
    forward.exits_with(0).await;
    assert_eq!(payloads(&target), payloads(&direct));
}

#[tokio::test]
async fn routes_match_on_an_encrypted_payload_and_drop() {
    let rig = Rig::with_payloads(MESSAGES).await;
    let routes = json!([
        {"name": "noise", "match": {"filter": r#".type == "heartbeat""#}, "drop": true},
        {"name": "first", "match": {"filter": ".id == 1"}, "targets": "first"},
        {"name": "rest", "match": {"subject": ">"}, "targets": "rest"},
    ]);
    let sinks = json!({"first": file_sink("first"), "rest": file_sink("rest")});
    let config = rig.config().with_fanout(sinks, json!({"routes": routes}));
    let config = config.encrypted();
    assert_says(&config.run("validate", 0).await.stdout, &["noise: drop"]);
    assert_says(&config.drain().await.stdout, &["Stored 3,", "filtered 1"]);
    assert_eq!(sequences_under(&config.directory().join("first")), [1]);
    assert_eq!(sequences_under(&config.directory().join("rest")), [3, 4]);
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict.finds(&[]).counts("filtered", 1);
    let trace = config.run("trace --sequence 2", 0).await.stdout;
    assert_says(&trace, &["the route noise drops it"]);
}

#[tokio::test]
async fn messages_that_become_equal_stay_two_under_a_key_of_the_payload() {
    let rig = Rig::with_payloads([r#"{"pin":1}"#, r#"{"pin":2}"#]).await;
    let mask = json!({"mask": [{"path": "$.pin", "with": "redact"}]});
    for (name, transform) in [("mask", mask), ("map", json!({"map": "del(.pin)"}))] {
        let by_payload = json!({"filename_strategy": "payload_sha256"});
        let config = rig.config_with(json!({"transform": transform, "sink": by_payload}));
        for (consumer, summary) in [("a", "Stored 2,"), ("b", "Stored 0, duplicates 2")] {
            let run = config.as_consumer(&format!("{name}-{consumer}"));
            assert_says(&run.drain().await.stdout, &[summary]);
        }
        assert_eq!(records_under(&config.output()).len(), 2);
    }
}

#[tokio::test]
async fn a_faulty_expression_and_a_key_that_a_mask_erases_are_config_errors() {
    let faulty = Config::offline().merge(json!({"transform": {"filter": ".a | | .b"}}));
    let said = faulty.run("validate", 2).await.stderr;
    assert_says(&said, &["transform.filter: ", "character 6"]);
    let by_field = json!({"idempotency": {"strategy": "payload_field", "payload_field": "id"}});
    let by_column = json!({"fields": [field("id", "text")], "upsert_key": ["id"]});
    for key in [by_field, by_column] {
        let table = Config::offline().with_sink(json!({"type": "sqlite", "path": "a.db"}));
        let table = table.merge(json!({"sink": key}));
        let masked = |rule: Value| table.changed(json!({"transform": {"mask": [rule]}}));
        let redacted = masked(json!({"path": "$..id", "with": "redact"}));
        let said = redacted.run("validate", 2).await.stderr;
        assert_says(&said, &["transform.mask[0].path: ", "share a row"]);
        let hashed = masked(json!({"path": "$.id", "with": "hash", "key_b64": KEY}));
        assert_hides(&hashed.run("show-effective-config", 0).await.stdout, KEY);
    }
}

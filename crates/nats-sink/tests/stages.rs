//! The stages, and what is stored of a message, with the real executable and a real server.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nats_sink_model::config::Setting;
use nats_sink_model::encryption::{EncryptionConfig, Envelope, Keyring};
use serde_json::{Value, json};

use crate::support::{KEY, Rig, assert_hides, files_under};

const PLAINTEXT: &str = r#"{"card":"hunter2"}"#;

/// For each stage: a subject and a header that only it refuses.
const REFUSED: [(&str, &str, (&str, &str)); 7] = [
    (
        "mission_metadata",
        "orders.new",
        ("Nats-Sinks-Mission-Metadata", "{"),
    ),
    (
        "security_labels",
        "orders.new",
        ("Nats-Sinks-Security-Labels", "[]"),
    ),
    ("message_authenticity", "orders.signed", ("X", "1")),
    ("size_policy", "orders.new", ("Nats-Sinks-Labels", "a;b")),
    ("pre_sink_policy", "orders.ranked", ("X", "1")),
    (
        "custody",
        "orders.new",
        ("Nats-Sinks-Previous-Custody-Hash", "0"),
    ),
    (
        "priority_lanes",
        "orders.new",
        ("Nats-Sinks-Priority", "odd"),
    ),
];

fn every_stage() -> Value {
    json!({
        "mission_metadata": {"enabled": true},
        "security_labels": {"enabled": true},
        "message_authenticity": {
            "enabled": true,
            "unmatched_subject_action": "allow",
            "rules": [{"subject": "orders.signed", "key_id": "k", "key_b64": KEY}],
        },
        "encryption": {"enabled": true, "key_b64_env": "PAYLOAD_KEY"},
        "size_policy": {"enabled": true, "max_label_count": 1},
        "pre_sink_policy": {
            "enabled": true,
            "unmatched_subject_action": "allow",
            "rules": [{"subject": "orders.ranked", "require_priority": true}],
        },
        "custody": {"enabled": true, "include_previous_hash": true},
        "delivery": {"priority_lanes": {"enabled": true, "unknown_priority_action": "reject"}},
    })
}

fn decrypt(envelope: &[u8]) -> Vec<u8> {
    let section = json!({"enabled": true, "key_b64": KEY}).to_string();
    let keyring = Keyring::new(&EncryptionConfig::from_json(&section).unwrap(), "").unwrap();
    keyring.open(&Envelope::parse(envelope).unwrap()).unwrap()
}

#[tokio::test]
async fn each_stage_refuses_only_its_own_record_and_nothing_leaves_in_clear() {
    let rig = Rig::start().await;
    for (_, subject, header) in REFUSED {
        rig.js.publish("orders.new", PLAINTEXT).await;
        let headers = [header];
        rig.js
            .publish_with_headers(subject, &headers, PLAINTEXT)
            .await;
    }
    let config = rig.config().with_dead_letters().merge(every_stage());
    let run = config.command("run").env("PAYLOAD_KEY", KEY);
    let run = run.args(["--until-drained", "--log-level", "DEBUG"]);
    let log = run.exits_with(0).await.log();
    assert_hides(&log, &KEY[..16]);
    assert_hides(&log, "hunter2");

    let stored = config.stored();
    let sequences = stored.iter().map(|record| &record["stream_sequence"]);
    assert_eq!(Vec::from_iter(sequences), [1, 3, 5, 7, 9, 11, 13]);
    for record in &stored {
        let envelope = record["payload"].to_string();
        assert_eq!(decrypt(envelope.as_bytes()), PLAINTEXT.as_bytes());
    }
    let letters = rig.dead_letters().await;
    assert_eq!(letters.len(), REFUSED.len());
    for letter in letters {
        let body: Value = serde_json::from_slice(&letter.payload).unwrap();
        let (stage, ..) = REFUSED[body["stream_sequence"].as_u64().unwrap() as usize / 2 - 1];
        let refused_by = letter.headers.get("Nats-Sinks-Refused-By").unwrap();
        assert_eq!(refused_by.as_str(), stage);
        let envelope = BASE64_STANDARD.decode(body["payload_base64"].as_str().unwrap());
        assert_eq!(decrypt(&envelope.unwrap()), PLAINTEXT.as_bytes());
    }
}

#[tokio::test]
async fn a_message_that_cannot_be_encrypted_is_neither_acked_nor_dead_lettered() {
    let rig = Rig::start().await;
    rig.js.publish("orders.new", "x".repeat(70_000)).await;
    rig.js.publish("orders.new", "short").await;
    let config = rig.config_with(json!({"encryption": {
        "enabled": true, "key_b64": KEY, "algorithm": "aes-256-ccm", "nonce_size_bytes": 13,
    }}));
    let config = config.with_dead_letters();
    let log = config.drain().await.expect_code(1).log();
    assert!(log.contains("nonce_size_bytes"), "{log}");
    let stored = config.stored();
    assert!(stored.len() == 1 && stored[0]["stream_sequence"] == 2);
    assert!(rig.dead_letters().await.is_empty());
    assert_eq!(rig.consumer().await.unwrap().num_ack_pending, 1);
}

#[tokio::test]
async fn an_unusable_key_stops_the_run_before_any_fetch_and_is_not_shown() {
    let rig = Rig::start().await;
    let config = rig.config_with(every_stage());
    let run = config.command("run").env("PAYLOAD_KEY", &KEY[4..]);
    let failed = run.finish().await;
    let log = failed.log();
    assert_ne!(failed.code, Some(0));
    assert!(log.contains("encryption.key_b64_env"), "{log}");
    assert!(!log.contains(&KEY[4..20]), "{log}");
    assert!(rig.consumer().await.is_none());
}

#[tokio::test]
async fn max_batch_messages_caps_batches_and_refuses_nothing() {
    let rig = Rig::with_orders(20).await;
    let config = rig.config().with_dead_letters().merge(json!({
        "size_policy": {"enabled": true, "max_batch_messages": 2},
        "metrics": {"enabled": true, "snapshot_file": "metrics.json"},
    }));
    config.drain().await.expect_code(0);
    assert_eq!(config.stored().len(), 20);
    let counters = &config.snapshot()["counters"];
    let batches = counters["size_policy_batches_passed_total"].as_u64();
    assert!(batches >= Some(10), "{counters}");
}

#[tokio::test]
async fn json_is_stored_as_sent_and_as_text_if_too_deep_or_with_a_lone_surrogate() {
    let exact = r#"{"z":1.10,"a":[1E3,0.12345678901234567890123,1e999,"\u00e9"]}"#;
    let deep = "[".repeat(1001) + &"]".repeat(1001);
    let rig = Rig::with_payloads([exact, &deep, r#""\ud800""#]).await;
    let config = rig.config_with(json!({"custody": {"enabled": true}}));
    config.drain().await.expect_code(0);
    let read = |path| fs::read_to_string(path).unwrap();
    let files: Vec<_> = files_under(&config.output()).iter().map(read).collect();
    assert!(files[0].contains(exact), "{}", files[0]);
    for (index, text) in [(1, deep.as_str()), (2, r#""\ud800""#)] {
        let record: Value = serde_json::from_str(&files[index]).unwrap();
        assert_eq!(record["payload"]["payload"], text);
    }
}

#[tokio::test]
async fn repeated_headers_are_kept_and_a_size_with_underscores_is_malformed() {
    let rig = Rig::start().await;
    let headers = [("X-Tag", "a"), ("X-Tag", "b"), ("Nats-Msg-Size", "1_000")];
    rig.publish(&headers, "").await;
    let config = rig.config();
    config.drain().await.expect_code(0);
    let record = &config.stored()[0];
    assert_eq!(record["repeated_headers"], json!({"X-Tag": ["a", "b"]}));
    assert_eq!(record["metadata"]["headers"]["X-Tag"], "b");
    let presence = &record["metadata"]["payload"];
    assert_eq!(presence["nats_msg_size_header_malformed"], true);
    assert_eq!(presence["omitted"], false);
}

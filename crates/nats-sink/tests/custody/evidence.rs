//! A stored record alone tells how its message got there. `sql` has the databases' rows of the table.

use serde_json::json;

use super::destinations::storing_in;
use super::verify;
use crate::support::{Config, KEY, Minio, Rig, assert_says};

pub async fn rig_with_a_dated_message() -> Rig {
    let rig = Rig::start().await;
    let headers = [
        ("Nats-Msg-Id", "o-1"),
        ("Nats-Time-Stamp", "2026-01-02T03:04:05Z"),
    ];
    rig.publish(&headers, r#"{"id":1}"#).await;
    rig
}

/// `trace` takes all of these lines from the record, whatever the config says by then.
pub async fn assert_evidence(config: &Config, rules: &str) {
    config.drain().await.expect_code(0);
    let traced = config.command("trace").args(["--sequence", "1"]);
    let story = traced.exits_with(0).await.stdout;
    let consumer = config.json["nats"]["consumer"].as_str().unwrap();
    let parts = [
        "Created:     2026-01-02T03:04:05+00:00 on orders.new, id o-1\n",
        &format!(" to {consumer}, as delivery 1, redelivered: false\n"),
        ", as ORDERS:1\n",
        &format!("Rules:       {rules}\n"),
        "Hashes:      match: record ",
    ];
    assert_says(&story, &parts);
    assert!(!story.contains("(not recorded)"), "{story}");
}

#[tokio::test]
async fn each_local_destination_keeps_all_the_evidence() {
    let rig = rig_with_a_dated_message().await;
    let sealed = json!({"enabled": true, "key_b64": KEY});
    let archived = "mode append, key stream_sequence, duplicates skip_existing";
    let destinations = [
        (
            json!({"filename_strategy": "message_id", "duplicate_policy": "overwrite"}),
            "mode one_file_per_message, key message_id, duplicates overwrite",
        ),
        (json!({"type": "archive", "format": "jsonl"}), archived),
        (json!({"type": "archive", "format": "parquet"}), archived),
        (
            json!({"type": "spool", "duplicate_policy": "fail", "encryption": sealed}),
            "mode one_file_per_message, key stream_sequence, duplicates fail",
        ),
        (
            json!({"type": "review_package", "enabled": true, "duplicate_policy": "fail"}),
            "mode one_folder_per_message, key stream_sequence, duplicates fail",
        ),
    ];
    for (index, (sink, rules)) in destinations.into_iter().enumerate() {
        let config = storing_in(&rig, index, sink);
        assert_evidence(&config, rules).await;
        verify(&config, &[]).await.finds(&[]).counts("verified", 1);
    }
}

#[tokio::test]
async fn an_object_or_its_sidecar_keeps_all_the_evidence() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    let rig = rig_with_a_dated_message().await;
    let _ = minio.bucket("events").await;
    for (index, format) in ["envelope", "payload"].into_iter().enumerate() {
        let sink = json!({
            "type": "s3", "directory": null, "bucket": "events", "prefix": format,
            "object_format": format, "metadata_mode": "sidecar", "key_strategy": "message_id",
        });
        let config = storing_in(&rig, index, sink).merge(json!({"sink": minio.connection()}));
        let rules = format!("mode {format}, key message_id, duplicates skip_existing");
        assert_evidence(&config, &rules).await;
    }
}

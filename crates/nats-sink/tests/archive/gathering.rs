//! When a file is cut.

use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::Info;
use serde_json::json;

use super::{in_folder, lines_per_file};
use crate::support::Rig;

#[tokio::test]
async fn an_idle_stream_is_flushed_at_its_age_and_not_before() {
    let rig = Rig::start().await;
    let config = in_folder(&rig, json!({"format": "jsonl", "max_age_seconds": 2}));
    let mut worker = config.worker();
    let is_pulled = |info: Info| info.num_waiting > 0;
    rig.wait_for_consumer("an open pull", is_pulled).await;
    let started = Instant::now();
    for _ in 0..3 {
        rig.js.publish("orders.a", "{}").await;
    }
    rig.wait_until_settled().await;
    // A redelivery would mean that it waited out the ACK wait instead.
    assert!(started.elapsed() >= Duration::from_secs(2));
    assert_eq!(rig.consumer().await.unwrap().delivered.consumer_sequence, 3);
    assert_eq!(lines_per_file(&config).iter().sum::<usize>(), 3);
    assert_eq!(worker.terminate().await, Some(0));
}

#[tokio::test]
async fn a_consumer_that_we_create_lets_files_fill_and_a_backlog_is_not_kept_waiting() {
    let rig = Rig::start().await;
    rig.js.publish_numbered("orders.a", 5500).await;
    let sink = json!({"format": "jsonl", "max_records": 2500, "max_age_seconds": 600, "partition": "none"});
    let config = in_folder(&rig, sink);
    let _worker = config.worker();
    rig.wait_until_settled().await;
    assert_eq!(lines_per_file(&config), [2500, 2500, 500]);
    let consumer = rig.consumer().await.unwrap().config;
    assert_eq!(consumer.max_ack_pending, 5000);
    assert_eq!(consumer.ack_wait.as_secs(), 630);
}

#[tokio::test]
async fn a_backlog_that_fits_in_one_fetch_is_not_kept_waiting() {
    let rig = Rig::start().await;
    rig.js.publish_numbered("orders.a", 10).await;
    let config = in_folder(&rig, json!({"format": "jsonl", "max_age_seconds": 600}));
    let _worker = config.worker();
    rig.wait_until_settled().await;
    assert_eq!(lines_per_file(&config), [10]);
}

#[tokio::test]
async fn a_bound_consumer_is_flushed_at_its_limit_and_the_log_says_why() {
    let rig = Rig::start().await;
    rig.create_consumer(json!({"max_ack_pending": 1000})).await;
    rig.js.publish_numbered("orders.a", 3000).await;
    let sink = json!({"format": "jsonl", "max_records": 3000, "max_age_seconds": 600, "partition": "none"});
    let config = in_folder(&rig, sink);
    let mut worker = config.worker();
    let line = worker.wait_for_log("committing 1000 records early").await;
    assert!(line.contains("max_ack_pending"), "{line}");
    rig.wait_until_settled().await;
    assert_eq!(lines_per_file(&config).iter().sum::<usize>(), 3000);
}

#[tokio::test]
async fn a_server_that_caps_the_pending_limit_still_gets_a_consumer() {
    let limits = "jetstream { limits { max_ack_pending: 50 } }";
    let rig = Rig::on(crate::support::Server::with_config(limits).await).await;
    rig.js.publish_numbered("orders.a", 120).await;
    let config = in_folder(&rig, json!({"format": "jsonl"}));
    let log = config.drain().await.expect_code(0).log();
    assert!(log.contains("Commits may be smaller"), "{log}");
    assert_eq!(lines_per_file(&config).iter().sum::<usize>(), 120);
}

#[tokio::test]
async fn a_file_grows_far_past_the_memory_budget_without_a_redelivery() {
    let rig = Rig::start().await;
    let body = json!({"text": "x".repeat(50_000)}).to_string();
    for _ in 0..300 {
        rig.js.publish("orders.a", body.clone()).await;
    }
    let sink = json!({"format": "jsonl", "max_age_seconds": 600, "partition": "none"});
    let budget = json!({"delivery": {"max_in_flight_bytes": 8 << 20}});
    let config = in_folder(&rig, sink).merge(budget);
    let _worker = config.worker();
    rig.wait_until_settled().await;
    assert_eq!(lines_per_file(&config), [300]);
    let delivered = rig.consumer().await.unwrap().delivered;
    assert_eq!(delivered.consumer_sequence, 300);
}

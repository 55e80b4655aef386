//! Real workers that are killed and frozen. The files must hold each message once.

use std::time::Duration;

use serde_json::json;

use super::{in_folder, read, sequence};
use crate::support::{Config, Process, Rig, STREAM, SUBJECTS, Signal, wait_until};

const ROUNDS: u64 = 8;
const MESSAGES_PER_ROUND: u64 = 300;

/// Small commits of a size that differs between workers, so that redeliveries regroup.
fn worker(config: &Config, max_records: u64, max_age_seconds: f64) -> Process {
    let settings = json!({
        "sink": {"max_records": max_records, "max_age_seconds": max_age_seconds},
        "consumer_management": {"ack_wait_seconds": 1, "max_ack_pending": 1000},
    });
    config.changed(settings).worker()
}

async fn assert_holds_each_once(config: &Config, count: u64) {
    let records = read(&config.json["sink"]).await;
    let mut sequences: Vec<_> = records.iter().map(sequence).collect();
    sequences.sort_unstable();
    assert_eq!(sequences, Vec::from_iter(1..=count));
}

async fn delivered(rig: &Rig) -> u64 {
    let consumer = rig.consumer().await;
    consumer.map_or(0, |info| info.delivered.consumer_sequence)
}

/// In each round one worker is killed in mid-work, while a second is frozen in mid-work.
pub(super) async fn survive_kills_beside_a_second_worker(rig: &Rig, config: &Config) {
    let mut second = worker(config, 17, 0.1);
    for round in 0..ROUNDS {
        // Under the small budget even these commits are streamed, and their records dropped.
        let budget = [256 << 20, 256 << 10][round as usize % 2];
        let limited = config.changed(json!({"delivery": {"max_in_flight_bytes": budget}}));
        let mut first = worker(&limited, 20 + round, 0.1);
        first.wait_for_log("draining stream").await;
        second.signal(Signal::CONT);
        rig.js
            .publish_numbered("orders.a", MESSAGES_PER_ROUND)
            .await;
        // This only varies the moment. Any moment must do.
        tokio::time::sleep(Duration::from_millis(round * round * 3)).await;
        second.signal(Signal::STOP);
        first.kill();
    }
    let mut last = worker(config, 200, 0.1);
    rig.wait_until_settled().await;
    let count = ROUNDS * MESSAGES_PER_ROUND;
    assert!(delivered(rig).await > count, "no kill hit any work");
    assert_holds_each_once(config, count).await;
    second.signal(Signal::CONT);
    for worker in [&mut second, &mut last] {
        assert_eq!(worker.terminate().await, Some(0));
    }
    assert_holds_each_once(config, count).await;
}

pub(super) async fn survive_a_commit_after_redelivery(rig: &Rig, config: &Config) {
    let mut slow = worker(config, 1000, 3600.0);
    slow.wait_for_log("draining stream").await;
    // One at a time, so that they are no backlog, which would be committed at once.
    for count in 1..=10 {
        rig.js.publish("orders.a", "{}").await;
        wait_until("a delivery", async || delivered(rig).await >= count).await;
    }
    slow.signal(Signal::STOP);
    assert!(read(&config.json["sink"]).await.is_empty());
    rig.js.publish_numbered("orders.a", 5).await;
    let mut quick = worker(config, 4, 0.1);
    rig.wait_until_settled().await;
    assert_eq!(quick.terminate().await, Some(0));
    assert_holds_each_once(config, 15).await;
    slow.signal(Signal::CONT);
    // It commits what it holds as it stops.
    assert_eq!(slow.terminate().await, Some(0));
    assert_holds_each_once(config, 15).await;
}

#[tokio::test]
async fn a_folder_holds_each_message_once_after_kills_beside_a_second_worker() {
    let rig = Rig::start().await;
    survive_kills_beside_a_second_worker(&rig, &in_folder(&rig, json!({}))).await;
}

#[tokio::test]
async fn a_slow_worker_adds_nothing_to_a_folder_after_its_messages_went_to_another() {
    let rig = Rig::start().await;
    survive_a_commit_after_redelivery(&rig, &in_folder(&rig, json!({"format": "jsonl"}))).await;
}

#[tokio::test]
async fn a_new_consumer_adds_nothing_and_a_recreated_stream_adds_everything() {
    let rig = Rig::start().await;
    let config = in_folder(&rig, json!({}));
    rig.js.publish_numbered("orders.a", 10).await;
    config.drain().await.expect_code(0);
    let again = config.as_consumer("again");
    again.drain().await.expect_code(0);
    assert_holds_each_once(&config, 10).await;
    let settings = json!({"subjects": [SUBJECTS]});
    rig.js.recreate_stream(STREAM, settings).await;
    rig.js.publish_numbered("orders.a", 10).await;
    config.drain().await.expect_code(0);
    assert_eq!(read(&config.json["sink"]).await.len(), 20);
}

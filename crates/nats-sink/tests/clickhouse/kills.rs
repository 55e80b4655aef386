//! Two workers that are killed at random, with inserts that outlive them.
//!
//! `NATS_SINK_TEST_MESSAGES` and `NATS_SINK_TEST_KILLS` set the size of a run.

use std::time::Duration;

use async_nats::jetstream::consumer::Info;
use serde_json::json;

use super::server::ClickHouse;
use crate::support::{Rig, field};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap())
}

#[tokio::test]
async fn kills_of_two_workers_leave_each_message_once() {
    let count = setting("NATS_SINK_TEST_MESSAGES", 3000);
    let kills = setting("NATS_SINK_TEST_KILLS", 6);
    let (server, rig) = (ClickHouse::current().await, Rig::start().await);
    let (share, mut random) = (count / kills, fastrand::Rng::with_seed(1));
    let consumer = json!({"ack_wait": 2_000_000_000, "max_ack_pending": count});
    rig.create_consumer(consumer).await;
    let settings = json!({"fields": [field("id", "integer")], "flush_records": share / 2});
    let config = server.worker_config(&rig, settings);
    server.fault(json!({"delay_ms": 100})).await;
    let mut workers = [config.worker(), config.worker()];
    for round in 1..=kills {
        // Each kill has messages of its own, so none comes after the work is done.
        let (before, left) = (server.requests().await.len(), count - share * (round - 1));
        let more = if round == kills { left } else { share };
        rig.js.publish_numbered("orders.new", more).await;
        let is_inserting = async || {
            let is_insert = |it: &serde_json::Value| {
                it["query"].as_str().unwrap().starts_with("INSERT") && it["error"].is_null()
            };
            server.requests().await[before..].iter().any(is_insert)
        };
        crate::support::wait_until("an insert", is_inserting).await;
        tokio::time::sleep(Duration::from_millis(random.u64(..150))).await;
        let victim = &mut workers[random.usize(..2)];
        victim.kill();
        *victim = config.worker();
    }
    let mut unsettled = u64::MAX;
    while unsettled > 0 {
        let of = |info: &Info| info.num_pending + info.num_ack_pending as u64;
        rig.wait_for_consumer("progress", |it| of(&it) < unsettled)
            .await;
        unsettled = of(&rig.consumer().await.unwrap());
    }
    let redelivered = rig.consumer().await.unwrap().delivered.consumer_sequence - count;
    println!("{kills} kills, {count} messages, {redelivered} redeliveries");
    assert!(redelivered > 0, "no kill hit a worker with messages");
    assert!(rig.dead_letters().await.is_empty());
    server.assert_holds_once(count).await;
}

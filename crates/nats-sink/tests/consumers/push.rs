use async_nats::jetstream::consumer::Info;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::gate::GatedWorker;
use super::{Tap, settings, strict};
use crate::support::{Config, Rig, assert_says, wait_until};

fn pushed(rig: &Rig, push_consumer: Value) -> Config {
    rig.config_with(
        json!({"push_consumer": {"enabled": true, "deliver_subject": "deliver.orders"}}),
    )
    .merge(json!({"push_consumer": push_consumer}))
}

async fn publish_padded(rig: &Rig, count: u64, size_bytes: usize) {
    let payload = json!("x".repeat(size_bytes)).to_string();
    for _ in 0..count {
        rig.js.publish("orders.new", payload.clone()).await;
    }
}

#[tokio::test]
async fn pushed_messages_are_stored_or_dead_lettered_within_the_queues_limit() {
    let rig = Rig::with_orders(30).await;
    rig.js.publish("orders.new", "not JSON").await;
    let config = strict(pushed(&rig, json!({"pending_msgs_limit": 7})));
    config.drain().await.expect_code(0);
    assert_eq!(config.stored_sequences(), Vec::from_iter(1..=30));
    assert_eq!(rig.dead_letters().await.len(), 1);
    assert_eq!(settings(&rig).await["max_ack_pending"], 7);
    let delivered = rig.consumer().await.unwrap().delivered;
    assert_eq!(delivered.consumer_sequence, 31);
}

#[tokio::test]
async fn a_queue_group_shares_the_messages() {
    let rig = Rig::start().await;
    let configs = [(); 2].map(|()| pushed(&rig, json!({"deliver_group": "workers"})));
    let mut workers = configs.each_ref().map(Config::worker);
    for worker in &mut workers {
        worker.wait_for_log("draining stream").await;
    }
    let mut sent = 0;
    wait_until("both workers to have a share", async || {
        sent = rig.js.publish("orders.new", "{}").await;
        configs.iter().all(|config| !config.stored().is_empty())
    })
    .await;
    rig.wait_until_settled().await;
    let mut stored = configs.each_ref().map(Config::stored_sequences).concat();
    stored.sort_unstable();
    assert_eq!(stored, Vec::from_iter(1..=sent));
    for worker in &mut workers {
        assert_eq!(worker.terminate().await, Some(0));
    }
}

#[tokio::test]
async fn a_second_worker_without_a_group_is_refused() {
    let rig = Rig::start().await;
    let config = pushed(&rig, json!({}));
    let _first = config.worker();
    let is_bound = |info: Info| info.push_bound;
    rig.wait_for_consumer("the first worker", is_bound).await;
    let log = config.drain().await.expect_code(1).log();
    assert_says(&log, &["another subscriber", "deliver_group"]);
}

#[tokio::test]
async fn flow_control_holds_the_server_back_until_the_sink_goes_on() {
    const COUNT: u64 = 40;
    let rig = Rig::start().await;
    publish_padded(&rig, COUNT, 500_000).await;
    let mut resumptions = Tap::on(&rig, "$JS.FC.>").await;
    let config =
        pushed(&rig, json!({"flow_control": true})).merge(json!({"delivery": {"batch_size": 1}}));
    let worker = GatedWorker::start(&config).await;
    assert_eq!(settings(&rig).await["flow_control"], true);
    assert!(rig.consumer().await.unwrap().num_pending > 0);
    worker.open();
    rig.wait_until_settled().await;
    resumptions.wait_for(1, "").await;
    assert_eq!(worker.sequences(), Vec::from_iter(1..=COUNT));
    worker.stop().await;
}

#[tokio::test]
async fn heartbeats_are_not_stored_and_their_end_is_reported() {
    let mut rig = Rig::start().await;
    let config = pushed(&rig, json!({"idle_heartbeat_seconds": 0.1}));
    let mut worker = config.worker();
    worker.wait_for_log("draining stream").await;
    Tap::on(&rig, "deliver.orders").await.wait_for(3, "").await;
    rig.server.process.signal(Signal::STOP);
    worker.wait_for_log("heartbeats of consumer").await;
    rig.server.process.signal(Signal::CONT);
    rig.js.publish("orders.new", "{}").await;
    rig.wait_until_settled().await;
    assert_eq!(worker.terminate().await, Some(0));
    assert_eq!(config.stored_sequences(), [1]);
}

#[tokio::test]
async fn what_overflows_the_queue_comes_again_with_a_nak_or_without() {
    const COUNT: u64 = 20;
    for (action, ack_wait_seconds) in [("nak", 600), ("leave_unacked", 1)] {
        let rig = Rig::start().await;
        publish_padded(&rig, COUNT, 1000).await;
        let mut answers = Tap::on(&rig, "$JS.ACK.>").await;
        let queue = json!({"pending_bytes_limit": 8192, "queue_overflow_action": action});
        let config = pushed(&rig, queue).merge(json!({
            "consumer_management": {"ack_wait_seconds": ack_wait_seconds},
            "delivery": {"batch_size": 1, "retry_backoff_ms": 100},
        }));
        let worker = GatedWorker::start(&config).await;
        wait_until("a redelivery", async || {
            rig.consumer().await.unwrap().delivered.consumer_sequence > COUNT
        })
        .await;
        assert_eq!(answers.count("+ACK"), 0);
        worker.open();
        rig.wait_until_settled().await;
        assert_eq!(answers.count("-NAK") > 0, action == "nak");
        assert_eq!(worker.sequences(), Vec::from_iter(1..=COUNT));
        worker.stop().await;
    }
}

#[tokio::test]
async fn a_stop_stores_what_is_queued_unless_the_drain_timeout_hands_it_back() {
    const COUNT: u64 = 20;
    for (drain_timeout_ms, stores_all) in [(30_000, true), (0, false)] {
        let rig = Rig::with_orders(COUNT).await;
        let mut answers = Tap::on(&rig, "$JS.ACK.>").await;
        let config = pushed(&rig, json!({"drain_timeout_ms": drain_timeout_ms}))
            .merge(json!({"delivery": {"batch_size": 1}}));
        let worker = GatedWorker::start(&config).await;
        let consumer = async || rig.consumer().await.unwrap();
        wait_until("every delivery", async || consumer().await.num_pending == 0).await;
        worker.open();
        worker.stop().await;
        let left = consumer().await.num_ack_pending;
        assert_eq!(left == 0, stores_all);
        assert_eq!(answers.wait_for(left, "-NAK").await, left);
    }
}

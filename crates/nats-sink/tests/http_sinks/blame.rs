//! Whose fault a failure is, from the stream to an endpoint.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_nats::jetstream::consumer::Info;
use nats_sink_net::recorder::{Recorder, Reply};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Config, Rig, http_sink};

/// Answers the message whose payload is `"odd"` with `status`, and notes the others.
fn endpoint(status: u16) -> (Recorder, Arc<Mutex<BTreeSet<u64>>>) {
    let stored = Arc::new(Mutex::new(BTreeSet::new()));
    let noted = Arc::clone(&stored);
    let server = Recorder::start(move |request| {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        if body["payload"] == "odd" {
            return Reply::status(status);
        }
        let sequence = body["stream_sequence"].as_u64().unwrap();
        noted.lock().insert(sequence);
        Reply::status(200)
    });
    (server, stored)
}

fn with_sink(rig: &Rig, sink: Value) -> Config {
    let config = rig.config().with_dead_letters().with_sink(sink);
    config.merge(json!({"delivery": {"retry_backoff_ms": 50, "retry_backoff_max_ms": 200}}))
}

async fn publish_with_one_odd(rig: &Rig) {
    rig.js.publish_numbered("orders.new", 10).await;
    rig.js.publish("orders.new", r#""odd""#).await;
    rig.js.publish_numbered("orders.new", 289).await;
}

#[tokio::test]
async fn a_message_that_alone_always_gets_500_is_dead_lettered_and_starves_no_other() {
    let (rig, (server, stored)) = (Rig::start().await, endpoint(500));
    publish_with_one_odd(&rig).await;
    let config = with_sink(&rig, http_sink(&server.url("/in")));
    let log = config.drain().await.expect_code(0).log();
    assert!(log.contains("sequence 11 was dead-lettered"), "{log}");
    assert_eq!(stored.lock().len(), 299);
    assert_eq!(rig.dead_letters().await.len(), 1);
}

#[tokio::test]
async fn a_message_that_alone_always_gets_503_waits_and_holds_up_no_other() {
    let (rig, (server, stored)) = (Rig::start().await, endpoint(503));
    publish_with_one_odd(&rig).await;
    let config = with_sink(&rig, http_sink(&server.url("/in")));
    let config = config.merge(json!({"consumer_management": {"ack_wait_seconds": 2}}));
    let log = config.drain().await.expect_code(1).log();
    assert!(log.contains("the first at sequence 11"), "{log}");
    assert_eq!(stored.lock().len(), 299);
    assert_eq!(rig.consumer().await.unwrap().num_ack_pending, 1);
    assert!(rig.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_route_with_only_optional_targets_needs_one_of_them_to_store() {
    let rig = Rig::start().await;
    let [first, second] = [(); 2].map(|()| Recorder::scripted([Reply::status(503)]));
    let targets = ["a", "b"].map(|sink| json!({"sink": sink, "required": false}));
    let route = json!({"name": "all", "match": {"subject": ">"}, "targets": targets});
    let config = with_sink(&rig, json!({"type": "fanout"})).merge(json!({
        "sinks": {"a": http_sink(&first.url("/in")), "b": http_sink(&second.url("/in"))},
        "routing": {"enabled": true, "routes": [route]},
        "delivery": {"max_retries": 1000},
    }));
    rig.js.publish_numbered("orders.new", 5).await;
    let _worker = config.worker();
    let are_retried = |info: Info| info.num_redelivered == 5;
    rig.wait_for_consumer("redeliveries", are_retried).await;
    assert_eq!(rig.consumer().await.unwrap().num_ack_pending, 5);
    second.answer(|_| Reply::status(200));
    rig.wait_until_settled().await;
    assert!(rig.dead_letters().await.is_empty());
}

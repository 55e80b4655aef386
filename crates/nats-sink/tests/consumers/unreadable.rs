//! Messages that the server stores and the client library cannot parse.

use std::sync::atomic::Ordering;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::{managed, strict};
use crate::support::{Config, RawMessage, Rig, assert_says, publish_raw, wait_until};

const PLAIN: RawMessage = (b"orders.new", b"NATS/1.0\r\nB: 2\r\n\r\n");
const LATIN_1_SUBJECT: RawMessage = (b"orders.z\xfcrich", PLAIN.1);
const LATIN_1_VALUE: RawMessage = (PLAIN.0, b"NATS/1.0\r\nA: Z\xfcrich\r\nB: 2\r\n\r\n");
const ODD: [RawMessage; 8] = [
    LATIN_1_SUBJECT,
    LATIN_1_VALUE,
    (b"orders.no\xc2\xa0break", PLAIN.1),
    (PLAIN.0, b"NATS/1.0\r\nA a: 1\r\nB: 2\r\n\r\n"),
    (
        PLAIN.0,
        b"NATS/1.0\r\nGr\xc3\xb6\xc3\x9fe: 1\r\nB: 2\r\n\r\n",
    ),
    (PLAIN.0, b"NATS/1.0\r\nno colon\r\nB: 2\r\n\r\n"),
    (PLAIN.0, b"NATS/1.0 what\r\nB: 2\r\n\r\n"),
    (PLAIN.0, b"HTTP/1.1\r\nB: 2\r\n\r\n"),
];

fn quick(rig: &Rig, consumer_management: Value) -> Config {
    managed(rig, consumer_management)
        .measured()
        .merge(json!({"nats": {"reconnect_time_wait_seconds": 1}}))
}

fn raw(headers: &Value, part: &str) -> Option<Vec<u8>> {
    let text = headers[format!("X-Nats-Sinks-Raw-{part}")].as_str()?;
    Some(BASE64.decode(text).unwrap())
}

fn drops(config: &Config) -> u64 {
    let count = &config.snapshot()["counters"]["nats_connection_disconnected_total"];
    count.as_u64().unwrap_or(0)
}

/// When this fails, the tolerant reader can go.
#[tokio::test]
async fn the_client_library_still_cannot_read_them() {
    let rig = Rig::start().await;
    for odd in ODD {
        let client = rig.server.jetstream().await.context.client();
        let _subscriber = client.subscribe("orders.>").await.unwrap();
        client.request("$JS.API.INFO", "".into()).await.unwrap();
        publish_raw(&rig, &[odd], "{}").await;
        let connects = || client.statistics().connects.load(Ordering::Relaxed);
        wait_until("the client to drop its link", async || connects() > 1).await;
    }
}

#[tokio::test]
async fn each_is_stored_with_its_bytes_whether_pulled_or_pushed() {
    let rig = Rig::start().await;
    let messages = [&[PLAIN], &ODD[..], &[PLAIN]].concat();
    publish_raw(&rig, &messages, "{}").await;
    let push = json!({"enabled": true, "deliver_subject": "deliver", "deliver_group": "workers"});
    for sections in [
        json!({}),
        json!({"nats": {"consumer": "pushed"}, "push_consumer": push}),
    ] {
        let config = quick(&rig, json!({"ack_wait_seconds": 2})).merge(sections);
        let log = config.drain().await.expect_code(0).log();
        assert_says(&log, &["now read on a second connection"]);
        let mut stored = config.stored();
        stored.sort_by_key(|record| record["stream_sequence"].as_u64());
        assert_eq!(stored.len(), messages.len());
        for (record, (subject, block)) in stored.iter().zip(&messages) {
            let headers = &record["metadata"]["headers"];
            let as_text = record["subject"].as_str().unwrap().into();
            assert_eq!(raw(headers, "Subject").unwrap_or(as_text), *subject);
            assert_eq!(raw(headers, "Headers").unwrap_or(PLAIN.1.into()), *block);
            assert_eq!(headers["B"], "2");
        }
        assert_eq!(stored[1]["subject"], "orders.z%FCrich");
        assert_eq!(stored[2]["metadata"]["headers"]["A"], "Z%FCrich");
        assert_eq!(stored[9]["metadata"]["headers"], json!({"B": "2"}));
    }
}

#[tokio::test]
async fn a_stream_of_nothing_else_costs_one_reconnect_and_one_batch_of_redeliveries() {
    const COUNT: u64 = 500;
    let rig = Rig::start().await;
    publish_raw(&rig, &[LATIN_1_VALUE; COUNT as usize], "{}").await;
    let config =
        quick(&rig, json!({"ack_wait_seconds": 8})).merge(json!({"delivery": {"batch_size": 20}}));
    config.drain().await.expect_code(0);
    assert_eq!(config.stored_sequences(), Vec::from_iter(1..=COUNT));
    assert_eq!(drops(&config), 1);
    let deliveries = rig.consumer().await.unwrap().delivered.consumer_sequence;
    assert!(deliveries <= COUNT + 20, "{deliveries}");
}

#[tokio::test]
async fn one_with_a_single_delivery_is_read_at_once_and_can_be_dead_lettered() {
    let rig = Rig::start().await;
    publish_raw(&rig, &[LATIN_1_SUBJECT], "not JSON").await;
    publish_raw(&rig, &[LATIN_1_VALUE], "{}").await;
    let config = strict(quick(&rig, json!({"max_deliver": 1})));
    config.drain().await.expect_code(0);
    assert_eq!((config.stored_sequences(), drops(&config)), (vec![2], 0));
    let letter = rig.letter_bodies().await.remove(0);
    let subject = raw(&letter["headers"], "Subject").unwrap();
    assert_eq!(subject, LATIN_1_SUBJECT.0);
}

#[tokio::test]
async fn the_second_connection_comes_back_after_a_restart() {
    let mut rig = Rig::start().await;
    let config = quick(&rig, json!({"max_deliver": 1}));
    let mut worker = config.worker();
    publish_raw(&rig, &[LATIN_1_VALUE], "{}").await;
    rig.wait_until_settled().await;
    rig.restart_server().await;
    publish_raw(&rig, &[LATIN_1_SUBJECT], "{}").await;
    config.wait_until_stored(2).await;
    assert_eq!(worker.terminate().await, Some(0));
    assert_eq!(drops(&config), 1);
}

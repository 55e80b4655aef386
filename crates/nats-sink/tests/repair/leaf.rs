//! Reading a stream from the other side of a leaf link, which no answer may break.

use serde_json::json;

use super::{consumer_count, strict};
use crate::support::{Config, Rig, STREAM, SUBJECTS, Server, assert_says};

/// Streams on a hub, and a config that reaches them through a leaf.
async fn hub_and_leaf(retention: &str) -> (Rig, Server, Config) {
    let hub = "jetstream { domain: hub }\nleafnodes { host: 127.0.0.1, port: -1 }";
    let mut hub = Server::with_config(hub).await;
    let leaf = hub.leaf_config().await;
    let (rig, leaf) = (Rig::on(hub).await, Server::with_config(&leaf).await);
    let settings = json!({"subjects": [SUBJECTS], "retention": retention});
    rig.js.recreate_stream(STREAM, settings).await;
    leaf.wait_for_hub().await;
    let config = Config::new(&leaf.url()).merge(json!({"nats": {"jetstream_domain": "hub"}}));
    (rig, leaf, strict(config))
}

fn json_of(bytes: usize) -> String {
    format!("\"{}\"", "x".repeat(bytes - 2))
}

async fn assert_never_dropped(mut leaf: Server) {
    leaf.stop().await;
    let log = leaf.process.log();
    assert_eq!(
        log.matches("Leafnode connection created").count(),
        1,
        "{log}"
    );
}

#[tokio::test]
async fn every_command_reads_a_large_message_across_a_leaf_link() {
    let (rig, leaf, config) = hub_and_leaf("limits").await;
    rig.js.publish_numbered("orders.new", 100).await;
    rig.js.publish("orders.new", json_of(1 << 20)).await;
    rig.js.publish("orders.new", "x".repeat(700_000)).await;
    config.drain().await.expect_code(0);
    rig.js.publish("orders.new", json_of(900_000)).await;
    for (command, words) in [
        ("status", "sequence 103"),
        (
            "inspect-ordered --start-sequence 101 --max-messages 1",
            "messages_seen=1",
        ),
        ("replay --start-time 1h --end-time 0s", "1 to 103"),
        ("verify --against-stream", "102"),
        ("trace --sequence 101", "1048576 bytes"),
        ("infer-fields", "$.id"),
        ("dlq list", "original 102"),
    ] {
        assert_says(&config.run(command, 0).await.stdout, &[words]);
    }
    let lenient = config.merge(json!({"sink": {"payload_mode": null}}));
    lenient.run("dlq redrive --execute", 0).await;
    assert!(rig.dead_letters().await.is_empty());
    assert_eq!(consumer_count(&rig).await, 1);
    assert_never_dropped(leaf).await;
}

#[tokio::test]
async fn across_a_leaf_link_a_stream_that_removes_what_is_read_loses_nothing() {
    for (retention, code, words) in [
        ("interest", 0, "messages_seen=2"),
        ("workqueue", 1, "max_msg_size"),
    ] {
        let (rig, leaf, config) = hub_and_leaf(retention).await;
        config.drain().await.expect_code(0);
        rig.js.publish("orders.new", "{}").await;
        config.run("inspect-ordered --max-messages 1", 0).await;
        rig.js.publish("orders.new", json_of(900_000)).await;
        assert_says(&config.run("status", 0).await.stdout, &["sequence 1"]);
        let done = config.run("inspect-ordered --max-messages 2", code).await;
        assert_says(&(done.stdout + &done.stderr), &[words]);
        assert_eq!(rig.js.messages(STREAM).await.len(), 2);
        assert_never_dropped(leaf).await;
    }
}

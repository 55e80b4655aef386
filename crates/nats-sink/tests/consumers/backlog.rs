//! Batches that grow with a backlog, and the consumer that lets them.

use serde_json::{Value, json};

use crate::support::{Config, Rig, file_sink};

const BACKLOG: u64 = 6000;

/// How many writes drain the backlog into a database, and the pending limit of the new consumer.
async fn drain_into_a_database(delivery: Value) -> (u64, i64) {
    let rig = Rig::start().await;
    rig.js.publish_numbered("orders.new", BACKLOG).await;
    let config = rig.config_with(json!({"delivery": delivery})).measured();
    let path = config.directory().join("orders.db");
    let config = config.with_sink(json!({"type": "sqlite", "path": path, "auto_create": true}));
    config.drain().await.expect_code(0);
    assert_eq!(rig.ack_floor().await, BACKLOG);
    let writes = config.snapshot()["counters"]["sink_batches_written_total"].as_u64();
    let consumer = rig.consumer().await.unwrap();
    (writes.unwrap(), consumer.config.max_ack_pending)
}

#[tokio::test]
async fn batches_for_a_database_grow_with_a_backlog_unless_the_config_gives_their_size() {
    let (writes, pending_limit) = drain_into_a_database(json!({})).await;
    assert!(writes < BACKLOG / 100, "{writes} writes");
    assert_eq!(pending_limit, 24_000);
    let (writes, pending_limit) = drain_into_a_database(json!({"batch_size": 100})).await;
    assert!(writes >= BACKLOG / 100, "{writes} writes");
    assert_eq!(pending_limit, 1000);
}

#[tokio::test]
async fn batches_grow_by_default_only_if_every_target_is_a_required_database() {
    let database = json!({"type": "sqlite", "path": "b.db"});
    for (second, is_required, size) in [
        (database.clone(), true, json!(2000)),
        (database, false, Value::Null),
        (file_sink("b"), true, Value::Null),
    ] {
        let sinks = json!({"a": {"type": "sqlite", "path": "a.db"}, "b": second});
        let targets = json!(["a", {"sink": "b", "required": is_required}]);
        let route = json!({"name": "all", "match": {"subject": ">"}, "targets": targets});
        let config = Config::offline().with_fanout(sinks, json!({"routes": [route]}));
        let shown = config.run("show-effective-config", 0).await.json();
        assert_eq!(shown["delivery"]["backlog_batch_size"], size);
    }
}

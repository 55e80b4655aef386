//! `replay` and `dlq redrive` into a table.

use serde_json::json;

use super::store::Store;
use crate::support::{Rig, field};

pub async fn a_replay_and_a_correction_store_each_message_once(store: &Store) {
    let rig = Rig::with_payloads([r#"{"id":1}"#, r#"{"id":"two"}"#]).await;
    let config = store.worker_config(&rig, json!({"fields": [field("id", "integer")]}));
    config.run("replay --start-sequence 1 --execute", 0).await;
    std::fs::write(config.directory().join("fixed.json"), r#"{"id":2}"#).unwrap();
    let correct = "dlq redrive --sequence 1 --payload fixed.json --execute";
    config.run(correct, 0).await;
    assert!(rig.dead_letters().await.is_empty());
    config.run("replay --start-sequence 1 --execute", 0).await;
    assert_eq!(store.select("id").await, ["1", "2"]);
}

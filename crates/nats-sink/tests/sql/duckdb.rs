//! What only DuckDB needs.

use std::sync::Arc;

use nats_sink_sinks::duckdb::{DuckdbFile, use_library};
use nats_sink_storage::sql::Database;
use serde_json::json;
use tempfile::TempDir;

use super::store::Store;
use crate::support::{Rig, duckdb, field};

impl Store {
    pub fn duckdb() -> Self {
        use_library(duckdb::library()).unwrap();
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("new folder/events.duckdb");
        let database = Arc::new(DuckdbFile::new(&path).unwrap());
        let place =
            json!({"type": "duckdb", "path": path, "flush_records": 200, "flush_interval_ms": 50});
        Self::embedded(place, database, folder)
    }
}

pub async fn an_analyst_can_hold_the_file_while_the_worker_runs(store: &Store) {
    let rig = Rig::with_orders(2).await;
    let config = store.worker_config(&rig, json!({"fields": [field("id", "integer")]}));
    let mut worker = config.worker();
    rig.wait_until_settled().await;

    let analyst = duckdb::hold(&store.path()).await;
    rig.js.publish("orders.new", r#"{"id":3}"#).await;
    worker
        .wait_for_log("waiting for it to close the file")
        .await;
    assert_eq!(rig.ack_floor().await, 2);
    drop(analyst);
    rig.wait_until_settled().await;

    let query = "SELECT list(id ORDER BY id), sum((payload_json->>'id')::INT) FROM events";
    assert_eq!(
        duckdb::query(&store.path(), query).await,
        json!([[[1, 2, 3], 6]])
    );
    assert!(rig.dead_letters().await.is_empty());
}

pub async fn a_repeated_check_leaves_the_file_to_an_analyst_but_misses_no_deletion(store: &Store) {
    assert_eq!(store.sink(json!({})).check().await, Ok(()));
    let sink = store.sink(json!({"auto_create": false}));
    assert_eq!(sink.check().await, Ok(()));
    let analyst = duckdb::hold(&store.path()).await;
    assert_eq!(sink.check().await, Ok(()));
    drop(analyst);
    std::fs::remove_file(store.path()).unwrap();
    assert!(sink.check().await.is_err());
}

pub async fn a_file_that_stays_open_is_not_committed_to_once_it_is_gone(store: &Store) {
    let file = DuckdbFile::new(&store.path()).unwrap();
    file.stay_open(true).await;
    let mut connection = file.connect().await.unwrap();
    connection.begin().await.unwrap();
    std::fs::remove_file(store.path()).unwrap();
    let refusal = connection.commit().await.unwrap_err().to_string();
    assert!(refusal.ends_with("moved, replaced or deleted"), "{refusal}");
    connection.close().await;

    let mut connection = file.connect().await.unwrap();
    let later = "CREATE TABLE later AS SELECT 7";
    connection.execute(later).await.unwrap();
    connection.close().await;
    file.stay_open(false).await;
    let stored = duckdb::query(&store.path(), "FROM later").await;
    assert_eq!(stored, json!([[7]]));
}

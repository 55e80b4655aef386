//! What only SQLite needs, and what needs just any database.

use serde_json::json;

use super::store::{Store, records, write};
use crate::support::{Rig, assert_says, duckdb, field, strace};

pub async fn a_file_that_is_deleted_takes_no_more_records(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    let (sink, records) = (store.sink(json!({"auto_create": false})), records(1..=2));
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    std::fs::remove_file(store.path()).unwrap();
    assert_eq!(write(&*sink, &records[1..]).await, "?");
}

pub async fn a_value_that_does_not_fit_is_dead_lettered_by_the_name_of_its_field(store: &Store) {
    let rig = Rig::start().await;
    for amount in ["100.25", "1.005", "9.5"] {
        let (headers, payload) = ([("X-Tenant", "acme")], format!(r#"{{"amount":{amount}}}"#));
        rig.js
            .publish_with_headers("orders.eu", &headers, payload)
            .await;
    }
    let tenant = json!({"name": "tenant", "from": "header:X-Tenant", "type": "text"});
    let settings = json!({"fields": [field("amount", "decimal(18,2)"), tenant]});
    let config = store.worker_config(&rig, settings);
    config.drain().await.expect_code(0);
    let stored = store.select("tenant, amount, amount > 20").await;
    assert_eq!(stored, ["acme|100.25|1", "acme|9.5|0"]);
    let [letter] = &rig.dead_letters().await[..] else {
        panic!("one message is at fault");
    };
    let letter = String::from_utf8_lossy(&letter.payload);
    assert_says(&letter, &["field amount (decimal(18,2), from $.amount)"]);
}

/// Each write to the database's log fails as on a full disk.
pub async fn a_full_disk_blames_no_record(store: &Store) {
    let Some(mut strace) = strace().await else {
        return;
    };
    store.sink(json!({})).check().await.unwrap();
    let rig = Rig::with_orders(5).await;
    let two_seconds = json!({"ack_wait": 2_000_000_000u64});
    rig.create_consumer(two_seconds).await;
    let config = store.worker_config(&rig, json!({}));
    let mut log = format!("{}-wal", store.path().display());
    if config.json["sink"]["type"] == "duckdb" {
        log = format!("{}.wal", store.path().display());
        strace = strace.env("DUCKDB_LIBRARY", duckdb::library());
    }
    let mut worker = strace
        .args(["-D", "-f", "-o", "/dev/null", "-P", &log])
        .args(["-e", "inject=write,pwrite64:error=ENOSPC"])
        .args([env!("CARGO_BIN_EXE_nats-sink"), "run"])
        .arg(config.save())
        .spawn();
    let line = worker.wait_for_log("cannot store").await;
    assert!(
        line.contains("is full") || line.contains("No space"),
        "{line}"
    );
    assert_eq!(worker.terminate().await, Some(0));
    assert_eq!(rig.ack_floor().await, 0);
    config.drain().await.expect_code(0);
    assert_eq!(store.sequences().await, [1, 2, 3, 4, 5]);
    assert!(rig.dead_letters().await.is_empty());
}

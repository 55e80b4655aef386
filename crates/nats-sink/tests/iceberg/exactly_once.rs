//! Kills, and catalogs that fail. The table must hold each acknowledged message once.

use std::fs;
use std::time::Duration;

use serde_json::json;

use super::{Catalog, add, data_files, sequences};
use crate::support::{Rig, STREAM, Signal, assert_says, field, wait_until};

/// `ICEBERG_KILLS=100` makes this the acceptance run.
#[tokio::test]
async fn three_readers_find_each_message_once_after_kills_of_two_workers() {
    const MESSAGES_PER_KILL: u64 = 60;
    let kills: u64 = std::env::var("ICEBERG_KILLS").map_or(10, |it| it.parse().unwrap());
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let settings = json!({
        "fields": [field("id", "integer")],
        "partition_by": ["day(timestamp)", "bucket(3, id)"],
        "iceberg": {"max_snapshots": 20, "min_snapshot_age_seconds": 0},
    });
    let patience = json!({"ack_wait_seconds": 1, "max_ack_pending": 1000});
    let config = catalog.archive(&rig, settings);
    let config = config.merge(json!({"consumer_management": patience}));
    // Commits of differing sizes make redeliveries regroup.
    let start = |size: u64| {
        config
            .changed(json!({"sink": {"max_records": size}}))
            .worker()
    };
    let mut workers = [start(17), start(23)];
    for kill in 0..kills {
        let victim = &mut workers[usize::from(kill % 2 == 1)];
        victim.wait_for_log("draining stream").await;
        rig.js.publish_numbered("orders.a", MESSAGES_PER_KILL).await;
        // This only varies the moment. Any moment must do.
        tokio::time::sleep(Duration::from_millis(kill * 67 % 400)).await;
        victim.kill();
        *victim = start(30 + kill % 40);
    }
    rig.wait_until_settled().await;
    let count = kills * MESSAGES_PER_KILL;
    let delivered = rig.consumer().await.unwrap().delivered.consumer_sequence;
    assert!(delivered > count, "no kill hit any work");
    for worker in &mut workers {
        worker.kill();
    }
    let plain = format!("pyarrow={}", config.output().display());
    let found = catalog
        .engine(&["pyiceberg", "duckdb", &plain, "shape"])
        .await;
    for reader in ["pyiceberg", "duckdb", "pyarrow"] {
        assert_eq!(found[reader], sequences(count), "{reader}");
    }
    let partitions = json!(["timestamp_day: day", "id_bucket: bucket[3]"]);
    assert_eq!(found["shape"]["partitions"], partitions);
    assert_eq!(found["shape"]["records"], count.to_string());
}

#[tokio::test]
async fn a_duplicate_waits_for_the_catalog_and_a_lost_answer_adds_nothing() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({}));
    let config = config.merge(json!({"consumer_management": {"ack_wait_seconds": 1}}));
    add(&rig, &config, 3).await;
    // The worker that will get the duplicate has seen the table up to date.
    let mut second = config.as_consumer("second").worker();
    let floor = async |name| {
        let info = rig.js.consumer_info(STREAM, name).await;
        info.map_or(0, |info| info.ack_floor.stream_sequence)
    };
    wait_until("the old messages", async || floor("second").await == 3).await;
    second.signal(Signal::STOP);
    catalog.set_fault("refuse");
    let mut first = config.worker();
    rig.js.publish("orders.a", "{}").await;
    first.wait_for_log("HTTP 503").await;
    first.kill();
    let files = data_files(&config);
    second.signal(Signal::CONT);
    second.wait_for_log("HTTP 503").await;
    assert_eq!((rig.ack_floor().await, floor("second").await), (3, 3));
    catalog.set_fault("lose");
    wait_until("the duplicate's ACK", async || floor("second").await == 4).await;
    assert_eq!(data_files(&config), files);
    second.kill();
    add(&rig, &config, 2).await;
    catalog.assert_holds_each_once(6).await;
}

#[tokio::test]
async fn a_commit_that_overwrites_another_is_followed_by_what_that_added() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({}));
    add(&rig, &config, 3).await;
    catalog.set_fault("overwrite");
    rig.js.publish("orders.a", "{}").await;
    let only_a = json!({"nats": {"consumer": "slow", "subject": "orders.a"}});
    let slow = config.changed(only_a);
    let other = async {
        // Each follow-up in turn overwrites another commit.
        for next_fault in ["overwrite", "overwrite", "overwrite", ""] {
            wait_until("a held commit", async || catalog.file("held").exists()).await;
            rig.js.publish("orders.b", "{}").await;
            config.drain().await.expect_code(0);
            catalog.set_fault(next_fault);
            fs::remove_file(catalog.file("held")).unwrap();
        }
    };
    tokio::join!(slow.drain(), other).0.expect_code(0);
    catalog.assert_holds_each_once(8).await;
}

#[tokio::test]
async fn a_file_that_is_gone_before_the_table_has_it_is_stored_again() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({}));
    let config = config.merge(json!({"consumer_management": {"ack_wait_seconds": 1}}));
    add(&rig, &config, 3).await;
    let taken = data_files(&config);
    catalog.set_fault("refuse");
    let mut worker = config.worker();
    rig.js.publish("orders.a", "{}").await;
    worker.wait_for_log("HTTP 503").await;
    worker.kill();
    let mut files = data_files(&config);
    files.retain(|file| !taken.contains(file));
    fs::remove_file(&files[0]).unwrap();
    catalog.set_fault("");
    let finished = config.drain().await.expect_code(0);
    assert_says(&finished.log(), &["lacks part-", "is gone"]);
    catalog.assert_holds_each_once(4).await;
}

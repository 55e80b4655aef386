//! The table over time: its own metadata, and what other engines do to it.

use std::time::Duration;

use serde_json::json;

use super::{Catalog, add, data_files, sequences};
use crate::support::{Rig, assert_says, files_under, wait_until};

/// `ICEBERG_COMMITS=3000` makes this the acceptance run.
#[tokio::test]
async fn metadata_stays_bounded_and_a_tagged_snapshot_stays_whole() {
    let commits: u64 = std::env::var("ICEBERG_COMMITS").map_or(150, |it| it.parse().unwrap());
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let retention = json!({"max_snapshots": 5, "min_snapshot_age_seconds": 0});
    let settings = json!({"max_records": 1, "iceberg": retention});
    let config = catalog.archive(&rig, settings);
    let config = config.merge(json!({"delivery": {"batch_size": 1}}));
    add(&rig, &config, 2).await;
    catalog.engine(&["tag"]).await;
    let _worker = config.worker();
    for count in 3..=commits {
        rig.js.publish("orders.a", "{}").await;
        wait_until("an ACK", async || rig.ack_floor().await == count).await;
    }
    let found = catalog
        .engine(&["pyiceberg", "duckdb", "shape", "history"])
        .await;
    assert_eq!(found["pyiceberg"], sequences(commits));
    assert_eq!(found["duckdb"], sequences(commits));
    let history = [2].into_iter().chain(commits - 4..=commits);
    assert_eq!(found["history"], json!(Vec::from_iter(history)));
    let manifests = found["shape"]["manifests"].as_u64().unwrap();
    assert!(manifests <= 24 + commits / 512, "{manifests} manifests");
    let kept = files_under(&config.output().join("_iceberg")).len() as u64;
    assert!(kept < 130 + commits / 512, "{kept} files of metadata");
}

#[tokio::test]
async fn a_file_that_another_engine_compacted_and_deleted_counts_as_stored() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({"max_records": 10}));
    add(&rig, &config, 30).await;
    config
        .command("verify --against-stream")
        .exits_with(0)
        .await;
    let (mut worker, mut count) = (config.worker(), 30);
    let publishing = async {
        loop {
            count += 1;
            rig.js.publish("orders.a", "{}").await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    let done = tokio::select! {
        done = catalog.engine(&["compact", "expire"]) => done,
        () = publishing => unreachable!(),
    };
    assert!(done["expire"].as_u64().unwrap() >= 1, "{done}");
    // The last publication may have been cut short.
    count = rig.js.publish("orders.a", "{}").await.max(count);
    rig.wait_until_settled().await;
    assert_eq!(worker.terminate().await, Some(0));
    // Now no snapshot and no file of ours is left.
    catalog.engine(&["compact", "expire"]).await;
    assert!(data_files(&config).is_empty());
    add(&rig, &config.as_consumer("again"), 5).await;
    catalog.assert_holds_each_once(count + 5).await;
    let verified = config.command("verify --against-stream").finish().await;
    assert_ne!(verified.code, Some(0));
    assert_says(&verified.log(), &["is gone", "query the table"]);
}

#[tokio::test]
async fn a_table_that_was_rolled_back_gets_the_later_files_again() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({}));
    add(&rig, &config, 1).await;
    add(&rig, &config, 4).await;
    let found = catalog.engine(&["roll_back", "pyiceberg"]).await;
    assert_eq!(found["pyiceberg"], sequences(1));
    rig.js.publish("orders.a", "{}").await;
    let finished = config.drain().await.expect_code(0);
    assert_says(&finished.log(), &["was rolled back to entry 1"]);
    catalog.assert_holds_each_once(6).await;
}

#[tokio::test]
async fn expiry_spares_young_snapshots_and_leaves_no_gap_after_another_engines() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let patient = catalog.archive(&rig, json!({"iceberg": {"max_snapshots": 2}}));
    let eager = patient.changed(json!({"sink": {"iceberg": {"min_snapshot_age_seconds": 0}}}));
    for _ in 0..3 {
        add(&rig, &patient, 1).await;
    }
    let found = catalog
        .engine(&["history", "set_property=gc.enabled=false"])
        .await;
    assert_eq!(found["history"], json!([1, 2, 3]));
    add(&rig, &eager, 1).await;
    let actions = ["history", "set_property=gc.enabled=true", "compact"];
    assert_eq!(
        catalog.engine(&actions).await["history"],
        json!([1, 2, 3, 4])
    );
    for _ in 0..3 {
        add(&rig, &eager, 1).await;
    }
    let found = catalog.engine(&["history", "expire"]).await;
    assert_eq!(found["history"], json!([4, 4, 5, 6, 7]));
    for _ in 0..2 {
        add(&rig, &eager, 1).await;
    }
    assert_eq!(catalog.engine(&["history"]).await["history"], json!([8, 9]));
}

#[tokio::test]
async fn messages_wait_while_the_table_is_replaced() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({}));
    add(&rig, &config, 3).await;
    catalog.engine(&["replace"]).await;
    rig.js.publish("orders.a", "{}").await;
    let mut worker = config.worker();
    worker.wait_for_log("was replaced").await;
    assert_eq!(rig.ack_floor().await, 3);
    catalog.engine(&["roll_back"]).await;
    rig.wait_until_settled().await;
    worker.kill();
    catalog.assert_holds_each_once(4).await;
}

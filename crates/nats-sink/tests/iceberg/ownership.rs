//! One archive has one table, and each knows the other.

use std::fs;

use serde_json::json;

use super::{Catalog, add, assert_refused, data_files};
use crate::support::{Config, Rig, assert_says, field, files_under, project_root};

fn without_table(config: &Config) -> Config {
    config.changed(json!({"sink": {"iceberg": null}}))
}

#[tokio::test]
async fn a_table_takes_the_files_that_the_first_release_wrote() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({"partition": "hour"}));
    let sample = project_root().join("tests/formats/0.1.0/archive-parquet");
    for file in files_under(&sample) {
        let copy = config.output().join(file.strip_prefix(&sample).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    let old = crate::archive::read(&config.json["sink"]).await.len();
    add(&rig, &without_table(&config), 3).await;
    let finished = config.command("doctor").finish().await;
    assert_says(&finished.log(), &["the Iceberg table shop.orders"]);
    assert!(!config.output().join("_iceberg").exists());
    add(&rig, &config, 2).await;
    let plain = format!("pyarrow={}", config.output().display());
    let that_day = "where=timestamp >= '2026-12-25T00:00:00+00:00' \
                    and timestamp < '2026-12-26T00:00:00+00:00'";
    let found = catalog
        .engine(&["pyiceberg", "duckdb", &plain, "shape", that_day])
        .await;
    assert_eq!(found["pyarrow"].as_array().unwrap().len(), old + 5);
    assert_eq!(found["pyiceberg"], found["pyarrow"]);
    assert_eq!(found["duckdb"], found["pyarrow"]);
    assert_eq!(
        found["shape"]["partitions"],
        json!(["timestamp_hour: hour"])
    );
    assert_eq!(found["where"], json!({"files": 1, "rows": old}));
}

#[tokio::test]
async fn an_archive_and_its_table_refuse_any_other() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({}));
    add(&rig, &config, 3).await;
    assert_refused(&without_table(&config), &["has no iceberg section"]).await;
    let other_archive = catalog.archive(&rig, json!({}));
    assert_refused(&other_archive, &["belongs to the archive at file://"]).await;
    let other_table = config.changed(json!({"sink": {"iceberg": {"table": "shop.other"}}}));
    assert_refused(
        &other_table,
        &["shop.other does not exist", "_iceberg/table"],
    )
    .await;

    let (log, aside) = (
        config.output().join("_commits"),
        config.directory().join("aside"),
    );
    fs::rename(&log, &aside).unwrap();
    assert_refused(&config, &["the archive's log does not know"]).await;
    fs::rename(&aside, &log).unwrap();

    catalog.engine(&["drop"]).await;
    let files = data_files(&config);
    rig.js.publish("orders.a", "{}").await;
    let mut worker = config.worker();
    worker.wait_for_log("shop.orders does not exist").await;
    assert_eq!((rig.ack_floor().await, data_files(&config)), (3, files));
    fs::remove_file(config.output().join("_iceberg/table")).unwrap();
    rig.wait_until_settled().await;
    worker.kill();
    catalog.assert_holds_each_once(4).await;
}

#[tokio::test]
async fn a_table_of_the_users_is_taken_only_while_it_is_empty_and_fits() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({"fields": [field("id", "integer")]}));
    catalog.engine(&["create=int64", "append"]).await;
    assert_refused(&config, &["has data that is not the archive's"]).await;
    catalog.engine(&["drop", "create=string"]).await;
    rig.js.publish_numbered("orders.a", 3).await;
    let mut worker = config.worker();
    worker
        .wait_for_log("column id has the type string, but the archive's files hold long")
        .await;
    assert_eq!(rig.ack_floor().await, 0);
    catalog.engine(&["drop", "create=int64"]).await;
    fs::remove_file(config.output().join("_iceberg/table")).unwrap();
    rig.wait_until_settled().await;
    worker.kill();
    // This one's files go to the catalog's warehouse, outside the archive.
    catalog.engine(&["compact"]).await;
    add(&rig, &config, 1).await;
    let found = catalog.engine(&["rows=id"]).await;
    assert_eq!(found["rows"], json!([[1], [2], [3], [1]]));
}

#[tokio::test]
async fn json_lines_are_refused() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({}));
    for lines in [json!({"format": "jsonl"}), json!({"compression": "zstd"})] {
        let refused = config
            .changed(json!({"sink": lines}))
            .run("validate", 2)
            .await;
        assert_says(&refused.log(), &["sink.format", "cannot hold JSON Lines"]);
    }
    let lines = without_table(&config).merge(json!({"sink": {"format": "jsonl"}}));
    add(&rig, &lines, 1).await;
    assert_refused(&config, &["holds JSON Lines"]).await;
}

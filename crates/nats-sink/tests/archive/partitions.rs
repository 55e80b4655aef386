//! Archives that are partitioned by their data, and hold business columns.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::in_folder;
use super::readers::run_python;
use crate::support::{Config, Minio, Rig, assert_says, field, files_under, project_root};

const MESSAGES_PER_ROUND: u64 = 100;

/// `tests/archive/partitions.py` expects the same.
fn readings(id: u64) -> Value {
    let devices = json!(["d7", "D7", "../a b/é%41", "", null, "null", "007"]);
    let reading = |at: u64| {
        json!({
            "device": devices[((id + at) % 7) as usize],
            "taken_at": format!("2026-01-{}T23:30:00Z", 30 + (id + at) % 2),
            "value": id * 10 + at,
            format!("extra_{}", id / 250 % 3): at,
        })
    };
    json!({"id": id, "readings": Vec::from_iter((0..id % 4).map(reading))})
}

fn of_readings(rig: &Rig) -> Config {
    let fields = json!([
        field("id", "integer"),
        {"name": "device", "from": "@.device", "type": "text"},
        {"name": "taken_at", "from": "@.taken_at", "type": "timestamp"},
        "auto",
    ]);
    let settings = json!({
        "rows": "$.readings[*]", "event_columns": [], "fields": fields,
        "partition_by": ["day(taken_at)", "device"],
    });
    in_folder(rig, settings)
}

fn data_files(config: &Config) -> Vec<PathBuf> {
    let mut files = files_under(&config.output());
    files.retain(|path| path.extension().is_some());
    files
}

/// `ARCHIVE_KILLS` raises the number of kills.
#[tokio::test]
async fn duckdb_and_pyarrow_read_each_row_once_after_kills_of_two_workers() {
    let kills = std::env::var("ARCHIVE_KILLS").map_or(8, |it| it.parse::<u64>().unwrap());
    let rig = Rig::start().await;
    let config = of_readings(&rig).merge(json!({
        "consumer_management": {"ack_wait_seconds": 1, "max_ack_pending": 1000},
    }));
    let worker = |max_records: u64| {
        let sink = json!({"max_records": max_records, "max_age_seconds": 0.1});
        config.changed(json!({ "sink": sink })).worker()
    };
    let count = kills / 2 * MESSAGES_PER_ROUND;
    for round in 0..kills / 2 {
        let mut workers = [worker(17), worker(30 + round % 10)];
        for worker in &mut workers {
            worker.wait_for_log("draining stream").await;
        }
        for id in round * MESSAGES_PER_ROUND..(round + 1) * MESSAGES_PER_ROUND {
            rig.publish(&[], readings(id).to_string()).await;
        }
        for worker in &mut workers {
            // This only varies the moment. Any moment must do.
            tokio::time::sleep(Duration::from_millis(round % 8 * 15)).await;
            worker.kill();
        }
    }
    let mut last = worker(500);
    rig.wait_until_settled().await;
    assert_eq!(last.terminate().await, Some(0));
    let delivered = rig.consumer().await.unwrap().delivered.consumer_sequence;
    assert!(delivered > count, "no kill hit any work");
    let root = config.output().display().to_string();
    run_python("partitions.py", &["readings", &root, &count.to_string()]).await;
    config.run("verify --against-stream", 0).await;
}

#[tokio::test]
async fn readers_take_a_column_that_is_in_the_path_and_in_the_file() {
    let order = |id: u64| json!({"id": id, "shop": id % 2, "due": "2026-01-31", "tag": "a/b"});
    let rig = Rig::with_payloads((1..=6).map(|id| order(id).to_string())).await;
    let fields = json!([
        field("shop", "integer"),
        field("due", "date"),
        field("tag", "text"),
        "auto"
    ]);
    let terms = json!([
        "shop",
        "due",
        "tag",
        "bucket(1, stream_sequence)",
        "hour(timestamp)"
    ]);
    let config = in_folder(&rig, json!({"fields": fields, "partition_by": terms}));
    config.drain().await.expect_code(0);
    let root = config.output().display().to_string();
    run_python("partitions.py", &["orders", &root]).await;
    config.run("verify --against-stream", 0).await;
    // The columns that "auto" has added are compared with the payload too.
    let lines = json!({"fields": "auto", "format": "jsonl"});
    let config = in_folder(&rig, lines).as_consumer("lines");
    config.drain().await.expect_code(0);
    let file = data_files(&config).remove(0);
    let text = fs::read_to_string(&file).unwrap();
    let (before, after) = text.rsplit_once(r#""id":6"#).unwrap();
    fs::write(file, format!(r#"{before}"id":7{after}"#)).unwrap();
    assert_says(&config.run("verify", 1).await.log(), &["its field id"]);
}

#[tokio::test]
async fn a_bucket_keeps_the_names_of_encoded_folders() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    let bucket = minio.bucket("archive").await;
    let rig = Rig::with_payloads((0..14).map(|id| readings(id).to_string())).await;
    let config = of_readings(&rig).merge(json!({"sink": super::s3::settings(&minio, "lake")}));
    config.drain().await.expect_code(0);
    config.run("verify --against-stream", 0).await;
    let keys = bucket.list("lake/", None, 1000).await.unwrap();
    let is_odd = |key: &String| key.contains("/device=..%2Fa%20b%2F%C3%A9%2541/part-");
    assert!(keys.iter().any(is_odd), "{keys:?}");
    config.as_consumer("again").drain().await.expect_code(0);
    assert_eq!(bucket.list("lake/", None, 1000).await.unwrap(), keys);
}

#[tokio::test]
async fn the_commands_know_the_messages_of_files_without_event_columns() {
    let rig = Rig::with_payloads((0..8).map(|id| readings(id).to_string())).await;
    let config = of_readings(&rig).with_dead_letters();
    let preview = config.run("preview", 0).await.stdout;
    assert_says(&preview, &["device", "extra_0"]);
    assert!(!config.output().exists());
    config.drain().await.expect_code(0);
    config.run("doctor", 0).await;
    config.run("verify --against-stream", 0).await;
    for (sequence, expected) in [(1, "it gives no row"), (4, "recorded as stored")] {
        let trace = config.run(&format!("trace --sequence {sequence}"), 0).await;
        assert_says(&trace.stdout, &[expected]);
    }
    let other = config.changed(json!({"sink": {"partition_by": ["device"]}}));
    assert_says(&other.run("doctor", 1).await.log(), &["day(taken_at)"]);
    let files = data_files(&config);
    let content = fs::read(&files[0]).unwrap();
    fs::write(&files[0], content.iter().rev().copied().collect::<Vec<_>>()).unwrap();
    assert_says(&config.run("verify", 1).await.log(), &["checksum"]);
    fs::remove_file(&files[0]).unwrap();
    let report = config.run("verify --against-stream", 1).await.log();
    assert_says(&report, &["neither stored"]);
}

#[tokio::test]
async fn no_report_of_a_damaged_file_shows_the_value_in_its_folders_name() {
    let rig = Rig::with_payloads([r#"{"mail": "anne"}"#]).await;
    let whole = json!({"fields": [field("mail", "text")], "partition_by": ["mail"]});
    let bare = in_folder(&rig, whole.clone()).as_consumer("bare");
    let bare = bare.merge(json!({"sink": {"event_columns": []}}));
    let whole = in_folder(&rig, whole);
    let replay = format!(
        "replay --start-sequence 1 --execute --from-archive {}",
        whole.output().display()
    );
    for config in [&whole, &bare] {
        config.drain().await.expect_code(0);
        fs::write(data_files(config).remove(0), "damaged").unwrap();
    }
    for report in [
        whole.run("verify", 1).await.log(),
        bare.run("verify", 1).await.log(),
        rig.config().run(&replay, 1).await.log(),
    ] {
        assert_says(&report, &["mail=*/part-"]);
        assert!(!report.contains("anne"), "{report}");
    }
}

#[tokio::test]
async fn no_masked_or_encrypted_value_reaches_a_path() {
    let rig = Rig::with_payloads([r#"{"mail": "anne@example.com"}"#]).await;
    let settings = json!({"fields": [field("mail", "text")], "partition_by": ["mail"]});
    let mask = json!({"transform": {"mask": [{"path": "$.mail", "with": "redact"}]}});
    let config = in_folder(&rig, settings.clone()).merge(mask);
    config.drain().await.expect_code(0);
    let files = files_under(&config.output());
    assert!(files.iter().any(|path| path.extension().is_some()));
    for path in files {
        let content = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
        assert!(!format!("{path:?} {content}").contains("anne"));
    }
    for settings in [settings, json!({"fields": "auto"})] {
        let refused = in_folder(&rig, settings).encrypted();
        assert_says(&refused.run("validate", 2).await.log(), &["in_clear"]);
    }
}

#[tokio::test]
async fn auto_gives_a_key_the_type_that_an_archive_of_the_first_release_has_for_it() {
    let rig = Rig::with_payloads([r#"{"total": 7, "note": "new"}"#]).await;
    let config = in_folder(&rig, json!({"fields": "auto"}));
    let old = project_root().join("tests/formats/0.1.0/archive-parquet");
    for file in files_under(&old) {
        let copy = config.output().join(file.strip_prefix(&old).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    config.drain().await.expect_code(0);
    let rows = super::read(&config.json["sink"]).await;
    let is_new = |row: &&super::ArchivedRecord| row.columns.get("note").is_some();
    let new = rows.iter().find(is_new).unwrap();
    assert_eq!(new.columns.get("total"), Some(&"7.00".into()));
}

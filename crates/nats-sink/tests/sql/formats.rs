//! The tables that earlier versions made, in `tests/formats`, are read and continued.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use serde_json::json;

use super::servers;
use super::store::Store;
use crate::custody::{STREAM_TOO, verify};
use crate::support::{Rig, STREAM, duckdb, field, files_under, nats_sink, project_root};

fn versions() -> Vec<PathBuf> {
    let entries = fs::read_dir(project_root().join("tests/formats")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let versions: Vec<_> = paths.filter(|path| path.is_dir()).collect();
    assert!(!versions.is_empty());
    versions
}

/// With the three messages that this version stored.
async fn rig_of(version: &Path) -> Rig {
    let mut rig = Rig::start().await;
    rig.server.stop().await;
    let (from, to) = (version.join("stream"), rig.server.stream_folder(STREAM));
    fs::remove_dir_all(&to).unwrap();
    for file in files_under(&from) {
        let copy = to.join(file.strip_prefix(&from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    rig.restart_server().await;
    rig
}

fn unpack(packed: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    let mut content = GzDecoder::new(File::open(packed).unwrap());
    io::copy(&mut content, &mut File::create(to).unwrap()).unwrap();
}

async fn assert_continued(store: &Store, version: &Path) {
    const COLUMNS: &str = "stream_sequence, payload_json, metadata_json, total";
    let (rig, before) = (rig_of(version).await, store.select(COLUMNS).await);
    rig.js.publish("orders.new", r#"{"total":1}"#).await;
    let fields = [field("total", "decimal(12,2)")];
    let config = store.worker_config(
        &rig,
        json!({"mode": "insert", "auto_create": false, "fields": fields}),
    );
    let config = config.merge(json!({"custody": {"enabled": true}}));
    config.drain().await.expect_code(0);
    assert_eq!(store.select(COLUMNS).await[..3], before);
    assert!(rig.dead_letters().await.is_empty());
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict
        .finds(&[])
        .counts("verified", 4)
        .counts("matched", 4);
}

#[tokio::test]
async fn old_tables_of_postgres_and_mysql_are_continued() {
    for (dump, server) in [
        ("postgres.sql", servers::postgres()),
        ("mysql.sql", servers::mariadb()),
    ] {
        for version in versions() {
            let Some(store) = Store::on(server).await else {
                break;
            };
            let statements = fs::read_to_string(version.join(dump)).unwrap();
            let statements = statements.replace("events", "@");
            let (create, inserts) = statements.split_once('\n').unwrap();
            store.execute(create).await;
            for insert in inserts.lines() {
                store.commit(insert).await;
            }
            assert_continued(&store, &version).await;
        }
    }
}

#[tokio::test]
async fn an_old_duckdb_file_is_continued() {
    for version in versions() {
        let store = Store::duckdb();
        unpack(&version.join("events.duckdb.gz"), &store.path());
        assert_continued(&store, &version).await;
    }
}

#[tokio::test]
async fn an_old_duckdb_table_of_ingest_gains_only_what_it_lacks() {
    for version in versions() {
        let (rig, folder) = (rig_of(&version).await, tempfile::tempdir().unwrap());
        let file = folder.path().join("ingest.duckdb");
        unpack(&version.join("ingest.duckdb.gz"), &file);
        let before = duckdb::query(&file, "SELECT nats_msg_id, data FROM dest.events").await;
        rig.js.publish("orders.new", "{}").await;
        let flags = "--source-table ORDERS --dest-uri duckdb:///ingest.duckdb \
                     --dest-table dest.events --incremental-strategy append";
        let ingest = nats_sink(["ingest", "--source-uri", &rig.server.url()])
            .words(flags)
            .env("DUCKDB_LIBRARY", duckdb::library());
        ingest.current_dir(folder.path()).exits_with(0).await;
        let after = duckdb::query(&file, "SELECT nats_msg_id, data FROM dest.events").await;
        let (before, after) = (before.as_array().unwrap(), after.as_array().unwrap());
        assert_eq!((before.len(), after.len()), (3, 4));
        assert!(before.iter().all(|row| after.contains(row)));
    }
}

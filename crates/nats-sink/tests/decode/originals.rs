//! The bytes as published, which each sink keeps beside the decoded payload.

use std::fs;

use nats_sink_net::recorder::{Recorder, Reply};
use serde_json::{Value, json};

use super::payloads;
use crate::custody::{SIGNED, drain, verify, with_ledger};
use crate::sql::store::Store;
use crate::support::{
    Config, Minio, Rig, assert_hides, assert_says, field, files_under, http_sink,
};

/// The CBOR of `{"id": "hello"}`, as the subjects' rule reads it.
const MAP: &[u8] = b"\xa1\x62id\x65hello";
/// The CBOR of `"hello"`, which is text too.
const TEXT: &str = "ehello";

fn decoding(rig: &Rig) -> Config {
    rig.config_with(json!({"decode": [{"format": "cbor"}]}))
}

fn spool() -> Value {
    json!({"type": "spool", "directory": "spool", "allow_unencrypted": true})
}

#[tokio::test]
async fn each_sink_gives_back_the_bytes_as_published() {
    let rig = Rig::with_payloads([TEXT]).await;
    let sinks = [
        json!({"type": "file", "directory": "files"}),
        json!({"type": "sqlite", "path": "events.db", "auto_create": true}),
        json!({"type": "archive", "format": "parquet"}),
        json!({"type": "archive", "format": "jsonl"}),
        json!({"type": "review_package", "directory": "packages", "enabled": true}),
        spool(),
    ];
    let check = async |index: usize, sink: &Value, is_guarded: bool| {
        let config = decoding(&rig).with_sink(sink.clone());
        let mut config = config.as_consumer(&format!("c{index}-{is_guarded}"));
        if sink["type"] == "archive" {
            config.json["sink"]["url"] = format!("file://{}", config.output().display()).into();
        }
        if is_guarded {
            config = with_ledger(config).encrypted();
        }
        drain(&config).await;
        let restored = config.run("decrypt --sequence 1", 0).await;
        assert_eq!(restored.stdout, TEXT, "{sink}");
        if is_guarded {
            verify(&config, &SIGNED).await.finds(&[]);
            for file in files_under(config.directory()) {
                let text = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
                assert_hides(&text, "hello");
                assert_hides(&text, "ZWhlbGxv");
            }
        }
    };
    for (index, sink) in sinks.iter().enumerate() {
        tokio::join!(check(index, sink, false), check(index, sink, true));
    }
}

async fn assert_gives_back_the_text(config: Config) {
    let config = with_ledger(config);
    drain(&config).await;
    assert_eq!(config.run("decrypt --sequence 1", 0).await.stdout, TEXT);
    verify(&config, &SIGNED).await.finds(&[]);
}

pub async fn a_row_gives_back_the_bytes_as_published(store: &Store) {
    let rig = Rig::with_payloads([TEXT]).await;
    assert_gives_back_the_text(store.config(decoding(&rig), json!({}))).await;
}

#[tokio::test]
async fn an_object_gives_back_the_bytes_as_published() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    let rig = Rig::with_payloads([TEXT]).await;
    minio.bucket("originals").await;
    let sink = json!({"sink": {"type": "s3", "bucket": "originals"}});
    assert_gives_back_the_text(decoding(&rig).with_sink(minio.connection()).merge(sink)).await;
}

#[tokio::test]
async fn a_request_holds_the_bytes_as_published() {
    let rig = Rig::with_payloads([TEXT]).await;
    let server = Recorder::scripted([Reply::status(200)]);
    drain(&decoding(&rig).with_sink(http_sink(&server.url("/in")))).await;
    let parts = ["\"original\":", "\"ZWhlbGxv\"", "\"hello\""];
    assert_says(server.requests()[0].text(), &parts);
}

#[tokio::test]
async fn verify_finds_an_original_that_was_removed_with_its_hash() {
    let rig = Rig::with_payloads([MAP]).await;
    let config = with_ledger(decoding(&rig));
    drain(&config).await;
    verify(&config, &SIGNED).await.finds(&[]);
    let mut files = files_under(&config.output()).into_iter();
    let file = files.find(|it| it.extension().is_some_and(|it| it == "json"));
    let file = file.unwrap();
    for (key, options) in [
        ("\"original\":", &[][..]),
        ("\"original_hash\":", &SIGNED[..]),
    ] {
        let text = fs::read_to_string(&file).unwrap();
        fs::write(&file, text.replace(key, "\"other\":")).unwrap();
        verify(&config, options).await.finds(&["altered 1"]);
    }
}

#[tokio::test]
async fn a_spooled_record_is_decoded_once_on_either_side() {
    let rig = Rig::with_payloads([TEXT]).await;
    for (name, edge) in [("decoding", decoding(&rig)), ("plain", rig.config())] {
        let edge = edge.as_consumer(name).with_sink(spool());
        let edge = edge.merge(json!({"custody": {"enabled": true}}));
        edge.drain().await.expect_code(0);
        let target = decoding(&rig);
        let forward = edge.command("replay-spool").arg(target.save());
        forward.exits_with(0).await;
        assert_eq!(payloads(&target), [r#""hello""#]);
        assert_eq!(target.run("decrypt --sequence 1", 0).await.stdout, TEXT);
        verify(&target, &[]).await.finds(&[]);
    }
}

#[tokio::test]
async fn fields_read_the_decoded_payload() {
    let rig = Rig::with_payloads([MAP]).await;
    let fields = [field("id", "text")];
    let sink = json!({"type": "sqlite", "path": "o.db", "auto_create": true, "fields": fields});
    let config = decoding(&rig).with_sink(sink);
    config.drain().await.expect_code(0);
    let database = rusqlite::Connection::open(config.directory().join("o.db")).unwrap();
    let query = "SELECT id, metadata_json ->> '$.custody.original.payload' FROM nats_sink_events";
    let row = database.query_row(query, [], |row| <(String, String)>::try_from(row));
    assert_eq!(row.unwrap(), ("hello".into(), "oWJpZGVoZWxsbw==".into()));
}

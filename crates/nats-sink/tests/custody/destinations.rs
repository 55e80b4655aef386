//! Every destination reads back, from us and from nats-sinks. The databases' case is in `sql`.

use std::fs;

use nats_sink_net::bucket::{Attributes, PutMode};
use serde_json::{Value, json};

use super::{
    EVERYTHING, SIGNED, STREAM_TOO, TYPED_PAYLOAD, drain_with_nats_sinks, publish_every_kind,
    typed_fields, verify, with_ledger,
};
use crate::support::{Config, KEY, Minio, Rig, duckdb, files_under};

/// With a consumer of its own. The sink's folder is `out`.
pub fn storing_in(rig: &Rig, consumer: usize, mut sink: Value) -> Config {
    let config = rig.config();
    if sink["type"] == "archive" {
        sink["url"] = format!("file://{}", config.output().display()).into();
        sink["directory"] = Value::Null;
    }
    let nats = json!({"consumer": format!("consumer-{consumer}")});
    config.merge(json!({"sink": sink, "nats": nats, "custody": {"enabled": true}}))
}

fn shared_with_nats_sinks() -> Vec<Value> {
    vec![
        json!({}),
        json!({"pretty": true, "compression": "gzip"}),
        json!({"payload_mode": "bytes_envelope"}),
        json!({"type": "spool", "delete_after_replay": false, "encryption": {"enabled": true, "key_b64": KEY}}),
        json!({"type": "review_package", "enabled": true}),
    ]
}

#[tokio::test]
async fn every_local_destination_passes_until_it_loses_its_records() {
    let rig = Rig::start().await;
    let count = publish_every_kind(&rig).await;
    let ours = [
        json!({"type": "archive", "format": "parquet"}),
        json!({"type": "archive", "compression": "zstd"}),
        json!({"include_metadata": false}),
        json!({"type": "review_package", "enabled": true, "include_payload": false}),
    ];
    for (index, sink) in shared_with_nats_sinks().into_iter().chain(ours).enumerate() {
        let is_partial = sink["include_metadata"] == false || sink["include_payload"] == false;
        let config = with_ledger(storing_in(&rig, index, sink));
        super::drain(&config).await;
        let verdict = verify(&config, &EVERYTHING).await;
        verdict.finds(&[]).counts("signed", count);
        let extent = if is_partial { "partly_" } else { "" };
        verdict.counts(&format!("{extent}verified"), count);
        fs::remove_dir_all(config.output()).unwrap();
        assert_ne!(verify(&config, &SIGNED).await.code, Some(0));
        fs::create_dir(config.output()).unwrap();
        assert_eq!(verify(&config, &SIGNED).await.says("removed").code, Some(1));
    }
}

#[tokio::test]
async fn records_that_nats_sinks_wrote_are_verified() {
    let rig = Rig::start().await;
    let count = publish_every_kind(&rig).await;
    let check = async |(index, sink)| {
        let config = storing_in(&rig, index, sink);
        drain_with_nats_sinks(&rig, &config, count).await;
        let verdict = verify(&config, &STREAM_TOO).await;
        verdict
            .finds(&[])
            .counts("verified", count)
            .counts("matched", count);
        config
    };
    let sinks = shared_with_nats_sinks().into_iter().enumerate();
    let configs = futures_util::future::join_all(sinks.map(check)).await;

    let file = files_under(&configs[0].output()).remove(0);
    let altered = fs::read_to_string(&file)
        .unwrap()
        .replace(r#"{"id":1}"#, r#"{"id":2}"#);
    fs::write(file, altered).unwrap();
    verify(&configs[0], &[]).await.finds(&["altered 1"]);
    let payloads = files_under(&configs[4].output()).into_iter();
    let mut payloads = payloads.filter(|path| fs::read(path).unwrap() == b"text");
    fs::write(payloads.next().unwrap(), "next").unwrap();
    let verdict = verify(&configs[4], &[]).await;
    verdict.finds(&["altered 4"]).says("payload.bin is not as");
}

#[tokio::test]
async fn objects_are_verified_with_and_without_sidecars() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    let (rig, bucket) = (Rig::start().await, minio.bucket("events").await);
    let count = publish_every_kind(&rig).await;
    for (index, format) in ["envelope", "payload"].into_iter().enumerate() {
        let sink = json!({
            "type": "s3", "directory": null, "bucket": "events", "prefix": format,
            "object_format": format, "metadata_mode": "sidecar", "key_strategy": "stream_sequence",
        });
        let config = with_ledger(storing_in(&rig, index, sink));
        let config = config.merge(json!({"sink": minio.connection()}));
        let theirs = config.changed(json!({
            "nats": {"consumer": format!("theirs-{format}")},
            "sink": {"prefix": format!("theirs/{format}")},
            "custody": {"ledger": null},
        }));
        drain_with_nats_sinks(&rig, &theirs, count).await;
        let verdict = verify(&theirs, &STREAM_TOO).await;
        verdict.finds(&[]).counts("verified", count);
        super::drain(&config).await;
        let audit = async || verify(&config, &EVERYTHING).await;
        let verdict = audit().await;
        verdict
            .finds(&[])
            .counts("verified", count)
            .counts("signed", count);
        let key = |sequence| format!("{format}/stream-sequence/ORDERS/{sequence}.json");
        let (first, second) = (key(1), key(2));
        let object = bucket.get(&first, 1 << 20).await.unwrap().unwrap();
        let altered = String::from_utf8_lossy(&object.body).replace(r#"{"id":1}"#, r#"{"id":2}"#);
        let (altered, attributes) = (altered.into(), Attributes::new());
        let put = bucket.put(&first, &altered, &attributes, PutMode::Overwrite);
        drop(put.await.unwrap());
        bucket.delete(&second).await.unwrap();
        audit()
            .await
            .finds(&["altered 1", "missing 2", "removed 2"]);
    }
}

#[tokio::test]
async fn a_sink_that_cannot_be_read_back_is_not_passed() {
    let sink = json!({"type": "http", "directory": null, "url": "https://127.0.0.1:1/"});
    let config = Config::offline();
    assert_eq!(verify(&config, &[]).await.says("cannot list").code, Some(2));
    let config = config.merge(json!({ "sink": sink }));
    assert_eq!(
        verify(&config, &[]).await.says("cannot be read back").code,
        Some(2)
    );
}

#[tokio::test]
async fn the_typed_fields_of_an_archive_must_be_what_the_payload_gives() {
    let rig = Rig::with_payloads([TYPED_PAYLOAD]).await;
    let config = storing_in(&rig, 0, json!({"type": "archive", "compression": "none"}));
    let config = config.merge(json!({"sink": typed_fields()}));
    super::drain(&config).await;
    verify(&config, &[]).await.finds(&[]).counts("verified", 1);
    let part = files_under(&config.output()).pop().unwrap();
    let text = fs::read_to_string(&part).unwrap();
    fs::write(part, text.replace(r#""1.50""#, r#""9.50""#)).unwrap();
    let verdict = verify(&config, &[]).await;
    verdict.finds(&["altered 1"]).says("its field price");
}

#[tokio::test]
async fn each_typed_column_of_a_parquet_file_must_be_what_the_payload_gives() {
    let rig = Rig::with_payloads([TYPED_PAYLOAD]).await;
    let config = storing_in(&rig, 0, json!({"type": "archive", "format": "parquet"}));
    let config = config.merge(json!({"sink": typed_fields()}));
    super::drain(&config).await;
    verify(&config, &[]).await.finds(&[]).counts("verified", 1);
    let part = files_under(&config.output()).pop().unwrap();
    let changes = [
        ("id", "9::bigint"),
        ("price", "1.51::decimal(9,2)"),
        ("ratio", "2e-7::double"),
        ("paid", "false"),
        ("at", "timestamptz '2026-01-02 03:04:05.679+00'"),
        ("day", "date '2026-01-03'"),
        ("note", "'e'"),
    ];
    let values = changes.map(|(name, value)| format!(r#"{value} AS "{name}""#));
    let rewrite = format!(
        "CREATE TABLE t AS SELECT * REPLACE ({}) FROM read_parquet('{1}', hive_partitioning = false); \
         COPY t TO '{1}' (COMPRESSION zstd)",
        values.join(", "),
        part.display(),
    );
    duckdb::query(":memory:".as_ref(), &rewrite).await;
    let verdict = verify(&config, &[]).await;
    for (name, _) in changes {
        verdict
            .finds(&["altered 1"])
            .says(&format!("its field {name} is not"));
    }
}

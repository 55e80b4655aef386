//! `doctor` and the sinks. The SQL suite has a case of its own for each database.

use std::fs;

use nats_sink_net::recorder::{Recorder, Reply};
use serde_json::json;

use super::{assert_found, report};
use crate::support::{ExamplePlugin, KEY, Minio, Rig};

#[tokio::test]
async fn no_sink_on_disk_makes_anything_and_each_finds_a_file_in_its_way() {
    let rig = Rig::start().await;
    let folder = tempfile::tempdir().unwrap();
    let (above, place) = (
        folder.path().join("above"),
        folder.path().join("above/place"),
    );
    let key = json!({"enabled": true, "key_id": "k", "key_b64": KEY});
    for sink in [
        json!({"type": "file", "directory": place}),
        json!({"type": "review_package", "enabled": true, "directory": place}),
        json!({"type": "spool", "directory": place, "encryption": key}),
        json!({"type": "archive", "url": format!("file://{}", place.display())}),
        json!({"type": "sqlite", "path": place, "auto_create": true}),
    ] {
        let config = rig.config().with_sink(sink);
        let found = report(config.command("doctor"), 0).await;
        assert_found(&found, "ok", "sink", "will create");
        assert!(!above.exists());
        fs::write(&above, "").unwrap();
        let found = report(config.command("doctor"), 1).await;
        assert_found(&found, "error", "sink", "move away");
        fs::remove_file(&above).unwrap();
    }
}

#[tokio::test]
async fn a_bucket_is_looked_for_and_gets_no_object() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    let (rig, bucket) = (Rig::start().await, minio.bucket("there").await);
    for (name, severity, code, words) in [
        ("there", "ok", 0, "ready"),
        ("missing", "error", 1, "bucket"),
    ] {
        for sink in [
            json!({"type": "s3", "bucket": name}),
            json!({"type": "archive", "url": format!("s3://{name}/orders")}),
        ] {
            let config = rig.config().with_sink(minio.connection());
            let config = config.merge(json!({"sink": sink}));
            let doctor = config.command("doctor");
            assert_found(&report(doctor, code).await, severity, "sink", words);
        }
    }
    assert!(bucket.list("", None, 1).await.unwrap().is_empty());
}

#[tokio::test]
async fn each_sink_of_a_fanout_is_judged_and_an_optional_one_only_warns() {
    let rig = Rig::start().await;
    let receiver = Recorder::start(|_| Reply::status(200));
    let routes = json!([{"name": "all", "match": {"subject": ">"},
        "targets": ["hook", {"sink": "copy", "required": false}]}]);
    let config = rig.config().with_sink(json!({"type": "fanout", "routes": routes, "sinks": {
            "hook": {"type": "http", "url": receiver.url("/"), "allow_http_for_local_testing": true},
            "copy": {"type": "file", "directory": "absent", "create_directory": false},
        }}));
    let found = report(config.command("doctor"), 0).await;
    assert_found(&found, "ok", "sink", "hook (http): ready");
    assert_found(&found, "warning", "sink", "copy (file)");
    assert!(receiver.requests().is_empty());

    let secret = json!({"sink": {"sinks": {"hook": {"headers_env": {"X-Key": "NO_KEY"}}}}});
    let found = report(config.merge(secret).command("doctor"), 1).await;
    assert_found(&found, "error", "sink", "NO_KEY");
}

#[tokio::test]
async fn a_plugin_is_left_to_test_sink_because_its_check_may_create_things() {
    let (rig, plugin) = (Rig::start().await, ExamplePlugin::install());
    let config = rig.config_with(ExamplePlugin::allowance());
    let config = config.merge(json!({"sink": {"type": "jsondir"}}));
    let found = report(plugin.command(&config, "doctor"), 0).await;
    assert_found(&found, "skipped", "sink", "test-sink");
    assert!(!config.output().exists());
}

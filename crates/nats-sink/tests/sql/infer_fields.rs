//! `nats-sink infer-fields`.

use serde_json::json;

use super::store::Store;
use crate::support::{Config, Rig, STREAM, SUBJECTS, Server, assert_says};

#[tokio::test]
async fn a_work_queue_is_sampled_untouched_and_the_fields_can_be_pasted() {
    let server = Server::start().await;
    let js = server.jetstream().await;
    let queue = json!({"subjects": [SUBJECTS], "retention": "workqueue"});
    js.create_stream_with(STREAM, queue).await;
    js.publish("orders.new", r#"{"id":1,"total":{"amount":9.90}}"#)
        .await;
    js.publish("orders.other", r#"{"unwanted":1}"#).await;
    js.publish("orders.new", "not JSON").await;
    js.publish("orders.paid", r#"{"id":1,"paidAt":"2026-01-02T03:04:05Z"}"#)
        .await;
    let filters = json!({"filter_subjects": ["orders.new", "orders.paid"]});
    let config = Config::new(&server.url()).merge(json!({"consumer_management": filters}));

    let printed = config.run("infer-fields", 0).await;
    assert_says(&printed.stderr, &["read 3 messages, of which 1"]);
    let fields = printed.json();
    assert_eq!(js.messages(STREAM).await.len(), 4);

    let store = Store::sqlite();
    let run = store
        .config(config, json!({"fields": fields}))
        .drain()
        .await;
    assert_says(&printed.stderr, &["rejects each message that is not JSON"]);
    assert_says(&run.expect_code(1).stderr, &["the payload is not JSON"]);
    assert_eq!(
        store.select("id, total_amount, paid_at").await,
        ["1|9.9|NULL", "1|NULL|2026-01-02T03:04:05+00:00"]
    );
}

#[tokio::test]
async fn no_proposed_name_is_one_that_a_sink_refuses() {
    let body =
        r#"{"timestamp":1767225600250,"date":"2026-01-01","xmin":1,"body":"a","tags":["a"]}"#;
    let rig = Rig::with_payloads([body]).await;
    let table = Store::sqlite();
    let table = table.worker_config(&rig, json!({"payload_column": "body"}));
    let fields = table.run("infer-fields", 0).await.json();
    let names = fields.as_array().unwrap().iter().map(|it| &it["name"]);
    let expected = ["timestamp_2", "date_2", "xmin_2", "body_2", "tags"];
    assert_eq!(json!(Vec::from_iter(names)), json!(expected));
    assert_eq!(fields[0]["unit"], "ms");
    let archive = crate::archive::in_folder(&rig, json!({"fields": fields}));
    archive.drain().await.expect_code(0);
}

#[tokio::test]
async fn the_sample_is_bounded_and_reaches_the_newest_part_of_the_stream() {
    let rig = Rig::start().await;
    let config = rig.config();
    let empty = config.run("infer-fields", 1).await;
    assert!(empty.stderr.contains("Found no fields"), "{}", empty.stderr);
    rig.js.publish_numbered("orders.new", 90).await;
    for _ in 0..10 {
        rig.js.publish("orders.new", r#"{"late":true}"#).await;
    }
    let printed = config.run("infer-fields --sample 20", 0).await;
    assert_says(&printed.stderr, &["read 20 messages"]);
    assert_says(
        &printed.stdout,
        &[r#"{"name":"late","from":"$.late","type":"boolean"}"#],
    );
    assert!(rig.consumer().await.is_none());
}

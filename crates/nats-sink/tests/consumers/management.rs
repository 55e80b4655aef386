use std::net::TcpListener;

use async_nats::jetstream::consumer::Info;
use serde_json::{Value, json};

use super::{assert_refused, managed, settings, strict};
use crate::support::{CONSUMER, Config, Rig, STREAM, SUBJECTS, Server, assert_says, wait_until};

const SECOND: u64 = 1_000_000_000;

#[tokio::test]
async fn bind_only_makes_no_consumer_and_reads_one_that_exists() {
    let rig = Rig::with_orders(3).await;
    let config = managed(&rig, json!({"mode": "bind_only"}));
    assert_refused(&config, &[CONSUMER, "does not exist", "create_if_missing"]).await;
    assert!(rig.consumer().await.is_none());

    let theirs = json!({"max_ack_pending": 2, "max_batch": 1});
    rig.create_consumer(theirs).await;
    let before = settings(&rig).await;
    config.drain().await.expect_code(0);
    assert_eq!(config.stored_sequences(), [1, 2, 3]);
    assert_eq!(settings(&rig).await, before);
}

#[tokio::test]
async fn a_new_consumer_has_every_setting_and_is_no_drift_on_the_next_run() {
    let current = Server::of_version("2.15", "").await;
    for server in [Some(Server::start().await), current].into_iter().flatten() {
        let rig = Rig::on(server).await;
        let config = managed(
            &rig,
            json!({
                "deliver_policy": "last_per_subject", "replay_policy": "original",
                "ack_wait_seconds": 4.35, "max_deliver": 7, "max_ack_pending": 8, "max_waiting": 9,
                "headers_only": true, "num_replicas": 1, "memory_storage": true,
                "metadata": {"team": "orders"},
            }),
        );
        config.drain().await.expect_code(0);
        let found = settings(&rig).await;
        let wanted = json!({
            "durable_name": CONSUMER, "ack_policy": "explicit", "filter_subject": SUBJECTS,
            "deliver_policy": "last_per_subject", "replay_policy": "original", "max_deliver": 7,
            "max_ack_pending": 8, "max_waiting": 9, "headers_only": true, "num_replicas": 1,
            "mem_storage": true,
        });
        for (key, value) in wanted.as_object().unwrap() {
            assert_eq!(&found[key], value, "{key}");
        }
        assert!(found["ack_wait"].as_u64().unwrap().abs_diff(4_350_000_000) < 1000);
        assert_eq!(found["metadata"]["team"], "orders");
        let bound = config.merge(json!({"consumer_management": {"mode": "bind_only"}}));
        bound.drain().await.expect_code(0);
    }
}

#[tokio::test]
async fn the_deliver_policy_says_where_a_new_consumer_starts() {
    let rig = Rig::with_subjects(&["orders.a", "orders.a", "orders.b", "orders.b"]).await;
    for (policy, sequences) in [
        ("all", &[1, 2, 3, 4][..]),
        ("last", &[4]),
        ("last_per_subject", &[2, 4]),
        ("new", &[]),
    ] {
        let config = managed(&rig, json!({"deliver_policy": policy})).as_consumer(policy);
        config.drain().await.expect_code(0);
        assert_eq!(config.stored_sequences(), sequences, "{policy}");
    }
}

fn changed_limits() -> Value {
    json!({
        "ack_wait_seconds": 12, "max_deliver": 4, "max_ack_pending": 50, "headers_only": true,
        "num_replicas": 1, "metadata": {"team": "orders"},
    })
}

fn in_mode(config: &Config, mode: &str) -> Config {
    config.changed(json!({"consumer_management": {"mode": mode}}))
}

#[tokio::test]
async fn drift_is_refused_field_by_field_until_reconcile_updates_only_that() {
    let rig = Rig::start().await;
    let theirs = json!({"description": "theirs", "max_batch": 5});
    rig.create_consumer(theirs).await;
    rig.js.publish_numbered("orders.new", 2).await;
    rig.config().drain().await.expect_code(0);
    rig.js.publish("orders.new", "{}").await;
    let before = settings(&rig).await;

    let config = managed(&rig, changed_limits());
    let drift = [
        "ack_wait_seconds (wanted 12.0, found 30.0)",
        "max_deliver (wanted 4, found -1)",
        "max_ack_pending (wanted 50, found 1000)",
        "headers_only (wanted true, found false)",
        "num_replicas (wanted 1, found 0)",
        r#"metadata (wanted {"team":"orders"}, found {})"#,
    ];
    for mode in ["bind_only", "create_if_missing"] {
        let log = assert_refused(&in_mode(&config, mode), &drift).await;
        assert_says(&log, &["set consumer_management.mode to reconcile"]);
        assert_eq!(settings(&rig).await, before);
    }

    let run = in_mode(&config, "reconcile").drain().await.expect_code(0);
    assert_says(&run.log(), &drift);
    assert_eq!(config.stored_sequences(), [3]);
    let after = settings(&rig).await;
    assert_eq!(after["ack_wait"], 12 * SECOND);
    assert_eq!(after["description"], "theirs");
    assert_eq!(after["max_batch"], 5);
    in_mode(&config, "bind_only").drain().await.expect_code(0);
}

#[tokio::test]
async fn reconcile_creates_a_consumer_but_never_changes_what_it_reads() {
    let rig = Rig::start().await;
    let config = managed(&rig, json!({"mode": "reconcile"}));
    config.drain().await.expect_code(0);
    let before = settings(&rig).await;
    let config = config
        .merge(json!({"consumer_management": changed_limits()}))
        .merge(json!({"consumer_management": {
            "filter_subjects": ["orders.a"], "deliver_policy": "new", "replay_policy": "original",
            "max_waiting": 3, "memory_storage": true,
        }}));
    let drift = [
        r#"filter_subjects (wanted ["orders.a"], found ["orders.>"])"#,
        r#"deliver_policy (wanted "new", found "all")"#,
        r#"replay_policy (wanted "original", found "instant")"#,
        "max_waiting (wanted 3, found 512)",
        "memory_storage (wanted true, found false)",
        "cannot be updated",
    ];
    assert_refused(&config, &drift).await;
    assert_eq!(settings(&rig).await, before);
}

#[tokio::test]
async fn several_filters_read_only_their_subjects() {
    let rig = Rig::with_subjects(&["orders.a", "orders.b", "orders.c.x", "orders.b"]).await;
    let config = managed(&rig, json!({"filter_subjects": ["orders.c.*", "orders.a"]}));
    config.drain().await.expect_code(0);
    assert_eq!(config.stored_sequences(), [1, 3]);
    in_mode(&config, "bind_only").drain().await.expect_code(0);
}

#[tokio::test]
async fn server_2_9_is_refused_what_it_would_drop_and_does_the_rest() {
    let Some(rig) = Rig::on_version("2.9").await else {
        return;
    };
    rig.js.publish("orders.a", "{}").await;
    rig.js.publish("orders.c", "{}").await;
    for (section, name) in [
        (
            json!({"filter_subjects": ["orders.a", "orders.b"]}),
            "several filter_subjects",
        ),
        (json!({"metadata": {"team": "orders"}}), "metadata"),
    ] {
        assert_refused(&managed(&rig, section), &["silently drop", name, "2.10"]).await;
        assert!(rig.consumer().await.is_none());
    }
    let config = managed(&rig, json!({"filter_subjects": ["orders.a"]}));
    config.drain().await.expect_code(0);
    assert_eq!(config.stored_sequences(), [1]);
}

#[tokio::test]
async fn a_backoff_paces_redeliveries_and_reconcile_can_replace_it() {
    let rig = Rig::with_payloads(["not JSON"]).await;
    let backoff = json!({"backoff_seconds": [0.5, 600], "max_deliver": 5});
    let config = strict(managed(&rig, backoff)).merge(json!({"dead_letter": null}));
    let mut worker = config.worker();
    let is_retried = |info: Info| info.delivered.consumer_sequence == 2;
    rig.wait_for_consumer("a redelivery", is_retried).await;
    assert_eq!(worker.terminate().await, Some(0));
    let steps = json!([SECOND / 2, 600 * SECOND]);
    assert_eq!(settings(&rig).await["backoff"], steps);

    let config = managed(&rig, json!({"mode": "reconcile", "ack_wait_seconds": 1}));
    config.worker().wait_for_log("Updated consumer").await;
    let after = settings(&rig).await;
    assert_eq!(after["backoff"], Value::Null);
    assert_eq!(after["ack_wait"], SECOND);
}

#[tokio::test]
async fn headers_only_records_that_the_body_was_left_out() {
    let rig = Rig::start().await;
    let headers = [("X-Site", "north")];
    rig.publish(&headers, "secret").await;
    let config = managed(&rig, json!({"headers_only": true}));
    config.drain().await.expect_code(0);
    let record = &config.stored()[0];
    assert!(!record.to_string().contains("secret"));
    assert_eq!(record["metadata"]["headers"]["X-Site"], "north");
    let presence = &record["metadata"]["payload"];
    assert_eq!(presence["omitted_reason"], "headers_only");
    assert_eq!(presence["original_size_bytes"], 6);
}

#[tokio::test]
async fn headers_only_warns_where_an_ack_deletes_the_body() {
    let rig = Rig::start().await;
    let queue = json!({"subjects": ["jobs"], "retention": "workqueue"});
    rig.js.create_stream_with("JOBS", queue).await;
    let config = managed(&rig, json!({"headers_only": true}))
        .merge(json!({"nats": {"stream": "JOBS", "subject": "jobs"}}));
    let log = config.drain().await.expect_code(0).log();
    assert_says(&log, &["an ACK can delete a payload", "workqueue"]);
}

#[tokio::test]
async fn a_consumer_that_is_not_durable_reads_afresh_and_leaves_nothing_behind() {
    let rig = Rig::with_orders(3).await;
    for _ in 0..2 {
        let config = rig.config_with(json!({"nats": {"durable": false}}));
        config.drain().await.expect_code(0);
        assert_eq!(config.stored_sequences(), [1, 2, 3]);
        let stream = rig.js.call("STREAM.INFO.ORDERS", json!({})).await;
        assert_eq!(stream["state"]["consumer_count"], 0);
    }
}

/// Three servers, with a stream on all of them.
async fn cluster() -> (Rig, Vec<Server>) {
    let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses = listeners.each_ref().map(|one| one.local_addr().unwrap());
    let routes = addresses.map(|address| format!("nats://{address}"));
    let mut servers = Vec::new();
    for (index, listener) in listeners.into_iter().enumerate() {
        let listen = addresses[index];
        drop(listener);
        let config = format!(
            "server_name: n{index}\ncluster {{ name: c, listen: \"{listen}\", routes: {routes:?} }}"
        );
        servers.push(Server::with_config(&config).await);
    }
    let server = servers.pop().unwrap();
    let mut js = server.jetstream().await;
    let patient = js.context.clone();
    js.context.set_timeout(std::time::Duration::from_secs(1));
    let stream = json!({"name": STREAM, "subjects": [SUBJECTS], "num_replicas": 3});
    wait_until("the cluster to make the stream", async || {
        let endpoint = format!("STREAM.CREATE.{STREAM}");
        let answer = js.context.request::<_, _, Value>(endpoint, &stream).await;
        answer.is_ok_and(|answer| answer["error"].is_null())
    })
    .await;
    js.context = patient;
    (Rig { server, js }, servers)
}

#[tokio::test]
async fn a_replicated_consumer_goes_on_after_its_leader_steps_down() {
    let (rig, _others) = cluster().await;
    let config = managed(&rig, json!({"num_replicas": 3, "ack_wait_seconds": 2}));
    let mut worker = config.worker();
    rig.js.publish_numbered("orders.new", 5).await;
    config.wait_until_stored(5).await;
    let cluster = rig.consumer().await.unwrap().cluster.unwrap();
    assert_eq!(cluster.replicas.len(), 2);

    let step_down = format!("CONSUMER.LEADER.STEPDOWN.{STREAM}.{CONSUMER}");
    rig.js.call(&step_down, json!({})).await;
    rig.js.publish_numbered("orders.new", 5).await;
    config.wait_until_stored(10).await;
    assert_eq!(worker.terminate().await, Some(0));
}

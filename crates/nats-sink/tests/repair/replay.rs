use std::fs;

use serde_json::{Value, json};

use super::{consumer_count, report, retaining, strict};
use crate::support::{Rig, STREAM, Signal, assert_says, file_sink, records_under, wait_until};

const REPLAY_ALL: &str = "replay --start-sequence 1 --execute";

async fn delete(rig: &Rig, sequence: u64) {
    let endpoint = format!("STREAM.MSG.DELETE.{STREAM}");
    rig.js.call(&endpoint, json!({"seq": sequence})).await;
}

#[tokio::test]
async fn a_range_is_stored_exactly_and_the_workers_consumer_is_left_as_it_was() {
    let rig = Rig::with_orders(150).await;
    strict(rig.config()).drain().await.expect_code(0);
    rig.js.publish_numbered("orders.new", 150).await;
    let state = async || {
        let info = rig.consumer().await.unwrap();
        (
            info.config,
            info.delivered,
            info.ack_floor,
            info.num_pending,
        )
    };
    let (before, config) = (state().await, strict(rig.config()));
    let range = "replay --start-sequence 101 --end-sequence 200";

    let plan = config.run(range, 0).await.stdout;
    assert_says(
        &plan,
        &[
            "101 to 200",
            "Messages:  100\n",
            "; safe against duplicates",
        ],
    );
    assert!(!config.output().exists());
    assert_eq!(consumer_count(&rig).await, 1);

    let first = config.run(&format!("{range} --execute"), 0).await.stdout;
    assert_says(
        &first,
        &["Written 100, duplicate 0, dead-lettered 0, skipped 0, failed 0."],
    );
    let second = config.run(&format!("{range} --execute"), 0).await.stdout;
    assert_says(&second, &["Written 0, duplicate 100,"]);
    assert_eq!(config.stored_sequences(), Vec::from_iter(101..=200));
    assert_eq!(state().await, before);
    assert_eq!(consumer_count(&rig).await, 1);
}

#[tokio::test]
async fn a_time_window_includes_the_messages_at_both_its_ends() {
    let rig = Rig::with_payloads(["{}"; 12]).await;
    let time = async |sequence: u64| {
        let endpoint = format!("STREAM.MSG.GET.{STREAM}");
        let answer = rig.js.call(&endpoint, json!({"seq": sequence})).await;
        answer["message"]["time"].as_str().unwrap().to_owned()
    };
    let (start, end, config) = (time(4).await, time(9).await, rig.config());
    delete(&rig, 6).await;
    let words = format!("replay --start-time {start} --end-time {end} --execute");
    let said = config.run(&words, 0).await.stdout;
    assert_says(&said, &["1 message(s) inside the range"]);
    assert_eq!(config.stored_sequences(), [4, 5, 7, 8, 9]);
    assert_eq!(
        report(&config, "replay --start-time 2h", 0).await["messages"],
        11
    );
    let old = "replay --start-time 2001-01-01 --end-time 2001-01-01 --execute";
    assert_eq!(report(&config, old, 0).await["messages"], 0);
}

#[tokio::test]
async fn a_replay_that_is_killed_halfway_finishes_its_own_range_on_the_second_run() {
    let rig = Rig::start().await;
    rig.js.publish_numbered("orders.first", 50).await;
    rig.js.publish_numbered("orders.second", 50).await;
    let config = strict(rig.config()).merge(json!({
        "consumer_management": {"ack_wait_seconds": 2},
        "delivery": {"batch_size": 10, "max_retries": 1000, "retry_backoff_ms": 100, "retry_backoff_max_ms": 100},
    }));
    // A file in the place of its directory holds up the second half.
    let obstacle = config.output().join("orders.second");
    fs::create_dir(config.output()).unwrap();
    fs::write(&obstacle, "").unwrap();
    let words = "replay --start-time 1h --execute";
    let mut first = config.command(words).spawn();
    wait_until("the first half to be acknowledged", async || {
        report(&config, "replay --start-time 1h", 0).await["resumes_at"] == 51
    })
    .await;
    first.signal(Signal::KILL);
    assert_eq!(first.wait_for_exit().await, None);

    fs::remove_file(obstacle).unwrap();
    rig.js.publish("orders.first", "{}").await;
    let afresh = report(&config, "replay --start-time 1h --restart", 0).await;
    assert_eq!(afresh["messages"], 101);
    let second = report(&config, words, 0).await;
    assert_eq!(second["messages"], 50);
    assert_eq!(second["result"]["written"], 50);
    assert_eq!(config.stored_sequences(), Vec::from_iter(1..=100));
    assert_eq!(consumer_count(&rig).await, 0);
}

#[tokio::test]
async fn it_ends_although_its_last_sequence_is_deleted_or_filtered_out() {
    let rig = Rig::start().await;
    for subject in ["a", "b", "a", "b", "a", "a", "b", "a"] {
        rig.js.publish(&format!("orders.{subject}"), "{}").await;
    }
    delete(&rig, 5).await;
    delete(&rig, 8).await;
    for (bounds, expected) in [
        ("--end-sequence 5", &[1, 2, 3, 4][..]),
        ("", &[1, 2, 3, 4, 6, 7]),
        ("--end-sequence 4 --subject orders.a", &[1, 3]),
        ("--subject orders.a", &[1, 3, 6]),
        ("--subject orders.b --max-messages 2", &[2, 4]),
        (
            "--subject orders.a --subject orders.b --max-messages 5",
            &[1, 2, 3, 4, 6],
        ),
        (
            "--subject orders.a --subject orders.* --end-sequence 2",
            &[1, 2],
        ),
        ("--subject orders.none", &[]),
    ] {
        let config = strict(rig.config());
        let words = format!("replay --start-sequence 1 {bounds} --execute");
        assert_eq!(
            report(&config, &words, 0).await["messages"],
            expected.len(),
            "{bounds}"
        );
        assert_eq!(config.stored_sequences(), expected, "{bounds}");
    }
    assert_eq!(consumer_count(&rig).await, 0);
}

#[tokio::test]
async fn a_stream_that_removes_what_is_acknowledged_loses_nothing() {
    for retention in ["workqueue", "interest"] {
        let rig = retaining(retention).await;
        rig.js.publish_numbered("orders.new", 250).await;
        let config = rig.config_with(json!({"sink": {"fsync": false}}));
        let words = "replay --start-sequence 11 --max-messages 230 --execute";
        assert_says(&config.run(words, 0).await.stdout, &["read by sequence"]);
        assert_eq!(config.stored_sequences(), Vec::from_iter(11..=240));
        assert_eq!(rig.js.messages(STREAM).await.len(), 250);
    }
}

#[tokio::test]
async fn reading_by_sequence_retries_what_a_sink_could_not_store() {
    let rig = retaining("workqueue").await;
    rig.js.publish_numbered("orders.new", 5).await;
    let config = rig.config_with(json!({
        "sink": {"create_directory": false},
        "delivery": {"max_retries": 1000, "retry_backoff_ms": 50, "retry_backoff_max_ms": 50},
    }));
    let mut replay = config.command(REPLAY_ALL).spawn();
    replay.wait_for_log("cannot store").await;
    fs::create_dir(config.output()).unwrap();
    assert_eq!(replay.wait_for_exit().await, Some(0));
    assert_eq!(config.stored_sequences(), [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn a_config_that_stores_only_headers_gets_no_payload_from_a_replay() {
    for retention in ["limits", "workqueue"] {
        let rig = retaining(retention).await;
        rig.js.publish("orders.new", "hunter2").await;
        let config = rig.config_with(json!({"consumer_management": {"headers_only": true}}));
        config.run(REPLAY_ALL, 0).await;
        let record = &config.stored()[0];
        assert_eq!(record["metadata"]["payload"]["original_size_bytes"], 7);
        assert!(!record.to_string().contains("hunter2"));
    }
}

#[tokio::test]
async fn it_says_what_retention_has_removed() {
    let rig = Rig::with_orders(10).await;
    rig.js.call("STREAM.PURGE.ORDERS", json!({"seq": 6})).await;
    let config = rig.config();
    let words = "replay --start-sequence 3 --execute";
    let output = config.run(words, 0).await.stdout;
    assert_says(&output, &["already removed sequences 3 to 5"]);
    assert_eq!(config.stored_sequences(), [6, 7, 8, 9, 10]);
    let output = config.run("replay --start-time 1d", 0).await.stdout;
    assert_says(&output, &["removed the sequences before 6"]);
}

#[tokio::test]
async fn a_rejected_message_is_dead_lettered_or_else_left_and_the_report_names_nothing_private() {
    let rig = Rig::start().await;
    for payload in ["{}", "hunter2", "{}"] {
        rig.js.publish("orders.vip", payload).await;
    }
    let config = strict(rig.config());
    let words = "replay --start-sequence 1 --subject orders.vip --execute --report r/report.json";
    let saved = || fs::read_to_string(config.directory().join("r/report.json")).unwrap();
    let counts = || {
        let result = serde_json::from_str::<Value>(&saved()).unwrap()["result"].take();
        json!(["complete", "written", "dead_lettered", "failed"].map(|key| &result[key]))
    };
    let without_letters = config.changed(json!({"dead_letter": null}));
    without_letters.run(words, 1).await;
    assert_eq!(counts(), json!([false, 2, 0, 1]));
    assert_eq!(consumer_count(&rig).await, 1);

    let restarted = config.run(&format!("{words} --restart"), 0).await;
    assert!(!restarted.log().contains("127.0.0.1"));
    assert_eq!(counts(), json!([true, 0, 1, 0]));
    assert_eq!(report(&config, "dlq redrive", 0).await["messages"], 1);
    for private in [
        "hunter2",
        "vip",
        "127.0.0.1",
        config.directory().to_str().unwrap(),
    ] {
        assert!(!saved().contains(private), "{private}");
    }
}

#[tokio::test]
async fn one_named_sink_gets_only_what_its_routes_send_it() {
    let rig = Rig::with_subjects(&["orders.a", "orders.b", "orders.a"]).await;
    let route = |name| json!({"name": name, "match": {"subject": format!("orders.{name}")}, "targets": [name]});
    let sinks = json!({"a": file_sink("a"), "b": file_sink("b"), "spare": file_sink("spare")});
    let routing = json!({"routes": [route("a"), route("b")]});
    let config = rig.config().with_fanout(sinks, routing);
    let counts = || ["a", "b", "spare"].map(|it| records_under(&config.directory().join(it)).len());
    let replay_to = |sink| config.run(&format!("{REPLAY_ALL} --sink-name {sink}"), 0);
    replay_to("b").await;
    assert_eq!(counts(), [0, 1, 0]);
    replay_to("spare").await;
    assert_eq!(counts(), [0, 1, 3]);
    config.run(REPLAY_ALL, 0).await;
    assert_eq!(counts(), [2, 1, 3]);
}

#[tokio::test]
async fn a_mistaken_or_unsafe_request_is_refused_before_anything_is_written() {
    let rig = Rig::with_payloads(["{}"]).await;
    let config = rig.config_with(json!({"sink": {"duplicate_policy": "fail"}}));
    for (flags, words) in [
        ("", "--start-sequence"),
        ("--start-sequence 1 --start-time 1h", "cannot be used with"),
        ("--start-time yesterday", "an age such as"),
        ("--start-sequence 5 --end-sequence 4", "before its start"),
        ("--start-time 1h --end-time 2h", "before its start"),
        ("--start-sequence 1 --max-messages 0", "--max-messages"),
        ("--start-sequence 1 --subject a..b", "empty token"),
        ("--start-sequence 1 --sink-name other", "named sinks"),
        ("--start-sequence 1 --report ../r.json", "--report-root"),
        ("--start-sequence 1", "--accept-duplicates"),
    ] {
        let run = config.run(&format!("replay {flags} --execute"), 2).await;
        assert_says(&run.stderr, &[words]);
    }
    assert!(!config.output().exists());
    assert_eq!(consumer_count(&rig).await, 0);
    let words = "replay --start-sequence 1 --accept-duplicates --execute";
    config.run(words, 0).await;
    assert_eq!(config.stored_sequences(), [1]);
}

#[tokio::test]
async fn a_replay_fails_if_its_range_is_purged_while_it_runs() {
    let rig = Rig::with_orders(3000).await;
    let config = strict(rig.config()).merge(json!({
        "sink": {"directory": "late", "create_directory": false},
        "delivery": {"batch_size": 10},
    }));
    let mut replay = config.command(REPLAY_ALL).spawn();
    replay.wait_for_log("cannot store").await;
    rig.js
        .call("STREAM.PURGE.ORDERS", json!({"seq": 2990}))
        .await;
    fs::create_dir(config.directory().join("late")).unwrap();
    assert_eq!(replay.wait_for_exit().await, Some(1), "{}", replay.log());
    assert_says(&replay.stderr(), &["before they were read"]);
    assert_eq!(consumer_count(&rig).await, 0);
}

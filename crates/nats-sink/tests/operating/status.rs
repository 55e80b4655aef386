use serde_json::{Value, json};

use super::{CONSUMER_INFO, as_user, report, take, with_users};
use crate::support::{DLQ_SUBJECT, Process, Rig, SUBJECTS, wait_for};

async fn create_consumer(rig: &Rig, filter: &str) {
    let settings = json!({"filter_subject": filter, "ack_wait": 600_000_000_000_u64});
    rig.create_consumer(settings).await;
}

async fn wait_for_line(watcher: &Process, wanted: impl Fn(&Value) -> bool) -> Value {
    wait_for("a line of status", async || {
        let printed = watcher.stdout();
        printed.lines().flat_map(serde_json::from_str).find(&wanted)
    })
    .await
}

#[tokio::test]
async fn the_backlog_is_reported_and_max_lag_sets_the_exit_code() {
    let rig = Rig::start().await;
    create_consumer(&rig, "orders.new").await;
    rig.js.publish("orders.new", "{}").await;
    rig.js.publish("orders.other", "{}").await;
    rig.js.publish_numbered("orders.new", 5).await;
    rig.js.publish_numbered(DLQ_SUBJECT, 2).await;
    for answer in ["+ACK", "-NAK", "", ""] {
        take(&rig, answer).await;
    }
    let config = rig.config().with_dead_letters();
    let with_lag = |most| config.command("status").args(["--max-lag", most]);
    let status = report(with_lag("5"), 0).await;
    let figures = [
        "lag",
        "pending",
        "unacknowledged",
        "redelivered",
        "dead_letters",
    ];
    assert_eq!(
        figures.map(|key| status[key].as_u64().unwrap()),
        [5, 3, 2, 1, 2]
    );
    assert_eq!(status["oldest_waiting"]["sequence"], 3);
    assert!(status["oldest_waiting"]["age_seconds"].as_f64().unwrap() >= 1.0);
    assert_eq!(status["settled_per_second"], 0.0);
    assert_eq!(status["catch_up_seconds"], Value::Null);

    let text = with_lag("4").exits_with(1).await.log();
    for words in [
        "The lag is 5",
        "pending         3",
        "old, sequence 3",
        "not gaining",
    ] {
        assert!(text.contains(words), "{text}");
    }
    assert_eq!(rig.consumer().await.unwrap().delivered.consumer_sequence, 4);
}

#[tokio::test]
async fn a_watch_shows_the_rate_outlasts_a_restart_and_ends_on_a_signal() {
    let mut rig = Rig::start().await;
    create_consumer(&rig, SUBJECTS).await;
    rig.js.publish_numbered("orders.new", 30).await;
    let config = rig.config();
    let mut watcher = config.command("status").args(["--watch", "--json"]).spawn();
    wait_for_line(&watcher, |line| line["pending"] == 30).await;
    for _ in 0..10 {
        take(&rig, "+ACK").await;
    }
    let line = wait_for_line(&watcher, |line| line["lag"] == 20).await;
    assert_eq!(line["oldest_waiting"]["sequence"], 11);
    let number = |key| line[key].as_f64().unwrap();
    let left = number("settled_per_second") * number("catch_up_seconds");
    assert!((15.0..25.0).contains(&left), "{line}");

    rig.restart_server().await;
    config.drain().await.expect_code(0);
    let line = wait_for_line(&watcher, |line| line["lag"] == 0).await;
    assert_eq!(line["catch_up_seconds"], 0.0);
    assert!(line["oldest_waiting"].is_null() && line["dead_letters"].is_null());
    assert_eq!(watcher.terminate().await, Some(0));

    let mut for_people = config.command("status").arg("--watch").spawn();
    for_people
        .wait_for_log("pending 0 | unacknowledged 0")
        .await;
}

#[tokio::test]
async fn consumer_info_alone_gives_the_lag_and_the_rest_is_called_unknown() {
    let rig = with_users(&[("cron", &[CONSUMER_INFO])]).await;
    create_consumer(&rig, SUBJECTS).await;
    rig.js.publish("orders.new", "{}").await;
    let status = report(as_user(&rig, "cron").command("status"), 0).await;
    assert_eq!(status["lag"], 1);
    for (key, subject) in [
        ("oldest_waiting", "STREAM.INFO"),
        ("dead_letters", "STREAM.NAMES"),
    ] {
        assert!(status[key].is_null());
        assert!(
            status["unknown"][key].as_str().unwrap().contains(subject),
            "{status}"
        );
    }
}

#[tokio::test]
async fn without_a_consumer_there_is_no_status_and_none_is_made() {
    let rig = Rig::start().await;
    let log = rig.config().run("status", 1).await.log();
    assert!(log.contains("does not exist. Start a worker"), "{log}");
    assert!(rig.consumer().await.is_none());
    let passing = rig.config_with(json!({"nats": {"durable": false}}));
    passing.run("status", 2).await;
}

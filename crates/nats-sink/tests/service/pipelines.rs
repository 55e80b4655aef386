//! What pipelines share, and what they must not.

use std::fs;

use serde_json::{Value, json};

use super::{Site, lines_with};
use crate::endpoint::Served;
use crate::support::{Rig, assert_hides, assert_says, duckdb, json_lines, publish_raw, user};

#[tokio::test]
async fn twenty_streams_fill_twenty_tables_of_one_file_over_two_connections() {
    let site = Site::start().await;
    let names = Vec::from_iter((0..20).map(|number| format!("p{number}")));
    let metrics = json!({"metrics": {"enabled": true, "snapshot_file": "metrics.json"}});
    for name in &names {
        site.add(name, 150, metrics.clone()).await;
    }
    for ignored in ["_base.json", ".hidden.json", "notes.txt"] {
        fs::write(site.path("pipelines").join(ignored), "not a config").unwrap();
    }
    let run = site.command("run pipelines --until-drained --max-in-flight-bytes 4000000");
    let run = run.exits_with(0).await;
    for name in &names {
        assert_eq!(site.rows(&format!("t_{name}")), 150);
        assert_says(
            &run.stdout,
            &[&format!("{name}: Stored 150, duplicates 0,")],
        );
    }
    assert_eq!(run.stderr.matches("connected to NATS").count(), 2);
    let snapshot = fs::read(site.path("metrics.json")).unwrap();
    let snapshot: Value = serde_json::from_slice(&snapshot).unwrap();
    assert_eq!(snapshot["counters"]["messages_acked_total"], 3000);
}

#[tokio::test]
async fn five_streams_fill_five_tables_of_one_duckdb_file() {
    let site = Site::start().await;
    let names = ["a", "b", "c", "d", "e"];
    for name in names {
        let sink = json!({"sink": {"type": "duckdb", "path": "all.duckdb"}});
        site.add(name, 30, sink).await;
    }
    let run = site.command("run pipelines --until-drained");
    run.env("DUCKDB_LIBRARY", duckdb::library())
        .exits_with(0)
        .await;
    let counts = names.map(|name| format!("(SELECT count(*) FROM t_{name})"));
    let query = format!("SELECT {}", counts.join(", "));
    let found = duckdb::query(&site.path("all.duckdb"), &query).await;
    assert_eq!(found, json!([[30, 30, 30, 30, 30]]));
}

#[tokio::test]
async fn one_that_fails_is_unready_and_starts_again_while_the_other_works() {
    let site = Site::start().await;
    site.add("good", 5, json!({})).await;
    site.write("late", json!({}));
    let once = site
        .command("run pipelines --until-drained")
        .exits_with(1)
        .await;
    assert_says(&once.log(), &["good: Stored 5,", "Runtime error: late: "]);

    let mut served = Served::of(site.command("run pipelines --listen 127.0.0.1:0").spawn()).await;
    let line = served.worker.wait_for_log("pipeline late failed").await;
    assert!(
        line.ends_with(" pipeline=late stream=LATE consumer=test-sink"),
        "{line}"
    );
    site.publish("good", 5).await;
    site.settled("good", 10).await;
    served.wait_for_readiness(503, "late: worker: ").await;
    assert_eq!(served.get("/readyz/good").await.0, 200);
    assert_eq!(served.get("/readyz/late").await.0, 503);
    assert_eq!(served.get("/readyz/other").await.0, 404);
    let page = served.get("/metrics").await.1;
    let samples = [
        r#"nats_sinks_ready{pipeline="good",stream="GOOD",consumer="test-sink"} 1"#,
        r#"nats_sinks_ready{pipeline="late",stream="LATE",consumer="test-sink"} 0"#,
    ];
    assert_says(&page, &samples);
    assert_eq!(page.matches("# TYPE nats_sinks_ready ").count(), 1);

    site.add("late", 3, json!({})).await;
    site.settled("late", 3).await;
    served.wait_for_readiness(200, "ready").await;
    assert_eq!(lines_with(&served.worker, "draining stream GOOD"), 1);
    assert_eq!(served.worker.terminate().await, Some(0));
}

#[tokio::test]
async fn acks_that_are_denied_to_one_do_not_stop_another_on_its_connection() {
    let allowed = user("sink", &["$JS.API.>", "$JS.ACK.GOOD.>"], &["_INBOX.>"]);
    let site = Site::on(Rig::with_users([allowed]).await);
    for name in ["denied", "good"] {
        let login = json!({"nats": {"user": "sink", "password": "dummy"}});
        site.add(name, 5, login).await;
    }
    let mut worker = site.command("run pipelines").spawn();
    let line = worker.wait_for_log("pipeline denied failed").await;
    assert_says(&line, &["$JS.ACK.DENIED."]);
    site.publish("good", 5).await;
    assert_eq!(site.settled("good", 10).await, 10);
    assert_hides(&worker.stderr(), "pipeline good failed");
}

#[tokio::test]
async fn a_malformed_message_of_one_uses_no_counted_delivery_of_another() {
    let site = Site::start().await;
    site.write(
        "orders",
        json!({"consumer_management": {"ack_wait_seconds": 1}}),
    );
    site.add(
        "counted",
        2000,
        json!({"consumer_management": {"max_deliver": 2}}),
    )
    .await;
    let latin_1: &[u8] = b"NATS/1.0\r\nA: Z\xfcrich\r\n\r\n";
    publish_raw(&site.rig, &[(&b"orders.new"[..], latin_1)], "{}").await;
    let worker = site.command("run pipelines").spawn();
    site.settled("orders", 1).await;
    assert_eq!(site.settled("counted", 2000).await, 2000);
    assert_says(&worker.stderr(), &["reconnected to NATS"]);
}

#[tokio::test]
async fn a_json_line_about_a_message_names_its_pipeline_and_sequence() {
    let site = Site::start().await;
    let strict = json!({
        "sink": {"payload_mode": "json_only"},
        "dead_letter": {"enabled": true, "subject": "dead.orders"},
    });
    site.add("a", 1, strict).await;
    site.rig.js.publish("a.new", "not JSON").await;
    let run = site.command("run pipelines/a.json --until-drained --log-format json");
    let lines = json_lines(&run.exits_with(0).await.stderr);
    let line = lines.iter().find(|line| line["sequence"] == 2).unwrap();
    let names = [&line["pipeline"], &line["stream"], &line["consumer"]];
    assert_eq!(names, ["a", "A", "test-sink"]);
}

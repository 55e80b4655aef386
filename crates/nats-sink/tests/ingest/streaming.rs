use serde_json::json;

use super::{IDS, Lab};
use crate::endpoint::Served;
use crate::support::{assert_says, duckdb, wait_until};

const QUICK: &str = "--stream --flush-interval 50ms";
const COUNTS: &str = "SELECT count(*), count(DISTINCT msg_id) FROM dest.events";

impl Lab {
    pub(super) async fn wait_until_acknowledged(&self, consumer: &str, sequence: u64) {
        wait_until("the messages to be acknowledged", async || {
            let info = self.js.consumer_info("EVENTS", consumer).await;
            info.is_some_and(|info| info.ack_floor.stream_sequence == sequence)
        })
        .await;
    }
}

#[tokio::test]
async fn the_envelope_is_stored_and_the_durable_survives_a_clean_stop() {
    let lab = Lab::start().await;
    lab.js.publish("events.a", r#"{"id":1}"#).await;
    let mut run = lab.ingest("subject=events.>", QUICK).spawn();
    lab.wait_until_acknowledged("ingestr_EVENTS", 1).await;
    assert_eq!(run.terminate().await, Some(0));

    let mut run = lab
        .ingest("subject=events.>", "--stream --flush-interval 1h")
        .spawn();
    run.wait_for_log("loading stream").await;
    lab.js.publish("events.b", "text").await;
    wait_until("the delivery", async || {
        let info = lab.js.consumer_info("EVENTS", "ingestr_EVENTS").await;
        info.unwrap().num_ack_pending == 1
    })
    .await;
    assert_eq!(run.terminate().await, Some(0));

    assert!(run.stdout().contains("Loaded 1 messages"));
    assert_eq!(
        lab.columns().await,
        "msg_id VARCHAR, data JSON, _ingestr_order BIGINT, _ingestr_loaded_at TIMESTAMP WITH TIME ZONE"
    );
    let rows = lab.sql(
        "SELECT msg_id, data->'data', data->>'$.nats.subject', _ingestr_order FROM dest.events",
    );
    assert_eq!(
        rows.await,
        json!([
            [IDS[0], r#"{"id":1}"#, "events.a", 1],
            [IDS[1], r#""text""#, "events.b", 2]
        ])
    );
}

#[tokio::test]
async fn a_table_and_a_durable_that_ingestr_left_are_continued() {
    let lab = Lab::with_events(2).await;
    let settings = json!({"filter_subject": ">", "ack_wait": 95_000_000_000_u64, "max_waiting": 1, "max_ack_pending": 65_536});
    lab.create_consumer("ingestr_events", settings).await;
    lab.sql(&format!(
        "CREATE SCHEMA dest; CREATE TABLE dest.events (msg_id VARCHAR, data JSON, _ingestr_order BIGINT,
         _ingestr_loaded_at TIMESTAMPTZ, PRIMARY KEY (msg_id)); INSERT INTO dest.events VALUES ('{}', '{{}}', 1, now())",
        IDS[0]
    )).await;

    let _run = lab.ingest("durable=ingestr_events", QUICK).spawn();
    lab.wait_until_acknowledged("ingestr_events", 2).await;

    let rows = lab.sql("SELECT msg_id, data->>'$.data.id' FROM dest.events ORDER BY 2");
    assert_eq!(rows.await, json!([[IDS[0], "1"], [IDS[1], "2"]]));
}

#[tokio::test]
async fn the_record_count_or_a_bound_consumers_pending_limit_triggers_a_flush() {
    for (pending_limit, flags) in [(10, ""), (1000, "--flush-records 10")] {
        let lab = Lab::start().await;
        let settings = json!({"max_ack_pending": pending_limit, "filter_subject": "events.a"});
        lab.create_consumer("theirs", settings).await;
        lab.js.publish_numbered("events.a", 30).await;
        lab.js.publish("events.b", "{}").await;
        let flags = format!("--stream --flush-interval 1h {flags}");
        let mut run = lab.ingest("consumer=theirs", &flags).spawn();
        run.wait_for_log("committed 30 messages").await;

        let flushes = "SELECT count(*) FROM dest.events GROUP BY _ingestr_loaded_at";
        assert_eq!(lab.sql(flushes).await, json!([[10], [10], [10]]));
        let info = lab.js.consumer_info("EVENTS", "theirs").await.unwrap();
        assert_eq!(info.config.max_ack_pending, pending_limit);
    }
}

#[tokio::test]
async fn only_a_pull_consumer_with_explicit_acks_is_bound() {
    let lab = Lab::start().await;
    lab.create_consumer("careless", json!({"ack_policy": "all"}))
        .await;
    lab.create_consumer("pushed", json!({"deliver_subject": "to"}))
        .await;
    for (name, words) in [
        ("careless", "ack_policy"),
        ("pushed", "deliver_subject"),
        ("absent", "without bind"),
    ] {
        let run = lab.ingest(&format!("durable={name}&bind=true"), QUICK);
        assert_says(&run.exits_with(1).await.stderr, &[words]);
    }
}

#[tokio::test]
async fn an_analyst_can_hold_the_file_and_a_kill_meanwhile_loses_nothing() {
    let lab = Lab::start().await;
    lab.create_consumer("theirs", json!({"ack_wait": 2_000_000_000_u64}))
        .await;
    let start = || lab.ingest("consumer=theirs", QUICK).spawn();
    let mut run = start();
    lab.js.publish_numbered("events.a", 3).await;
    lab.wait_until_acknowledged("theirs", 3).await;

    let analyst = duckdb::hold(&lab.file()).await;
    lab.js.publish_numbered("events.a", 3).await;
    run.wait_for_log("waiting for it to close the file").await;
    lab.wait_until_acknowledged("theirs", 3).await;
    drop(analyst);
    lab.wait_until_acknowledged("theirs", 6).await;

    let analyst = duckdb::hold(&lab.file()).await;
    lab.js.publish_numbered("events.a", 3).await;
    wait_until("a second wait", async || {
        run.log().matches("waiting for it").count() > 1
    })
    .await;
    run.kill();
    drop(analyst);
    let _run = start();
    lab.wait_until_acknowledged("theirs", 9).await;
    assert_eq!(lab.sql(COUNTS).await, json!([[9, 9]]));
}

#[tokio::test]
async fn merge_stores_a_message_once_append_each_time_and_a_recreated_stream_stops_the_run() {
    let lab = Lab::with_events(2).await;
    for (durable, strategy, rows) in [("a", "merge", 2), ("b", "merge", 2), ("c", "append", 4)] {
        let flags = format!("{QUICK} --incremental-strategy {strategy}");
        let _run = lab.ingest(&format!("durable={durable}"), &flags).spawn();
        lab.wait_until_acknowledged(durable, 2).await;
        assert_eq!(lab.sql(COUNTS).await, json!([[rows, 2]]));
    }
    lab.recreate_stream().await;
    lab.js.publish("events.a", "{}").await;
    lab.assert_fails(QUICK, 1, "was re-created").await;
}

#[tokio::test]
async fn a_start_time_holds_for_a_new_durable_and_cannot_be_changed() {
    let lab = Lab::with_events(2).await;
    lab.load("", "--dest-table first").await;
    let time = lab.sql("SELECT last(nats->>'timestamp') FROM first").await;
    let flags = format!("{QUICK} --interval-start {}", time[0][0].as_str().unwrap());
    for _ in 0..2 {
        let mut run = lab.ingest("", &flags).spawn();
        run.wait_for_log("loading stream").await;
        lab.wait_until_acknowledged("ingestr_EVENTS", 2).await;
    }
    assert_eq!(
        lab.sql("SELECT msg_id FROM dest.events").await,
        json!([[IDS[1]]])
    );
    lab.assert_fails("--stream --interval-start 2001-01-01", 1, "another start")
        .await;
}

#[tokio::test]
async fn a_streaming_run_serves_its_metrics() {
    let lab = Lab::with_events(3).await;
    let flags = format!("{QUICK} --metrics-addr 127.0.0.1:0");
    let served = Served::of(lab.ingest("", &flags).spawn()).await;
    lab.wait_until_acknowledged("ingestr_EVENTS", 3).await;

    let page = served.get("/metrics").await.1;
    assert_says(&page, &["\nnats_sinks_messages_written_total 3"]);
}

#[tokio::test]
async fn a_cap_on_pending_messages_makes_commits_small_and_stops_no_run() {
    let lab = Lab::with_small_commits().await;
    for _first_run_and_restart in 0..2 {
        lab.js.publish_numbered("events.a", 5).await;
        let mut run = lab.ingest("", QUICK).spawn();
        run.wait_for_log("Commits may be smaller").await;
        let is_drained = async || lab.stream_state().await.messages == 0;
        wait_until("the last commit", is_drained).await;
        assert_eq!(run.terminate().await, Some(0));
    }
    let count = lab.sql("SELECT count(*) FROM dest.events").await;
    assert_eq!(count, json!([[10]]));
}

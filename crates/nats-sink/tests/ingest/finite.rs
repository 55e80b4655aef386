use futures_util::StreamExt;
use nats_sink::{ErrorKind, Ingest, Strategy};
use serde_json::{Value, json};

use super::{IDS, Lab};
use crate::support::{Process, Signal, assert_says, duckdb, wait_until};

pub(super) const NUMBERS: &str =
    "SELECT list((data->>'id')::INT ORDER BY (data->>'id')::INT) FROM dest.events";
const TABLES: &str = "SELECT list(table_name) FROM duckdb_tables()";

#[tokio::test]
async fn the_sample_command_gives_ingestrs_columns_and_ids_to_duckdb_1_and_2() {
    let lab = Lab::start().await;
    let headers = [("X-Tag", "a"), ("X-Tag", "b")];
    lab.js
        .publish_with_headers("events.a", &headers, r#"{"id":1}"#)
        .await;
    lab.js.publish("events.b", r#"{"id":1}"#).await;

    let log = lab.load("subject=events.>", "").await;

    assert!(log.contains("Loaded 2 messages into dest.events"), "{log}");
    assert!(!lab.file().with_extension("duckdb.wal").exists());
    assert_eq!(
        lab.columns().await,
        "data JSON, nats JSON, nats_msg_id VARCHAR, _ingestr_loaded_at TIMESTAMP WITH TIME ZONE"
    );
    let query = "SELECT nats_msg_id, data, nats, abs(epoch(now()) - epoch(_ingestr_loaded_at)) < 900 FROM dest.events";
    let rows = lab.sql(query).await;
    assert_eq!(rows, duckdb::query_with_version_2(&lab.file(), query).await);
    assert_eq!(
        json!([rows[0][0], rows[1][0], rows[0][1], rows[0][3]]),
        json!([IDS[0], IDS[1], r#"{"id":1}"#, true])
    );
    let mut nats: Value = serde_json::from_str(rows[0][2].as_str().unwrap()).unwrap();
    assert!(nats["consumer"].take().is_string());
    assert!(nats["timestamp"].take().as_str().unwrap().ends_with('Z'));
    let expected = json!({
        "consumer": null, "consumer_sequence": 1, "headers": {"X-Tag": ["a", "b"]}, "timestamp": null,
        "num_delivered": 1, "stream": "EVENTS", "stream_sequence": 1, "subject": "events.a",
    });
    assert_eq!(nats, expected);
    assert_eq!(lab.stream_state().await.consumer_count, 0);
}

#[tokio::test]
async fn equal_payloads_get_distinct_ids_that_a_second_run_repeats_and_keep_their_digits() {
    let (lab, payload) = (Lab::start().await, crate::digits::payload());
    for _ in 0..100 {
        lab.js.publish("events.a", payload.clone()).await;
    }
    let query = "SELECT list(nats_msg_id ORDER BY nats_msg_id), count(DISTINCT nats_msg_id), \
                 list(DISTINCT data::TEXT) FROM dest.events";
    lab.load("", "").await;
    let first = lab.sql(query).await;
    assert_eq!(json!([first[0][1], first[0][2]]), json!([100, [payload]]));
    lab.load("", "--incremental-strategy merge").await;
    assert_eq!(lab.sql(query).await, first);
}

#[tokio::test]
async fn data_is_always_json_and_every_body_survives() {
    let lab = Lab::start().await;
    let bodies: [(&[u8], &str); 8] = [
        (
            br#"{"z":1.10,"a":12345678901234567890123}"#,
            r#"{"z":1.10,"a":12345678901234567890123}"#,
        ),
        (b"404 not found", r#""404 not found""#),
        (b"{}\n{}", r#""{}\n{}""#),
        (
            b"'); DROP TABLE events; --",
            r#""'); DROP TABLE events; --""#,
        ),
        (b"null", "null"),
        (b"", r#""""#),
        (b"\xff\xfe", r#""//4=""#),
        (b"a\0", r#""YQA=""#),
    ];
    for (body, _) in bodies {
        lab.js.publish("events.a", body).await;
    }
    lab.load("", "--no-load-timestamp").await;

    assert_eq!(
        lab.columns().await,
        "data JSON, nats JSON, nats_msg_id VARCHAR"
    );
    let stored = lab.sql("SELECT list(data) FROM dest.events").await;
    assert_eq!(stored[0][0], json!(bodies.map(|(_, text)| text)));
    let binary = "SELECT hex(from_base64(data->>'$')) FROM dest.events WHERE (nats->>'data_encoding') = 'base64'";
    assert_eq!(lab.sql(binary).await, json!([["FFFE"], ["6100"]]));
}

#[tokio::test]
async fn each_strategy_treats_the_rows_of_an_earlier_run_in_its_own_way() {
    let lab = Lab::with_events(2).await;
    lab.load("", "").await;
    let stream = lab.js.context.get_stream("EVENTS").await.unwrap();
    stream.delete_message(1).await.unwrap();
    lab.js.publish("events.a", r#"{"id":3}"#).await;
    let by_run = "SELECT list((data->>'id')::INT ORDER BY data) FROM dest.events GROUP BY _ingestr_loaded_at ORDER BY _ingestr_loaded_at";

    let log = lab.load("", "--incremental-strategy append").await;
    assert_says(&log, &["Loaded 1 messages", "Skipped 1 "]);
    assert_eq!(lab.sql(by_run).await, json!([[[1, 2]], [[3]]]));
    lab.load("", "--incremental-strategy merge").await;
    assert_eq!(lab.sql(by_run).await, json!([[[1]], [[2, 3]]]));
    lab.load("", "--incremental-strategy merge --full-refresh")
        .await;
    assert_eq!(lab.sql(by_run).await, json!([[[2, 3]]]));
    assert_eq!(lab.sql(TABLES).await, json!([[["events"]]]));

    let log = lab.load("subject=events.none", "").await;
    assert!(log.contains("is left as it was"), "{log}");
    assert_eq!(lab.sql(NUMBERS).await, json!([[[2, 3]]]));
}

#[tokio::test]
async fn a_primary_key_leaves_one_row_for_each_value() {
    let lab = Lab::start().await;
    for body in ["1", "2", "1"] {
        lab.js.publish("events.a", body).await;
    }
    lab.load("", "--primary-key data").await;
    let rows = lab.sql("SELECT data, nats->>'stream_sequence' FROM dest.events ORDER BY 1");
    assert_eq!(rows.await, json!([["1", "3"], ["2", "2"]]));
}

#[tokio::test]
async fn a_table_that_ingestr_filled_is_continued_unless_its_data_is_not_json() {
    let lab = Lab::with_events(2).await;
    lab.sql(&format!(
        "CREATE SCHEMA dest; CREATE TABLE dest.events (data BIGINT, nats JSON, nats_msg_id VARCHAR, PRIMARY KEY (nats_msg_id));
         INSERT INTO dest.events VALUES (7, '{{}}', '{}'), (8, '{{}}', 'aged out')", IDS[0]
    )).await;
    let merge = "--incremental-strategy merge";

    let refused = lab.ingest("", merge).exits_with(1).await;
    let (_, advice) = refused
        .stderr
        .split_once("or run: ")
        .expect(&refused.stderr);
    lab.sql(advice).await;
    let frozen = format!("{merge} --schema-contract freeze");
    lab.assert_fails(&frozen, 1, "forbids adding it").await;
    lab.load("", merge).await;

    let rows =
        lab.sql("SELECT nats_msg_id, data, _ingestr_loaded_at IS NULL FROM dest.events ORDER BY 2");
    assert_eq!(
        rows.await,
        json!([
            ["aged out", "8", true],
            [IDS[0], r#"{"id":1}"#, false],
            [IDS[1], r#"{"id":2}"#, false]
        ])
    );
}

#[tokio::test]
async fn intervals_and_subjects_select_messages() {
    let lab = Lab::with_events(5).await;
    lab.js.publish("events.b", r#"{"id":6}"#).await;
    lab.load("subject=events.a&batch_timeout=600", "").await;
    let times = lab
        .sql("SELECT list(nats->>'timestamp') FROM dest.events")
        .await;
    let time = |index: usize| times[0][0][index].as_str().unwrap();
    assert_eq!(times[0][0].as_array().unwrap().len(), 5);

    let between = format!("--interval-start {} --interval-end {}", time(1), time(3));
    lab.load("", &between).await;
    assert_eq!(lab.sql(NUMBERS).await, json!([[[2, 3, 4]]]));
    for interval in ["--interval-end 2001-01-01", "--interval-start 2201-01-01"] {
        assert!(lab.load("", interval).await.contains("Loaded 0 messages"));
    }
}

/// A run that has its cutoff, and that cannot write until the analyst is dropped.
pub(super) async fn held_up(lab: &Lab, flags: &str) -> (Process, Process) {
    // Its first pull shows that it has looked at the file, and has yet to write.
    let mut pulls = lab.pulls().await;
    lab.js.publish("events.a", r#"{"id":0}"#).await;
    let mut run = lab.ingest("batch_size=1", flags).spawn();
    pulls.next().await.unwrap();
    run.signal(Signal::STOP);
    let analyst = duckdb::hold(&lab.file()).await;
    run.signal(Signal::CONT);
    (run, analyst)
}

#[tokio::test]
async fn a_work_queue_loses_nothing_before_the_commit_and_keeps_what_came_after_the_cutoff() {
    let lab = Lab::with_retention("workqueue").await;
    lab.js.publish_numbered("events.a", 499).await;
    lab.assert_fails("", 2, "has workqueue retention").await;

    let (mut run, analyst) = held_up(&lab, "--incremental-strategy append").await;
    lab.js.publish_numbered("events.late", 5).await;
    run.wait_for_log("waiting for it to close the file").await;
    assert_eq!(lab.stream_state().await.messages, 505);
    drop(analyst);

    assert_eq!(run.wait_for_exit().await, Some(0));
    let counts = "SELECT count(*), count(DISTINCT nats_msg_id) FROM dest.events";
    assert_eq!(lab.sql(counts).await, json!([[500, 500]]));
    assert_eq!(lab.stream_state().await.messages, 5);
}

#[tokio::test]
async fn a_read_that_is_cut_short_fails_and_leaves_the_old_table() {
    for (cut, words) in [
        ("purge", "incomplete"),
        ("delete", "is gone"),
        ("signal", "stopped before"),
    ] {
        let lab = Lab::start().await;
        lab.sql(
            "CREATE SCHEMA dest; CREATE TABLE dest.events AS SELECT '{\"id\":-1}'::JSON AS data",
        )
        .await;
        lab.js.publish_numbered("events.a", 5000).await;
        let (mut run, analyst) = held_up(&lab, "").await;
        let stream = lab.js.context.get_stream("EVENTS").await.unwrap();
        wait_until("the first deliveries", async || {
            let info = stream.consumers().next().await.unwrap().unwrap();
            info.delivered.stream_sequence > 1
        })
        .await;
        match cut {
            "purge" => drop(stream.purge().await.unwrap()),
            "delete" => lab.recreate_stream().await,
            _ => run.signal(Signal::INT),
        }
        drop(analyst);

        assert_eq!(run.wait_for_exit().await, Some(1), "{cut}");
        assert!(run.stderr().contains(words), "{cut}");
        assert_eq!(lab.sql(NUMBERS).await, json!([[[-1]]]));
        assert_eq!(lab.sql(TABLES).await, json!([[["events"]]]));
    }
}

#[tokio::test]
async fn a_run_whose_file_is_deleted_fails_and_takes_no_more_from_a_work_queue() {
    const COUNT: u64 = 3000;
    let lab = Lab::with_small_commits().await;
    lab.js.publish_numbered("events.a", COUNT as _).await;
    let mut run = lab.ingest("", "--incremental-strategy append").spawn();
    let left = async || lab.stream_state().await.messages;
    wait_until("the first commit", async || left().await < COUNT).await;
    std::fs::remove_file(lab.file()).unwrap();
    let left_at_deletion = left().await;

    assert_eq!(run.wait_for_exit().await, Some(1));
    assert!(run.stderr().contains("was deleted, with the rows"));
    assert!(left().await >= left_at_deletion - 2);
}

#[tokio::test]
async fn a_stalled_server_is_waited_for_and_not_taken_for_the_end() {
    let mut lab = Lab::with_events(499).await;
    let (mut run, analyst) = held_up(&lab, "").await;
    lab.server.process.signal(Signal::STOP);
    run.wait_for_log("the server did not answer").await;
    lab.server.process.signal(Signal::CONT);
    drop(analyst);

    assert_eq!(run.wait_for_exit().await, Some(0));
    let counts = "SELECT count(*), count(DISTINCT nats_msg_id) FROM dest.events";
    assert_eq!(lab.sql(counts).await, json!([[500, 500]]));
}

#[tokio::test]
async fn a_recreated_stream_overwrites_no_row() {
    let lab = Lab::with_events(3).await;
    lab.load("", "").await;
    lab.recreate_stream().await;
    lab.js.publish("events.a", r#"{"id":9}"#).await;

    lab.assert_fails("--incremental-strategy merge", 1, "was re-created")
        .await;
    assert_eq!(lab.sql(NUMBERS).await, json!([[[1, 2, 3]]]));
}

#[tokio::test]
async fn a_program_can_load_a_stream_that_the_uri_names() {
    let lab = Lab::with_events(3).await;
    let source = format!("{}?stream=EVENTS", lab.server.url());
    let file = format!("sqlite:///{}", lab.folder.path().join("a.db").display());
    let ingest = Ingest::new(&source, &file)
        .unwrap()
        .strategy(Strategy::Merge);

    let loaded = ingest.run(std::future::pending()).await.unwrap();
    assert_eq!((loaded.table.as_str(), loaded.messages), ("EVENTS", 3));
    let ingest = ingest.source_table("events");
    let missing = ingest.run(std::future::pending()).await.unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::Config, "{missing}");
}

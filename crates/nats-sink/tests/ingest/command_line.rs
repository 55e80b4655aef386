use serde_json::{Value, json};

use super::Lab;
use crate::support::{assert_hides, assert_says, duckdb, json_lines, nats_sink};

#[tokio::test]
async fn what_would_change_the_result_is_refused_by_name_before_anything_is_opened() {
    let lab = Lab::start().await;
    for (flags, words) in [
        ("--no-inference", "--no-inference: is not"),
        (
            "--incremental-predicate true",
            "--incremental-predicate: is not",
        ),
        ("--extract-partition-by a", "--extract-partition-by: is not"),
        ("--incremental-strategy scd2", "scd2 is not supported"),
        ("--primary-key order_id", "\"order_id\" is not one of"),
        (
            "--primary-key data --incremental-key nats",
            "--incremental-key: is not",
        ),
        ("--flush-interval 1s", "--flush-interval: needs --stream"),
        (
            "--metrics-addr 127.0.0.1:0",
            "--metrics-addr: needs --stream",
        ),
        (
            "--stream --full-refresh",
            "--stream cannot go with --full-refresh",
        ),
        (
            "--stream --interval-end 2026-01-01",
            "cannot go with --interval-end",
        ),
        ("--stream --flush-records 0", "--flush-records must be"),
        ("--stream --flush-interval 30", "such as 30s"),
        (
            "--interval-start 2026-01-02 --interval-end 2026-01-01",
            "must be before",
        ),
        (
            "--interval-start yesterday",
            "--interval-start: must be a time",
        ),
        ("--source-table events", "there is no stream \"events\""),
        (
            "--source-uri nats://me:hunter2/x@localhost",
            "--source-uri: is not a URI",
        ),
        (
            "--dest-uri oracle://me:hunter2@localhost",
            "--dest-uri: must start with",
        ),
        ("--dest-uri duckdb://", "in memory"),
        ("--dest-table other.dest.events", "--dest-table"),
    ] {
        let run = lab.ingest("", flags).exits_with(2).await;
        assert_says(&run.stderr, &[words]);
        assert_hides(&run.log(), "hunter2");
    }
    let run = lab.ingest("", "").env("INGESTR_MASK", "a:b");
    assert_says(&run.exits_with(2).await.stderr, &["set by INGESTR_MASK"]);
    assert!(!lab.file().exists());
}

#[tokio::test]
async fn variables_stand_in_for_flags_and_flags_that_mean_nothing_are_accepted() {
    let lab = Lab::with_events(2).await;
    let idle = "--yes --sql-limit 1 --loader-file-size 5 --loader-file-format parquet --sql-backend x \
                --extract-parallelism 2 --pipelines-dir x --staging-bucket x --staging-dataset x \
                --partition-by x --cluster-by x --disable-prestaging --query-annotations x \
                --schema-naming direct --schema-contract evolve --incremental-key x --trim-whitespace=false";
    let run = nats_sink(["ingest", "--progress", "json"])
        .words(idle)
        .env("DUCKDB_LIBRARY", duckdb::library())
        .env("INGESTR_SOURCE_URI", lab.server.url())
        .env("SOURCE_TABLE", "EVENTS")
        .env("INGESTR_SOURCE_TABLE", "LOSES")
        .env("DESTINATION_URI", "duckdb://new/it's.duckdb")
        .env("DESTINATION_TABLE", "it's.it's.my \"table")
        .env("INGESTR_DUCKDB_MEMORY_LIMIT", "200MB")
        .env("PROGRESS", "loses")
        .env("FULL_REFRESH", "")
        .current_dir(lab.folder.path());
    let run = run.exits_with(0).await;

    let lines = json_lines(&run.stdout);
    assert_eq!(
        lines[0],
        json!({"event": "progress", "messages": 2, "total": 2})
    );
    assert_eq!(lines[1]["messages"], 2);
    let file = lab.folder.path().join("new/it's.duckdb");
    let rows = duckdb::query(&file, r#"SELECT count(*) FROM "it's"."it's"."my ""table""#).await;
    assert_eq!(rows, json!([[2]]));
}

#[tokio::test]
async fn batch_size_sets_the_fetch_and_a_given_page_size_wins() {
    use futures_util::StreamExt;
    let lab = Lab::start().await;
    lab.js.publish("events.a", "{}").await;
    for (parameters, flags, size) in [
        ("", "", 3000),
        ("batch_size=7", "--page-size 0", 7),
        ("batch_size=7", "--page-size 9", 9),
    ] {
        let mut pulls = lab.pulls().await;
        lab.stream_state().await;
        let log = lab
            .load(parameters, &format!("{flags} --progress log"))
            .await;
        let pull: Value = serde_json::from_slice(&pulls.next().await.unwrap().payload).unwrap();
        assert_eq!(pull["batch"], size);
        assert!(log.contains("committed 1 of 1 messages"), "{log}");
    }
}

#[tokio::test]
async fn a_file_that_is_no_database_is_refused_and_left_alone() {
    let lab = Lab::start().await;
    lab.js.publish("events.a", "{}").await;
    let file = lab.folder.path().join("events.csv");
    std::fs::write(&file, "a,b\n1,2\n").unwrap();
    lab.assert_fails("--dest-uri duckdb:///events.csv", 1, "events.csv")
        .await;
    assert_eq!(std::fs::read(file).unwrap(), b"a,b\n1,2\n");
}

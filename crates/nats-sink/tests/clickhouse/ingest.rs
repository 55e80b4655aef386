//! `ingest --dest-uri clickhouse://...`

use serde_json::{Value, json};

use super::server::{ClickHouse, PASSWORD};
use crate::support::{
    Command, Rig, STREAM, SUBJECTS, assert_hides, assert_says, nats_sink, wait_until,
};

const MERGE: &str = "--incremental-strategy merge";
pub const APPEND: &str = "--incremental-strategy append";
const STREAMING: &str = "--stream --flush-interval 50ms";
const LOADED_AT: &str = "_ingestr_loaded_at Nullable(DateTime64(6, 'UTC'))";

pub fn uri(server: &ClickHouse) -> String {
    let port = server.proxy.port;
    format!("clickhouse://sink:{PASSWORD}@127.0.0.1:9000/shop?http_port={port}")
}

pub fn ingest_at(rig: &Rig, uri: &str, flags: &str) -> Command {
    nats_sink([
        "ingest",
        "--source-uri",
        &rig.server.url(),
        "--dest-uri",
        uri,
    ])
    .args(["--source-table", STREAM])
    .words(flags)
}

fn ingest(rig: &Rig, server: &ClickHouse, flags: &str) -> Command {
    ingest_at(rig, &uri(server), flags).words("--dest-table orders")
}

/// How many rows there are without `FINAL`, and the sum of the ids in their payloads.
async fn totals(server: &ClickHouse) -> String {
    let id = "JSONExtractInt(data, 'id') + JSONExtractInt(data, 'data', 'id')";
    let query = format!("SELECT count(), sum({id}) FROM orders");
    server.sql(&query).await.remove(0)
}

async fn engine(server: &ClickHouse) -> Vec<String> {
    let query = "SELECT engine, trimBoth(sorting_key, '()'), engine_full LIKE '%fsync_after_insert = 1%' \
                 FROM system.tables WHERE database = 'shop'";
    server.sql(query).await
}

#[tokio::test]
async fn a_finite_run_makes_ingestrs_table_and_each_strategy_leaves_a_message_once() {
    let (server, rig) = (ClickHouse::current().await, Rig::with_orders(3).await);
    ingest(&rig, &server, "").exits_with(0).await;
    assert_eq!(
        server.columns("orders").await,
        [
            "data Nullable(String)",
            "nats Nullable(String)",
            "nats_msg_id String",
            LOADED_AT
        ]
    );
    assert_eq!(totals(&server).await, "3|6");
    let loads = "SELECT uniqExact(_ingestr_loaded_at) FROM orders";
    for (count, flags, runs) in [(4, "", "1"), (5, MERGE, "1"), (6, APPEND, "2")] {
        rig.publish(&[], r#"{"id":0}"#).await;
        ingest(&rig, &server, flags).exits_with(0).await;
        assert_eq!(totals(&server).await, format!("{count}|6"), "{flags}");
        assert_eq!(server.sql(loads).await, [runs], "{flags}");
        assert_eq!(engine(&server).await, ["ReplacingMergeTree|nats_msg_id|1"]);
    }
}

#[tokio::test]
async fn a_table_that_ingestr_made_is_continued_and_synced_from_then_on() {
    let (server, rig) = (ClickHouse::current().await, Rig::with_orders(2).await);
    let table = "CREATE TABLE orders (data Nullable(String), nats Nullable(String), \
                 nats_msg_id String) ENGINE = ReplacingMergeTree() ORDER BY (nats_msg_id)";
    server.sql(table).await;
    let row = r#"INSERT INTO orders VALUES ('{"id":10}', '{}', 'of another stream')"#;
    server.sql(row).await;
    let frozen = format!("{MERGE} --schema-contract freeze --no-load-timestamp");
    let refused = ingest(&rig, &server, &frozen).exits_with(1).await;
    assert_says(&refused.stderr, &["MODIFY SETTING fsync_after_insert"]);
    ingest(&rig, &server, MERGE).exits_with(0).await;
    assert_eq!(totals(&server).await, "3|13");
    assert_eq!(server.columns("orders").await[3], LOADED_AT);
    assert_eq!(engine(&server).await, ["ReplacingMergeTree|nats_msg_id|1"]);
    // The stream cannot give that row again.
    ingest(&rig, &server, "").exits_with(2).await;
    assert_eq!(totals(&server).await, "3|13");
    assert_eq!(server.sql("SHOW TABLES").await, ["orders"]);
}

#[tokio::test]
async fn a_table_that_would_damage_or_double_rows_is_refused_before_anything_is_read() {
    let (server, rig) = (ClickHouse::current().await, Rig::with_orders(2).await);
    for (data, engine, words) in [
        (
            "Int64",
            "ReplacingMergeTree ORDER BY nats_msg_id",
            "column data",
        ),
        (
            "String",
            "MergeTree ORDER BY nats_msg_id",
            "ReplacingMergeTree",
        ),
        ("String", "ReplacingMergeTree ORDER BY data", "nats_msg_id"),
        ("String", "SummingMergeTree ORDER BY nats_msg_id", "Summing"),
    ] {
        let columns = format!("data {data}, nats String, nats_msg_id String");
        let table = format!("CREATE TABLE orders ({columns}) ENGINE = {engine}");
        server.sql(&table).await;
        let refused = ingest(&rig, &server, MERGE).exits_with(1).await;
        assert_says(&refused.stderr, &[words]);
        assert_eq!(server.columns("orders").await.len(), 3);
        server.sql("DROP TABLE orders").await;
    }
    assert_eq!(server.inserts().await, [Value::Null; 0]);
}

#[tokio::test]
async fn an_insert_whose_answer_is_lost_doubles_no_row() {
    let (server, rig) = (ClickHouse::current().await, Rig::with_orders(3).await);
    for flags in ["", MERGE, APPEND] {
        server
            .fault(json!({"answer": "none", "commits": true, "times": 1}))
            .await;
        ingest(&rig, &server, flags).exits_with(0).await;
        assert_eq!(totals(&server).await, "3|6", "{flags}");
        server.sql("DROP TABLE orders").await;
    }
}

#[tokio::test]
async fn a_streaming_run_acknowledges_only_what_is_committed_and_a_kill_doubles_nothing() {
    let (server, rig) = (ClickHouse::current().await, Rig::with_orders(3).await);
    let queued = json!({"async_insert": 1, "wait_for_async_insert": 0});
    server
        .control(json!({"profile": queued, "fault": {"hold": true}}))
        .await;
    let quick = json!({"ack_wait": 1_000_000_000, "filter_subject": SUBJECTS});
    rig.create_consumer(quick).await;
    let start = || {
        let source = format!("{}?consumer={}", rig.server.url(), crate::support::CONSUMER);
        nats_sink([
            "ingest",
            "--source-uri",
            &source,
            "--dest-uri",
            &uri(&server),
        ])
        .words(&format!(
            "--source-table {STREAM} --dest-table orders {STREAMING}"
        ))
        .spawn()
    };
    let mut first = start();
    server.wait_until_an_insert_is_held().await;
    first.kill();
    let mut second = start();
    let is_waiting = async || server.requests().await.iter().any(|it| it["error"] == 216);
    wait_until("the second run to meet the insert", is_waiting).await;
    assert_eq!(rig.ack_floor().await, 0);
    server.fault(Value::Null).await;
    rig.wait_until_settled().await;
    assert_eq!(totals(&server).await, "3|6");
    assert_eq!(second.terminate().await, Some(0));
    assert_eq!(
        server.columns("orders").await,
        [
            "msg_id String",
            "data Nullable(String)",
            "_ingestr_order Nullable(Int64)",
            LOADED_AT
        ]
    );
}

#[tokio::test]
async fn a_recreated_stream_overwrites_no_row() {
    let (server, rig) = (ClickHouse::current().await, Rig::with_orders(3).await);
    ingest(&rig, &server, MERGE).exits_with(0).await;
    rig.js
        .recreate_stream(STREAM, json!({"subjects": [SUBJECTS]}))
        .await;
    rig.publish(&[], r#"{"id":100}"#).await;
    let refused = ingest(&rig, &server, MERGE).exits_with(1).await;
    assert_says(&refused.stderr, &["re-created"]);
    assert_eq!(totals(&server).await, "3|6");
}

#[tokio::test]
async fn a_new_database_gets_the_engine_its_settings_and_the_types_that_are_asked_for() {
    let server = ClickHouse::current().await;
    let rig = Rig::with_payloads(["1.25", "null"]).await;
    let uri = uri(&server) + "&engine=merge_tree&engine.index_granularity=64";
    let flags = "--dest-table Lake.Prices --columns price:decimal(9,2):data";
    ingest_at(&rig, &uri, flags).exits_with(0).await;
    let prices = "SELECT price, toTypeName(price) FROM Lake.Prices ORDER BY 1";
    let kind = "Nullable(Decimal(9, 2))";
    assert_eq!(
        server.sql(prices).await,
        [format!("1.25|{kind}"), format!("NULL|{kind}")]
    );
    let engine = "SELECT engine_full FROM system.tables WHERE database = 'Lake'";
    assert_says(
        &server.sql(engine).await[0],
        &["ReplacingMergeTree", "index_granularity = 64"],
    );
}

#[tokio::test]
async fn a_wrong_password_is_named_and_not_shown() {
    let (server, rig) = (ClickHouse::current().await, Rig::with_orders(1).await);
    let uri = uri(&server).replace(PASSWORD, "a%40secret");
    let log = ingest_at(&rig, &uri, "").exits_with(1).await.log();
    assert_says(&log, &["password"]);
    assert_hides(&log, "secret");
}

//! Tables as users of ClickHouse design them.

use serde_json::{Value, json};

use super::server::{ClickHouse, STAMP, SYNCED, again, own_table};
use crate::sql::store::{records, write};
use crate::support::{Rig, assert_says, field};

fn ids() -> Value {
    own_table(json!([field("id", "integer")]))
}

fn numbered(count: u64) -> impl Iterator<Item = Value> {
    (1..=count).map(|id| json!({ "id": id }))
}

#[tokio::test]
async fn a_partitioned_table_of_page_views_fills_its_defaults_and_its_view_once() {
    let server = ClickHouse::current().await;
    let table = format!(
        "CREATE TABLE orders ({STAMP},
            EventTime DateTime('UTC') CODEC(Delta, ZSTD), `user id` UInt64 COMMENT 'who, (really)',
            country LowCardinality(FixedString(2)), tags Map(String, String),
            source Enum8('web' = 1, 'app' = 2) DEFAULT 'app', twice UInt64 DEFAULT `user id` * 2,
            day Date MATERIALIZED toDate(EventTime), who String ALIAS toString(`user id`),
            unfilled Nullable(String), INDEX by_country country TYPE set(0) GRANULARITY 1)
        ENGINE = MergeTree PARTITION BY toYYYYMM(EventTime) ORDER BY (country, EventTime) {SYNCED}"
    );
    server.sql(&table).await;
    let view = "CREATE MATERIALIZED VIEW totals ENGINE = SummingMergeTree ORDER BY country \
                AS SELECT country, count() AS n FROM orders GROUP BY country";
    server.sql(view).await;
    let all = records([
        r#"{"eventTime":"2026-01-31T23:59:59Z","userId":7,"country":"NL","tags":{"a":"b"},"source":"web"}"#,
        r#"{"eventTime":"2026-02-01T00:00:00Z","userId":8,"country":"NL","tags":{},"twice":1}"#,
        r#"{"eventTime":"2026-02-01T00:00:00Z","userId":-9,"country":"NL","tags":{}}"#,
        r#"{"eventTime":"2026-03-01T00:00:00Z","userId":10,"country":"SE","tags":{},"day":"1999-01-01"}"#,
    ]);
    let settings = own_table("auto".into());
    assert_eq!(server.write(settings.clone(), &all[..3]).await, "ssx");
    assert_eq!(server.write(settings, &again(&all)).await, "ddxs");
    assert_eq!(
        server
            .select("who, day, tags, source, twice, unfilled")
            .await,
        [
            "7|2026-01-31|{'a':'b'}|web|14|NULL",
            "8|2026-02-01|{}|app|1|NULL",
            "10|2026-03-01|{}|app|20|NULL"
        ]
    );
    let totals = "SELECT country, sum(n) FROM totals GROUP BY country ORDER BY country";
    assert_eq!(server.sql(totals).await, ["NL|2", "SE|1"]);
}

#[tokio::test]
async fn a_missing_value_takes_a_declared_default_and_never_the_zero_of_its_type() {
    let server = ClickHouse::current().await;
    let columns = "id UInt8, a UInt8 DEFAULT 5, b Nullable(UInt8) DEFAULT 6";
    server.create("orders", columns).await;
    let fields = ["id", "a", "b"].map(|name| field(name, "integer"));
    let all = records([
        r#"{"id":1}"#,
        r#"{"id":2,"a":0,"b":null}"#,
        r#"{"a":1}"#,
        r#"{"id":4,"a":null}"#,
    ]);
    let outcomes = server.write(own_table(json!(fields)), &all).await;
    assert_eq!(outcomes.replace('!', "x"), "ssxx");
    assert_eq!(server.select("id, a, b").await, ["1|5|6", "2|0|NULL"]);
}

#[tokio::test]
async fn names_and_stream_names_stay_text() {
    let server = ClickHouse::current().await;
    server.sql("CREATE DATABASE `My-Shop`").await;
    let names = [
        "a`b",
        "it's",
        "a\\",
        "größe?",
        "{x:String}",
        "select",
        "c0",
        "a.b",
    ];
    let fields = names.map(|name| json!({"name": name, "from": "$.id", "type": "integer"}));
    let settings = json!({"database": "My-Shop", "table": "Order `Lines`?", "fields": fields});
    let mut all = records(numbered(2));
    for record in &mut all {
        std::sync::Arc::make_mut(record).origin.stream = "O'R?{D`".into();
    }
    assert_eq!(server.write(settings.clone(), &all[..1]).await, "s");
    assert_eq!(server.write(settings, &again(&all)).await, "ds");
    let query =
        r#"SELECT stream_name, "a`b", "a\\", "a.b" FROM "My-Shop"."Order `Lines`?" ORDER BY 2"#;
    assert_eq!(server.sql(query).await, ["O'R?{D`|1|1|1", "O'R?{D`|2|2|2"]);
}

#[tokio::test]
async fn a_row_that_a_constraint_refuses_costs_only_itself() {
    let server = ClickHouse::current().await;
    let columns = "id UInt8, CONSTRAINT lucky CHECK id != 3";
    server.create("orders", columns).await;
    let (sink, all) = (server.sink(ids()), records(numbered(5)));
    assert_eq!(write(&*sink, &all).await, "ss!--");
    assert_eq!(write(&*sink, &all[3..]).await, "ss");
    assert_eq!(server.select("id").await, ["1", "2", "4", "5"]);
}

/// The engine commits the table's rows before it runs the view.
#[tokio::test]
async fn a_view_that_throws_is_logged_with_what_it_lacks_and_doubles_no_row() {
    let (server, rig) = (ClickHouse::current().await, Rig::with_orders(5).await);
    server.create("orders", "id UInt8").await;
    let view = "CREATE MATERIALIZED VIEW picky ENGINE = MergeTree ORDER BY id \
                AS SELECT id, throwIf(id = 3) AS no FROM orders";
    server.sql(view).await;
    let mut settings = ids();
    settings["flush_interval_ms"] = 1000.into();
    let config = server.worker_config(&rig, settings);
    let mut worker = config.worker();
    let logged = worker.wait_for_log("materialized view").await;
    assert_says(&logged, &["shop.picky failed", "sequences 1 to 5"]);
    rig.wait_until_settled().await;
    assert!(rig.dead_letters().await.is_empty());
    server.assert_holds_once(5).await;
}

#[tokio::test]
async fn a_batch_may_span_more_partitions_than_one_insert_is_allowed() {
    let server = ClickHouse::current().await;
    let engine = format!("ENGINE = MergeTree PARTITION BY id ORDER BY id {SYNCED}");
    let table = format!("CREATE TABLE orders ({STAMP}, id UInt8) {engine}");
    server.sql(&table).await;
    let outcomes = server.write(ids(), &records(numbered(120))).await;
    assert_eq!(outcomes, "s".repeat(120));
    server.assert_holds_once(120).await;
}

#[tokio::test]
async fn a_table_that_drops_repeated_blocks_is_refilled_after_its_rows_were_deleted() {
    let server = ClickHouse::current().await;
    server.create("orders", "id UInt8").await;
    let window = "ALTER TABLE orders MODIFY SETTING non_replicated_deduplication_window = 100";
    server.sql(window).await;
    let all = records(numbered(3));
    assert_eq!(server.write(ids(), &all).await, "sss");
    server.sql("DELETE FROM orders WHERE 1").await;
    assert_eq!(server.write(ids(), &all).await, "sss");
    server.assert_holds_once(3).await;
}

#[tokio::test]
async fn a_column_that_changes_during_a_run_wraps_no_value() {
    let server = ClickHouse::current().await;
    server.create("orders", "id UInt32").await;
    let (sink, all) = (
        server.sink(ids()),
        records([r#"{"id":1}"#, r#"{"id":300}"#]),
    );
    assert_eq!(write(&*sink, &all[..1]).await, "s");
    server
        .sql("ALTER TABLE orders MODIFY COLUMN id UInt8")
        .await;
    // The first write may only find out that the table has changed.
    write(&*sink, &all[1..]).await;
    assert_eq!(write(&*sink, &again(&all[1..])).await, "x");
    assert_eq!(server.select("id").await, ["1"]);
}

#[tokio::test]
async fn a_distributed_table_has_its_rows_in_the_shard_when_they_are_confirmed() {
    let server = ClickHouse::current().await;
    server.create("orders", "id UInt8").await;
    let front = "CREATE TABLE everywhere AS orders ENGINE = Distributed(here, shop, orders, id)";
    server.sql(front).await;
    let (mut settings, all) = (ids(), records(numbered(3)));
    settings["table"] = "everywhere".into();
    assert_eq!(server.write(settings.clone(), &all[..2]).await, "ss");
    assert_eq!(server.write(settings, &again(&all)).await, "dds");
    server.assert_holds_once(3).await;
    // The one shard is local, and so would be written at once without the setting too.
    for insert in server.inserts().await {
        let given = &insert["given"];
        let names = ["distributed_foreground_insert", "insert_distributed_sync"];
        assert!(names.iter().any(|name| given[name] == "1"), "{given}");
    }
}

#[tokio::test]
async fn a_table_that_would_not_keep_its_rows_takes_none() {
    let server = ClickHouse::current().await;
    server.create("kept", "id UInt8").await;
    server
        .sql("CREATE TABLE lost AS kept ENGINE = Memory")
        .await;
    for (engine, words) in [
        (
            "Buffer(shop, kept, 1, 100, 100, 1000, 1000, 100000, 100000)",
            "Buffer",
        ),
        ("Memory", "Memory"),
        ("Null", "Null"),
        ("Distributed(here, shop, lost)", "Memory"),
        ("MergeTree ORDER BY id", "fsync_after_insert"),
    ] {
        let table = format!("CREATE TABLE orders ({STAMP}, id UInt8) ENGINE = {engine}");
        server.sql(&table).await;
        assert_says(&server.complaint(ids()).await, &[words]);
        assert_eq!(server.write(ids(), &records(numbered(2))).await, "??");
        server.sql("DROP TABLE orders").await;
    }
    assert_eq!(server.inserts().await, [Value::Null; 0]);
}

/// Its merges would fold messages that have the same sorting key into one row.
#[tokio::test]
async fn a_table_that_merges_rows_away_is_refused_without_a_key() {
    let server = ClickHouse::current().await;
    for engine in ["ReplacingMergeTree", "SummingMergeTree"] {
        let columns = format!("({STAMP}, id UInt8)");
        let table = format!("CREATE TABLE orders {columns} ENGINE = {engine} ORDER BY id {SYNCED}");
        server.sql(&table).await;
        assert_says(&server.complaint(ids()).await, &[engine]);
        server.sql("DROP TABLE orders").await;
    }
}

#[tokio::test]
async fn a_table_without_the_stamp_or_with_a_narrow_one_is_told_what_it_lacks() {
    let server = ClickHouse::current().await;
    let engine = format!("ENGINE = MergeTree ORDER BY id {SYNCED}");
    let narrow = STAMP.replace("ns Int64", "ns UInt32");
    for (columns, words) in [
        ("other String", "stream_name"),
        (&narrow, "jetstream_timestamp_epoch_ns"),
    ] {
        let table = format!("CREATE TABLE orders ({columns}, id UInt8) {engine}");
        server.sql(&table).await;
        assert_says(&server.complaint(ids()).await.to_lowercase(), &[words]);
        assert_eq!(server.write(ids(), &records(numbered(1))).await, "?");
        server.sql("DROP TABLE orders").await;
    }
}

//! Upserts and deletes, as `FINAL` shows them.

use std::collections::BTreeMap;
use std::sync::Arc;

use nats_sink_model::record::Record;
use serde_json::{Value, json};

use super::server::{ClickHouse, STAMP, SYNCED, again};
use crate::sql::store::{records, write};
use crate::support::{Config, assert_says, field};

const NEWEST: &str = "SELECT id, n FROM orders FINAL ORDER BY id";

fn keyed() -> Value {
    let fields = [field("id", "integer"), field("n", "integer")];
    json!({"event_columns": [], "fields": fields, "upsert_key": ["id"]})
}

fn tombstones() -> Value {
    let mut settings = keyed();
    settings["changes"] = "tombstones".into();
    settings["fields"][0]["from"] = "subject:2".into();
    settings
}

/// A put of `n` or a delete for each, from sequence 1, stored `step_ns` after the one before.
fn changes(all: &[(u64, Option<u64>)], step_ns: i64) -> Vec<Arc<Record>> {
    let start = Record::sample(1, "orders.1", "").origin.timestamp_ns;
    let record = |(sequence, (id, n)): (u64, &(u64, Option<u64>))| {
        let body = n.map_or(String::new(), |n| json!({"id": id, "n": n}).to_string());
        let mut record = Record::sample(sequence, &format!("orders.{id}"), body);
        record.origin.timestamp_ns = start + sequence as i64 * step_ns;
        Arc::new(record)
    };
    (1..).zip(all).map(record).collect()
}

#[tokio::test]
async fn puts_and_deletes_in_any_order_give_the_models_table_before_and_after_a_merge() {
    let (server, mut random) = (ClickHouse::current().await, fastrand::Rng::with_seed(1));
    let change = |n| (random.u64(..30), (random.u8(..3) > 0).then_some(n));
    let all: Vec<_> = (0..200).map(change).collect();
    let model = BTreeMap::from_iter(all.iter().copied()).into_iter();
    let model = Vec::from_iter(model.filter_map(|(id, n)| Some(format!("{id}|{}", n?))));
    let mut deliveries = changes(&all, 1000);
    deliveries.extend(again(&deliveries[..80]));
    random.shuffle(&mut deliveries);
    let sinks = [server.sink(tombstones()), server.sink(tombstones())];
    for (index, batch) in deliveries.chunks(25).enumerate() {
        let outcomes = write(&*sinks[index % 2], batch).await;
        assert!(outcomes.chars().all(|it| "sdn".contains(it)), "{outcomes}");
    }
    assert_eq!(server.sql(NEWEST).await, model);
    server.sql("OPTIMIZE TABLE orders FINAL").await;
    assert_eq!(server.sql(NEWEST).await, model);
    write(&*sinks[0], &again(&changes(&all, 1000)[..100])).await;
    assert_eq!(server.sql(NEWEST).await, model);
}

#[tokio::test]
async fn the_higher_sequence_wins_where_the_servers_clock_stood_still() {
    let server = ClickHouse::current().await;
    for order in [[0, 1], [1, 0]] {
        let mut all = changes(&[(1, Some(1)), (1, Some(2))], 0);
        for record in &mut all {
            Arc::make_mut(record).origin.stream_created_ns = Some(0);
        }
        for at in order {
            server.write(keyed(), &all[at..=at]).await;
        }
        assert_eq!(server.sql(NEWEST).await, ["1|2"], "{order:?}");
        server.sql("DROP TABLE orders").await;
    }
}

#[tokio::test]
async fn a_newer_message_that_final_would_hide_is_rejected() {
    let server = ClickHouse::current().await;
    let mut all = changes(&[(1, Some(1)), (1, Some(2))], -1_000_000_000);
    for record in &mut all {
        Arc::make_mut(record).origin.stream_created_ns = Some(0);
    }
    assert_eq!(server.write(keyed(), &all[..1]).await, "s");
    assert_eq!(server.write(keyed(), &all[1..]).await, "x");
    assert_eq!(server.sql(NEWEST).await, ["1|1"]);
}

#[tokio::test]
async fn of_a_messages_elements_with_one_key_the_last_wins() {
    let server = ClickHouse::current().await;
    let mut settings = keyed();
    settings["rows"] = "$[*]".into();
    settings["fields"][0]["from"] = "@.id".into();
    settings["fields"][1]["from"] = "@.n".into();
    let all = records([r#"[{"id":1,"n":1},{"id":2,"n":2},{"id":1,"n":3}]"#]);
    assert_eq!(server.write(settings.clone(), &all).await, "s");
    server.sql("OPTIMIZE TABLE orders FINAL").await;
    server.write(settings, &again(&all)).await;
    assert_eq!(server.sql(NEWEST).await, ["1|3", "2|2"]);
}

#[tokio::test]
async fn a_table_in_which_the_newest_row_would_not_win_is_refused() {
    let server = ClickHouse::current().await;
    let right = "ReplacingMergeTree(jetstream_timestamp_epoch_ns)";
    let create = async |engine: &str| {
        server.sql("DROP TABLE IF EXISTS orders").await;
        let columns = format!("({STAMP}, id Int64, n Int64)");
        let table = format!("CREATE TABLE orders {columns} ENGINE = {engine} {SYNCED}");
        server.sql(&table).await;
    };
    for engine in [
        "MergeTree ORDER BY id",
        "ReplacingMergeTree ORDER BY id",
        &format!("{right} ORDER BY (id, n)"),
        &format!("{right} ORDER BY intDiv(id, 10)"),
    ] {
        create(engine).await;
        assert_says(&server.complaint(keyed()).await, &["ReplacingMergeTree"]);
    }
    create(&format!("{right} PARTITION BY id % 2 ORDER BY id")).await;
    let all = changes(&[(1, Some(1)), (1, Some(2))], 1000);
    assert_eq!(server.write(keyed(), &all[1..]).await, "s");
    server.write(keyed(), &all[..1]).await;
    assert_eq!(server.sql(NEWEST).await, ["1|2"]);
}

#[tokio::test]
async fn debeziums_events_put_move_and_delete_a_row() {
    let server = ClickHouse::current().await;
    let mut settings = keyed();
    settings["changes"] = "debezium".into();
    let row = |id: u64, n: u64| json!({"id": id, "n": n});
    let event = |op: &str, before: Value, after: Value| json!({"op": op, "before": before, "after": after, "source": {"table": "orders"}});
    let all = records([
        event("r", Value::Null, row(1, 1)),
        event("c", Value::Null, row(2, 2)),
        event("u", row(1, 1), row(3, 3)),
        event("d", json!({"id": 2}), Value::Null),
    ]);
    assert_eq!(server.write(settings.clone(), &all).await, "ssss");
    server.write(settings, &again(&all[..2])).await;
    assert_eq!(server.sql(NEWEST).await, ["3|3"]);
}

#[tokio::test]
async fn keeping_missing_values_is_refused() {
    let place = json!({"type": "clickhouse", "url": "https://127.0.0.1:1", "missing": "keep"});
    let config = Config::offline()
        .with_sink(keyed())
        .merge(json!({ "sink": place }));
    assert_says(
        &config.run("validate", 2).await.log(),
        &["sink.missing", "whole"],
    );
}

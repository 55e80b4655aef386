//! `rows`, `event_columns`, routes, and columns that follow the data.

use serde_json::json;

use super::server::{ClickHouse, again};
use crate::sql::store::{records, write};
use crate::support::{Rig, field};

#[tokio::test]
async fn the_stamp_stays_whatever_event_columns_lists() {
    let server = ClickHouse::current().await;
    let settings = json!({"event_columns": ["subject"], "fields": [field("id", "integer")]});
    assert_eq!(server.write(settings, &records([r#"{"id":7}"#])).await, "s");
    let columns = server.columns("orders").await;
    let mut names: Vec<_> = columns.iter().flat_map(|it| it.split(' ').next()).collect();
    names.sort_unstable();
    let time = "jetstream_timestamp_epoch_ns";
    assert_eq!(
        names,
        ["id", time, "stream_name", "stream_sequence", "subject"]
    );
    assert_eq!(server.select("id, subject").await, ["7|orders.new"]);
}

#[tokio::test]
async fn a_messages_rows_are_stored_once_and_a_half_stored_message_is_completed() {
    let server = ClickHouse::current().await;
    let n = json!({"name": "n", "from": "@.n", "type": "integer"});
    let settings = json!({"rows": "$.items[*]", "event_columns": [], "fields": [n]});
    let all = records([
        r#"{"items":[{"n":1},{"n":1},{"n":2}]}"#,
        r#"{"items":[]}"#,
        r#"{"items":[{"n":3},{"n":"x"}]}"#,
        r#"{"items":[{"n":4}]}"#,
    ]);
    assert_eq!(server.write(settings.clone(), &all).await, "snxs");
    assert_eq!(server.write(settings.clone(), &again(&all)).await, "dnxd");
    // An insert is not atomic across partitions.
    server.sql("DELETE FROM orders WHERE row_index = 1").await;
    assert_eq!(server.write(settings, &again(&all)).await, "snxd");
    let rows = "SELECT stream_sequence, row_index, n FROM orders ORDER BY 1, 2";
    assert_eq!(server.sql(rows).await, ["1|0|1", "1|1|1", "1|2|2", "4|0|4"]);
}

#[tokio::test]
async fn a_route_whose_table_is_missing_holds_up_no_other() {
    let server = ClickHouse::current().await;
    server.sink(json!({})).check().await.unwrap();
    let routes = json!([{"subject": "orders.returned", "table": "returns"}]);
    let mut all = records(["1", "2", "3"]);
    std::sync::Arc::make_mut(&mut all[1]).subject = "orders.returned".into();
    let frozen = json!({"table_routes": routes, "auto_create": false});
    assert_eq!(server.write(frozen, &all).await, "s?s");
    let settings = json!({ "table_routes": routes });
    assert_eq!(server.write(settings, &again(&all)).await, "dsd");
    assert_eq!(server.select("stream_sequence").await, ["1", "3"]);
    assert_eq!(server.sql("SELECT payload_json FROM returns").await, ["2"]);
}

#[tokio::test]
async fn a_field_that_is_added_gets_its_column_which_is_null_in_older_rows() {
    let server = ClickHouse::current().await;
    let all = records([r#"{"n":1}"#, r#"{"n":2}"#]);
    assert_eq!(server.write(json!({}), &all[..1]).await, "s");
    let settings = json!({"fields": [field("n", "integer")]});
    assert_eq!(server.write(settings, &all[1..]).await, "s");
    assert_eq!(server.select("n").await, ["NULL", "2"]);
}

#[tokio::test]
async fn auto_makes_a_table_that_later_messages_extend_and_widen() {
    let server = ClickHouse::current().await;
    let sink = server.sink(json!({"fields": "auto", "event_columns": []}));
    let all = records([
        r#"{"n":10,"createdAt":"2026-02-03T04:05:06Z","nothing":null}"#,
        r#"{"n":10.5,"paid":true,"items":[{"a":1.10}]}"#,
        r#"{"n":"ten"}"#,
        r#"{"n":0.00001}"#,
        r#"{"n":1e-19}"#,
        r#"{"n":7,"unit price":"é"}"#,
    ]);
    let mut outcomes = String::new();
    for record in all.chunks(1) {
        outcomes += &write(&*sink, record).await;
    }
    assert_eq!(outcomes, "ssxsxs");
    assert_eq!(
        server
            .select("n, createdAt, paid, items, `unit price`")
            .await,
        [
            "10|2026-02-03 04:05:06.000000|NULL|NULL|NULL",
            r#"10.5|NULL|true|[{"a":1.10}]|NULL"#,
            "0.00001|NULL|NULL|NULL|NULL",
            "7|NULL|NULL|NULL|é"
        ]
    );
}

#[tokio::test]
async fn auto_gives_a_key_the_type_of_its_first_value() {
    let server = ClickHouse::current().await;
    let settings = json!({"fields": "auto", "event_columns": [], "upsert_key": ["id"]});
    assert_eq!(server.write(settings, &records([r#"{"id":1}"#])).await, "s");
    assert_eq!(server.select("toTypeName(id)").await, ["Int64"]);
}

#[tokio::test]
async fn two_workers_extend_one_table_at_once() {
    const COUNT: u64 = 120;
    let server = ClickHouse::current().await;
    let payload = |id: u64| {
        let n = if id < COUNT / 2 { "1" } else { "0.5" };
        format!(r#"{{"id":{id},"k{}":{id},"n":{n}}}"#, id / 10)
    };
    let rig = Rig::with_payloads((0..COUNT).map(payload)).await;
    let settings = json!({"fields": "auto", "event_columns": [], "flush_records": 5});
    let config = server.worker_config(&rig, settings);
    let config = config.merge(json!({"delivery": {"batch_size": 5}}));
    let _workers = [config.worker(), config.worker()];
    rig.wait_until_settled().await;
    assert!(rig.dead_letters().await.is_empty());
    server.assert_holds_once(COUNT).await;
    let keys: Vec<_> = (0..COUNT / 10).map(|it| format!("k{it}")).collect();
    let keys = keys.join(", ");
    let query = format!("SELECT countIf(id = coalesce({keys})), sum(n) FROM orders");
    assert_eq!(server.sql(&query).await, ["120|90"]);
}

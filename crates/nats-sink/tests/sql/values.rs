//! What a row holds.

use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::WriteError;
use serde_json::json;

use super::store::{Store, records, write};
use crate::support::field;

pub async fn typed_values_are_stored_exactly(store: &Store) {
    let sink = store.sink(json!({"fields": [
        field("whole", "integer"), field("wide", "decimal(30,10)"), field("price", "decimal(5,2)"),
        field("ratio", "float"), field("paid", "boolean"), field("due", "date"),
        field("seen", "timestamp"), field("doc", "json"), field("select", "text"),
        {"name": "region", "from": "subject:2", "type": "text"},
    ]}));
    let full = r#"{"whole":9007199254740993,"wide":-12345678901234567890.1234567891,"price":0.05,
        "ratio":0.1,"paid":true,"due":"1969-12-31","seen":"2026-01-02T03:04:05.000006+01:00",
        "doc":{"z":18446744073709551616,"a":0.10}}"#;
    let records = records([full, "{}", r#"{"price":1.001}"#, r#"{"whole":"secret"}"#]);
    assert_eq!(write(&*sink, &records).await, "ssxx");
    let stored = [
        "9007199254740993|-12345678901234567890.1234567891|0.05|0.1|1969-12-31|\
         2026-01-02T02:04:05.000006+00:00|{\"z\":18446744073709551616,\"a\":0.10}|new|1",
        "NULL|NULL|NULL|NULL|NULL|NULL|NULL|new|0",
    ];
    let columns = "whole, wide, price, ratio, due, seen, doc, region, \
                   CASE WHEN paid AND price = 0.05 AND due = '1969-12-31' THEN 1 ELSE 0 END";
    assert_eq!(store.select(columns).await, stored);
    // The database's own spelling, which owes nothing to our reading of its formats.
    let spelt = store.select("CONCAT(wide, ' ', seen)").await.remove(0);
    assert!(
        spelt
            .replace('T', " ")
            .starts_with("-12345678901234567890.1234567891 2026-01-02 02:04:05.000006"),
        "{spelt}"
    );
    assert_eq!(write(&*sink, &records).await, "ddxx");
    assert_eq!(store.select(columns).await, stored);
}

pub async fn a_field_that_is_added_gets_a_column_and_one_that_changes_stops_the_sink(
    store: &Store,
) {
    let records = records([
        r#"{"price":1.25}"#,
        r#"{"price":2.75}"#,
        r#"{"price":3.125}"#,
    ]);
    let with = |kind, auto_create| {
        store.sink(json!({"fields": [field("price", kind)], "auto_create": auto_create}))
    };
    assert_eq!(store.write(json!({}), &records[..1]).await, "s");
    assert_eq!(
        write(&*with("decimal(9,2)", false), &records[1..2]).await,
        "?"
    );
    assert_eq!(
        write(&*with("decimal(9,2)", true), &records[1..2]).await,
        "s"
    );
    assert_eq!(store.select("price").await, ["NULL", "2.75"]);
    // A message that fills in its row is no duplicate until it comes once more.
    for outcome in ["s", "d"] {
        let sink = with("decimal(9,2)", true);
        assert_eq!(write(&*sink, &records[..1]).await, outcome);
    }
    assert_eq!(store.select("price").await, ["1.25", "2.75"]);
    let other = with("date", true).check().await;
    let Err(WriteError::Misconfigured(reason)) = other else {
        // In SQLite a column takes values of any type.
        return assert!(store.is_sqlite(), "{other:?}");
    };
    assert!(
        reason.as_str().contains("has the column price as"),
        "{reason}"
    );
    assert_eq!(
        write(&*with("decimal(9,3)", true), &records[2..]).await,
        "x"
    );
}

pub async fn odd_text_is_stored_or_refused_alone(store: &Store) {
    const SQL: &str = r#"'); DROP TABLE events; -- ` " \ ? :a $1"#;
    let payloads = [
        json!({"a": SQL}).to_string(),
        r#"{"a":"secret\u0000y"}"#.into(),
        r#"{"a":"\ud800"}"#.into(),
        r#"{"b":"x\u0000y"}"#.into(),
        "1e999".into(),
    ];
    let sink = store.sink(json!({"fields": [field("a", "text")]}));
    let outcomes = write(&*sink, &records(&payloads)).await;
    let mut expected = vec![SQL, "secret\0y", "NULL", "NULL"];
    if outcomes == "sxxss" {
        expected.remove(1);
    }
    assert_eq!(store.select("a").await, expected, "{outcomes}");
    let stored = store.select("payload_json").await;
    let as_sent = if store.is_postgres() { 4 } else { 3 };
    assert!(stored.ends_with(&payloads[as_sent..]));
}

pub async fn large_rows_and_batches_are_stored_whole(store: &Store) {
    let sink = store.sink(json!({}));
    let sizes = [3999, 4001, 32_768, 500_000, 500_000, 500_000];
    let large = sizes.map(|bytes| format!("\"{}\"", "x".repeat(bytes - 2)));
    // More values than one statement may have placeholders.
    let payloads = Vec::from_iter(large.into_iter().chain((0..4200).map(|n| n.to_string())));
    let records = records(&payloads);
    assert!(write(&*sink, &records).await == "s".repeat(records.len()));
    assert!(write(&*sink, &records[..300]).await == "d".repeat(300));
    assert!(store.select("payload_json").await == payloads);
}

/// The second write looks the key up and updates its row, so every kind of statement is run.
pub async fn no_part_of_a_message_becomes_sql(store: &Store) {
    const SQL: &str = r#"\'";DELETE/**/FROM/**/events;--`?:a$1%"#;
    let mut record = Record::sample(1, SQL, json!({SQL: SQL}).to_string());
    record.headers = [("Nats-Msg-Id", SQL), ("X-Tag", SQL)].into_iter().collect();
    let tag = json!({"name": "tag", "from": "header:X-Tag", "type": "text"});
    let sink = store.sink(json!({"fields": [tag], "upsert_key": ["tag"]}));
    let records = [Arc::new(record)];
    assert_eq!(write(&*sink, &records).await, "s");
    assert_eq!(write(&*sink, &records).await, "d");
    assert_eq!(
        store.select("subject, message_id, tag, payload_json").await,
        [format!("{SQL}|{SQL}|{SQL}|{}", json!({SQL: SQL}))]
    );
}

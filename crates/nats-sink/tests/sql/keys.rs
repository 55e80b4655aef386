//! Which row a message belongs to, and which message keeps it.

use std::sync::Arc;

use nats_sink_model::record::Record;
use serde_json::{Value, json};

use super::store::{Store, records, write};
use crate::support::field;

fn by_id(kind: &str) -> Value {
    json!({"fields": [field("id", kind), field("n", "integer")], "upsert_key": ["id"]})
}

pub async fn keys_compare_as_bytes(store: &Store) {
    let long = "k".repeat(599);
    let ids = [
        "a",
        "A",
        "a ",
        "á",
        "",
        "😀",
        "😁",
        &format!("{long}1"),
        &format!("{long}2"),
    ];
    let sink = store.sink(by_id("text"));
    let records = records(ids.map(|id| json!({"id": id})));
    for record in &records {
        assert_eq!(write(&*sink, std::slice::from_ref(record)).await, "s");
    }
    assert_eq!(write(&*sink, &records).await, "d".repeat(ids.len()));
    assert_eq!(store.select("id").await, ids);
}

pub async fn the_newest_message_wins_in_whatever_order_they_come(store: &Store) {
    let kinds = [
        "text",
        "integer",
        "decimal(30,3)",
        "boolean",
        "timestamp",
        "date",
    ];
    let names = ["a", "b", "c", "d", "e", "f"];
    let fields = Vec::from_iter(
        names
            .iter()
            .zip(kinds)
            .map(|(name, kind)| field(name, kind)),
    );
    let sink = store.sink(json!({"fields": fields, "upsert_key": names}));
    assert!(!sink.profile().order_free && store.sink(json!({})).profile().order_free);
    let key = r#"{"a":"x","b":-1,"c":0.5,"d":true,"e":"2026-01-02T03:04:05.6Z","f":"1969-01-02"}"#;
    let records = records([key; 6]);
    let in_order = |order: &[usize]| Vec::from_iter(order.iter().map(|n| records[n - 1].clone()));
    for (order, outcomes, winner) in [
        (&[2, 3, 1][..], "ssd", 3),
        (&[2], "d", 3),
        (&[5, 3, 6, 4], "sdsd", 6),
        (&[6, 5], "dd", 6),
    ] {
        assert_eq!(write(&*sink, &in_order(order)).await, outcomes);
        assert_eq!(store.sequences().await, [winner]);
    }
    let mut of_a_recreated_stream = Record::clone(&records[0]);
    of_a_recreated_stream.origin.timestamp_ns += 1_000_000_000;
    assert_eq!(write(&*sink, &[Arc::new(of_a_recreated_stream)]).await, "s");
    assert_eq!(store.sequences().await, [1]);
}

pub async fn writers_that_race_agree_on_the_newest(store: &Store) {
    let records = records((0..120).map(|n| json!({"id": n % 3})));
    store.sink(by_id("integer")).check().await.unwrap();
    let writer = async |turn| {
        let sink = store.sink(by_id("integer"));
        for batch in records.chunks(5).skip(turn).step_by(3) {
            let mut outcomes = write(&*sink, batch).await;
            for _ in 0..10 {
                if outcomes.contains('?') {
                    outcomes = write(&*sink, batch).await;
                }
            }
            assert!(!outcomes.contains(['x', '?']), "{outcomes}");
        }
    };
    tokio::join!(writer(0), writer(1), writer(2));
    assert_eq!(store.sequences().await, [118, 119, 120]);
}

pub async fn each_mode_deals_with_a_key_that_is_taken(store: &Store) {
    let records = records((1..=3).map(|n| json!({"id": "same", "n": n, "m": n})));
    for (mut settings, outcomes, row) in [
        (json!({"mode": "upsert"}), "sss", "3|3"),
        (json!({"upsert_update_columns": ["n"]}), "sss", "3|1"),
        (json!({"upsert_update_columns": []}), "sdd", "1|1"),
        (json!({"mode": "insert_ignore"}), "sdd", "1|1"),
        (json!({"mode": "insert"}), "sxx", "1|1"),
    ] {
        settings["fields"] = json!([field("n", "integer"), field("m", "integer")]);
        settings["idempotency"] = json!({"strategy": "payload_field", "payload_field": "id"});
        let sink = store.sink(settings);
        let together = write(&*sink, &records[..2]).await;
        assert_eq!(together + &write(&*sink, &records[2..]).await, outcomes);
        assert_eq!(store.select("n, m").await, [row]);
        store.execute("DROP TABLE @").await;
    }
}

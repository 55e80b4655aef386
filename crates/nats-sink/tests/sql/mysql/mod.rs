//! What only MySQL and MariaDB need.

pub mod tables;

use nats_sink_model::metrics::{Counter, Observation};
use nats_sink_model::record::Record;
use nats_sink_storage::spec::SinkContext;
use serde_json::{Value, json};

use super::servers::PACKET_BYTES;
use super::store::{Store, records, write};
use crate::support::field;

fn by_id(mode: &str) -> Value {
    json!({"mode": mode, "idempotency": {"strategy": "payload_field", "payload_field": "id"}})
}

pub async fn a_column_that_is_narrowed_under_a_running_sink_rounds_nothing(store: &Store) {
    let sink = store.sink(json!({"fields": [field("price", "decimal(9,2)")]}));
    sink.check().await.unwrap();
    store
        .execute("ALTER TABLE @ MODIFY price decimal(9,1)")
        .await;
    let records = records([r#"{"price":1.25}"#, r#"{"price":1.5}"#]);
    assert_eq!(write(&*sink, &records).await, "xs");
    assert_eq!(store.select("price").await, ["1.5"]);
}

pub async fn a_key_that_ignores_case_never_merges_two_messages(store: &Store) {
    let sink = store.sink(by_id("upsert"));
    sink.check().await.unwrap();
    let loosen = "ALTER TABLE @ MODIFY MESSAGE_ID varchar(99) COLLATE utf8mb4_general_ci";
    store.execute(loosen).await;
    let records = records(["secret", "SECRET", "other"].map(|id| json!({"id": id})));
    assert_eq!(write(&*sink, &records).await, "sxs");
    assert_eq!(
        store.select("STREAM_SEQUENCE, MESSAGE_ID").await,
        ["1|secret", "3|other"]
    );
}

/// The table that nats-sinks creates for any strategy.
pub async fn a_table_without_the_configured_key_is_written_by_its_own(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    let (sink, records) = (store.sink(by_id("upsert")), records([r#"{"id":1}"#; 2]));
    assert_eq!(write(&*sink, &records).await, "ss");
    assert_eq!(write(&*sink, &records).await, "dd");
    let mut of_a_recreated_stream = Record::sample(1, "a", r#"{"id":2}"#);
    of_a_recreated_stream.origin.timestamp_ns += 1_000_000_000;
    assert_eq!(write(&*sink, &[of_a_recreated_stream.into()]).await, "?");
    assert_eq!(store.select("MESSAGE_ID").await, ["1", "1"]);
}

pub async fn insert_ignore_cuts_nothing(store: &Store) {
    let long = "secret".repeat(100);
    let ids = [format!("{long}1"), "short".into(), format!("{long}2")];
    let records = records(ids.map(|id| json!({"id": id})));
    assert_eq!(store.write(by_id("insert_ignore"), &records).await, "xsx");
    assert_eq!(store.select("MESSAGE_ID").await, ["short"]);
}

pub async fn a_row_beyond_the_packet_limit_is_refused_alone(store: &Store) {
    let records = records(["1".into(), "x".repeat(PACKET_BYTES), "3".into()]);
    assert_eq!(store.write(json!({}), &records).await, "sxs");
    assert_eq!(store.sequences().await, [1, 3]);
}

pub async fn duplicates_are_counted(store: &Store) {
    let (context, records) = (SinkContext::default(), records(1..=6));
    for (settings, count) in [
        (json!({}), 2),
        (json!({"mode": "insert_ignore"}), 3),
        (json!({"upsert_update_columns": []}), 6),
    ] {
        write(&*store.sink_with(settings, &context), &records[..count]).await;
    }
    let counters = [
        Counter::MysqlConflicts,
        Counter::MysqlDuplicates,
        Counter::MysqlDuplicateIgnored,
        Counter::MysqlDuplicateNoop,
        Counter::MysqlUpsertRows,
    ];
    assert_eq!(
        counters.map(|it| context.metrics.counter(it)),
        [5, 5, 2, 3, 8]
    );
    let commits = context.metrics.summary(Observation::MysqlCommitSeconds);
    assert_eq!(commits.unwrap().count, 3);
}

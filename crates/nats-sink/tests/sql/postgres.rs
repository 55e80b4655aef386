//! What only PostgreSQL needs.

use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::WriteError;
use serde_json::{Value, json};

use super::own_table::keyed;
use super::store::{Store, records, write};
use crate::support::field;

/// Settings and records for 40 rows of 50 kB, whose `n` counts down to 1.
fn bulky_rows() -> (Value, Vec<Arc<Record>>) {
    let mut settings = keyed();
    settings["fields"] = json!([
        field("id", "integer"),
        field("n", "integer"),
        field("note", "text")
    ]);
    let row = |id| json!({"id": id, "n": 41 - id, "note": "x".repeat(50_000)});
    (settings, records((1..=40).map(row)))
}

pub async fn a_batch_of_many_statements_is_stored_whole_or_not_at_all(store: &Store) {
    let create = "CREATE TABLE @ (id bigint PRIMARY KEY, n bigint CHECK (n <> 20), note text)";
    store.execute(create).await;
    let (settings, records) = bulky_rows();
    let sink = store.sink(settings);
    let counts = "SELECT (SELECT count(*) FROM @), (SELECT count(*) FROM @_nats_stamps)";
    // The statements after the one that is refused fail too, with an error that blames no row.
    let refused = sink.write(&records).await;
    assert!(
        matches!(refused, Err(WriteError::BadRecordWithin(_))),
        "{refused:?}"
    );
    assert_eq!(store.query(counts).await, ["0|0"]);
    let outcomes = |kept: &str| format!("{}x{}", kept.repeat(20), kept.repeat(19));
    assert_eq!(write(&*sink, &records).await, outcomes("s"));
    assert_eq!(write(&*sink, &records).await, outcomes("d"));
    assert_eq!(store.query(counts).await, ["39|39"]);
}

/// A foreign key is checked at the end of each statement.
pub async fn a_row_may_refer_to_a_later_one_of_a_large_batch(store: &Store) {
    let create = "CREATE TABLE @ (id bigint PRIMARY KEY, n bigint REFERENCES @, note text)";
    store.execute(create).await;
    let (settings, records) = bulky_rows();
    assert_eq!(store.write(settings, &records).await, "s".repeat(40));
}

/// A binary integer is also a valid binary float, of another value.
pub async fn a_column_that_changes_its_type_under_a_running_sink_is_noticed(store: &Store) {
    let sink = store.sink(json!({"fields": [field("n", "integer")]}));
    let records = records([r#"{"n":1}"#, r#"{"n":20000}"#]);
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    store.execute("ALTER TABLE @ ALTER n TYPE float8").await;
    assert_eq!(write(&*sink, &records[1..]).await, "s");
    assert_eq!(store.select("n").await, ["1", "20000"]);
    store.execute("DELETE FROM @ WHERE n > 1").await;
    store
        .execute("ALTER TABLE @ ALTER n TYPE numeric, ALTER payload_json TYPE jsonb")
        .await;
    assert_eq!(write(&*sink, &records[1..]).await, "s");
    let stored = store.select("n, payload_json").await;
    assert_eq!(stored, [r#"1|{"n": 1}"#, r#"20000|{"n": 20000}"#]);
}

pub async fn a_sequence_that_lags_its_rows_blames_no_record(store: &Store) {
    let records = records([1, 2, 3, 4, 4].map(|n| json!({"n": n})));
    for counter in ["serial", "int GENERATED ALWAYS AS IDENTITY"] {
        let sink = store.sink(json!({}));
        sink.check().await.unwrap();
        // The sink does not write `n` either, but its value comes from the record.
        let add = format!(
            "ALTER TABLE @ ADD id {counter} UNIQUE, \
             ADD n text GENERATED ALWAYS AS (payload_json->>'n') STORED UNIQUE"
        );
        store.execute(&add).await;
        sink.check().await.unwrap();
        assert_eq!(write(&*sink, &records[..3]).await, "sss");
        store.execute("SELECT setval('@_id_seq', 1, false)").await;
        let refused = sink.write(&records[3..4]).await;
        assert!(
            matches!(&refused, Err(WriteError::Misconfigured(reason))
                if reason.as_str().contains("sequence of the column id")),
            "{refused:?}"
        );
        store.execute("SELECT setval('@_id_seq', 3)").await;
        assert_eq!(write(&*sink, &records[3..]).await, "sx");
        store.execute("DROP TABLE @").await;
    }
}

pub async fn a_database_that_is_read_only_blames_no_record(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    let setting = "ALTER USER @_user SET default_transaction_read_only";
    store
        .execute("CREATE USER @_user SUPERUSER PASSWORD 'dummy'")
        .await;
    let user = format!("{}_user", store.table());
    let sink = store.sink(json!({"user": user, "password": "dummy"}));
    for (value, outcomes) in [("on", "??"), ("off", "ss")] {
        store.execute(&format!("{setting} = {value}")).await;
        assert_eq!(write(&*sink, &records(1..=2)).await, outcomes);
    }
}

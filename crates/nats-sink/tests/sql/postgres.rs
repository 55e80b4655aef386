//! What only PostgreSQL needs.

use serde_json::json;

use super::store::{Store, field, records, write};

/// A binary integer is also a valid binary float, of another value.
pub async fn a_column_that_changes_its_type_under_a_running_sink_is_noticed(store: &Store) {
    let sink = store.sink(json!({"fields": [field("n", "integer")]}));
    let records = records([r#"{"n":1}"#, r#"{"n":20000}"#]);
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    store.execute("ALTER TABLE @ ALTER n TYPE float8").await;
    assert_eq!(write(&*sink, &records[1..]).await, "?");
    store
        .execute("ALTER TABLE @ ALTER n TYPE numeric, ALTER payload_json TYPE jsonb")
        .await;
    assert_eq!(write(&*sink, &records[1..]).await, "s");
    let stored = store.select("n, payload_json").await;
    assert_eq!(stored, [r#"1|{"n": 1}"#, r#"20000|{"n": 20000}"#]);
}

//! Calls that get no answer, and calls that are only slow.

use std::sync::atomic::Ordering;

use serde_json::json;

use super::store::{Store, records, write};
use crate::support::field;

pub async fn a_silent_connection_is_replaced_and_its_locks_are_released(store: &Store) {
    let fields = [field("id", "integer")];
    let sink = store.sink(json!({"fields": fields, "upsert_key": ["id"], "timeout_seconds": 2}));
    let records = records([r#"{"id":1}"#; 2]);
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    let swallow = &store.proxy().next_commit.swallow;
    swallow.store(true, Ordering::SeqCst);
    assert_eq!(write(&*sink, &records[1..]).await, "s");
    assert!(!swallow.load(Ordering::SeqCst));
    assert_eq!(store.sequences().await, [2]);
}

pub async fn a_write_that_the_server_is_working_on_may_outlast_the_timeout(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    let slow = "CREATE FUNCTION @_slow() RETURNS trigger LANGUAGE plpgsql \
                AS 'BEGIN PERFORM pg_sleep(3); RETURN new; END'; \
                CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON @ INITIALLY DEFERRED \
                FOR EACH ROW EXECUTE FUNCTION @_slow()";
    store.execute(slow).await;
    let sink = store.sink(json!({"timeout_seconds": 1}));
    assert_eq!(write(&*sink, &records([1])).await, "s");
}

pub async fn a_statement_that_never_ends_is_stopped(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    let endless = "CREATE TRIGGER endless BEFORE INSERT ON @ WHEN new.stream_sequence = 1 BEGIN \
                   SELECT count(*) FROM (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) \
                   SELECT i FROM n); END";
    store.execute(endless).await;
    let records = records([1, 2]);
    let sink = store.sink(json!({"timeout_seconds": 0.05}));
    assert_eq!(write(&*sink, &records[..1]).await, "?");
    assert_eq!(store.write(json!({}), &records[1..]).await, "s");
}

//! Tables that would lose or change what is written to them.

use std::sync::Arc;

use nats_sink_model::record::Record;
use serde_json::json;

use super::blame::{KEY, create_with};
use super::faults::assert_test_sink_says;
use super::store::{Store, records, write};
use crate::support::{Config, field};

pub async fn a_column_that_is_narrowed_between_two_writes_rounds_nothing(store: &Store) {
    let sink = store.sink(json!({"fields": [field("amount", "decimal(15,2)")]}));
    let records = records([r#"{"amount":1}"#, r#"{"amount":1234567.89}"#]);
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    create_with(store, &format!("amount decimal(15,0), {KEY}")).await;
    // SQLite does not round to a column's declared scale.
    let outcome = if store.is_sqlite() { "s" } else { "x" };
    assert_eq!(write(&*sink, &records[1..]).await, outcome);
    create_with(store, &format!("amount decimal(15,2), {KEY}")).await;
    assert_eq!(write(&*sink, &records[1..]).await, "s");
    assert_eq!(store.select("amount").await, ["1234567.89"]);
}

pub async fn a_key_that_ignores_case_takes_no_other_keys_row(store: &Store) {
    let mut collation = "nocase".to_owned();
    if store.is_postgres() {
        collation = format!("{}_loose", store.table());
        let icu = "provider = icu, locale = 'und-u-ks-level2', deterministic = false";
        store
            .execute(&format!("CREATE COLLATION {collation} ({icu})"))
            .await;
    }
    create_with(store, &format!("id text COLLATE {collation} PRIMARY KEY")).await;
    let settings = json!({"fields": [field("id", "text")], "upsert_key": ["id"]});
    let (sink, mut outcomes) = (store.sink(settings.clone()), String::new());
    for record in records(["a", "A", "a"].map(|id| json!({"id": id}))) {
        outcomes += &write(&*sink, &[record]).await;
    }
    // DuckDB's keys compare bytes whatever the collation.
    if outcomes == "sss" {
        return assert_eq!(store.select("id, stream_sequence").await, ["A|2", "a|3"]);
    }
    assert_eq!(outcomes, "sxs");
    assert_eq!(store.select("id, stream_sequence").await, ["a|3"]);
    let config = store.config(Config::offline(), settings);
    let log = config.command("test-sink").finish().await.log();
    assert!(log.contains("the key column id"), "{log}");
}

pub async fn after_the_clock_steps_back_the_sequence_decides(store: &Store) {
    let sink =
        store.sink(json!({"idempotency": {"strategy": "payload_field", "payload_field": "id"}}));
    let at = |sequence, second: i64, life: i64| {
        let mut record = Record::sample(sequence, "orders.new", r#"{"id":"o1"}"#);
        record.origin.timestamp_ns = second * 1_000_000_000;
        record.origin.stream_created_ns = Some(life * 1_000_000_000);
        [Arc::new(record)]
    };
    for (record, outcome, winner) in [
        (at(5, 200, 100), "s", 5),
        (at(6, 150, 100), "s", 6),
        (at(5, 200, 100), "d", 6),
        (at(1, 400, 300), "s", 1),
    ] {
        assert_eq!(write(&*sink, &record).await, outcome);
        assert_eq!(store.sequences().await, [winner]);
    }
}

pub async fn a_table_that_a_crash_empties_is_refused_unless_allowed(store: &Store) {
    let records = records(1..=3);
    for unlogged in ["@", "@_part"] {
        create_with(store, KEY).await;
        if unlogged != "@" {
            let partition = "ALTER TABLE @ RENAME TO @_part; \
                 CREATE TABLE @ (LIKE @_part INCLUDING ALL) PARTITION BY RANGE (stream_sequence); \
                 ALTER TABLE @ ATTACH PARTITION @_part DEFAULT";
            store.execute(partition).await;
        }
        let sink = store.sink(json!({}));
        assert_eq!(write(&*sink, &records[..1]).await, "s");
        store
            .execute(&format!("ALTER TABLE {unlogged} SET UNLOGGED"))
            .await;
        assert_eq!(write(&*sink, &records[1..]).await, "??");
        assert_test_sink_says(store, json!({}), "allow_non_durable").await;
        let allowed = store.sink(json!({"allow_non_durable": true}));
        assert_eq!(write(&*allowed, &records[1..]).await, "ss");
    }
}

pub async fn row_level_security_is_found_before_a_write(store: &Store) {
    create_with(store, KEY).await;
    let secure = "CREATE USER @_user PASSWORD 'dummy'; GRANT ALL ON @ TO @_user; \
                  ALTER TABLE @ ENABLE ROW LEVEL SECURITY";
    store.execute(secure).await;
    let account = json!({"user": format!("{}_user", store.table()), "password": "dummy"});
    assert_test_sink_says(store, account, "row-level security").await;
    assert_eq!(store.sink(json!({})).test().await, Ok(()));
}

pub async fn a_padded_key_is_recognised_and_loses_no_spaces(store: &Store) {
    create_with(store, "id char(8) PRIMARY KEY").await;
    let key = json!({"strategy": "payload_field", "payload_field": "id", "columns": ["id"]});
    let sink = store.sink(json!({"columns": {"message_id": "id"}, "idempotency": key}));
    let records = records([r#"{"id":"a"}"#; 2]);
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    assert_eq!(write(&*sink, &records).await, "ds");
    assert_eq!(store.sequences().await, [2]);
}

pub async fn an_odd_header_or_json_field_leaves_its_postgres_column_queryable(store: &Store) {
    let bodies = [
        r#"{"v":{"a":1,"b":"\ud83d\ude00"}}"#,
        r#"{"v":{"b":"\ud83d"}}"#,
        r#"{"v":{"b":"\u0000"}}"#,
    ];
    let mut records = records(bodies);
    Arc::make_mut(&mut records[2]).headers = [("X-Note", "a\0b")].into_iter().collect();
    let sink = store.sink(json!({"fields": [field("v", "json")]}));
    assert_eq!(write(&*sink, &records).await, "sss");
    let found = store
        .select("v->>'a', headers_json->>'a', metadata_json->>'a'")
        .await;
    assert_eq!(found, ["1|NULL|NULL", "NULL|NULL|NULL", "NULL|NULL|NULL"]);
}

pub async fn a_column_declared_as_json_rounds_no_number(store: &Store) {
    create_with(store, &format!("v JSON, {KEY}")).await;
    let values = [
        "{\"a\":1.10}",
        "7",
        "1.5",
        "1.10",
        "12345678901234567890.123456",
        "1e2",
    ];
    let records = records(values.map(|value| format!(r#"{{"v":{value}}}"#)));
    let sink = store.sink(json!({"fields": [field("v", "json")]}));
    assert_eq!(write(&*sink, &records).await, "sssxxx");
    assert_eq!(store.select("CAST(v AS text)").await, values[..3]);
}

pub async fn a_key_that_is_dropped_between_two_writes_stores_no_key_twice(store: &Store) {
    create_with(store, "id varchar(9)").await;
    store.execute("CREATE UNIQUE INDEX @_key ON @ (id)").await;
    let sink = store.sink(json!({"fields": [field("id", "text")], "upsert_key": ["id"]}));
    let records = records([r#"{"id":"a"}"#; 2]);
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    let place = if store.is_mysql() { " ON @" } else { "" };
    store.execute(&format!("DROP INDEX @_key{place}")).await;
    assert_eq!(write(&*sink, &records[1..]).await, "?");
    assert_eq!(store.sequences().await, [1]);
}

pub async fn a_rule_that_diverts_rows_is_refused(store: &Store) {
    let (sink, records) = (store.sink(json!({})), records(1..=2));
    sink.check().await.unwrap();
    let copy = "CREATE TABLE @_other (n int); \
                CREATE RULE copy AS ON DELETE TO @ DO ALSO INSERT INTO @_other VALUES (1)";
    store.execute(copy).await;
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    let divert = "CREATE RULE divert AS ON INSERT TO @ DO INSTEAD INSERT INTO @_other VALUES (1)";
    store.execute(divert).await;
    assert_eq!(write(&*sink, &records[1..]).await, "?");
    assert_test_sink_says(store, json!({}), "the rule divert").await;
    store.execute("DROP RULE divert ON @").await;
    assert_eq!(write(&*sink, &records[1..]).await, "s");
    assert_eq!(store.sequences().await, [1, 2]);
}

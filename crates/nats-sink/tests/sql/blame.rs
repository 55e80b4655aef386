//! Whom a refusal costs, and what is said of it.

use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::Outcome;
use serde_json::json;

use super::faults::assert_test_sink_says;
use super::store::{Store, records, write};
use crate::support::{Rig, field};

/// Makes the table anew, with `extra` among its columns and constraints.
pub async fn create_with(store: &Store, extra: &str) {
    let create = format!(
        "CREATE TABLE @ (stream_name text, stream_sequence bigint, subject text, message_id text, \
         priority text, classification text, labels text, message_created_at_epoch_ns bigint, \
         jetstream_timestamp_epoch_ns bigint, received_at_epoch_ns bigint, \
         stored_at_epoch_ns bigint, payload_json text, headers_json text, metadata_json text, \
         mission_metadata_json text, security_labels_json text, {extra})"
    );
    store.execute("DROP TABLE IF EXISTS @").await;
    store.execute(&create).await;
}

pub const KEY: &str = "PRIMARY KEY (stream_name, stream_sequence)";

pub async fn only_a_constraint_on_the_messages_own_values_rejects_it(store: &Store) {
    let records = records([1, 2, 3].map(|n| json!({"n": n})));
    for (constraint, outcomes) in [
        ("CHECK (n <> 2)", "sxs"),
        ("CHECK (stored_at_epoch_ns < 5)", "!!!"),
        ("tenant int DEFAULT 0, CHECK (tenant > 0)", "!!!"),
    ] {
        create_with(store, &format!("n bigint, {constraint}, {KEY}")).await;
        let sink = store.sink(json!({"fields": [field("n", "integer")]}));
        let mut each = String::new();
        for record in records.chunks(1) {
            each += &write(&*sink, record).await;
        }
        assert_eq!(each, outcomes, "{constraint}");
    }
}

pub async fn a_null_in_an_optional_event_column_is_only_a_suspect(store: &Store) {
    let mut records = records(1..=2);
    Arc::make_mut(&mut records[0]).priority = Some("high".into());
    for rule in ["NOT NULL", "CHECK (urgency IS NOT NULL)"] {
        create_with(store, &format!("urgency varchar(9) {rule}")).await;
        let sink = store.sink(json!({"mode": "insert", "columns": {"priority": "urgency"}}));
        assert_eq!(write(&*sink, &records[..1]).await, "s", "{rule}");
        assert_eq!(write(&*sink, &records[1..]).await, "!", "{rule}");
    }
}

pub async fn a_required_column_that_is_not_filled_is_found_before_a_write(store: &Store) {
    create_with(store, &format!("tenant int NOT NULL DEFAULT 1, {KEY}")).await;
    assert_eq!(store.sink(json!({})).test().await, Ok(()));
    create_with(store, &format!("tenant int NOT NULL, {KEY}")).await;
    assert_test_sink_says(store, json!({}), "its column tenant is NOT NULL").await;
    assert!(store.sink(json!({})).check_read_only().await.is_err());
}

pub async fn a_sequence_that_lags_or_outgrows_its_column_rejects_nothing(store: &Store) {
    let records = records(1..=4);
    for (name, start, column) in [("high", "2147483648", ""), ("low", "1", "UNIQUE")] {
        store
            .execute(&format!("CREATE SEQUENCE @_{name} START {start}"))
            .await;
        create_with(
            store,
            &format!("id int {column} DEFAULT nextval('@_{name}'), {KEY}"),
        )
        .await;
        let fill = "INSERT INTO @ (id, stream_name, stream_sequence) \
                    SELECT n, 'OLD', n FROM generate_series(1, 99) AS old(n)";
        store.execute(fill).await;
        let outcomes = store.write(json!({}), &records).await;
        assert!(!outcomes.contains(['s', 'd', 'x']), "{name}: {outcomes}");
    }
}

pub async fn a_table_that_is_missing_holds_up_no_other_table(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    let route = json!({"subject": "orders.lost", "table": format!("{}_lost", store.table())});
    let sink = store.sink(json!({"auto_create": false, "table_routes": [route]}));
    let subjects = (1..).zip(["orders.new", "orders.lost", "orders.new"]);
    let records = Vec::from_iter(subjects.map(|(n, to)| Arc::new(Record::sample(n, to, "{}"))));
    assert_eq!(write(&*sink, &records).await, "s?s");
    assert_ne!(sink.table_of(&records[0]), sink.table_of(&records[1]));
}

/// The trigger runs `action` for the row whose payload has a secret.
async fn set_trigger(store: &Store, action: &str) {
    create_with(store, KEY).await;
    let condition = "new.payload_json LIKE '%secret%'";
    let create = if store.is_postgres() {
        format!(
            "CREATE OR REPLACE FUNCTION @_act() RETURNS trigger LANGUAGE plpgsql \
             AS $$ BEGIN {action}; RETURN new; END $$; CREATE TRIGGER act BEFORE INSERT ON @ \
             FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION @_act()"
        )
    } else {
        format!("CREATE TRIGGER act BEFORE INSERT ON @ WHEN {condition} BEGIN {action}; END")
    };
    store.execute(&create).await;
}

pub async fn a_row_that_a_trigger_refuses_or_drops_is_only_a_suspect(store: &Store) {
    store
        .execute("CREATE TABLE @_audit (id int PRIMARY KEY)")
        .await;
    store.execute("INSERT INTO @_audit VALUES (1)").await;
    let mut actions = vec!["INSERT INTO @_audit VALUES (1)"];
    actions.extend(if store.is_postgres() {
        &[
            "RAISE '%', new.payload_json",
            "RAISE '%', new.payload_json USING errcode = '42501'",
            "RAISE USING errcode = '23502', column = new.payload_json",
            "RAISE USING errcode = '23505', constraint = new.payload_json",
            "RAISE internal_error",
            "RAISE configuration_limit_exceeded",
            "RAISE lock_not_available",
            "RAISE query_canceled",
            "RETURN NULL",
        ][..]
    } else {
        &[
            "SELECT raise(ABORT, new.payload_json)",
            "SELECT json_extract('{}', new.payload_json)",
            "SELECT raise(IGNORE)",
        ]
    });
    for action in actions {
        set_trigger(store, action).await;
        let records = records(["1", r#""secret""#, "3"]);
        assert_eq!(store.write(json!({}), &records).await, "s!s", "{action}");
        assert_eq!(store.sequences().await, [1, 3]);
    }
}

pub async fn no_words_of_a_trigger_reach_the_log(store: &Store) {
    let action = "RAISE WARNING '%', new; RAISE '%', new USING errcode = 'disk_full'";
    set_trigger(store, action).await;
    let rig = Rig::with_payloads([r#""secret""#]).await;
    let config = store.worker_config(&rig, json!({}));
    let config = config.merge(json!({"logging": {"level": "DEBUG"}}));
    let mut worker = config.worker();
    worker.wait_for_log("error 53100").await;
    assert!(!worker.log().contains(r#""secret""#), "{}", worker.log());
}

pub async fn a_value_that_a_columns_type_refuses_is_rejected(store: &Store) {
    store
        .execute("CREATE TYPE @_state AS ENUM ('new', 'paid')")
        .await;
    store
        .execute("CREATE DOMAIN @_count AS smallint CHECK (VALUE > 0)")
        .await;
    create_with(
        store,
        "state @_state PRIMARY KEY, n @_count, note varchar(2)",
    )
    .await;
    let fields = [
        field("state", "text"),
        field("n", "integer"),
        field("note", "text"),
    ];
    let sink = store.sink(json!({"fields": fields, "upsert_key": ["state"]}));
    let records = records([
        json!({"state": "new", "n": 1}),
        json!({"state": "secret"}),
        json!({"state": "paid", "n": 0}),
        json!({"state": "paid", "n": 70_000}),
        json!({"state": "paid", "note": "a   "}),
        json!({"state": "new", "n": 2}),
    ]);
    assert_eq!(write(&*sink, &records).await, "sxxxxs");
    assert_eq!(store.select("state::text, n").await, ["new|2"]);
}

pub async fn many_bad_rows_are_all_found_in_one_write(store: &Store) {
    store
        .execute("CREATE TABLE @_known AS SELECT 1::BIGINT AS id")
        .await;
    store
        .execute("ALTER TABLE @_known ADD PRIMARY KEY (id)")
        .await;
    let columns = "a bigint NOT NULL, b tinyint, c bigint CHECK (c > 0), d bigint UNIQUE, \
                   e bigint REFERENCES @_known (id)";
    create_with(store, &format!("{columns}, {KEY}")).await;
    let bad = [
        ("a", None),
        ("b", Some(500)),
        ("c", Some(0)),
        ("d", Some(0)),
        ("e", Some(2)),
    ];
    let payload = |n: usize| {
        let mut payload = json!({"a": 1, "b": 1, "c": 1, "d": n, "e": 1});
        if n % 10 == 9 {
            let (name, value) = bad[n / 10 % bad.len()];
            payload[name] = value.into();
        }
        payload
    };
    let sink = store.sink(json!({"fields": bad.map(|(name, _)| field(name, "integer"))}));
    let outcomes = sink.write(&records((0..100).map(payload))).await.unwrap();
    for (n, outcome) in outcomes.iter().enumerate() {
        let is_rejected = matches!(outcome, Outcome::Rejected(_));
        assert_eq!(is_rejected, n % 10 == 9, "{n}: {outcome:?}");
    }
    assert_eq!(store.sequences().await.len(), 90);
}

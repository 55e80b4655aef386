//! What the sink sends, and what the stand-in then holds.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use nats_sink_model::metrics::{Counter, Observation};
use nats_sink_storage::spec::SinkContext;
use nats_sink_storage::sql::lineage::{Lineage, Request};
use serde_json::{Value, json};

use super::fake::{Fake, between};
use super::{changed, section, staged};
use crate::sql::store::{Store, records, write};
use crate::sql::{own_table, projections};
use crate::support::field;

#[tokio::test]
async fn duplicates_are_counted_for_oracle() {
    let (fake, context, records) = (Fake::new(23), SinkContext::default(), records(1..=6));
    for (settings, count) in [
        (json!({}), 2),
        (json!({"mode": "insert_ignore"}), 3),
        (json!({"merge_update_columns": []}), 6),
    ] {
        write(&*fake.sink_with(settings, &context), &records[..count]).await;
    }
    let counters = [
        Counter::OracleConflicts,
        Counter::OracleDuplicates,
        Counter::OracleDuplicateIgnored,
        Counter::OracleDuplicateNoop,
        Counter::OracleMergeRows,
        Counter::OracleMergeOutcomeUnknown,
    ];
    assert_eq!(
        counters.map(|it| context.metrics.counter(it)),
        [5, 5, 2, 3, 8, 0]
    );
    for time in [
        Observation::OracleExecuteSeconds,
        Observation::OracleCommitSeconds,
    ] {
        assert_eq!(context.metrics.summary(time).unwrap().count, 3);
    }
}

fn keyed_by_id(mut settings: Value) -> Value {
    settings["idempotency"] = json!({"strategy": "payload_field", "payload_field": "id"});
    settings
}

#[tokio::test]
async fn each_oracle_mode_deals_with_a_key_that_is_taken() {
    let records = records([1, 2, 3].map(|n| json!({"id": "a", "n": n})));
    let chosen = json!({"merge_update_columns": ["payload_json"]});
    let mut ignoring = staged();
    ignoring["mode"] = "insert_ignore".into();
    for (settings, outcomes, row) in [
        (json!({}), "ss", "3 3"),
        (staged(), "ss", "3 3"),
        (chosen, "ss", "3 3"),
        (json!({"mode": "insert_ignore"}), "dd", "1 1"),
        (ignoring, "dd", "1 1"),
        (json!({"mode": "insert"}), "xx", "1 1"),
        (json!({"mode": "append"}), "xx", "1 1"),
    ] {
        let fake = Fake::new(23);
        let sink = fake.sink(keyed_by_id(settings));
        assert_eq!(write(&*sink, &records[..1]).await, "s");
        assert_eq!(write(&*sink, &records[1..]).await, outcomes);
        let query = "SELECT stream_sequence || ' ' || (payload_json ->> 'n') FROM events";
        assert_eq!(fake.select(query), [row]);
    }
}

#[tokio::test]
async fn a_key_without_a_constraint_still_finds_its_row() {
    let fake = Fake::new(23);
    // nats-sinks creates every table with the default key.
    fake.sink(json!({})).check().await.unwrap();
    let sink = fake.sink(keyed_by_id(json!({})));
    for record in records(["a", "b", "a"].map(|id| json!({"id": id}))) {
        assert_eq!(write(&*sink, &[record]).await, "s");
    }
    let query = "SELECT message_id || stream_sequence FROM events ORDER BY 1";
    assert_eq!(fake.select(query), ["a3", "b2"]);
}

#[tokio::test]
async fn a_row_whose_time_nats_sinks_rounded_is_still_the_same_message() {
    let fake = Fake::new(23);
    let sink = fake.sink(json!({}));
    assert_eq!(write(&*sink, &records([1])).await, "s");
    let column = "jetstream_timestamp_epoch_ns";
    let rounding = format!("UPDATE events SET {column} = {column} - 1128");
    fake.sqlite().execute_batch(&rounding).unwrap();
    assert_eq!(write(&*sink, &records([1])).await, "d");
}

#[tokio::test]
async fn the_pool_grows_by_its_increment_when_all_connections_are_busy() {
    let (fake, records) = (Fake::new(23), records(1..=3));
    let sink = fake.sink(json!({"pool_increment": 2, "pool_max": 9}));
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    let (release, released) = std::sync::mpsc::channel();
    let (arrive, arrived) = tokio::sync::oneshot::channel();
    fake.before("INSERT", move || {
        arrive.send(()).unwrap();
        released.recv().unwrap()
    });
    let meanwhile = async {
        arrived.await.unwrap();
        assert_eq!(write(&*sink, &records[2..]).await, "s");
        release.send(Ok(())).unwrap();
    };
    assert_eq!(
        tokio::join!(write(&*sink, &records[1..2]), meanwhile).0,
        "s"
    );
    assert_eq!(fake.0.logins.load(Ordering::SeqCst), 3);
}

#[tokio::test]
async fn long_text_goes_straight_into_its_column_and_after_the_short_binds() {
    let sizes = [10, 3999, 4000, 4001, 32_767, 32_768, 500_000, 1 << 20];
    let records = records(sizes.map(|size| format!("\"{}\"", "x".repeat(size - 2))));
    for version in [19, 23] {
        let fake = Fake::new(version);
        let sink = fake.sink(json!({}));
        assert_eq!(write(&*sink, &records).await, "ssssssss");
        assert_eq!(write(&*sink, &records).await, "dddddddd");
        let stored = fake.select("SELECT length(payload_json) FROM events ORDER BY 1");
        assert_eq!(stored, sizes.map(|size| size.to_string()));

        let mut long = Vec::new();
        for call in fake.take_calls() {
            let is_long = |bind: &&Value| bind.to_string().len() > 4004;
            let found: Vec<_> = call.rows.iter().flatten().filter(is_long).collect();
            if !found.is_empty() {
                assert_eq!(found.len(), call.rows.len(), "short rows travel apart");
                assert!(!call.sql.contains("SELECT"), "{}", call.sql);
                assert!(call.sql.find("STORED_AT") < call.sql.find("PAYLOAD_JSON"));
                long.extend(found.iter().map(|bind| bind.is_object()));
            }
        }
        // Five rows in the insert, and five in the update.
        assert_eq!(long, [version == 23; 10], "binary only for a JSON column");
    }
}

#[tokio::test]
async fn release_19_gets_clobs_and_no_bare_json_null() {
    for (version, kind, absent) in [(19, "CLOB", "NULL"), (21, "JSON", "null")] {
        let fake = Fake::new(version);
        assert_eq!(write(&*fake.sink(json!({})), &records(["{}"])).await, "s");
        let ddl = fake
            .take_calls()
            .into_iter()
            .find(|it| it.sql.starts_with("CREATE"));
        let ddl = ddl.unwrap().sql;
        assert!(ddl.starts_with("CREATE TABLE \"EVENTS\" ("), "{ddl}");
        assert_eq!(between(&ddl, "\"PAYLOAD_JSON\" ", ","), kind);
        assert_eq!(
            fake.select("SELECT mission_metadata_json FROM events"),
            [absent]
        );
    }
}

#[tokio::test]
async fn typed_fields_get_columns_and_the_newest_message_wins() {
    for mut settings in [json!({}), staged()] {
        let fake = Fake::new(23);
        let kinds = [
            "integer",
            "float",
            "decimal(5,2)",
            "boolean",
            "timestamp",
            "date",
            "json",
        ];
        settings["fields"] = json!([field("id", "text")]);
        settings["upsert_key"] = json!(["id"]);
        fake.sink(settings.clone()).check().await.unwrap();
        let added = (1..)
            .zip(kinds)
            .map(|(n, kind)| field(&format!("f{n}"), kind));
        settings["fields"].as_array_mut().unwrap().extend(added);
        let records = records([
            r#"{"id":"a","f1":1}"#,
            r#"{"id":"a","f1":2}"#,
            r#"{"id":""}"#,
        ]);
        let sink = fake.sink(settings);
        assert_eq!(write(&*sink, &records[1..]).await, "sx");
        assert_eq!(write(&*sink, &records[..1]).await, "d");
        assert_eq!(fake.select("SELECT f1 FROM events"), ["2"]);
        let types =
            fake.select("SELECT type FROM pragma_table_info('events') WHERE name GLOB 'F?'");
        let expected = "NUMBER(19) BINARY_DOUBLE NUMBER(5,2) NUMBER(1) TIMESTAMP(6) DATE CLOB";
        assert_eq!(types.join(" "), expected);
    }
}

#[tokio::test]
async fn staged_rows_are_deleted_or_kept() {
    for (cleanup, left) in [("delete_on_success", "0"), ("keep", "3")] {
        let (fake, mut settings, records) = (Fake::new(23), staged(), records(1..=3));
        settings["staging"]["cleanup"] = cleanup.into();
        let sink = fake.sink(settings);
        assert_eq!(write(&*sink, &records[..1]).await, "s");
        assert_eq!(write(&*sink, &records[1..]).await, "ss");
        assert_eq!([fake.count("events"), fake.count("stage")], ["3", left]);
    }
}

#[tokio::test]
async fn the_first_connections_are_as_many_as_the_pool_asks_for() {
    for (pool_min, pool_max, logins) in [(1, 4, 1), (3, 4, 3), (9, 2, 2)] {
        let fake = Fake::new(23);
        let settings = json!({
            "pool_min": pool_min, "pool_max": pool_max, "disable_parallel_dml": false,
        });
        assert_eq!(write(&*fake.sink(settings), &records([1])).await, "s");
        assert_eq!(fake.0.logins.load(Ordering::SeqCst), logins);
        assert!(
            fake.take_calls()
                .iter()
                .all(|it| !it.sql.contains("PARALLEL"))
        );
    }
}

#[tokio::test]
async fn lineage_finds_a_subject_in_a_clob() {
    let (fake, records) = (Fake::new(23), records(1..=2));
    let sink = fake.sink(json!({}));
    for (at, subject) in [(0, "a_b!"), (1, "axb!")] {
        let record = changed(&records[at..=at], |it| it.subject = subject.to_owned());
        assert_eq!(write(&*sink, &record).await, "s");
    }
    let request = Request {
        field: "subject",
        value: "a_b!",
        table: None,
        limit: 50,
        includes_payload: false,
    };
    let section = section(json!({}));
    let database = section.reader_on(Arc::new(fake.clone()));
    let found = Lineage::new(&section, &request)
        .unwrap()
        .run(&*database)
        .await;
    let found = Vec::from_iter(found.unwrap().iter().map(|it| it.get("subject").cloned()));
    assert_eq!(found, [Some("a_b!".into())]);
    assert!(
        fake.take_calls()
            .pop()
            .unwrap()
            .sql
            .contains("where SUBJECT like")
    );
}

#[tokio::test]
async fn a_message_may_have_several_rows_and_deletes() {
    let store = || {
        let database = section(json!({})).reader_on(Arc::new(Fake::new(23)));
        Store::embedded(json!({}), database, tempfile::TempDir::new().unwrap())
    };
    projections::the_newer_of_a_put_and_a_delete_wins(&store()).await;
    projections::no_row_of_a_message_is_stored_unless_all_are(&store()).await;
}

#[tokio::test]
async fn a_table_without_event_columns_takes_each_message_once() {
    let all = own_table::with_ids([1, 2, 1]);
    for (mut settings, rows) in [(own_table::keyed(), "2"), (own_table::keyless(), "3")] {
        settings["staging"] = json!({"enabled": rows == "2", "table": "stage"});
        let fake = Fake::new(23);
        assert_eq!(write(&*fake.sink(settings.clone()), &all[..2]).await, "ss");
        assert_eq!(write(&*fake.sink(settings), &all).await, "dds");
        assert_eq!(fake.count("events"), rows);
        assert_eq!(fake.select("SELECT max(n) FROM events"), ["3"]);
    }
}

#[tokio::test]
async fn auto_makes_the_table_and_adds_a_column() {
    let fake = Fake::new(23);
    let sink = fake.sink(crate::sql::auto::keyed());
    let all = crate::sql::store::records([r#"{"id":1}"#, r#"{"id":2,"n":3}"#]);
    assert_eq!(write(&*sink, &all).await, "ss");
    assert_eq!(fake.select("SELECT max(n) FROM events"), ["3"]);
}

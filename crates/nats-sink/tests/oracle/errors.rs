//! Each class of Oracle's errors, and what becomes of the records.

use std::sync::atomic::Ordering;

use nats_sink_model::sink::WriteError;
use nats_sink_sinks::oracle::DriverError;
use serde_json::json;

use super::fake::{Fake, ora};
use super::staged;
use crate::sql::store::{records, write};
use crate::support::{assert_says, field};

#[tokio::test]
async fn each_class_of_error_blames_the_right_party_and_stores_nothing() {
    const OURS: &str = "secret in \"SUBJECT\"";
    const IN_A_TRIGGER: &str = "secret in \"SUBJECT\"\nORA-04088: error in a trigger";
    let classes: [(&str, &str, &[usize]); 6] = [
        ("row", OURS, &[1400, 1407, 1438, 1461, 12899, 40441]),
        (
            "suspect",
            "secret",
            &[1, 1400, 1438, 2290, 2291, 14400, 54321],
        ),
        ("suspect", IN_A_TRIGGER, &[1, 942, 1400, 12899, 20001]),
        ("setup", OURS, &[904, 932, 942, 1031, 1950, 8004]),
        ("outage", OURS, &[28, 600, 1089, 1653, 3113, 3135, 12537]),
        ("stored", OURS, &[54, 60, 8177]),
    ];
    for (expected, words, codes) in classes {
        for code in codes {
            let fake = Fake::new(23);
            fake.fail("INSERT", ora(*code, words));
            if expected == "suspect" {
                fake.fail("INSERT", ora(*code, words));
            }
            let result = fake.sink(json!({})).write(&records(1..=3)).await;
            let class = match &result {
                Ok(_) => "stored",
                Err(WriteError::BadRecordWithin(_)) => "row",
                Err(WriteError::SuspectWithin(_)) => "suspect",
                Err(WriteError::Misconfigured(_)) => "setup",
                Err(WriteError::Unavailable(_)) => "outage",
            };
            assert_eq!(class, expected, "ORA-{code}");
            assert_eq!(fake.count("events"), if result.is_ok() { "3" } else { "0" });
            if let Err(error) = result.map_err(|error| error.to_string()) {
                assert!(error.contains(&format!("ORA-{code:05}")), "{error}");
                assert!(!error.contains("secret"), "{error}");
            }
        }
    }
}

#[tokio::test]
async fn a_second_unique_key_costs_one_record_and_acknowledges_no_rolled_back_row() {
    for mut settings in [json!({}), staged()] {
        settings["mode"] = "insert_ignore".into();
        let fake = Fake::new(23);
        let (sink, records) = (fake.sink(settings), records([1, 2, 1, 4]));
        sink.check().await.unwrap();
        let index = "CREATE UNIQUE INDEX other ON events (payload_json)";
        fake.sqlite().execute_batch(index).unwrap();
        assert_eq!(write(&*sink, &records).await, "ssxs");
        assert_eq!(
            fake.select("SELECT stream_sequence FROM events ORDER BY 1"),
            ["1", "2", "4"]
        );
    }
}

#[tokio::test]
async fn a_deferred_constraint_is_only_suspect() {
    let fake = Fake::new(23);
    for _ in 0..2 {
        fake.fail("COMMIT", ora(2091, "rolled back\nORA-02290: secret"));
    }
    assert_eq!(write(&*fake.sink(json!({})), &records([1])).await, "!");
}

#[tokio::test]
async fn a_column_that_changes_during_a_run_changes_no_value() {
    let fake = Fake::new(23);
    let sink = fake.sink(json!({"fields": [field("price", "decimal(9,2)")]}));
    sink.check().await.unwrap();
    let narrow = "ALTER TABLE events DROP price; ALTER TABLE events ADD PRICE NUMBER(9,0)";
    fake.sqlite().execute_batch(narrow).unwrap();
    assert_eq!(write(&*sink, &records([r#"{"price":1.25}"#])).await, "x");
    assert_eq!(fake.count("events"), "0");
}

#[tokio::test]
async fn a_column_of_the_users_takes_the_values_that_it_keeps() {
    let fake = Fake::new(23);
    fake.sink(json!({})).check().await.unwrap();
    for column in [
        "ID RAW(16)",
        "CODE CHAR(3)",
        "\"unit price\" NUMBER(5,1)",
        "SEEN DATE",
    ] {
        let add = format!("ALTER TABLE events ADD {column}");
        fake.sqlite().execute_batch(&add).unwrap();
    }
    let price = json!({"name": "unit price", "from": "$.price", "type": "float"});
    let fields = [
        field("id", "uuid"),
        field("code", "text"),
        price,
        field("seen", "timestamp"),
    ];
    let records = records([
        json!({"id": "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "code": "EUR", "price": 1.5}),
        json!({"code": "E"}),
        json!({"price": 1.25}),
        json!({"seen": "2026-01-01T00:00:00.5Z"}),
    ]);
    let sink = fake.sink(json!({"fields": fields}));
    assert_eq!(write(&*sink, &records).await, "sxxx");
    assert_eq!(write(&*sink, &records[..1]).await, "d");
    let stored = fake.select("SELECT hex(id) || code || \"unit price\" FROM events");
    assert_eq!(stored, ["A0EEBC999C0B4EF8BB6D6BB9BD380A11EUR1.5"]);
}

#[tokio::test]
async fn the_check_finds_a_column_that_would_refuse_or_change_every_row() {
    for (change, cause) in [
        ("ALTER TABLE events ADD tenant NUMBER NOT NULL", "NOT NULL"),
        (
            "ALTER TABLE events DROP labels; ALTER TABLE events ADD labels CHAR(9)",
            "would change",
        ),
    ] {
        let fake = Fake::new(23);
        fake.sink(json!({})).check().await.unwrap();
        fake.sqlite().execute_batch(change).unwrap();
        let refusal = fake.sink(json!({})).check().await.unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn an_older_message_with_the_same_id_overwrites_nothing() {
    let fake = Fake::new(23);
    let by_id = json!({"strategy": "payload_field", "payload_field": "id"});
    let sink = fake.sink(json!({"idempotency": by_id}));
    let records = records([r#"{"id":1}"#; 2]);
    assert_eq!(write(&*sink, &records[1..]).await, "s");
    assert_eq!(write(&*sink, &records[..1]).await, "d");
    assert_eq!(fake.select("SELECT stream_sequence FROM events"), ["2"]);
}

#[tokio::test]
async fn a_commit_that_fails_or_loses_its_answer_is_neither_lost_nor_repeated() {
    for (moment, second) in [("COMMIT", "ss"), ("ANSWER", "dd")] {
        let fake = Fake::new(23);
        let sink = fake.sink(json!({"mode": "insert"}));
        fake.fail(moment, DriverError::Connection("closed".into()));
        assert_eq!(write(&*sink, &records(1..=2)).await, "??");
        assert_eq!(write(&*sink, &records(1..=2)).await, second);
        assert_eq!(fake.count("events"), "2");
    }
}

#[tokio::test]
async fn a_row_that_is_deleted_before_its_update_is_written_anew() {
    let fake = Fake::new(23);
    let sink = fake.sink(json!({}));
    assert_eq!(write(&*sink, &records([1])).await, "s");
    let other = fake.sqlite();
    fake.before("UPDATE", move || {
        other.execute_batch("DELETE FROM events").unwrap();
        Ok(())
    });
    assert_eq!(write(&*sink, &records([1])).await, "s");
    assert_eq!(fake.count("events"), "1");
}

#[tokio::test]
async fn a_failure_at_any_step_of_staging_stores_nothing() {
    for step in [
        "INSERT INTO \"STAGE\"",
        "INSERT INTO \"EVENTS\"",
        "DELETE",
        "COMMIT",
    ] {
        let fake = Fake::new(23);
        fake.fail(step, ora(1653, "unable to extend table"));
        assert_eq!(write(&*fake.sink(staged()), &records(1..=2)).await, "??");
        assert_eq!([fake.count("events"), fake.count("stage")], ["0", "0"]);
    }
}

#[tokio::test]
async fn a_panic_in_a_write_is_an_outage() {
    let fake = Fake::new(23);
    let sink = fake.sink(json!({}));
    fake.before("INSERT", || panic!("on purpose"));
    assert_eq!(write(&*sink, &records([1])).await, "?");
    assert_eq!(write(&*sink, &records([1])).await, "s");
}

#[tokio::test]
async fn a_login_is_repeated_after_an_outage_but_never_with_a_wrong_password() {
    for (code, outcome, logins) in [(12514, "s", 3), (1017, "?", 1), (28000, "?", 1)] {
        let fake = Fake::new(23);
        fake.fail("LOGIN", ora(code, "no"));
        fake.fail("LOGIN", ora(code, "no"));
        let sink = fake.sink(json!({"retry_count": 2, "retry_delay": 0}));
        assert_eq!(write(&*sink, &records([1])).await, outcome);
        assert_eq!(fake.0.logins.load(Ordering::SeqCst), logins);
    }
}

#[tokio::test]
async fn the_check_finds_a_missing_table_or_right() {
    let fake = Fake::new(23);
    let missing = fake.sink(json!({"auto_create": false})).check().await;
    let refusal = missing.unwrap_err().to_string();
    assert_says(&refusal, &["EVENTS does not exist"]);
    for right in ["INSERT", "UPDATE", "DELETE"] {
        fake.fail(right, ora(1031, "insufficient privileges"));
        let refused = fake.sink(staged()).check().await;
        assert!(
            matches!(refused, Err(WriteError::Misconfigured(_))),
            "{right}"
        );
    }
}

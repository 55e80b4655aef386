use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::Outcome;
use serde_json::json;

use super::publish;
use crate::archive::{in_folder, read};
use crate::sql::store::Store;
use crate::support::{Rig, assert_says, field};

const READABLE: [&str; 3] = [
    r#"{"v":1,"pod":"a","pod":"b"}"#,
    r#"{"v":2,"note":"nice \ud83d"}"#,
    "\u{feff}{\"v\":3}",
];
const UNREADABLE: [&str; 3] = [r#"{"v":1,"v":8}"#, r#"{"v":1,"x":NaN}"#, "text"];

#[tokio::test]
async fn an_odd_body_keeps_its_fields_and_key_and_an_unreadable_one_wipes_no_row() {
    let keyed = json!({"idempotency": {"strategy": "payload_field", "payload_field": "v"}});
    let typed = json!({"fields": [field("v", "integer")]});
    for (settings, column) in [(keyed, "message_id"), (typed, "v")] {
        let (rig, store) = (Rig::start().await, Store::sqlite());
        publish(&rig, &[READABLE, UNREADABLE].concat()).await;
        let config = store.worker_config(&rig, settings);
        config.drain().await;
        assert_eq!(store.select(column).await, ["1", "2", "3"]);
        let letters = rig.dead_letters().await;
        assert_eq!(letters.len(), 3);
        for (letter, cause) in letters.iter().zip(["repeated", "not JSON", "not JSON"]) {
            assert_says(&String::from_utf8_lossy(&letter.payload), &[cause]);
        }
    }
}

#[tokio::test]
async fn an_archive_has_the_fields_of_odd_bodies() {
    let rig = Rig::with_payloads(READABLE).await;
    for format in ["jsonl", "parquet"] {
        let fields = [field("v", "integer"), field("note", "json")];
        let config = in_folder(&rig, json!({"format": format, "fields": fields}));
        let config = config.as_consumer(format);
        config.drain().await.expect_code(0);
        let rows = read(&config.json["sink"]).await;
        let values = rows
            .iter()
            .map(|row| row.columns.get("v").unwrap().to_string());
        assert_eq!(Vec::from_iter(values), ["1", "2", "3"]);
    }
}

#[tokio::test]
async fn doctor_warns_of_payload_fields_without_dead_letters() {
    let rig = Rig::start().await;
    let config = in_folder(&rig, json!({"fields": [field("v", "integer")]}));
    for (config, warns) in [(config.clone(), true), (config.with_dead_letters(), false)] {
        let report = config.command("doctor").finish().await.stdout;
        assert_eq!(report.contains("fields of sink archive"), warns, "{report}");
    }
}

#[tokio::test]
async fn an_unreadable_body_is_a_duplicate_only_if_that_very_message_is_stored() {
    let store = Store::sqlite();
    let record = |sequence| Arc::new(Record::sample(sequence, "a", "text"));
    let stored = store.sink(json!({})).write(&[record(1)]).await;
    assert_eq!(stored.unwrap(), [Outcome::Stored]);
    let mut of_another_life = Record::sample(1, "a", "text");
    of_another_life.origin.timestamp_ns += 1_000_000_000;
    let batch = [record(1), record(2), record(2), Arc::new(of_another_life)];
    let sink = store.sink(json!({"fields": [field("v", "integer")]}));
    let outcomes = sink.write(&batch).await.unwrap();
    let is_rejected = |outcome| matches!(outcome, &Outcome::Rejected(_));
    assert_eq!(outcomes[0], Outcome::Duplicate);
    assert!(outcomes[1..].iter().all(is_rejected), "{outcomes:?}");
}

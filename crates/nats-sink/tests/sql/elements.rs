//! The setting `rows`, and routes with fields of their own.

use std::fs;
use std::sync::Arc;

use nats_sink_model::record::Sha256;
use serde_json::{Value, json};

use super::store::{Store, records, write};
use crate::custody::{EVERYTHING, STREAM_TOO, drain, verify, with_ledger};
use crate::support::{Rig, assert_says, field};

const ORDERS: [&str; 4] = [
    r#"{"id":1,"items":[{"n":1},{"n":2},{"n":2}]}"#,
    r#"{"id":2,"items":[]}"#,
    r#"{"id":3,"items":[{"n":1},{"n":"secret"}]}"#,
    r#"{"id":1,"items":[{"n":4}]}"#,
];

pub fn items() -> Value {
    let n = json!({"name": "n", "from": "@.n", "type": "integer"});
    json!({"rows": "$.items[*]", "fields": [field("id", "integer"), n]})
}

pub async fn a_messages_rows_are_stored_once_under_each_kind_of_key(store: &Store) {
    let all = records(ORDERS);
    let cases = [
        (json!({}), "1|1 1|2 1|2 1|4"),
        (
            json!({"mode": "insert", "event_columns": ["stream_name", "stream_sequence"]}),
            "1|1 1|2 1|2 1|4",
        ),
        (json!({"event_columns": []}), "1|1 1|2 1|2 1|4"),
        (
            json!({"event_columns": [], "upsert_key": ["id", "n"]}),
            "1|1 1|2 1|4",
        ),
        (json!({"upsert_key": ["id", "row_index"]}), "1|2 1|2 1|4"),
    ];
    for (index, (mut settings, rows)) in cases.into_iter().enumerate() {
        settings
            .as_object_mut()
            .unwrap()
            .extend(items().as_object().unwrap().clone());
        settings["table"] = format!("{}_{index}", store.table()).into();
        let sink = store.sink(settings);
        assert_eq!(write(&*sink, &all).await, "snxs", "{index}");
        assert_eq!(write(&*sink, &all[1..]).await, "nxd", "{index}");
        write(&*sink, &all[..1]).await;
        let query = format!("SELECT id, n FROM @_{index} ORDER BY id, n");
        assert_eq!(store.query(&query).await.join(" "), rows, "{index}");
    }
    let places = "SELECT stream_sequence, row_index FROM @_0 ORDER BY 1, 2";
    assert_eq!(store.query(places).await, ["1|0", "1|1", "1|2", "4|0"]);
}

pub async fn verify_knows_the_rows_of_a_corrected_message(store: &Store) {
    let rig = Rig::with_payloads(["{broken", ORDERS[2], ORDERS[0]]).await;
    let config = store.worker_config(&rig, items());
    drain(&config).await;
    fs::write(config.directory().join("fixed.json"), ORDERS[3]).unwrap();
    for sequence in [1, 2] {
        let correct = format!("dlq redrive --original-sequence {sequence} --payload fixed.json");
        config.run(&format!("{correct} --execute"), 0).await;
    }
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict.finds(&[]).counts("corrected", 2);

    // The headers of a correction excuse no other message's rows.
    let copied = store.query("SELECT headers_json FROM @ WHERE stream_sequence = 1");
    let copied = copied.await.remove(0);
    let forged = format!("UPDATE @ SET n = 0, headers_json = '{copied}' WHERE stream_sequence = 3");
    store.commit(&forged).await;
    verify(&config, &STREAM_TOO).await.finds(&["altered 3"]);

    // Nor does the right digest, while the rows still have the message's own payload.
    let [theirs, own] = ["{broken", ORDERS[0]].map(|it| Sha256::of(it.as_bytes()).to_string());
    assert_says(&forged, &[&theirs]);
    store.commit(&forged.replace(&theirs, &own)).await;
    verify(&config, &STREAM_TOO).await.finds(&["altered 3"]);
}

pub async fn verify_and_trace_look_for_every_row_of_a_message(store: &Store) {
    let rig = Rig::with_payloads(ORDERS).await;
    let config = with_ledger(store.worker_config(&rig, items())).measured();
    drain(&config).await;
    let snapshot = config.snapshot();
    let mut metrics = snapshot["extra_metrics"].as_array().unwrap().iter();
    let counted = metrics.find(|it| it["name"] == "messages_without_rows_total");
    assert_eq!(counted.unwrap()["value"], 1);
    let verdict = verify(&config, &EVERYTHING).await;
    verdict
        .finds(&[])
        .counts("matched_rows", 2)
        .counts("without_rows", 1);

    store.commit("DELETE FROM @ WHERE row_index = 2").await;
    store
        .commit("UPDATE @ SET n = 0 WHERE stream_sequence = 4")
        .await;
    verify(&config, &STREAM_TOO)
        .await
        .finds(&["altered 4", "missing 1"]);
    let traced = config.run("trace --sequence 1", 0).await.stdout;
    assert_says(&traced, &["the table does not have it"]);
    assert_eq!(traced.matches("Stamped:").count(), 1, "{traced}");
}

pub async fn each_route_has_its_own_columns_and_key(store: &Store) {
    let mut settings = items();
    settings["table_routes"] = json!([{
        "subject": "people.>", "table": format!("{}_people", store.table()),
        "event_columns": [], "fields": [field("name", "text")], "upsert_key": ["name"],
    }]);
    let mut all = records([ORDERS[3], r#"{"name":"a"}"#, r#"{"name":"a"}"#]);
    for record in &mut all[1..] {
        Arc::make_mut(record).subject = "people.new".into();
    }
    assert_eq!(store.write(settings, &all).await, "ssd");
    assert_eq!(store.select("id, n").await, ["1|4"]);
    assert_eq!(store.query("SELECT * FROM @_people").await, ["a"]);
}

/// The first message's rows fill a part, and those of the third pass the limit.
#[tokio::test]
async fn rows_that_repeat_a_large_payload_are_written_in_parts_or_refused() {
    let order = |count| json!({"note": "n".repeat(1 << 20), "items": vec![json!({}); count]});
    let (store, mut settings) = (Store::sqlite(), items());
    settings["event_columns"] = json!(["payload"]);
    let all = records([33, 2, 65, 1].map(order));
    assert_eq!(store.write(settings, &all).await, "ssxs");
    assert_eq!(store.query("SELECT count(*) FROM @").await, ["36"]);
}

//! What decoding and transforms do to the messages of a table with `changes` or `rows`.

use serde_json::{Value, json};

use super::deletes::tombstones;
use super::elements::items;
use super::store::Store;
use crate::support::{Config, KEY, Rig, assert_says, field};

/// Every body is a message whose `n` is 0 if it is empty.
fn with_protobuf(config: Config) -> Config {
    let schema = r#"syntax = "proto3"; message Count { int32 n = 1; }"#;
    std::fs::write(config.directory().join("count.proto"), schema).unwrap();
    let rule = json!({"format": "protobuf", "schema": "count.proto", "message": "Count"});
    config.merge(json!({"decode": [rule]}))
}

fn bucket_config(rig: &Rig, store: &Store) -> Config {
    let settings = json!({
        "changes": "kv", "event_columns": [], "upsert_key": ["k"],
        "fields": [{"name": "k", "from": "key", "type": "text"}, field("n", "integer")],
    });
    let source = json!({"nats": {"stream": "KV_shop", "subject": "$KV.shop.>"}});
    store.worker_config(rig, settings).merge(source)
}

#[tokio::test]
async fn an_empty_value_of_a_bucket_is_decoded_and_filtered_and_a_marker_is_not() {
    let (rig, store) = (Rig::start().await, Store::sqlite());
    rig.js.create_stream("KV_shop", &["$KV.shop.>"]).await;
    for (key, body) in [("gone", "\x08\x01"), ("zero", ""), ("unwanted", "")] {
        rig.js.publish(&format!("$KV.shop.{key}"), body).await;
    }
    let delete = [("KV-Operation", "DEL")];
    rig.js
        .publish_with_headers("$KV.shop.gone", &delete, "")
        .await;
    let filter = r#".n > 0 or $subject == "$KV.shop.zero""#;
    let config = bucket_config(&rig, &store).merge(json!({"transform": {"filter": filter}}));
    with_protobuf(config).drain().await.expect_code(0);
    assert_eq!(store.query("SELECT k, n FROM @").await, ["zero|0"]);
}

#[tokio::test]
async fn doctor_warns_of_keys_that_expire_with_no_marker() {
    let (rig, store) = (Rig::start().await, Store::sqlite());
    let config = bucket_config(&rig, &store);
    let mut bucket = json!({"subjects": ["$KV.shop.>"], "max_msgs_per_subject": 1});
    rig.js.create_stream_with("KV_shop", bucket.clone()).await;
    assert!(!config.run("doctor", 0).await.stdout.contains("marker"));
    bucket["max_age"] = 3_600_000_000_000_u64.into();
    rig.js.update_stream("KV_shop", bucket).await;
    assert_says(&config.run("doctor", 0).await.stdout, &["marker"]);
}

#[tokio::test]
async fn an_empty_body_is_a_delete_only_on_its_way_to_a_table_with_tombstones() {
    let (rig, store) = (Rig::start().await, Store::sqlite());
    for (subject, body) in [
        ("1", "\x08\x01"),
        ("2", "\x08\x02"),
        ("1", ""),
        ("count", ""),
    ] {
        rig.js.publish(&format!("orders.{subject}"), body).await;
    }
    let other = Store::sqlite();
    let sink =
        |store: &Store, settings| store.config(Config::offline(), settings).json["sink"].clone();
    let sinks = json!({
        "table": sink(&store, tombstones()),
        "counts": sink(&other, json!({"fields": [field("n", "integer")]})),
    });
    let routes = json!({"mode": "first", "routes": [
        {"name": "counts", "match": {"subject": "orders.count"}, "targets": ["counts"]},
        {"name": "rest", "match": {"subject": "orders.>"}, "targets": ["table"]},
    ]});
    let config = with_protobuf(rig.config().with_fanout(sinks, routes));
    config.drain().await.expect_code(0);
    assert_eq!(store.query("SELECT id, n FROM @").await, ["2|2"]);
    assert_eq!(other.query("SELECT n FROM @").await, ["0"]);
}

#[tokio::test]
async fn no_step_makes_a_value_of_debeziums_placeholder() {
    let unchanged = "__debezium_unavailable_value";
    let event = |op, n, mail, note| {
        json!({"op": op, "after": {"id": 1, "n": n, "mail": mail, "note": note}}).to_string()
    };
    let events = [
        event("c", 1, "a@b", "long"),
        event("u", 2, unchanged, "longer"),
        event("u", 3, unchanged, unchanged),
    ];
    let (rig, store) = (Rig::with_payloads(events).await, Store::sqlite());
    let fields = [
        field("id", "integer"),
        field("n", "integer"),
        field("mail", "text"),
        field("note", "text"),
    ];
    let settings = json!({"changes": "debezium", "fields": fields, "upsert_key": ["id"]});
    let config = store
        .worker_config(&rig, settings)
        .merge(json!({"transform": {
            "map": ".after.note |= ascii_upcase",
            "mask": [{"path": "$..mail", "with": "hash", "key_b64": KEY}],
        }}));
    config.drain().await.expect_code(0);
    let rows = store.query("SELECT n, note, mail FROM @").await;
    assert_eq!(
        rows,
        ["2|LONGER|5edb0c4875430732c0ad1b27bf6d44a1cd50b634b73853ae597d8505bd8ed985"]
    );
    let letters = rig.letter_bodies().await;
    assert_eq!(letters.len(), 1);
    assert_says(&letters[0].to_string(), &["unchanged value of note"]);
}

#[tokio::test]
async fn a_mask_may_not_erase_the_key_of_an_element_or_a_route() {
    let mut settings = items();
    settings["upsert_key"] = json!(["id", "n"]);
    settings["table_routes"] = json!([{
        "subject": "people.>", "table": "people",
        "fields": [field("name", "text")], "rows": "$.people[*]", "upsert_key": ["name", "row_index"],
    }]);
    let config = Store::sqlite().config(Config::offline(), settings);
    let mask =
        |path| -> Value { json!({"transform": {"mask": [{"path": path, "with": "redact"}]}}) };
    for path in ["$.items[*].n", "$.items.n", "$..n", "$.items", "$.name"] {
        let config = config.changed(mask(path));
        assert_says(
            &config.run("validate", 2).await.stderr,
            &["would share a row"],
        );
    }
    config.merge(mask("$.n")).run("validate", 0).await;
}

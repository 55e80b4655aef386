//! The configs in `examples/uses` that fill a table, each against a server and a file of the test's own.

use serde_json::{Value, json};

use super::deletes::event;
use super::store::Store;
use crate::support::{Rig, project_root};

async fn run(name: &str, rig: &Rig, store: &Store) {
    let text = std::fs::read(project_root().join(format!("examples/uses/{name}.json")));
    let mut recipe: Value = serde_json::from_slice(&text.unwrap()).unwrap();
    recipe["nats"]["url"] = rig.server.url().into();
    recipe["sink"]["path"] = json!(store.path());
    let config = rig.config().with_sink(json!({})).merge(recipe);
    config.drain().await.expect_code(0);
    assert!(rig.dead_letters().await.is_empty());
}

#[tokio::test]
async fn existing_table() {
    let orders = [
        r#"{"id":"a","customerId":7,"status":"new"}"#,
        r#"{"id":"a","status":"paid"}"#,
    ];
    let (rig, store) = (Rig::with_payloads(orders).await, Store::sqlite());
    let table = "CREATE TABLE orders (id text PRIMARY KEY, customer_id bigint, status text, \
                 channel text DEFAULT 'web')";
    store.execute(table).await;
    run("existing-table", &rig, &store).await;
    assert_eq!(store.query("SELECT * FROM orders").await, ["a|7|paid|web"]);
}

#[tokio::test]
async fn kv_bucket() {
    let (rig, store) = (Rig::start().await, Store::sqlite());
    let bucket = json!({"subjects": ["$KV.settings.>"], "max_msgs_per_subject": 2});
    rig.js.create_stream_with("KV_settings", bucket).await;
    rig.js.publish("$KV.settings.shop.open", "yes").await;
    rig.js.publish("$KV.settings.old", "no").await;
    let delete = [("KV-Operation", "DEL")];
    rig.js
        .publish_with_headers("$KV.settings.old", &delete, "")
        .await;
    run("kv-bucket", &rig, &store).await;
    let rows = store
        .query("SELECT name, value, revision FROM settings")
        .await;
    assert_eq!(rows, ["shop.open|yes|1"]);
}

#[tokio::test]
async fn debezium() {
    let (rig, store) = (Rig::start().await, Store::sqlite());
    rig.js.create_stream("DebeziumStream", &["shop.>"]).await;
    let order = json!({"id": 1, "price": "BOI=", "due": 20454});
    for (table, body) in [
        ("orders", event("c", Value::Null, order)),
        (
            "customers",
            event("c", Value::Null, json!({"id": 1, "name": "a"})),
        ),
        ("customers", event("d", json!({"id": 1}), Value::Null)),
    ] {
        rig.js.publish(&format!("shop.public.{table}"), body).await;
    }
    run("debezium", &rig, &store).await;
    let orders = store
        .query("SELECT id, printf('%.2f', price), due FROM orders")
        .await;
    assert_eq!(orders, ["1|12.50|2026-01-01"]);
    let gone = "SELECT name FROM customers WHERE deleted_at IS NOT NULL";
    assert_eq!(store.query(gone).await, ["a"]);
}

#[tokio::test]
async fn cloudevents_in_both_modes() {
    const DATA: &str = r#"{"n":1}"#;
    let attributes = [
        ("ce-specversion", "1.0"),
        ("ce-id", "e-1"),
        ("ce-source", "/shop"),
        ("ce-type", "order.paid"),
        ("ce-time", "2026-01-02T03:04:05Z"),
    ];
    let mut structured = json!({"data": {"n": 1}});
    for (header, value) in attributes {
        structured[&header[3..]] = value.into();
    }
    let structured = structured.to_string();
    for (mode, headers, body) in [
        ("structured", &[][..], &*structured),
        ("binary", &attributes, DATA),
    ] {
        let (rig, store) = (Rig::start().await, Store::sqlite());
        // The same source and id are the same event.
        for _ in 0..2 {
            rig.publish(headers, body).await;
        }
        run(&format!("cloudevents-{mode}"), &rig, &store).await;
        let rows = store
            .query("SELECT source, id, type, data FROM events WHERE time IS NOT NULL")
            .await;
        assert_eq!(rows, [format!("/shop|e-1|order.paid|{DATA}")], "{mode}");
    }
}

use serde_json::json;

use super::{assert_bodies_come_back, publish};
use crate::sql::store::Store;
use crate::support::{Rig, field, nats_sink};

const BODIES: [&str; 5] = [
    r#"{"id":1,"o":{"id":1,"text":"\\u0000"}}"#,
    r#"{"id":2,"o":{"note":"a\u0000b"}}"#,
    r#"{"id":3,"o":{"\u0000":1}}"#,
    r#"{"id":4,"o":{"note":"\ud83d"}}"#,
    "\0\0\0\0\x01\x04x1\n",
];

async fn rig() -> Rig {
    let rig = Rig::with_payloads(BODIES).await;
    rig.publish(&[("X-Tag", "a\0b")], "{}").await;
    rig
}

pub async fn a_nul_leaves_every_json_column_of_postgres_queryable(store: &Store) {
    let rig = rig().await;
    let config = store.worker_config(&rig, json!({}));
    let config = config.merge(json!({"custody": {"enabled": true}}));
    config.drain().await.expect_code(0);
    let ids = "concat(payload_json->>'id', headers_json->>'id', metadata_json::jsonb->>'id')";
    assert_eq!(store.select(ids).await, ["1", "", "", "", "", ""]);
    assert_bodies_come_back(&config, &BODIES).await;
}

pub async fn a_nul_leaves_a_json_field_queryable(store: &Store) {
    let rig = Rig::with_payloads(&BODIES[..4]).await;
    let fields = json!({"fields": [field("id", "integer"), field("o", "json")]});
    let config = store.worker_config(&rig, fields);
    config.drain().await.expect_code(0);
    assert_eq!(
        store.select("id, o->>'id', o->>'payload'").await,
        [
            "1|1|NULL",
            r#"2|NULL|{"note":"a\u0000b"}"#,
            r#"3|NULL|{"\u0000":1}"#,
            r#"4|NULL|{"note":"\ud83d"}"#,
        ]
    );
}

pub async fn a_nul_leaves_an_ingested_table_queryable(store: &Store) {
    let (rig, server) = (rig().await, store.server());
    let padded = ["\n\n4155551234", " {\"id\": 8}\n"];
    publish(&rig, &padded).await;
    let (destination, table) = (server.uri("postgres"), store.table());
    let ingest = nats_sink(["ingest", "--source-uri", &rig.server.url()])
        .args(["--source-table=ORDERS", "--dest-uri", &destination])
        .args(["--dest-table", &format!("public.{table}")]);
    ingest.exits_with(0).await;
    let sequence = "coalesce((nats->>'stream_sequence')::bigint, 6)";
    store
        .execute("ALTER TABLE @ ADD stream_sequence bigint")
        .await;
    store
        .commit(&format!("UPDATE @ SET stream_sequence = {sequence}"))
        .await;
    assert_eq!(store.select("data->>'id'").await[..2], ["1", "NULL"]);
    let texts = store.select("data #>> '{}'").await;
    assert_eq!(
        (&texts[..4], &*texts[6]),
        (&BODIES.map(String::from)[..4], padded[0])
    );
    assert_eq!(store.select("data").await[7], padded[1]);
}

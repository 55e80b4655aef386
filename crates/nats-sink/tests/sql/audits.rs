//! What `verify`, `doctor` and `replay` say of a table.

use serde_json::{Value, json};

use super::store::Store;
use crate::custody::{SIGNED, STREAM_TOO, drain, verify, with_ledger};
use crate::support::{Rig, STREAM, SUBJECTS, assert_says, field};

pub async fn verify_finds_a_lost_row_where_messages_share_keys(store: &Store) {
    let rig = Rig::start().await;
    for id in ["a", "b", "a", "c", "b"] {
        let payload = json!({"id": id, "day": "2026-01-02"}).to_string();
        rig.js.publish("orders.new", payload).await;
    }
    let fields = [field("id", "text"), field("day", "date")];
    let by_field = json!({"strategy": "payload_field", "payload_field": "id"});
    let tables = [
        json!({"fields": fields, "upsert_key": ["id", "day"]}),
        json!({"mode": "upsert", "idempotency": by_field}),
    ];
    for (index, settings) in tables.into_iter().enumerate() {
        let own = json!({"nats": {"consumer": format!("c{index}")}});
        let config = with_ledger(store.worker_config(&rig, settings)).merge(own);
        drain(&config).await;
        let audit = async || verify(&config, &STREAM_TOO).await;
        audit().await.finds(&[]).counts("shared", 2);
        store
            .commit("DELETE FROM @ WHERE stream_sequence = 3")
            .await;
        audit().await.finds(&["missing 1", "missing 3"]);
        store.commit("DELETE FROM @").await;
        for (options, kind) in [(&STREAM_TOO[..], "missing"), (&SIGNED, "removed")] {
            let all = [1, 2, 3, 4, 5].map(|sequence| format!("{kind} {sequence}"));
            verify(&config, options)
                .await
                .finds(&all.each_ref().map(String::as_str));
        }
        store.execute("DROP TABLE @").await;
    }
}

pub async fn doctor_finds_sequences_that_collide_with_a_re_created_streams(store: &Store) {
    assert_doctor_finds_collisions(store, json!({})).await;
}

pub async fn assert_doctor_finds_collisions(store: &Store, settings: Value) {
    let rig = Rig::start().await;
    let config = store.worker_config(&rig, settings);
    rig.js.publish_numbered("orders.new", 3).await;
    drain(&config).await;
    let newcomer = config.as_consumer("other");
    for healthy in [&config, &newcomer] {
        assert_says(&healthy.run("doctor", 0).await.stdout, &[": ready\n"]);
    }
    let settings = json!({"subjects": [SUBJECTS]});
    rig.js.recreate_stream(STREAM, settings).await;
    // First the table is ahead of the stream, and then behind it.
    for _ in 0..2 {
        assert_says(&config.run("doctor", 1).await.stdout, &["re-created"]);
        rig.js.publish_numbered("orders.new", 5).await;
    }
}

//! `verify` on each database.

use serde_json::json;

use super::store::Store;
use crate::custody::evidence::{assert_evidence, rig_with_a_dated_message};
use crate::custody::{
    EVERYTHING, STREAM_TOO, TYPED_PAYLOAD, drain, drain_with_nats_sinks, publish_every_kind,
    typed_fields, verify, with_ledger,
};
use crate::support::{Rig, field};

pub async fn verify_finds_an_altered_and_a_deleted_row(store: &Store) {
    let rig = Rig::start().await;
    let count = publish_every_kind(&rig).await + 1;
    // Fields would reject the payloads that are not JSON.
    let config = with_ledger(store.worker_config(&rig, json!({})));
    drain(&config).await;
    rig.js.publish("orders.new", TYPED_PAYLOAD).await;
    let mut config = config.merge(json!({"sink": typed_fields()}));
    drain(&config).await;
    let verdict = verify(&config, &EVERYTHING).await;
    verdict
        .finds(&[])
        .counts("verified", count)
        .counts("signed", count)
        .counts("matched", count);
    store
        .commit("UPDATE @ SET payload_json = '2' WHERE stream_sequence = 1")
        .await;
    store
        .commit("DELETE FROM @ WHERE stream_sequence = 2")
        .await;
    store
        .commit("UPDATE @ SET price = 9 WHERE stream_sequence = 8")
        .await;
    let newer = json!({"name": "newer", "from": "$.id", "type": "integer"});
    config.json["sink"]["fields"]
        .as_array_mut()
        .unwrap()
        .push(newer);
    verify(&config, &EVERYTHING)
        .await
        .finds(&["altered 1", "altered 8", "missing 2", "removed 2"]);
}

pub async fn rows_that_nats_sinks_wrote_are_verified(store: &Store) {
    let rig = Rig::start().await;
    let count = publish_every_kind(&rig).await;
    let config = store.worker_config(&rig, json!({}));
    let config = config.merge(json!({"custody": {"enabled": true}}));
    drain_with_nats_sinks(&rig, &config, count).await;
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict
        .finds(&[])
        .counts("verified", count)
        .counts("matched", count);
}

pub async fn a_row_keeps_all_the_evidence(store: &Store) {
    let rig = rig_with_a_dated_message().await;
    let tables = [
        (
            json!({"fields": [field("id", "integer")], "upsert_key": ["id"]}),
            "mode upsert, key upsert_key, duplicates overwrite",
        ),
        (
            json!({"mode": "insert_ignore", "idempotency": {"strategy": "message_id"}}),
            "mode insert_ignore, key message_id, duplicates skip_existing",
        ),
        (
            json!({"mode": "insert"}),
            "mode insert, key stream_sequence, duplicates fail",
        ),
    ];
    for (index, (settings, rules)) in tables.into_iter().enumerate() {
        let sections =
            json!({"custody": {"enabled": true}, "nats": {"consumer": format!("c{index}")}});
        assert_evidence(&store.worker_config(&rig, settings).merge(sections), rules).await;
        store.execute("DROP TABLE @").await;
    }
}

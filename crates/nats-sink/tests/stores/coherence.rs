use nats_sink_model::sink::{Outcome, WriteError};
use serde_json::json;

use super::peer::compare;
use super::*;

const V1: &str = "v1";
const V0: &str = "UNIMPLEMENTED";

mod on_version_1 {
    nats_sink_model::sink_suite!(super::Store::coherence(super::V1).await);
}

mod on_version_0 {
    nats_sink_model::sink_suite!(super::Store::coherence(super::V0).await);
}

#[tokio::test]
async fn version_1_carries_the_messages_of_the_python_client() {
    let store = Store::coherence(V1).await;
    for settings in [
        json!({"key_prefix": "p.1", "cache_name": "mine"}),
        json!({"key_strategy": "message_id", "duplicate_policy": "replace", "storage": "map"}),
    ] {
        let (theirs, ours) = compare(&store, settings).await;
        for op in ["init", "ensure"] {
            assert_eq!(ours.of(op), theirs.of(op)[..1]);
        }
    }
}

#[tokio::test]
async fn version_0_carries_the_messages_of_the_python_client() {
    let store = Store::coherence(V0).await;
    for settings in [
        json!({"key_strategy": "payload_sha256", "duplicate_policy": "fail_existing", "scope": "s"}),
        json!({"key_strategy": "stream_sequence", "duplicate_policy": "replace"}),
    ] {
        compare(&store, settings).await;
    }
}

#[tokio::test]
async fn ttl_seconds_are_seconds_under_every_policy_and_protocol() {
    for handshake in [V1, "INTERNAL"] {
        let store = Store::coherence(handshake).await;
        for policy in ["skip_existing", "replace", "fail_existing"] {
            let sink = store.sink(json!({"ttl_seconds": 86_400, "duplicate_policy": policy}));
            assert_eq!(fate(&*sink, message(1, "1")).await, "stored");
            let documents = store.reset().await.documents;
            let expiry: Vec<_> = documents
                .values()
                .map(|entry| &entry["expiry_ms"])
                .collect();
            assert_eq!(expiry, [86_400_000], "{handshake} {policy}");
        }
        each_policy_acts_on_a_second_message_with_the_same_id(&store).await;
    }
}

#[tokio::test]
async fn the_scope_is_sent_and_a_payload_keeps_its_keys() {
    let store = Store::coherence(V1).await;
    let sink = store.sink(json!({"scope": "north"}));
    assert_eq!(
        fate(&*sink, message(1, r#"{"py/object":"x"}"#)).await,
        "stored"
    );
    let seen = store.look().await;
    assert_eq!(seen.of("init")[0]["request"]["scope"], "north");
    let document = seen.documents.values().next().unwrap();
    assert_eq!(document["payload"], json!({"py/object": "x"}));
}

#[tokio::test]
async fn no_error_of_the_proxy_rejects_a_message_and_each_heals() {
    let statuses = [
        ("UNAVAILABLE", "Unavailable"),
        ("INTERNAL", "IllegalStateException"),
        ("PERMISSION_DENIED", "no login"),
        ("UNAUTHENTICATED", "no login"),
        ("NOT_FOUND", "cache_name"),
        ("RESOURCE_EXHAUSTED", "max_value_bytes"),
    ];
    let in_the_stream = [("error", "IllegalStateException"), ("silence", "Internal")];
    for (handshake, more) in [(V1, &in_the_stream[..]), (V0, &[])] {
        let store = Store::coherence(handshake).await;
        let sink = store.sink(json!({}));
        for (sequence, (answer, why)) in (1..).zip(statuses.iter().chain(more)) {
            for (op, then) in [("put_if_absent", "stored"), ("get", "duplicate")] {
                store
                    .inject(json!({"op": op, "answer": answer, "times": 1}))
                    .await;
                let unexplained = ["INTERNAL", "RESOURCE_EXHAUSTED", "error", "silence"];
                let kind = if op != "get" && unexplained.contains(answer) {
                    "suspect"
                } else {
                    "waits"
                };
                assert_fate(&*sink, message(sequence, "1"), kind, why).await;
                assert_eq!(fate(&*sink, message(sequence, "1")).await, then);
            }
        }
        store.inject(json!({"answer": "hang"})).await;
        let hasty = store.sink(json!({"request_timeout_seconds": 0.2, "ready_timeout_seconds": 0}));
        let why = "request_timeout_seconds";
        assert_fate(&*hasty, message(99, "1"), "waits", why).await;
    }
}

#[tokio::test]
async fn a_refused_handshake_is_misconfigured_and_is_no_reason_to_fall_back() {
    let store = Store::coherence(V1).await;
    for answer in ["error", "PERMISSION_DENIED"] {
        store.inject(json!({"op": "init", "answer": answer})).await;
        let checked = store.sink(json!({})).check().await;
        assert!(
            matches!(checked, Err(WriteError::Misconfigured(_))),
            "{checked:?}"
        );
        assert_eq!(store.look().await.calls.len(), 1);
    }
}

#[tokio::test]
async fn the_first_connection_and_a_lost_one_are_each_awaited_for_their_own_time() {
    let store = Store::coherence(V1).await;
    let twice = json!({"op": "init", "answer": "UNAVAILABLE", "times": 2});
    for (first, later, fates) in [(60, 0, ["stored", "waits"]), (0, 60, ["waits", "stored"])] {
        let waits = json!({"ready_timeout_seconds": first, "session_disconnect_seconds": later});
        let sink = store.sink(waits);
        store.inject(twice.clone()).await;
        assert!(fate(&*sink, message(1, "1")).await.starts_with(fates[0]));

        store
            .inject(json!({"op": "get", "answer": "UNAVAILABLE"}))
            .await;
        assert!(sink.check().await.is_err());
        store.inject(twice.clone()).await;
        assert!(fate(&*sink, message(2, "1")).await.starts_with(fates[1]));
        store.reset().await;
    }
}

#[tokio::test]
async fn a_batch_waits_once_for_a_connection_and_not_once_for_each_record() {
    let store = Store::coherence(V1).await;
    store.inject(json!({"answer": "UNAVAILABLE"})).await;
    let sink = store.sink(json!({"ready_timeout_seconds": 0}));
    let batch: Vec<_> = (1..=20).map(|n| Arc::new(message(n, "1"))).collect();
    let outcomes = sink.write(&batch).await.unwrap();
    let waits = |it: &Outcome| matches!(it, Outcome::Retry(_) | Outcome::Untried);
    assert!(outcomes.iter().all(waits), "{outcomes:?}");
    assert_eq!(store.look().await.calls.len(), 1);
}

#[tokio::test]
async fn the_address_comes_only_from_the_config() {
    let store = Store::coherence(V1).await;
    let config = crate::support::Config::offline().with_sink(store.section(json!({})));
    let test = config.command("test-sink");
    let test = test.env("COHERENCE_SERVER_ADDRESS", "127.0.0.1:1");
    let log = test.exits_with(0).await.log();
    assert_eq!(store.look().await.of("get").len(), 1, "{log}");
}

#[tokio::test]
#[ignore = "needs a Coherence cluster, named in NATS_SINK_LIVE_COHERENCE"]
async fn live_coherence_stores_a_record_and_recognises_it() {
    write_twice_to_a_real_store("NATS_SINK_LIVE_COHERENCE", || ()).await;
}

#[tokio::test]
async fn long_numbers_reach_the_cache_with_their_digits() {
    let store = Store::coherence(V1).await;
    let record = message(1, &crate::digits::payload());
    assert_eq!(fate(&*store.sink(json!({})), record).await, "stored");
    crate::digits::assert_has_digits(&store.look().await.text);
}

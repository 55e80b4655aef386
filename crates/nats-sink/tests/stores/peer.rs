//! Runs nats-sinks, which uses Oracle's Python clients, and then us, against one recorder.

use nats_sink_model::record::Timestamp;
use serde_json::{Value, json};

use super::store::{CLIENTS, CONNECTOR, Seen, Store};
use crate::support::{Config, Rig, STREAM, peer, wait_until};

const MESSAGES: [(&str, &[u8]); 5] = [
    (
        "plain",
        br#"{"id": 1, "tags": ["a", null, true], "nested": {"empty": {}}}"#,
    ),
    (
        "numbers",
        b"[0, -2147483648, 2147483648, 9007199254740993, -9223372036854775808, 1.0, 0.1, -2.5e-7, \
          1e22, 9223372036854775807]",
    ),
    (
        "ünï \"😀\" \\ 12345678901234567890123",
        r#"{"é\"\\": "😀 \u0000 12345678901234567890123 \\"}"#.as_bytes(),
    ),
    ("text", b"not JSON"),
    ("bytes", b"\xff\x00"),
];

/// What differs between any two runs.
const VOLATILE: [&str; 8] = [
    "consumer",
    "reply",
    "received_at",
    "received_at_epoch_ns",
    "stored_at",
    "stored_at_epoch_ns",
    "event_age_at_receive_seconds",
    "event_age_at_store_seconds",
];

/// Asserts that the puts are the same, and that we recognise what nats-sinks has stored. Returns
/// what each sent.
pub async fn compare(store: &Store, settings: Value) -> (Seen, Seen) {
    let rig = Rig::start().await;
    // Oracle's Python SDK for NoSQL cuts an integer down to 64 bits.
    let integers: &[u8] = if store.section(json!({}))["type"] == "coherence" {
        b"[9223372036854775808, -123456789012345678901234567890]"
    } else {
        b"[120, 121, -119, -120]"
    };
    for (id, body) in MESSAGES.into_iter().chain([("integers", integers)]) {
        let headers = [("Nats-Msg-Id", id), ("X-Trace", "7")];
        rig.publish(&headers, body).await;
    }
    let config = |consumer: &str| {
        rig.config_with(json!({"nats": {"consumer": consumer}}))
            .with_sink(store.section(settings.clone()))
    };

    let theirs = config("theirs");
    let mut peer = peer("run", &theirs).env("PYTHONPATH", &*CLIENTS).spawn();
    wait_until("nats-sinks to acknowledge everything", async || {
        assert!(peer.is_running());
        let info = rig.js.consumer_info(STREAM, "theirs").await;
        info.is_some_and(|info| info.num_pending == 0 && info.num_ack_pending == 0)
    })
    .await;
    peer.kill();
    let theirs = store.look().await;
    assert_eq!(theirs.documents.len(), MESSAGES.len() + 1);

    drain(&config("again").merge(json!({"sink": {"duplicate_policy": "skip_existing"}}))).await;
    assert_eq!(store.reset().await.documents, theirs.documents);

    drain(&config("ours")).await;
    let ours = store.reset().await;
    for (ours, theirs) in puts(&ours).into_iter().zip(puts(&theirs)) {
        assert_same("put", &ours, &theirs);
    }
    (theirs, ours)
}

async fn drain(config: &Config) {
    let run = config.command("run").arg("--until-drained");
    run.env("PATH", &*CONNECTOR).exits_with(0).await;
}

fn puts(seen: &Seen) -> Vec<Value> {
    let puts = [seen.of("put"), seen.of("put_if_absent")].concat();
    let mut puts: Vec<_> = puts.into_iter().cloned().collect();
    assert_eq!(puts.len(), MESSAGES.len() + 1);
    puts.sort_by_key(|put| put["key"].to_string());
    for put in &mut puts {
        // NoSQL's "return the row", which one SDK leaves out when it is false.
        let request = put["request"].as_object_mut().unwrap();
        request.retain(|name, value| name != "rr" || *value != false);
    }
    puts
}

fn assert_same(name: &str, ours: &Value, theirs: &Value) {
    if let (Value::Object(ours), Value::Object(theirs)) = (ours, theirs) {
        assert_eq!(
            Vec::from_iter(ours.keys()),
            Vec::from_iter(theirs.keys()),
            "{name}"
        );
        return ours
            .iter()
            .for_each(|(name, ours)| assert_same(name, ours, &theirs[name]));
    }
    let (our_time, their_time) = (nanoseconds(ours), nanoseconds(theirs));
    if VOLATILE.contains(&name) {
        let kind = |value: &Value| {
            (
                value.is_string(),
                value.is_f64(),
                nanoseconds(value).is_some(),
            )
        };
        assert_eq!(kind(ours), kind(theirs), "{name}");
    } else if name.ends_with("_epoch_ns") || name == "timestamp" {
        // nats-sinks rounds the stream's time through a float.
        assert!(
            our_time.unwrap().abs_diff(their_time.unwrap()) <= 1000,
            "{name}"
        );
    } else {
        assert_eq!(ours, theirs, "{name}");
    }
}

/// From a number, a date, or the NoSQL recorder's text for a long.
fn nanoseconds(value: &Value) -> Option<i128> {
    let Some(text) = value.as_str() else {
        return value.as_i64().map(i128::from);
    };
    match text.strip_prefix("LONG ") {
        Some(digits) => digits.parse().ok(),
        None => Timestamp::parse(text).map(Timestamp::epoch_nanos),
    }
}

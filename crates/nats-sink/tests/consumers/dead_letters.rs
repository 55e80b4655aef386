use std::io::Read;

use async_nats::jetstream::message::StreamMessage;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::strict;
use crate::support::{CONSUMER, DLQ_STREAM, DLQ_SUBJECT, KEY, Rig, STREAM, assert_says};

fn body(letter: &StreamMessage) -> Value {
    serde_json::from_slice(&letter.payload).unwrap()
}

fn header<'a>(letter: &'a StreamMessage, name: &str) -> &'a str {
    letter.headers.get(name).unwrap().as_str()
}

fn decoded(field: &Value) -> Vec<u8> {
    BASE64.decode(field.as_str().unwrap()).unwrap()
}

/// A bad message between two good ones.
async fn rig_with(bad: impl Into<bytes::Bytes>) -> Rig {
    let rig = Rig::with_payloads(["{}"]).await;
    rig.js.publish("orders.bad", bad).await;
    rig.js.publish("orders.new", "{}").await;
    rig
}

#[tokio::test]
async fn a_letter_holds_the_message_but_does_not_obey_its_headers() {
    let rig = Rig::start().await;
    let headers = [
        ("Nats-Msg-Id", "theirs"),
        ("Nats-Expected-Stream", STREAM),
        ("X-Tag", "a"),
        ("X-Tag", "b"),
    ];
    rig.js
        .publish_with_headers("orders.bad", &headers, "not JSON")
        .await;
    strict(rig.config()).drain().await.expect_code(0);
    let letter = &rig.dead_letters().await[0];
    assert_eq!(header(letter, "Nats-Sinks-Original-Subject"), "orders.bad");
    assert_eq!(header(letter, "Nats-Sinks-Refused-By"), "sink");
    assert_eq!(header(letter, "Nats-Sinks-Payload-Sealed"), "false");
    let body = body(letter);
    assert_eq!(decoded(&body["payload_base64"]), b"not JSON");
    assert_eq!(body["error_type"], "SerializationError");
    assert_eq!(body["message_id"], "theirs");
    assert_eq!(body["repeated_headers"], json!({"X-Tag": ["a", "b"]}));
}

#[tokio::test]
async fn a_message_that_is_rejected_again_has_one_letter_with_only_the_parts_asked_for() {
    let rig = rig_with("not JSON").await;
    let bare = json!({"include_payload": false, "include_headers": false, "include_error": false});
    for _ in 0..2 {
        let config = strict(rig.config()).merge(json!({"dead_letter": bare}));
        config.drain().await.expect_code(0);
        rig.delete_consumer().await;
    }
    let letters = rig.dead_letters().await;
    assert_eq!(letters.len(), 1);
    let body = body(&letters[0]);
    assert_eq!(body["stream_sequence"], 2);
    for key in ["payload_base64", "headers", "error", "error_type"] {
        assert_eq!(body.get(key), None);
    }
}

#[tokio::test]
async fn a_letter_that_is_too_large_for_the_server_or_the_stream_is_compressed() {
    for (size_bytes, max_msg_size) in [(900_000, -1), (5000, 4000)] {
        let payload = vec![b'x'; size_bytes];
        let rig = rig_with(payload.clone()).await;
        let limits = json!({"subjects": [DLQ_SUBJECT], "max_msg_size": max_msg_size});
        rig.js.update_stream(DLQ_STREAM, limits).await;
        strict(rig.config()).drain().await.expect_code(0);
        let gzipped = decoded(&body(&rig.dead_letters().await[0])["payload_gzip_base64"]);
        let mut unpacked = Vec::new();
        let unpacking = GzDecoder::new(&gzipped[..]).read_to_end(&mut unpacked);
        assert!(unpacking.is_ok() && unpacked == payload);
    }
}

#[tokio::test]
async fn a_letter_that_cannot_be_made_to_fit_leaves_only_its_message_unacknowledged() {
    let mut noise = vec![0; 900_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let rig = rig_with(noise).await;
    let config = strict(rig.config());
    let log = config.drain().await.expect_code(1).log();
    let words = ["sequence 2 stays unacknowledged", "even compressed"];
    assert_says(&log, &words);
    assert_eq!(config.stored_sequences(), [1, 3]);
    assert_eq!(rig.consumer().await.unwrap().num_ack_pending, 1);
    assert!(rig.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_dead_letter_stream_that_is_missing_or_full_is_named_and_waited_for() {
    let full = json!({"subjects": [DLQ_SUBJECT], "max_msgs": 1, "discard": "new"});
    for (faulty, warning, cause) in [
        (
            json!({"subjects": ["elsewhere"]}),
            "No stream holds dead_letter.subject",
            "no stream holds that subject",
        ),
        (full, r#""DEAD" is full"#, "maximum messages exceeded"),
    ] {
        let rig = rig_with("not JSON").await;
        rig.js.publish(DLQ_SUBJECT, "{}").await;
        rig.js.update_stream(DLQ_STREAM, faulty).await;
        let config =
            strict(rig.config()).merge(json!({"consumer_management": {"ack_wait_seconds": 1}}));
        let mut worker = config.worker();
        worker.wait_for_log(warning).await;
        let line = worker.wait_for_log("sequence 2 stays unacknowledged").await;
        assert_says(&line, &[cause]);
        assert!(rig.ack_floor().await < 2);

        let settings = json!({"subjects": [DLQ_SUBJECT]});
        rig.js.update_stream(DLQ_STREAM, settings).await;
        rig.wait_until_settled().await;
        assert_eq!(worker.terminate().await, Some(0));
        assert_eq!(config.stored_sequences(), [1, 3]);
        assert_eq!(rig.dead_letters().await.len(), 2);
        assert!(config.snapshot()["counters"]["dlq_publish_errors_total"].as_u64() >= Some(1));
    }
}

#[tokio::test]
async fn a_letter_within_our_own_filter_comes_back_once_and_does_not_breed() {
    for (retention, is_acknowledged) in [("limits", true), ("workqueue", false)] {
        let rig = Rig::start().await;
        let stream = json!({"subjects": ["jobs.>"], "retention": retention});
        rig.js.create_stream_with("JOBS", stream).await;
        rig.js.publish("jobs.new", "{}").await;
        let config = rig.config_with(json!({
            "nats": {"stream": "JOBS", "subject": "jobs.>"},
            "dead_letter": {"enabled": true, "subject": "jobs.dead"},
            "size_policy": {"enabled": true, "max_payload_bytes": 1},
        }));
        let mut worker = config.worker();
        worker
            .wait_for_log("within the consumer's own filter")
            .await;
        let outcome = if is_acknowledged {
            "sequence 2 was dead-lettered"
        } else {
            "an ACK might delete it"
        };
        worker.wait_for_log(outcome).await;
        assert_eq!(worker.terminate().await, Some(0));
        let last = rig.js.messages("JOBS").await.pop().unwrap();
        assert_eq!((last.sequence, last.subject.as_str()), (2, "jobs.dead"));
        let info = rig.js.consumer_info("JOBS", CONSUMER).await.unwrap();
        assert_eq!(info.num_ack_pending == 0, is_acknowledged);
    }
}

#[tokio::test]
async fn a_subject_that_is_to_be_encrypted_is_never_dead_lettered_in_clear() {
    const SECRET: &str = "the plans";
    for (stage, refusing) in [
        ("mission_metadata", json!({"enabled": true})),
        (
            "size_policy",
            json!({"enabled": true, "max_payload_bytes": 1}),
        ),
        ("sink", json!({"filename_strategy": "message_id"})),
    ] {
        let rig = Rig::start().await;
        let headers = [("Nats-Sinks-Mission-Metadata", "not JSON")];
        for subject in ["orders.secret", "orders.open"] {
            rig.js.publish_with_headers(subject, &headers, SECRET).await;
        }
        let rules = json!([{"subject": "orders.secret", "key_b64": KEY}]);
        let config = rig.config_with(json!({"encryption": {"rules": rules}, stage: refusing}));
        let config = config.with_dead_letters();
        let log = config.drain().await.expect_code(0).log();
        assert!(!log.contains(SECRET));
        let letters = rig.dead_letters().await;
        assert_eq!(letters.len(), 2);
        for letter in &letters {
            let is_secret = body(letter)["subject"] == "orders.secret";
            let payload = String::from_utf8(decoded(&body(letter)["payload_base64"])).unwrap();
            assert_eq!(payload.contains(SECRET), !is_secret, "{stage}");
            assert_eq!(payload.contains("ciphertext"), is_secret, "{stage}");
            assert_eq!(header(letter, "Nats-Sinks-Refused-By"), stage);
            let sealed = header(letter, "Nats-Sinks-Payload-Sealed");
            assert_eq!(sealed, is_secret.to_string());
        }
    }
}

#[tokio::test]
async fn a_message_that_cannot_be_encrypted_is_neither_dead_lettered_nor_acknowledged() {
    let rig = rig_with(vec![b'x'; 70_000]).await;
    let config = rig.config_with(json!({"encryption": {
        "enabled": true, "algorithm": "aes-256-ccm", "nonce_size_bytes": 13,
        "key_b64": KEY,
    }}));
    let config = config.with_dead_letters();
    let log = config.drain().await.expect_code(1).log();
    assert_says(&log, &["sequence 2 stays", "cannot be encrypted"]);
    assert_eq!(config.stored_sequences(), [1, 3]);
    assert!(rig.dead_letters().await.is_empty());
}

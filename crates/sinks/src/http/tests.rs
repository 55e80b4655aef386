use std::sync::Arc;
use std::time::{Duration, Instant};

use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::Sink;
use nats_sink_net::recorder::{Recorded, Recorder, Reply};

use crate::test_receiver::{Receiver, fates, numbered, open};

fn settings(server: &Recorder, more: &str) -> String {
    let url = server.url("/secret-hook");
    format!(r#""url": "{url}", "request_timeout_seconds": 60 {more}"#)
}

fn sink(server: &Recorder, more: &str) -> Box<dyn Sink> {
    open("http", &settings(server, more)).unwrap()
}

fn answering(statuses: &[u16]) -> Recorder {
    Recorder::scripted(statuses.iter().map(|status| Reply::status(*status)))
}

fn keys(server: &Recorder) -> Vec<String> {
    let key = |request: &Recorded| request.header("idempotency-key").unwrap().to_owned();
    server.requests().iter().map(key).collect()
}

fn receiver(more: &str) -> Receiver {
    Receiver::start(
        "http",
        |server| settings(server, &format!(r#", "reject_statuses": [422] {more}"#)),
        |request| {
            let envelope = Json::parse(&request.body).unwrap();
            let payload = envelope.get("payload").filter(|p| p.get("n").is_some());
            let payload = payload.ok_or(Reply::status(422))?;
            Ok((vec![payload.clone()], Reply::status(204)))
        },
    )
}

mod in_order {
    nats_sink_model::sink_suite!(super::receiver(""));
}

mod concurrent {
    nats_sink_model::sink_suite!(super::receiver(r#", "max_concurrent_requests": 8"#));
}

#[tokio::test]
async fn only_a_status_that_blames_the_message_makes_a_dead_letter() {
    let unusual =
        r#", "reject_statuses": [404], "success_statuses": [409], "retry_statuses": [400]"#;
    let endpoints = [
        203, 301, 307, 401, 402, 403, 404, 405, 409, 410, 414, 421, 426, 429, 501, 503, 507,
    ];
    for (more, fate, statuses) in [
        ("", "S", &[200, 201, 202, 204][..]),
        ("", "L", &[413]),
        ("", "?", &[400, 406, 411, 412, 415, 422, 428, 431, 451, 500]),
        (r#", "retry_statuses": [415, 500]"#, "W", &[415, 500]),
        ("", "W", &endpoints),
        (unusual, "S", &[409]),
        (unusual, "L", &[404, 500]),
        (unusual, "W", &[200, 400]),
    ] {
        for status in statuses {
            let server = Recorder::scripted([Reply::status(*status).header("location", "/next")]);
            assert_eq!(
                fates(&*sink(&server, more), &numbered(1)).await,
                fate,
                "{status}"
            );
            assert_eq!(server.requests().len(), 1);
        }
    }
}

#[tokio::test]
async fn an_answer_that_says_when_to_come_back_makes_no_suspect() {
    for status in [400, 500] {
        let server = Recorder::scripted([Reply::status(status).header("retry-after", "0")]);
        assert_eq!(fates(&*sink(&server, ""), &numbered(1)).await, "W");
    }
}

#[test]
fn a_redirect_cannot_be_declared_a_success() {
    let settings = settings(&answering(&[200]), r#", "success_statuses": [200, 302]"#);
    let refusal = open("http", &settings).err().unwrap();
    assert!(refusal.as_str().starts_with("success_statuses must not"));
}

#[tokio::test]
async fn requests_go_in_order_on_one_connection_and_none_overtakes_a_failure() {
    let server = answering(&[200, 413, 200, 503, 200]);
    assert_eq!(fates(&*sink(&server, ""), &numbered(6)).await, "SLSWWW");
    let expected =
        [1, 2, 3, 4].map(|n| format!("stream-sequence:EVENTS:{n}:176722560000{n}000000"));
    assert_eq!(keys(&server), expected);
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn concurrent_requests_use_as_many_connections_as_allowed() {
    let server = answering(&[200]);
    let sink = sink(&server, r#", "max_concurrent_requests": 4"#);
    assert_eq!(fates(&*sink, &numbered(40)).await, "S".repeat(40));
    assert_eq!(server.connections(), 4);
}

#[tokio::test]
async fn a_retry_repeats_the_same_request_after_retry_after() {
    let busy = Reply::status(429).header("retry-after", "1");
    let server = Recorder::scripted([busy, Reply::status(200)]);
    let sink = sink(&server, r#", "retry": {"max_retries": 1, "backoff_ms": 0}"#);
    let started = Instant::now();
    assert_eq!(fates(&*sink, &numbered(1)).await, "S");
    assert!(started.elapsed() >= Duration::from_secs(1));
    let seen = server.requests();
    assert_eq!(seen[0].body, seen[1].body);
}

#[tokio::test]
async fn a_long_retry_after_keeps_later_writes_from_the_endpoint() {
    let server = Recorder::scripted([Reply::status(503).header("retry-after", "99999999999")]);
    let sink = sink(&server, "");
    assert_eq!(fates(&*sink, &numbered(2)).await, "WW");
    let error = format!("{:?}", sink.write(&numbered(2)).await);
    assert!(error.contains("Retry-After asks"), "{error}");
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn a_success_with_a_long_body_is_not_sent_again() {
    let server = Recorder::scripted([Reply::status(200).body("too long")]);
    let sink = sink(
        &server,
        r#", "max_response_bytes": 2, "retry": {"max_retries": 3}"#,
    );
    assert_eq!(fates(&*sink, &numbered(2)).await, "SS");
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test]
async fn a_key_that_no_header_can_carry_is_sent_as_its_digest() {
    let with_id = |id| {
        let mut record = Record::sample(1, "a", "{}");
        record.headers = [("Nats-Msg-Id", id)].into_iter().collect();
        Arc::new(record)
    };
    let server = answering(&[200]);
    let sink = sink(&server, r#", "idempotency": {"strategy": "message_id"}"#);
    assert_eq!(
        fates(&*sink, &["é", "東", "a\u{1}"].map(with_id)).await,
        "SSS"
    );
    let seen = server.requests();
    assert_eq!(
        seen[0].headers["idempotency-key"].as_bytes(),
        b"message-id:\xe9"
    );
    let digests = [1, 2].map(|n| seen[n].header("idempotency-key").unwrap());
    assert!(
        digests
            .iter()
            .all(|key| key.starts_with("sha256:") && key.len() == 71)
    );
    assert_ne!(digests[0], digests[1]);
}

#[tokio::test]
async fn a_message_without_its_payload_has_no_payload_key() {
    let mut record = Record::sample(1, "a", "");
    record.headers = [("Nats-Msg-Size", "5")].into_iter().collect();
    let server = answering(&[200]);
    let sink = sink(
        &server,
        r#", "idempotency": {"strategy": "payload_sha256"}"#,
    );
    assert_eq!(fates(&*sink, &[Arc::new(record)]).await, "L");
}

#[tokio::test]
async fn a_check_connects_but_sends_nothing_and_errors_hide_the_path() {
    let server = Recorder::scripted([Reply::hang_up()]);
    let sink = sink(&server, "");
    assert_eq!(sink.check().await, Ok(()));
    let error = format!("{:?}", sink.write(&numbered(1)).await);
    assert!(
        error.contains("127.0.0.1") && !error.contains("secret"),
        "{error}"
    );
    assert_eq!((server.connections(), server.requests().len()), (2, 1));
}

#[test]
fn a_missing_secret_is_named_when_the_sink_opens() {
    let more = r#", "headers_env": {"Authorization": "NOT_SET_BY_ANY_TEST"}"#;
    let refusal = open("http", &settings(&answering(&[200]), more))
        .err()
        .unwrap();
    assert!(refusal.as_str().contains("headers_env.Authorization"));
}

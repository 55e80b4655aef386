//! What MinIO cannot be made to do. The end-to-end tests run the sink against MinIO itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use nats_sink_model::record::{Payload, Record};
use nats_sink_model::sink::Sink;
use nats_sink_net::bucket::PART_BYTES;
use nats_sink_net::recorder::{Recorded, Recorder, Reply};

use crate::test_receiver::{SECRET_VARIABLE, fates, numbered, open};

const KEY: &str = "/events/idempotency-key/stream-sequence_EVENTS_1.json";

/// A store that answers as `quirk` says, and otherwise as S3 does.
struct Store {
    server: Recorder,
    objects: Arc<Mutex<BTreeMap<String, Recorded>>>,
}

impl Store {
    fn start(mut quirk: impl FnMut(&mut Recorded) -> Option<Reply> + Send + 'static) -> Self {
        let objects = Arc::<Mutex<BTreeMap<String, Recorded>>>::default();
        let shared = Arc::clone(&objects);
        let server = Recorder::start(move |request| {
            let (mut request, mut objects) = (request.clone(), shared.lock().unwrap());
            if let Some(reply) = quirk(&mut request) {
                return reply;
            }
            match (request.method.as_str(), objects.get(&request.target)) {
                ("PUT", Some(_)) if request.header("if-none-match").is_some() => Reply::status(412),
                ("PUT", _) => {
                    objects.insert(request.target.clone(), request);
                    Reply::status(200).header("etag", "1")
                }
                ("DELETE", _) => {
                    objects.remove(&request.target);
                    Reply::status(204)
                }
                (_, Some(put)) => Reply::status(200).body(put.body.clone()),
                (_, None) => refusal(404, "NoSuchKey"),
            }
        });
        Self { server, objects }
    }

    fn settings(&self, more: &str) -> String {
        format!(
            r#""bucket": "events", "endpoint_url": "{}", "request_timeout_seconds": 60,
            "credential_mode": "environment", "aws_access_key_id_env": "{SECRET_VARIABLE}",
            "aws_secret_access_key_env": "{SECRET_VARIABLE}" {more}"#,
            self.server.url("")
        )
    }

    fn sink(&self, more: &str) -> Box<dyn Sink> {
        open("s3", &self.settings(more)).unwrap()
    }

    fn keys(&self) -> Vec<String> {
        self.objects.lock().unwrap().keys().cloned().collect()
    }
}

fn refusal(status: u16, code: &str) -> Reply {
    Reply::status(status).body(format!("<Error><Code>{code}</Code></Error>"))
}

fn changed(record: &Record, change: impl FnOnce(&mut Record)) -> [Arc<Record>; 1] {
    let mut record = record.clone();
    change(&mut record);
    [Arc::new(record)]
}

#[tokio::test]
async fn after_a_conflict_the_object_is_put_again() {
    let mut once = Some(refusal(409, "ConditionalRequestConflict"));
    let store = Store::start(move |request| once.take_if(|_| request.target == KEY));
    assert_eq!(fates(&*store.sink(""), &numbered(1)).await, "S");
    assert_eq!(store.keys(), [KEY]);
}

#[tokio::test]
async fn only_the_retries_that_are_asked_for_are_made() {
    let store = Store::start(|r| (r.target == KEY).then(|| refusal(503, "SlowDown")));
    for (more, requests) in [("", 1), (r#", "max_retries": 2, "retry_backoff_ms": 0"#, 3)] {
        assert_eq!(fates(&*store.sink(more), &numbered(1)).await, "W");
        let puts = store.server.take().into_iter().filter(|r| r.target == KEY);
        assert_eq!(puts.count(), requests);
    }
}

#[tokio::test]
async fn a_refused_login_or_a_missing_bucket_blames_no_message() {
    for (status, code) in [(400, "ExpiredToken"), (404, "NoSuchBucket"), (301, "Moved")] {
        let store = Store::start(move |_| Some(refusal(status, code)));
        assert_eq!(fates(&*store.sink(""), &numbered(3)).await, "WWW");
        let error = store.sink("").check().await.unwrap_err();
        assert!(error.to_string().contains(code));
    }
}

#[tokio::test]
async fn an_account_that_cannot_read_keeps_one_more_copy_and_loses_nothing() {
    let store = Store::start(|r| (r.method != "PUT").then(|| refusal(403, "AccessDenied")));
    let (sink, first) = (store.sink(""), numbered(1));
    let newcomer = changed(&first[0], |record| record.origin.timestamp_ns += 1_000_000);
    assert_eq!(sink.check().await, Ok(()));
    for (batch, fate, objects) in [
        (&first[..], "S", 1),
        (&newcomer, "S", 2),
        (&newcomer, "D", 2),
        (&first, "S", 3),
        (&first, "D", 3),
    ] {
        assert_eq!(fates(&*sink, batch).await, fate);
        // It may not remove its probe.
        assert_eq!(store.keys().len(), objects + 1);
    }
}

#[tokio::test]
async fn a_store_that_ignores_the_condition_is_given_no_record() {
    let sound = Store::start(|_| None);
    let careless = Store::start(|request| request.headers.remove("if-none-match").and(None));
    assert_eq!(sound.sink("").test().await, Ok(()));
    let error = careless.sink("").test().await.unwrap_err();
    assert!(error.to_string().contains("ignores If-None-Match"));
    assert!(careless.sink("").check().await.is_err());
    assert_eq!(fates(&*careless.sink(""), &numbered(2)).await, "WW");
    let replacing = careless.sink(r#", "duplicate_policy": "replace""#);
    assert_eq!(replacing.test().await, Ok(()));
    assert!(sound.keys().is_empty() && careless.keys().is_empty());
}

#[tokio::test]
async fn a_store_whose_uploads_in_parts_overwrite_is_sent_whole_objects() {
    let store = Store::start(|request| {
        let body = match (request.method.as_str(), request.target.split_once('?')?.1) {
            ("POST", "uploads=") => "<R><UploadId>u</UploadId></R>",
            ("POST", _) => {
                "<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>"
            }
            _ => "",
        };
        Some(Reply::status(200).header("etag", "1").body(body))
    });
    let sink = store.sink(r#", "max_object_bytes": 33554432, "object_format": "payload""#);
    let large = Record::sample(1, "a", format!("\"{}\"", "x".repeat(PART_BYTES)));
    assert_eq!(fates(&*sink, &[Arc::new(large)]).await, "S");
    let objects = store.objects.lock().unwrap();
    assert_eq!(objects[KEY].header("if-none-match"), Some("*"));
}

#[tokio::test]
async fn a_store_that_fails_on_an_upload_in_parts_is_sent_whole_objects() {
    let store = Store::start(|r| (r.method == "POST").then(|| Reply::status(500)));
    let sink = store.sink(r#", "max_object_bytes": 33554432, "object_format": "payload""#);
    let large = Record::sample(1, "a", format!("\"{}\"", "x".repeat(PART_BYTES)));
    assert_eq!(fates(&*sink, &[Arc::new(large)]).await, "S");
    assert_eq!(store.keys(), [KEY]);
}

#[tokio::test]
async fn a_redelivery_adds_the_sidecar_that_is_missing() {
    let mut once = Some(Reply::status(503));
    let store = Store::start(move |r| once.take_if(|_| r.target.ends_with(".metadata.json")));
    let sink = store.sink(r#", "metadata_mode": "sidecar""#);
    assert_eq!(fates(&*sink, &numbered(1)).await, "W");
    assert_eq!(fates(&*sink, &numbered(1)).await, "D");
    assert_eq!(store.keys(), [KEY, &KEY.replace(".json", ".metadata.json")]);
}

#[tokio::test]
async fn fail_existing_spares_a_message_whose_ack_was_lost() {
    let store = Store::start(|_| None);
    let sink =
        store.sink(r#", "duplicate_policy": "fail_existing", "key_strategy": "payload_sha256""#);
    let first = numbered(1);
    assert_eq!(fates(&*sink, &first).await, "S");
    let again = changed(&first[0], |record| record.origin.deliveries = 2);
    assert_eq!(fates(&*sink, &again).await, "D");
    let repeat = changed(&first[0], |record| record.origin.stream_sequence = 2);
    assert_eq!(fates(&*sink, &repeat).await, "L");
}

#[tokio::test]
async fn replace_never_puts_an_older_message_over_a_newer() {
    let store = Store::start(|_| None);
    let sink = store.sink(r#", "duplicate_policy": "replace", "key_strategy": "payload_sha256""#);
    let batch = [1, 3, 2].map(|sequence| Arc::new(Record::sample(sequence, "a", "{}")));
    assert_eq!(fates(&*sink, &batch).await, "SSD");
    let objects = store.objects.lock().unwrap();
    let [only] = &objects.values().collect::<Vec<_>>()[..] else {
        panic!("one key, so one object");
    };
    assert!(
        only.text()
            .ends_with(r#""stream_sequence":3,"subject":"a"}"#)
    );
    assert_eq!(only.header("if-none-match"), None);
}

#[tokio::test]
async fn an_object_without_metadata_is_judged_by_its_plaintext() {
    let store = Store::start(|_| None);
    let sink = store.sink(r#", "object_format": "payload", "metadata_mode": "none""#);
    let sealed = |body: &'static str, nonce: u8| {
        changed(&Record::sample(1, "a", body), |record| {
            let digest = record.sent_sha256();
            let inner = format!(r#"{{"nonce":{nonce},"plaintext_sha256":"{digest}"}}"#);
            record.seal(Payload::from(format!(
                r#"{{"_nats_sinks_encryption":{inner}}}"#
            )));
        })
    };
    assert_eq!(fates(&*sink, &sealed("one", 1)).await, "S");
    assert_eq!(fates(&*sink, &sealed("one", 2)).await, "D");
    assert_eq!(fates(&*sink, &sealed("two", 3)).await, "S");
    assert_eq!(store.keys().len(), 2);
}

#[tokio::test]
async fn a_limit_rejects_a_message_unless_it_would_reject_them_all() {
    let store = Store::start(|_| None);
    let long = changed(&numbered(1)[0], |record| {
        record.headers = [("Nats-Msg-Id", "x".repeat(99))].into_iter().collect();
    });
    for more in [
        r#", "max_object_bytes": 100"#,
        r#", "max_metadata_bytes": 128"#,
        r#", "max_key_bytes": 64, "key_strategy": "message_id""#,
    ] {
        assert_eq!(fates(&*store.sink(more), &long).await, "L", "{more}");
    }
    let wide = "x".repeat(64);
    for (field, more) in [
        (
            "max_key_bytes",
            format!(r#", "max_key_bytes": 64, "prefix": "{wide}""#),
        ),
        (
            "max_metadata_bytes",
            format!(r#", "max_metadata_bytes": 128, "object_metadata": {{"a": "{wide}"}}"#),
        ),
        (
            "object_metadata.a",
            r#", "object_metadata": {"a": "é"}"#.into(),
        ),
    ] {
        let refusal = open("s3", &store.settings(&more)).err().unwrap();
        assert!(refusal.as_str().starts_with(field), "{refusal}");
    }
    assert!(store.server.requests().is_empty());
}

#[tokio::test]
async fn a_message_is_blamed_only_as_far_as_the_answer_points_at_it() {
    for (status, code, fate) in [
        (400, "EntityTooLarge", "L"),
        (500, "InternalError", "?"),
        (400, "InvalidArgument", "?"),
        (403, "AccessDenied", "?"),
        (400, "KeyTooLongError", "W"),
        (400, "KMS.DisabledException", "W"),
        (200, "InternalError", "W"),
    ] {
        let store = Store::start(move |r| (r.target == KEY).then(|| refusal(status, code)));
        assert_eq!(fates(&*store.sink(""), &numbered(1)).await, fate, "{code}");
    }
}

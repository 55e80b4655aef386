//! Answers as Google's reference of the XML API gives them. No test has met the service itself.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nats_sink_model::json_object;

use super::*;
use crate::bucket::{Attributes, PART_BYTES, Put, PutMode};
use crate::recorder::{Recorder, Reply};

fn open(store: &Recorder, key: String) -> Result<Bucket, Reason> {
    let settings = GcsSettings {
        bucket: "events".into(),
        endpoint_url: Some(store.url("/")),
        login: Some(GcsLogin::Key(Secret::new(key))),
        client: ClientOptions::default(),
    };
    settings.open()
}

fn key_of(private_key: &str) -> String {
    let key = json_object! {
        "type": "service_account",
        "client_email": "sink@shop.invalid",
        "private_key_id": "1",
        "private_key": private_key,
    };
    key.to_string()
}

fn bucket(store: &Recorder) -> Bucket {
    static PEM: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256);
        pair.unwrap().serialize_pem()
    });
    open(store, key_of(&PEM)).unwrap()
}

fn stored() -> Reply {
    Reply::status(200)
        .header("etag", "\"1\"")
        .header("x-goog-generation", "7")
}

fn refusal(status: u16, code: &str) -> Reply {
    Reply::status(status).body(format!(
        "<Error><Code>{code}</Code><Details>private</Details></Error>"
    ))
}

async fn create(bucket: &Bucket) -> Result<Put, BucketError> {
    bucket
        .put(
            "d=a%2Fb/1",
            &"{}".into(),
            &Attributes::new(),
            PutMode::Create,
        )
        .await
}

#[tokio::test]
async fn a_create_is_conditional_and_signed_and_waits_out_the_limit_on_one_key() {
    let taken = refusal(412, "PreconditionFailed");
    let store = Recorder::scripted([stored(), refusal(429, "SlowDown"), taken]);
    let bucket = bucket(&store);
    assert_eq!(create(&bucket).await, Ok(Put::Stored));
    assert_eq!(create(&bucket).await, Ok(Put::KeyIsTaken));
    let first = &store.requests()[0];
    assert_eq!(first.target, "/events/d%3Da%252Fb%2F1");
    assert_eq!(first.header("x-goog-if-generation-match"), Some("0"));
    let claims = first
        .header("authorization")
        .unwrap()
        .split('.')
        .nth(1)
        .unwrap();
    let claims = Json::parse(&BASE64_URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap();
    assert_eq!(
        claims.get("iss").unwrap().as_str(),
        Some("sink@shop.invalid")
    );
}

#[tokio::test]
async fn a_missing_bucket_is_no_missing_object() {
    for (status, code, outcome) in [
        (404, "NoSuchKey", Ok(false)),
        (404, "NoSuchBucket", Err(Fault::Misconfigured)),
        (401, "AuthenticationRequired", Err(Fault::Misconfigured)),
        (403, "AccessDenied", Err(Fault::Denied)),
        (503, "ServiceUnavailable", Err(Fault::Unavailable)),
        (200, "InternalError", Err(Fault::Unavailable)),
    ] {
        let store = Recorder::scripted([refusal(status, code)]);
        let bucket = bucket(&store);
        let found = bucket.get("a", 0).await.map(|found| found.is_some());
        for result in [found, bucket.copy("a", "b").await] {
            assert!(!format!("{result:?}").contains("private"));
            assert_eq!(result.map_err(|error| error.fault), outcome, "{code}");
        }
    }
}

#[tokio::test]
async fn a_large_file_goes_in_parts_and_is_copied_listed_read_and_deleted() {
    let store =
        Recorder::start(
            |request| match (&*request.method, request.target.split_once('?')) {
                ("POST", Some((_, "uploads="))) => {
                    Reply::status(200).body("<R><UploadId>u</UploadId></R>")
                }
                ("POST", _) => stored().body(
                    "<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>",
                ),
                ("PUT", None) => {
                    stored().body("<CopyObjectResult><ETag>1</ETag></CopyObjectResult>")
                }
                ("PUT", _) => stored(),
                ("GET", Some(_)) => Reply::status(200).body(
                    "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>b</Key>\
             <Generation>7</Generation><LastModified>2026-01-01T00:00:00.000Z</LastModified>\
             <Size>9</Size></Contents></ListBucketResult>",
                ),
                ("GET", None) => Reply::status(206)
                    .header("content-range", "bytes 6-8/9")
                    .body("<89"),
                _ => Reply::status(204),
            },
        );
    let (bucket, body) = (bucket(&store), vec![b'x'; PART_BYTES + 1].into());
    let put = bucket
        .put("a", &body, &Attributes::new(), PutMode::CreateInParts)
        .await;
    assert_eq!(put, Ok(Put::Stored));
    assert_eq!(store.take().len(), 4);
    assert_eq!(bucket.copy("a", "b").await, Ok(true));
    assert_eq!(bucket.list("", Some("a"), 1).await.unwrap(), ["b"]);
    assert_eq!(bucket.get_end("b", 3).await, Ok(Some(("<89".into(), 9))));
    assert_eq!(bucket.delete("a").await, Ok(()));
    let requests = store.take();
    assert_eq!(requests[0].header("x-goog-copy-source"), Some("events/a"));
    assert!(requests[1].target.contains("start-after=a"));
    assert_eq!(requests[3].header("range"), Some("bytes=6-"));
    assert_eq!(
        (&*requests[4].method, &*requests[4].target),
        ("DELETE", "/events/a")
    );
}

#[test]
fn a_key_that_cannot_work_is_refused_at_once_and_not_quoted() {
    let store = Recorder::scripted([stored()]);
    for (key, problem) in [
        (key_of("hunter2"), "valid private key"),
        (r#""hunter2""#.into(), "JSON key"),
        (r#"{"type": "external_account"}"#.into(), "not supported"),
    ] {
        let reason = open(&store, key).err().unwrap();
        assert!(
            reason.as_str().contains(problem) && !reason.as_str().contains("hunter2"),
            "{reason}"
        );
    }
}

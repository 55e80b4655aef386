//! Answers that MinIO does not give. The end-to-end tests run the rest against it.

use nats_sink_model::config::Secret;

use super::*;
use crate::bucket::{Attributes, BucketError, Fault, PART_BYTES, Put, PutMode};
use crate::recorder::{Recorder, Reply};

fn settings(endpoint_url: Option<String>) -> S3Settings {
    S3Settings {
        bucket: "events".into(),
        endpoint_url,
        region: Some("us-east-1".into()),
        credentials: AwsCredentials::Keys {
            access_key_id: Secret::new("dummy".into()),
            secret_access_key: Secret::new("dummy-secret".into()),
            session_token: Some(Secret::new("dummy-token".into())),
        },
        encryption: None,
        kms_key_id: None,
        timeout: Duration::from_secs(60),
        longest_silence: None,
    }
}

fn bucket(store: &Recorder) -> Bucket {
    settings(Some(store.url("/"))).open().unwrap()
}

fn refusal(status: u16, code: &str) -> Reply {
    let xml = format!("<Error><Code>{code}</Code><Message>private</Message></Error>");
    Reply::status(status).body(xml)
}

fn stored() -> Reply {
    Reply::status(200).header("etag", "1")
}

async fn create(bucket: &Bucket) -> Result<Put, BucketError> {
    bucket
        .put("a b/é", &"{}".into(), &Attributes::new(), PutMode::Create)
        .await
}

async fn create_in_parts(bucket: &Bucket, bytes: usize) -> Result<Put, BucketError> {
    let body = vec![b'x'; bytes].into();
    bucket
        .put("k", &body, &Attributes::new(), PutMode::CreateInParts)
        .await
}

fn upload_begun() -> Reply {
    Reply::status(200).body("<R><UploadId>u</UploadId></R>")
}

#[tokio::test]
async fn a_conflict_is_retried_and_never_proves_that_the_object_exists() {
    let conflict = refusal(409, "ConditionalRequestConflict");
    let store = Recorder::scripted([conflict.clone(), stored(), Reply::status(412), conflict]);
    let bucket = bucket(&store);
    assert_eq!(create(&bucket).await, Ok(Put::Stored));
    assert_eq!(create(&bucket).await, Ok(Put::KeyIsTaken));
    let endless = create(&bucket).await.unwrap_err();
    assert_eq!(endless.fault, Fault::Unavailable);
    let first = &store.requests()[0];
    assert_eq!(first.target, "/events/a%20b/%C3%A9");
    assert_eq!(first.header("if-none-match"), Some("*"));
    assert_eq!(first.header("x-amz-security-token"), Some("dummy-token"));
    assert_eq!(first.header("x-amz-checksum-crc32"), Some("o6a/Qw=="));
    let signature = first.header("authorization").unwrap();
    assert!(signature.contains(";x-amz-checksum-crc32;"), "{signature}");
}

#[tokio::test]
async fn only_a_key_or_a_size_is_the_fault_of_the_object() {
    for (status, code, fault) in [
        (400, "KeyTooLongError", Fault::BadKey),
        (400, "EntityTooLarge", Fault::TooLarge),
        (400, "RequestTimeout", Fault::Unavailable),
        (503, "SlowDown", Fault::Unavailable),
        (400, "ExpiredToken", Fault::Misconfigured),
        (400, "InvalidArgument", Fault::Misconfigured),
        (404, "NoSuchBucket", Fault::Misconfigured),
        (501, "NotImplemented", Fault::Misconfigured),
        (302, "Found", Fault::Misconfigured),
        (403, "AccessDenied", Fault::Denied),
    ] {
        let store = Recorder::scripted([refusal(status, code)]);
        let error = create(&bucket(&store)).await.unwrap_err();
        assert_eq!(error.fault, fault, "{code}");
        let reason = error.reason.as_str();
        assert!(reason.contains(code) && !reason.contains("private"));
    }
}

#[tokio::test]
async fn the_region_that_the_store_names_is_used_from_then_on() {
    let store = Recorder::start(|request| {
        let signature = request.header("authorization").unwrap();
        if signature.contains("/eu-west-1/s3/") {
            stored()
        } else {
            Reply::status(301).header("x-amz-bucket-region", "eu-west-1")
        }
    });
    let bucket = bucket(&store);
    assert!(create(&bucket).await.is_ok() && create(&bucket).await.is_ok());
    assert_eq!(store.requests().len(), 3);
}

#[tokio::test]
async fn a_list_follows_its_pages_past_the_odd_keys_of_others() {
    let page = |keys: &[&str], rest: &str| {
        let facts = "<Size>2</Size><LastModified>2026-01-01T00:00:00.000Z</LastModified>";
        let entries: Vec<_> = keys
            .iter()
            .map(|key| format!("<Contents><Key>{key}</Key>{facts}</Contents>"))
            .collect();
        Reply::status(200).body(format!(
            "<R><Name>events</Name>{}{rest}</R>",
            entries.concat()
        ))
    };
    let more = "<IsTruncated>true</IsTruncated><NextContinuationToken>t+=</NextContinuationToken>";
    let last = "<IsTruncated>false</IsTruncated>";
    let store = Recorder::scripted([
        page(&["p/", "p/&#x1;", "p/../a", "p//a", "p/a&amp;b"], more),
        page(&["p/c"], last),
        page(&[], "<IsTruncated>true</IsTruncated>"),
        page(&[], more),
    ]);
    let bucket = bucket(&store);
    assert_eq!(bucket.list("p/", None, 9).await.unwrap(), ["p/a&b", "p/c"]);
    let second = "/events?continuation-token=t%2B%3D&list-type=2&prefix=p%2F&max-keys=8";
    assert_eq!(store.requests()[1].target, second);
    // One list breaks off without a token, and the other repeats its token.
    assert!(bucket.list("p/", None, 9).await.is_err());
    assert!(bucket.list("p/", None, 9).await.is_err());
}

#[tokio::test]
async fn a_key_is_refused_rather_than_renamed() {
    let store = Recorder::scripted([stored()]);
    for key in ["a/", "/a", "a//b", "a/../b", "a\nb"] {
        assert_eq!(
            bucket(&store).delete(key).await.unwrap_err().fault,
            Fault::BadKey
        );
    }
    assert!(store.requests().is_empty());
}

#[tokio::test]
async fn an_upload_in_parts_is_completed_only_to_a_free_key() {
    let end = "<CompleteMultipartUploadResult><ETag>1-2</ETag></CompleteMultipartUploadResult>";
    let store = Recorder::scripted([
        upload_begun(),
        stored(),
        stored(),
        Reply::status(200).body(end),
    ]);
    assert_eq!(
        create_in_parts(&bucket(&store), PART_BYTES + 1).await,
        Ok(Put::Stored)
    );
    let [_, one, other, completion] = &store.requests()[..] else {
        panic!("two parts, so four requests");
    };
    assert_eq!(one.body.len() + other.body.len(), PART_BYTES + 1);
    assert_eq!(completion.header("if-none-match"), Some("*"));
}

#[tokio::test]
async fn an_upload_that_fails_is_aborted() {
    let conflict = refusal(409, "ConditionalRequestConflict");
    for (replies, outcome) in [
        (vec![refusal(503, "SlowDown")], Err(Fault::Unavailable)),
        (
            vec![stored(), refusal(200, "InternalError")],
            Err(Fault::Unavailable),
        ),
        (
            vec![stored(), conflict, refusal(404, "NoSuchUpload")],
            Err(Fault::Unavailable),
        ),
        // A part has no condition, so this says nothing of the key.
        (vec![Reply::status(412)], Err(Fault::Misconfigured)),
        (vec![stored(), Reply::status(412)], Ok(Put::KeyIsTaken)),
    ] {
        let store = Recorder::scripted([vec![upload_begun()], replies].concat());
        let put = create_in_parts(&bucket(&store), 1).await;
        assert_eq!(put.map_err(|error| error.fault), outcome);
        let last = store.take().pop().unwrap();
        assert_eq!(
            (&*last.method, &*last.target),
            ("DELETE", "/events/k?uploadId=u")
        );
    }
}

#[tokio::test]
async fn an_object_is_read_whatever_its_metadata_and_only_up_to_the_limit() {
    let size = 9 << 20;
    let object = stored().header("x-amz-meta-by", "é").body(vec![b'x'; size]);
    let store = Recorder::scripted([object]);
    let bucket = bucket(&store);
    assert_eq!(
        bucket.get("a", size).await.unwrap().unwrap().body.len(),
        size
    );
    let reason = bucket.get("a", size - 1).await.err().unwrap().reason;
    assert!(reason.as_str().contains("is longer than"), "{reason}");
}

#[tokio::test]
async fn a_copy_counts_only_if_the_body_of_its_answer_says_so() {
    let done = Reply::status(200).body("<CopyObjectResult><ETag>1</ETag></CopyObjectResult>");
    let failed = refusal(200, "InternalError");
    let store = Recorder::scripted([done, refusal(404, "NoSuchKey"), failed]);
    let bucket = bucket(&store);
    let copy = || bucket.copy("a=1", "b");
    assert_eq!((copy().await, copy().await), (Ok(true), Ok(false)));
    assert_eq!(copy().await.unwrap_err().fault, Fault::Unavailable);
    let requests = store.requests();
    assert_eq!(
        requests[0].header("x-amz-copy-source"),
        Some("events/a%3D1")
    );
}

#[test]
fn a_bucket_at_aws_is_a_host_name_unless_it_has_a_dot() {
    let mut settings = settings(None);
    let hosted = "https://events.s3.eu-west-1.amazonaws.com";
    assert_eq!(settings.url("eu-west-1").unwrap(), hosted);
    settings.bucket = "a.b".into();
    let dotted = "https://s3.cn-north-1.amazonaws.com.cn/a.b";
    assert_eq!(settings.url("cn-north-1").unwrap(), dotted);
}

#[tokio::test]
async fn a_200_with_an_error_or_a_page_counts_for_no_call() {
    let page = Reply::status(200).body("\n<!doctype html><html>Sign in<br></html>");
    let served = page
        .clone()
        .header("etag", "1")
        .header("content-type", "text/html");
    for answer in [refusal(200, "InternalError"), page, served] {
        let store = Recorder::scripted([answer]);
        let bucket = bucket(&store);
        let errors = [
            create(&bucket).await.err(),
            bucket.get("a", 0).await.err(),
            create_in_parts(&bucket, 1).await.err(),
            bucket.copy("a", "b").await.err(),
            bucket.delete("a").await.err(),
            bucket.list("", None, 1).await.err(),
        ];
        let faults = errors.map(|error| error.map(|error| error.fault));
        assert_eq!(faults, [Some(Fault::Unavailable); 6]);
    }
}

#[tokio::test]
async fn a_put_that_names_no_etag_counts_only_if_the_object_is_there() {
    let bare = || Reply::status(200);
    let store = Recorder::scripted([bare(), bare().body("{}"), bare()]);
    let bucket = bucket(&store);
    assert_eq!(create(&bucket).await, Ok(Put::Stored));
    assert!(create(&bucket).await.is_err());
}

#[tokio::test]
async fn a_silent_store_is_given_up_before_the_timeout() {
    let store = Recorder::scripted([stored().after(Duration::from_secs(600))]);
    let mut settings = settings(Some(store.url("/")));
    settings.longest_silence = Some(Duration::from_secs(1));
    let bucket = settings.open().unwrap();
    let reason = create(&bucket).await.unwrap_err().reason;
    assert!(reason.as_str().contains("fell silent"), "{reason}");
}

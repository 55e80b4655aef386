//! Answers that MinIO does not give. The end-to-end tests run the rest against it.

use nats_sink_model::config::Secret;

use super::*;
use crate::recorder::{Recorder, Reply};

fn bucket(store: &Recorder) -> Bucket {
    let settings = BucketSettings {
        name: "events".into(),
        endpoint_url: Some(store.url("/")),
        region: Some("us-east-1".into()),
        credentials: AwsCredentials::Keys {
            access_key_id: Secret::new("dummy".into()),
            secret_access_key: Secret::new("dummy-secret".into()),
            session_token: Some(Secret::new("dummy-token".into())),
        },
        timeout: Duration::from_secs(60),
    };
    Bucket::new(settings).unwrap()
}

fn refusal(status: u16, code: &str) -> Reply {
    let xml = format!("<Error><Code>{code}</Code><Message>private</Message></Error>");
    Reply::status(status).body(xml)
}

fn stored() -> Reply {
    Reply::status(200).header("etag", "1")
}

async fn create(bucket: &Bucket) -> Result<Put, S3Error> {
    let put = bucket.put("a b/é", "{}".into(), HeaderMap::new(), Condition::IfAbsent);
    put.await
}

#[tokio::test]
async fn a_conflict_is_retried_and_never_proves_that_the_object_exists() {
    let conflict = refusal(409, "ConditionalRequestConflict");
    let store = Recorder::scripted([conflict.clone(), stored(), Reply::status(412), conflict]);
    let bucket = bucket(&store);
    assert_eq!(create(&bucket).await, Ok(Put::Stored));
    assert_eq!(create(&bucket).await, Ok(Put::ConditionFailed));
    let endless = create(&bucket).await.unwrap_err();
    assert_eq!(endless.fault, S3Fault::Unavailable);
    let first = &store.requests()[0];
    assert_eq!(first.target, "/events/a%20b/%C3%A9");
    assert_eq!(first.header("if-none-match"), Some("*"));
    assert_eq!(first.header("x-amz-security-token"), Some("dummy-token"));
}

#[tokio::test]
async fn only_a_key_or_a_size_is_the_fault_of_the_object() {
    for (status, code, fault) in [
        (400, "KeyTooLongError", S3Fault::BadKey),
        (400, "EntityTooLarge", S3Fault::TooLarge),
        (400, "RequestTimeout", S3Fault::Unavailable),
        (503, "SlowDown", S3Fault::Unavailable),
        (400, "ExpiredToken", S3Fault::Misconfigured),
        (400, "InvalidArgument", S3Fault::Misconfigured),
        (404, "NoSuchBucket", S3Fault::Misconfigured),
        (501, "NotImplemented", S3Fault::Misconfigured),
        (302, "Found", S3Fault::Misconfigured),
        (403, "AccessDenied", S3Fault::Denied),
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
        match signature.contains("/eu-west-1/s3/") {
            true => stored(),
            false => Reply::status(301).header("x-amz-bucket-region", "eu-west-1"),
        }
    });
    let bucket = bucket(&store);
    assert!(create(&bucket).await.is_ok() && create(&bucket).await.is_ok());
    assert_eq!(store.requests().len(), 3);
}

#[tokio::test]
async fn a_list_follows_its_pages() {
    let page = |key: &str, rest: &str| {
        let entry = format!("<Contents><Key>{key}</Key><Size>2</Size></Contents>");
        Reply::status(200).body(format!("<R><Name>events</Name>{entry}{rest}</R>"))
    };
    let more = "<IsTruncated>true</IsTruncated><NextContinuationToken>t+=</NextContinuationToken>";
    let last = "<IsTruncated>false</IsTruncated>";
    let store = Recorder::scripted([page("p/a&amp;b", more), page("p/c", last)]);
    let listed = bucket(&store).list("p/", None).await.unwrap();
    let keys: Vec<_> = listed.iter().map(|object| &object.key).collect();
    assert_eq!(keys, ["p/a&b", "p/c"]);
    let second = "/events?list-type=2&prefix=p%2F&continuation-token=t%2B%3D";
    assert_eq!(store.requests()[1].target, second);
}

#[tokio::test]
async fn a_copy_counts_only_if_the_body_of_its_answer_says_so() {
    let done = Reply::status(200).body("<CopyObjectResult><ETag>1</ETag></CopyObjectResult>");
    let failed = refusal(200, "InternalError");
    let store = Recorder::scripted([done, refusal(404, "NoSuchKey"), failed]);
    let bucket = bucket(&store);
    let copy = || bucket.copy("a=1", "b", HeaderMap::new());
    assert_eq!((copy().await, copy().await), (Ok(true), Ok(false)));
    assert_eq!(copy().await.unwrap_err().fault, S3Fault::Unavailable);
    let requests = store.requests();
    assert_eq!(
        requests[0].header("x-amz-copy-source"),
        Some("/events/a%3D1")
    );
}

#[test]
fn a_bucket_at_aws_is_a_host_name_unless_it_has_a_dot() {
    let url = |name: &str, region| Address::new(name.into(), None, region).unwrap().url("/k");
    let hosted = "https://events.s3.eu-west-1.amazonaws.com/k";
    assert_eq!(url("events", "eu-west-1"), hosted);
    let dotted = "https://s3.cn-north-1.amazonaws.com.cn/a.b/k";
    assert_eq!(url("a.b", "cn-north-1"), dotted);
}

#[tokio::test]
async fn a_200_with_an_error_or_a_page_counts_for_no_call() {
    let page = Reply::status(200).body("\n<!doctype html><html>Sign in<br></html>");
    let served = (page.clone().header("etag", "1")).header("content-type", "text/html");
    for answer in [refusal(200, "InternalError"), page, served] {
        let store = Recorder::scripted([answer]);
        let bucket = bucket(&store);
        let errors = [
            create(&bucket).await.err(),
            bucket.get("a", 0).await.err(),
            bucket.head("a").await.err(),
            bucket.copy("a", "b", HeaderMap::new()).await.err(),
            bucket.delete("a").await.err(),
            bucket.list("", None).await.err(),
        ];
        let faults = errors.map(|error| error.map(|error| error.fault));
        assert_eq!(faults, [Some(S3Fault::Unavailable); 6]);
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
    let bucket = bucket(&store).giving_up_after_silence(Duration::from_secs(1));
    let reason = create(&bucket).await.unwrap_err().reason;
    assert!(reason.as_str().contains("fell silent"), "{reason}");
}

use std::collections::HashSet;

use nats_sink_model::record::Record;
use nats_sink_model::sink::{Outcome, Sink, WriteError};
use nats_sink_net::bucket::{Bucket, PART_BYTES};
use nats_sink_net::recorder::{Recorder, Reply};
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use serde_json::{Value, json};

use super::bucket::{keep_a_large_file, keep_odd_keys_as_they_are, pass_the_sink_suite};
use super::exactly_once::{
    survive_a_commit_after_redelivery, survive_kills_beside_a_second_worker,
};
use super::{in_folder, parse};
use crate::support::{Minio, Rig};

pub(super) fn settings(minio: &Minio, prefix: &str) -> Value {
    let mut sink = minio.connection();
    sink["url"] = format!("s3://archive/{prefix}").into();
    sink
}

fn encrypted(minio: &Minio, prefix: &str) -> Value {
    let mut sink = settings(minio, prefix);
    sink["server_side_encryption"] = "AES256".into();
    sink
}

async fn pass_the_sink_suite_encrypted(minio: &Minio, bucket: &Bucket) {
    let keys = pass_the_sink_suite(bucket, |prefix| encrypted(minio, prefix)).await;
    for key in keys {
        let headers = minio
            .head(&format!("archive/{}", key.replace('=', "%3D")))
            .await;
        assert_eq!(headers["x-amz-server-side-encryption"], "AES256");
    }
}

async fn keep_a_large_file_among_folder_markers(minio: &Minio) {
    for marker in ["_commits/", "_staging/", "reports/"] {
        let made = minio.send("PUT", &format!("archive/large/{marker}")).await;
        assert_eq!(made.unwrap().status, 200);
    }
    keep_a_large_file(encrypted(minio, "large")).await;
}

#[tokio::test]
async fn a_bucket_passes_the_sink_suite_and_holds_each_message_once_after_kills_and_stalls() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    let bucket = minio.bucket("archive").await;
    pass_the_sink_suite_encrypted(&minio, &bucket).await;
    keep_odd_keys_as_they_are(&bucket, settings(&minio, "odd")).await;
    keep_a_large_file_among_folder_markers(&minio).await;
    let rig = Rig::start().await;
    survive_kills_beside_a_second_worker(&rig, &in_folder(&rig, settings(&minio, "kills"))).await;
    let rig = Rig::start().await;
    survive_a_commit_after_redelivery(&rig, &in_folder(&rig, settings(&minio, "slow"))).await;
}

fn archive_in(store: &Recorder) -> Box<dyn Sink> {
    let sink = json!({
        "url": "s3://archive", "endpoint_url": store.url("/"), "region_name": "us-east-1",
        "allow_http_for_local_testing": true, "credential_mode": "environment",
        "aws_access_key_id_env": "CARGO_PKG_NAME", "aws_secret_access_key_env": "CARGO_PKG_NAME",
        "format": "jsonl", "compression": "none",
    });
    parse(&sink).open(&SinkContext::default()).unwrap()
}

#[tokio::test]
async fn a_store_that_refuses_uploads_in_parts_is_sent_the_whole_file() {
    let mut keys = HashSet::new();
    let store = Recorder::start(move |request| match request.method.as_str() {
        "GET" => Reply::status(200).body("<R><IsTruncated>false</IsTruncated></R>"),
        "POST" => Reply::status(501),
        "PUT" if request.header("x-amz-copy-source").is_some() => {
            Reply::status(200).body("<CopyObjectResult></CopyObjectResult>")
        }
        "PUT" if !keys.insert(request.target.clone()) => Reply::status(412),
        _ => Reply::status(200).header("etag", "1"),
    });
    let batch = [Record::sample(1, "a", format!("\"{}\"", "x".repeat(PART_BYTES))).into()];
    assert_eq!(
        archive_in(&store).write(&batch).await.unwrap(),
        [Outcome::Stored]
    );
    let requests = store.take();
    let refused = requests.iter().position(|request| request.method == "POST");
    assert!(requests[refused.unwrap() + 1].body.len() > PART_BYTES);
}

#[tokio::test]
async fn a_store_that_ignores_conditions_is_refused_before_any_commit() {
    let empty = "<R><IsTruncated>false</IsTruncated></R>";
    let store = Recorder::start(move |request| match request.method.as_str() {
        "GET" => Reply::status(200).body(empty),
        _ => Reply::status(200).header("etag", "1"),
    });
    let sink = archive_in(&store);
    let batch = [Record::sample(1, "a", "{}").into()];
    let Err(WriteError::Misconfigured(reason)) = sink.write(&batch).await else {
        panic!("the write was not refused");
    };
    assert!(reason.as_str().contains("If-None-Match"), "{reason}");
}

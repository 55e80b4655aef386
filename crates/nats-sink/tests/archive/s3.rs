use std::collections::HashSet;

use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::suite::{self, Destination};
use nats_sink_model::sink::{Outcome, Sink, WriteError, async_trait};
use nats_sink_net::bucket::{Attributes, Bucket, PART_BYTES, PutMode};
use nats_sink_net::recorder::{Recorder, Reply};
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use nats_sink_storage::suite::read_back;
use serde_json::{Value, json};

use super::exactly_once::{
    survive_a_commit_after_redelivery, survive_kills_beside_a_second_worker,
};
use super::{in_folder, parse, read};
use crate::support::{Minio, Rig};

pub(super) fn settings(minio: &Minio, prefix: &str) -> Value {
    let mut sink = minio.connection();
    sink["url"] = format!("s3://archive/{prefix}").into();
    sink
}

struct InBucket<'a> {
    bucket: &'a Bucket,
    sink: Value,
    /// An object here is taken for the newest entry of the log.
    obstacle: String,
}

#[async_trait]
impl Destination for InBucket<'_> {
    fn open(&self) -> Box<dyn Sink> {
        parse(&self.sink).open(&SinkContext::default()).unwrap()
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        read_back(&parse(&self.sink)).await
    }

    async fn break_down(&self) {
        let (body, attributes) = ("?".into(), Attributes::new());
        let put = self
            .bucket
            .put(&self.obstacle, &body, &attributes, PutMode::Overwrite);
        drop(put.await.unwrap());
    }

    async fn mend(&self) {
        self.bucket.delete(&self.obstacle).await.unwrap();
    }
}

async fn pass_the_sink_suite(minio: &Minio, bucket: &Bucket) {
    let fresh = |prefix: &str| {
        let mut sink = settings(minio, prefix);
        sink["payload_mode"] = "json_only".into();
        sink["server_side_encryption"] = "AES256".into();
        let obstacle = format!("{prefix}/_commits/000/000/000/000");
        InBucket {
            bucket,
            sink,
            obstacle,
        }
    };
    suite::what_is_reported_stored_can_be_read_back_at_once(&fresh("a")).await;
    suite::a_batch_written_again_after_a_restart_is_recognised(&fresh("b")).await;
    suite::a_record_that_comes_twice_in_a_batch_is_recognised(&fresh("c")).await;
    suite::one_bad_record_is_refused_alone(&fresh("d")).await;
    suite::an_outage_blames_no_record_and_heals(&fresh("e")).await;
    suite::a_recreated_stream_is_no_duplicate_and_overwrites_nothing(&fresh("f")).await;

    // Two commits of one file each, and nothing left over from them or from the check.
    let keys = bucket.list("a/", None, usize::MAX).await.unwrap();
    assert_eq!(keys.len(), 4, "{keys:?}");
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
    let mut sink = settings(minio, "large");
    sink["format"] = "jsonl".into();
    sink["compression"] = "none".into();
    sink["server_side_encryption"] = "AES256".into();
    let payload = format!("\"{}\"", "x".repeat(PART_BYTES));
    let batch = [Record::sample(1, "a", payload.clone()).into()];
    let archive = parse(&sink).open(&SinkContext::default()).unwrap();
    assert_eq!(archive.write(&batch).await.unwrap(), [Outcome::Stored]);
    assert_eq!(archive.write(&batch).await.unwrap(), [Outcome::Duplicate]);
    let records = read(&sink).await;
    assert!(records.len() == 1 && records[0].payload == payload);
}

#[tokio::test]
async fn a_bucket_passes_the_sink_suite_and_holds_each_message_once_after_kills_and_stalls() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    pass_the_sink_suite(&minio, &minio.bucket("archive").await).await;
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

use std::fs;
use std::sync::Arc;

use nats_sink_model::config::Setting;
use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::suite::{self, Destination};
use nats_sink_model::sink::{Outcome, Sink, async_trait};
use nats_sink_net::bucket::{Bucket, PART_BYTES};
use nats_sink_sinks::s3::S3Config;
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use serde_json::{Value, json};

use crate::support::proxy::{Mode, Proxy};
use crate::support::{Minio, Rig, assert_hides, assert_says};

const LOGIN: &str = env!("CARGO_PKG_NAME");

/// A bucket that the sink reaches through a proxy that can be cut.
struct ProxiedBucket {
    bucket: Bucket,
    settings: Value,
    proxy: Proxy,
}

impl ProxiedBucket {
    async fn new(minio: &Minio, name: &str, more: Value) -> Self {
        let proxy = Proxy::to(&minio.url).await;
        let mut settings = settings(minio, name, more);
        settings["endpoint_url"] = format!("http://127.0.0.1:{}", proxy.port).into();
        let bucket = minio.bucket(name).await;
        Self {
            bucket,
            settings,
            proxy,
        }
    }
}

fn settings(minio: &Minio, bucket: &str, more: Value) -> Value {
    let mut settings = minio.connection();
    settings["bucket"] = bucket.into();
    let members = settings.as_object_mut().unwrap();
    members.extend(more.as_object().unwrap().clone());
    settings
}

async fn keys(bucket: &Bucket) -> Vec<String> {
    bucket.list("", None, usize::MAX).await.unwrap()
}

#[async_trait]
impl Destination for ProxiedBucket {
    fn open(&self) -> Box<dyn Sink> {
        let config = S3Config::from_json(&self.settings.to_string()).unwrap();
        config.open(&SinkContext::default()).unwrap()
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        if self.settings["object_format"] == "envelope" {
            let config = S3Config::from_json(&self.settings.to_string()).unwrap();
            return nats_sink_storage::suite::read_back(&config).await;
        }
        // Bare payloads without sidecars have no reader.
        let mut found = Vec::new();
        for key in keys(&self.bucket).await {
            let object = self.bucket.get(&key, 0).await.unwrap().unwrap();
            let stored = Json::parse(&object.body).unwrap();
            let payload = stored.get("payload").unwrap_or(&stored);
            let sequence = payload.get("n").and_then(|n| n.as_number()?.as_i64());
            found.push((sequence.unwrap() as u64, payload.clone()));
        }
        found
    }

    async fn break_down(&self) {
        self.proxy.set(Mode::Cut);
    }

    async fn mend(&self) {
        self.proxy.set(Mode::Passing);
    }
}

/// One test, so that MinIO starts once.
#[tokio::test]
async fn the_sink_suite_passes_and_ids_that_clean_to_one_key_are_both_kept() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    for format in ["envelope", "payload"] {
        let in_bucket = async |name: &str, strategy: &str| {
            let more = json!({"payload_mode": "json_only", "object_format": format, "key_strategy": strategy});
            ProxiedBucket::new(&minio, &format!("{format}-{name}"), more).await
        };
        let fresh = async |name| in_bucket(name, "idempotency_key").await;
        if format == "envelope" {
            suite::what_is_reported_stored_can_be_read_back_at_once(&fresh("a").await).await;
            suite::one_bad_record_is_refused_alone(&fresh("b").await).await;
            suite::an_outage_blames_no_record_and_heals(&fresh("c").await).await;
        }
        crate::digits::long_numbers_keep_their_digits(&fresh("h").await).await;
        suite::a_batch_written_again_after_a_restart_is_recognised(&fresh("d").await).await;
        suite::a_record_that_comes_twice_in_a_batch_is_recognised(&fresh("e").await).await;
        suite::a_recreated_stream_is_no_duplicate_and_overwrites_nothing(&fresh("f").await).await;

        let by_id = in_bucket("g", "message_id").await;
        let batch = ["a/b", "a:b", "a_b", "a:b"].map(|id| {
            let mut record = Record::sample(1, "a", "{}");
            record.headers = [("Nats-Msg-Id", id)].into_iter().collect();
            Arc::new(record)
        });
        let outcomes = by_id.open().write(&batch).await.unwrap();
        let (stored, duplicate) = (Outcome::Stored, Outcome::Duplicate);
        assert_eq!(
            outcomes,
            [stored.clone(), stored.clone(), stored, duplicate]
        );
        let keys = keys(&by_id.bucket).await;
        assert_eq!((keys.len(), &*keys[0]), (3, "message-id/a_b.json"));
    }
}

#[tokio::test]
async fn a_worker_logs_in_by_each_credential_mode_and_asks_for_encryption() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    let (bucket, rig) = (minio.bucket("events").await, Rig::start().await);
    let configured = |more| {
        let sink = settings(&minio, "events", json!({"type": "s3"}));
        rig.config().with_sink(sink).merge(json!({ "sink": more }))
    };
    let by_mode = |mode: &str| {
        let unnamed = json!({"credential_mode": mode, "aws_access_key_id_env": null, "aws_secret_access_key_env": null});
        configured(unnamed)
    };

    let config = by_mode("profile").merge(json!({"sink": {"profile_name": "archive"}}));
    let file = config.directory().join("credentials");
    let keys_text = format!("aws_access_key_id={LOGIN}\naws_secret_access_key={LOGIN}\n");
    fs::write(&file, format!("[archive]\n{keys_text}")).unwrap();
    let test = config.command("test-sink").env("HOME", config.directory());
    test.env("AWS_SHARED_CREDENTIALS_FILE", &file)
        .exits_with(0)
        .await;

    // The chain ends at its first link, these variables.
    let chain = by_mode("default_chain");
    let test = chain.command("test-sink").env("HOME", chain.directory());
    let test = test
        .env("AWS_ACCESS_KEY_ID", LOGIN)
        .env("AWS_SECRET_ACCESS_KEY", "wrong-key");
    let log = test.exits_with(1).await.log();
    assert_says(&log, &["SignatureDoesNotMatch"]);
    assert_hides(&log, "wrong-key");

    rig.js.publish("orders.new", "{}").await;
    let config = configured(json!({"server_side_encryption": "AES256"}));
    config.drain().await.expect_code(0);
    let key = "idempotency-key/stream-sequence_ORDERS_1.json";
    assert_eq!(keys(&bucket).await, [key]);
    let headers = minio.head(&format!("events/{key}")).await;
    assert_eq!(headers["x-amz-server-side-encryption"], "AES256");

    rig.js.publish("orders.new", "{}").await;
    let config = configured(json!({"server_side_encryption": "aws:kms", "kms_key_id": "test"}));
    config.drain().await.expect_code(0);
    let headers = minio
        .head(&format!("events/{}", key.replace('1', "2")))
        .await;
    let key_id = &headers["x-amz-server-side-encryption-aws-kms-key-id"];
    assert_eq!(key_id, "arn:aws:kms:test");
}

#[tokio::test]
async fn a_large_object_goes_in_parts_and_overwrites_nothing() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    let bucket = minio.bucket("large").await;
    let more = json!({
        "max_object_bytes": 2 * PART_BYTES, "object_format": "payload", "key_strategy": "message_id",
        "server_side_encryption": "aws:kms", "kms_key_id": "test",
    });
    let config = S3Config::from_json(&settings(&minio, "large", more).to_string()).unwrap();
    let sink = config.open(&SinkContext::default()).unwrap();
    let payload = |letter: &str| format!("\"{}\"", letter.repeat(PART_BYTES));
    for (id, letter, outcome) in [
        ("a/b", "x", Outcome::Stored),
        ("a/b", "x", Outcome::Duplicate),
        ("a:b", "y", Outcome::Stored),
    ] {
        let mut record = Record::sample(1, "a", payload(letter));
        record.headers = [("Nats-Msg-Id", id)].into_iter().collect();
        assert_eq!(sink.write(&[Arc::new(record)]).await.unwrap(), [outcome]);
    }
    let key = "message-id/a_b.json";
    let first = bucket.get(key, 2 * PART_BYTES).await.unwrap().unwrap();
    assert!(first.body == payload("x"));
    assert_eq!(keys(&bucket).await.len(), 2);

    let headers = minio.head(&format!("large/{key}")).await;
    assert!(headers["etag"].as_bytes().ends_with(b"-2\""), "{headers:?}");
    assert_eq!(headers["x-amz-server-side-encryption"], "aws:kms");
    assert_eq!(headers["content-type"], "application/json");
    let listing = minio.send("GET", "large?uploads=").await;
    let uploads = listing.unwrap().body.unwrap();
    let uploads = str::from_utf8(&uploads).unwrap();
    assert_says(uploads, &["<ListMultipartUploadsResult"]);
    assert_hides(uploads, "<Upload>");
}

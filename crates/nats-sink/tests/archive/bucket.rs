//! What an archive must do in the bucket of any store.

use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::suite::{self, Destination};
use nats_sink_model::sink::{Outcome, Sink, async_trait};
use nats_sink_net::bucket::{Attributes, Bucket, PART_BYTES, PutMode};
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use nats_sink_storage::suite::read_back;
use serde_json::{Value, json};

use super::{parse, read};
use crate::support::field;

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

/// `settings` are those of an archive at a prefix in `bucket`. Returns the keys of one archive.
pub(super) async fn pass_the_sink_suite(
    bucket: &Bucket,
    settings: impl Fn(&str) -> Value,
) -> Vec<String> {
    let fresh = |prefix: &str| {
        let mut sink = settings(prefix);
        sink["payload_mode"] = "json_only".into();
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
    keys
}

/// The file has three parts, and is copied in two blocks where that is the way.
pub(super) async fn keep_a_large_file(mut sink: Value) {
    sink["format"] = "jsonl".into();
    sink["compression"] = "none".into();
    let payload = format!("\"{}\"", "0123456".repeat(2 * PART_BYTES / 7));
    let batch = [Record::sample(1, "a", payload.clone()).into()];
    let archive = parse(&sink).open(&SinkContext::default()).unwrap();
    assert_eq!(archive.write(&batch).await.unwrap(), [Outcome::Stored]);
    assert_eq!(archive.write(&batch).await.unwrap(), [Outcome::Duplicate]);
    let records = read(&sink).await;
    assert!(records.len() == 1 && records[0].payload == payload);
}

/// `sink` is an archive at the prefix `odd` in `bucket`.
pub(super) async fn keep_odd_keys_as_they_are(bucket: &Bucket, mut sink: Value) {
    sink["fields"] = json!([field("device", "text")]);
    sink["partition_by"] = json!(["device"]);
    let devices = ["a/b", "a b+c", "é%41&?#", "a", "a-b"];
    let record = |(device, sequence)| {
        Record::sample(sequence, "a", json!({"device": device}).to_string()).into()
    };
    let batch = Vec::from_iter(devices.into_iter().zip(1..).map(record));
    let archive = parse(&sink).open(&SinkContext::default()).unwrap();
    for outcome in [Outcome::Stored, Outcome::Duplicate] {
        assert_eq!(
            archive.write(&batch).await.unwrap(),
            vec![outcome; devices.len()]
        );
    }
    assert_eq!(read(&sink).await.len(), devices.len());
    let keys = bucket.list("odd/device=", None, 9).await.unwrap();
    assert!(
        keys.iter().any(|key| key.starts_with("odd/device=a%2Fb/")),
        "{keys:?}"
    );
    for (key, next) in keys.iter().zip(&keys[1..]) {
        assert_eq!(
            bucket.list("odd/", Some(key), 1).await.unwrap(),
            [next.as_str()]
        );
        assert!(bucket.copy(key, "copy of odd").await.unwrap());
        let whole = bucket.get("copy of odd", 0).await.unwrap().unwrap().body;
        let end = (whole.slice(whole.len() - 8..), whole.len() as u64);
        assert_eq!(bucket.get_end(key, 8).await.unwrap(), Some(end));
    }
    assert_eq!(keys.len(), devices.len());
}

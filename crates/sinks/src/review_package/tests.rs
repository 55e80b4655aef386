use std::fs;
use std::path::Path;
use std::sync::Arc;

use nats_sink_model::json::Json;
use nats_sink_model::record::{Record, Timestamp};
use nats_sink_model::sink::suite::{Destination, SUBJECT};
use nats_sink_model::sink::{Outcome, Sink, async_trait};
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use nats_sink_storage::suite::read_back;

use super::ReviewPackageConfig;
use crate::test_folder::Scratch;

struct Packages(Scratch);

impl Packages {
    fn config(&self, settings: &str) -> ReviewPackageConfig {
        self.0
            .config(&format!(r#"{{"enabled": true, {settings}}}"#))
    }

    fn sink(&self, settings: &str) -> Box<dyn Sink> {
        self.config(settings).open(&SinkContext::default()).unwrap()
    }

    async fn write(&self, settings: &str, record: &Record) -> Outcome {
        let batch = [Arc::new(record.clone())];
        self.sink(settings).write(&batch).await.unwrap().remove(0)
    }
}

#[async_trait]
impl Destination for Packages {
    fn open(&self) -> Box<dyn Sink> {
        self.sink(r#""max_payload_bytes": 100"#)
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        read_back(&self.config(WITH_PAYLOAD)).await
    }

    fn bad_record(&self, sequence: u64) -> Record {
        Record::sample(sequence, SUBJECT, "x".repeat(101))
    }

    async fn break_down(&self) {
        self.0.break_down();
    }

    async fn mend(&self) {
        self.0.mend();
    }
}

mod suite {
    nats_sink_model::sink_suite!(super::Packages(super::Scratch::new()));
}

const WITH_PAYLOAD: &str = r#""include_payload": true"#;

#[tokio::test]
async fn a_package_that_is_damaged_or_incomplete_is_no_duplicate() {
    let damages: [fn(&Path); 3] = [
        |package| fs::write(package.join("manifest.json"), "{}").unwrap(),
        |package| fs::remove_file(package.join("payload.bin")).unwrap(),
        |package| fs::write(package.join("hashes.json"), "").unwrap(),
    ];
    for damage in damages {
        let (packages, record) = (Packages(Scratch::new()), Record::sample(1, "a", "1"));
        packages.write(WITH_PAYLOAD, &record).await;
        damage(&packages.0.entries()[0]);
        assert_eq!(packages.write(WITH_PAYLOAD, &record).await, Outcome::Stored);
        assert_eq!(
            packages.write(WITH_PAYLOAD, &record).await,
            Outcome::Duplicate
        );
        assert_eq!(packages.0.entries().len(), 2);
    }
}

#[tokio::test]
async fn a_package_without_its_payload_stands_only_for_another_without() {
    let (packages, record) = (Packages(Scratch::new()), Record::sample(1, "a", "1"));
    let without = r#""include_payload": false, "max_payload_bytes": 0"#;
    assert_eq!(packages.write(without, &record).await, Outcome::Stored);
    fs::write(packages.0.entries()[0].join("notes.txt"), "reviewed").unwrap();
    assert_eq!(packages.write(without, &record).await, Outcome::Duplicate);
    assert_eq!(packages.write(WITH_PAYLOAD, &record).await, Outcome::Stored);
}

#[tokio::test]
async fn the_fail_policy_refuses_a_second_reading_but_not_a_redelivery() {
    let (packages, mut record) = (Packages(Scratch::new()), Record::sample(1, "a", "1"));
    let fail = r#""duplicate_policy": "fail""#;
    packages.write(fail, &record).await;
    record.received_at = Timestamp::from_micros(record.received_at.epoch_micros() + 5);
    assert!(matches!(
        packages.write(fail, &record).await,
        Outcome::Rejected(_)
    ));
    record.origin.deliveries = 2;
    assert_eq!(packages.write(fail, &record).await, Outcome::Duplicate);
}

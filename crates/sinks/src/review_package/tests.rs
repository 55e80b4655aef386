use std::fs;
use std::path::Path;

use nats_sink_model::json::Json;
use nats_sink_model::record::{Record, Timestamp};
use nats_sink_model::sink::suite::{Destination, SUBJECT};
use nats_sink_model::sink::{Outcome, Sink, async_trait};

use super::ReviewPackageConfig;
use crate::test_folder::TestFolder;

const WITH_PAYLOAD: &str = r#"{"enabled": true, "include_payload": true}"#;

type Packages = TestFolder<ReviewPackageConfig>;

/// A package takes any payload, so the suite's bad record is one that is too large.
struct SmallPackages(Packages);

#[async_trait]
impl Destination for SmallPackages {
    fn open(&self) -> Box<dyn Sink> {
        self.0.open()
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        self.0.read_back().await
    }

    fn bad_record(&self, sequence: u64) -> Record {
        Record::sample(sequence, SUBJECT, "x".repeat(101))
    }

    async fn break_down(&self) {
        self.0.break_down().await;
    }

    async fn mend(&self) {
        self.0.mend().await;
    }
}

mod suite {
    const SETTINGS: &str = r#"{"enabled": true, "max_payload_bytes": 100}"#;

    nats_sink_model::sink_suite!(super::SmallPackages(super::Packages::new(SETTINGS)));
}

#[tokio::test]
async fn a_package_that_is_damaged_or_incomplete_is_no_duplicate() {
    let damages: [fn(&Path); 3] = [
        |package| fs::write(package.join("manifest.json"), "{}").unwrap(),
        |package| fs::remove_file(package.join("payload.bin")).unwrap(),
        |package| fs::write(package.join("hashes.json"), "").unwrap(),
    ];
    for damage in damages {
        let (packages, record) = (Packages::new(WITH_PAYLOAD), Record::sample(1, "a", "1"));
        packages.write_one(&record).await;
        damage(&packages.entries()[0]);
        assert_eq!(packages.write_one(&record).await, Outcome::Stored);
        assert_eq!(packages.write_one(&record).await, Outcome::Duplicate);
        assert_eq!(packages.entries().len(), 2);
    }
}

#[tokio::test]
async fn a_package_without_its_payload_stands_only_for_another_without() {
    let without = r#"{"enabled": true, "include_payload": false, "max_payload_bytes": 0}"#;
    let (mut packages, record) = (Packages::new(without), Record::sample(1, "a", "1"));
    assert_eq!(packages.write_one(&record).await, Outcome::Stored);
    fs::write(packages.entries()[0].join("notes.txt"), "reviewed").unwrap();
    assert_eq!(packages.write_one(&record).await, Outcome::Duplicate);
    packages.reconfigure(WITH_PAYLOAD);
    assert_eq!(packages.write_one(&record).await, Outcome::Stored);
}

#[tokio::test]
async fn the_fail_policy_refuses_a_second_reading_but_not_a_redelivery() {
    let fail = r#"{"enabled": true, "duplicate_policy": "fail"}"#;
    let (packages, mut record) = (Packages::new(fail), Record::sample(1, "a", "1"));
    packages.write_one(&record).await;
    record.received_at = Timestamp::from_micros(record.received_at.epoch_micros() + 5);
    assert!(matches!(
        packages.write_one(&record).await,
        Outcome::Rejected(_)
    ));
    record.origin.deliveries = 2;
    assert_eq!(packages.write_one(&record).await, Outcome::Duplicate);
}

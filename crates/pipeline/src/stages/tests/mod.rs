//! Each stage's rules, tried through [`Stages`]. Signatures and hashes come from nats-sinks 0.4.3.

mod authenticity;
mod custody;
mod decoding;
mod lanes;
mod metadata;
mod policies;
mod sealing;
mod transform;

use std::sync::Arc;

use nats_sink_model::config::{EMPTY_LIST, Setting, empty_object};
use nats_sink_model::encryption::EncryptionConfig;
use nats_sink_model::metrics::Metrics;
use nats_sink_model::record::{ErrorType, Record, Rejection};
use nats_sink_transform::decode::DecodeRule;

use super::routing::Router;
use super::*;
use crate::delivery::PriorityLanesConfig;
use crate::ports::{Prepare, Prepared, Verdict};

const KEY: &str = "ZXhhbXBsZS1leGFtcGxlLWV4YW1wbGUtZXhhbXBsZS0=";

nats_sink_model::section! {
    struct Sections {
        message_metadata: MessageMetadataConfig = empty_object(),
        mission_metadata: MissionMetadataConfig = empty_object(),
        security_labels: SecurityLabelsConfig = empty_object(),
        message_authenticity: MessageAuthenticityConfig = empty_object(),
        decode: Vec<DecodeRule> = EMPTY_LIST,
        transform: TransformConfig = empty_object(),
        encryption: EncryptionConfig = empty_object(),
        size_policy: SizePolicyConfig = empty_object(),
        pre_sink_policy: PreSinkPolicyConfig = empty_object(),
        custody: CustodyConfig = empty_object(),
        priority_lanes: PriorityLanesConfig = empty_object(),
    }
}

pub(crate) struct Bench {
    pub stages: Stages,
    metrics: Arc<Metrics>,
}

impl Bench {
    /// From the members of a config. `$KEY` stands for a key.
    pub fn new(members: &str) -> Self {
        let text = format!("{{{}}}", members.replace("$KEY", KEY));
        let sections = Sections::from_json(&text).unwrap();
        let settings = StageSettings {
            message_metadata: &sections.message_metadata,
            mission_metadata: &sections.mission_metadata,
            security_labels: &sections.security_labels,
            message_authenticity: &sections.message_authenticity,
            decode: &sections.decode,
            schema_registry: None,
            transform: &sections.transform,
            encryption: &sections.encryption,
            size_policy: &sections.size_policy,
            pre_sink_policy: &sections.pre_sink_policy,
            custody: &sections.custody,
            priority_lanes: &sections.priority_lanes,
            has_fields_in_clear: false,
            changes: None,
        };
        let metrics = Arc::new(Metrics::default());
        let stages = Stages::new(settings, Router::single(), Arc::clone(&metrics)).unwrap();
        Self { stages, metrics }
    }

    fn prepare(&self, record: Record) -> Prepared {
        self.stages.prepare(vec![record]).remove(0)
    }

    #[track_caller]
    fn passed(&self, record: Record) -> Arc<Record> {
        let Prepared {
            record, verdict, ..
        } = self.prepare(record);
        assert!(matches!(verdict, Verdict::Deliver(_)), "{verdict:?}");
        record
    }

    #[track_caller]
    fn rejected(&self, record: Record) -> Rejection {
        match self.prepare(record).verdict {
            Verdict::Reject(rejection) => rejection,
            verdict => panic!("not rejected: {verdict:?}"),
        }
    }

    #[track_caller]
    fn assert_refuses(&self, record: Record, (stage, error_type): (&str, ErrorType), words: &str) {
        let rejection = self.rejected(record);
        assert_eq!((rejection.stage, rejection.error_type), (stage, error_type));
        assert!(rejection.reason.as_str().contains(words), "{rejection}");
    }
}

fn message(subject: &str, payload: impl AsRef<[u8]>, headers: &[(&str, &str)]) -> Record {
    let mut record = Record::sample(1, subject, payload.as_ref().to_vec());
    record.headers = headers.iter().copied().collect();
    record
}

fn with_header(name: &str, value: &str) -> Record {
    message("orders.new", "{}", &[(name, value)])
}

#[test]
fn stages_that_are_off_ignore_their_settings_and_headers() {
    let bench = Bench::new(
        r#""mission_metadata": {"default": {"a": 1}}, "security_labels": {"default": {}},
        "message_authenticity": {"rules": [{"subject": ">", "key_id": "k", "key_b64_env": "UNSET"}]},
        "encryption": {"key_b64_env": "UNSET"}, "size_policy": {"max_payload_bytes": 0},
        "pre_sink_policy": {"rules": [{"require_priority": true}]}"#,
    );
    let record = bench.passed(with_header("Nats-Sinks-Mission-Metadata", "{broken"));
    assert_eq!(record.payload().text(), Some("{}"));
    assert!(record.mission_metadata.is_none() && record.security_labels.is_none());
    assert!(record.custody.is_none() && bench.stages.max_batch_records().is_none());
}

#[test]
fn large_records_that_threads_share_come_back_in_their_order() {
    let lengths = [300_000, 2, 100_000, 200_000, 300_000, 7];
    let batch = lengths.map(|length| message("a", vec![b'x'; length], &[]));
    let prepared = Bench::new(r#""custody": {}"#).stages.prepare(batch.into());
    let seen = prepared
        .iter()
        .map(|it| (it.position, it.record.payload().len()));
    assert!(seen.eq(lengths.into_iter().enumerate()));
}

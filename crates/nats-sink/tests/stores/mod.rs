//! The Oracle NoSQL and Coherence sinks, against recorders that are built on Oracle's own clients.

mod coherence;
mod oracle_nosql;
mod peer;
mod store;

use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::{Outcome, Sink};
use serde_json::json;

use store::Store;

fn message(sequence: u64, payload: &str) -> Record {
    Record::sample(sequence, "a", payload.to_owned())
}

fn with_id(sequence: u64, id: &str) -> Record {
    let mut record = message(sequence, &format!(r#"{{"n":{sequence}}}"#));
    record.headers = [("Nats-Msg-Id", id)].into_iter().collect();
    record
}

/// What becomes of one record, and why.
async fn fate(sink: &dyn Sink, record: Record) -> String {
    match sink.write(&[Arc::new(record)]).await.as_deref() {
        Ok([Outcome::Stored]) => "stored".into(),
        Ok([Outcome::Duplicate]) => "duplicate".into(),
        Ok([Outcome::Rejected(rejection)]) => format!("rejected: {}", rejection.reason),
        Ok([Outcome::Suspect(rejection)]) => format!("suspect: {}", rejection.reason),
        Ok([Outcome::Retry(reason)]) => format!("waits: {reason}"),
        Err(error) => format!("waits: {error}"),
        other => panic!("{other:?}"),
    }
}

async fn assert_fate(sink: &dyn Sink, record: Record, kind: &str, why: &str) {
    let fate = fate(sink, record).await;
    assert!(fate.starts_with(kind) && fate.contains(why), "{fate}");
    assert!(!fate.contains("own words"), "{fate}");
}

async fn each_policy_acts_on_a_second_message_with_the_same_id(store: &Store) {
    for (policy, second, kept) in [
        ("skip_existing", "duplicate", 1),
        ("replace", "stored", 2),
        ("fail_existing", "rejected", 1),
    ] {
        let sink = store.sink(json!({"key_strategy": "message_id", "duplicate_policy": policy}));
        assert_eq!(fate(&*sink, with_id(1, "x")).await, "stored");
        assert_fate(&*sink, with_id(2, "x"), second, "").await;
        assert_fate(&*sink, message(3, "1"), "rejected", "Nats-Msg-Id").await;
        let documents = store.reset().await.documents;
        assert_eq!(documents.len(), 1);
        assert_eq!(documents["message-id:x"]["payload"]["n"], kept, "{policy}");
    }
}

/// `variable` holds a sink section as JSON. The second write reads the first back.
async fn write_twice_to_a_real_store(variable: &str, prepare: impl FnOnce()) {
    let section = std::env::var(variable).expect(variable);
    prepare();
    let mut section: serde_json::Value = serde_json::from_str(&section).expect("a sink section");
    section["key_prefix"] = format!("live-{:08x}", fastrand::u32(..)).into();
    section["key_strategy"] = "stream_sequence".into();
    section["duplicate_policy"] = "skip_existing".into();
    let sink = store::open(&section).unwrap();
    for expected in ["stored", "duplicate"] {
        let record = message(1, r#"{"text":"é","big":123456789012345678901234567890}"#);
        assert_eq!(fate(&*sink, record).await, expected);
    }
}

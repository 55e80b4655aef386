use std::sync::Arc;

use nats_sink_model::config::Setting;
use nats_sink_model::record::Record;
use nats_sink_model::sink::{Outcome, SinkConfig, SinkContext};

#[tokio::test]
async fn a_batch_is_stored_once() {
    let root = tempfile::tempdir().unwrap();
    let text = format!(r#"{{"directory": "{}/a/b"}}"#, root.path().display());
    let config = super::config::FileConfig::from_json(&text).unwrap();
    let sink = config.open(&SinkContext::default()).unwrap();
    sink.check().await.unwrap();
    let batch: Vec<_> = (0..300)
        .map(|n| Arc::new(Record::sample(n, "a", "1")))
        .collect();
    assert_eq!(
        sink.write(&batch).await.unwrap(),
        vec![Outcome::Stored; 300]
    );
    assert_eq!(
        sink.write(&batch).await.unwrap(),
        vec![Outcome::Duplicate; 300]
    );
}

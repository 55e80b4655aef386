//! What `nats-sink-observe` makes of the snapshots of real workers.

use std::fs;

use nats_sink_model::metrics::Snapshot;
use serde_json::json;

use crate::support::{Command, Config, Rig};

const EXPORTERS: [&str; 10] = [
    "otlp",
    "elastic",
    "grafana-alloy",
    "splunk-hec",
    "statsd",
    "datadog",
    "syslog",
    "cloudwatch",
    "azure-monitor",
    "oci-monitoring",
];

/// Runs the worker, and gives the id in its snapshot.
async fn run(rig: &Rig, config: &Config) -> String {
    rig.js.publish("orders.new", "{}").await;
    config.drain().await.expect_code(0);
    let text = fs::read(config.json["metrics"]["snapshot_file"].as_str().unwrap()).unwrap();
    Snapshot::parse(&text).unwrap().worker_id.unwrap()
}

#[tokio::test]
async fn every_exporter_names_the_worker_by_an_id_that_is_its_own_and_survives_a_restart() {
    let rig = Rig::start().await;
    let [first, second] = [(); 2].map(|()| {
        let config = rig.config();
        let file = config.directory().join("metrics.json");
        config.merge(json!({"metrics": {"enabled": true, "snapshot_file": file}}))
    });
    let id = run(&rig, &first).await;
    assert_ne!(run(&rig, &second).await, id);
    assert_eq!(run(&rig, &first).await, id);

    let on = json!({"enabled": true});
    let otlp = json!({"enabled": true, "endpoint": "http://127.0.0.1:1/v1/metrics"});
    let resource = "/subscriptions/s/resourceGroups/g/providers/p/t/n";
    let mut policy = json!({
        "enabled": true, "allowed_metrics": ["messages_acked_total"],
        "otlp": otlp, "elastic": otlp, "grafana_alloy": otlp,
        "statsd": on, "datadog": on, "syslog": on,
        "splunk_hec": {"enabled": true, "endpoint": "http://127.0.0.1:1/services/collector/event", "token_env": "T"},
        "cloudwatch": {"enabled": true, "region": "eu-west-1"},
        "azure_monitor": {"enabled": true, "resource_id": resource, "location": "westeurope", "token_env": "T"},
        "oci_monitoring": {"enabled": true, "region": "eu-frankfurt-1", "compartment_id": "ocid1.compartment.oc1..dummy"},
    });
    for is_included in [true, false] {
        fs::write(first.directory().join("policy.json"), policy.to_string()).unwrap();
        for exporter in EXPORTERS {
            let export = Command::new(env!("CARGO_BIN_EXE_nats-sink-observe"))
                .arg(format!("{exporter}-export"))
                .args(["metrics.json", "policy.json", "--dry-run"])
                .current_dir(first.directory());
            let shown = export.exits_with(0).await.stdout;
            assert_eq!(shown.contains(&id), is_included, "{exporter}: {shown}");
        }
        policy["include_worker_id"] = false.into();
    }
}

//! What is refused at the start, and the other commands that take several configs.

use std::fs;

use serde_json::json;

use super::Site;
use crate::support::{assert_hides, assert_says};

#[tokio::test]
async fn what_cannot_run_in_one_process_is_refused_before_anything_starts() {
    let site = Site::start().await;
    let empty = site.command("run pipelines").exits_with(2).await;
    assert_says(&empty.stderr, &["the folder holds no config"]);
    let custody =
        json!({"enabled": true, "ledger": {"directory": "l", "signing_key_b64_env": "K"}});
    site.write("a", json!({ "custody": custody }));
    for (sections, fault) in [
        (json!({"sinc": 1}), "b.json:"),
        (json!({"nats": {"stream": "A"}}), "would share the consumer"),
        (
            json!({"logging": {"level": "ERROR"}}),
            "differ in the section logging",
        ),
        (
            json!({"metrics": {"snapshot_file": "m"}}),
            "differ in the section metrics",
        ),
        (json!({ "custody": custody }), "would share the ledger"),
    ] {
        site.write("b", sections);
        for command in ["run pipelines", "validate pipelines"] {
            assert_says(&site.command(command).exits_with(2).await.stderr, &[fault]);
        }
    }
    site.write("b", json!({}));
    fs::copy(site.path("pipelines/b.json"), site.path("b.yaml")).unwrap();
    let overridden = site
        .command("run pipelines")
        .env("NATS_SINKS_NATS_CONSUMER", "c");
    for (command, fault) in [
        (site.command("run pipelines"), "a: "),
        (
            site.command("run pipelines b.yaml"),
            "would both be the pipeline b",
        ),
        (
            site.command("run pipelines --set nats.subject=x"),
            "nats.subject is replaced",
        ),
        (overridden, "nats.consumer is replaced"),
    ] {
        assert_says(&command.exits_with(2).await.stderr, &[fault]);
    }
    assert!(!site.path("all.db").exists());
}

#[tokio::test]
async fn validate_tells_unset_names_apart_and_knows_the_variables_of_every_config() {
    let site = Site::start().await;
    let write = |name, url: &str, consumer: &str| {
        let nats = json!({"url": url, "stream": "S", "consumer": consumer});
        site.write(name, json!({ "nats": nats }));
    };
    write("a", "${EAST}", "${NATS_SINKS_FIRST}");
    for (url, consumer, status) in [
        ("${EAST}", "${SECOND}", 0),
        ("${WEST}", "${NATS_SINKS_FIRST}", 0),
        ("${EAST}", "${NATS_SINKS_FIRST}", 2),
    ] {
        write("b", url, consumer);
        site.command("validate pipelines").exits_with(status).await;
    }
    write("b", "${EAST}", "second");
    let validate = site.command("validate pipelines");
    let validate = validate.env("NATS_SINKS_FIRST", "first");
    let valid = validate.env("NATS_SINKS_STRAY", "x").exits_with(0).await;
    assert_says(&valid.stderr, &["NATS_SINKS_STRAY: this variable has no"]);
    assert_hides(&valid.stderr, "NATS_SINKS_FIRST");
}

#[tokio::test]
async fn validate_doctor_and_status_report_on_each_pipeline() {
    let site = Site::start().await;
    site.add("a", 1, json!({})).await;
    site.command("run pipelines --until-drained")
        .exits_with(0)
        .await;
    site.publish("a", 7).await;
    site.write("missing", json!({}));

    let valid = site.command("validate pipelines").exits_with(0).await;
    assert_says(
        &valid.stdout,
        &["a: Active sink: sqlite", "missing: Active sink: sqlite"],
    );

    let findings = site
        .command("doctor pipelines --json")
        .exits_with(1)
        .await
        .json();
    assert_eq!(findings[0]["pipeline"], "a");
    assert_eq!(findings[0]["errors"], 0);
    assert!(findings[1]["errors"].as_u64() > Some(0), "{findings}");

    let statuses = site
        .command("status pipelines --json")
        .exits_with(1)
        .await
        .json();
    assert_eq!(statuses[0]["lag"], 7);
    assert!(statuses[1]["error"].is_string(), "{statuses}");

    let table = site
        .command("status pipelines --max-lag 6")
        .exits_with(1)
        .await;
    let row: Vec<_> = table
        .stdout
        .lines()
        .nth(1)
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(row[..4], ["a", "7", "0.0/s", "off"]);
    assert_says(
        &table.stderr,
        &["a: The lag is 7", "Runtime error: missing: "],
    );
}

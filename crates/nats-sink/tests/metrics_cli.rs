//! `nats-sink-metrics`, run on snapshot files.

use std::{fs, io, process};

use nats_sink_model::config::Setting;
use nats_sink_model::metrics::{Counter, Metrics, MetricsConfig};
use nats_sink_observe::SnapshotWriter;
use serde_json::{Value, json};

use crate::support::{Command, Finished, assert_says};

const PROGRAM: &str = env!("CARGO_BIN_EXE_nats-sink-metrics");

fn sample() -> Value {
    json!({
        "schema": "nats_sinks.metrics.snapshot.v1",
        "namespace": "shop",
        "generated_at_epoch_seconds": 86_400.25,
        "counters": {"messages_dlq_total": 7, "batches_written_total": 9},
        "gauges": {"current_batch_messages": 8.0},
        "observations": {
            "message_ack_seconds": {"count": 20, "sum": 2.0 / 3.0, "min": 2e-6, "max": 0.5, "last": 0.1}
        },
        "labeled_metrics": [
            {"name": "messages_dlq_total", "kind": "counter", "value": 5, "labels": {"family": "eu.orders"}}
        ]
    })
}

/// Runs a command line in a directory where `m.json` holds `snapshot`.
async fn run_on(snapshot: impl ToString, line: &str, code: i32) -> Finished {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("m.json"), snapshot.to_string()).unwrap();
    let command = Command::new(PROGRAM).words(line);
    command.current_dir(&directory).exits_with(code).await
}

async fn lines(line: &str) -> Vec<String> {
    let output = run_on(sample(), line, 0).await.stdout;
    output.lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn show_prints_an_aligned_table_without_legacy_names() {
    assert_eq!(
        lines("show m.json --kind counter").await,
        [
            "KIND     METRIC              LABELS            VALUE  DESCRIPTION",
            "counter  messages_dlq_total  family=eu.orders      5  Messages copied to the dead-letter subject.",
            "counter  messages_dlq_total  -                     7  Messages copied to the dead-letter subject.",
        ]
    );
}

#[tokio::test]
async fn show_filters_and_sorts_shell_variables() {
    assert_eq!(
        lines(
            "show m.json -f shell -m *_total -m *.[ms][iu]? --include-legacy --sort value --reverse"
        )
        .await,
        [
            "BATCHES_WRITTEN_TOTAL=9",
            "MESSAGES_DLQ_TOTAL=7",
            "MESSAGES_DLQ_TOTAL_FAMILY_EU_ORDERS=5",
            "MESSAGE_ACK_SECONDS_SUM=0.666666666667",
            "MESSAGE_ACK_SECONDS_MIN=2e-06",
        ]
    );
    assert_eq!(
        lines("show m.json -f names --sort kind -m *.max -m c* -m b* --include-legacy").await,
        [
            "batches_written_total",
            "current_batch_messages",
            "message_ack_seconds.max"
        ]
    );
}

#[tokio::test]
async fn json_and_json_lines_hold_the_same_rows() {
    let row = r#"{"description": "Time to send a batch of ACKs.", "kind": "observation", "labels": {}, "name": "message_ack_seconds.count", "stat": "count", "value": 20.0}"#;
    assert_eq!(lines("show m.json -f jsonl -m *.count").await, [row]);
    let document = lines("show m.json -f json -m *.count").await.concat();
    assert_eq!(
        serde_json::from_str::<Value>(&document).unwrap(),
        json!({
            "schema": "nats_sinks.metrics.snapshot.v1",
            "namespace": "shop",
            "generated_at_epoch_seconds": 86_400.25,
            "metrics": [serde_json::from_str::<Value>(row).unwrap()]
        })
    );
}

#[tokio::test]
async fn prometheus_text_keeps_the_lines_of_a_metric_together_in_any_order() {
    assert_eq!(
        lines("show m.json -f prometheus --namespace x --sort value -m *.count -m *.sum -m *dlq*")
            .await,
        [
            "# HELP x_message_ack_seconds Time to send a batch of ACKs.",
            "# TYPE x_message_ack_seconds summary",
            "x_message_ack_seconds_sum 0.666666666667",
            "x_message_ack_seconds_count 20",
            "# HELP x_messages_dlq_total Messages copied to the dead-letter subject.",
            "# TYPE x_messages_dlq_total counter",
            "x_messages_dlq_total{family=\"eu.orders\"} 5",
            "x_messages_dlq_total 7",
        ]
    );
}

#[tokio::test]
async fn a_name_outside_the_catalogue_is_shown_but_is_kept_from_prometheus() {
    let mut snapshot = sample();
    let name = "x".repeat(70_000);
    snapshot["gauges"] = json!({&name: 1});
    let shown = run_on(&snapshot, "show m.json -k gauge", 0).await;
    assert!(shown.stdout.contains(&name));
    let refused = run_on(&snapshot, "show m.json -f prometheus", 2).await;
    assert!(refused.stderr.contains("unknown metric name: xxx"));
}

#[tokio::test]
async fn get_prints_the_total_or_the_default_or_exits_with_4() {
    assert_eq!(
        lines("get m.json messages_dlq_total --default 0").await,
        ["7"]
    );
    assert_eq!(lines("get m.json message_ack_seconds.last").await, ["0.1"]);
    assert_eq!(
        lines("get m.json batches_written_total --include-legacy").await,
        ["9"]
    );
    assert_eq!(lines("get m.json absent --default -1").await, ["-1"]);
    let missing = run_on(sample(), "get m.json batches_written_total", 4).await;
    assert_eq!(missing.log(), "Metric not found: batches_written_total\n");
}

#[tokio::test]
async fn extra_metrics_are_shown_on_request_and_get_sums_their_labels() {
    let mut snapshot = sample();
    let row = |stage, value| json!({"name": "dead_letters_total", "kind": "counter", "value": value, "labels": {"stage": stage}});
    snapshot["extra_metrics"] = json!([row("sink", 2), row("routing", 3)]);
    let output = async |line| run_on(&snapshot, line, 0).await.stdout;
    assert!(!output("show m.json").await.contains("dead_letters_total"));
    let with_extra = output("show m.json --include-extra").await;
    assert_says(&with_extra, &["dead_letters_total"]);
    assert_eq!(output("get m.json dead_letters_total").await, "5\n");
}

#[tokio::test]
async fn a_stale_snapshot_exits_with_3_unless_it_is_allowed() {
    let line = "show m.json -f names -k gauge --stale-after-seconds 60";
    let refused = run_on(sample(), line, 3).await;
    let allowed = run_on(sample(), &format!("{line} --allow-stale"), 0).await;
    assert_eq!(refused.stdout, "");
    assert_eq!(allowed.stdout, "current_batch_messages\n");
    for warning in [refused.stderr, allowed.stderr] {
        assert!(
            warning.starts_with("Metrics snapshot is stale: age="),
            "{warning}"
        );
        assert!(warning.ends_with("s limit=60.0s\n"), "{warning}");
    }
}

#[tokio::test]
async fn a_snapshot_that_was_just_written_is_read_and_is_not_stale() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("m.json");
    let section = json!({"enabled": true, "snapshot_file": path}).to_string();
    let metrics = Metrics::default();
    metrics.add(Counter::MessagesAcked, 3);
    let writer =
        SnapshotWriter::start(&MetricsConfig::from_json(&section).unwrap(), metrics.into());
    drop(writer.unwrap().unwrap());
    let line = "show m.json -f shell --stale-after-seconds 3600";
    let shown = run_on(fs::read_to_string(path).unwrap(), line, 0).await;
    assert_eq!(shown.log(), "MESSAGES_ACKED_TOTAL=3\n");
}

#[tokio::test]
async fn a_snapshot_that_cannot_be_read_exits_with_2_and_names_the_cause() {
    for (text, line, cause) in [
        ("", "show absent.json", "absent.json: No such file"),
        ("", "show .", ".: Is a directory"),
        ("{", "get m.json a --default 0", "m.json: not valid JSON"),
        (r#"{"a": 1, "a": 1}"#, "show m.json", "already has"),
        (r#"{"nats": {}}"#, "show m.json", "metrics.snapshot_file"),
        (&" ".repeat(2 << 20), "show m.json", "1 MiB"),
    ] {
        let refused = run_on(text, line, 2).await;
        assert!(refused.stderr.contains(cause), "{}", refused.stderr);
        assert_eq!(refused.stdout, "");
    }
}

#[tokio::test]
async fn a_flag_that_makes_no_sense_exits_with_2() {
    for (line, cause) in [
        ("", "Usage"),
        ("--", "Usage"),
        ("show m.json -f yaml", "prometheus"),
        ("show m.json -m [a", "`]`"),
        ("show m.json --stale-after-seconds -1", "0 or more"),
        ("show m.json --stale-after-seconds nan", "0 or more"),
        (
            "show m.json -f prometheus --namespace 1a",
            "--namespace must",
        ),
    ] {
        let refused = run_on(sample(), line, 2).await;
        assert!(refused.stderr.contains(cause), "{}", refused.stderr);
    }
}

#[tokio::test]
async fn describe_lists_counters_then_gauges_then_observations() {
    let described: Vec<Value> =
        serde_json::from_str(&lines("describe -f json").await.concat()).unwrap();
    let column = |key| -> Vec<_> {
        described
            .iter()
            .map(|metric| metric[key].as_str().unwrap())
            .collect()
    };
    let mut kinds = column("kind");
    kinds.dedup();
    assert_eq!(kinds, ["counter", "gauge", "histogram"]);
    assert_eq!(lines("describe -f names").await, column("name"));
    assert_eq!(lines("describe").await.len(), described.len() + 1);
}

#[tokio::test]
async fn the_version_is_printed_bare() {
    assert_eq!(lines("--version").await, [env!("CARGO_PKG_VERSION")]);
}

#[tokio::test]
async fn installing_completion_writes_one_script_and_no_start_up_file() {
    let home = tempfile::tempdir().unwrap();
    let run = |flag| {
        Command::new(PROGRAM)
            .arg(flag)
            .env("HOME", home.path())
            .env("SHELL", "/bin/bash")
            .finish()
    };
    let script = run("--show-completion").await.expect_code(0).stdout;
    assert!(script.contains("--stale-after-seconds"));
    run("--install-completion").await.expect_code(0);
    let path = home
        .path()
        .join(".local/share/bash-completion/completions/nats-sink-metrics");
    assert_eq!(fs::read_to_string(path).unwrap().trim(), script.trim());
    assert_eq!(fs::read_dir(&home).unwrap().count(), 1);
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let mut command = process::Command::new(PROGRAM);
    let output = command.arg("describe").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

//! What a running worker shows of itself: its endpoint, its figures and its log.

use std::fs;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Config, Process, Rig, assert_says, json_lines, wait_until};

pub struct Served {
    pub worker: Process,
    address: String,
}

impl Served {
    pub async fn start(config: &Config) -> Self {
        Self::of(config.command("run --listen 127.0.0.1:0").spawn()).await
    }

    pub async fn of(mut worker: Process) -> Self {
        let line = worker.wait_for_log("serving /metrics").await;
        let address = line.split_once("http://").unwrap().1.to_owned();
        Self { worker, address }
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.address).await.unwrap();
        let request = format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        let body = answer.split_once("\r\n\r\n").unwrap().1;
        (answer[9..12].parse().unwrap(), body.to_owned())
    }

    pub async fn wait_for_readiness(&self, status: u16, words: &str) {
        wait_until(&format!("/readyz to say {words:?}"), async || {
            let answer = self.get("/readyz").await;
            answer.0 == status && answer.1.contains(words)
        })
        .await;
    }

    /// Of the only pipeline. `series` leaves out the labels that name it.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics").await.1;
        let prefix = format!("nats_sinks_{series} ");
        let value = |line: &str| unnamed(line).strip_prefix(&prefix)?.parse().ok();
        text.lines().find_map(value)
    }

    pub async fn wait_for_metric(&self, series: &str, holds: impl Fn(f64) -> bool) {
        wait_until(series, async || {
            self.metric(series).await.is_some_and(&holds)
        })
        .await;
    }
}

fn unnamed(sample: &str) -> String {
    let Some((name, labels)) = sample.split_once("{pipeline=") else {
        return sample.to_owned();
    };
    // The three values take six quotes.
    match labels.splitn(7, '"').last().unwrap().split_at(1) {
        (",", rest) => format!("{name}{{{rest}"),
        (_, rest) => format!("{name}{rest}"),
    }
}

/// The file sink cannot store while a file stands where its directory should.
fn block_output(config: &Config) {
    let _ = fs::rename(config.output(), config.directory().join("moved"));
    fs::write(config.output(), "").unwrap();
}

#[tokio::test]
async fn the_endpoint_counts_what_was_stored_and_refused_and_shows_none_of_it() {
    let rig = Rig::start().await;
    rig.js.publish("orders.hush", r#"{"hush": 1}"#).await;
    rig.js.publish("orders.hush", "hush").await;
    let config = rig.config().strict();
    let served = Served::start(&config).await;
    served.wait_for_readiness(200, "ready").await;
    for (series, value) in [
        ("messages_acked_total", 2.0),
        (
            r#"dead_letters_total{error_type="SerializationError",stage="sink"}"#,
            1.0,
        ),
        ("messages_nacked_total", 0.0),
        ("consumer_pending_messages", 0.0),
        ("held_bytes", 0.0),
        ("oldest_unsettled_age_seconds", 0.0),
        ("ready", 1.0),
    ] {
        served.wait_for_metric(series, |found| found == value).await;
    }
    let writes = r#"sink_write_seconds_bucket{sink="file",le="+Inf"}"#;
    served.wait_for_metric(writes, |count| count >= 1.0).await;
    assert!(!served.get("/metrics").await.1.contains("hush"));
    assert_eq!(served.get("/other").await.0, 404);
}

#[tokio::test]
async fn readiness_fails_while_nats_is_down_and_liveness_does_not() {
    let mut rig = Rig::start().await;
    let config = rig.config();
    let served = Served::start(&config).await;
    served.wait_for_readiness(200, "ready").await;
    rig.server.stop().await;
    served.wait_for_readiness(503, "nats: not connected").await;
    assert_eq!(served.get("/healthz").await, (200, "ok\n".into()));
    rig.restart_server().await;
    served.wait_for_readiness(200, "ready").await;
}

#[tokio::test]
async fn a_sink_that_cannot_store_shows_in_readiness_lag_and_age() {
    let rig = Rig::with_orders(50).await;
    let config = rig.config_with(json!({
        "delivery": {"batch_size": 1, "retry_backoff_ms": 200, "retry_backoff_max_ms": 200},
        "metrics": {"stalled_after_seconds": 0.3},
    }));
    block_output(&config);
    let served = Served::start(&config).await;
    served
        .wait_for_readiness(503, "sink file: cannot store")
        .await;
    served
        .wait_for_readiness(503, "backlog: messages wait")
        .await;
    served
        .wait_for_metric("consumer_pending_messages", |lag| lag > 0.0)
        .await;
    served
        .wait_for_metric("oldest_unsettled_age_seconds", |age| age > 0.3)
        .await;
    fs::remove_file(config.output()).unwrap();
    served.wait_for_readiness(200, "ready").await;
    served
        .wait_for_metric("oldest_unsettled_age_seconds", |age| age == 0.0)
        .await;
}

#[tokio::test]
async fn a_sink_that_is_down_fails_readiness_with_no_message_to_show_it() {
    let rig = Rig::start().await;
    let config = rig.config();
    block_output(&config);
    let served = Served::start(&config).await;
    served
        .wait_for_readiness(503, "sink file: fails its check")
        .await;
    fs::remove_file(config.output()).unwrap();
    served.wait_for_readiness(200, "ready").await;
}

#[tokio::test]
async fn messages_that_fill_the_pending_limit_fail_readiness() {
    let rig = Rig::start().await;
    rig.create_consumer(json!({"max_ack_pending": 2})).await;
    for _ in 0..3 {
        rig.js.publish("orders.new", "not JSON").await;
    }
    let config = rig.config_with(json!({"sink": {"payload_mode": "json_only"}}));
    let served = Served::start(&config).await;
    served
        .wait_for_readiness(503, "neither stored nor dead-lettered")
        .await;
    served
        .wait_for_readiness(503, "consumer: unacknowledged messages fill")
        .await;
}

#[tokio::test]
async fn a_pause_at_the_dead_letter_rate_fails_readiness() {
    let rig = Rig::with_payloads(["not JSON"; 5]).await;
    let config = rig.config_with(json!({"dead_letter": {"max_rate": 1}}));
    let config = config.strict();
    let served = Served::start(&config).await;
    served.wait_for_readiness(503, "dead_letter.max_rate").await;
}

#[tokio::test]
async fn an_address_that_is_taken_ends_the_run_and_idle_clients_block_no_probe() {
    let rig = Rig::start().await;
    let config = rig.config();
    let mut served = Served::start(&config).await;
    let second = config.changed(json!({"metrics": {"listen": served.address}}));
    let refused = second.run("run", 1).await;
    assert_says(&refused.stderr, &["cannot serve metrics at"]);
    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(TcpStream::connect(&served.address).await.unwrap());
    }
    served.wait_for_readiness(200, "ready").await;
    assert_eq!(served.worker.terminate().await, Some(0));
}

#[tokio::test]
async fn a_fan_out_counts_routes_copies_and_the_writes_of_each_kind_of_target() {
    let rig = Rig::with_subjects(&["orders.new", "orders.new", "orders.other"]).await;
    let targets = json!(["main", {"sink": "spare", "required": false, "minimum_wait_ms": 20000, "timeout_ms": 20000}]);
    let config = rig.config_with(json!({
        "delivery": {"batch_size": 1, "in_progress": {"enabled": true}},
        "consumer_management": {"ack_wait_seconds": 60},
        "metrics": {"enabled": true, "snapshot_file": "metrics.json"},
        "sink": {"type": "fanout", "directory": null},
        "sinks": {"main": {"type": "file", "directory": "main"}, "spare": {"type": "file", "directory": "out"}},
        "routing": {"enabled": true, "no_match": "ignore", "routes": [
            {"name": "new", "match": {"subject": "orders.new"}, "targets": targets},
        ]},
    }));
    block_output(&config);
    config.drain().await.expect_code(0);
    let snapshot = config.snapshot();
    for (name, count) in [
        ("route_matches", 2),
        ("messages_routed", 2),
        ("messages_no_route", 1),
        ("child_sinks_selected", 4),
        ("required_child_success", 2),
        ("messages_acked", 2),
    ] {
        assert_eq!(
            snapshot["counters"][format!("fanout_{name}_total")],
            count,
            "{name}"
        );
    }
    assert!(snapshot["counters"]["fanout_optional_child_failure_total"].as_u64() >= Some(1));
    assert_eq!(
        snapshot["gauges"]["current_in_progress_batches_active"],
        0.0
    );
    assert!(snapshot["observations"]["fanout_ack_gate_wait_seconds"].is_object());
}

#[tokio::test]
async fn with_the_json_format_every_line_is_json_and_a_flood_is_cut_short() {
    let rig = Rig::with_payloads(["x\nERROR forged"; 120]).await;
    let config = rig.config().strict();
    let as_json = async |config: &Config, code| -> Vec<Value> {
        let run = config.run("run --until-drained --log-format json", code);
        json_lines(&run.await.stderr)
    };
    let lines = as_json(&config, 0).await;
    let warnings = lines.iter().filter(|line| line["level"] == "WARNING");
    assert_eq!(warnings.count(), 50);
    assert_eq!(rig.dead_letters().await.len(), 120);
    let refused = as_json(&config.merge(json!({"sinc": 1})), 2).await;
    assert_eq!(refused[0]["level"], "CRITICAL");
}

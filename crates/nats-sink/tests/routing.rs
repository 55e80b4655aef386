//! Fan-out, from the stream to the sinks. The route report and `test-sink` are in `commands`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Config, ExamplePlugin, Rig, assert_says, sequences_under, wait_until};

fn file(directory: &str) -> Value {
    json!({"type": "file", "directory": directory, "fsync": false})
}

fn route(name: &str, criteria: Value, targets: Value) -> Value {
    json!({"name": name, "match": criteria, "targets": targets})
}

fn everything_to(targets: Value) -> Value {
    json!({"routes": [route("all", json!({"subject": ">"}), targets)]})
}

/// A file sink `main`, and a sink `side` that is the plugin.
fn beside_plugin(rig: &Rig, side: Value) -> Config {
    let sinks = json!({"main": file("main"), "side": {"type": "jsondir", "directory": "side"}});
    let routing = everything_to(json!(["main", side]));
    let config = rig.config().with_fanout(sinks, routing);
    let patient = json!({"plugins": {"timeout_ms": 600_000}});
    config.merge(ExamplePlugin::allowance()).merge(patient)
}

fn optional(minimum_wait_ms: u64, timeout_ms: u64) -> Value {
    json!({"sink": "side", "required": false, "minimum_wait_ms": minimum_wait_ms, "timeout_ms": timeout_ms})
}

fn sequences(config: &Config, sink: &str) -> Vec<u64> {
    sequences_under(&config.directory().join(sink))
}

#[tokio::test]
async fn each_match_field_selects_its_messages_in_both_config_forms() {
    let rig = Rig::start().await;
    for (subject, headers) in [
        ("orders.eu.new", &[][..]),
        ("orders.x", &[("Nats-Sinks-Priority", "urgent")]),
        ("orders.x", &[("Nats-Sinks-Classification", "secret")]),
        ("orders.x", &[("Nats-Sinks-Labels", "a;b")]),
        (
            "orders.x",
            &[("Nats-Sinks-Labels", "b"), ("x-region", "eu")],
        ),
    ] {
        rig.js.publish_with_headers(subject, headers, "1").await;
    }
    let cases = [
        ("subject", json!("orders.*.new"), vec![1]),
        ("priority", json!(["urgent", "flash"]), vec![2]),
        ("classification", json!("secret"), vec![3]),
        ("labels_all", json!("a;b"), vec![4]),
        ("labels_any", json!(["b", "z"]), vec![4, 5]),
        ("labels_none", json!(["a"]), vec![1, 2, 3, 5]),
        (
            "headers",
            json!([{"name": "X-Region", "values": "eu"}]),
            vec![5],
        ),
    ];
    let sinks: Value = cases.iter().map(|(name, ..)| (*name, file(name))).collect();
    let routes = cases
        .iter()
        .map(|(name, value, _)| route(name, json!({*name: value}), json!(name)));
    let routes: Value = routes.collect();
    let routing = json!({"mode": "all", "routes": routes});
    let long = rig.config().with_fanout(sinks.clone(), routing);
    let inline = rig.config_with(json!({
        "nats": {"consumer": "inline"},
        "sink": {"type": "fanout", "directory": null, "route_match_mode": "all", "sinks": sinks, "routes": routes},
    }));
    for config in [long, inline] {
        config.drain().await.expect_code(0);
        for (name, _, expected) in &cases {
            assert_eq!(&sequences(&config, name), expected, "{name}");
        }
    }
}

#[tokio::test]
async fn the_first_route_wins_and_the_rest_is_rejected_ignored_or_sent_to_the_default() {
    let rig = Rig::start().await;
    for subject in ["orders.eu.new", "orders.eu.old", "orders.us"] {
        rig.js.publish(subject, "1").await;
    }
    let routes = json!([
        route("new", json!({"subject": "orders.*.new"}), json!("a")),
        route("eu", json!({"subject": "orders.eu.*"}), json!("b")),
    ]);
    for (action, defaults, in_a, summary) in [
        (
            "ignore",
            json!([]),
            vec![1],
            "dead-lettered 0, ignored by routing 1",
        ),
        ("default_route", json!("a"), vec![1, 3], "Stored 3,"),
        ("reject", json!([]), vec![1], "dead-lettered 1"),
    ] {
        let routing = json!({"routes": routes, "no_match": action, "default_targets": defaults});
        let sinks = json!({"a": file("a"), "b": file("b")});
        let config = rig.config().with_fanout(sinks, routing);
        let config = config.with_dead_letters().as_consumer(action);
        let said = config.drain().await.expect_code(0).stdout;
        assert!(said.contains(summary), "{said}");
        assert_eq!(sequences(&config, "a"), in_a);
        assert_eq!(sequences(&config, "b"), [2]);
        assert_eq!(
            rig.dead_letters().await.len(),
            usize::from(action == "reject")
        );
    }
}

#[tokio::test]
async fn a_refusal_is_one_dead_letter_if_the_target_is_required_and_a_missed_copy_if_not() {
    let rig = Rig::with_payloads(["1", "not JSON"]).await;
    let strict = json!({"type": "file", "directory": "side", "payload_mode": "json_only"});
    for (consumer, side, summary) in [
        (
            "optional",
            optional(60_000, 60_000),
            "dead-lettered 0, optional copies missed 1",
        ),
        (
            "required",
            json!("side"),
            "Stored 1, duplicates 0, dead-lettered 1",
        ),
    ] {
        let sinks = json!({"main": file("main"), "side": strict});
        let routing = everything_to(json!(["main", side]));
        let config = rig.config().with_fanout(sinks, routing);
        let config = config.with_dead_letters().as_consumer(consumer);
        let said = config.drain().await.expect_code(0).stdout;
        assert!(said.contains(summary), "{said}");
        assert_eq!(sequences(&config, "main"), [1, 2]);
        assert_eq!(sequences(&config, "side"), [1]);
    }
    assert_eq!(rig.dead_letters().await.len(), 1);
}

#[tokio::test]
async fn an_optional_target_that_is_down_at_the_start_or_later_stops_nothing() {
    let rig = Rig::start().await;
    let sinks = json!({"main": file("main"), "side": file("side")});
    let routing = everything_to(json!(["main", optional(60_000, 60_000)]));
    let config = rig.config().with_fanout(sinks, routing).measured();
    let side = config.directory().join("side");
    let aside = config.directory().join("aside");
    let deliver = async |count| {
        let last = rig.ack_floor().await + count;
        rig.js.publish_numbered("orders.new", count).await;
        wait_until("the ACKs", async || rig.ack_floor().await == last).await;
    };
    fs::write(&side, "").unwrap();
    let mut worker = config.worker();
    worker.wait_for_log("optional sink side is not ready").await;
    worker.wait_for_log("draining stream").await;
    deliver(3).await;
    fs::remove_file(&side).unwrap();
    deliver(2).await;
    fs::rename(&side, aside).unwrap();
    fs::write(&side, "").unwrap();
    deliver(4).await;
    worker.wait_for_log("optional sink side missed").await;
    assert_eq!(worker.terminate().await, Some(0));
    assert_eq!(sequences(&config, "main"), (1..=9).collect::<Vec<_>>());
    assert_eq!(sequences(&config, "aside"), [4, 5]);
    assert_eq!(config.extra_metric("optional_copies_missed_total"), 7);
}

#[tokio::test]
async fn an_optional_target_that_hangs_is_given_up_and_counted() {
    let (rig, plugin) = (Rig::start().await, ExamplePlugin::install());
    rig.js.publish_numbered("orders.new", 250).await;
    plugin.misbehave("write", "read -r never");
    let config = beside_plugin(&rig, optional(50, 200));
    let run = plugin.run(&config, "run --until-drained", 0).await;
    assert_says(&run.stdout, &["Stored 250,", "optional copies missed 250"]);
}

#[tokio::test]
async fn an_optional_target_that_cannot_close_fails_no_run() {
    let (rig, plugin) = (Rig::start().await, ExamplePlugin::install());
    plugin.misbehave("close", "exit 1");
    let config = beside_plugin(&rig, optional(0, 100));
    // The check at the start is what starts the plugin.
    wait_until("a run that starts the plugin", async || {
        let run = plugin.run(&config, "run --until-drained", 0).await;
        run.stderr.contains("optional sink side did not close")
    })
    .await;
}

#[tokio::test]
async fn an_ack_waits_for_an_optional_copy_for_the_minimum_and_not_until_the_timeout() {
    for (minimum_wait_ms, is_waited_for) in [(60_000, true), (0, false)] {
        let (rig, plugin) = (Rig::start().await, ExamplePlugin::install());
        rig.js.publish("orders.new", "1").await;
        let stored = r#"echo '{"id":'$id',"outcomes":[{"status":"stored"}]}'"#;
        let gate = format!(r#"while [ -e "$here/fault" ]; do sleep 0.05; done; {stored}"#);
        plugin.misbehave("write", &gate);
        let config = beside_plugin(&rig, optional(minimum_wait_ms, 300_000));
        let mut worker = plugin.command(&config, "run").spawn();
        let has_begun = || !plugin.offenders().is_empty() && sequences(&config, "main") == [1];
        wait_until("both writes", async || has_begun()).await;
        if is_waited_for {
            assert_eq!(rig.ack_floor().await, 0);
        } else {
            rig.wait_until_settled().await;
        }
        plugin.behave();
        rig.wait_until_settled().await;
        assert_eq!(worker.terminate().await, Some(0));
        assert!(!worker.log().contains("missed"));
    }
}

#[tokio::test]
async fn a_required_target_that_hangs_holds_every_ack_across_a_kill() {
    let (rig, plugin) = (Rig::start().await, ExamplePlugin::install());
    rig.js.publish_numbered("orders.new", 20).await;
    plugin.misbehave("write", "read -r never");
    let short_wait = json!({"consumer_management": {"ack_wait_seconds": 2}});
    let config = beside_plugin(&rig, json!("side")).merge(short_wait);
    let mut worker = plugin.command(&config, "run").spawn();
    let is_stuck = || !plugin.offenders().is_empty() && !sequences(&config, "main").is_empty();
    wait_until("one sink to commit and the other to hang", async || {
        is_stuck()
    })
    .await;
    worker.kill();
    let consumer = rig.consumer().await.unwrap();
    assert_eq!(consumer.num_pending + consumer.num_ack_pending as u64, 20);
    plugin.behave();
    plugin.run(&config, "run --until-drained", 0).await;
    let all: Vec<_> = (1..=20).collect();
    assert_eq!(sequences(&config, "main"), all);
    assert_eq!(sequences(&config, "side"), all);
    assert_eq!(rig.ack_floor().await, 20);
}

#[tokio::test]
async fn a_run_warns_of_routes_that_can_have_no_effect_and_opens_no_unused_sink() {
    let rig = Rig::with_payloads(["1"]).await;
    let routes = json!([
        route("all", json!({"subject": "orders.>"}), json!("main")),
        route("shadowed", json!({"subject": "orders.new"}), json!("main")),
        route("foreign", json!({"subject": "invoices.>"}), json!("main")),
    ]);
    let sinks = json!({"main": file("main"), "idle": file("idle")});
    let config = rig.config().with_fanout(sinks, json!({"routes": routes}));
    let log = config.drain().await.expect_code(0).stderr;
    for place in [
        "routing.routes[1].match",
        "routing.routes[2].match.subject",
        "sinks.idle",
    ] {
        let warns = |line: &str| line.contains(place) && line.contains("has no effect");
        assert!(log.lines().any(warns), "{place}: {log}");
    }
    assert_eq!(sequences(&config, "main"), [1]);
    assert!(!config.directory().join("idle").exists());
}

//! Sinks that are executables: the example, and the same name when it misbehaves.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::suite::Destination;
use nats_sink_model::sink::{Outcome, Sink, WriteError, async_trait};
use nats_sink_sinks::plugin::Connector;
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use rustix::process::{Pid, test_kill_process};
use serde_json::json;

use crate::support::{
    Config, ExamplePlugin, Rig, assert_hides, assert_says, files_under, wait_until,
};

struct JsonDir(ExamplePlugin);

impl JsonDir {
    fn new() -> Self {
        Self(ExamplePlugin::install())
    }

    fn root(&self) -> PathBuf {
        self.0.directory().join("out")
    }

    fn sink(&self, timeout: Duration) -> Box<dyn Sink> {
        let connector = Connector {
            name: "jsondir".into(),
            executable: self.0.executable(),
            must_be_production_ready: false,
            timeout,
            environment: Vec::new(),
        };
        let section = Json::object([("directory", self.root().to_str().into())]);
        let config = connector.with_section(section);
        config.open(&SinkContext::default()).unwrap()
    }
}

#[async_trait]
impl Destination for JsonDir {
    fn open(&self) -> Box<dyn Sink> {
        self.sink(Duration::from_secs(60))
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        let copy = |path| {
            let file = Json::parse(&fs::read(path).unwrap()).unwrap();
            let sequence = file.get("stream_sequence").unwrap().to_string();
            (
                sequence.parse().unwrap(),
                file.get("payload").unwrap().clone(),
            )
        };
        files_under(&self.root()).into_iter().map(copy).collect()
    }

    async fn break_down(&self) {
        fs::rename(self.root(), self.0.directory().join("aside")).unwrap();
        fs::write(self.root(), "").unwrap();
    }

    async fn mend(&self) {
        fs::remove_file(self.root()).unwrap();
        fs::rename(self.0.directory().join("aside"), self.root()).unwrap();
    }
}

mod suite {
    nats_sink_model::sink_suite!(super::JsonDir::new());
}

#[tokio::test]
async fn long_numbers_reach_a_plugin_with_their_digits() {
    crate::digits::long_numbers_keep_their_digits(&JsonDir::new()).await;
}

fn one_record() -> [Arc<Record>; 1] {
    [Arc::new(Record::sample(1, "a", "1"))]
}

fn with_plugin(config: Config) -> Config {
    let config = config.merge(ExamplePlugin::allowance());
    config.merge(json!({"sink": {"type": " JsonDir "}}))
}

fn offline() -> Config {
    with_plugin(Config::offline())
}

#[tokio::test]
async fn a_plugin_that_crashes_or_prints_nonsense_stores_nothing_and_is_started_again() {
    let reply = |members: &str| format!(r#"echo '{{"id":'$id',{members}}}'"#);
    for (fault, words) in [
        ("exit 3".to_owned(), "ended (exit status: 3)"),
        ("echo hunter2".to_owned(), "a line that is no reply"),
        ("exec cat /dev/zero".to_owned(), "a line that is no reply"),
        (
            r#"echo '{"id":1,"outcomes":[{"status":"stored"}]}'"#.to_owned(),
            "another request",
        ),
        (reply(r#""outcomes":[]"#), "0 outcome(s) for 1 record(s)"),
        (
            reply(r#""outcomes":[{"status":"hunter2"}]"#),
            "missing or invalid",
        ),
        (reply(r#""ok":true"#), "missing or invalid"),
    ] {
        let destination = JsonDir::new();
        destination.0.misbehave("write", &fault);
        let sink = destination.open();
        let Err(WriteError::Unavailable(reason)) = sink.write(&one_record()).await else {
            panic!("{fault} was not an outage");
        };
        let reason = reason.as_str();
        assert_says(reason, &[words]);
        assert_hides(reason, "hunter2");
        destination.0.behave();
        assert_eq!(sink.write(&one_record()).await, Ok(vec![Outcome::Stored]));
    }
}

#[tokio::test]
async fn a_plugin_that_hangs_is_killed() {
    let destination = JsonDir::new();
    destination.0.misbehave("write", "exec sleep 600");
    let sink = destination.sink(Duration::from_millis(500));
    // On a busy machine the time may run out before the write.
    wait_until("a write to time out", async || {
        let error = sink.write(&one_record()).await.unwrap_err().to_string();
        error.contains("did not answer `write` within 500 ms")
            && !destination.0.offenders().is_empty()
    })
    .await;
    let offender = Pid::from_raw(destination.0.offenders()[0]).unwrap();
    wait_until("its end", async || test_kill_process(offender).is_err()).await;
}

#[tokio::test]
async fn each_restart_waits_twice_as_long_as_the_last() {
    let destination = JsonDir::new();
    destination.0.misbehave("write", "exit 1");
    let (sink, started) = (destination.open(), Instant::now());
    for _ in 0..4 {
        sink.write(&one_record()).await.unwrap_err();
    }
    assert_eq!(destination.0.offenders().len(), 4);
    assert!(started.elapsed() >= Duration::from_millis(100 + 200 + 400));
}

#[tokio::test]
async fn a_run_acknowledges_nothing_until_the_plugin_works() {
    let (rig, plugin) = (Rig::start().await, ExamplePlugin::install());
    rig.js.publish_numbered("orders.new", 5).await;
    rig.js.publish("orders.new", "not JSON").await;
    let retries = json!({"delivery": {"retry_backoff_ms": 50, "max_retries": 1000}});
    let config = with_plugin(rig.config()).with_dead_letters().merge(retries);
    plugin.misbehave("write", "exit 1");
    let mut worker = plugin.command(&config, "run").spawn();
    wait_until("a restart", async || plugin.offenders().len() > 1).await;
    assert_eq!(rig.ack_floor().await, 0);
    assert!(rig.dead_letters().await.is_empty());
    plugin.behave();
    rig.wait_until_settled().await;
    assert_eq!(worker.terminate().await, Some(0));
    assert_eq!(config.stored().len(), 5);
    assert_eq!(rig.dead_letters().await.len(), 1);
}

#[tokio::test]
async fn the_plugin_validates_its_own_settings_and_test_sink_checks_it() {
    let (plugin, config) = (ExamplePlugin::install(), offline());
    let valid = plugin.run(&config, "validate", 0).await;
    assert!(valid.stdout.contains("Active sink: jsondir"));
    assert!(!config.output().exists());
    plugin.run(&config, "test-sink", 0).await;
    assert!(config.output().is_dir());
    let config = config.merge(json!({"sink": {"colour": 1}}));
    let faults = plugin.run(&config, "validate", 2).await.stderr;
    assert_says(&faults, &["sink.colour", "not a setting"]);
}

#[tokio::test]
async fn a_plugin_is_started_only_if_it_is_allowed_and_on_an_absolute_path() {
    let plugin = ExamplePlugin::install();
    plugin.misbehave("describe", "exit 1");
    for change in [
        json!({"enabled": false}),
        json!({"allowed_sinks": ["other"]}),
    ] {
        let config = offline().merge(json!({ "plugins": change }));
        let refused = plugin.run(&config, "validate", 2).await;
        assert!(refused.stderr.contains("sink.type"));
    }
    let config = offline();
    let from_here = config
        .command("validate")
        .current_dir(plugin.directory())
        .env("PATH", ".:");
    let faults = from_here.exits_with(2).await.stderr;
    assert_says(
        &faults,
        &["no executable nats-sink-plugin-jsondir is on PATH"],
    );
    assert!(plugin.offenders().is_empty());
}

#[tokio::test]
async fn a_plugin_must_give_its_name_our_protocol_and_its_readiness() {
    let plugin = ExamplePlugin::install();
    let config = offline().merge(json!({"plugins": {"require_production_ready": true}}));
    for (protocol, name, is_ready, words) in [
        (2, "jsondir", true, "speaks protocol 2"),
        (1, "other", true, "calls itself"),
        (1, "jsondir", false, "require_production_ready"),
    ] {
        let said =
            json!({"id": 1, "protocol": protocol, "name": name, "production_ready": is_ready});
        plugin.misbehave("describe", &format!("echo '{said}'"));
        let faults = plugin.run(&config, "validate", 2).await.stderr;
        assert_says(&faults, &["plugins.allowed_sinks[0]", words]);
    }
}

#[tokio::test]
async fn the_secret_fields_of_a_plugin_are_not_shown() {
    let plugin = ExamplePlugin::install();
    plugin.misbehave("write", "exit 1");
    let config = offline().merge(json!({"sink": {"pin": "hunter2", "password": "hunter2"}}));
    let run = plugin.run(&config, "show-effective-config", 0).await;
    let shown = run.stdout;
    assert!(shown.contains("\"pin\"") && !shown.contains("hunter2"));
}

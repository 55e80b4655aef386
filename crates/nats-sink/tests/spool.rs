//! `replay-spool`. The conformance suite compares it, and the files, with nats-sinks.

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use nats_sink_model::config::Setting;
use nats_sink_model::record::{Record, Sha256};
use nats_sink_model::sink::Outcome;
use nats_sink_net::recorder::{Recorder, Reply};
use nats_sink_sinks::spool::SpoolConfig;
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use serde_json::{Value, json};

use crate::support::{
    Command, Config, KEY, OTHER_KEY, Rig, assert_says, files_under, http_sink, records_under,
    strace, wait_until,
};

/// A spool, and a file sink to forward it to.
struct Edge {
    spool: Config,
    target: Config,
}

impl Edge {
    fn on(config: Config) -> Self {
        let sink = json!({"type": "spool", "encryption": {"enabled": true, "key_b64": KEY}});
        let quick = json!({"delivery": {"retry_backoff_ms": 20, "retry_backoff_max_ms": 100}});
        Self {
            spool: config.merge(json!({ "sink": sink })),
            target: Config::offline().merge(quick),
        }
    }

    async fn holding(sequences: RangeInclusive<u64>) -> Self {
        let edge = Self::on(Config::offline());
        edge.add(sequences.map(|sequence| Record::sample(sequence, "a", "1")))
            .await;
        edge
    }

    async fn add(&self, records: impl IntoIterator<Item = Record>) {
        let config = SpoolConfig::from_json(&self.spool.json["sink"].to_string()).unwrap();
        let batch: Vec<_> = records.into_iter().map(Arc::new).collect();
        let sink = config.open(&SinkContext::default()).unwrap();
        assert_eq!(
            sink.write(&batch).await,
            Ok(vec![Outcome::Stored; batch.len()])
        );
    }

    fn change_spool(&mut self, settings: Value) {
        self.spool = self.spool.changed(json!({ "sink": settings }));
    }

    fn change_target(&mut self, sections: Value) {
        self.target = self.target.changed(sections);
    }

    fn replay(&self) -> Command {
        self.spool.command("replay-spool").arg(self.target.save())
    }

    fn files(&self, ending: &str) -> Vec<PathBuf> {
        let mut files = files_under(&self.spool.output());
        files.retain(|path| path.to_str().unwrap().ends_with(ending));
        files
    }

    fn waiting(&self) -> usize {
        self.files(".spool.json").len()
    }

    /// Adds half of a whole file, and returns that half.
    fn add_cut_off_file(&self) -> Vec<u8> {
        let mut text = fs::read(&self.files(".spool.json")[0]).unwrap();
        text.truncate(text.len() / 2);
        fs::write(self.spool.output().join("cut.spool.json"), &text).unwrap();
        text
    }

    fn arrived(&self) -> Vec<u64> {
        let sequence = |record: &Value| record["stream_sequence"].as_u64().unwrap();
        self.target.stored().iter().map(sequence).collect()
    }
}

#[tokio::test]
async fn a_record_arrives_with_all_its_metadata_and_is_known_when_it_comes_again() {
    let rig = Rig::start().await;
    let headers = [
        ("X-Tag", "a"),
        ("X-Tag", "b"),
        ("Nats-Sinks-Priority", "high"),
    ];
    rig.publish(&headers, "hello").await;
    let stages = json!({"custody": {"enabled": true}, "encryption": {"enabled": true, "key_b64": OTHER_KEY}});
    let edge = Edge::on(rig.config_with(stages));
    // The second consumer encrypts the same message to other bytes.
    for consumer in ["first", "second"] {
        let spool = edge.spool.as_consumer(consumer);
        spool.drain().await.expect_code(0);
        let said = edge.replay().exits_with(0).await.stdout;
        assert_eq!(
            said,
            "Replay complete: scanned=1 replayed=1 deleted=1 failed=0\n"
        );
    }
    let [record] = edge.target.stored().try_into().unwrap();
    assert_eq!(record["repeated_headers"], json!({"X-Tag": ["a", "b"]}));
    assert_eq!(record["metadata"]["payload"]["original_size_bytes"], 5);
    assert_eq!(record["consumer"], "first");
    assert_eq!(record["priority"], "high");
    assert!(record["custody"]["record_hash"].is_string());
}

#[tokio::test]
async fn a_damaged_file_is_set_aside_and_the_rest_go_on() {
    let edge = Edge::holding(1..=3).await;
    let half = edge.add_cut_off_file();
    let run = edge.replay().exits_with(0).await;
    assert_eq!(
        run.stdout,
        "Replay complete: scanned=4 replayed=3 deleted=3 failed=1\n"
    );
    assert_says(&run.stderr, &["cut.spool.json is set aside"]);
    assert_eq!(fs::read(&edge.files(".damaged")[0]).unwrap(), half);
    assert_eq!((edge.arrived(), edge.waiting()), (vec![1, 2, 3], 0));
}

#[tokio::test]
async fn a_file_that_does_not_decrypt_stays_and_fails_the_run_until_its_key_is_listed() {
    let mut edge = Edge::holding(1..=1).await;
    edge.change_spool(json!({"encryption": {"key_id": "next", "key_b64": OTHER_KEY}}));
    edge.add([Record::sample(2, "a", "1")]).await;
    let log = edge.replay().exits_with(1).await.stderr;
    assert!(log.contains("needs the key \"default\""), "{log}");
    assert_eq!((edge.arrived(), edge.waiting()), (vec![2], 1));
    edge.change_spool(json!({"previous_keys": [{"key_b64_env": "OLD_KEY"}]}));
    edge.replay().env("OLD_KEY", KEY).exits_with(0).await;
    assert_eq!((edge.arrived(), edge.waiting()), (vec![1, 2], 0));
}

#[tokio::test]
async fn a_record_that_the_target_refuses_stays_and_holds_up_no_other() {
    let mut edge = Edge::holding(1..=1).await;
    edge.add([Record::sample(2, "a", "text"), Record::sample(3, "a", "1")])
        .await;
    let strict = json!({"sink": {"payload_mode": "json_only"}, "delivery": {"batch_size": 1}});
    edge.change_target(strict);
    let log = edge.replay().exits_with(1).await.stderr;
    assert_says(&log, &["the target refuses it", "failed=1"]);
    assert_eq!((edge.arrived(), edge.waiting()), (vec![1, 3], 1));
}

#[tokio::test]
async fn two_records_with_one_sequence_and_time_both_arrive() {
    let edge = Edge::holding(1..=1).await;
    let mut same_sequence = Record::sample(1, "a", "2");
    same_sequence.origin.stream = "OTHER".into();
    edge.add([same_sequence]).await;
    edge.replay().exits_with(0).await;
    assert_eq!((edge.arrived(), edge.waiting()), (vec![1, 1], 0));
}

#[tokio::test]
async fn a_target_that_is_down_ends_a_replay_but_is_waited_for_by_follow() {
    let edge = Edge::holding(1..=150).await;
    fs::write(edge.target.output(), "").unwrap();
    edge.replay().exits_with(1).await;
    let mut forwarder = edge.replay().arg("--follow").spawn();
    forwarder.wait_for_log("cannot store").await;
    let second = edge.replay().exits_with(1).await.stderr;
    assert!(second.contains("another replay-spool"), "{second}");
    assert_eq!(edge.waiting(), 150);
    fs::remove_file(edge.target.output()).unwrap();
    wait_until("the backlog to go", async || edge.waiting() == 0).await;
    edge.add([Record::sample(151, "a", "1")]).await;
    wait_until("the newcomer to go", async || edge.waiting() == 0).await;
    assert_eq!(forwarder.terminate().await, Some(0));
    assert!(
        forwarder
            .stdout()
            .ends_with("scanned=151 replayed=151 deleted=151 failed=0\n")
    );
    assert_eq!(edge.arrived(), (1..=151).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_full_spool_leaves_messages_in_the_stream_until_a_forwarder_makes_room() {
    let rig = Rig::with_orders(12).await;
    let retries = json!({"retry_backoff_ms": 50, "retry_backoff_max_ms": 200, "max_retries": 1000});
    let small = json!({"sink": {"max_records": 5}, "delivery": retries});
    let edge = Edge::on(rig.config().with_dead_letters().merge(small));
    let mut worker = edge.spool.worker();
    worker.wait_for_log("the spool is full").await;
    assert_eq!(edge.waiting(), 5);
    let _forwarder = edge.replay().arg("--follow").spawn();
    rig.wait_until_settled().await;
    wait_until("the spool to empty", async || edge.waiting() == 0).await;
    assert_eq!(edge.arrived(), (1..=12).collect::<Vec<_>>());
    assert!(rig.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_fanout_routes_the_records_but_never_back_into_their_spool() {
    let mut edge = Edge::holding(1..=2).await;
    let route = json!({"name": "all", "match": {"subject": ">"}, "targets": ["x", "y"]});
    let file = |name| json!({"type": "file", "directory": edge.target.output().join(name)});
    let sinks = json!({"x": file("x"), "y": file("y")});
    let fanout = json!({"type": "fanout", "directory": null, "sinks": sinks, "routes": [route]});
    edge.change_target(json!({ "sink": fanout }));
    let routed = edge.target.clone();
    let back = json!({"sink": {"sinks": {"y": edge.spool.json["sink"]}}});
    edge.change_target(back);
    edge.replay().exits_with(2).await;
    edge.target = routed;
    edge.replay().exits_with(0).await;
    for name in ["x", "y"] {
        assert_eq!(records_under(&edge.target.output().join(name)).len(), 2);
    }
}

#[tokio::test]
async fn a_kill_before_any_file_operation_loses_nothing() {
    // strace kills at the nth such call of any one thread. All are made on the way of each record.
    let calls = [
        "fdatasync",
        "renameat2",
        "fsync",
        "?unlink,unlinkat",
        "?rename,?renameat",
    ];
    for call in calls {
        for nth in 1.. {
            let Some(strace) = strace().await else { return };
            let mut edge = Edge::holding(1..=3).await;
            let half = edge.add_cut_off_file();
            edge.change_target(json!({"sink": {"duplicate_policy": "fail"}}));
            let traced = strace
                .args(["-f", "-o", "/dev/null", "-e"])
                .arg(format!("inject={call}:signal=KILL:when={nth}"))
                .args([env!("CARGO_BIN_EXE_nats-sink"), "replay-spool"])
                .args([edge.spool.save(), edge.target.save()]);
            let first = traced.finish().await;
            assert!(edge.arrived().len() + edge.waiting() >= 3, "{call} {nth}");
            let second = edge.replay().exits_with(0).await;
            assert_eq!(
                (edge.arrived(), edge.waiting()),
                (vec![1, 2, 3], 0),
                "{call} {nth}"
            );
            assert_eq!(fs::read(&edge.files(".damaged")[0]).unwrap(), half);
            assert!(
                (first.log() + &second.stderr).contains("set aside"),
                "{call} {nth}"
            );
            if first.code == Some(0) {
                assert!(nth > 1, "{call} is never called");
                break;
            }
            assert_eq!(first.code, None, "{}", first.log());
        }
    }
}

#[tokio::test]
async fn the_targets_stages_add_what_a_record_lacks_and_encrypt_it_once() {
    let encryption = |key| json!({"encryption": {"enabled": true, "key_b64": key}});
    for edge_key in [None, Some(OTHER_KEY), Some(KEY)] {
        let rig = Rig::start().await;
        let original = Sha256::of(b"1234").to_string();
        let headers = [("Nats-Sinks-Original-Sha256", original.as_str())];
        rig.publish(&headers, "4821").await;
        let mut edge = Edge::on(rig.config_with(json!({
            "custody": {"enabled": true},
            "message_metadata": {"classification": {"default": "edge"}},
        })));
        edge.spool = edge.spool.merge(edge_key.map_or(json!({}), encryption));
        edge.spool.drain().await.expect_code(0);
        let defaults = json!({"priority": {"default": "high"}, "classification": {"default": "x"}});
        edge.change_target(encryption(OTHER_KEY));
        edge.change_target(json!({ "message_metadata": defaults }));
        edge.replay().exits_with(0).await;
        let record = edge.target.stored().remove(0);
        assert_eq!(record["priority"], "high");
        assert_eq!(record["classification"], "edge");
        assert!(record["payload"]["_nats_sinks_encryption"].is_object());
        assert!(record["metadata"]["headers"]["Nats-Sinks-Original-Sha256"].is_string());
        for digest in [Sha256::of(b"4821").to_string(), original] {
            assert!(!record.to_string().contains(&digest), "{record}");
        }
        edge.target.run("verify", 0).await;
        let reader = edge.target.merge(encryption(edge_key.unwrap_or(OTHER_KEY)));
        let decrypt = reader.command("decrypt").args(["--sequence", "1"]);
        assert_eq!(decrypt.exits_with(0).await.stdout, "4821");
    }
}

#[tokio::test]
async fn a_record_that_fails_the_targets_policy_stays_in_the_spool() {
    let mut edge = Edge::holding(1..=2).await;
    let rules = json!([{"require_encrypted_payload": true}]);
    edge.change_target(json!({"pre_sink_policy": {"enabled": true, "rules": rules}}));
    let log = edge.replay().exits_with(1).await.log();
    assert!(log.contains("require_encrypted_payload"), "{log}");
    assert_eq!((edge.waiting(), edge.target.stored().len()), (2, 0));
}

#[tokio::test]
async fn a_record_that_an_endpoint_keeps_failing_holds_up_no_other() {
    let server = Recorder::start(|request| {
        let key = request.header("idempotency-key").unwrap();
        Reply::status(if key.contains(":EVENTS:1:") { 500 } else { 200 })
    });
    let mut edge = Edge::holding(1..=60).await;
    edge.change_target(json!({"delivery": {"batch_size": 4}}));
    edge.target.json["sink"] = http_sink(&server.url("/in"));
    let log = edge.replay().exits_with(1).await.log();
    assert_eq!(edge.waiting(), 1, "{log}");
}

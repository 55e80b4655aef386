//! `nats-sink run`: how it starts, what it prints, and how it ends.

use std::fs;

use serde_json::json;

use crate::support::{Command, Config, Rig, Signal, files_under, wait_until};

#[tokio::test]
async fn a_finite_run_stores_everything_and_sums_it_up() {
    let rig = Rig::with_orders(150).await;
    let config = rig.config();
    let run = config.drain().await.expect_code(0);
    assert!(
        run.stdout
            .starts_with("Stored 150, duplicates 0, dead-lettered 0 in "),
        "{}",
        run.stdout
    );
    assert_eq!(config.stored().len(), 150);
    let consumer = rig.consumer().await.unwrap();
    assert_eq!((consumer.num_pending, consumer.num_ack_pending), (0, 0));

    let again = config.as_consumer("another");
    let run = again.drain().await.expect_code(0);
    assert!(run.stdout.starts_with("Stored 0, duplicates 150,"));
}

#[tokio::test]
async fn a_finite_run_of_an_empty_stream_succeeds() {
    let rig = Rig::start().await;
    let run = rig.config().drain().await.expect_code(0);
    assert!(run.stdout.starts_with("Stored 0, duplicates 0,"));
}

#[tokio::test]
async fn one_bad_message_is_dead_lettered_alone_and_named_in_the_log() {
    let rig = Rig::with_payloads([r#"{"id":1}"#, "secret, and not JSON", r#"{"id":3}"#]).await;
    let config = rig.config().strict();
    let run = config.drain().await.expect_code(0);
    assert!(
        run.stdout
            .starts_with("Stored 2, duplicates 0, dead-lettered 1 ")
    );
    assert_eq!(rig.dead_letters().await.len(), 1);
    let line = run.stderr.lines().find(|line| line.contains("sequence 2"));
    assert!(line.unwrap().contains("JSON"), "{}", run.stderr);
    assert!(!run.log().contains("secret"));
}

#[tokio::test]
async fn a_finite_run_fails_if_a_message_is_left_unsettled() {
    let rig = Rig::with_payloads(["not JSON", r#"{"id":2}"#]).await;
    let config = rig.config_with(json!({"sink": {"payload_mode": "json_only"}}));
    let run = config.drain().await.expect_code(1);
    assert!(run.stderr.contains("1 message(s) are left unsettled"));
    assert_eq!(config.stored().len(), 1);
    assert_eq!(rig.consumer().await.unwrap().num_ack_pending, 1);
}

#[tokio::test]
async fn a_bad_deploy_cannot_drain_the_stream_into_dead_letters() {
    let rig = Rig::with_payloads(["not JSON"; 40]).await;
    let limit = json!({"dead_letter": {"max_rate": 3}, "delivery": {"batch_size": 5}});
    let config = rig.config_with(limit).strict();
    let run = config.drain().await.expect_code(1);
    assert!(run.stderr.contains("paused: dead letters have reached"));
    assert_eq!(rig.dead_letters().await.len(), 3);
    let consumer = rig.consumer().await.unwrap();
    assert_eq!(consumer.num_pending + consumer.num_ack_pending as u64, 37);
}

#[tokio::test]
async fn a_signal_finishes_what_is_held_and_exits_0() {
    for signal in [Signal::TERM, Signal::INT] {
        let rig = Rig::with_orders(1500).await;
        let config = rig.config();
        let mut worker = config.worker();
        wait_until("a file", async || config.output().exists()).await;
        worker.wait_for_log("draining stream").await;
        worker.signal(signal);
        assert_eq!(worker.wait_for_exit().await, Some(0));
        assert_eq!(worker.stdout(), "Shutdown requested.\n");
        let consumer = rig.consumer().await.unwrap();
        assert_eq!(consumer.num_ack_pending, 0);
        assert_eq!(config.stored().len() as u64, 1500 - consumer.num_pending);
    }
}

#[tokio::test]
async fn a_signal_ends_the_wait_for_a_server() {
    let config = Config::offline();
    let mut worker = config.worker();
    worker.wait_for_log("NATS").await;
    assert_eq!(worker.terminate().await, Some(0));
}

/// The kernel gives PID 1 no default action for a signal, so only a handler can end it.
#[tokio::test]
async fn sigterm_stops_a_worker_that_has_pid_1() {
    let namespace = "--user --map-root-user --pid --fork --kill-child";
    let unshare = || Command::new("/usr/bin/unshare").words(namespace);
    let has_unshare = fs::exists("/usr/bin/unshare").unwrap();
    if !has_unshare || unshare().arg("/bin/true").finish().await.code != Some(0) {
        return crate::support::skip("this system gives us no PID namespace");
    }
    let rig = Rig::start().await;
    let config = rig.config();
    let run = unshare().args([env!("CARGO_BIN_EXE_nats-sink"), "run"]);
    let mut parent = run.arg(config.save()).spawn();
    parent.wait_for_log("draining stream").await;
    let children = format!("/proc/{0}/task/{0}/children", parent.id());
    let worker = fs::read_to_string(children)
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    let worker = rustix::process::Pid::from_raw(worker).unwrap();
    rustix::process::kill_process(worker, Signal::TERM).unwrap();
    assert_eq!(parent.wait_for_exit().await, Some(0));
}

#[tokio::test]
async fn a_sink_that_is_down_at_the_start_is_waited_for() {
    let rig = Rig::with_orders(3).await;
    let quick = json!({"delivery": {"retry_backoff_ms": 20, "retry_backoff_max_ms": 100,
                                    "max_retries": 10_000}});
    let config = rig.config().with_dead_letters().merge(quick);
    fs::write(config.output(), "a file in the directory's place").unwrap();
    let mut worker = config.worker();
    worker.wait_for_log("sink file is not ready").await;
    worker.wait_for_log("draining stream").await;
    fs::remove_file(config.output()).unwrap();
    rig.wait_until_settled().await;
    assert_eq!(files_under(&config.output()).len(), 3);
    assert!(rig.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_dry_run_connects_to_nothing_and_reads_no_secret() {
    let login = json!({"nats": {"token_env": "A_VARIABLE_THAT_IS_NOT_SET"}});
    let config = Config::offline().merge(login);
    let run = config.command("run").arg("--dry-run").exits_with(0).await;
    assert_eq!(
        run.stdout,
        "Active sink: file\nACK policy: commit-then-acknowledge\n\
         Dry run complete; no NATS or sink connections opened.\n"
    );
    assert!(!config.output().exists());
}

#[tokio::test]
async fn the_log_level_flag_overrides_the_config() {
    let rig = Rig::start().await;
    let config = rig.config_with(json!({"logging": {"level": "DEBUG"}}));
    let flags = ["--until-drained", "--log-level", "error"];
    let run = config.command("run").args(flags).exits_with(0).await;
    assert_eq!(run.stderr, "");
}

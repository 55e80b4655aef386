//! SIGHUP and `--watch`.

use std::fs;
use std::os::unix::fs::symlink;

use nkeys::KeyPair;
use serde_json::json;

use super::{Site, lines_with};
use crate::endpoint::Served;
use crate::support::{Process, Rig, Signal, assert_says, wait_until};

async fn wait_for_lines(worker: &Process, words: &str, count: usize) {
    wait_until(words, async || lines_with(worker, words) >= count).await;
}

/// Gives what was logged from the signal to the summary.
async fn reload(worker: &mut Process) -> String {
    let (start, before) = (worker.stderr().len(), lines_with(worker, "reloaded: "));
    worker.signal(Signal::HUP);
    wait_for_lines(worker, "reloaded: ", before + 1).await;
    worker.stderr()[start..].to_owned()
}

#[tokio::test]
async fn reloads_under_load_deliver_each_message_once_and_leave_the_unchanged_alone() {
    const ROUNDS: u64 = 8;
    let site = Site::start().await;
    site.add("busy", 1, json!({})).await;
    site.add("still", 1, json!({})).await;
    let mut served = Served::of(site.command("run pipelines --listen 127.0.0.1:0").spawn()).await;
    site.settled("busy", 1).await;
    for round in 1..=ROUNDS {
        site.write("busy", json!({"delivery": {"batch_size": 10 + round}}));
        site.publish("busy", 300).await;
        assert_says(&reload(&mut served.worker).await, &["1 changed, 0 added"]);
        wait_for_lines(&served.worker, "draining stream BUSY", round as usize + 1).await;
    }
    let total = 1 + 300 * ROUNDS;
    assert_eq!(site.settled("busy", total).await, total);
    assert_eq!(site.rows("t_busy"), total);
    // The first pipeline by name comes first.
    for (series, value) in [
        ("messages_acked_total", total),
        ("pipeline_reloads_total", ROUNDS),
    ] {
        served
            .wait_for_metric(series, |found| found == value as f64)
            .await;
    }
    assert_eq!(lines_with(&served.worker, "draining stream STILL"), 1);
    assert_eq!(served.worker.terminate().await, Some(0));
}

#[tokio::test]
async fn files_start_stop_and_rename_pipelines_and_a_clash_is_refused() {
    let site = Site::start().await;
    site.add("a", 1, json!({})).await;
    let mut worker = site.command("run pipelines").spawn();
    site.settled("a", 1).await;
    site.add("b", 1, json!({})).await;
    let rival = site.config("a", json!({"sink": {"table": "other"}}));
    fs::write(site.path("pipelines/rival.json"), rival).unwrap();
    let refused = "pipeline rival is not started: pipelines a and rival would share the consumer";
    let summary = "0 changed, 1 added, 0 removed, 1 not applied";
    assert_says(&reload(&mut worker).await, &[refused, summary]);
    site.settled("b", 1).await;

    fs::remove_file(site.path("pipelines/a.json")).unwrap();
    assert_says(
        &reload(&mut worker).await,
        &["1 added, 1 removed, 0 not applied"],
    );
    worker.wait_for_log("pipeline a is removed").await;
    site.publish("a", 2).await;
    site.settled("a", 3).await;
    assert_eq!([site.rows("t_a"), site.rows("other")], [1, 2]);
}

#[tokio::test]
async fn the_only_config_keeps_running_whatever_is_wrong_with_the_new_one() {
    let site = Site::start().await;
    site.add("a", 1, json!({})).await;
    let run = site.command("run pipelines/a.json --listen 127.0.0.1:0");
    let mut served = Served::of(run.spawn()).await;
    site.settled("a", 1).await;
    let no_key = json!({"encryption": {"enabled": true, "key_b64_env": "NEVER_SET"}});
    let no_file = json!({"sink": {"path": "missing.db", "auto_create": false}});
    for sections in [
        json!({"sinc": 1}),
        no_key,
        no_file,
        json!({"nats": {"url": "nats://127.0.0.1:1"}}),
    ] {
        site.write("a", sections);
        let logged = reload(&mut served.worker).await;
        assert_says(&logged, &["pipeline a keeps its old config: ", "0 changed"]);
    }
    site.write("a", json!({"logging": {"level": "DEBUG"}}));
    let logged = reload(&mut served.worker).await;
    assert_says(&logged, &["needs a restart", "0 changed"]);
    assert_eq!(lines_with(&served.worker, "draining stream"), 1);

    site.write("a", json!({"nats": {"stream": "MISSING"}}));
    reload(&mut served.worker).await;
    served
        .worker
        .wait_for_log("goes back to its old config")
        .await;
    site.publish("a", 1).await;
    site.settled("a", 2).await;
    assert_eq!(served.metric("config_unapplied").await, Some(1.0));
    site.write("a", json!({}));
    assert_says(
        &reload(&mut served.worker).await,
        &["0 changed", "0 not applied"],
    );
    assert_eq!(served.metric("config_unapplied").await, Some(0.0));
    assert_eq!(served.worker.terminate().await, Some(0));
}

#[tokio::test]
async fn a_key_file_or_a_value_from_a_file_is_read_anew() {
    let keys = [KeyPair::new_user(), KeyPair::new_user()];
    let users = keys.iter().map(|key| json!({"nkey": key.public_key()}));
    let site = Site::on(Rig::with_users(users).await);
    let (seed, table) = (site.path("seed"), site.path("table"));
    fs::write(&seed, keys[0].seed().unwrap()).unwrap();
    fs::write(&table, "first\n").unwrap();
    let sections = json!({
        "nats": {"nkey_seed_file": seed},
        "sink": {"table": format!("${{file:{}}}", table.display())},
    });
    site.add("a", 1, sections).await;
    let mut worker = site.command("run pipelines").spawn();
    site.settled("a", 1).await;
    let changes = [(seed, keys[1].seed().unwrap()), (table, "second".into())];
    for (round, (file, content)) in changes.into_iter().enumerate() {
        fs::write(file, content).unwrap();
        assert_says(&reload(&mut worker).await, &["1 changed"]);
        wait_for_lines(&worker, "draining stream", round + 2).await;
    }
    site.publish("a", 2).await;
    site.settled("a", 3).await;
    assert_eq!([site.rows("first"), site.rows("second")], [1, 2]);
}

/// As the kubelet does it: the files are links through `..data`, which one rename replaces.
fn mount(site: &Site, version: &str, config: &str) {
    let folder = site.path("pipelines");
    fs::create_dir(folder.join(version)).unwrap();
    fs::write(folder.join(version).join("a.yaml"), config).unwrap();
    symlink(version, folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
}

#[tokio::test]
async fn a_watch_follows_a_config_map_and_outlasts_half_a_file() {
    let site = Site::start().await;
    site.add("a", 1, json!({})).await;
    fs::remove_file(site.path("pipelines/a.json")).unwrap();
    mount(&site, "..1", &site.config("a", json!({})));
    symlink("..data/a.yaml", site.path("pipelines/a.yaml")).unwrap();
    let mut worker = site.command("run pipelines --watch").spawn();
    site.settled("a", 1).await;
    let changed = site.config("a", json!({"sink": {"table": "second"}}));
    mount(&site, "..2", &changed[..changed.len() / 2]);
    worker.wait_for_log("pipeline a keeps its old config").await;
    mount(&site, "..3", &changed);
    wait_for_lines(&worker, "draining stream", 2).await;
    site.publish("a", 2).await;
    site.settled("a", 3).await;
    assert_eq!([site.rows("t_a"), site.rows("second")], [1, 2]);
}

#[tokio::test]
async fn a_command_that_reloads_nothing_says_so_and_goes_on() {
    let site = Site::start().await;
    site.add("a", 1, json!({})).await;
    site.command("run pipelines --until-drained")
        .exits_with(0)
        .await;
    let mut watcher = site.command("status pipelines --watch").spawn();
    let line = watcher.wait_for_log("pending 0").await;
    assert!(line.starts_with("a: "), "{line}");
    watcher.signal(Signal::HUP);
    watcher.wait_for_log("SIGHUP is ignored").await;
    assert_eq!(watcher.terminate().await, Some(0));
}

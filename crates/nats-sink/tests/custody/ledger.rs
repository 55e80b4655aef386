//! The chains themselves: what is done to them, and what a worker does when it cannot append.

use std::fs;

use serde_json::{Value, json};

use super::{EVERYTHING, SIGNED, chains, drain, run, verify, with_ledger};
use crate::support::{
    CONSUMER, Config, KEY, OTHER_KEY, Rig, STREAM, assert_says, files_under, project_root, strace,
    wait_until,
};

fn lines(config: &Config) -> Vec<String> {
    let text = fs::read_to_string(&chains(config)[0]).unwrap();
    text.split_inclusive('\n').map(Into::into).collect()
}

#[tokio::test]
async fn an_edited_reordered_cut_or_missing_chain_is_found() {
    let rig = Rig::start().await;
    let config = with_ledger(rig.config());
    for _ in 0..3 {
        rig.js.publish("orders.new", "1").await;
        drain(&config).await;
    }
    let whole = verify(&config, &SIGNED).await;
    let heads = &whole.finds(&[]).counts("ledger_entries", 3).report["heads"];
    let expecting = [
        SIGNED[0],
        SIGNED[1],
        "--expect-head",
        heads[0].as_str().unwrap(),
    ];
    verify(&config, &expecting).await.finds(&[]);
    let (chain, [a, b, c]) = (chains(&config).remove(0), &lines(&config)[..]) else {
        panic!("not three entries");
    };
    let rewrite = |lines: &[&str]| fs::write(&chain, lines.concat()).unwrap();

    rewrite(&[a, &b.replace("\"stored\"", "\"ignored\""), c]);
    let edited = verify(&config, &SIGNED).await;
    edited
        .finds(&["added 2", "ledger"])
        .says("line 2")
        .says("signature does not hold");
    rewrite(&[b, a, c]);
    let verdict = verify(&config, &SIGNED).await;
    verdict.finds(&["ledger"]).says("entry 2 is out of order");

    let files = files_under(&config.output());
    fs::remove_file(&files[2]).unwrap();
    rewrite(&[a, b]);
    verify(&config, &SIGNED).await.finds(&[]);
    let verdict = verify(&config, &expecting).await;
    verdict.finds(&["ledger"]).says("its tail is cut");
    fs::remove_file(&files[0]).unwrap();
    rewrite(&[b]);
    let verdict = verify(&config, &SIGNED).await;
    verdict.finds(&["ledger"]).says("entry 1 belongs here");
    verify(&config, &["--public-key", OTHER_KEY])
        .await
        .finds(&["added 2", "ledger"]);
    fs::remove_file(&files[1]).unwrap();
    fs::remove_file(&chain).unwrap();
    let verdict = verify(&config, &expecting).await;
    verdict.finds(&["ledger"]).says("the chain is missing");
}

#[tokio::test]
async fn each_worker_has_a_chain_that_survives_kills_and_a_torn_entry() {
    const COUNT: u64 = 600;
    let rig = Rig::with_orders(COUNT).await;
    let config = with_ledger(rig.config()).merge(json!({
        "delivery": {"batch_size": 10},
        "consumer_management": {"ack_wait_seconds": 2},
        "encryption": {"enabled": true, "key_b64": KEY},
    }));
    for round in 1..=3 {
        let mut workers = [run(&config).spawn(), run(&config).spawn()];
        for worker in &mut workers {
            worker.wait_for_log("signing into the ledger").await;
        }
        wait_until("more files", async || {
            files_under(&config.output()).len() >= round * 100
        })
        .await;
        workers.iter_mut().for_each(|worker| worker.kill());
    }
    for chain in chains(&config) {
        let torn = fs::read_to_string(&chain).unwrap() + r#"{"entry":{"sch"#;
        fs::write(&chain, torn).unwrap();
    }
    rig.js.publish("orders.new", "last").await;
    drain(&config).await;
    assert_eq!(chains(&config).len(), 2);
    let verdict = verify(&config, &EVERYTHING).await;
    verdict.finds(&[]).counts("matched_sealed", COUNT + 1);
}

#[tokio::test]
async fn a_record_whose_entry_was_lost_is_vouched_for_by_its_next_delivery() {
    let rig = Rig::with_orders(2).await;
    let first = rig.config_with(json!({"nats": {"consumer": "a"}, "custody": {"enabled": true}}));
    drain(&first).await;
    let config = with_ledger(first).as_consumer("b");
    drain(&config).await;
    let verdict = verify(&config, &SIGNED).await;
    verdict.finds(&[]).counts("signed_as_duplicate", 2);
    let file = files_under(&config.output()).remove(1);
    let mut record: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    record["custody"] = Value::Null;
    record["priority"] = "high".into();
    record["metadata"]["message_metadata"]["priority"] = "high".into();
    for metadata in [record["metadata"].take(), Value::Null] {
        record["metadata"] = metadata;
        fs::write(&file, record.to_string()).unwrap();
        verify(&config, &SIGNED).await.finds(&["altered 2"]);
    }
}

#[tokio::test]
async fn what_a_replay_or_a_redrive_stores_is_signed_too() {
    let rig = Rig::with_payloads(["1", "2", "not JSON"]).await;
    let config = with_ledger(rig.config().strict());
    drain(&config).await;
    fs::remove_file(&files_under(&config.output())[0]).unwrap();
    fs::write(config.directory().join("fixed"), "3").unwrap();
    for words in [
        "replay --start-sequence 1 --end-sequence 2",
        "dlq redrive --sequence 1 --payload fixed",
    ] {
        let command = config.command(words).arg("--execute");
        command.env("LEDGER_KEY", KEY).exits_with(0).await;
    }
    let verdict = verify(&config, &EVERYTHING).await;
    verdict
        .finds(&[])
        .counts("signed", 3)
        .counts("corrected", 1);
}

#[tokio::test]
async fn nothing_is_acknowledged_unless_its_entry_is_synced() {
    let Some(strace) = strace().await else { return };
    let rig = Rig::with_orders(3).await;
    // The ledger's is then the only fdatasync.
    let config = with_ledger(rig.config()).merge(json!({"sink": {"fsync": false}}));
    let failed = strace
        .words("-f -o trace -e trace=fdatasync -e inject=fdatasync:error=EIO")
        .args([env!("CARGO_BIN_EXE_nats-sink"), "run"])
        .arg(config.save())
        .env("LEDGER_KEY", KEY)
        .current_dir(config.directory());
    let log = failed.exits_with(1).await.log();
    assert!(log.contains("cannot append to the ledger"), "{log}");
    let consumer = rig.js.consumer_info(STREAM, CONSUMER).await.unwrap();
    assert_eq!(consumer.ack_floor.stream_sequence, 0);
    assert_eq!(consumer.num_ack_pending as u64 + consumer.num_pending, 3);
    assert!(!config.stored().is_empty());
}

#[tokio::test]
async fn a_ledger_that_cannot_be_opened_stops_the_run_before_any_delivery() {
    let rig = Rig::with_payloads(["1"]).await;
    let config = with_ledger(rig.config());
    let log = config.drain().await.expect_code(2).log();
    assert_says(
        &log,
        &["LEDGER_KEY, which custody.ledger.signing_key_b64_env"],
    );
    fs::write(config.directory().join("ledger"), "").unwrap();
    let log = run(&config).exits_with(1).await.log();
    assert!(log.contains("cannot open the ledger"), "{log}");
    assert_eq!(rig.consumer().await.unwrap().num_pending, 1);
    let off = config.merge(json!({"custody": {"enabled": false}}));
    let log = off.run("validate", 2).await.log();
    assert!(log.contains("needs custody.enabled"), "{log}");
}

#[tokio::test]
async fn the_entry_in_the_docs_is_genuine() {
    let page = fs::read_to_string(project_root().join("docs/custody.md")).unwrap();
    let line = page
        .lines()
        .find(|line| line.starts_with(r#"{"entry":{"#))
        .unwrap();
    let config = with_ledger(Config::offline());
    let chain = config.directory().join("ledger/0123456789abcdef.ledger");
    fs::create_dir(config.output()).unwrap();
    fs::create_dir(chain.parent().unwrap()).unwrap();
    fs::write(chain, format!("{line}\n")).unwrap();
    let verdict = verify(&config, &SIGNED).await;
    verdict.finds(&["removed 1"]).counts("ledger_entries", 1);
}

//! Durability as the kernel sees it: the order of system calls, and what follows a failed one.

use std::collections::HashMap;
use std::fs;

use serde_json::json;

use crate::archive::in_folder;
use crate::support::{CONSUMER, Config, Process, Rig, STREAM, strace, wait_for};

const CALLS: &str = "trace=fdatasync,fsync,linkat,renameat2,unlink,unlinkat,write,writev,sendto";

/// A system call, with the lines of the trace at which it began and ended.
struct Call {
    text: String,
    began: usize,
    ended: usize,
}

/// Starts the worker under strace, as our own child, so that signals reach it.
async fn traced_worker(config: &Config, options: &[&str]) -> Option<Process> {
    let command = strace()
        .await?
        .args(["-D", "-f", "-y", "-s", "100000", "-e", CALLS, "-o", "trace"])
        .args(options)
        .args([env!("CARGO_BIN_EXE_nats-sink"), "run"])
        .arg(config.save());
    Some(command.current_dir(config.directory()).spawn())
}

async fn stop_and_read_trace(mut worker: Process, config: &Config) -> Vec<Call> {
    let id = worker.id().to_string();
    assert_eq!(worker.terminate().await, Some(0));
    let trace = wait_for("the end of the trace", async || {
        let trace = fs::read_to_string(config.directory().join("trace")).unwrap();
        let is_end = |line: &str| line.starts_with(&id) && line.contains("+++ exited");
        trace.lines().any(is_end).then_some(trace)
    });
    let mut unfinished = HashMap::new();
    let mut calls = Vec::new();
    for (ended, line) in trace.await.lines().enumerate() {
        let (thread, text) = line.split_once(' ').unwrap();
        if let Some(start) = text.strip_suffix(" <unfinished ...>") {
            unfinished.insert(thread.to_owned(), (ended, start.to_owned()));
            continue;
        }
        let (began, start) = unfinished.remove(thread).unwrap_or((ended, String::new()));
        let text = (start + text).trim_start().to_owned();
        calls.push(Call { text, began, ended });
    }
    calls
}

fn first_call<'a>(calls: &'a [Call], from_line: usize, name: &str, part: &str) -> &'a Call {
    let matches = |call: &&Call| {
        call.began >= from_line && call.text.starts_with(name) && call.text.contains(part)
    };
    let found = calls.iter().filter(matches).min_by_key(|call| call.began);
    found.unwrap_or_else(|| panic!("no {name} with {part} from line {from_line} on"))
}

#[tokio::test]
async fn data_is_synced_then_named_then_its_directory_synced_and_only_then_acknowledged() {
    let rig = Rig::with_orders(20).await;
    let config = rig.config();
    let Some(worker) = traced_worker(&config, &[]).await else {
        return;
    };
    rig.wait_until_settled().await;
    let calls = stop_and_read_trace(worker, &config).await;
    let first_after = |line, name: &str, part: &str| first_call(&calls, line, name, part);
    for sequence in 1..=20 {
        let naming = first_after(0, "renameat2", &format!("{STREAM}-{sequence:020}.json"));
        let hidden_name = naming.text.split('"').nth(1).unwrap();
        let data_sync = first_after(0, "fdatasync", hidden_name);
        let directory_sync = first_after(naming.ended, "fsync", "/orders.new>");
        let ack = first_after(
            0,
            "",
            &format!("PUB $JS.ACK.{STREAM}.{CONSUMER}.1.{sequence}."),
        );
        assert!(data_sync.ended < naming.began, "sequence {sequence}");
        assert!(directory_sync.ended < ack.began, "sequence {sequence}");
        for call in [data_sync, naming, directory_sync] {
            assert!(call.text.ends_with("= 0"), "{}", call.text);
        }
    }
}

#[tokio::test]
async fn an_archive_syncs_its_data_its_entry_and_its_name_in_turn_and_only_then_acknowledges() {
    let rig = Rig::with_payloads(["{}"]).await;
    let config = in_folder(&rig, json!({"max_records": 1}));
    let Some(worker) = traced_worker(&config, &[]).await else {
        return;
    };
    rig.wait_until_settled().await;
    let calls = stop_and_read_trace(worker, &config).await;
    let paths = |part| Vec::from_iter(first_call(&calls, 0, "linkat", part).text.split('"'));
    let (entry, data) = (paths("/_commits/"), paths(".parquet"));
    let folder = |path: &str| format!("{}>", path.rsplit_once('/').unwrap().0);
    let steps = [
        ("fdatasync", data[1]),
        ("fdatasync", entry[1]),
        ("linkat", entry[3]),
        ("fsync", &folder(entry[3])),
        ("linkat", data[3]),
        ("fsync", &folder(data[3])),
        ("unlink", data[1]),
    ];
    let mut line = 0;
    for (name, part) in steps {
        let call = first_call(&calls, line, name, part);
        assert!(call.text.ends_with("= 0"), "{}", call.text);
        line = call.ended;
    }
    assert!(line < first_call(&calls, 0, "", "+ACK").began);
}

#[tokio::test]
async fn no_ack_follows_a_failed_sync() {
    for (call, is_archive) in [
        ("fdatasync", false),
        ("fsync", false),
        ("fdatasync", true),
        ("fsync", true),
    ] {
        let rig = Rig::with_orders(5).await;
        let config = if is_archive {
            in_folder(&rig, json!({"max_records": 5})).with_dead_letters()
        } else {
            rig.config().with_dead_letters()
        };
        let failure = format!("inject={call}:error=EIO");
        let Some(mut worker) = traced_worker(&config, &["-e", &failure]).await else {
            return;
        };
        worker.wait_for_log("cannot store").await;
        let calls = stop_and_read_trace(worker, &config).await;
        assert!(calls.iter().any(|call| call.text.contains("-NAK")));
        assert!(!calls.iter().any(|call| call.text.contains("+ACK")));
        assert_eq!(rig.ack_floor().await, 0);
        assert!(rig.dead_letters().await.is_empty());
    }
}

//! `parquet://` and `jsonl://`. What we write is read by Python's duckdb and by pyarrow.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{IDS, Lab};
use crate::support::{
    Command, assert_says, duckdb, json_lines, mode_of, obtain, python, wait_until,
};

const KINDS: [&str; 2] = ["parquet", "jsonl"];
const APPEND: &str = "--incremental-strategy append";

fn into(kind: &str, flags: &str) -> String {
    format!("--dest-uri {kind}://out/events.{kind} {flags}")
}

impl Lab {
    async fn select(&self, columns: &str, kind: &str) -> Value {
        let file = self.folder.path().join(format!("out/events.{kind}"));
        let query = format!("SELECT {columns} FROM '{}'", file.display());
        duckdb::query(&self.folder.path().join("reader.duckdb"), &query).await
    }

    /// The sorted `id`s of a finite run's payloads.
    async fn payload_ids(&self, kind: &str) -> Value {
        let ids = "list_sort(list((data::JSON->>'id')::INT))";
        self.select(ids, kind).await[0][0].take()
    }

    fn names_written(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder.path().join("out")).unwrap();
        let name = |entry: fs::DirEntry| entry.file_name().into_string().unwrap();
        let mut names: Vec<_> = entries.flatten().map(name).collect();
        names.sort();
        names
    }

    async fn pyarrow(&self, script: &str) -> String {
        let script = format!("import pyarrow as pa, pyarrow.parquet as pq\n{script}");
        let python = Command::new(python()).env("PYTHONPATH", obtain(&["pyarrow"]));
        let run = python.args(["-c", &script]).current_dir(self.folder.path());
        run.exits_with(0).await.stdout
    }
}

#[tokio::test]
async fn a_file_has_ingestrs_columns_and_types() {
    let lab = Lab::start().await;
    lab.js.publish("events.a", "{\n \"n\": 1.10\n}").await;
    lab.js.publish("events.a", &b"\xff\n"[..]).await;
    for kind in KINDS {
        lab.load("", &into(kind, "")).await;
    }
    let text = fs::read_to_string(lab.folder.path().join("out/events.jsonl")).unwrap();
    let lines = json_lines(&text);
    assert_says(&text, &["1.10"]);
    assert_eq!((lines.len(), &lines[1]["data"]), (2, &json!("/wo=")));
    assert_eq!(lines[0]["nats_msg_id"], IDS[0]);
    assert_eq!(lines[1]["nats"]["stream_sequence"], 2);
    assert!(
        lines[0]["_ingestr_loaded_at"]
            .as_str()
            .unwrap()
            .ends_with('Z')
    );

    let script = "t = pq.read_table('out/events.parquet')
for f in t.schema: print(f.name, f.type, f.nullable, (f.metadata or {}).get(b'ARROW:extension:name'))
print(t['data'].to_pylist())";
    let expected = r#"data string True b'json'
nats string True b'json'
nats_msg_id string False None
_ingestr_loaded_at timestamp[us, tz=UTC] True None
['{\n "n": 1.10\n}', '"/wo="']
"#;
    assert_eq!(lab.pyarrow(script).await, expected);
    assert_eq!(lab.names_written(), ["events.jsonl", "events.parquet"]);
}

#[tokio::test]
async fn a_file_gains_each_message_once_and_loses_rows_only_when_asked() {
    for (kind, flags) in [
        ("parquet", ""),
        ("jsonl", ""),
        ("jsonl", "--mask nats:redact"),
        ("parquet", "--sql-exclude-columns nats"),
    ] {
        let lab = Lab::with_events(2).await;
        let with = |strategy: &str| into(kind, &format!("{flags} {strategy}"));
        let file = lab.folder.path().join(format!("out/events.{kind}"));
        lab.load("", &with("")).await;
        assert_eq!(mode_of(&file), 0o600);
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
        lab.js.publish("events.a", r#"{"id":3}"#).await;
        assert_says(
            &lab.load("", &with(APPEND)).await,
            &["Loaded 1 ", "Skipped 2 "],
        );
        assert_eq!(lab.payload_ids(kind).await, json!([1, 2, 3]));
        lab.load("", &with("")).await;

        lab.js.call("STREAM.PURGE.EVENTS", json!({"seq": 2})).await;
        lab.assert_fails(&with(""), 2, "a replace would delete them")
            .await;
        lab.recreate_stream().await;
        lab.js.publish_numbered("events.a", 4).await;
        lab.assert_fails(&with(""), 2, "a replace would delete them")
            .await;
        lab.assert_fails(&with(APPEND), 1, "was re-created").await;
        assert_eq!(lab.payload_ids(kind).await, json!([1, 2, 3]));

        lab.load("", &with("--full-refresh")).await;
        assert_eq!(lab.payload_ids(kind).await, json!([1, 2, 3, 4]));
        assert_eq!((mode_of(&file), lab.names_written().len()), (0o644, 1));
    }
}

#[tokio::test]
async fn after_any_kill_the_file_is_whole_and_has_every_acknowledged_message() {
    const COUNT: u64 = 3000;
    for kind in KINDS {
        let lab = Lab::with_retention("workqueue").await;
        lab.js.publish_numbered("events.a", COUNT).await;
        let settings =
            json!({"ack_policy": "explicit", "ack_wait": 1_000_000_000, "max_ack_pending": 100});
        lab.create_consumer("feed", settings).await;
        let flags = into(kind, "--stream --flush-records 20 --flush-interval 50ms");
        let left = async || lab.stream_state().await.messages;
        for _ in 0..4 {
            let before = left().await;
            let mut run = lab.ingest("consumer=feed", &flags).spawn();
            wait_until("a commit", async || left().await < before.max(1)).await;
            run.kill();
            let acknowledged = COUNT - left().await;
            let stored = lab.select("count(DISTINCT msg_id)", kind).await;
            assert!(stored[0][0].as_u64() >= Some(acknowledged), "{stored}");
        }
        let mut run = lab.ingest("consumer=feed", &flags).spawn();
        run.wait_for_log("loading stream").await;
        lab.assert_fails(&into(kind, APPEND), 1, "another run is writing it")
            .await;
        wait_until("an empty queue", async || left().await == 0).await;
        assert_eq!(run.terminate().await, Some(0));
        let columns = "count(DISTINCT _ingestr_order), bool_and((data::JSON->>'$.data.id')::INT = _ingestr_order)";
        assert_eq!(lab.select(columns, kind).await, json!([[COUNT, true]]));
        assert_eq!(lab.names_written(), [format!("events.{kind}")]);
    }
}

#[tokio::test]
async fn a_file_that_is_moved_away_keeps_its_rows_and_a_new_one_begins() {
    for kind in KINDS {
        let lab = Lab::start().await;
        let flags = into(kind, "--stream --flush-interval 20ms");
        let mut run = lab.ingest("", &flags).spawn();
        let file = lab.folder.path().join(format!("out/events.{kind}"));
        let moved = lab.folder.path().join("moved");
        for sequence in 1..=6 {
            lab.js.publish("events.a", "{}").await;
            lab.wait_until_acknowledged("ingestr_EVENTS", sequence)
                .await;
            if sequence == 3 {
                fs::rename(&file, &moved).unwrap();
            }
        }
        assert_eq!(run.terminate().await, Some(0));
        assert_eq!(
            lab.select("_ingestr_order", kind).await,
            json!([[4], [5], [6]])
        );
        fs::rename(&moved, &file).unwrap();
        assert_eq!(
            lab.select("_ingestr_order", kind).await,
            json!([[1], [2], [3]])
        );
    }
}

#[tokio::test]
async fn a_parquet_file_of_another_writer_keeps_its_row_groups_and_columns() {
    let lab = Lab::with_events(2).await;
    lab.load("", &into("parquet", "")).await;
    let rewrite = "t = pq.read_table('out/events.parquet').append_column('note', [['a', 'b']])
pq.write_table(t, 'out/events.parquet', row_group_size=1, compression='zstd')";
    lab.pyarrow(rewrite).await;
    lab.js.publish("events.a", r#"{"id":3}"#).await;
    lab.load("", &into("parquet", APPEND)).await;
    let rows = lab.select("data->>'id', note", "parquet").await;
    assert_eq!(rows, json!([["1", "a"], ["2", "b"], ["3", null]]));
}

#[tokio::test]
async fn a_file_that_cannot_be_continued_is_refused_and_left_alone() {
    let lab = Lab::with_events(1).await;
    for (kind, damage) in [
        ("parquet", "no whole Parquet file"),
        ("jsonl", "line 1 is not a JSON"),
    ] {
        let merge = into(kind, "--incremental-strategy merge");
        lab.assert_fails(&merge, 2, "cannot be merged").await;
        lab.assert_fails(
            &into(kind, "--primary-key data"),
            2,
            "a row for each message",
        )
        .await;
        lab.load("", &into(kind, "")).await;
        lab.assert_fails(&into(kind, "--stream"), 1, "msg_id is missing")
            .await;

        let file = lab.folder.path().join(format!("out/events.{kind}"));
        fs::write(&file, "{\"cut\": ").unwrap();
        for flags in ["", APPEND] {
            lab.assert_fails(&into(kind, flags), 1, damage).await;
        }
        assert_eq!(fs::read_to_string(&file).unwrap(), "{\"cut\": ");
    }
    lab.assert_fails("--dest-uri jsonl://out", 1, "not a regular file")
        .await;
}

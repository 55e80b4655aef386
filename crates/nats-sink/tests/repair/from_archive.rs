//! `replay --from-archive`. No config that replays can reach a server.

use std::fs;
use std::sync::Arc;

use nats_sink_model::config::Setting;
use nats_sink_model::record::Record;
use nats_sink_sinks::archive::ArchiveConfig;
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use serde_json::{Value, json};

use crate::archive::in_folder;
use crate::support::{
    Command, Config, KEY, LOGIN, LOGIN_VARIABLE, Minio, Rig, STREAM, SUBJECTS, assert_hides,
    assert_says, field, files_under, obtain, project_root,
};

fn url_of(archive: &Config) -> &str {
    archive.json["sink"]["url"].as_str().unwrap()
}

fn replay(archive: &Config, more: &str) -> String {
    format!("replay --from-archive {} {more}", url_of(archive))
}

async fn archived(rig: &Rig, sections: Value) -> Config {
    let archive = in_folder(rig, json!({})).merge(sections);
    archive.drain().await.expect_code(0);
    archive
}

fn table(config: Config) -> Config {
    let path = config.directory().join("orders.db");
    let sink = json!({"type": "sqlite", "path": path, "table": "orders", "auto_create": true});
    config
        .with_sink(sink)
        .merge(json!({"sink": {"fields": [field("id", "integer")]}}))
}

/// Without the columns that tell of a delivery.
fn rows(config: &Config) -> Vec<String> {
    let database = rusqlite::Connection::open(config.directory().join("orders.db")).unwrap();
    let query = "SELECT * FROM orders ORDER BY jetstream_timestamp_epoch_ns, stream_sequence";
    let mut query = database.prepare(query).unwrap();
    let names = Vec::from_iter(query.column_names().map(str::to_lowercase));
    let of_delivery = [
        "received_at",
        "received_at_epoch_ns",
        "stored_at_epoch_ns",
        "metadata_json",
    ];
    let row = |row: &rusqlite::Row<'_>| {
        let kept = names
            .iter()
            .filter(|name| !of_delivery.contains(&name.as_str()));
        let value = |name: &str| row.get::<_, rusqlite::types::Value>(name).unwrap();
        Ok(kept
            .map(|name| format!("{name}={:?} ", value(name)))
            .collect::<String>())
    };
    let rows = query.query_map([], row).unwrap();
    rows.map(Result::unwrap).collect()
}

#[tokio::test]
async fn a_table_filled_from_the_archive_equals_one_filled_live_and_gains_no_second_copy() {
    let rig = Rig::with_orders(300).await;
    let tags = [("Tag", "b"), ("Tag", "a"), ("Nats-Msg-Id", "one")];
    rig.publish(&tags, "{\n  \"id\": 9007199254740993, \"total\": 1.10\n}\n")
        .await;
    rig.publish(&[], r#"{"id": 5, "city": "Malmö"}"#).await;
    let live = table(rig.config()).as_consumer("live");
    live.drain().await.expect_code(0);
    let expected = rows(&live);
    assert_eq!(expected.len(), 302);
    let live = live.merge(json!({"nats": {"url": "nats://127.0.0.1:1"}}));

    for format in ["parquet", "jsonl"] {
        let sink = json!({"format": format, "max_records": 70,
            "fields": [field("id", "integer")], "partition_by": ["bucket(20, id)"]});
        let archive = archived(&rig, json!({"nats": {"consumer": format}, "sink": sink})).await;
        let filled = table(Config::offline());
        let plan = filled.run(&replay(&archive, ""), 0).await.stdout;
        assert_says(
            &plan,
            &[
                "1 to 302, stored from",
                "Gaps:      none",
                "Messages:  302\n",
            ],
        );
        assert!(!filled.directory().join("orders.db").exists());

        let run = filled.run(&replay(&archive, "--execute"), 0).await.stdout;
        assert_says(
            &run,
            &["Written 302, duplicate 0, rejected 0, skipped 0, failed 0."],
        );
        assert_eq!(rows(&filled), expected);
        let run = live.run(&replay(&archive, "--execute"), 0).await.stdout;
        assert_says(&run, &["Written 0, duplicate 302,"]);
        assert_eq!(rows(&live), expected);
    }
}

#[tokio::test]
async fn a_copy_of_an_archive_knows_the_live_messages_to_the_nanosecond() {
    let rig = Rig::with_orders(20).await;
    let archive = archived(&rig, json!({})).await;
    rig.js
        .recreate_stream(STREAM, json!({"subjects": [SUBJECTS]}))
        .await;
    rig.js.publish_numbered("orders.new", 5).await;
    archive.drain().await.expect_code(0);

    let copy = in_folder(&rig, json!({"format": "jsonl"})).as_consumer("copy");
    let run = copy.run(&replay(&archive, "--execute"), 0).await.stdout;
    assert_says(
        &run,
        &["1 to 20,", "1 to 5,", "was created again", "Written 25,"],
    );
    assert_says(&copy.drain().await.log(), &["Stored 0, duplicates 5"]);
}

#[tokio::test]
async fn ranges_and_subjects_read_only_the_files_that_they_need() {
    let rig = Rig::start().await;
    let archive = in_folder(&rig, json!({"format": "jsonl"}));
    for subject in ["orders.new", "orders.paid", "orders.new"] {
        rig.js.publish_numbered(subject, 10).await;
        archive.drain().await.expect_code(0);
    }
    let mut files = files_under(&archive.output());
    files.retain(|path| path.extension().is_some());
    files.sort_by_key(|path| path.file_name().unwrap().to_owned());
    assert_eq!(files.len(), 3);
    let plan = replay(&archive, "--json --start-sequence 11 --end-sequence 20");
    let life = Config::offline().run(&plan, 0).await.json()["lives"][0].clone();
    let [start, end] = ["start_time", "end_time"].map(|key| life[key].as_str().unwrap());
    for file in [&files[0], &files[2]] {
        fs::write(file, "damaged\n").unwrap();
    }
    for (words, expected) in [
        ("--start-sequence 13 --end-sequence 17", 13..=17),
        ("--subject orders.paid", 11..=20),
        ("--start-sequence 12 --max-messages 2", 12..=13),
        (&format!("--start-time {start} --end-time {end}"), 11..=20),
    ] {
        let config = Config::offline();
        config
            .run(&replay(&archive, &format!("{words} --execute")), 0)
            .await;
        assert_eq!(
            config.stored_sequences(),
            Vec::from_iter(expected),
            "{words}"
        );
    }
    let config = Config::offline();
    let run = config
        .run(&replay(&archive, "--start-sequence 11 --execute"), 1)
        .await;
    assert_says(
        &run.log(),
        &["Written 10,", "failed 10.", "sequence 21 in", "damaged"],
    );

    fs::remove_file(&files[0]).unwrap();
    let words = replay(&archive, "--end-sequence 20 --execute");
    let refusal = config.run(&words, 2).await.stderr;
    assert_says(
        &refusal,
        &[
            "10 message(s) are in files that were moved",
            "--accept-incomplete",
        ],
    );
    let run = config
        .run(&format!("{words} --accept-incomplete --report r.json"), 0)
        .await;
    assert_says(
        &run.stdout,
        &["Warning:   10 message(s)", "Written 0, duplicate 10,"],
    );
    let report = fs::read_to_string(config.directory().join("r.json")).unwrap();
    assert_says(&report, &["10 message(s) are in files"]);
    assert_hides(&report, "part-");
}

#[tokio::test]
async fn an_archive_that_lacks_the_messages_as_published_is_refused_by_name() {
    let rig = Rig::with_orders(3).await;
    let mask = json!([{"path": "$.id", "with": "remove"}]);
    let columns = json!({"event_columns": [], "fields": [field("id", "integer")]});
    for (name, sections, words) in [
        (
            "columns",
            json!({ "sink": columns }),
            "rows or event_columns",
        ),
        (
            "map",
            json!({"transform": {"map": "{n: .id}"}}),
            "mapped or masked",
        ),
        (
            "mask",
            json!({"transform": {"mask": mask}}),
            "mapped or masked",
        ),
        (
            "bare",
            json!({"consumer_management": {"headers_only": true}}),
            "headers-only",
        ),
        (
            "key",
            json!({"encryption": {"enabled": true, "key_b64": KEY, "key_id": "k1"}}),
            "--key k1=ENV_NAME",
        ),
    ] {
        let archive = in_folder(&rig, json!({})).as_consumer(name).merge(sections);
        archive.drain().await.expect_code(0);
        let config = Config::offline();
        let refusal = config.run(&replay(&archive, "--execute"), 2).await.stderr;
        assert_says(&refusal, &[words]);
        assert!(!config.output().exists(), "{name}");
        if name == "key" {
            let run = config.command(&replay(&archive, "--execute --key k1=K"));
            let run = run.env("K", KEY).exits_with(0).await.stdout;
            assert_says(&run, &["stores its messages in clear", "Written 3,"]);
            assert_eq!(config.stored()[2]["payload"], json!({"id": 3}));
        }
    }
}

#[tokio::test]
async fn a_decoded_message_is_replayed_from_its_original() {
    const CBOR: &[u8] = b"\xa1\x62id\x07";
    let rig = Rig::with_payloads([CBOR]).await;
    let decode = |keeps| json!({"decode": [{"format": "cbor", "keep_original": keeps}]});
    let archive = archived(&rig, decode(true)).await;
    let (raw, decoding) = (Config::offline(), Config::offline().merge(decode(false)));
    for config in [&raw, &decoding] {
        config.run(&replay(&archive, "--execute"), 0).await;
    }
    assert_eq!(raw.stored()[0]["payload"]["payload"], "oWJpZAc=");
    assert_eq!(decoding.stored()[0]["payload"], json!({"id": 7}));

    let archive = in_folder(&rig, json!({})).merge(decode(false));
    archive.as_consumer("other").drain().await.expect_code(0);
    let refusal = raw.run(&replay(&archive, ""), 2).await.stderr;
    assert_says(&refusal, &["decoded without keep_original"]);
}

#[tokio::test]
async fn a_mistaken_place_or_stream_is_refused_and_a_rejected_message_fails_the_run() {
    let rig = Rig::with_payloads(["{}", "secret text", "{}"]).await;
    let archive = archived(&rig, json!({})).await;
    let link = archive.directory().join("link");
    std::os::unix::fs::symlink(archive.output(), &link).unwrap();
    for target in [archive.output(), link.join("copy")] {
        let url = format!("file://{}/", target.display());
        let itself = archive.changed(json!({"sink": {"url": url}}));
        let refusal = itself.run(&replay(&archive, "--execute"), 2).await.stderr;
        assert_says(&refusal, &["which is the archive to be read"]);
    }
    let config = Config::offline().strict();
    let other = config.changed(json!({"nats": {"stream": "OTHER"}}));
    assert_says(
        &other.run(&replay(&archive, ""), 2).await.stderr,
        &["[\"ORDERS\"]"],
    );
    let mistyped = format!("replay --from-archive {}x", url_of(&archive));
    assert_says(
        &config.run(&mistyped, 1).await.stderr,
        &["there is no archive there"],
    );

    let by_folder = format!("replay --execute --from-archive {}", link.display());
    let log = config.run(&by_folder, 1).await.log();
    assert_says(
        &log,
        &[
            "sequence 2 was rejected: SerializationError",
            "Written 2, duplicate 0, rejected 1,",
        ],
    );
    assert_hides(&log, "secret");
    assert_eq!(config.stored_sequences(), [1, 3]);
}

#[tokio::test]
async fn a_config_names_an_archive_in_a_bucket_and_gives_its_key() {
    let Some(minio) = Minio::start().await else {
        return;
    };
    minio.bucket("backups").await;
    let rig = Rig::with_orders(30).await;
    let sink = json!({"type": "archive", "url": "s3://backups/orders", "max_records": 10});
    let archive = rig.config().with_sink(sink).encrypted();
    let archive = archive.merge(json!({"sink": minio.connection()}));
    archive.drain().await.expect_code(0);

    let config = Config::offline();
    let run = config
        .command("replay --execute")
        .arg("--from-archive")
        .arg(archive.save());
    run.env(LOGIN_VARIABLE, LOGIN).exits_with(0).await;
    assert_eq!(config.stored_sequences(), Vec::from_iter(1..=30));
    assert_eq!(config.stored()[29]["payload"], json!({"id": 30}));
}

#[tokio::test]
async fn the_archives_of_the_first_release_are_replayed() {
    for name in ["archive-jsonl", "archive-parquet"] {
        let folder = project_root().join("tests/formats/0.1.0").join(name);
        let config = Config::offline();
        let run = config
            .command("replay --execute")
            .arg("--from-archive")
            .arg(folder);
        assert_says(&run.exits_with(0).await.stdout, &["Written 3,"]);
        let stored = config.stored();
        assert_eq!(stored[0]["payload"]["id"], 9_007_199_254_740_993_u64);
        assert_eq!(stored[0]["message_id"], "order-1");
        assert_eq!(stored[1]["payload"], json!({"city": "Malmö"}));
        assert_eq!(stored[2]["payload"]["payload"], "/wAgbm90IEpTT04=");
        let time = &stored[0]["metadata"]["jetstream"]["timestamp"];
        assert_eq!(time, "2026-12-25T15:44:34.315720+00:00");
    }
}

/// Two workers' commits of 2,000 messages in eight partitions, which all interleave.
async fn archive_of(config: &Config, messages: u64) -> String {
    let url = format!("file://{}/{messages}", config.directory().display());
    let fields = [field("id", "integer")];
    let archive = json!({"url": url, "fields": fields, "partition_by": ["bucket(8, id)"]});
    let archive = ArchiveConfig::from_json(&archive.to_string()).unwrap();
    let sink = archive.open(&SinkContext::default()).unwrap();
    let record = |sequence| {
        let body = format!(r#"{{"id":{sequence},"note":"{}"}}"#, "x".repeat(200));
        Arc::new(Record::sample(sequence, "orders.new", body))
    };
    for first in (1..=messages).step_by(4000).flat_map(|at| [at, at + 1]) {
        let commit = (first..=messages).step_by(2).take(2000).map(record);
        sink.write(&Vec::from_iter(commit)).await.unwrap();
    }
    url
}

/// `REPLAY_MEMORY_MESSAGES` raises the size of the smaller archive.
#[tokio::test]
async fn ten_times_the_archive_takes_no_more_memory_to_replay() {
    const PEAK: &str = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); \
                        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
    let size = std::env::var("REPLAY_MEMORY_MESSAGES").map_or(12_000, |it| it.parse().unwrap());
    let sections = json!({"nats": {"stream": "EVENTS"}, "transform": {"filter": ".id == 1"}});
    let (config, mut peaks) = (Config::offline().merge(sections), Vec::new());
    for messages in [size, size * 10] {
        let url = archive_of(&config, messages).await;
        let python = Command::new(obtain(&["venv"]).join("bin/python")).args(["-c", PEAK]);
        let replay = python
            .arg(env!("CARGO_BIN_EXE_nats-sink"))
            .arg("replay")
            .arg(config.save());
        let mut replay = replay.args(["--execute", "--from-archive", &url]).spawn();
        while replay.is_running() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        let output = replay.stdout();
        assert_says(&output, &[&format!("skipped {}, failed 0.", messages - 1)]);
        peaks.push(output.lines().last().unwrap().parse::<u64>().unwrap());
    }
    println!("peak memory for {size} messages and ten times as many: {peaks:?} kB");
    assert!(peaks[1] < peaks[0] * 3 / 2, "{peaks:?}");
}

//! `preview`, on the messages of a stream.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Config, Rig, STREAM, SUBJECTS, assert_hides, assert_says, field, json_lines, nats_sink,
};

/// A SQLite sink with only these settings' columns.
pub(super) fn in_table(config: Config, settings: Value) -> Config {
    let sink = json!({
        "type": "sqlite", "path": "o.db", "table": "orders", "auto_create": true, "event_columns": [],
    });
    config.with_sink(sink).merge(json!({"sink": settings}))
}

async fn objects(config: &Config, flags: &str) -> Vec<Value> {
    let command = config.command("preview --json").words(flags);
    json_lines(&command.exits_with(0).await.stdout)
}

#[tokio::test]
async fn a_newcomer_gets_from_a_stream_to_rows_with_init_preview_and_run() {
    let rig = Rig::with_payloads([r#"{"id":1,"total":9.50}"#, r#"{"id":2,"total":12}"#]).await;
    let folder = tempfile::tempdir().unwrap();
    let command = |line: &str| nats_sink(line.split(' ')).current_dir(&folder);
    let init = command("init --stream ORDERS --sink sqlite --output orders.yaml --url");
    let wrote = init.arg(rig.server.url()).exits_with(0).await;
    assert_says(&wrote.stdout, &["nats-sink preview"]);

    let shown = command("preview orders.yaml").exits_with(0).await;
    let words = [
        "1  orders.new  stored in sqlite\n",
        r#"{"id":1,"total":9.50}"#,
        "In a run: 2 stored.",
    ];
    assert_says(&shown.stdout, &words);
    assert_says(&shown.stderr, &["`run` will create the file"]);
    assert!(
        shown
            .stdout
            .lines()
            .all(|line| line.chars().count() <= 120 || line.starts_with("Without"))
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(rig.js.stream_state(STREAM).await.consumer_count, 0);

    let previewed = command("preview orders.yaml --json").exits_with(0).await;
    let row = &json_lines(&previewed.stdout)[1]["sinks"][0]["rows"][0];
    let run = command("run --until-drained orders.yaml");
    assert_says(&run.exits_with(0).await.stdout, &["Stored 2,"]);
    let database = rusqlite::Connection::open(folder.path().join("orders.sqlite")).unwrap();
    let table = row["table"].as_str().unwrap();
    let query = format!("SELECT payload_json FROM {table} WHERE stream_sequence = 2");
    let stored: String = database.query_row(&query, [], |it| it.get(0)).unwrap();
    assert_eq!(stored, r#"{"id":2,"total":12}"#);
    assert_eq!(row["values"]["PAYLOAD_JSON"], json!({"id": 2, "total": 12}));
}

#[tokio::test]
async fn the_latest_matching_messages_of_a_work_queue_are_shown_and_stay() {
    let rig = Rig::start().await;
    let queue = json!({"subjects": [SUBJECTS], "retention": "workqueue"});
    rig.js.recreate_stream(STREAM, queue).await;
    let config = rig.config_with(json!({"nats": {"subject": "orders.new"}}));
    assert_says(&config.run("preview", 0).await.stdout, &["no message"]);
    rig.js.publish_numbered("orders.new", 40).await;
    rig.js.publish_numbered("orders.other", 300).await;
    rig.js.publish_numbered("orders.new", 1).await;

    for (limit, first) in [(1, 41), (4, 38), (1000, 1)] {
        let shown = objects(&config, &format!("--limit {limit}")).await;
        let sequences = shown.iter().map(|it| it["sequence"].as_u64().unwrap());
        assert_eq!(
            Vec::from_iter(sequences),
            Vec::from_iter((first..=40).chain([341]))
        );
    }
    let state = rig.js.stream_state(STREAM).await;
    assert_eq!((state.messages, state.consumer_count), (341, 0));
    assert!(!config.output().exists());
}

#[tokio::test]
async fn values_are_judged_by_the_real_columns_as_a_run_judges_them() {
    let rig = Rig::with_payloads([r#"{"id":1,"name":"a"}"#, r#"{"id":2}"#]).await;
    let fields = json!({"fields": [field("id", "integer"), field("name", "text")]});
    let config = in_table(rig.config().with_dead_letters(), fields);
    let path = config.directory().join("o.db");
    let database = rusqlite::Connection::open(&path).unwrap();
    let table = "CREATE TABLE orders (id INTEGER, name TEXT NOT NULL)";
    database.execute_batch(table).unwrap();
    let before = fs::read(&path).unwrap();

    let shown = objects(&config, "").await;
    assert_eq!(shown[0]["outcome"], "stored");
    assert_eq!(shown[1]["outcome"], "rejected");
    assert_says(&shown[1]["reason"].to_string(), &["in the column name"]);
    let diagnosis = config.run("doctor", 0).await.stdout;
    assert_says(
        &diagnosis,
        &["1 of the latest 2 messages would be rejected"],
    );
    assert_eq!(fs::read(&path).unwrap(), before);

    assert_says(&config.drain().await.stdout, &["Stored 1,"]);
    assert_eq!(rig.dead_letters().await.len(), 1);
}

#[tokio::test]
async fn neither_a_masked_value_nor_an_encrypted_payload_is_shown() {
    let payloads = [r#"{"id":7,"pin":"hunter2"}"#, "pin=hunter2"];
    let rig = Rig::with_payloads(payloads).await;
    let mask = json!({"transform": {"mask": [{"path": "$.pin", "with": "redact"}]}});
    let mut id = field("id", "integer");
    id["in_clear"] = true.into();
    let table = json!({"type": "sqlite", "path": "o.db", "auto_create": true, "fields": [id]});
    for (config, words) in [
        (rig.config_with(mask), r#""pin":"***""#),
        (rig.config().encrypted(), "encrypted"),
        (rig.config().with_sink(table).encrypted(), "encrypted"),
    ] {
        for command in ["preview", "preview --json"] {
            let log = config.run(command, 0).await.log();
            assert_says(&log, &[words]);
            assert_hides(&log, "hunter2");
        }
        assert_hides(&config.run("doctor", 0).await.log(), "hunter2");
    }
}

#[tokio::test]
async fn a_consumer_of_headers_only_is_shown_no_payload() {
    let rig = Rig::with_payloads([r#"{"pin":"hunter2"}"#]).await;
    let config = rig.config_with(json!({"consumer_management": {"headers_only": true}}));
    let shown = objects(&config, "").await;
    assert_eq!(shown[0]["sinks"][0]["payload"]["payload"], "");
}

//! `nats-sink query-lineage`.

use std::fs;

use serde_json::{Value, json};

use super::store::Store;
use crate::oracle::{self, peer};
use crate::support::{Config, Finished, Rig};

const MISSION: &str = "Nats-Sinks-Mission-Metadata";

async fn query(config: &Config, flags: &str, code: i32) -> Finished {
    let command = config.command("query-lineage");
    command.args(flags.split(' ')).exits_with(code).await
}

/// Stores four events.
async fn filled(store: &Store, settings: Value) -> Config {
    let rig = Rig::start().await;
    let first = [
        (MISSION, r#"{"track_id":"T'1","mission_id":"m"}"#),
        ("Nats-Msg-Id", "é😀"),
        ("Nats-Sinks-Labels", "a;b"),
    ];
    let js = &rig.js;
    js.publish_with_headers("orders.new", &first, r#"{"z":"é","a":[],"n":1.5}"#)
        .await;
    for track in [
        r#"{"track_id":"t'1"}"#,
        r#"{"track_id":"T'1","object_version":7}"#,
    ] {
        js.publish_with_headers("orders.paid", &[(MISSION, track)], "text")
            .await;
    }
    js.publish("orders.new", "{}").await;
    let config = store.worker_config(&rig, settings);
    let config = config.merge(json!({"mission_metadata": {"enabled": true}}));
    config.drain().await.expect_code(0);
    config
}

pub async fn lineage_finds_exactly_the_rows_with_a_value(store: &Store) {
    let config = filled(store, json!({"columns": {"subject": "order"}})).await;
    for (flags, sequences) in [
        ("--field track_id --value T'1", json!([1, 3])),
        ("--field track_id --value T'1 --limit 1", json!([1])),
        ("--field object_version --value 7", json!([3])),
        ("--field message_id --value é😀", json!([1])),
        (
            "--field subject --value orders.new --include-payload",
            json!([1, 4]),
        ),
        ("--field subject --value ORDERS.NEW", json!([])),
    ] {
        let flags = format!("{flags} --format json");
        let result = query(&config, &flags, 0).await.json();
        let records = result["records"].as_array().unwrap();
        let found = records.iter().map(|it| it["stream_sequence"].clone());
        assert_eq!(Value::from_iter(found), sequences, "{flags}");
        let has_payload = result["records"][0]["payload_json"]["z"] == "é";
        assert_eq!(has_payload, flags.contains("payload"));
    }
}

#[tokio::test]
async fn lineage_results_are_printed_as_nats_sinks_prints_them() {
    let store = Store::sqlite();
    let ours = filled(&store, json!({"table": "EVENTS"})).await;
    let theirs = oracle::config(Config::offline(), json!({}));
    let columns = "stream_name, stream_sequence, subject, message_id, priority, classification, \
        labels, message_created_at_epoch_ns, received_at_epoch_ns, stored_at_epoch_ns, \
        mission_metadata_json, payload_json";
    let select = format!(
        "SELECT json_group_array(json_array({columns})) FROM events WHERE subject = 'orders.new'"
    );
    let sqlite = rusqlite::Connection::open(store.path()).unwrap();
    let rows: String = sqlite.query_row(&select, [], |row| row.get(0)).unwrap();
    let file = theirs.directory().join("rows.json");
    fs::write(&file, rows).unwrap();
    for flags in [
        "--format text",
        "--format json",
        "--format json --include-payload",
    ] {
        let flags = format!("--field subject --value orders.new {flags}");
        let peer = peer("query-lineage", &theirs).env("ROWS_FROM", &file);
        let expected = peer.words(&flags).exits_with(0).await;
        assert_eq!(query(&ours, &flags, 0).await.stdout, expected.stdout);
    }
}

#[tokio::test]
async fn lineage_dry_runs_and_refusals_are_those_of_nats_sinks() {
    let settings = json!({
        "password": null, "password_env": "UNSET", "columns": {"message_id": "id"},
        "table_routes": [{"subject": "orders.paid", "table": "app.Paid"}],
    });
    let config = oracle::config(Config::offline(), settings);
    for (flags, code) in [
        ("--field Track-ID --value v", 0),
        (
            "--field message_id --value v --table APP.paid --format json --include-payload",
            0,
        ),
        ("--field payload --value v", 2),
        ("--field subject --value v --table other", 2),
        ("--field subject --value v --limit 1001", 2),
        ("--field subject --value a\tb", 2),
    ] {
        let flags = format!("{flags} --dry-run");
        let peer = peer("query-lineage", &config).args(flags.split(' '));
        let expected = peer.exits_with(code).await;
        assert_eq!(query(&config, &flags, code).await.stdout, expected.stdout);
    }
}

#[tokio::test]
async fn lineage_prints_stored_values_unrounded_and_on_one_line() {
    let store = Store::sqlite();
    let config = filled(&store, json!({})).await;
    let change = "UPDATE @ SET priority = 'a' || char(10, 27), payload_json = '[1.10]'";
    store.execute(change).await;
    let flags = "--field mission_id --value m --include-payload";
    let text = query(&config, flags, 0).await.stdout;
    assert!(text.contains(r" priority=a\n\u{1b} "), "{text}");
    let json = query(&config, &format!("{flags} --format json"), 0).await;
    assert!(json.stdout.contains(" 1.10\n"), "{}", json.log());
}

#[tokio::test]
async fn lineage_takes_a_named_sql_sink_and_creates_nothing() {
    let sink = json!({"type": "sqlite", "path": "new.db", "auto_create": true});
    let config = Config::offline().merge(json!({"sinks": {"db": sink}}));
    for (flags, code, words) in [
        ("", 2, "need a SQL sink, which file (file) is not"),
        (" --sink-name other", 2, "named sinks: [db]"),
        (" --sink-name db", 1, "Lineage query failed"),
    ] {
        let flags = format!("--field subject --value v{flags}");
        let log = query(&config, &flags, code).await.log();
        assert!(log.contains(words), "{log}");
    }
    assert!(!config.directory().join("new.db").exists());
}

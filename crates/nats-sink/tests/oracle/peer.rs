//! What nats-sinks sends to its driver, beside what we send to ours, for the same stream.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::future::pending;

use nats_sink::worker::{PipelineBuilder, Worker};
use nats_sink_pipeline::runtime::Until;
use serde_json::{Value, json};

use super::fake::{Call, Fake, between};
use super::staged;
use crate::support::{Command, Config, Rig, project_root};

/// nats-sinks, with the recording stand-in in place of its driver.
pub fn peer(subcommand: &str, config: &Config) -> Command {
    crate::support::peer(subcommand, config)
        .env("PYTHONPATH", project_root().join("tests/oracle"))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("RECORD_TO", config.directory().join("calls.jsonl"))
}

/// A statement in one spelling, with `?` for each bind.
struct Sent {
    sql: String,
    rows: Vec<Vec<Value>>,
}

impl Sent {
    fn new(sql: &str, rows: Vec<Vec<Value>>) -> Self {
        let sql = sql
            .replace('"', "")
            .replace("/*+ append */", "")
            .to_uppercase();
        let mut parts = sql.split(':');
        let mut plain = parts.next().unwrap().to_owned();
        for part in parts {
            plain += "?";
            plain += part.trim_start_matches(is_in_name);
        }
        let sql = Vec::from_iter(plain.split_whitespace()).join(" ");
        Self { sql, rows }
    }

    fn table(&self) -> &str {
        let name = self
            .sql
            .split(' ')
            .nth(if self.sql.starts_with("UPDATE") { 1 } else { 2 });
        name.unwrap_or_default()
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn peers_calls(config: &Config) -> Vec<Sent> {
    let calls = fs::read_to_string(config.directory().join("calls.jsonl")).unwrap();
    let read = |line: &str| {
        let call: Value = serde_json::from_str(line).unwrap();
        let sql = call["sql"].as_str().unwrap();
        let names = sql.split(':').skip(1);
        let names = names.map(|part| part.split(|it| !is_in_name(it)).next().unwrap());
        let row = |binds: &Value| names.clone().map(|name| binds[name].clone()).collect();
        Sent::new(
            sql,
            call["binds"].as_array().unwrap().iter().map(row).collect(),
        )
    };
    calls.lines().map(read).collect()
}

async fn our_calls(rig: &Rig, config: &Config, fake: &Fake) -> Vec<Sent> {
    rig.delete_consumer().await;
    let loaded = nats_sink::config::Config::load(&config.save()).unwrap();
    let mut builder = PipelineBuilder::from_config(&loaded.pipeline, Default::default()).unwrap();
    builder.targets[0].sink = fake.sink(config.json["sink"].clone()).into();
    assert!(
        Worker::new(loaded.pipeline, builder, None)
            .run(Until::Drained(Box::new(|_, _| ())), pending())
            .await
            .is_ok()
    );
    let calls = fake.take_calls().into_iter();
    let calls = calls.filter(|call| !call.sql.ends_with("1 = 0"));
    calls
        .map(|Call { sql, rows }| Sent::new(&sql, rows))
        .collect()
}

/// Without what differs from run to run, or is rounded through a float by nats-sinks.
fn steady(column: &str, value: &Value, stream_time_ns: i64) -> Value {
    match column {
        "RECEIVED_AT_EPOCH_NS" | "STORED_AT_EPOCH_NS" => value.is_i64().into(),
        "NATS_SINKS_BATCH_ID" => value.as_str().unwrap().len().into(),
        _ if column.ends_with("_NS") => {
            (value.as_i64().unwrap().abs_diff(stream_time_ns) < 2000).into()
        }
        "METADATA_JSON" => {
            let mut document: Value = serde_json::from_str(value.as_str().unwrap()).unwrap();
            let times = document["timestamps"].as_object_mut().unwrap();
            times
                .values_mut()
                .for_each(|time| *time = time.is_null().into());
            for age in ["event_age_at_receive_seconds", "event_age_at_store_seconds"] {
                document["freshness"][age].take();
            }
            document["jetstream"]["timestamp"].take();
            document["jetstream"]["timestamp_epoch_ns"].take();
            document
        }
        _ => value.clone(),
    }
}

/// By table, the value that each column of each new row is bound to.
fn new_rows(calls: &[Sent]) -> BTreeMap<&str, Vec<BTreeMap<&str, Value>>> {
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for call in calls {
        let columns = match call.sql.split(' ').next() {
            Some("INSERT") if call.sql.contains("VALUES") => between(&call.sql, "(", ")"),
            Some("MERGE") if call.sql.contains("DUAL") => between(&call.sql, "INSERT (", ")"),
            _ => continue,
        };
        for row in &call.rows {
            let ack = row
                .iter()
                .filter_map(Value::as_str)
                .find(|it| it.contains("$JS.ACK"));
            let time = between(ack.unwrap(), "$JS.ACK", "\"").rsplit('.').nth(1);
            let time = time.unwrap().parse().unwrap();
            let cells = columns.split(", ").zip(row);
            let cells = cells.map(|(column, value)| (column, steady(column, value, time)));
            tables
                .entry(call.table())
                .or_default()
                .push(cells.collect());
        }
    }
    tables
}

/// By table, the key and the columns that a match changes.
fn updates(calls: &[Sent]) -> BTreeMap<&str, [BTreeSet<String>; 2]> {
    let names = |list: &str, separator: &str| {
        let name = |pair: &str| pair.split(' ').next().unwrap().replace("TARGET.", "");
        list.split(separator).map(name).collect()
    };
    let mut tables = BTreeMap::new();
    for call in calls.iter().filter(|call| call.sql.contains(" SET ")) {
        let key = if call.sql.starts_with("MERGE") {
            between(&call.sql, " ON (", ")")
        } else {
            between(&call.sql, " WHERE ", "\n")
        };
        let changed = between(&call.sql, " SET ", " WHE");
        tables.insert(call.table(), [names(key, " AND "), names(changed, ", ")]);
    }
    tables
}

fn texts<'a>(calls: &'a [Sent], start: &str) -> BTreeSet<&'a str> {
    let texts = calls.iter().map(|call| call.sql.as_str());
    texts.filter(|sql| sql.starts_with(start)).collect()
}

/// Gives the calls of nats-sinks, and ours when the table has the rows already.
async fn compare(settings: Value, updated_tables: usize) -> (Vec<Sent>, Vec<Sent>) {
    let rig = Rig::start().await;
    let headers = [
        ("Nats-Msg-Id", "one"),
        ("Nats-Sinks-Priority", "high"),
        ("Nats-Sinks-Labels", "a;b"),
        ("Nats-Sinks-Mission-Metadata", r#"{"track_id":"é"}"#),
    ];
    let js = &rig.js;
    js.publish_with_headers("orders.new", &headers, r#"{"id":1,"n":9007199254740993}"#)
        .await;
    js.publish("orders.new", "it's not JSON").await;
    js.publish("orders.new", vec![0xff, 0]).await;
    js.publish("orders.paid", r#"{"id":"x"}"#).await;
    let config = super::config(rig.config(), settings);
    let config = config.merge(json!({"mission_metadata": {"enabled": true}}));
    let mut worker = peer("run", &config).spawn();
    rig.wait_until_settled().await;
    worker.kill();
    let (theirs, fake) = (peers_calls(&config), Fake::new(23));

    let first = our_calls(&rig, &config, &fake).await;
    assert_eq!(new_rows(&first), new_rows(&theirs));
    assert_eq!(new_rows(&first).values().flatten().count(), 4);
    for start in ["ALTER", "DELETE", "COMMIT"] {
        assert_eq!(texts(&first, start), texts(&theirs, start));
    }
    let again = our_calls(&rig, &config, &fake).await;
    let mut expected = updates(&theirs);
    for [key, changed] in expected.values_mut() {
        // Where messages share a key, the row must say which of them it holds.
        if key.contains("MESSAGE_ID") {
            let stamp = [
                "STREAM_NAME",
                "STREAM_SEQUENCE",
                "JETSTREAM_TIMESTAMP_EPOCH_NS",
            ];
            changed.extend(stamp.map(String::from));
        }
    }
    assert_eq!(updates(&again), expected);
    assert_eq!(updates(&again).len(), updated_tables);
    (theirs, first.into_iter().chain(again).collect())
}

#[tokio::test]
async fn merge_binds_what_nats_sinks_binds_into_a_table_of_the_same_shape() {
    let (theirs, ours) = compare(json!({}), 1).await;
    let shape = |calls| {
        let ddl = texts(calls, "CREATE").pop_first().unwrap();
        let (columns, key) = ddl
            .split_once('(')
            .unwrap()
            .1
            .split_once("PRIMARY KEY")
            .unwrap();
        let columns = columns
            .replace(" CHAR)", ")")
            .replace("NUMBER(19)", "NUMBER");
        let columns = columns.split(',').map(|column| column.trim().to_owned());
        let columns = columns.filter(|it| !it.is_empty() && !it.starts_with("CONSTRAINT"));
        (BTreeSet::from_iter(columns), between(key, "(", ")"))
    };
    assert_eq!(shape(&ours), shape(&theirs));
}

#[tokio::test]
async fn routes_and_renamed_columns_bind_what_nats_sinks_binds() {
    let route = json!({
        "subject": "orders.paid", "table": "paid", "merge_update_columns": ["body", "subject"],
        "idempotency": {"strategy": "payload_field", "payload_field": "id"},
    });
    compare(
        json!({"payload_column": "body", "table_routes": [route]}),
        2,
    )
    .await;
}

#[tokio::test]
async fn the_modes_that_update_nothing_bind_what_nats_sinks_binds() {
    for mode in ["insert_ignore", "insert", "append"] {
        compare(json!({"mode": mode}), 0).await;
    }
}

#[tokio::test]
async fn staging_merges_with_the_statement_of_nats_sinks() {
    let (theirs, ours) = compare(staged(), 1).await;
    assert_eq!(texts(&ours, "MERGE"), texts(&theirs, "MERGE"));
}

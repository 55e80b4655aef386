//! The commands, on a ClickHouse table.

use serde_json::{Value, json};

use super::server::{ClickHouse, PASSWORD};
use crate::custody::{
    EVERYTHING, STREAM_TOO, TYPED_PAYLOAD, drain, publish_every_kind, typed_fields, verify,
    with_ledger,
};
use crate::support::{
    Command, Rig, STREAM, assert_hides, assert_says, field, json_lines, nats_sink,
};

const AT_ONCE: &str = "SETTINGS mutations_sync = 1";

#[tokio::test]
async fn doctor_and_preview_create_nothing_and_test_sink_makes_the_table() {
    let server = ClickHouse::current().await;
    let rig = Rig::with_payloads([r#"{"id":7}"#]).await;
    let config = server.worker_config(&rig, json!({"fields": [field("id", "integer")]}));
    assert_says(&config.run("doctor", 0).await.log(), &["will create"]);
    assert_says(&config.run("preview", 0).await.stdout, &["1 stored"]);
    let frozen = config.changed(json!({"sink": {"auto_create": false}}));
    for command in ["doctor", "test-sink"] {
        assert_says(&frozen.run(command, 1).await.log(), &["auto_create"]);
    }
    assert_eq!(server.sql("SHOW TABLES").await, [""; 0]);
    assert_hides(&config.run("test-sink", 0).await.log(), PASSWORD);
    assert_eq!(server.sql("SELECT count() FROM orders").await, ["0"]);
    assert_says(&frozen.run("doctor", 0).await.log(), &[": ready"]);
    let shown = config.run("show-effective-config", 0).await;
    assert_hides(&shown.log(), PASSWORD);
}

#[tokio::test]
async fn preview_says_which_value_a_column_would_refuse() {
    let server = ClickHouse::current().await;
    server.create("orders", "qty UInt8").await;
    let rig = Rig::with_payloads([r#"{"qty":255}"#, r#"{"qty":256}"#]).await;
    let config = server.worker_config(&rig, super::server::own_table("auto".into()));
    let shown = config.run("preview --json", 0).await;
    let lines = json_lines(&shown.stdout);
    assert_says(&lines[0].to_string(), &["stored", "255"]);
    assert_says(&lines[1].to_string(), &["rejected", "qty"]);
}

fn init(server: &ClickHouse, rig: &Rig) -> Command {
    let mut init = nats_sink(["init", "--url", &rig.server.url(), "--stream", STREAM]);
    for (name, value) in server.place().as_object().unwrap() {
        let text = value.as_str().map_or(value.to_string(), str::to_owned);
        init = match name.as_str() {
            "type" => init.args(["--sink", &text]),
            _ => init.args(["--set", &format!("sink.{name}={text}")]),
        };
    }
    init
}

#[tokio::test]
async fn init_writes_a_config_that_runs_for_a_new_table_and_for_one_that_exists() {
    let server = ClickHouse::current().await;
    let rig = Rig::with_payloads([r#"{"id":1,"customerId":7,"tags":["a"]}"#]).await;
    let run = async |init: Command, consumer: &str| {
        let sink: Value = init.exits_with(0).await.json()["sink"].clone();
        let config = rig.config().with_sink(sink).as_consumer(consumer);
        config.drain().await.expect_code(0);
    };
    run(init(&server, &rig).words("--set sink.table=fresh"), "a").await;
    assert_eq!(
        server.sql("SELECT id, customerId FROM fresh").await,
        ["1|7"]
    );
    let columns = "id UInt64, customer_id UInt32, tags Array(String), at DateTime DEFAULT now()";
    server.create("orders", columns).await;
    run(init(&server, &rig).words("--table orders"), "b").await;
    let row = server.select("id, customer_id, tags, at > 0").await;
    assert_eq!(row, ["1|7|['a']|1"]);
}

#[tokio::test]
async fn verify_finds_an_altered_and_a_deleted_row_and_trace_shows_one() {
    let (server, rig) = (ClickHouse::current().await, Rig::start().await);
    let count = publish_every_kind(&rig).await + 1;
    let config = with_ledger(server.worker_config(&rig, json!({})));
    drain(&config).await;
    rig.publish(&[], TYPED_PAYLOAD).await;
    let config = config.merge(json!({"sink": typed_fields()}));
    drain(&config).await;
    let verdict = verify(&config, &EVERYTHING).await;
    verdict
        .finds(&[])
        .counts("verified", count)
        .counts("matched", count);
    let traced = config.run("trace --sequence 2", 0).await;
    assert_says(&traced.stdout, &["orders", "id-2"]);
    let lineage = config
        .command("query-lineage")
        .words("--field message_id --value id-2");
    assert_says(&lineage.exits_with(0).await.stdout, &["orders.new"]);
    for change in [
        "UPDATE payload_json = '2' WHERE stream_sequence = 1",
        "DELETE WHERE stream_sequence = 2",
        "UPDATE price = 9 WHERE stream_sequence = 8",
    ] {
        let statement = format!("ALTER TABLE orders {change} {AT_ONCE}");
        server.sql(&statement).await;
    }
    let verdict = verify(&config, &EVERYTHING).await;
    verdict.finds(&["altered 1", "altered 8", "missing 2", "removed 2"]);
}

#[tokio::test]
async fn verify_and_trace_look_up_the_rows_of_a_table_without_payloads() {
    let server = ClickHouse::current().await;
    let payloads = [(1, 1), (2, 2), (1, 3), (4, 4)].map(|(id, n)| json!({"id": id, "n": n}));
    let rig = Rig::with_payloads(payloads.map(|it| it.to_string())).await;
    for (consumer, key) in [("plain", Value::Null), ("keyed", json!(["id"]))] {
        let settings = json!({"event_columns": [], "fields": "auto", "upsert_key": key});
        let config = server.worker_config(&rig, settings).as_consumer(consumer);
        config.drain().await.expect_code(0);
        verify(&config, &STREAM_TOO).await.finds(&[]);
        server.sql("OPTIMIZE TABLE orders FINAL").await;
        verify(&config, &STREAM_TOO).await.finds(&[]);
        for change in ["UPDATE n = 0 WHERE id = 2", "DELETE WHERE id = 4"] {
            let statement = format!("ALTER TABLE orders {change} {AT_ONCE}");
            server.sql(&statement).await;
        }
        let verdict = verify(&config, &STREAM_TOO).await;
        verdict.finds(&["altered 2", "missing 4"]);
        let traced = config.run("trace --sequence 2", 0).await;
        assert_says(&traced.stdout, &["differs in: n"]);
        server.sql("DROP TABLE orders").await;
    }
}

//! `"fields": "auto"`: columns that follow the data.

use nats_sink_model::metrics::Counter;
use nats_sink_model::sink::CheckOutcome;
use nats_sink_storage::spec::SinkContext;
use nats_sink_storage::sql::StoredColumn;
use nats_sink_storage::table::fields::Digits;
use serde_json::{Value, json};

use super::changes::write_until_settled;
use super::store::{Store, records, write};
use super::user_tables::describe;
use crate::custody::{STREAM_TOO, drain, verify};
use crate::support::{Config, Rig, STREAM, assert_says, field, nats_sink};

pub fn keyed() -> Value {
    json!({"event_columns": [], "fields": "auto", "upsert_key": ["id"]})
}

fn keyed_with(name: &str, value: Value) -> Value {
    let mut settings = keyed();
    settings[name] = value;
    settings
}

async fn columns(store: &Store) -> Vec<String> {
    let columns = describe(store).await.columns.into_iter();
    columns.map(|column| column.name).collect()
}

/// Each database spells numbers its own way.
async fn assert_numbers(store: &Store, column: &str, expected: &[&str]) {
    let query = format!("SELECT {column} FROM @ WHERE {column} IS NOT NULL ORDER BY id");
    let stored = store.query(&query).await;
    let stored_digits = Vec::from_iter(stored.iter().map(|it| Digits::parse(it)));
    let expected = Vec::from_iter(expected.iter().map(|it| Digits::parse(it)));
    assert_eq!(stored_digits, expected, "{column}: {stored:?}");
}

pub async fn the_first_messages_make_a_table_that_later_ones_extend(store: &Store) {
    let sink = store.sink(keyed());
    sink.check().await.unwrap();
    let foreseen = sink.check_read_only().await.unwrap();
    assert!(
        matches!(foreseen, CheckOutcome::WillCreate(_)),
        "{foreseen:?}"
    );
    let all = records([
        r#"{"price":1,"ghost":1}"#,
        r#"{"id":1,"price":10,"zip":"12345","later":null,"address":{"a":1}}"#,
        r#"{"id":2,"price":10.5,"zip":"SW1A","address":[1]}"#,
        r#"{"id":3,"price":"secret","ghost":1}"#,
        r#"{"id":4,"price":10.123,"zip":"01234","tiny":1e-30,"big":18446744073709551616}"#,
        r#"{"id":5,"big":1}"#,
        "[1]",
    ]);
    assert_eq!(write(&*sink, &all).await, "xssxssx");
    assert_eq!(
        columns(store).await,
        ["id", "price", "zip", "address", "tiny", "big"]
    );
    assert_numbers(store, "price", &["10", "10.5", "10.123"]).await;
    assert_numbers(store, "tiny", &["1e-30"]).await;
    assert_numbers(store, "big", &["18446744073709551616", "1"]).await;
    let texts = store
        .query("SELECT zip, address FROM @ WHERE id < 5 ORDER BY id")
        .await;
    assert_eq!(texts, [r#"12345|{"a":1}"#, "SW1A|[1]", "01234|NULL"]);
    assert_eq!(store.write(keyed(), &all).await, "xddxddx");
    assert_eq!(sink.check_read_only().await, Ok(CheckOutcome::Ready));
}

pub async fn a_table_that_exists_is_filled_as_it_is(store: &Store) {
    let is_server = store.is_postgres() || store.is_mysql();
    let kept = if is_server { "STORED" } else { "VIRTUAL" };
    let create = format!(
        "CREATE TABLE @ (id bigint PRIMARY KEY, customer_id int, state varchar(9) DEFAULT 'new', \
         total decimal(8,2), twice int GENERATED ALWAYS AS (customer_id * 2) {kept})"
    );
    store.execute(&create).await;
    let context = SinkContext::default();
    let sink = store.sink_with(keyed_with("auto_create", false.into()), &context);
    let all = records([
        r#"{"ID":1,"customerId":7,"twice":1,"note":"a"}"#,
        r#"{"id":2,"customer_id":8,"state":"paid","total":1.5}"#,
        r#"{"id":3,"total":1.234}"#,
        r#"{"id":4,"customerId":7,"customer_id":8}"#,
        r#"{"id":5,"note":"b"}"#,
    ]);
    assert_eq!(write(&*sink, &all[..4]).await, "ssxx");
    let rows = store
        .query("SELECT id, customer_id, state, twice FROM @ ORDER BY id")
        .await;
    assert_eq!(rows, ["1|7|new|14", "2|8|paid|16"]);
    store.execute("ALTER TABLE @ ADD COLUMN note text").await;
    assert_eq!(write(&*sink, &all[4..]).await, "s");
    assert_eq!(store.query("SELECT note FROM @ WHERE id = 5").await, ["b"]);
    assert_eq!(context.metrics.counter(Counter::KeysWithoutColumn), 2);

    let wrong_key = store.sink(keyed_with("upsert_key", json!(["number"])));
    assert_says(
        &wrong_key.check().await.unwrap_err().to_string(),
        &["number", "upsert_key"],
    );
    assert_eq!(columns(store).await.len(), 6);
}

pub async fn a_widened_column_keeps_its_rules(store: &Store) {
    let comment = if store.is_mysql() {
        "COMMENT 'mine'"
    } else {
        ""
    };
    let create =
        format!("CREATE TABLE @ (id bigint PRIMARY KEY, n int NOT NULL DEFAULT 7 {comment})");
    store.execute(&create).await;
    let all = records([
        r#"{"id":1,"n":5000000000}"#,
        r#"{"id":2,"n":0.5}"#,
        r#"{"id":3}"#,
        r#"{"id":4,"n":null,"ghost":1}"#,
        r#"{"id":4.5,"ghost":1}"#,
        r#"{"id":6,"n":1e999,"ghost":1}"#,
    ]);
    let count = if store.is_sqlite() { 5 } else { 6 };
    assert_eq!(store.write(keyed(), &all[..count]).await, "sssxxx"[..count]);
    assert_numbers(store, "n", &["5000000000", "0.5", "7"]).await;
    let found = describe(store).await;
    assert_eq!(found.columns.len(), 2);
    assert!(found.columns[1].refuses_null);
    assert!(!store.is_mysql() || found.version.contains("COMMENT 'mine'"));
}

pub async fn a_key_becomes_a_quoted_name_or_no_column(store: &Store) {
    let hostile = r#"a"`'); DROP TABLE x; -- ? :b"#;
    let long = "k".repeat(64);
    let odd = json!({"id": 1, hostile: 1, "": 1, " a": 1, "a\nb": 1, long: 1, "e": 1, "E": 2, "Subject": 1});
    let many = Value::from_iter(
        (0..9)
            .map(|n| (format!("k{n}"), 2))
            .chain([("id".into(), 2)]),
    );
    let settings = json!({
        "event_columns": ["subject"], "fields": [{"auto": {"max_columns": 5}}], "upsert_key": ["id"],
    });
    let context = SinkContext::default();
    let sink = store.sink_with(settings, &context);
    assert_eq!(write(&*sink, &records([odd, many])).await, "ss");
    let names = Vec::from_iter(columns(store).await.iter().map(|it| it.to_lowercase()));
    assert_eq!(
        names,
        ["subject", "id", &hostile.to_lowercase(), "k0", "k1"]
    );
    assert_eq!(context.metrics.counter(Counter::KeysWithoutColumn), 7 + 7);
}

pub async fn two_workers_evolve_one_table_at_once(store: &Store) {
    let payload = |id: u64| {
        let amount = if id < 5 {
            json!(id)
        } else {
            json!(id as f64 + 0.25)
        };
        json!({"id": id, "amount": amount, format!("k{}", id / 4): id})
    };
    let all = records((0..16).map(payload));
    let worker = async |first: usize| {
        let sink = store.sink(keyed());
        for batch in all[first..].chunks(1).step_by(2) {
            write_until_settled(&*sink, batch).await;
        }
    };
    tokio::join!(worker(0), worker(1));
    assert_eq!(columns(store).await.len(), 6);
    let counts = "SELECT count(*), count(k0), count(k1), count(k2), count(k3) FROM @";
    assert_eq!(store.query(counts).await, ["16|4|4|4|4"]);
    let amounts = Vec::from_iter((0..16).map(|id| payload(id)["amount"].to_string()));
    assert_numbers(
        store,
        "amount",
        &Vec::from_iter(amounts.iter().map(String::as_str)),
    )
    .await;
}

pub async fn verify_and_trace_read_the_fields_from_the_table(store: &Store) {
    let payloads = [
        r#"{"id":1,"n":1,"tags":[1, 2]}"#,
        r#"{"id":2,"n":2.5,"createdAt":"2026-02-03T04:05:06Z"}"#,
        r#"{"id":3,"n":3,"late":1,"a\nb":1}"#,
        r#"{"id":4,"a\nb":1}"#,
    ];
    let rig = Rig::with_payloads(payloads).await;
    let narrow = keyed_with("fields", json!({"auto": {"max_columns": 4}}));
    for (consumer, settings) in [("bare", narrow), ("whole", json!({"fields": "auto"}))] {
        let config = store.worker_config(&rig, settings).as_consumer(consumer);
        config.run("test-sink", 0).await;
        assert_says(&config.run("doctor", 0).await.stdout, &[store.table()]);
        let log = config.drain().await.log();
        assert_eq!(log.matches(r#"b" gets no column"#).count(), 1, "{log}");
        if consumer == "bare" {
            store.execute("ALTER TABLE @ ADD COLUMN late int").await;
        }
        verify(&config, &STREAM_TOO).await.finds(&[]);
        store.commit("UPDATE @ SET n = 0 WHERE id = 2").await;
        verify(&config, &STREAM_TOO).await.finds(&["altered 2"]);
        if consumer == "bare" {
            let traced = config.run("trace --sequence 2", 0).await;
            assert_says(&traced.stdout, &["differs in: n"]);
        }
        store.execute("DROP TABLE @").await;
    }
}

/// For PostgreSQL.
pub async fn a_change_that_the_database_refuses_holds_up_no_other_message(store: &Store) {
    store
        .execute("CREATE DOMAIN @_count AS int CHECK (VALUE > 0)")
        .await;
    store
        .execute("CREATE TABLE @ (id bigint PRIMARY KEY, n int, m @_count, w bigint)")
        .await;
    store.execute("CREATE VIEW @_view AS SELECT n FROM @").await;
    let all = records([
        r#"{"id":1,"n":0.5,"ghost":1}"#,
        r#"{"id":2,"m":0.5}"#,
        r#"{"id":3,"n":1,"xmin":1,"w":1e-30}"#,
    ]);
    assert_eq!(store.write(keyed(), &all).await, "!xs");
    assert_eq!(columns(store).await, ["id", "n", "m", "w"]);
    assert_numbers(store, "w", &["1e-30"]).await;
}

#[tokio::test]
async fn a_route_has_auto_beside_listed_fields() {
    let store = Store::sqlite();
    let fields = json!(["auto", {"name": "number", "from": "$.id", "type": "text"}]);
    let route = json!({
        "subject": "orders.>", "table": "routed", "event_columns": [], "fields": fields, "upsert_key": ["number"],
    });
    let settings = json!({"table_routes": [route]});
    assert_eq!(
        store.write(settings, &records([r#"{"id":1,"n":2}"#])).await,
        "s"
    );
    assert_eq!(store.query("SELECT * FROM routed").await, ["1|2"]);
}

#[tokio::test]
async fn with_rows_the_keys_are_those_of_each_element() {
    let store = Store::sqlite();
    let fields = json!([{"name": "order_id", "from": "$.id", "type": "integer"}, "auto"]);
    let settings = json!({
        "event_columns": [], "rows": "$.items[*]", "fields": fields, "upsert_key": ["order_id", "sku"],
    });
    let all = records([
        r#"{"id":1,"other":1,"items":[{"sku":"a"},{"sku":"b","n":2}]}"#,
        r#"{"id":2,"items":[{"sku":"a","ghost":1},{"sku":"b","ghost":"secret"}]}"#,
    ]);
    assert_eq!(store.write(settings, &all).await, "sx");
    assert_eq!(
        store.query("SELECT * FROM @ ORDER BY sku").await,
        ["1|a|NULL", "1|b|2"]
    );
}

pub async fn debeziums_schema_gives_the_types_of_new_columns(store: &Store) {
    let members = json!([
        {"field": "id", "type": "int32"},
        {"field": "ratio", "type": "double"},
        {"field": "born", "type": "int32", "name": "io.debezium.time.Date"},
        {"field": "total", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
    ]);
    let schema = json!({"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": members}]});
    let row = |id: u8| json!({"id": id, "born": 1, "ratio": 1, "total": "BNI="});
    let event = |op: &str, before: Value, after: Value| json!({"schema": schema, "payload": {"op": op, "before": before, "after": after, "source": {}}});
    let all = records([
        event("d", row(9), Value::Null),
        event("c", Value::Null, row(1)),
        event("c", Value::Null, row(2)),
        event("d", row(2), Value::Null),
    ]);
    let sink = store.sink(keyed_with("changes", "debezium".into()));
    for batch in all.chunks(1) {
        write_until_settled(&*sink, batch).await;
    }
    let found = describe(store).await;
    let kind = |it: &StoredColumn| format!("{} {}", it.name, it.best_field().0);
    let kinds = Vec::from_iter(found.columns.iter().map(kind));
    assert_eq!(
        kinds,
        [
            "id integer",
            "born date",
            "ratio float",
            "total decimal(38,2)"
        ]
    );
    assert_numbers(store, "total", &["12.34"]).await;
}

#[tokio::test]
async fn an_encrypted_payload_fills_no_column_unless_the_config_says_so() {
    let rig = Rig::with_payloads([r#"{"id":1,"card":"secret"}"#]).await;
    let store = Store::sqlite();
    let settings = json!({"fields": [{"auto": {"except": ["card"]}}]});
    let refused = store
        .worker_config(&rig, settings)
        .encrypted()
        .run("validate", 2)
        .await;
    assert_says(&refused.stderr, &["auto", "in_clear"]);
    let settings = json!({"fields": [{"auto": {"except": ["card"], "in_clear": true}}]});
    drain(&store.worker_config(&rig, settings).encrypted()).await;
    assert_eq!(store.select("id").await, ["1"]);
    assert!(!store.query("SELECT * FROM @").await[0].contains("secret"));
}

#[tokio::test]
async fn settings_that_auto_cannot_keep_are_refused() {
    let renamed = json!(["auto", {"name": "number", "from": "$.id", "type": "text"}]);
    for (settings, words) in [
        (json!({"fields": "all"}), "or \"auto\""),
        (
            json!({"fields": ["auto", field("n", "text"), "auto"]}),
            "second",
        ),
        (
            json!({"fields": renamed, "upsert_key": ["id"]}),
            "upsert_key",
        ),
        (
            json!({"fields": "auto", "upsert_key": ["subject"]}),
            "subject",
        ),
    ] {
        let config = Store::sqlite().config(Config::offline(), settings);
        assert_says(&config.run("validate", 2).await.stderr, &[words]);
    }
}

pub async fn init_writes_the_fields_of_a_table(store: &Store) {
    let create =
        "CREATE TABLE @ (id bigint PRIMARY KEY, customer_id int, subject text, unseen text)";
    store.execute(create).await;
    let rig = Rig::with_payloads([r#"{"id":1,"customerId":7,"subject":"hi","extra":1}"#]).await;
    let base = store.worker_config(&rig, json!({}));
    let mut section = base.json["sink"].as_object().unwrap().clone();
    let kind = section.remove("type").unwrap();
    section.retain(|name, _| !["table", "auto_create"].contains(&name.as_str()));
    let set = |(name, value): (&String, &Value)| {
        let text = value.as_str().map_or(value.to_string(), str::to_owned);
        ["--set".to_owned(), format!("sink.{name}={text}")]
    };
    let init = |table: &str| {
        nats_sink([
            "init",
            "--url",
            &rig.server.url(),
            "--stream",
            STREAM,
            "--table",
            table,
        ])
        .args(["--sink", kind.as_str().unwrap()])
        .args(section.iter().flat_map(set))
        .for_sink(kind.as_str().unwrap())
    };
    assert_says(
        &init("gone").exits_with(1).await.stderr,
        &["does not exist"],
    );
    let printed = init(store.table()).exits_with(0).await;
    assert_says(&printed.stderr, &["unseen", r#"not be stored: "extra"."#]);
    let consumer = printed.json()["nats"]["consumer"].to_string();
    assert!(!consumer.contains("-sink\""), "{consumer}");
    let sink = printed.json()["sink"].clone();
    assert_eq!(
        [&sink["event_columns"], &sink["upsert_key"]],
        [&json!([]), &json!(["id"])]
    );
    assert_eq!(
        sink["fields"][1],
        json!({"name": "customer_id", "from": "$.customerId", "type": "integer"})
    );
    base.with_sink(sink).drain().await;
    assert_eq!(store.query("SELECT * FROM @").await, ["1|7|hi|NULL"]);
}

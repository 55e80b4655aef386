//! The setting `changes`, from a stream to a table.

use serde_json::{Value, json};

use super::store::{Store, records, write};
use crate::custody::{EVERYTHING, STREAM_TOO, drain, verify, with_ledger};
use crate::support::{Command, Config, KEY, Rig, assert_says, field, python};

const ROWS: &str = "SELECT id, n FROM @ ORDER BY id";

/// For subjects such as `orders.7`.
pub fn tombstones() -> Value {
    let id = json!({"name": "id", "from": "subject:2", "type": "integer"});
    json!({
        "changes": "tombstones", "event_columns": [], "upsert_key": ["id"],
        "fields": [id, field("n", "integer")],
    })
}

async fn rig_with_tombstones() -> Rig {
    let rig = Rig::start().await;
    let put = |n: u64| json!({ "n": n }).to_string();
    for (id, body) in [
        (1, put(1)),
        (2, put(2)),
        (1, String::new()),
        (3, String::new()),
    ] {
        rig.js.publish(&format!("orders.{id}"), body).await;
    }
    rig
}

pub async fn an_empty_body_deletes_or_marks_its_row_whatever_the_stages(store: &Store) {
    let rig = rig_with_tombstones().await;
    let mut settings = tombstones();
    settings["fields"][1]["in_clear"] = true.into();
    let config = with_ledger(store.worker_config(&rig, settings.clone())).merge(json!({
        "decode": [{"format": "json"}],
        "transform": {"filter": ".n > 0"},
    }));
    drain(&config).await;
    assert_eq!(store.query(ROWS).await, ["2|2"]);
    verify(&config, &EVERYTHING).await.finds(&[]);
    store.commit("INSERT INTO @ VALUES (1, 1)").await;
    verify(&config, &STREAM_TOO).await.finds(&["altered 3"]);

    settings["table"] = format!("{}_marked", store.table()).into();
    settings["event_columns"] = Value::Null;
    settings["deleted_column"] = "gone_at".into();
    let config = store.worker_config(&rig, settings).encrypted().strict();
    config.as_consumer("marking").drain().await.expect_code(0);
    let marked = "SELECT id, n FROM @_marked WHERE gone_at IS NOT NULL";
    assert_eq!(store.query(marked).await, ["1|1"]);
    assert_eq!(store.query("SELECT count(*) FROM @_marked").await, ["2"]);
    assert!(rig.dead_letters().await.is_empty());
}

pub async fn a_column_that_a_message_leaves_out_can_be_kept(store: &Store) {
    let fields = ["id", "a", "b"].map(|name| field(name, "integer"));
    let sink = store.sink(json!({"missing": "keep", "fields": fields, "upsert_key": ["id"]}));
    let all = records([r#"{"id":1,"a":1,"b":1}"#, r#"{"id":1,"a":2}"#]);
    assert_eq!(write(&*sink, &all[1..]).await, "s");
    assert_eq!(write(&*sink, &all).await, "sd");
    assert_eq!(store.query("SELECT a, b FROM @").await, ["2|1"]);
}

/// Runs the statements in its second argument, and prints the bucket as `key|value` lines.
const KV_CLIENT: &str = r#"
import asyncio, sys, nats

async def main():
    client = await nats.connect(sys.argv[1])
    js = client.jetstream()
    kv = await js.create_key_value(bucket="shop", history=1, limit_marker_ttl=600)

    async def expiry():
        async def is_over():
            held = (await js.stream_info("KV_shop", subjects_filter=">")).state.subjects
            last = await js.get_last_msg("KV_shop", "$KV.shop.brief")
            return "$KV.shop.missed" not in held and "Nats-Marker-Reason" in (last.headers or {})

        while not await is_over():
            await asyncio.sleep(0.05)

    for statement in sys.argv[2].split(";"):
        await eval(statement.strip(), {"kv": kv, "expiry": expiry})
    # kv.keys() can end before its first delivery, and then finds none.
    held = (await js.stream_info("KV_shop", subjects_filter=">")).state.subjects
    for subject in sorted(held):
        last = await js.get_last_msg("KV_shop", subject)
        if not {"KV-Operation", "Nats-Marker-Reason"} & set(last.headers or {}):
            print(f"{subject.removeprefix('$KV.shop.')}|{(last.data or b'').decode()}")
    await client.close()

asyncio.run(main())
"#;

pub async fn a_bucket_that_a_kv_client_writes_equals_its_table(store: &Store) {
    let Some(rig) = Rig::on_version("2.15").await else {
        return;
    };
    let settings = json!({
        "changes": "kv", "event_columns": [], "upsert_key": ["k"],
        "fields": [
            {"name": "k", "from": "key", "type": "text"},
            {"name": "v", "from": "body", "type": "text"},
        ],
    });
    let source = json!({"nats": {"stream": "KV_shop", "subject": "$KV.shop.>"}});
    let config = store.worker_config(&rig, settings).merge(source);
    // Gives the bucket and the table.
    let after = async |statements: &str| {
        let client = Command::new(python()).args(["-c", KV_CLIENT, &rig.server.url(), statements]);
        let bucket = client.exits_with(0).await.stdout;
        let log = config.drain().await.expect_code(0).log();
        assert!(!log.contains("left the stream"), "{log}");
        let mut table = store.query("SELECT k, v FROM @").await;
        table.sort();
        (Vec::from_iter(bucket.lines().map(str::to_owned)), table)
    };
    let keys = ["missed", "a.b.c", "brief", "deleted", "emptied", "purged"];
    let (bucket, table) = after(&keys.map(|key| format!("kv.put('{key}', b'1')")).join(";")).await;
    assert_eq!((bucket.len(), &table), (6, &bucket));

    // Only the server's marker is left to say that `brief` is gone, and nothing of `missed`.
    let changes = "kv.put('a.b.c', b'2'); kv.put('a.b.c', b'3'); kv.delete('deleted'); \
        kv.put('emptied', b''); kv.purge('purged'); kv.purge('missed', msg_ttl=1); \
        kv.delete('brief'); kv.create('brief', b'2', msg_ttl=1); expiry()";
    let (bucket, table) = after(changes).await;
    assert_eq!(bucket, ["a.b.c|3", "emptied|"]);
    assert_eq!(table, ["a.b.c|3", "emptied|", "missed|1"]);
    verify(&config, &STREAM_TOO).await.finds(&["stale 1"]);

    let (bucket, table) = after("kv.delete('missed')").await;
    assert_eq!(table, bucket);
    verify(&config, &STREAM_TOO).await.finds(&[]);
}

/// An event of a table that has a decimal `price` and a date `due`, with its schema.
pub fn event(op: &str, before: Value, after: Value) -> String {
    let columns = json!([
        {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal",
         "parameters": {"scale": "2"}},
        {"field": "due", "type": "int32", "name": "io.debezium.time.Date"},
    ]);
    let part = |name| json!({"field": name, "type": "struct", "fields": columns});
    let schema = json!({"type": "struct", "fields": [part("before"), part("after")]});
    let payload = json!({"op": op, "before": before, "after": after, "source": {}});
    json!({"schema": schema, "payload": payload}).to_string()
}

pub async fn debeziums_events_reach_the_table_of_their_route_in_any_order(store: &Store) {
    let (rig, null) = (Rig::start().await, || Value::Null);
    let row = |id, price, note| json!({"id": id, "price": price, "due": 20454, "note": note});
    let unchanged = "__debezium_unavailable_value";
    for (table, body) in [
        ("a", event("r", null(), row(1, "ZA==", "long"))),
        ("a", event("c", null(), row(2, "ZA==", "two"))),
        ("b", event("c", null(), json!({"code": "x"}))),
        ("a", event("u", null(), row(1, "BOI=", unchanged))),
        ("beat", r#"{"ts_ms":1}"#.into()),
        ("b", event("t", null(), null())),
        ("a", event("d", json!({"id": 2}), null())),
        ("a", String::new()),
        ("b", r#"{"op":"c","after":{"code":"y"}}"#.into()),
        ("b", event("u", json!({"code": "y"}), json!({"code": "z"}))),
        ("other", event("t", null(), null())),
    ] {
        rig.js.publish(&format!("orders.{table}"), body).await;
    }
    let route = |name: &str, key: &str, fields: Value| {
        let (subject, table) = (
            format!("orders.{name}"),
            format!("{}_{name}", store.table()),
        );
        json!({"subject": subject, "table": table, "fields": fields, "upsert_key": [key]})
    };
    let of_a = [
        field("id", "integer"),
        field("price", "text"),
        field("due", "date"),
        field("note", "text"),
    ];
    let routes = [
        route("a", "id", json!(of_a)),
        route("b", "code", json!([field("code", "text")])),
    ];
    let settings =
        json!({"table": null, "changes": "debezium", "event_columns": [], "table_routes": routes});
    let config = store.worker_config(&rig, settings);
    // The first consumer starts late, so the second brings older messages after newer ones.
    let late = json!({"deliver_policy": "by_start_sequence", "opt_start_seq": 4});
    rig.create_consumer(late).await;
    config.drain().await.expect_code(0);
    let config = config.as_consumer("whole");
    config.drain().await.expect_code(0);
    let of_a = "SELECT id, price, note FROM @_a WHERE due = '2026-01-01'";
    assert_eq!(store.query(of_a).await, ["1|12.50|long"]);
    assert_eq!(store.query("SELECT code FROM @_b").await, ["z"]);
    let letters = rig.letter_bodies().await;
    assert!(!letters.is_empty() && letters.iter().all(|it| it["stream_sequence"] == 11));
    verify(&config, &STREAM_TOO).await.finds(&[]);
}

#[tokio::test]
async fn a_delete_reaches_its_table_through_a_fan_out() {
    let (rig, store) = (rig_with_tombstones().await, Store::sqlite());
    let table = store.config(Config::offline(), tombstones()).json["sink"].clone();
    let routes = json!({"routes": [{"name": "all", "match": {"subject": "orders.>"}, "targets": ["table"]}]});
    let config = rig.config().with_fanout(json!({ "table": table }), routes);
    let config = config.merge(json!({"transform": {"filter": ".n > 0"}}));
    config.drain().await.expect_code(0);
    assert_eq!(store.query(ROWS).await, ["2|2"]);
}

#[tokio::test]
async fn what_would_hide_a_change_or_miss_a_value_is_refused() {
    let fields = [field("id", "integer"), field("email", "text")];
    let settings = json!({"changes": "debezium", "fields": fields, "upsert_key": ["id"]});
    let config = Store::sqlite().config(Config::offline(), settings);
    let mask = |path| json!({"transform": {"mask": [{"path": path, "with": "redact"}]}});
    for (sections, words) in [
        (
            json!({"consumer_management": {"headers_only": true}}),
            "would look like a delete",
        ),
        (
            json!({"encryption": {"enabled": true, "key_b64": KEY}}),
            "in_clear",
        ),
        (mask("$.email"), "would not mask the field email"),
        (mask("$.after.email"), "would not mask the field email"),
        (mask("$.before.id"), "would share a row"),
    ] {
        let config = config.changed(sections);
        assert_says(&config.run("validate", 2).await.stderr, &[words]);
    }
    let auto = config.changed(json!({"sink": {"fields": "auto"}}));
    let refusal = auto.merge(mask("$.email"));
    assert_says(
        &refusal.run("validate", 2).await.stderr,
        &["would not mask a column"],
    );
    let config = config.merge(mask("$..email"));
    config.run("validate", 0).await;
}

//! Tables that lack some or all of the event columns.

use std::sync::Arc;

use nats_sink_model::record::Record;
use serde_json::{Value, json};

use super::changes::write_until_settled;
use super::store::{Store, records, write};
use crate::custody::{EVERYTHING, STREAM_TOO, drain, verify, with_ledger};
use crate::support::{Config, Rig, assert_says, field};

const ROWS: &str = "SELECT id, n FROM @ ORDER BY id";

pub fn keyless() -> Value {
    json!({"event_columns": [], "fields": [field("id", "integer"), field("n", "integer")]})
}

pub fn keyed() -> Value {
    let mut settings = keyless();
    settings["upsert_key"] = json!(["id"]);
    settings
}

/// Each has its sequence as `n`.
pub fn with_ids(ids: impl IntoIterator<Item = u64>) -> Vec<Arc<Record>> {
    records((1..).zip(ids).map(|(n, id)| json!({"id": id, "n": n})))
}

fn of_a_recreated_stream(records: &[Arc<Record>]) -> Vec<Arc<Record>> {
    let mut records = records.to_vec();
    for record in &mut records {
        Arc::make_mut(record).origin.timestamp_ns += 1_000_000_000_000;
    }
    records
}

pub async fn the_newest_message_wins_in_a_table_without_a_stamp(store: &Store) {
    store
        .execute("CREATE TABLE @ (id bigint PRIMARY KEY, n bigint)")
        .await;
    store.commit("INSERT INTO @ VALUES (2, 0), (9, 0)").await;
    let (sink, all) = (store.sink(keyed()), with_ids([1, 2, 1, 1, 3]));
    let pick = |order: &[usize]| Vec::from_iter(order.iter().map(|n| all[n - 1].clone()));
    for (order, outcomes, rows) in [
        (&[3, 2][..], "ss", "1|3 2|2 9|0"),
        (&[1, 3, 2], "ddd", "1|3 2|2 9|0"),
        (&[4, 5], "ss", "1|4 2|2 3|5 9|0"),
    ] {
        assert_eq!(write(&*sink, &pick(order)).await, outcomes);
        assert_eq!(store.query(ROWS).await.join(" "), rows);
    }
    let stamps =
        "SELECT row_key, stream_name, stream_sequence, detail FROM @_nats_stamps ORDER BY 1";
    let stored = ["1|EVENTS|4", "2|EVENTS|2", "3|EVENTS|5"].map(|it| format!("a56145:{it}|NULL"));
    assert_eq!(store.query(stamps).await, stored);

    store.execute("DROP TABLE @").await;
    assert_eq!(store.write(keyed(), &all).await, "sssss");
    assert_eq!(store.query(ROWS).await, ["1|4", "2|2", "3|5"]);
    assert_eq!(
        store
            .write(keyed(), &of_a_recreated_stream(&all[..1]))
            .await,
        "s"
    );
    assert_eq!(store.query(ROWS).await, ["1|1", "2|2", "3|5"]);

    // The stamp of the id 3 must not be taken for that of the `n` 3.
    store.execute("DROP TABLE @").await;
    store
        .execute("CREATE TABLE @ (id bigint, n bigint PRIMARY KEY)")
        .await;
    store.commit("INSERT INTO @ VALUES (0, 3)").await;
    let mut by_n = keyed();
    by_n["upsert_key"] = json!(["n"]);
    assert_eq!(store.write(by_n, &pick(&[3])).await, "s");
    assert_eq!(store.query(ROWS).await, ["1|3"]);
}

pub async fn a_table_without_a_key_takes_each_message_once(store: &Store) {
    let all = with_ids(1..=120);
    let is_left_out = |it: &Arc<Record>| it.origin.stream_sequence.is_multiple_of(4);
    let (left_out, kept): (Vec<_>, Vec<_>) = all.iter().cloned().partition(is_left_out);
    store.sink(keyless()).check().await.unwrap();
    let writer = async |size| {
        let sink = store.sink(keyless());
        for batch in kept.chunks(size) {
            write_until_settled(&*sink, batch).await;
        }
    };
    tokio::join!(writer(15), writer(30), writer(45));
    let count = async |table: &str| store.query(&format!("SELECT count(*) FROM {table}")).await;
    assert_eq!(count("@").await, ["90"]);
    assert_eq!(count("@_nats_stamps").await, ["2"]);

    let sink = store.sink(keyless());
    assert_eq!(write(&*sink, &left_out).await, "s".repeat(30));
    assert_eq!(write(&*sink, &all).await, "d".repeat(120));
    let newcomers = of_a_recreated_stream(&all[..2]);
    assert_eq!(write(&*sink, &newcomers).await, "ss");
    assert_eq!(
        write(&*sink, &[&newcomers[..], &all[..1]].concat()).await,
        "ddd"
    );

    store.commit("DELETE FROM @").await;
    assert_eq!(write(&*sink, &all[119..]).await, "s");
    assert_eq!(write(&*sink, &all).await, "s".repeat(119) + "d");
    assert_eq!(count("@").await, ["120"]);
}

pub async fn a_late_message_of_a_restored_stream_is_stored_in_a_table_without_a_key(store: &Store) {
    let (sink, old) = (store.sink(keyless()), with_ids(1..=30));
    // The stream goes on from its first message, at the same pace and with no sign of a new life.
    let mut restored = old[1..].to_vec();
    for record in &mut restored {
        Arc::make_mut(record).origin.timestamp_ns += 100_000;
    }
    for record in old[..3].iter().chain(&restored[2..]) {
        assert_eq!(write(&*sink, std::slice::from_ref(record)).await, "s");
    }
    assert_eq!(write(&*sink, &restored[..3]).await, "ssd");
    assert_eq!(write(&*sink, &old[..3]).await, "ddd");
}

pub async fn any_event_columns_recognise_a_redelivery(store: &Store) {
    let all = records([r#"{"subject":"own"}"#; 2]);
    for (columns, of_a_new_life) in [
        (json!(["stream_sequence", "payload"]), "ss"),
        (json!(["stream_name", "stream_sequence"]), "??"),
        (
            json!([
                "stream_name",
                "stream_sequence",
                "jetstream_timestamp_epoch_ns"
            ]),
            "??",
        ),
    ] {
        let fields = [field("subject", "text"), field("received_at", "text")];
        let sink = store.sink(json!({"event_columns": columns, "fields": fields}));
        assert_eq!(write(&*sink, &all[..1]).await, "s", "{columns}");
        assert_eq!(write(&*sink, &all).await, "ds", "{columns}");
        assert_eq!(store.select("subject").await, ["own"; 2]);
        let width = store.values("SELECT * FROM @").await[0].len();
        assert_eq!(width, columns.as_array().unwrap().len() + 2);
        let newcomers = of_a_recreated_stream(&all);
        assert_eq!(write(&*sink, &newcomers).await, of_a_new_life, "{columns}");
        store.execute("DROP TABLE @").await;
    }
}

pub async fn a_column_that_a_message_lacks_gets_its_default(store: &Store) {
    let (time, now) = if store.is_mysql() {
        ("datetime(6)", "current_timestamp(6)")
    } else {
        ("timestamp", "current_timestamp")
    };
    let create = format!(
        "CREATE TABLE @ (id bigint PRIMARY KEY, n bigint, state varchar(9) DEFAULT 'new', \
         made {time} DEFAULT {now})"
    );
    store.execute(&create).await;
    let mut settings = keyed();
    let fields = settings["fields"].as_array_mut().unwrap();
    fields.extend([field("state", "text"), field("made", "timestamp")]);
    let all = records([
        json!({"id": 1, "n": 1, "state": "paid", "made": "2001-02-03T04:05:06Z"}),
        json!({"id": 2}),
        json!({"id": 3, "state": null, "made": null}),
        json!({"id": 1}),
    ]);
    let rows = "SELECT id, n, state, CASE WHEN made < '2002-01-01' THEN 'old' \
        WHEN made IS NOT NULL THEN 'now' END FROM @ ORDER BY id";
    let others = ["2|NULL|new|now", "3|NULL|NULL|NULL"];
    let sink = store.sink(settings);
    assert_eq!(write(&*sink, &all[..3]).await, "sss");
    assert_eq!(
        store.query(rows).await,
        ["1|1|paid|old", others[0], others[1]]
    );
    let made = store.query("SELECT made FROM @ ORDER BY id").await;
    assert_eq!(write(&*sink, &all).await, "ddds");
    assert_eq!(
        store.query(rows).await,
        ["1|NULL|new|old", others[0], others[1]]
    );
    assert_eq!(store.query("SELECT made FROM @ ORDER BY id").await, made);
}

pub async fn a_row_may_consist_of_defaults(store: &Store) {
    store
        .execute("CREATE TABLE @ (id bigint DEFAULT 7, n bigint DEFAULT 8)")
        .await;
    let all = records(["{}", r#"{"id":1}"#, "{}"]);
    assert_eq!(store.write(keyless(), &all).await, "sss");
    assert_eq!(store.query(ROWS).await, ["1|8", "7|8", "7|8"]);
}

async fn rig_with_ids() -> Rig {
    let payloads = (1..).zip([1, 2, 1, 3, 4]);
    Rig::with_payloads(payloads.map(|(n, id)| json!({"id": id, "n": n}).to_string())).await
}

pub async fn verify_and_replay_work_on_a_keyed_table_without_a_stamp(store: &Store) {
    let rig = rig_with_ids().await;
    let config = with_ledger(store.worker_config(&rig, keyed()));
    config.run("test-sink", 0).await;
    drain(&config).await;
    let verdict = verify(&config, &EVERYTHING).await;
    verdict
        .finds(&[])
        .counts("matched_rows", 4)
        .counts("shared", 1);
    store.commit("DELETE FROM @ WHERE id = 2").await;
    store.commit("UPDATE @ SET n = 0 WHERE id = 3").await;
    store.commit("UPDATE @ SET n = NULL WHERE id = 4").await;
    verify(&config, &STREAM_TOO)
        .await
        .finds(&["altered 4", "altered 5", "missing 2"]);
    let traced = config.run("trace --sequence 4", 0).await;
    assert_says(&traced.stdout, &["_nats_stamps", "differs in: n"]);
    let config = store.worker_config(&rig, keyed());
    config.run("replay --start-sequence 1 --execute", 0).await;
    verify(&config, &STREAM_TOO).await.finds(&[]);
}

pub async fn verify_counts_the_rows_of_a_table_without_a_key(store: &Store) {
    let rig = rig_with_ids().await;
    let config = store.worker_config(&rig, keyless());
    drain(&config).await;
    assert_says(&config.run("doctor", 0).await.stdout, &[": ready\n"]);
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict.finds(&[]).counts("recorded", 5);
    store.commit("DELETE FROM @ WHERE id = 2").await;
    verify(&config, &STREAM_TOO).await.finds(&["missing"]);
}

/// For a server, whose account `reader` may create nothing.
pub async fn test_sink_prints_the_side_table_that_it_may_not_create(store: &Store) {
    store
        .execute("CREATE TABLE @ (id bigint PRIMARY KEY, n bigint)")
        .await;
    let mut settings = keyed();
    settings["user"] = "reader".into();
    let config = store.config(Config::offline(), settings);
    let said = config.run("test-sink", 1).await.stderr;
    let statement = said.rfind("CREATE TABLE").map(|start| &said[start..]);
    let statement = statement.and_then(|rest| rest.split(';').next());
    store.execute(statement.expect(&said)).await;
    assert_eq!(store.write(keyed(), &with_ids([1])).await, "s");
}

#[tokio::test]
async fn what_needs_a_column_that_is_left_out_is_refused_by_its_name() {
    let config = |settings| Store::sqlite().config(Config::offline(), settings);
    let by_id = json!({"strategy": "message_id"});
    for (settings, words) in [
        (json!({"event_columns": []}), "would have no column"),
        (
            json!({"event_columns": ["body"]}),
            "stream_name, stream_sequence",
        ),
        (
            json!({"event_columns": ["subject"], "idempotency": by_id}),
            "the column message_id",
        ),
    ] {
        let config = config(settings);
        assert_says(&config.run("validate", 2).await.stderr, &[words]);
    }
    let config = config(json!({"event_columns": ["subject"]}));
    let query = |field| format!("query-lineage --dry-run --field {field} --value a");
    let refused = config.run(&query("mission_id"), 2).await;
    assert_says(&refused.stderr, &["mission_metadata", "event_columns"]);
    let planned = config.run(&query("subject"), 0).await;
    assert_says(&planned.stdout, &["as subject from"]);
}

//! What goes wrong around a database, and whom it costs.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_nats::jetstream::consumer::Info;
use nats_sink_model::record::Record;
use nats_sink_model::sink::WriteError;
use serde_json::{Value, json};

use super::store::{Store, records, write};
use crate::support::proxy::Mode;
use crate::support::{Config, Rig, field, wait_until};

async fn rig_with(messages: u64) -> Rig {
    let rig = Rig::with_orders(messages).await;
    let two_seconds = json!({"ack_wait": 2_000_000_000u64});
    rig.create_consumer(two_seconds).await;
    rig
}

pub async fn assert_test_sink_says(store: &Store, settings: Value, cause: &str) {
    let config = store.config(Config::offline(), settings);
    let log = config.run("test-sink", 1).await.log();
    assert!(log.contains(cause) && !log.contains("dummy"), "{log}");
}

pub async fn a_killed_worker_loses_and_repeats_nothing(store: &Store) {
    let rig = rig_with(600).await;
    let config = store.worker_config(&rig, json!({"mode": "insert"}));
    let config = config.merge(json!({"delivery": {"batch_size": 10, "max_in_flight_batches": 3}}));
    let mut worker = config.worker();
    wait_until("a first ACK", async || rig.ack_floor().await > 0).await;
    worker.kill();
    let floor = rig.ack_floor().await;
    let stored = store.sequences().await;
    assert!(stored.starts_with(&Vec::from_iter(1..=floor)));
    config.drain().await.expect_code(0);
    assert_eq!(store.sequences().await, Vec::from_iter(1..=600));
    assert!(rig.dead_letters().await.is_empty());
}

pub async fn nothing_is_acknowledged_while_the_database_is_down(store: &Store) {
    let rig = rig_with(200).await;
    store.proxy().set(Mode::Cut);
    assert_test_sink_says(store, json!({}), "cannot connect to").await;
    let config = store.worker_config(&rig, json!({}));
    let mut worker = config.worker();
    let was_retried = async || rig.consumer().await.unwrap().num_redelivered > 0;
    wait_until("a retry", was_retried).await;
    worker.kill();
    assert_eq!(rig.ack_floor().await, 0);
    store.proxy().set(Mode::Passing);
    config.drain().await.expect_code(0);
    assert_eq!(store.sequences().await, Vec::from_iter(1..=200));
    assert!(rig.dead_letters().await.is_empty());
}

pub async fn an_outage_that_outlasts_max_deliver_abandons_nothing(store: &Store) {
    let rig = Rig::with_orders(20).await;
    store.proxy().set(Mode::Cut);
    let config = store.worker_config(&rig, json!({})).merge(json!({
        "consumer_management": {"max_deliver": 3},
        "delivery": {"retry_backoff_ms": 10, "retry_backoff_max_ms": 50},
    }));
    let _worker = config.worker();
    let is_retried = |info: Info| info.num_redelivered > 0;
    rig.wait_for_consumer("a retry", is_retried).await;
    // Time for some twenty more attempts.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    store.proxy().set(Mode::Passing);
    rig.wait_until_settled().await;
    assert_eq!(store.sequences().await, Vec::from_iter(1..=20));
    assert!(rig.dead_letters().await.is_empty());
}

pub async fn doctor_finds_what_is_missing_and_creates_none_of_it(store: &Store) {
    let rig = Rig::start().await;
    let doctor_says = async |settings: Value, code: i32, words: &str| {
        let config = store.worker_config(&rig, settings);
        let log = config.run("doctor", code).await.log();
        assert!(log.contains(words), "{log}");
    };
    let fields = json!([field("id", "integer")]);
    doctor_says(json!({}), 0, "`run` will create the").await;
    doctor_says(json!({"auto_create": false}), 1, "set auto_create").await;
    store.sink(json!({})).check().await.unwrap();
    doctor_says(json!({}), 0, ": ready").await;
    doctor_says(json!({"fields": fields}), 0, "will create the column").await;
    let frozen = json!({"fields": fields, "auto_create": false});
    doctor_says(frozen, 1, "has no column").await;
}

pub async fn a_missing_table_blames_no_record_and_is_found_by_the_check(store: &Store) {
    let (settings, records) = (json!({"auto_create": false}), records(["1", "2", "3"]));
    assert_test_sink_says(store, settings.clone(), "set auto_create").await;
    let sink = store.sink(settings);
    assert_eq!(write(&*sink, &records).await, "???");
    store.sink(json!({})).check().await.unwrap();
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    store.execute("ALTER TABLE @ RENAME TO @_away").await;
    assert_eq!(write(&*sink, &records).await, "???");
    store.execute("ALTER TABLE @_away RENAME TO @").await;
    assert_eq!(write(&*sink, &records).await, "dss");

    // A column that must be filled, and that the sink does not know, is the table's fault too.
    store.execute("DROP TABLE @").await;
    let id = json!({"name": "id", "from": "$", "type": "integer", "required": true});
    store.sink(json!({"fields": [id]})).check().await.unwrap();
    assert_eq!(store.write(json!({}), &records).await, "???");
}

pub async fn a_refused_login_or_right_blames_no_record_and_is_found_by_the_check(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    for (settings, cause) in [
        (json!({"password": "dummy, but wrong"}), "cannot connect to"),
        (json!({"database": "nowhere"}), "nowhere"),
        (json!({"user": "reader"}), "denied"),
    ] {
        assert_test_sink_says(store, settings.clone(), cause).await;
        assert_eq!(store.write(settings, &records(["1", "2"])).await, "??");
    }
}

pub async fn a_connection_lost_in_commit_gives_no_duplicate(store: &Store) {
    let (sink, records) = (store.sink(json!({"mode": "append"})), records(1..=4));
    // On a new connection the engine must retry. On one that lay idle the sink does so itself.
    for (part, outcomes) in [(&records[..2], "??"), (&records[2..], "dd")] {
        let next_commit = &store.proxy().next_commit;
        next_commit.lose.store(true, Ordering::SeqCst);
        assert_eq!(write(&*sink, part).await, outcomes);
        assert_eq!(write(&*sink, part).await, "dd");
    }
    assert_eq!(store.sequences().await, [1, 2, 3, 4]);
}

pub async fn a_row_that_the_database_refuses_costs_only_itself(store: &Store) {
    let sink = store.sink(json!({"fields": [field("n", "integer")]}));
    sink.check().await.unwrap();
    store.execute("CREATE UNIQUE INDEX @_n ON @ (n)").await;
    let records = records((1..=100).map(|n| json!({"n": if n == 50 { 7 } else { n }})));
    assert_eq!(
        write(&*sink, &records).await,
        "s".repeat(49) + "x" + &"s".repeat(50)
    );
    assert_eq!(
        store.sequences().await,
        Vec::from_iter((1..=100).filter(|n| *n != 50))
    );
}

pub async fn a_counter_that_has_run_out_blames_no_record(store: &Store) {
    let sink = store.sink(json!({"fields": [field("n", "integer")]}));
    let records = records([
        "{}",
        r#"{"n":2147483647}"#,
        r#"{"n":2147483647}"#,
        "{}",
        "{}",
    ]);
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    let (add, spend) = if store.is_postgres() {
        (
            "ALTER TABLE @ ADD id serial",
            "SELECT setval('@_id_seq', 2147483647)",
        )
    } else {
        (
            "ALTER TABLE @ ADD id int AUTO_INCREMENT UNIQUE",
            "UPDATE @ SET id = 2147483647 WHERE n IS NULL; ALTER TABLE @ AUTO_INCREMENT = 2147483647",
        )
    };
    store.execute(add).await;
    // The last number as a record's own value is that record's fault.
    store.execute("CREATE UNIQUE INDEX @_n ON @ (n)").await;
    assert_eq!(write(&*sink, &records[1..3]).await, "sx");
    for statement in spend.split("; ") {
        store.execute(statement).await;
    }
    assert_eq!(write(&*sink, &records[3..]).await, "??");
}

pub async fn a_time_column_that_is_too_narrow_blames_no_record(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    store.execute("ALTER TABLE @ ADD stored_ns int").await;
    let settings = json!({"columns": {"stored_at_epoch_ns": "stored_ns"}});
    assert_test_sink_says(store, settings.clone(), "too narrow for nanoseconds").await;
    assert_eq!(store.write(settings, &records([1, 2])).await, "??");
}

pub async fn workers_that_create_the_same_table_or_column_at_once_all_succeed(store: &Store) {
    for fields in [vec![], vec![field("a", "integer"), field("b", "text")]] {
        let sinks = [(); 6].map(|()| store.sink(json!({ "fields": fields })));
        let checks = futures_util::future::join_all(sinks.iter().map(|sink| sink.check())).await;
        assert!(checks.iter().all(Result::is_ok), "{checks:?}");
    }
}

pub async fn a_null_that_the_table_forbids_is_one_dead_letter(store: &Store) {
    let mut required = field("id", "integer");
    required["required"] = true.into();
    let maker = store.sink(json!({"fields": [required]}));
    maker.check().await.unwrap();
    let rig = Rig::with_orders(49).await;
    rig.js.publish("orders.new", "{}").await;
    rig.js.publish_numbered("orders.new", 50).await;
    let config = store.worker_config(&rig, json!({"fields": [field("id", "integer")]}));
    config.drain().await.expect_code(0);
    let others = Vec::from_iter((1..=100).filter(|n| *n != 50));
    assert_eq!(store.sequences().await, others);
    assert_eq!(rig.dead_letters().await.len(), 1);
    assert_eq!(rig.ack_floor().await, 100);
}

pub async fn a_value_that_is_too_long_costs_only_its_row(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    store.execute("ALTER TABLE @ ADD note varchar(5)").await;
    let sink = store.sink(json!({"fields": [field("note", "text")]}));
    let note = |n| json!({"note": if n == 50 { "secret" } else { "short" }});
    assert_eq!(
        write(&*sink, &records((1..=100).map(note))).await,
        "s".repeat(49) + "x" + &"s".repeat(50)
    );
}

/// A trigger stands in for the disk, and raises the error that a full one gives.
pub async fn a_right_or_a_disk_that_is_lost_in_mid_run_blames_no_record(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    let (create_user, fill_disk, free_disk) = if store.is_postgres() {
        (
            "CREATE USER @_user PASSWORD 'dummy'",
            "CREATE FUNCTION @_full() RETURNS trigger LANGUAGE plpgsql \
             AS 'BEGIN RAISE disk_full; END'; \
             CREATE TRIGGER no_room BEFORE INSERT ON @ EXECUTE FUNCTION @_full()",
            "DROP TRIGGER no_room ON @",
        )
    } else {
        (
            "CREATE USER @_user IDENTIFIED BY 'dummy'",
            "CREATE TRIGGER @_full BEFORE INSERT ON @ FOR EACH ROW \
             SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114",
            "DROP TRIGGER @_full",
        )
    };
    let grant = "GRANT SELECT, INSERT, UPDATE ON @ TO @_user";
    store.execute(create_user).await;
    store.execute(grant).await;
    let user = format!("{}_user", store.table());
    let sink = store.sink(json!({"user": user, "password": "dummy"}));
    let records = records(1..=6);
    assert_eq!(write(&*sink, &records[..2]).await, "ss");
    for (fault, repair, part) in [
        ("REVOKE INSERT ON @ FROM @_user", grant, &records[2..4]),
        (fill_disk, free_disk, &records[4..]),
    ] {
        store.execute(fault).await;
        assert_eq!(write(&*sink, part).await, "??", "{fault}");
        store.execute(repair).await;
        assert_eq!(write(&*sink, part).await, "ss", "{repair}");
    }
    assert_eq!(store.sequences().await, Vec::from_iter(1..=6));
}

pub async fn a_sequence_column_that_is_outgrown_blames_no_record(store: &Store) {
    let change = if store.is_postgres() {
        "ALTER TABLE @ ALTER stream_sequence TYPE"
    } else {
        "ALTER TABLE @ MODIFY STREAM_SEQUENCE"
    };
    let mut types = vec![("decimal(6,0)", 999_999), ("int", (1 << 31) - 1)];
    types.extend((!store.is_postgres()).then_some(("int unsigned", (1 << 32) - 1)));
    let at = |sequence| [Arc::new(Record::sample(sequence, "orders.new", "{}"))];
    for (narrow, last) in types {
        store.sink(json!({})).check().await.unwrap();
        store.execute(&format!("{change} {narrow}")).await;
        let sink = store.sink(json!({}));
        assert_eq!(write(&*sink, &at(last)).await, "s");
        let refused = sink.write(&at(last + 1)).await;
        assert!(
            matches!(&refused, Err(WriteError::Misconfigured(reason))
                if reason.as_str().contains(&format!("ends at {last}"))),
            "{refused:?}"
        );
        store.execute(&format!("{change} bigint")).await;
        assert_eq!(write(&*sink, &at(last + 1)).await, "s");
        assert_eq!(store.sequences().await, [last, last + 1]);
        store.execute("DROP TABLE @").await;
    }
}

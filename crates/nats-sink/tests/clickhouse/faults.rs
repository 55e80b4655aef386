//! What an ACK takes: a confirmed insert, whatever the server, its profile or the network does.

use serde_json::{Value, json};

use super::server::{ClickHouse, again, own_table};
use crate::sql::store::{records, write};
use crate::support::certificates::{Certificate, for_loopback};
use crate::support::{Rig, assert_hides, assert_says, field, wait_until};

#[tokio::test]
async fn an_insert_that_fails_in_any_way_is_retried_and_stored_once() {
    let server = ClickHouse::current().await;
    let (sink, all) = (server.sink(json!({})), records(1..=16));
    let mut faults = Vec::new();
    for answer in ["error", "error_after_200", "none"] {
        faults.extend([false, true].map(|commits| json!({"answer": answer, "commits": commits})));
    }
    faults.push(json!({"answer": "error", "code": 242, "name": "TABLE_IS_READ_ONLY"}));
    let unknown = "UNKNOWN_STATUS_OF_INSERT";
    faults.push(json!({"answer": "error", "code": 319, "name": unknown, "commits": true}));
    for (fault, batch) in faults.into_iter().zip(all.chunks(2)) {
        server.fault(fault.clone()).await;
        // The sink may look at once, and find the rows.
        let (outcomes, commits) = (write(&*sink, batch).await, fault["commits"] == true);
        assert!(
            outcomes == "??" || (commits && outcomes == "dd"),
            "{fault}: {outcomes}"
        );
        server.fault(Value::Null).await;
        // The worker may try again without a redelivery.
        let expected = if commits { "dd" } else { "ss" };
        assert_eq!(write(&*sink, batch).await, expected, "{fault}");
    }
    server.assert_holds_once(16).await;
}

#[tokio::test]
async fn no_setting_of_the_users_profile_loses_or_doubles_a_row() {
    let server = ClickHouse::current().await;
    for profile in [
        json!({"async_insert": 1, "wait_for_async_insert": 0}),
        json!({"use_query_cache": 1, "query_cache_system_table_handling": "save"}),
        json!({"limit": 1, "wait_for_async_insert": 0}),
        json!({"offset": 1}),
        json!({"final": 1, "data_type_default_nullable": 1, "transform_null_in": 1}),
        json!({"enable_analyzer": 0, "prefer_column_name_to_alias": 1}),
    ] {
        server.control(json!({ "profile": profile })).await;
        let (sink, all) = (server.sink(json!({})), records(1..=6));
        assert_eq!(write(&*sink, &all[..4]).await, "ssss", "{profile}");
        assert_eq!(write(&*sink, &again(&all)).await, "ddddss", "{profile}");
        assert_eq!(write(&*sink, &again(&all)).await, "dddddd", "{profile}");
        server.assert_holds_once(6).await;
        server.sql("DROP TABLE orders").await;
    }
}

#[tokio::test]
async fn a_limit_that_would_cut_the_look_for_stored_rows_short_doubles_none() {
    let (server, all) = (ClickHouse::current().await, records(1..=2000));
    server.write(json!({}), &all).await;
    for (limit, mode) in [
        ("max_rows_in_set", "set_overflow_mode"),
        ("max_result_rows", "result_overflow_mode"),
        ("max_rows_to_read", "read_overflow_mode"),
    ] {
        let profile = json!({limit: 1000, mode: "break", "max_block_size": 100});
        server.control(json!({ "profile": profile })).await;
        let outcomes = server.write(json!({}), &all).await;
        assert!(!outcomes.contains(['x', '!']), "{limit}");
        server.assert_holds_once(2000).await;
    }
}

#[tokio::test]
async fn too_many_parts_make_messages_wait_until_they_are_merged() {
    let (server, rig) = (ClickHouse::current().await, Rig::with_orders(3).await);
    let config = server.worker_config(&rig, json!({}));
    config.drain().await.expect_code(0);
    let limit = "ALTER TABLE orders MODIFY SETTING parts_to_throw_insert = 1";
    server.sql(limit).await;
    rig.js.publish_numbered("orders.new", 3).await;
    let mut worker = config.worker();
    worker.wait_for_log("TOO_MANY_PARTS").await;
    assert_eq!(rig.ack_floor().await, 3);
    let reset = "ALTER TABLE orders RESET SETTING parts_to_throw_insert";
    server.sql(reset).await;
    rig.wait_until_settled().await;
    assert!(rig.dead_letters().await.is_empty());
    server.assert_holds_once(6).await;
}

#[tokio::test]
async fn a_read_only_user_and_a_missing_table_blame_no_record() {
    let server = ClickHouse::current().await;
    let (frozen, all) = (json!({"auto_create": false}), records(1..=3));
    assert_says(&server.complaint(frozen.clone()).await, &["auto_create"]);
    let sink = server.sink(frozen);
    assert_eq!(write(&*sink, &all).await, "???");
    server.sink(json!({})).check().await.unwrap();
    assert_eq!(write(&*sink, &all[..1]).await, "s");
    server.sql("RENAME TABLE orders TO away").await;
    assert_eq!(write(&*sink, &all[1..]).await, "??");
    server.sql("RENAME TABLE away TO orders").await;
    for level in [1, 2] {
        server
            .control(json!({"profile": {"readonly": level}}))
            .await;
        assert_eq!(write(&*sink, &all[1..]).await, "??");
    }
    server.control(json!({"profile": {}})).await;
    assert_eq!(write(&*sink, &again(&all)).await, "dss");
    server.assert_holds_once(3).await;
}

#[tokio::test]
async fn the_insert_of_a_killed_worker_is_waited_out() {
    let (server, rig) = (ClickHouse::current().await, Rig::with_orders(10).await);
    rig.create_consumer(json!({"ack_wait": 1_000_000_000}))
        .await;
    let config = server.worker_config(&rig, json!({}));
    server.fault(json!({"hold": true, "times": 1})).await;
    let mut first = config.worker();
    server.wait_until_an_insert_is_held().await;
    first.kill();
    rig.js.publish_numbered("orders.new", 5).await;
    let _second = config.worker();
    let is_redelivered = |info: async_nats::jetstream::consumer::Info| info.num_redelivered >= 10;
    rig.wait_for_consumer("the redelivery", is_redelivered)
        .await;
    let is_waiting = async || server.requests().await.iter().any(|it| it["error"] == 216);
    wait_until("the second worker to meet the insert", is_waiting).await;
    assert_eq!(rig.ack_floor().await, 0);
    server.fault(Value::Null).await;
    rig.wait_until_settled().await;
    server.assert_holds_once(15).await;
}

#[tokio::test]
async fn an_insert_that_outlasts_the_deadline_is_not_doubled() {
    let server = ClickHouse::current().await;
    let (sink, all) = (server.sink(json!({"timeout_seconds": 2})), records(1..=3));
    sink.check().await.unwrap();
    server.fault(json!({"hold": true, "times": 1})).await;
    assert_eq!(write(&*sink, &all[..2]).await, "??");
    assert_eq!(write(&*sink, &all).await, "???");
    server.fault(Value::Null).await;
    let is_committed = async || !write(&*sink, &all).await.contains('?');
    wait_until("a write to pass", is_committed).await;
    server.assert_holds_once(3).await;
}

/// A slow worker still has the first delivery when another has stored the second.
#[tokio::test]
async fn writers_that_race_with_the_same_messages_store_each_once() {
    let server = ClickHouse::current().await;
    let (one, other) = (server.sink(json!({})), server.sink(json!({})));
    let all = records(1..=30);
    one.check().await.unwrap();
    server.fault(json!({"delay_ms": 300})).await;
    let redelivered = again(&all[10..]);
    let (left, right) = tokio::join!(write(&*one, &all[..20]), write(&*other, &redelivered));
    assert!(!(left + &right).contains('?'));
    assert_eq!(write(&*one, &all[20..]).await, "d".repeat(10));
    server.assert_holds_once(30).await;
}

/// The sink has looked and found nothing, so only the statement itself can drop the rows.
#[tokio::test]
async fn an_insert_that_arrives_late_drops_the_rows_that_have_come_since() {
    let (server, all) = (ClickHouse::current().await, records(1..=5));
    for profile in [
        json!({"async_insert": 1, "wait_for_async_insert": 0}),
        json!({"enable_analyzer": 0}),
    ] {
        server.control(json!({ "profile": profile })).await;
        let fault = json!({"on_its_way": true, "hold": true, "times": 1});
        server.fault(fault).await;
        let overtake = async {
            server.wait_until_an_insert_is_held().await;
            assert_eq!(server.write(json!({}), &again(&all[1..4])).await, "sss");
            server.fault(Value::Null).await;
        };
        let (late, ()) = tokio::join!(server.write(json!({}), &all), overtake);
        assert_eq!(late, "sssss", "{profile}");
        server.assert_holds_once(5).await;
        server.sql("DROP TABLE orders").await;
    }
}

#[tokio::test]
async fn a_backlog_is_gathered_into_few_compressed_inserts() {
    let (server, rig) = (ClickHouse::current().await, Rig::with_orders(3000).await);
    for (name, methods) in [
        ("lz4", json!([0x82])),
        ("zstd", json!([0x90])),
        ("none", json!([])),
    ] {
        let before = server.inserts().await.len();
        let settings = json!({"compression": name, "flush_interval_ms": null});
        let config = server.worker_config(&rig, settings).as_consumer(name);
        config.drain().await.expect_code(0);
        server.assert_holds_once(3000).await;
        let inserts = &server.inserts().await[before..];
        assert!(inserts.len() <= 3, "{} inserts", inserts.len());
        assert_eq!(inserts[0]["methods"], methods);
        server.sql("DROP TABLE orders").await;
    }
}

#[tokio::test]
async fn errors_name_their_cause_and_quote_no_password_or_value() {
    let server = ClickHouse::current().await;
    let refused = server.complaint(json!({"password": "a secret"})).await;
    assert_says(&refused, &["password"]);
    assert_hides(&refused, "a secret");
    let nowhere = json!({"database": "nowhere", "auto_create": false});
    assert_says(&server.complaint(nowhere).await, &["nowhere"]);
    // The engine quotes the value in both errors, and `write` looks for it in each rejection.
    let columns = "v String, n UInt8 MATERIALIZED toUInt8(if(length(v) < 9, v, '0')), \
 CONSTRAINT c CHECK length(v) < 9";
    server.create("orders", columns).await;
    let settings = own_table(json!([field("v", "text")]));
    let all = records(["1", "secret", "a long secret"].map(|v| json!({ "v": v })));
    let sink = server.sink(settings);
    for (record, outcome) in all.chunks(1).zip(["s", "!", "!"]) {
        assert_eq!(write(&*sink, record).await, outcome);
    }
}

#[tokio::test]
async fn a_server_is_trusted_only_by_its_authority() {
    let (server, authority) = (ClickHouse::current().await, Certificate::authority());
    let certificate = authority.issue(for_loopback());
    let order = json!({"tls": certificate.combined_file()});
    let url = format!(
        "https://127.0.0.1:{}",
        server.control(order).await["tls_port"]
    );
    let trusting =
        |it: &Certificate| json!({"url": url, "allow_http": null, "tls_ca_file": it.file()});
    let refused = server.complaint(trusting(&Certificate::authority())).await;
    assert_says(&refused, &["certificate"]);
    assert_eq!(
        server.write(trusting(&authority), &records(1..=3)).await,
        "sss"
    );
    server.assert_holds_once(3).await;
}

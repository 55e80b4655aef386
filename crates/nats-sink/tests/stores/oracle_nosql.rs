use std::sync::LazyLock;

use nats_sink_model::sink::WriteError;
use serde_json::{Value, json};

use super::peer::compare;
use super::store::CONNECTOR;
use super::*;
use crate::support::{Config, Rig, assert_hides, assert_says};

const KEY: &str = "stream-sequence:EVENTS:1";

nats_sink_model::sink_suite!(Store::nosql("exists", None).await);

fn config_with(sink: Value) -> Config {
    Config::offline().with_sink(sink)
}

#[tokio::test]
async fn the_rows_and_headers_are_those_of_the_python_sdk() {
    let store = Store::nosql("exists", None).await;
    for settings in [
        json!({"deployment_mode": "cloudsim", "cloudsim_tenant_id": "t1", "key_prefix": "p.1"}),
        json!({"key_strategy": "message_id", "duplicate_policy": "replace", "namespace": "north"}),
    ] {
        compare(&store, settings).await;
    }
    each_policy_acts_on_a_second_message_with_the_same_id(&store).await;
}

#[tokio::test]
async fn a_table_is_created_with_the_statement_of_nats_sinks_and_only_if_it_is_missing() {
    let settings = json!({
        "auto_create": true, "table_poll_interval_ms": 100, "table_name": "mine",
        "key_field": "k", "value_field": "v", "stored_at_field": "stored_at",
        "key_strategy": "payload_sha256", "duplicate_policy": "fail_existing",
    });
    let (theirs, ours) = compare(&Store::nosql("missing", None).await, settings.clone()).await;
    assert!(ours.of("create_table").is_empty());

    let store = Store::nosql("missing", None).await;
    let refused = store.sink(json!({})).check().await;
    assert!(
        matches!(&refused, Err(WriteError::Misconfigured(why)) if why.as_str().contains("auto_create")),
        "{refused:?}"
    );
    store.look().await;
    assert_eq!(store.sink(settings).check().await, Ok(()));
    let ours = store.look().await;
    let ops: Vec<_> = ours.calls.iter().map(|call| &call["op"]).collect();
    assert_eq!(ops, ["get_table", "create_table", "get_table", "get"]);
    for (call, op) in ours.calls[1..].iter().zip(["create_table", "get_table"]) {
        assert_eq!(call["request"], theirs.of(op)[0]["request"]);
    }
}

#[tokio::test]
async fn nothing_is_put_into_a_table_that_would_drop_the_record() {
    let store = Store::nosql("exists", None).await;
    let sink = store.sink(json!({"value_field": "other"}));
    assert_fate(&*sink, message(1, "1"), "waits", "no field other").await;
    store.inject(json!({"op": "get_table", "answer": 12})).await;
    let blind = store.sink(json!({}));
    assert_fate(&*blind, message(1, "1"), "waits", "may not read it").await;
    assert!(store.look().await.of("put_if_absent").is_empty());
}

#[tokio::test]
async fn each_class_of_nosql_error_has_its_outcome() {
    let store = Store::nosql("exists", None).await;
    let sink = store.sink(json!({}));
    for (answer, kind, why) in [
        (json!(5), "rejected", "RowSizeLimitExceeded"),
        (json!(6), "waits", "shorten key_prefix"),
        (json!(8), "rejected", "RequestSizeLimitExceeded"),
        (json!(2), "waits", "auto_create"),
        (json!(4), "suspect", "the table's fields"),
        (json!(11), "waits", "auth_mode"),
        (json!(12), "waits", "auth_mode"),
        (json!(52), "waits", "storage limit"),
        (json!(100), "waits", "RequestTimeout"),
        (json!(101), "suspect", "ServerError"),
        (json!(77), "suspect", "UnknownError"),
        (json!("HTTP 401"), "waits", "HTTP 401"),
        (json!("HTTP 503"), "waits", "HTTP 503"),
        (json!("HTTP 500"), "suspect", "HTTP 500"),
        (json!("HTTP 200"), "suspect", "IllegalArgument"),
        (json!("cut"), "waits", "error sending request"),
        // Throttling, a table that is not ready, and a login that is not known yet.
        (json!(51), "stored", ""),
        (json!(26), "stored", ""),
        (json!(104), "stored", ""),
    ] {
        store
            .inject(json!({"op": "put_if_absent", "answer": answer, "times": 1}))
            .await;
        assert_fate(&*sink, message(1, "1"), kind, why).await;
        let stored = store.reset().await.documents.len();
        assert_eq!(stored, usize::from(kind == "stored"), "{answer}");
    }
    for (answer, why) in [(json!(51), ""), (json!("hang"), "RequestTimeout")] {
        store
            .inject(json!({"op": "put_if_absent", "answer": answer}))
            .await;
        let hasty = store.sink(json!({"request_timeout_seconds": 0.3}));
        assert_fate(&*hasty, message(1, "1"), "waits", why).await;
    }
}

#[tokio::test]
async fn a_login_that_may_not_read_keeps_a_second_copy() {
    let store = Store::nosql("exists", None).await;
    let sink = store.sink(json!({}));
    assert_eq!(fate(&*sink, message(1, "1")).await, "stored");
    store.inject(json!({"op": "get", "answer": 12})).await;
    assert_eq!(sink.check().await, Ok(()));
    assert_eq!(fate(&*sink, message(1, "1")).await, "stored");
    assert_eq!(store.look().await.documents.len(), 2);
}

#[tokio::test]
async fn numbers_keep_their_digits_and_what_cannot_be_read_back_is_rejected() {
    let store = Store::nosql("exists", None).await;
    let sink = store.sink(json!({}));
    let payload = r#"[0.10, 0.12345678901234567890123, 9223372036854775808, {"$serde_json::private::Number": "1"}]"#;
    assert_eq!(fate(&*sink, message(1, payload)).await, "stored");
    let seen = store.look().await;
    assert_eq!(
        seen.of("put_if_absent")[0]["request"]["l"]["event_json"]["payload"],
        json!([0.1, "NUMBER 0.12345678901234567890123", "NUMBER 9223372036854775808",
               {"$serde_json::private::Number": "1"}])
    );
    let long = message(5, &crate::digits::payload());
    assert_eq!(fate(&*sink, long).await, "stored");
    crate::digits::assert_has_digits(&store.look().await.of("put_if_absent")[0].to_string());
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    for expected in ["stored", "duplicate"] {
        assert_eq!(fate(&*sink, message(2, &nested(90))).await, expected);
    }
    assert_fate(&*sink, message(3, &nested(91)), "rejected", "90 levels").await;
    assert_fate(&*sink, message(4, "1e-99999999999"), "rejected", "exponent").await;
}

#[tokio::test]
async fn a_size_limit_rejects_a_message_only_if_the_message_is_at_fault() {
    let store = Store::nosql("exists", None).await;
    let sink = store.sink(json!({"max_value_bytes": 5000, "key_strategy": "message_id"}));
    let long_id = with_id(1, &"x".repeat(502));
    assert_fate(&*sink, long_id, "rejected", "max_key_bytes").await;
    let mut large = message(1, &"9".repeat(5000));
    large.headers = with_id(1, "x").headers;
    assert_fate(&*sink, large, "rejected", "max_value_bytes").await;

    let prefix = "p".repeat(63 - KEY.len());
    let sink = store.sink(json!({"max_key_bytes": 64, "key_prefix": prefix}));
    assert_fate(&*sink, message(10, "1"), "waits", "key_prefix").await;
    for payload in ["1", "\"a clash\""] {
        assert_eq!(fate(&*sink, message(1, payload)).await, "stored");
    }
    let documents = store.look().await.documents;
    assert_eq!(
        documents.keys().map(String::len).collect::<Vec<_>>(),
        [55, 64]
    );
}

#[tokio::test]
async fn in_the_cloud_requests_are_signed_and_keys_and_rows_are_held_to_its_limits() {
    let (rig, folder) = (Rig::start().await, tempfile::tempdir().unwrap());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let certificate = folder.path().join("certificate.pem");
    std::fs::write(&certificate, made.cert.pem()).unwrap();
    std::fs::write(
        folder.path().join("tls-key.pem"),
        made.signing_key.serialize_pem(),
    )
    .unwrap();
    let store = Store::nosql("missing", Some(folder.path())).await;
    let address = store.section(json!({}))["endpoint"].take();
    let (fits, too_long) = ("i".repeat(53), "i".repeat(54));
    for (id, size) in [(&*fits, 500_000), (&too_long, 1), ("large", 524_288)] {
        let headers = [("Nats-Msg-Id", id)];
        rig.publish(&headers, "x".repeat(size)).await;
    }
    let mut config = rig.config().with_dead_letters();
    config.json["sink"] = store.section(json!({
        "endpoint": format!("https://{}", address.as_str().unwrap()),
        "deployment_mode": "cloud", "compartment_id": "dummy-compartment",
        "oci_config_file": "~/oci", "oci_profile": "WRITER",
        "oci_private_key_passphrase_env": "PASSPHRASE", "key_strategy": "message_id",
        "auto_create": true, "table_poll_interval_ms": 100,
        "read_units": 3, "write_units": 4, "storage_gb": 5,
    }));
    let command = |name, passphrase| {
        let command = config.command(name).env("PATH", &*CONNECTOR);
        command
            .env("HOME", folder.path())
            .env("PASSPHRASE", passphrase)
    };
    for (passphrase, why) in [
        ("", "PASSPHRASE"),
        ("hunter2", "passphrase is wrong"),
        // The certificate is not trusted yet.
        ("dummy-passphräse", "error sending request"),
    ] {
        let refused = command("test-sink", passphrase).finish().await;
        let log = refused.log();
        assert!(
            refused.code != Some(0) && log.contains(why) && !log.contains("hunter2"),
            "{log}"
        );
    }

    let run = command("run", "dummy-passphräse").arg("--until-drained");
    run.env("SSL_CERT_FILE", certificate).exits_with(0).await;
    rig.wait_until_settled().await;
    assert_eq!(rig.dead_letters().await.len(), 2);
    let seen = store.look().await;
    assert_eq!(seen.of("put_if_absent").len(), 1);
    assert!(seen.documents.contains_key(&format!("message-id:{fits}")));
    let creation = seen.of("create_table")[0];
    assert_eq!(
        creation["request"]["lm"],
        json!({"ru": 3, "wu": 4, "sg": 5, "mo": 1})
    );
    assert_eq!(
        creation["headers"]["x-nosql-compartment-id"],
        "dummy-compartment"
    );
}

/// No connector is on the `PATH` of these commands, so nothing can ask a metadata service.
#[tokio::test]
async fn what_can_never_work_is_named_by_validate_and_refused_at_the_start() {
    for (name, value, why) in [
        ("auth_mode", "instance_principal", "compartment_id"),
        (
            "key_strategy",
            "payload_sha256",
            "the cloud service's limit is 64",
        ),
    ] {
        let sink = json!({
            "type": "oracle_nosql", "endpoint": "127.0.0.1:1", "deployment_mode": "cloud",
            name: value,
        });
        let config = config_with(sink);
        let validated = config.run("validate", 0).await;
        assert!(validated.log().contains(why), "{}", validated.log());
        let refused = config.command("test-sink").finish().await;
        assert!(refused.code != Some(0), "{}", refused.log());
        assert_hides(&refused.log(), "cargo install");
    }
}

#[tokio::test]
async fn a_missing_connector_is_named_with_the_way_to_get_it() {
    let config = config_with(json!({"type": "oracle_nosql", "endpoint": "127.0.0.1:1"}));
    let validated = config.run("validate", 0).await;
    assert_says(
        &validated.stderr,
        &["not tested against the real service: oracle_nosql"],
    );
    let refused = config.command("run").finish().await;
    assert_ne!(refused.code, Some(0));
    let advice = "cargo install --locked --path connectors/oracle-nosql";
    assert!(refused.stderr.contains(advice), "{}", refused.stderr);
}

#[tokio::test]
#[ignore = "needs an Oracle NoSQL store, named in NATS_SINK_LIVE_ORACLE_NOSQL"]
async fn live_oracle_nosql_stores_a_record_and_recognises_it() {
    let build = || assert!(LazyLock::force(&CONNECTOR).is_dir());
    write_twice_to_a_real_store("NATS_SINK_LIVE_ORACLE_NOSQL", build).await;
}

//! Confluent's framing, with a schema registry on loopback.

use nats_sink_net::recorder::{Recorded, Recorder, Reply};
use serde_json::json;

use super::payloads;
use crate::support::{Config, Rig, assert_hides, assert_says, wait_until};

/// The schema 1, and 21 cents.
const ORDER: &[u8] = b"\0\0\0\0\x01\x2a";

fn answer(request: &Recorded) -> Reply {
    let avro = |name: &str, key: &str, kind: &str| {
        let fields = [json!({"name": key, "type": kind})];
        json!({"type": "record", "name": name, "namespace": "shop", "fields": fields}).to_string()
    };
    let document = match request.target.as_str() {
        "/api/schemas/ids/1" => json!({
            "schema": avro("Order", "total", "shop.Money"),
            "references": [{"name": "shop.Money", "subject": "shop/money", "version": 3}],
        }),
        "/api/subjects/shop%2Fmoney/versions/3" => {
            json!({"schema": avro("Money", "cents", "long")})
        }
        "/api/schemas/ids/2" => json!({
            "schemaType": "PROTOBUF",
            "schema": r#"syntax = "proto3"; import "money.proto";
                message First {} message Second { message Inner { Money total = 1; } }"#,
            "references": [{"name": "money.proto", "subject": "money", "version": 1}],
        }),
        "/api/subjects/money/versions/1" => json!({
            "schemaType": "PROTOBUF",
            "schema": r#"syntax = "proto3"; message Money { int64 cents = 1; }"#,
        }),
        _ => return Reply::status(404).body(r#"{"error_code": 40403}"#),
    };
    Reply::status(200).body(document.to_string())
}

fn config(rig: &Rig, registry: &Recorder) -> Config {
    let config = rig.config_with(json!({
        "decode": [
            {"subject": "orders.proto", "format": "protobuf", "framing": "confluent"},
            {"format": "avro", "framing": "confluent"},
        ],
        "schema_registry": {"url": registry.url("/api/"), "allow_http": true},
        "delivery": {"retry_backoff_ms": 50, "retry_backoff_max_ms": 100},
    }));
    config.with_dead_letters()
}

#[tokio::test]
async fn each_schema_is_fetched_once_with_its_references_and_an_unknown_id_is_rejected() {
    let rig = Rig::with_payloads([ORDER, b"\0\0\0\0\x09\x2a", ORDER]).await;
    let inner = b"\0\0\0\0\x02\x04\x02\x00\x0a\x02\x08\x15";
    rig.js.publish("orders.proto", &inner[..]).await;
    let registry = Recorder::start(answer);
    let login = json!({"schema_registry": {"username": "me", "password_env": "PASSWORD"}});
    let config = config(&rig, &registry).merge(login);
    let run = config
        .command("run --until-drained")
        .env("PASSWORD", "dummy");
    assert_says(&run.exits_with(0).await.log(), &["does not know the id 9"]);
    assert_eq!(payloads(&config), [r#"{"total":{"cents":21}}"#; 3]);
    assert_eq!(rig.dead_letters().await.len(), 1);
    let requests = registry.requests();
    let logins = Vec::from_iter(requests.iter().map(|it| it.header("authorization")));
    assert_eq!(logins, [Some("Basic bWU6ZHVtbXk="); 5]);
}

#[tokio::test]
async fn a_token_is_sent_without_its_line_break_and_stays_out_of_the_log() {
    let rig = Rig::with_payloads([ORDER]).await;
    let registry = Recorder::start(answer);
    let login = json!({"schema_registry": {"token_env": "TOKEN"}, "logging": {"level": "DEBUG"}});
    let config = config(&rig, &registry).merge(login);
    let run = config.command("run --until-drained");
    let finished = run.env("TOKEN", "dummy-token\n").exits_with(0).await;
    assert_hides(&finished.log(), "dummy-token");
    let requests = registry.requests();
    let logins = Vec::from_iter(requests.iter().map(|it| it.header("authorization")));
    assert_eq!(logins, [Some("Bearer dummy-token"); 2]);
}

#[tokio::test]
async fn messages_wait_for_a_registry_that_is_down_and_use_up_no_delivery() {
    let rig = Rig::with_payloads([ORDER; 3]).await;
    let registry = Recorder::start(|_| Reply::status(503));
    let management = json!({"consumer_management": {"ack_wait_seconds": 1}});
    let config = config(&rig, &registry).merge(management);
    let mut worker = config.worker();
    worker
        .wait_for_log("the schema registry cannot be asked")
        .await;
    // The registry is asked twice a second at most, so this outlasts the ACK wait.
    wait_until("four attempts", async || registry.requests().len() >= 4).await;
    assert!(config.stored().is_empty());
    registry.answer(answer);
    config.wait_until_stored(3).await;
    rig.wait_until_settled().await;
    assert_eq!(rig.consumer().await.unwrap().delivered.consumer_sequence, 3);
    assert!(rig.dead_letters().await.is_empty());
    assert_eq!(worker.terminate().await, Some(0));
}

use std::fs;

use serde_json::{Value, json};

use super::publish;
use crate::sql::store::Store;
use crate::support::{Config, KEY, Rig, assert_hides, assert_says, field, files_under};

const BODIES: [&str; 2] = [r#"{"v":7,"pin":"marker"}"#, r#"{"v":"marker"}"#];

fn in_clear(kind: &str) -> Value {
    json!({"fields": [{"name": "v", "from": "$.v", "type": kind, "in_clear": true}]})
}

#[tokio::test]
async fn a_field_is_refused_only_if_an_encrypted_payload_can_reach_it() {
    let route =
        |subject, sink| json!({"name": sink, "match": {"subject": subject}, "targets": [sink]});
    let rule = |subject, enabled| json!({"subject": subject, "enabled": enabled});
    let to_table = json!([route("orders.>", "table")]);
    let apart = json!([route("*.card", "files"), route("orders.>", "table")]);
    for (by_default, rules, routes, is_refused) in [
        (true, json!([]), &to_table, true),
        (true, json!([]), &apart, true),
        (true, json!([rule("orders.>", false)]), &to_table, false),
        (false, json!([rule("*.card", true)]), &to_table, true),
        (false, json!([rule("*.card", true)]), &apart, false),
        (false, json!([rule("users.>", true)]), &to_table, false),
    ] {
        let table = json!({"type": "sqlite", "path": "a.db", "fields": [field("v", "text")]});
        let config = Config::offline().merge(json!({
            "encryption": {"enabled": by_default, "key_b64": KEY, "rules": rules},
            "sink": {"type": "fanout", "directory": null},
            "sinks": {"table": table, "files": {"type": "file", "directory": "out"}},
            "routing": {"enabled": true, "routes": routes},
        }));
        let run = config.command("validate").finish().await;
        let verdict = (run.code != Some(0), run.log().contains("in_clear"));
        assert_eq!(
            verdict,
            (is_refused, is_refused),
            "{rules} {routes} {run:?}"
        );
    }
}

#[tokio::test]
async fn an_encrypted_body_is_stored_as_a_field_only_if_that_says_in_clear() {
    let (rig, store) = (Rig::with_payloads(["plain"]).await, Store::sqlite());
    let config = |in_clear: bool| {
        let from = ["header:Line", "body"];
        let line = json!({"name": "line", "from": from, "type": "text", "in_clear": in_clear});
        store
            .worker_config(&rig, json!({"fields": [line]}))
            .encrypted()
    };
    let refusal = config(false).command("validate").finish().await;
    assert_ne!(refusal.code, Some(0));
    assert_says(&refusal.log(), &["in_clear"]);
    let config = config(true);
    config.drain().await.expect_code(0);
    assert_eq!(store.select("line").await, ["plain"]);
    config.run("verify --against-stream", 0).await;
}

#[tokio::test]
async fn only_the_field_that_says_in_clear_leaves_an_encrypted_payload() {
    let (rig, store) = (Rig::start().await, Store::sqlite());
    publish(&rig, &BODIES).await;
    let single = store.worker_config(&rig, in_clear("integer")).encrypted();
    let files = json!({"type": "file", "directory": single.output()});
    let route = json!({"name": "all", "match": {"subject": ">"}, "targets": ["table", "files"]});
    let mut config = single.changed(json!({
        "sinks": {"table": single.json["sink"], "files": files},
        "routing": {"enabled": true, "routes": [route]},
        "logging": {"level": "DEBUG"},
    }));
    config.json["sink"] = json!({"type": "fanout"});
    let mut everything = config.drain().await.log();
    assert_eq!(store.select("v").await, ["7"]);
    let letters = rig.dead_letters().await;
    assert_eq!(letters.len(), 1);
    let read = |path| fs::read_to_string(path).unwrap();
    everything.extend(files_under(&config.output()).into_iter().map(read));
    everything.extend(store.select("payload_json, metadata_json").await);
    everything += &String::from_utf8_lossy(&letters[0].payload);
    // The second is the start of either body in base64.
    assert!(!everything.contains("marker") && !everything.contains("eyJ2Ij"));

    let verify = || single.command("verify").arg("--against-stream");
    verify().exits_with(0).await;
    store.commit("UPDATE @ SET v = 8").await;
    assert_says(&verify().exits_with(1).await.log(), &["field v"]);
}

#[tokio::test]
async fn a_redrive_a_replay_and_a_spool_fill_a_field_in_clear() {
    let rig = Rig::with_payloads(BODIES).await;
    let refusing = Store::sqlite();
    let config = refusing.worker_config(&rig, in_clear("date"));
    config.encrypted().drain().await;
    let spool = json!({"type": "spool", "encryption": {"enabled": true, "key_b64": KEY}});
    let spool = rig.config_with(json!({"sink": spool}));
    let spool = spool.encrypted().as_consumer("s");
    spool.drain().await.expect_code(0);
    for way in ["dlq redrive", "replay", "replay-spool"] {
        let store = Store::sqlite();
        let config = store.worker_config(&rig, in_clear("text")).encrypted();
        let command = match way {
            "replay" => config.command("replay --start-sequence=1 --execute"),
            "replay-spool" => spool.command(way).arg(config.save()),
            _ => config.command(way).arg("--execute"),
        };
        command.exits_with(0).await;
        assert_eq!(store.select("v").await, ["7", "marker"], "{way}");
        assert_hides(&store.select("payload_json").await.concat(), "marker");
    }
}

#[tokio::test]
async fn a_payload_key_is_refused_only_if_an_encrypted_payload_can_reach_it() {
    let by_id = json!({"strategy": "payload_field", "payload_field": "id"});
    let by_place = json!({"strategy": "stream_sequence"});
    for (default, subject, routed, is_refused) in [
        (&by_id, "orders.new", &by_place, true),
        (&by_id, "orders.card", &by_place, false),
        (&by_place, "orders.*", &by_id, true),
        (&by_place, "orders.new", &by_id, false),
    ] {
        let route = json!({"subject": subject, "table": "other", "idempotency": routed});
        let config = Config::offline().merge(json!({
            "encryption": {"key_b64": KEY, "rules": [{"subject": "orders.card", "enabled": true}]},
            "sink": {
                "type": "sqlite", "directory": null, "path": "a.db",
                "idempotency": default, "table_routes": [route],
            },
        }));
        let run = config.command("validate").finish().await;
        let verdict = (
            run.code != Some(0),
            run.log().contains("idempotency.payload_field"),
        );
        assert_eq!(verdict, (is_refused, is_refused), "{route} {run:?}");
    }
}

//! The permissions that docs/repair.md lists are enough.

use serde_json::json;

use super::{consumer_count, strict};
use crate::support::{DLQ_SUBJECT, Rig, assert_says, user};

const INSPECT: [&str; 2] = [
    "$JS.API.STREAM.INFO.ORDERS",
    "$JS.API.STREAM.MSG.GET.ORDERS",
];
const PLAN: [&str; 1] = ["$JS.API.CONSUMER.INFO.ORDERS.*"];
const REPLAY: [&str; 6] = [
    "$JS.API.CONSUMER.DURABLE.CREATE.ORDERS.*",
    "$JS.API.CONSUMER.MSG.NEXT.ORDERS.*",
    "$JS.API.CONSUMER.DELETE.ORDERS.*",
    "$JS.ACK.ORDERS.>",
    DLQ_SUBJECT,
    "$JS.API.STREAM.INFO.DEAD",
];
const LIST: [&str; 3] = [
    "$JS.API.STREAM.NAMES",
    "$JS.API.STREAM.INFO.DEAD",
    "$JS.API.STREAM.MSG.GET.DEAD",
];
const REDRIVE: [&str; 1] = ["$JS.API.STREAM.MSG.DELETE.DEAD"];

#[tokio::test]
async fn each_command_works_with_its_own_permissions_and_names_one_that_is_missing() {
    let allowed = |name: &str, publish: &[&[&str]]| user(name, &publish.concat(), &["_INBOX.>"]);
    let users = [
        allowed("inspect", &[&INSPECT]),
        allowed("plan", &[&INSPECT, &PLAN]),
        allowed("replay", &[&INSPECT, &PLAN, &REPLAY]),
        allowed("list", &[&LIST]),
        allowed("redrive", &[&LIST, &REDRIVE]),
    ];
    let rig = Rig::with_users(users).await;
    rig.js.publish("orders.new", "{}").await;
    rig.js.publish("orders.new", "text").await;
    let config = strict(rig.config());
    let acting_as = |name| config.changed(json!({"nats": {"user": name, "password": "dummy"}}));

    let words = "inspect-ordered --max-messages 2";
    acting_as("inspect").run(words, 0).await;
    acting_as("plan").run("replay --start-time 1h", 0).await;
    let words = "replay --start-time 1h --execute";
    acting_as("replay").run(words, 0).await;
    assert_eq!(consumer_count(&rig).await, 0);
    let said = acting_as("list").run("dlq list", 0).await.stdout;
    assert_says(&said, &["1 dead letter"]);
    let said = acting_as("inspect").run("dlq list", 1).await.stderr;
    assert_says(&said, &[LIST[0]]);

    let lenient = |name| acting_as(name).merge(json!({"sink": {"payload_mode": null}}));
    let denied = lenient("list").run("dlq redrive --execute", 1).await;
    assert_says(&denied.stdout, &["its message is stored", REDRIVE[0]]);
    lenient("redrive").run("dlq redrive --execute", 0).await;
    assert_eq!(rig.dead_letters().await.len(), 0);
    assert_eq!(config.stored_sequences(), [1, 2]);
}

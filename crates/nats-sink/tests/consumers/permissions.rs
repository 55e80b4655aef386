use serde_json::json;

use super::strict;
use crate::support::{Config, DLQ_SUBJECT, Rig, Server, assert_says, user};

const PULL: &str = "$JS.API.CONSUMER.MSG.NEXT.ORDERS.test-sink";
const INFO: &str = "$JS.API.CONSUMER.INFO.ORDERS.test-sink";
const ACK: &str = "$JS.ACK.ORDERS.test-sink.>";
const CREATE: &str = "$JS.API.CONSUMER.CREATE.ORDERS.test-sink.orders.>";
const CREATE_DURABLE: &str = "$JS.API.CONSUMER.DURABLE.CREATE.ORDERS.test-sink";
const DEAD_INFO: &str = "$JS.API.STREAM.INFO.DEAD";
const INBOX: &str = "_INBOX.>";

/// A stream with a good message and a bad one, and a config for a user with only these permissions.
async fn restricted(publish: &[&str], subscribe: &[&str]) -> (Rig, Config) {
    let rig = Rig::with_users([user("sink", publish, subscribe)]).await;
    rig.js.publish("orders.new", "{}").await;
    rig.js.publish("orders.new", "not JSON").await;
    let config = strict(rig.config()).merge(json!({"nats": {"user": "sink", "password": "dummy"}}));
    (rig, config)
}

fn lacks(action: &str, subject: &str) -> String {
    format!("lacks the permission to {action} to \"{subject}\"")
}

#[tokio::test]
async fn the_least_privileges_are_enough_to_store_and_dead_letter() {
    let (rig, config) = restricted(&[PULL, INFO, ACK, DLQ_SUBJECT, DEAD_INFO], &[INBOX]).await;
    rig.create_consumer(json!({})).await;
    let config = config.merge(json!({"consumer_management": {"mode": "bind_only"}}));
    config.drain().await.expect_code(0);
    assert_eq!(config.stored_sequences(), [1]);
    assert_eq!(rig.dead_letters().await.len(), 1);
}

#[tokio::test]
async fn either_subject_for_making_a_durable_is_enough_to_create_and_reconcile() {
    for create in [CREATE, CREATE_DURABLE] {
        let (rig, config) =
            restricted(&[PULL, INFO, ACK, DLQ_SUBJECT, DEAD_INFO, create], &[INBOX]).await;
        config.drain().await.expect_code(0);
        assert_eq!(config.stored_sequences(), [1]);
        let section = json!({"mode": "reconcile", "max_deliver": 9});
        let config = config.merge(json!({"consumer_management": section}));
        config.drain().await.expect_code(0);
        assert_eq!(rig.consumer().await.unwrap().config.max_deliver, 9);
    }
}

#[tokio::test]
async fn a_permission_that_the_run_cannot_do_without_ends_it_by_name() {
    let needed = [PULL, INFO, ACK, CREATE_DURABLE];
    for missing in needed {
        let others: Vec<_> = needed.into_iter().filter(|one| *one != missing).collect();
        let (_rig, config) = restricted(&others, &[INBOX]).await;
        let run = config.run("run", 1).await;
        let last_line = run.stderr.lines().last().unwrap();
        assert_says(last_line, &[&lacks("publish", missing)]);
    }
    let (_rig, config) = restricted(&needed, &["other"]).await;
    let log = config.drain().await.expect_code(1).log();
    assert_says(&log, &[&lacks("subscribe", INBOX)]);

    let (_rig, config) = restricted(&needed, &[INBOX]).await;
    let push = json!({"enabled": true, "deliver_subject": "deliver"});
    let run = config.merge(json!({"push_consumer": push})).drain().await;
    assert_says(&run.expect_code(1).log(), &[&lacks("subscribe", "deliver")]);
}

#[tokio::test]
async fn a_forbidden_dead_letter_is_named_and_not_acknowledged() {
    let (rig, config) = restricted(&[PULL, INFO, ACK, CREATE], &[INBOX]).await;
    let mut worker = config.worker();
    let line = worker.wait_for_log("sequence 2 stays unacknowledged").await;
    assert_says(&line, &[&lacks("publish", DLQ_SUBJECT)]);
    assert_eq!(worker.terminate().await, Some(0));
    assert_eq!(config.stored_sequences(), [1]);
    assert_eq!(rig.consumer().await.unwrap().num_ack_pending, 1);
}

#[tokio::test]
async fn a_term_that_fails_is_counted() {
    let (rig, config) = restricted(&[PULL, INFO, DLQ_SUBJECT, DEAD_INFO, CREATE], &[INBOX]).await;
    let config = config.merge(json!({
        "consumer_management": {"deliver_policy": "last"},
        "dead_letter": {"ack_term_after_publish": true},
        "delivery": {"ack_confirmation": {"enabled": true, "timeout_ms": 60_000}},
    }));
    config.run("run", 1).await;
    assert_eq!(rig.dead_letters().await.len(), 1);
    let counters = &config.snapshot()["counters"];
    assert_eq!(counters["term_errors_total"], 1);
    assert_eq!(counters["ack_confirmation_failures_total"], 1);
    assert!(counters["messages_terminated_total"].is_null());
}

#[tokio::test]
async fn the_probe_at_the_start_needs_no_permission_for_the_short_ack_subject() {
    let allowed = ["$JS.API.>", "$JS.ACK.*.*.ORDERS.test-sink.>"];
    let users = json!([{"user": "admin", "password": "dummy"}, user("sink", &allowed, &[INBOX])]);
    let server = format!(
        "feature_flags {{ js_ack_fc_v2: true }}\nauthorization {{ users: {users} }}\nno_auth_user: admin"
    );
    let Some(server) = Server::of_version("2.15", &server).await else {
        return;
    };
    let rig = Rig::on(server).await;
    let config = rig.config_with(json!({"nats": {"user": "sink", "password": "dummy"}}));
    // The first run makes the consumer, and the second finds it.
    for sequence in [1, 2] {
        rig.js.publish("orders.new", "{}").await;
        let log = config.drain().await.expect_code(0).log();
        assert!(!log.contains("lacks the permission"), "{log}");
        assert_eq!(rig.ack_floor().await, sequence);
    }
}

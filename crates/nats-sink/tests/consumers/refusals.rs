use serde_json::json;

use super::{assert_refused, managed};
use crate::support::{CONSUMER, Config, Rig, STREAM, SUBJECTS, assert_says};

#[tokio::test]
async fn a_consumer_whose_acks_are_absent_or_cumulative_is_refused_in_every_mode() {
    let rig = Rig::with_payloads(["{}"]).await;
    for policy in ["none", "all"] {
        let theirs = json!({"filter_subject": SUBJECTS, "ack_policy": policy});
        rig.js.create_consumer(STREAM, policy, theirs).await;
        let drift = format!(r#"ack_policy (wanted "explicit", found "{policy}")"#);
        for mode in ["bind_only", "create_if_missing", "reconcile"] {
            let config = managed(&rig, json!({"mode": mode})).as_consumer(policy);
            assert_refused(&config, &[&drift]).await;
        }
        let info = rig.js.consumer_info(STREAM, policy).await.unwrap();
        assert_eq!(info.delivered.consumer_sequence, 0);
    }
}

#[tokio::test]
async fn a_wrong_stream_or_a_subject_that_it_does_not_hold_is_named() {
    let rig = Rig::start().await;
    let with = |nats| rig.config_with(json!({"nats": nats}));
    for durable in [true, false] {
        let wrong_case = with(json!({"stream": "orders", "durable": durable}));
        assert_refused(&wrong_case, &[r#"there is no stream "orders""#]).await;
    }
    let words = [
        "does not hold the subject order.>",
        "its subjects are orders.>",
    ];
    assert_refused(&with(json!({"subject": "order.>"})), &words).await;
    assert!(rig.consumer().await.is_none());
}

#[tokio::test]
async fn a_subject_that_the_stream_once_held_is_still_drained() {
    let rig = Rig::with_payloads(["{}"]).await;
    let settings = json!({"subjects": ["sales.>"]});
    rig.js.update_stream(STREAM, settings).await;
    let config = rig.config();
    let log = config.drain().await.expect_code(0).log();
    assert_says(&log, &["No new message can match"]);
    assert_eq!(config.stored_sequences(), [1]);
}

#[tokio::test]
async fn settings_that_no_server_could_run_are_a_config_error() {
    let rig = Rig::start().await;
    let config = managed(&rig, json!({"filter_subjects": ["sales.>"]}))
        .merge(json!({"dead_letter": {"enabled": true, "subject": "dead.*"}}));
    let words = ["must all lie within nats.subject", "with no wildcard"];
    let warned = config.run("validate", 0).await;
    assert_says(&warned.log(), &words);
    assert_says(&config.drain().await.expect_code(2).log(), &words);
}

fn pushed(config: Config) -> Config {
    config.merge(json!({"push_consumer": {"enabled": true, "deliver_subject": "deliver"}}))
}

#[tokio::test]
async fn a_deleted_consumer_ends_the_run_by_name_whether_pulled_or_pushed() {
    let rig = Rig::start().await;
    for config in [rig.config(), pushed(rig.config())] {
        let mut worker = config.worker();
        worker.wait_for_log("draining stream").await;
        rig.delete_consumer().await;
        assert_eq!(worker.wait_for_exit().await, Some(1));
        let gone = format!(r#"consumer "{CONSUMER}" of stream "{STREAM}" is gone"#);
        assert_says(&worker.log(), &[&gone]);
    }
}

#[tokio::test]
async fn a_consumer_that_a_restart_has_lost_ends_the_run_by_name() {
    let mut rig = Rig::start().await;
    let in_memory = json!({"subjects": ["jobs"], "storage": "memory"});
    rig.js.create_stream_with("JOBS", in_memory).await;
    let nats = json!({"stream": "JOBS", "subject": "jobs", "reconnect_time_wait_seconds": 1});
    let config = rig.config_with(json!({"nats": nats}));
    let mut worker = config.worker();
    worker.wait_for_log("draining stream").await;
    rig.restart_server().await;
    assert_eq!(worker.wait_for_exit().await, Some(1));
    assert_says(&worker.log(), &[r#"of stream "JOBS" is gone"#]);
}

#[tokio::test]
async fn a_filter_that_is_changed_under_a_worker_ends_the_run() {
    let rig = Rig::start().await;
    let config = rig.config();
    let mut worker = config.worker();
    worker.wait_for_log("draining stream").await;
    let narrower = json!({"filter_subject": "orders.a"});
    rig.js.create_consumer(STREAM, CONSUMER, narrower).await;
    assert_eq!(worker.wait_for_exit().await, Some(1));
    assert_says(&worker.log(), &["was changed while we read it", "orders.a"]);
}

#[tokio::test]
async fn a_pull_config_and_a_push_consumer_refuse_each_other() {
    let rig = Rig::start().await;
    rig.config().drain().await.expect_code(0);
    let words = r#"deliver_subject (wanted "deliver", found null)"#;
    assert_refused(&pushed(rig.config()), &[words]).await;

    let other = || rig.config_with(json!({"nats": {"consumer": "pushed"}}));
    pushed(other()).drain().await.expect_code(0);
    let words = r#"deliver_subject (wanted null, found "deliver")"#;
    assert_refused(&other(), &[words]).await;
}

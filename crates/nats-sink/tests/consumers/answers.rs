use nats_sink_model::metrics::{Counter, Gauge};
use serde_json::{Value, json};

use super::gate::GatedWorker;
use super::{Tap, assert_refused, managed, strict};
use crate::support::proxy::{Mode, Proxy};
use crate::support::{CONSUMER, Config, Rig, STREAM, SUBJECTS, Server, wait_until};

fn signalling(rig: &Rig, in_progress: Value) -> Config {
    managed(rig, json!({"ack_wait_seconds": 2}))
        .merge(json!({"delivery": {"in_progress": {"enabled": true, "interval_ms": 100}}}))
        .merge(json!({"delivery": {"in_progress": in_progress}}))
}

async fn deliveries(rig: &Rig) -> u64 {
    rig.consumer().await.unwrap().delivered.consumer_sequence
}

#[tokio::test]
async fn progress_signals_keep_a_slow_write_from_being_redelivered() {
    let rig = Rig::with_payloads(["{}"]).await;
    let mut answers = Tap::on(&rig, "$JS.ACK.>").await;
    let worker = GatedWorker::start(&signalling(&rig, json!({"max_heartbeats": 1000}))).await;
    // More than an ACK wait's worth.
    answers.wait_for(40, "+WPI").await;
    let metrics = worker.metrics.clone();
    let active = || metrics.gauge(Gauge::CurrentInProgressBatchesActive);
    assert_eq!((active(), answers.count("+ACK")), (Some(1.0), 0));
    worker.open();
    rig.wait_until_settled().await;
    worker.stop().await;
    assert_eq!((active(), deliveries(&rig).await), (Some(0.0), 1));
    assert!(metrics.counter(Counter::InProgressSuccesses) >= 40);
    assert_eq!(metrics.counter(Counter::InProgressMaxHeartbeatsReached), 0);
}

#[tokio::test]
async fn progress_signals_end_after_max_heartbeats() {
    let rig = Rig::with_payloads(["{}"]).await;
    let mut answers = Tap::on(&rig, "$JS.ACK.>").await;
    let worker = GatedWorker::start(&signalling(&rig, json!({"max_heartbeats": 2}))).await;
    let spent = Counter::InProgressMaxHeartbeatsReached;
    wait_until("the limit", async || worker.metrics.counter(spent) == 1).await;
    assert_eq!(answers.wait_for(2, "+WPI").await, 2);

    let next = format!("$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{CONSUMER}");
    let client = rig.js.context.client();
    wait_until("a redelivery to another worker", async || {
        let pull = json!({"batch": 1, "expires": 200_000_000}).to_string();
        client.request(next.clone(), pull.into()).await.ok();
        deliveries(&rig).await > 1
    })
    .await;
}

#[tokio::test]
async fn progress_signals_are_checked_against_the_consumer_that_is_bound() {
    let rig = Rig::start().await;
    for (name, mut theirs, words) in [
        ("quick", json!({"ack_wait": 1_000_000_000}), "is 1000 ms"),
        (
            "paced",
            json!({"backoff": [60_000_000_000_u64], "max_deliver": 3}),
            "has a BackOff",
        ),
    ] {
        theirs["filter_subject"] = SUBJECTS.into();
        rig.js.create_consumer(STREAM, name, theirs).await;
        let config = managed(&rig, json!({"mode": "bind_only"})).merge(json!({
            "nats": {"consumer": name},
            "delivery": {"in_progress": {"enabled": true, "interval_ms": 800}},
        }));
        assert_refused(&config, &["delivery.in_progress", words]).await;
    }
}

fn confirming(config: Config, timeout_ms: u64) -> Config {
    let confirmation = json!({"enabled": true, "timeout_ms": timeout_ms});
    config.merge(json!({"delivery": {"ack_confirmation": confirmation}}))
}

#[tokio::test]
async fn each_confirmed_ack_is_counted_and_timed() {
    let rig = Rig::with_orders(5).await;
    let config = confirming(rig.config().measured(), 60_000);
    config.drain().await.expect_code(0);
    let snapshot = config.snapshot();
    let counters = &snapshot["counters"];
    assert_eq!(counters["ack_confirmation_attempts_total"], 5);
    assert_eq!(counters["ack_confirmation_successes_total"], 5);
    assert_eq!(counters["messages_acked_total"], 5);
    let timed = &snapshot["observations"]["ack_confirmation_seconds"];
    assert_eq!(timed["count"], 5.0);
}

#[tokio::test]
async fn an_ack_that_is_not_confirmed_in_time_is_counted_and_sent_again() {
    let rig = Rig::with_payloads(["{}"]).await;
    let proxy = Proxy::to(&rig.server.url()).await;
    let config = confirming(Config::new(&proxy.url()), 100)
        .merge(json!({"consumer_management": {"ack_wait_seconds": 600}}));
    let worker = GatedWorker::start(&config).await;
    proxy.set(Mode::Frozen);
    tokio::task::yield_now().await;
    worker.open();
    let count = |counter| worker.metrics.counter(counter);
    wait_until("the failure", async || count(Counter::AckErrors) == 1).await;
    assert_eq!(count(Counter::AckConfirmationTimeouts), 1);
    assert_eq!(count(Counter::MessagesAcked), 0);
    proxy.set(Mode::Passing);
    rig.wait_until_settled().await;
    assert_eq!(deliveries(&rig).await, 1);
    worker.stop().await;
}

#[tokio::test]
async fn only_a_dead_letter_is_ended_with_a_term_which_can_be_confirmed_too() {
    for is_confirmed in [false, true] {
        let rig = Rig::with_orders(2).await;
        rig.js.publish("orders.new", "not JSON").await;
        let mut answers = Tap::on(&rig, "$JS.ACK.>").await;
        let mut advisories = Tap::on(&rig, "$JS.EVENT.ADVISORY.CONSUMER.MSG_TERMINATED.>").await;
        let config = strict(confirming(rig.config(), 60_000)).merge(json!({
            "dead_letter": {"ack_term_after_publish": true},
            "delivery": {"ack_confirmation": {"enabled": is_confirmed}},
        }));
        config.drain().await.expect_code(0);
        assert_eq!(rig.dead_letters().await.len(), 1);
        assert_eq!(advisories.wait_for(1, "").await, 1);
        assert_eq!(answers.wait_for(1, "+TERM").await, 1);
        assert_eq!(answers.wait_for(2, "+ACK").await, 2);

        let snapshot = config.snapshot();
        let counters = &snapshot["counters"];
        assert_eq!(counters["messages_terminated_total"], 1);
        assert_eq!(counters["messages_acked_total"], 2);
        assert_eq!(
            snapshot["observations"]["message_term_seconds"]["count"],
            1.0
        );
        let confirmed = counters["ack_confirmation_successes_total"].as_u64();
        assert_eq!(confirmed, is_confirmed.then_some(3));
    }
}

#[tokio::test]
async fn both_forms_of_the_ack_subject_are_understood() {
    for (is_second_form, start, domain) in [
        (false, "$JS.ACK.ORDERS.", Value::Null),
        (true, "$JS.ACK.hub.", json!("hub")),
    ] {
        let server = format!(
            "jetstream {{ domain: hub }}\nfeature_flags {{ js_ack_fc_v2: {is_second_form} }}"
        );
        let Some(server) = Server::of_version("2.15", &server).await else {
            return;
        };
        let rig = Rig::on(server).await;
        // Enough for the server to ask for flow control, whose subject has two forms too.
        let large = json!("x".repeat(900_000)).to_string();
        for _ in 0..4 {
            rig.js.publish("orders.new", large.clone()).await;
        }
        let push = json!({"enabled": true, "deliver_subject": "deliver", "flow_control": true});
        for sections in [
            json!({}),
            json!({"nats": {"consumer": "pushed"}, "push_consumer": push}),
        ] {
            let config = rig
                .config_with(sections)
                .merge(json!({"nats": {"jetstream_domain": "hub"}}));
            config.drain().await.expect_code(0);
            let last = &config.stored()[3];
            assert_eq!(last["stream"], STREAM);
            assert_eq!(last["stream_sequence"], 4);
            assert_eq!(last["metadata"]["jetstream"]["domain"], domain);
            let reply = last["metadata"]["reply"].as_str().unwrap();
            assert!(reply.starts_with(start), "{reply}");
        }
    }
}

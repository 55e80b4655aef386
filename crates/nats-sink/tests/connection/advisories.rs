use async_nats::ConnectOptions;
use futures_util::StreamExt;
use nats_sink_jetstream::advisories::{AdvisoriesConfig, observe};
use nats_sink_model::config::Setting;
use nats_sink_model::metrics::Counter::{self, *};
use serde_json::{Value, json};

use super::{ORDERS, config, open, round_trip, stock, stocked};
use crate::support::{STREAM, Server, wait_until};

const PREFIX: &str = "$JS.EVENT.ADVISORY";

fn section(value: Value) -> AdvisoriesConfig {
    AdvisoriesConfig::from_json(&value.to_string()).unwrap()
}

#[tokio::test]
async fn the_servers_own_advisories_are_counted_by_kind() {
    let server = Server::start().await;
    let (connection, metrics) = open(&server.url(), json!({})).await;
    let enabled = section(json!({"enabled": true}));
    let _observer = observe(&connection, &enabled, metrics.clone()).await;
    let (idle_connection, idle_metrics) = open(&server.url(), json!({})).await;
    let _idle = observe(&idle_connection, &section(json!({})), idle_metrics.clone()).await;
    round_trip(&connection).await;

    let js = stock(&server.url(), ConnectOptions::new()).await;
    js.create_consumer(STREAM, "other", json!({"max_deliver": 1}))
        .await;
    let client = js.context.client();
    let next = format!("$JS.API.CONSUMER.MSG.NEXT.{STREAM}.other");
    let mut inbox = client.subscribe("inbox").await.unwrap();
    for answer in ["-NAK", "+TERM", "+ACK"] {
        client
            .publish_with_reply(next.clone(), "inbox", "1".into())
            .await
            .unwrap();
        let message = inbox.next().await.unwrap();
        client
            .request(message.reply.unwrap(), answer.into())
            .await
            .unwrap();
    }

    let once = [
        JetstreamAdvisoryStreamAction,
        JetstreamAdvisoryConsumerAction,
        JetstreamAdvisoryNak,
        JetstreamAdvisoryMaxDeliver,
        JetstreamAdvisoryTerminated,
    ];
    let counts = || once.map(|counter| metrics.counter(counter));
    wait_until("each advisory", async || !counts().contains(&0)).await;
    assert_eq!(counts(), [1; 5]);
    assert!(metrics.counter(JetstreamAdvisoryApiAudit) > 0);
    assert_eq!(idle_metrics.counter(JetstreamAdvisoriesReceived), 0);
}

#[tokio::test]
async fn an_advisory_counts_once_and_one_that_cannot_be_read_counts_as_such() {
    let server = Server::start().await;
    let (connection, metrics) = open(&server.url(), json!({})).await;
    let overlapping =
        ["*.QUORUM_LOST.>", "STREAM.>", "CONSUMER.>"].map(|rest| format!("{PREFIX}.{rest}"));
    let config = json!({"enabled": true, "subjects": overlapping, "max_payload_bytes": 8});
    let _observer = observe(&connection, &section(config), metrics.clone()).await;
    for (rest, payload) in [
        ("STREAM.QUORUM_LOST.S", "{}"),
        ("CONSUMER.QUORUM_LOST.S.c", "{}"),
        ("STREAM.LEADER_ELECTED.S", r#"{"a":12}"#),
        ("STREAM.LEADER_ELECTED.S", r#"{"a":123}"#),
        ("STREAM.LEADER_ELECTED.S", "[]"),
        ("STREAM.LEADER_ELECTED.S", "{"),
        ("CONSUMER.LEADER_ELECTED.S.c", "{}"),
        ("CONSUMER.PINNED.S.c", "{}"),
        ("STREAM.PINNED.S", "{}"),
    ] {
        let sent = connection
            .client()
            .publish(format!("{PREFIX}.{rest}"), payload.into());
        sent.await.unwrap();
    }
    let expected: [(Counter, u64); 7] = [
        (JetstreamAdvisoriesReceived, 6),
        (JetstreamAdvisoryParseErrors, 3),
        (JetstreamAdvisoryUnsupported, 2),
        (JetstreamAdvisoryStreamQuorumLost, 1),
        (JetstreamAdvisoryConsumerQuorumLost, 1),
        (JetstreamAdvisoryStreamLeaderElected, 1),
        (JetstreamAdvisoryConsumerLeaderElected, 1),
    ];
    round_trip(&connection).await;
    let counted = || expected.map(|(counter, _)| (counter, metrics.counter(counter)));
    let reached = async || {
        expected
            .iter()
            .all(|(counter, count)| metrics.counter(*counter) >= *count)
    };
    wait_until("every advisory", reached).await;
    assert_eq!(counted(), expected);
}

#[tokio::test]
async fn a_worker_logs_only_the_kind_of_an_advisory() {
    let (server, js) = stocked("").await;
    let advisories = json!({"enabled": true, "log_events": true});
    let config = config(&server.url(), json!({})).merge(json!({"advisories": advisories}));
    let mut worker = config.worker();
    config.wait_until_stored(ORDERS).await;
    js.create_stream("UNRELATED", &["unrelated"]).await;
    worker
        .wait_for_log("JetStream advisory observed: kind=stream_action")
        .await;
    assert_eq!(worker.terminate().await, Some(0));
    assert!(!worker.log().contains("UNRELATED"));
}

#[tokio::test]
async fn a_message_that_arrives_under_another_subject_is_filtered_out() {
    let (server, js) = stocked("").await;
    let (connection, metrics) = open(&server.url(), json!({})).await;
    let subject = format!("{PREFIX}.STREAM.QUORUM_LOST.S");
    let config = json!({"enabled": true, "subjects": [subject]});
    let _observer = observe(&connection, &section(config), metrics.clone()).await;
    let misdirected = json!({"deliver_subject": subject});
    js.create_consumer(STREAM, "misdirected", misdirected).await;
    wait_until("the orders to be filtered out", async || {
        metrics.counter(JetstreamAdvisoriesFiltered) == super::ORDERS as u64
    })
    .await;
    assert_eq!(metrics.counter(JetstreamAdvisoriesReceived), 0);
}

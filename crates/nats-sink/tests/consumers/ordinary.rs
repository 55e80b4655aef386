//! Consumers and streams as other people set them up.

use serde_json::{Value, json};

use super::{assert_refused, managed, settings};
use crate::support::{CONSUMER, Rig, STREAM, SUBJECTS, assert_says, nats_sink};

#[tokio::test]
async fn a_headers_only_consumer_is_refused_unless_the_config_asks_for_one() {
    let rig = Rig::start().await;
    rig.create_consumer(json!({"headers_only": true})).await;
    rig.js.publish("orders.new", "{}").await;
    let words = ["has headers_only on", "consumer_management.headers_only"];
    for mode in ["bind_only", "create_if_missing", "reconcile"] {
        let config = managed(&rig, json!({"mode": mode}));
        assert_refused(&config, &words).await;
        assert_says(&config.run("doctor", 1).await.log(), &words);
    }
    let (url, config) = (rig.server.url(), rig.config());
    let source = format!("{url}?durable={CONSUMER}&bind_consumer=true");
    let ingest = nats_sink(["ingest", "--source-uri", &source, "--source-table", STREAM])
        .words("--dest-uri sqlite:///db --dest-table orders --stream")
        .current_dir(config.directory());
    assert_says(&ingest.exits_with(1).await.log(), &words);
    assert_eq!(settings(&rig).await["headers_only"], true);
    let asked = managed(&rig, json!({"headers_only": true}));
    asked.drain().await.expect_code(0);
    assert_eq!(asked.stored_sequences(), [1]);
}

#[tokio::test]
async fn a_priority_group_is_read_under_each_policy() {
    for policy in ["pinned_client", "overflow", "prioritized"] {
        let Some(rig) = Rig::on_version("2.15").await else {
            return;
        };
        let group = json!({"priority_groups": ["g"], "priority_policy": policy});
        rig.create_consumer(group).await;
        let config = rig.config_with(json!({"delivery": {"batch_size": 2}}));
        // A pin that the first run kept would hold up the second for two minutes.
        for total in [5, 10] {
            rig.js.publish_numbered("orders.new", 5).await;
            config.drain().await.expect_code(0);
            assert_eq!(config.stored().len(), total);
        }
        let stored = Value::from(config.stored()).to_string();
        assert!(!stored.contains("Nats-Pin-Id"), "{stored}");
    }
}

#[tokio::test]
async fn a_worker_that_is_unpinned_takes_the_next_pin() {
    let Some(rig) = Rig::on_version("2.15").await else {
        return;
    };
    let group = json!({"priority_groups": ["g"], "priority_policy": "pinned_client"});
    rig.create_consumer(group).await;
    let config = rig.config();
    let mut worker = config.worker();
    for total in 1..=3 {
        rig.js.publish("orders.new", "{}").await;
        config.wait_until_stored(total).await;
        let unpin = format!("CONSUMER.UNPIN.{STREAM}.{CONSUMER}");
        rig.js.call(&unpin, json!({"group": "g"})).await;
    }
    assert_eq!(worker.terminate().await, Some(0));
}

#[tokio::test]
async fn a_consumer_is_read_from_its_own_start() {
    let from = |first| json!({"deliver_policy": "by_start_sequence", "opt_start_seq": first});
    let timed =
        json!({"deliver_policy": "by_start_time", "opt_start_time": "2020-01-01T00:00:00Z"});
    for (start, stored) in [(from(2), &[2, 3][..]), (from(9), &[]), (timed, &[1, 2, 3])] {
        let rig = Rig::with_orders(3).await;
        rig.create_consumer(start).await;
        let config = rig.config();
        assert_says(&config.drain().await.expect_code(0).log(), &["starts at"]);
        assert_eq!(config.stored_sequences(), stored);
        let other = managed(&rig, json!({"deliver_policy": "new"}));
        assert_refused(&other, &["deliver_policy (wanted \"new\""]).await;
    }
}

#[tokio::test]
async fn the_consumers_that_we_make_keep_within_the_streams_consumer_limits() {
    let rig = Rig::start().await;
    let limits = json!({"inactive_threshold": 60_000_000_000_u64, "max_ack_pending": 2});
    let stream = json!({"subjects": [SUBJECTS], "consumer_limits": limits});
    rig.js.update_stream(STREAM, stream).await;
    rig.js.publish_numbered("orders.new", 5).await;
    let push = json!({"enabled": true, "deliver_subject": "deliver"});
    for sections in [
        json!({"nats": {"durable": false}}),
        json!({"push_consumer": push}),
    ] {
        let config = rig.config_with(sections);
        // The second run finds what the first has made.
        for _ in 0..2 {
            config.drain().await.expect_code(0);
            assert_eq!(config.stored().len(), 5);
        }
    }
}

//! Loss at the source, which we cannot prevent and must report.

use std::fs;

use nats_sink_model::metrics::Counter;
use serde_json::json;

use super::gate::GatedWorker;
use super::{managed, settings, take_without_ack};
use crate::support::{Config, Rig, STREAM, SUBJECTS, Server, assert_says, files_under, wait_until};

async fn keeping_five(server: Server) -> Rig {
    let rig = Rig::on(server).await;
    let limits = json!({"subjects": [SUBJECTS], "max_msgs": 5});
    rig.js.update_stream(STREAM, limits).await;
    rig
}

#[tokio::test]
async fn what_the_limits_removed_between_two_runs_is_counted() {
    let current = Server::of_version("2.15", "").await;
    for server in [Some(Server::start().await), current].into_iter().flatten() {
        let rig = keeping_five(server).await;
        rig.js.publish_numbered("orders.new", 8).await;
        let config = rig.config().measured();
        let log = config.drain().await.expect_code(0).log();
        assert!(!log.contains("left the stream"), "{log}");

        rig.js.publish_numbered("orders.new", 12).await;
        let log = config.drain().await.expect_code(0).log();
        assert_says(&log, &["At least 7 message(s) left the stream"]);
        let snapshot = config.snapshot();
        let mut extra = snapshot["extra_metrics"].as_array().unwrap().iter();
        let counted = extra.find(|metric| metric["name"] == "messages_left_unread_total");
        assert_eq!(counted.unwrap()["value"], 7);
        let stored = [4, 5, 6, 7, 8, 16, 17, 18, 19, 20];
        assert_eq!(config.stored_sequences(), stored);
    }
}

#[tokio::test]
async fn what_a_dead_worker_held_on_its_last_delivery_fails_each_drain_until_the_limit_goes() {
    let current = Server::of_version("2.15", "").await;
    let servers = [
        Some((Server::start().await, 2)),
        current.map(|server| (server, 3)),
    ];
    for (server, max_deliver) in servers.into_iter().flatten() {
        let rig = Rig::on(server).await;
        let limited = json!({"max_deliver": max_deliver, "ack_wait_seconds": 2});
        let config = managed(&rig, limited);
        config.drain().await.expect_code(0);
        rig.js.publish_numbered("orders.new", 3).await;
        for _ in 0..max_deliver {
            take_without_ack(&rig.js, 3).await;
        }
        rig.js.publish_numbered("orders.new", 2).await;

        let words = ["at least 3 message(s) used their last delivery", "replay"];
        for _ in 0..2 {
            assert_says(&config.drain().await.expect_code(1).log(), &words);
            assert_eq!(config.stored_sequences(), [4, 5]);
        }
        let mut worker = config.worker();
        worker.wait_for_log(words[0]).await;
        assert_eq!(worker.terminate().await, Some(0));

        let mut unlimited = settings(&rig).await;
        unlimited["max_deliver"] = (-1).into();
        rig.create_consumer(unlimited).await;
        rig.config().drain().await.expect_code(0);
    }
}

#[tokio::test]
async fn with_a_filter_the_sequences_that_may_have_been_ours_are_named() {
    let rig = keeping_five(Server::start().await).await;
    let config = rig.config_with(json!({"nats": {"subject": "orders.a"}}));
    rig.js.publish("orders.a", "{}").await;
    config.drain().await.expect_code(0);
    rig.js.publish("orders.a", "{}").await;
    rig.js.publish_numbered("orders.b", 6).await;
    let log = config.drain().await.expect_code(0).log();
    assert_says(&log, &["Sequences 2 to 3 were removed before"]);
}

#[tokio::test]
async fn what_is_removed_while_the_sink_is_stuck_is_counted_with_a_filter_or_without() {
    let run = async |subject: &str| {
        let rig = Rig::start().await;
        rig.js.publish_numbered("orders.a", 10).await;
        let config = rig.config_with(json!({
            "nats": {"subject": subject},
            "consumer_management": {"max_ack_pending": 1, "ack_wait_seconds": 600},
        }));
        let worker = GatedWorker::start(&config).await;
        let metrics = &worker.metrics;
        rig.js.call("STREAM.PURGE.ORDERS", json!({"keep": 3})).await;
        let left_unread = || metrics.counter(Counter::MessagesLeftUnread);
        wait_until("the loss to be noticed", async || left_unread() >= 5).await;
        // The purge frees the pending limit, so the next one may have been fetched.
        assert!(left_unread() <= 6);
    };
    tokio::join!(run(SUBJECTS), run("orders.a"));
}

#[tokio::test]
async fn a_consumer_that_is_ahead_of_a_restored_stream_ends_the_run() {
    let mut rig = Rig::with_orders(2).await;
    rig.server.stop().await;
    let messages = rig.server.stream_folder(STREAM).join("msgs");
    let backup = files_under(&messages).into_iter();
    let backup: Vec<_> = backup
        .map(|path| (fs::read(&path).unwrap(), path))
        .collect();
    rig.restart_server().await;
    rig.js.publish_numbered("orders.new", 18).await;
    let config = rig.config();
    let mut worker = config.worker();
    rig.wait_until_settled().await;

    rig.server.stop().await;
    for (bytes, path) in backup {
        fs::write(path, bytes).unwrap();
    }
    rig.restart_server().await;
    rig.js.publish_numbered("orders.new", 5).await;
    assert_eq!(worker.wait_for_exit().await, Some(1));
    assert_says(&worker.log(), &["is at sequence 20, but the stream ends"]);
    let log = config.drain().await.expect_code(1).log();
    assert_says(&log, &["is at sequence 20, but the stream ends at 7"]);
}

/// Drains once with one message stored, and then again after `publish`. Returns the second log.
async fn log_after(rig: &Rig, config: &Config, first: &str, publish: impl AsyncFnOnce()) -> String {
    rig.js.publish(first, "{}").await;
    config.drain().await.expect_code(0);
    publish().await;
    config.drain().await.expect_code(0).log()
}

#[tokio::test]
async fn messages_that_their_own_ttl_removed_are_counted() {
    let Some(rig) = Rig::on_version("2.15").await else {
        return;
    };
    let settings = json!({"subjects": [SUBJECTS], "allow_msg_ttl": true});
    rig.js.update_stream(STREAM, settings).await;
    let config = rig.config();
    let log = log_after(&rig, &config, "orders.new", async || {
        for _ in 0..3 {
            let ttl = [("Nats-TTL", "1s")];
            rig.publish(&ttl, "{}").await;
        }
        rig.js.publish("orders.new", "{}").await;
        let have_expired = async || rig.js.messages(STREAM).await.len() == 2;
        wait_until("the TTL", have_expired).await;
    });
    assert_says(&log.await, &["At least 3 message(s) left the stream"]);
}

#[tokio::test]
async fn a_limit_for_each_subject_is_a_loss_except_in_a_key_value_bucket() {
    let rig = Rig::start().await;
    for (stream, prefix, is_loss) in [("KV_b", "$KV.b", false), ("READINGS", "readings", true)] {
        let (subjects, key) = (format!("{prefix}.>"), format!("{prefix}.key"));
        let settings = json!({"subjects": [subjects], "max_msgs_per_subject": 1});
        rig.js.create_stream_with(stream, settings).await;
        let config = rig.config_with(json!({"nats": {"stream": stream, "subject": subjects}}));
        let overwrite = async || rig.js.publish_numbered(&key, 50).await;
        let log = log_after(&rig, &config, &key, overwrite).await;
        assert_eq!(log.contains("At least 49 message(s)"), is_loss, "{log}");
        assert!(is_loss || !log.contains("removed"), "{log}");
    }
}

#[tokio::test]
async fn what_a_mirror_does_not_copy_is_no_loss() {
    let rig = Rig::start().await;
    let mirror = json!({"mirror": {"name": STREAM, "filter_subject": "orders.eu"}});
    rig.js.create_stream_with("EU", mirror).await;
    let config = rig.config_with(json!({"nats": {"stream": "EU", "subject": ">"}}));
    let mut worker = config.worker();
    worker.wait_for_log("draining stream").await;
    rig.js.publish_numbered("orders.us", 50).await;
    rig.js.publish("orders.eu", "{}").await;
    config.wait_until_stored(1).await;
    assert_eq!(worker.terminate().await, Some(0));
    assert!(!worker.log().contains("removed"), "{}", worker.log());
}

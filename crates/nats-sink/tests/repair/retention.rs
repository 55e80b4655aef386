//! A message is acknowledged only if the dead-letter stream keeps its letter, and every other.

use serde_json::{Value, json};

use super::{report, strict};
use crate::support::{Config, DLQ_STREAM, DLQ_SUBJECT, Rig, assert_says, user};

/// Three messages that will be rejected, and a dead-letter stream with these settings.
async fn prepare(rig: &Rig, mut settings: Value) -> Config {
    settings["subjects"] = json!([DLQ_SUBJECT]);
    rig.js.recreate_stream(DLQ_STREAM, settings).await;
    for _ in 0..3 {
        rig.js.publish("orders.new", "not JSON").await;
    }
    strict(rig.config())
}

async fn assert_all_wait(rig: &Rig, config: &Config, cause: &str) {
    let mut worker = config.worker();
    let line = worker.wait_for_log("stays unacknowledged").await;
    assert_says(&line, &[cause]);
    worker.terminate().await;
    assert_eq!(rig.consumer().await.unwrap().num_ack_pending, 3);
    assert!(rig.dead_letters().await.is_empty());
    assert_says(&config.run("doctor", 1).await.stdout, &[cause]);
}

#[tokio::test]
async fn a_stream_that_may_lose_a_letter_gets_none_and_its_setting_is_named() {
    for (settings, cause) in [
        (json!({"max_msgs": 100}), "max_msgs with discard: old"),
        (json!({"max_bytes": 100_000}), "max_bytes with discard: old"),
        (
            json!({"max_msgs_per_subject": 2, "discard": "new"}),
            "discard_new_per_subject",
        ),
        (json!({"retention": "interest"}), "interest retention"),
        (json!({"storage": "memory"}), "memory storage"),
        (json!({"no_ack": true}), "no_ack"),
    ] {
        let rig = Rig::start().await;
        let config = prepare(&rig, settings).await;
        assert_all_wait(&rig, &config, cause).await;
    }
}

#[tokio::test]
async fn an_interest_stream_needs_a_lasting_consumer_of_the_stored_subject() {
    let rig = Rig::start().await;
    let transform = json!({"src": DLQ_SUBJECT, "dest": "kept"});
    let settings = json!({"retention": "interest", "subject_transform": transform});
    let config = prepare(&rig, settings).await;
    for (name, consumer, cause) in [
        (
            "misses",
            json!({"filter_subject": DLQ_SUBJECT}),
            "no consumer of kept",
        ),
        (
            "passes",
            json!({"inactive_threshold": 600_000_000_000_u64}),
            "inactive_threshold",
        ),
    ] {
        rig.js.create_consumer(DLQ_STREAM, name, consumer).await;
        assert_all_wait(&rig, &config, cause).await;
        rig.delete_consumer().await;
    }
    let lasting = json!({"filter_subject": "kept"});
    rig.js.create_consumer(DLQ_STREAM, "lasts", lasting).await;
    config.drain().await.expect_code(0);
    assert_eq!(rig.dead_letters().await.len(), 3);
}

#[tokio::test]
async fn a_stream_that_keeps_its_letters_or_may_evict_them_is_used() {
    let per_subject =
        json!({"max_msgs_per_subject": 3, "discard": "new", "discard_new_per_subject": true});
    for (settings, allow_eviction, kept) in [
        (json!({"max_age": 600_000_000_000_u64}), false, 3),
        (
            json!({"retention": "workqueue", "allow_rollup_hdrs": true}),
            false,
            3,
        ),
        (json!({"max_bytes": 100_000, "discard": "new"}), false, 3),
        (per_subject, false, 3),
        (json!({"max_msgs": 2}), true, 2),
    ] {
        let rig = Rig::start().await;
        let section = json!({"dead_letter": {"allow_eviction": allow_eviction}});
        let config = prepare(&rig, settings).await.merge(section);
        config.drain().await.expect_code(0);
        assert_eq!(rig.dead_letters().await.len(), kept);
    }
}

#[tokio::test]
async fn a_limit_that_is_set_during_the_run_costs_no_letter() {
    let rig = Rig::start().await;
    let config = prepare(&rig, json!({})).await;
    let mut worker = config.worker();
    rig.wait_until_settled().await;
    let limited = json!({"subjects": [DLQ_SUBJECT], "max_msgs": 3});
    rig.js.update_stream(DLQ_STREAM, limited).await;
    rig.js.publish("orders.new", "not JSON").await;
    let line = worker.wait_for_log("sequence 4 stays unacknowledged").await;
    assert_says(&line, &["max_msgs"]);
    assert_eq!(rig.dead_letters().await[0].sequence, 1);
}

#[tokio::test]
async fn a_subject_that_moves_to_a_stream_that_evicts_costs_no_letter() {
    let rig = Rig::start().await;
    let config = prepare(&rig, json!({})).await;
    let mut worker = config.worker();
    rig.wait_until_settled().await;
    let moved = json!({"subjects": ["elsewhere"]});
    rig.js.update_stream(DLQ_STREAM, moved).await;
    let full = json!({"subjects": [DLQ_SUBJECT], "max_msgs": 1});
    rig.js.create_stream_with("NEXT", full).await;
    rig.js.publish(DLQ_SUBJECT, "an older letter").await;
    rig.js.publish("orders.new", "not JSON").await;
    let line = worker.wait_for_log("sequence 4 stays unacknowledged").await;
    assert_says(&line, &["NEXT", "max_msgs"]);
    assert_eq!(rig.js.messages("NEXT").await[0].sequence, 1);
}

#[tokio::test]
async fn an_old_server_evicts_nothing_for_a_letter_that_only_just_fits() {
    let Some(rig) = Rig::on_version("2.9").await else {
        return;
    };
    prepare(&rig, json!({})).await.drain().await.expect_code(0);
    let info = rig.js.call("STREAM.INFO.DEAD", json!({})).await;
    let max_bytes = info["state"]["bytes"].as_u64().unwrap() / 3 * 4 - 15;
    let limited = json!({
        "subjects": [DLQ_SUBJECT], "max_bytes": max_bytes, "discard": "new",
    });
    rig.js.update_stream(DLQ_STREAM, limited).await;
    rig.js.publish("orders.new", "not JSON").await;
    let config = strict(rig.config());
    assert_says(&config.drain().await.expect_code(1).log(), &["max_bytes"]);
    assert_says(&config.run("doctor", 1).await.stdout, &["max_bytes"]);
    assert_eq!(rig.dead_letters().await[0].sequence, 1);
}

#[tokio::test]
async fn a_letter_that_was_removed_is_written_again_and_no_other() {
    let rig = Rig::start().await;
    let config = prepare(&rig, json!({})).await;
    config.drain().await.expect_code(0);
    // The second is a gap, the fourth is the last, and the first moves the stream's start.
    for (removed, left) in [(2, [1, 3, 4]), (4, [1, 3, 5]), (1, [3, 5, 6])] {
        rig.js
            .call("STREAM.MSG.DELETE.DEAD", json!({"seq": removed}))
            .await;
        rig.delete_consumer().await;
        config.drain().await.expect_code(0);
        let letters = rig.dead_letters().await;
        assert_eq!(Vec::from_iter(letters.iter().map(|it| it.sequence)), left);
    }
    let lenient = config.merge(json!({"sink": {"payload_mode": null}}));
    lenient.run("dlq redrive --execute", 0).await;
    assert_eq!(lenient.stored_sequences(), [1, 2, 3]);
}

#[tokio::test]
async fn a_user_who_may_not_read_the_streams_settings_must_allow_eviction() {
    let publish = [
        "$JS.API.CONSUMER.>",
        "$JS.API.STREAM.NAMES",
        "$JS.ACK.>",
        DLQ_SUBJECT,
    ];
    let rig = Rig::with_users([user("sink", &publish, &["_INBOX.>"])]).await;
    let login = json!({"nats": {"user": "sink", "password": "dummy"}});
    let config = prepare(&rig, json!({})).await.merge(login);
    assert_all_wait(&rig, &config, "$JS.API.STREAM.INFO.DEAD").await;
    rig.delete_consumer().await;
    let config = config.merge(json!({"dead_letter": {"allow_eviction": true}}));
    config.drain().await.expect_code(0);
    assert_eq!(rig.dead_letters().await.len(), 3);
}

#[tokio::test]
async fn letters_are_found_under_a_subject_transform() {
    let rig = Rig::start().await;
    let config = prepare(&rig, json!({})).await;
    config.drain().await.expect_code(0);
    let transform = json!({"src": ">", "dest": "kept.>"});
    let settings = json!({"subjects": [DLQ_SUBJECT], "subject_transform": transform});
    rig.js.update_stream(DLQ_STREAM, settings).await;
    rig.js.publish("orders.new", "not JSON").await;
    config.drain().await.expect_code(0);
    let said = config.run("dlq list", 0).await.stdout;
    assert_says(&said, &["4 dead letter"]);
    assert_eq!(report(&config, "status", 0).await["dead_letters"], 4);
    config.run("dlq show --sequence 4", 0).await;
    let lenient = config.merge(json!({"sink": {"payload_mode": null}}));
    lenient.run("dlq redrive --execute", 0).await;
    assert_eq!(lenient.stored_sequences(), [1, 2, 3, 4]);
}

use serde_json::{Value, json};

use super::{CONSUMER_INFO, PULL, as_user, assert_found, report, take, with_users};
use crate::support::{Config, DLQ_SUBJECT, Rig};

const ACK: &str = "$JS.ACK.ORDERS.test-sink.>";
const CREATE: &str = "$JS.API.CONSUMER.DURABLE.CREATE.ORDERS.test-sink";
const USER_INFO: &str = "$SYS.REQ.USER.INFO";

async fn doctor(config: &Config, changes: Value, code: i32) -> Value {
    report(config.changed(changes).command("doctor"), code).await
}

#[tokio::test]
async fn a_sound_setup_passes_and_nothing_is_made_or_moved() {
    let rig = Rig::with_orders(3).await;
    let config = rig.config().with_dead_letters();
    let text = config.run("doctor", 0).await.stdout;
    assert!(text.contains("`run` will create consumer"), "{text}");
    assert!(text.contains("`run` will create the directory"), "{text}");
    assert!(
        text.ends_with("Errors 0, warnings 0, skipped 0.\n"),
        "{text}"
    );
    assert!(rig.consumer().await.is_none() && !config.output().exists());

    config.drain().await.expect_code(0);
    rig.js.publish_numbered("orders.new", 2).await;
    take(&rig, "").await;
    let before = rig.consumer().await.unwrap();
    let changed = || config.output().metadata().unwrap().modified().unwrap();
    let changed_before = changed();
    let reconcile = json!({"consumer_management": {"mode": "reconcile", "max_deliver": 7}});
    let found = doctor(&config, reconcile, 0).await;
    assert_found(&found, "ok", "consumer", "`run` will update");
    assert_found(&found, "ok", "sink", "file: ready");
    let after = rig.consumer().await.unwrap();
    assert_eq!((after.num_pending, after.num_ack_pending), (1, 1));
    assert_eq!(after.config, before.config);
    assert_eq!(after.delivered, before.delivered);
    assert_eq!(changed(), changed_before);
    assert_eq!(rig.dead_letters().await.len(), 0);
}

#[tokio::test]
async fn what_stops_a_worker_is_an_error_with_a_fix() {
    let rig = Rig::start().await;
    let theirs = json!({"ack_wait": 4_000_000_000_u64});
    rig.create_consumer(theirs).await;
    let bind = json!({"mode": "bind_only"});
    let cases = [
        (
            json!({"nats": {"stream": "orders"}}),
            "stream",
            "whose case matters",
        ),
        (
            json!({"nats": {"subject": "order.>"}}),
            "subjects",
            "its subjects are orders.>",
        ),
        (
            json!({"nats": {"jetstream_domain": "x"}}),
            "consumer",
            "nats.jetstream_domain",
        ),
        (
            json!({"nats": {"consumer": "x"}, "consumer_management": bind}),
            "consumer",
            "does not exist",
        ),
        (
            json!({"consumer_management": {"max_deliver": 3}}),
            "consumer",
            "mode to reconcile",
        ),
        (
            json!({"consumer_management": {"filter_subjects": ["x"]}}),
            "config",
            "within nats.subject",
        ),
        (
            json!({"delivery": {"in_progress": {"enabled": true}}, "consumer_management": bind}),
            "ack_wait",
            "80%",
        ),
        (
            json!({"encryption": {"enabled": true, "key_b64_env": "NO_KEY"}}),
            "keys",
            "encryption",
        ),
        (
            json!({"nats": {"token_env": "NO_TOKEN"}}),
            "connection",
            "token_env",
        ),
    ];
    for (changes, check, words) in cases {
        let found = doctor(&rig.config(), changes.clone(), 1).await;
        assert_found(&found, "error", check, words);
        assert_ne!(rig.config_with(changes).drain().await.code, Some(0));
    }
}

#[tokio::test]
async fn a_server_that_is_down_is_not_waited_for_and_hides_no_other_check() {
    let mut rig = Rig::start().await;
    rig.server.stop().await;
    let config = rig.config_with(json!({"nats": {"max_reconnect_attempts": -1}}));
    let found = doctor(&config, json!({"sink": {"create_directory": false}}), 1).await;
    assert_found(&found, "error", "connection", "cannot connect");
    assert_found(&found, "error", "sink", "set create_directory");
    let text = config.run("doctor", 1).await.stdout;
    assert!(text.contains("Fix: Check that the server runs"), "{text}");
}

#[tokio::test]
async fn limits_that_leave_no_room_for_a_batch_are_warned_of() {
    let rig = Rig::start().await;
    let config = rig.config();
    let tight = json!({"consumer_management": {"ack_wait_seconds": 1.5, "max_ack_pending": 10}});
    let found = doctor(&config, tight, 0).await;
    assert_found(
        &found,
        "warning",
        "ack_wait",
        "lower delivery.batch_timeout_ms",
    );
    assert_found(&found, "warning", "ack_wait", "max_ack_pending to 200");
    assert_found(&found, "warning", "dead_letters", "dead_letter.enabled");

    let url = format!("file://{}", config.output().display());
    let archive =
        json!({"sink": {"type": "archive", "directory": null, "url": url, "max_age_seconds": 60}});
    let found = doctor(&config, archive.clone(), 0).await;
    assert_found(&found, "ok", "ack_wait", "90s");
    rig.create_consumer(json!({})).await;
    let found = doctor(&config, archive, 0).await;
    assert_found(&found, "warning", "ack_wait", "up to 60s");
}

#[tokio::test]
async fn a_dead_letter_stream_that_would_lose_or_refuse_letters_is_found() {
    let rig = Rig::start().await;
    let streams = [
        (
            "FULL",
            json!({"max_msgs": 1, "discard": "new"}),
            "error",
            "is full",
        ),
        (
            "DROPS",
            json!({"max_msgs": 1}),
            "error",
            "max_msgs with discard: old",
        ),
        (
            "SMALL",
            json!({"max_msg_size": 4000}),
            "warning",
            "about 3000 bytes",
        ),
        (
            "VOID",
            json!({"retention": "interest"}),
            "error",
            "no consumer of VOID",
        ),
    ];
    let letters = |subject| json!({"dead_letter": {"enabled": true, "subject": subject}});
    for (name, mut settings, severity, words) in streams {
        settings["subjects"] = json!([name]);
        rig.js.create_stream_with(name, settings).await;
        rig.js.publish(name, "{}").await;
        let found = doctor(&rig.config(), letters(name), (severity == "error").into()).await;
        assert_found(&found, severity, "dead_letters", words);
    }
    let found = doctor(&rig.config(), letters("nowhere"), 1).await;
    assert_found(&found, "error", "dead_letters", "No stream holds");
    let found = doctor(&rig.config(), letters("orders.dead"), 0).await;
    assert_found(&found, "warning", "dead_letters", "own filter");
}

#[tokio::test]
async fn each_missing_permission_is_named() {
    let all = [PULL, CONSUMER_INFO, ACK, CREATE, DLQ_SUBJECT, USER_INFO];
    let without = all.map(|missing| Vec::from_iter(all.into_iter().filter(|it| *it != missing)));
    let mut users = vec![("all", &all[..])];
    users.extend(all.into_iter().zip(without.iter().map(Vec::as_slice)));
    let users = Vec::from_iter(
        users
            .iter()
            .map(|(name, may)| (name.trim_start_matches('$'), *may)),
    );
    let rig = with_users(&users).await;
    let lacking = |subject: &str| as_user(&rig, subject.trim_start_matches('$'));

    let found = doctor(&as_user(&rig, "all"), json!({}), 0).await;
    assert_found(
        &found,
        "ok",
        "permissions",
        "may publish to \"dead.orders\"",
    );
    assert_found(&found, "skipped", "stream", "$JS.API.STREAM.INFO.ORDERS");
    assert_found(&found, "skipped", "dead_letters", "$JS.API.STREAM.NAMES");
    for subject in [PULL, CONSUMER_INFO, ACK, CREATE, DLQ_SUBJECT] {
        let found = doctor(&lacking(subject), json!({}), 1).await;
        let check = if subject == CONSUMER_INFO {
            "consumer"
        } else {
            "permissions"
        };
        assert_found(&found, "error", check, &format!("publish to \"{subject}\""));
        assert_eq!(found["errors"], 1, "{found:#}");
    }
    let found = doctor(&lacking(USER_INFO), json!({}), 0).await;
    assert_found(&found, "skipped", "permissions", USER_INFO);
    let push = json!({"push_consumer": {"enabled": true, "deliver_subject": "deliver"}});
    let found = doctor(&as_user(&rig, "all"), push, 1).await;
    assert_found(&found, "error", "permissions", "subscribe to \"deliver\"");
    assert!(rig.consumer().await.is_none());
    assert_eq!(rig.dead_letters().await.len(), 0);
}

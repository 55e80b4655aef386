//! A message's text stays text: it names no path, header or label, and starts no log line. Each
//! database has `no_part_of_a_message_becomes_sql`.

use std::fs;

use nats_sink_net::recorder::{Recorder, Reply};
use serde_json::{Value, json};

use crate::endpoint::Served;
use crate::support::{CONSUMER, Config, KEY, RawMessage, Rig, files_under, http_sink, publish_raw};

/// Each has the word `forged` where it would show if its text were obeyed.
const MESSAGES: [RawMessage; 5] = [
    (
        b"orders./forged/x",
        b"NATS/1.0\r\nNats-Msg-Id: ../../forged\r\n\r\n",
    ),
    (
        b"orders.a\"}\\forged{b=\"",
        b"NATS/1.0\r\nNats-Msg-Id: ..\r\nForged: 1\r\n\r\n",
    ),
    (
        b"orders.\x1b[2K\xe2\x80\xa8forged",
        b"NATS/1.0\r\nNats-Msg-Id: a\nforged: 1\r\n\r\n",
    ),
    (
        b"orders.\x0bforged",
        b"NATS/1.0\r\nNats-Msg-Id: b\rforged: 1\r\nNats-Sinks-Priority: c\nforged\r\n\r\n",
    ),
    (
        b"orders.\xc2\x85forged",
        b"NATS/1.0\r\nNats-Msg-Id: ..\\\x00\x1b\xe2\x80\xa8forged\r\n\r\n",
    ),
];

/// The file sink stores only the last, which comes after [`MESSAGES`].
async fn rig_with_messages() -> (Rig, Config) {
    let rig = Rig::start().await;
    publish_raw(&rig, &MESSAGES, "a\nforged").await;
    let last: RawMessage = (MESSAGES[2].0, b"NATS/1.0\r\nNats-Msg-Id: /forged\r\n\r\n");
    publish_raw(&rig, &[last], r#"{"a\n\u2028forged":"../forged"}"#).await;
    let config = config_for(&rig, CONSUMER).strict().measured();
    let config = config.merge(json!({"logging": {"level": "DEBUG"}}));
    (rig, config)
}

/// With a single delivery, odd headers are read at once and not after an ACK wait.
fn config_for(rig: &Rig, consumer: &str) -> Config {
    let once = json!({"nats": {"consumer": consumer}, "consumer_management": {"max_deliver": 1}});
    rig.config_with(once)
}

fn with_sink(rig: &Rig, consumer: &str, sink: Value) -> Config {
    config_for(rig, consumer).with_sink(sink)
}

#[tokio::test]
async fn it_never_leads_out_of_a_directory() {
    const ROOT: &str = "a/b/out";
    let (rig, _) = rig_with_messages().await;
    let key = json!({"enabled": true, "key_id": "k", "key_b64": KEY});
    let file = |strategy| json!({"type": "file", "directory": ROOT, "filename_strategy": strategy});
    let sinks = [
        file("message_id"),
        file("payload_sha256"),
        json!({"type": "review_package", "enabled": true, "directory": ROOT}),
        json!({"type": "spool", "directory": ROOT, "encryption": key}),
        json!({"type": "archive"}),
    ];
    for (number, sink) in sinks.into_iter().enumerate() {
        let mut config = with_sink(&rig, &format!("c{number}"), sink);
        let root = config.directory().join(ROOT);
        if config.json["sink"]["type"] == "archive" {
            config.json["sink"]["url"] = format!("file://{}", root.display()).into();
        }
        config.drain().await.expect_code(0);
        let stored = files_under(&root);
        // Beside them there is only the config.
        assert_eq!(files_under(config.directory()).len(), stored.len() + 1);
        assert!(!stored.is_empty());
        for path in stored {
            let mut steps = path.strip_prefix(&root).unwrap().iter();
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-=".contains(c);
            let is_safe = |step: &str| step != "forged" && step.chars().all(is_plain);
            assert!(steps.all(|it| is_safe(it.to_str().unwrap())), "{path:?}");
        }
    }
}

#[tokio::test]
async fn it_never_becomes_a_header() {
    let (rig, config) = rig_with_messages().await;
    config.drain().await.expect_code(0);
    let letters = rig.dead_letters().await;
    assert_eq!(letters.len(), MESSAGES.len());
    for (name, _) in letters.iter().flat_map(|letter| letter.headers.iter()) {
        assert!(name.to_string().starts_with("Nats-"), "{name}");
    }

    let server = Recorder::scripted([Reply::status(200)]);
    let mut sink = http_sink(&server.url("/in"));
    sink["idempotency"] = json!({"strategy": "message_id"});
    with_sink(&rig, "http", sink).drain().await.expect_code(0);
    let requests = server.take();
    assert_eq!(requests.len(), MESSAGES.len() + 1);
    for request in requests {
        assert_eq!((&*request.target, request.header("forged")), ("/in", None));
        assert!(request.headers.contains_key("idempotency-key"));
    }
}

/// Every exporter takes its names and labels from the snapshot.
#[tokio::test]
async fn it_never_becomes_a_metric_label() {
    let (rig, config) = rig_with_messages().await;
    let mut served = Served::start(&config).await;
    rig.wait_until_settled().await;
    let page = served.get("/metrics").await.1;
    assert_eq!(served.worker.terminate().await, Some(0));
    let snapshot = fs::read_to_string(config.directory().join("metrics.json")).unwrap();
    for text in [page, snapshot] {
        assert!(text.contains("messages_fetched_total"), "{text}");
        assert!(!text.to_lowercase().contains("forged"), "{text}");
    }
}

#[tokio::test]
async fn it_never_starts_a_line_of_the_log_or_of_a_report() {
    let (_rig, config) = rig_with_messages().await;
    let mut text = config.drain().await.expect_code(0).log();
    for (command, flags) in [
        ("dlq list", ""),
        ("dlq show", "--include-payload"),
        ("inspect-ordered", "--max-messages 6"),
        ("trace", "--sequence 3"),
        ("trace", "--sequence 6"),
        ("infer-fields", ""),
    ] {
        let command = config.command(command).words(flags);
        text += &command.exits_with(0).await.log();
    }
    assert!(text.contains("forged"), "{text}");
    for line in text.split('\n') {
        let breaks = |c: char| c.is_control() || c == '\u{2028}';
        assert!(
            !line.starts_with("forged") && !line.contains(breaks),
            "{line:?}"
        );
    }
}

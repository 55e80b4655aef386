//! What `inspect-ordered` adds to that of nats-sinks. The conformance suite compares the rest.

use serde_json::json;

use super::{consumer_count, report, retaining};
use crate::support::{Config, Rig, STREAM, assert_says, json_lines};

async fn sequences(config: &Config, flags: &str) -> Vec<u64> {
    let words = format!("inspect-ordered --json --timeout-seconds 0.01 {flags}");
    let records = json_lines(&config.run(&words, 0).await.stdout);
    let sequences = records.iter().map(|it| it["stream_sequence"].as_u64());
    sequences.map(Option::unwrap).collect()
}

#[tokio::test]
async fn inspection_makes_no_consumer_and_deletes_nothing_under_any_retention() {
    for retention in ["workqueue", "interest"] {
        let rig = retaining(retention).await;
        rig.js.publish_numbered("orders.new", 3).await;
        assert_eq!(sequences(&rig.config(), "").await, [1, 2, 3]);
        assert_eq!(rig.js.messages(STREAM).await.len(), 3);
        assert_eq!(consumer_count(&rig).await, 1);
    }
}

#[tokio::test]
async fn it_starts_at_a_sequence_or_at_a_time_that_it_has_printed() {
    let rig = Rig::with_payloads(["{}"; 5]).await;
    let config = rig.config();
    assert_eq!(sequences(&config, "--start-sequence 4").await, [4, 5]);
    let words = "inspect-ordered --start-sequence 3 --max-messages 1";
    let third = report(&config, words, 0).await;
    let since = format!("--start-time {}", third["timestamp"].as_str().unwrap());
    assert_eq!(sequences(&config, &since).await, [3, 4, 5]);
    assert_eq!(sequences(&config, "--start-time 2200-01-01").await, [0; 0]);
}

#[tokio::test]
async fn follow_prints_messages_as_they_come_until_it_is_stopped() {
    let rig = Rig::with_orders(11).await;
    let config = rig.config();
    let mut follower = config.command("inspect-ordered --follow").spawn();
    follower.wait_for_log("stream_sequence=11 ").await;
    rig.js.publish("orders.late", "{}").await;
    follower.wait_for_log("subject='orders.late'").await;
    assert_eq!(follower.terminate().await, Some(0));
    assert!(follower.stdout().contains("messages_seen=12\n"));
}

#[tokio::test]
async fn unlike_in_nats_sinks_api_keys_are_hidden_and_control_characters_escaped() {
    let rig = Rig::start().await;
    let headers = [
        ("X-Api-Key", "sesame"),
        ("Partition-Key", "7"),
        ("Nats-Sinks-Priority", "a\u{1b}[2J"),
    ];
    rig.publish(&headers, "{}").await;
    let (config, words) = (rig.config(), "inspect-ordered --max-messages 1");
    let shown = report(&config, words, 0).await["headers"].take();
    assert_eq!(
        json!([shown["X-Api-Key"], shown["Partition-Key"]]),
        json!(["<redacted>", "7"])
    );
    let printed = config.run(words, 0).await.stdout;
    assert_says(&printed, &[r"priority=a\x1b[2J "]);
}

//! A stream that removes messages during a load, or between two.

use futures_util::StreamExt;
use nats_sink::{ErrorKind, Ingest, Strategy};
use serde_json::json;

use super::Lab;
use super::finite::{NUMBERS, held_up};
use crate::support::{assert_says, wait_until};

#[tokio::test]
async fn a_load_that_retention_overtakes_fails_although_publishers_keep_the_stream_full() {
    for flags in ["replace", "merge"] {
        let lab = Lab::with_stream(json!({"max_msgs": 5000})).await;
        lab.js.publish("events.a", r#"{"id":-1}"#).await;
        lab.load("", "").await;
        lab.js.publish_numbered("events.a", 5000).await;
        // The consumer may have this many in hand, so the rest must wait in the stream.
        let stream = lab.js.context.get_stream("EVENTS").await.unwrap();
        let mut settings = stream.cached_info().config.clone();
        let limits = json!({"max_ack_pending": 100, "inactive_threshold": 0});
        settings.consumer_limits = serde_json::from_value(limits).unwrap();
        lab.js.context.update_stream(settings).await.unwrap();

        let (mut run, analyst) = held_up(&lab, &format!("--incremental-strategy {flags}")).await;
        wait_until("the first deliveries", async || {
            let info = stream.consumers().next().await.unwrap().unwrap();
            info.delivered.consumer_sequence > 1
        })
        .await;
        lab.js.publish_numbered("events.a", 4900).await;
        drop(analyst);

        assert_eq!(run.wait_for_exit().await, Some(1), "{flags}");
        assert_says(&run.stderr(), &["were removed from stream"]);
        if flags == "replace" {
            assert_eq!(lab.sql(NUMBERS).await, json!([[[-1]]]));
        }
    }
}

#[tokio::test]
async fn rows_whose_messages_are_gone_are_deleted_only_by_a_replace_that_was_asked_for() {
    for removal in ["limit", "middle", "new life", "other table"] {
        let lab = Lab::with_stream(json!({"max_msgs": 3})).await;
        lab.js.publish_numbered("events.a", 3).await;
        lab.load("", "").await;
        let stream = lab.js.context.get_stream("EVENTS").await.unwrap();
        match removal {
            "limit" => lab.js.publish_numbered("events.a", 1).await,
            "middle" => drop(stream.delete_message(2).await.unwrap()),
            "new life" => {
                lab.recreate_stream().await;
                lab.js.publish_numbered("events.a", 4).await;
            }
            _ => drop(lab.sql("ALTER TABLE dest.events DROP nats").await),
        }

        let refused = lab.ingest("", "").exits_with(2).await;
        assert_says(&refused.stderr, &["--incremental-strategy merge"]);
        assert_eq!(lab.sql(NUMBERS).await, json!([[[1, 2, 3]]]), "{removal}");
        lab.load("", "--full-refresh").await;
    }
}

#[tokio::test]
async fn a_program_too_must_ask_for_a_replace_that_deletes() {
    let lab = Lab::with_stream(json!({"max_msgs": 1})).await;
    let file = format!("sqlite:///{}", lab.folder.path().join("a.db").display());
    let ingest = Ingest::new(&lab.server.url(), &file).unwrap();
    let ingest = ingest.source_table("EVENTS");
    lab.js.publish("events.a", "1").await;
    ingest.run(std::future::pending()).await.unwrap();
    lab.js.publish("events.a", "2").await;

    let refusal = ingest.run(std::future::pending()).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Config, "{refusal}");
    let asked = ingest.strategy(Strategy::Replace);
    assert_eq!(asked.run(std::future::pending()).await.unwrap().messages, 1);
}

#[tokio::test]
async fn a_load_ends_however_many_later_messages_it_has_been_sent() {
    let lab = Lab::with_events(2).await;
    lab.load("", "--dest-table first").await;
    let end = lab.sql("SELECT max(nats->>'timestamp') FROM first").await;
    lab.js.publish_numbered("events.a", 5000).await;

    let flags = format!("--interval-end {}", end[0][0].as_str().unwrap());
    assert_says(&lab.load("", &flags).await, &["Loaded 2 messages"]);
}

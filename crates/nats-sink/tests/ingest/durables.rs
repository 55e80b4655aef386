//! A durable feeds one table.

use serde_json::json;

use super::Lab;
use crate::support::{assert_says, wait_until};

const QUICK: &str = "--stream --flush-interval 50ms";
const DURABLE: &str = "ingestr_EVENTS";

impl Lab {
    async fn expect_refusal(&self, flags: &str) {
        let run = self.ingest("", &format!("{QUICK} {flags}")).finish().await;
        assert_says(&run.stderr, &["feeds another table", "?durable="]);
        assert_ne!(run.code, Some(0));
    }

    /// Publishes a message, and streams until the durable has acknowledged this sequence.
    async fn stream_one(&self, flags: &str, sequence: u64) {
        self.js.publish("events.a", "{}").await;
        let mut run = self.ingest("", &format!("{QUICK} {flags}")).spawn();
        self.wait_until_acknowledged(DURABLE, sequence).await;
        assert_eq!(run.terminate().await, Some(0));
        wait_until("its pull to end", async || {
            let info = self.js.consumer_info("EVENTS", DURABLE).await;
            info.unwrap().num_waiting == 0
        })
        .await;
    }

    async fn describe_durable(&self, description: &str) {
        let stream = self.js.context.get_stream("EVENTS").await.unwrap();
        let mut settings = stream.consumer_info(DURABLE).await.unwrap().config;
        settings.description = Some(description.into());
        stream.update_consumer(settings).await.unwrap();
    }
}

#[tokio::test]
async fn a_second_table_is_refused_the_durable_of_the_first_whether_or_not_that_runs() {
    let lab = Lab::start().await;
    let mut first = lab.ingest("", QUICK).spawn();
    first.wait_for_log("loading stream").await;
    lab.expect_refusal("--dest-uri sqlite:///other.db").await;
    assert_eq!(first.terminate().await, Some(0));
    lab.expect_refusal("--dest-table other").await;
    lab.stream_one("", 1).await;
    lab.expect_refusal("--dest-uri duckdb:///other.duckdb")
        .await;

    let flags = format!("{QUICK} --dest-uri sqlite:///other.db");
    let _second = lab.ingest("durable=own", &flags).spawn();
    lab.wait_until_acknowledged("own", 1).await;
}

#[tokio::test]
async fn a_durable_follows_a_file_that_is_moved_and_then_refuses_the_stale_copy() {
    let lab = Lab::start().await;
    lab.stream_one("", 1).await;
    std::fs::copy(lab.file(), lab.file().with_file_name("moved.duckdb")).unwrap();
    lab.stream_one("--dest-uri duckdb:///moved.duckdb", 2).await;
    lab.expect_refusal("").await;
}

#[tokio::test]
async fn a_durable_without_a_label_goes_on_into_the_table_that_has_rows() {
    let lab = Lab::start().await;
    lab.stream_one("", 1).await;
    lab.describe_durable("Kept by the data team.").await;
    lab.expect_refusal("--dest-table other").await;
    lab.stream_one("", 2).await;

    let info = lab.js.consumer_info("EVENTS", DURABLE).await.unwrap();
    assert_says(&info.config.description.unwrap(), &["data team. nats-sink"]);
}

#[tokio::test]
async fn a_run_whose_durable_is_taken_stops_and_acknowledges_no_more() {
    let lab = Lab::start().await;
    let mut run = lab.ingest("", QUICK).spawn();
    run.wait_for_log("loading stream").await;
    lab.describe_durable("nats-sink loads into another/place")
        .await;
    lab.js.publish("events.a", "{}").await;

    assert_eq!(run.wait_for_exit().await, Some(1));
    let info = lab.js.consumer_info("EVENTS", DURABLE).await.unwrap();
    assert_eq!(info.ack_floor.stream_sequence, 0);
    let rows = lab.sql("SELECT count(*) FROM dest.events").await;
    assert_eq!(rows, json!([[0]]));
}

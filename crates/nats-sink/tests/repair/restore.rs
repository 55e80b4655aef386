//! `restore`: a stream is lost, and made again from its archive.

use std::time::Duration;

use async_nats::jetstream::message::StreamMessage;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};

use crate::archive::{in_folder, read};
use crate::support::{
    Command, Config, Rig, STREAM, SUBJECTS, Server, assert_says, nats_sink, publish_raw, wait_until,
};

const PREFIX: &str = "Nats-Sinks-Restored-";

/// A sequence, a subject, header lines and a body.
type Message = (u64, String, Vec<(String, String)>, Vec<u8>);

/// A stream, its archive, and a table whose key is the sequence.
struct Site {
    rig: Rig,
    archive: Config,
    table: Config,
}

impl Site {
    fn on(rig: Rig) -> Self {
        let archive = in_folder(&rig, json!({"max_age_seconds": 1})).as_consumer("archive");
        let sink = json!({"type": "sqlite", "path": "t.db", "table": "t", "auto_create": true});
        let table = rig.config().with_dead_letters().with_sink(sink);
        Self {
            rig,
            archive,
            table,
        }
    }

    /// With `count` messages, which both sinks have.
    async fn stored(count: u64) -> Self {
        let site = Self::on(Rig::with_orders(count).await);
        site.drain().await;
        site
    }

    /// Gives the summaries of the archive's worker and the table's.
    async fn drain(&self) -> [String; 2] {
        let (archive, table) = tokio::join!(self.archive.drain(), self.table.drain());
        [archive, table].map(|run| run.expect_code(0).log())
    }

    async fn assert_drains(&self, stored: u64, duplicates: u64) {
        let summary = format!("Stored {stored}, duplicates {duplicates}, dead-lettered 0");
        for log in self.drain().await {
            assert_says(&log, &[&summary]);
        }
    }

    async fn lose_stream(&self) {
        self.rig.js.context.delete_stream(STREAM).await.unwrap();
    }

    fn restore(&self, words: &str) -> Command {
        let archive = self.archive.json["sink"]["url"].as_str().unwrap();
        let server = self.rig.server.url();
        nats_sink(["restore", archive, "--url", &server, "--stream", STREAM]).words(words)
    }

    async fn restored(&self, words: &str) -> String {
        let command = self.restore(words).arg("--execute");
        command.exits_with(0).await.log()
    }

    async fn refused(&self, words: &str, cause: &str) {
        let command = self.restore(words).arg("--execute");
        assert_says(&command.exits_with(2).await.log(), &[cause]);
    }

    async fn call(&self, endpoint: &str, request: Value) -> Value {
        let endpoint = format!("STREAM.{endpoint}.{STREAM}");
        self.rig.js.call(&endpoint, request).await
    }

    /// Without what a restore or the server notes there.
    async fn settings(&self) -> Value {
        let mut settings = self.call("INFO", json!({})).await["config"].take();
        let metadata = settings["metadata"].as_object_mut().unwrap();
        metadata.retain(|key, _| key != "nats-sinks.restore" && !key.starts_with("_nats."));
        settings
    }

    async fn last_sequence(&self) -> u64 {
        let stream = self.rig.js.context.get_stream(STREAM).await;
        stream.map_or(0, |it| it.cached_info().state.last_sequence)
    }

    async fn messages(&self) -> Vec<Message> {
        let messages = self.rig.js.messages(STREAM).await;
        messages.into_iter().map(plain).collect()
    }

    /// The sequences of the archive's rows, which the table must have too.
    async fn sequences(&self) -> Vec<u64> {
        let rows = read(&self.archive.json["sink"]).await;
        let sequences = rows.iter().map(|it| it.columns.get("stream_sequence"));
        let mut archived: Vec<u64> = sequences
            .map(|it| it.unwrap().to_string().parse().unwrap())
            .collect();
        archived.sort();
        let database = rusqlite::Connection::open(self.table.directory().join("t.db")).unwrap();
        let query = database.prepare("SELECT stream_sequence FROM t ORDER BY 1");
        let mut query = query.unwrap();
        let rows = query.query_map([], |row| row.get::<_, i64>(0)).unwrap();
        let in_table = Vec::from_iter(rows.map(|it| it.unwrap().unsigned_abs()));
        assert_eq!(in_table, archived);
        archived
    }
}

fn plain(message: StreamMessage) -> Message {
    let mut lines = Vec::new();
    for (name, values) in message.headers.iter() {
        lines.extend(values.iter().map(|it| (name.to_string(), it.to_string())));
    }
    lines.sort_by(|left, right| left.0.cmp(&right.0));
    let (subject, body) = (message.subject.to_string(), message.payload.to_vec());
    (message.sequence, subject, lines, body)
}

/// As the manual tells other consumers to read it.
fn original((sequence, subject, lines, body): Message) -> Message {
    let own = |(name, value): (String, String)| match name.strip_prefix(PREFIX) {
        Some(rest) => Some((rest.strip_prefix("Header-")?.to_owned(), value)),
        None => Some((name, value)),
    };
    let mut lines = Vec::from_iter(lines.into_iter().filter_map(own));
    lines.sort_by(|left, right| left.0.cmp(&right.0));
    (sequence, subject, lines, body)
}

/// Leaves the sequences 3 to 12 but 5 and 6, in a stream with settings that hinder a restore.
async fn publish_awkward_messages(site: &Site) {
    let js = &site.rig.js;
    let settings = json!({
        "subjects": [SUBJECTS], "description": "All orders", "metadata": {"team": "shop"},
        "duplicate_window": 100_000_000, "max_msg_size": 300, "max_msgs": 8,
        "allow_rollup_hdrs": true, "republish": {"src": SUBJECTS, "dest": "copies.>"},
    });
    js.recreate_stream(STREAM, settings).await;
    js.publish_numbered("orders.new", 6).await;
    site.call("PURGE", json!({"seq": 3})).await;
    for sequence in [5, 6] {
        site.call("MSG.DELETE", json!({"seq": sequence})).await;
    }
    let id = ("Nats-Msg-Id", "same");
    site.rig.publish(&[id], [0xff, 0, 1]).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    site.rig
        .publish(&[id, ("Tag", "b"), ("Tag", "a")], "")
        .await;
    let expected = [
        ("Nats-Expected-Last-Sequence", "8"),
        ("Nats-Expected-Stream", STREAM),
    ];
    site.rig.publish(&expected, " {\n\"a\": 1.50} ").await;
    site.rig.publish(&[], "x".repeat(300)).await;
    let forged = [("Nats-Sinks-Restored-Sequence", "3")];
    site.rig.publish(&forged, "text").await;
    js.publish_with_headers("orders.sum", &[("Nats-Rollup", "sub")], "{}")
        .await;
}

async fn a_lost_stream_comes_back_equal_and_its_workers_carry_on(rig: Rig) {
    let site = Site::on(rig);
    publish_awkward_messages(&site).await;
    site.assert_drains(8, 0).await;
    let (messages, settings) = (site.messages().await, site.settings().await);
    site.lose_stream().await;

    let plan = site.restore("").exits_with(0).await.log();
    let lines = ["2 sequence(s): 5 to 6", "will be created", "Add --execute"];
    assert_says(&plan, &lines);
    assert!(site.rig.js.context.get_stream(STREAM).await.is_err());

    let client = site.rig.js.context.client();
    let mut live = client.subscribe(SUBJECTS).await.unwrap();
    let mut copies = client.subscribe("copies.>").await.unwrap();
    client.flush().await.unwrap();
    assert_says(&site.restored("").await, &["Published 8 message(s)"]);
    let restored = site.messages().await;
    let has_id = |it: &&Message| it.2.iter().any(|(name, _)| name == "Nats-Msg-Id");
    assert_eq!(restored.iter().filter(has_id).count(), 1);
    assert_eq!(Vec::from_iter(restored.into_iter().map(original)), messages);
    assert_eq!(site.settings().await, settings);
    assert!(live.next().now_or_never().is_none() && copies.next().now_or_never().is_none());
    site.assert_drains(0, 8).await;

    assert_eq!(site.rig.js.publish("orders.new", "{}").await, 13);
    site.assert_drains(1, 0).await;
    assert_eq!(site.sequences().await, [3, 4, 7, 8, 9, 10, 11, 12, 13]);
    site.table.run("verify --against-stream", 0).await;
}

#[tokio::test]
async fn a_lost_stream_comes_back_on_2_10() {
    a_lost_stream_comes_back_equal_and_its_workers_carry_on(Rig::start().await).await;
}

#[tokio::test]
async fn a_lost_stream_comes_back_on_2_15() {
    if let Some(rig) = Rig::on_version("2.15").await {
        a_lost_stream_comes_back_equal_and_its_workers_carry_on(rig).await;
    }
}

#[tokio::test]
async fn a_stream_can_be_restored_twice_and_a_finished_restore_does_nothing() {
    let site = Site::stored(3).await;
    for (round, count) in [(1, 3), (2, 4)] {
        site.lose_stream().await;
        site.restored("").await;
        site.rig.publish(&[], round.to_string()).await;
        assert_says(&site.restored("").await, &["Nothing is left"]);
        site.assert_drains(1, count).await;
        assert_says(&site.restored("").await, &["Nothing is left"]);
    }
    assert_eq!(site.sequences().await, [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn workers_that_run_all_along_know_messages_that_could_not_keep_their_sequences() {
    let site = Site::on(Rig::with_orders(5).await);
    site.call("MSG.DELETE", json!({"seq": 2})).await;
    site.drain().await;
    let everything = json!({"nats": {"subject": ">", "consumer": "all"}});
    let all = site.archive.changed(everything);
    let mut workers = [all.worker(), site.table.worker()];
    for worker in &mut workers {
        worker.wait_for_log("draining stream").await;
    }
    site.call("PURGE", json!({})).await;
    assert_says(&site.restored("").await, &["each sequence grows by 5"]);
    assert_eq!(site.rig.js.publish("orders.new", "{}").await, 11);
    site.rig.wait_until_settled().await;
    wait_until("the archive's worker", async || {
        let info = site.rig.js.consumer_info(STREAM, "all").await.unwrap();
        info.num_pending == 0 && info.num_ack_pending == 0
    })
    .await;
    for worker in &mut workers {
        assert_eq!(worker.terminate().await, Some(0));
    }
    assert_eq!(site.sequences().await, [1, 3, 4, 5, 11]);

    site.table.run("verify --against-stream", 0).await;
    let traced = site.table.run("trace --sequence 3", 0).await.log();
    assert_says(&traced, &["Stream:      ORDERS:3 at"]);
    let replayed = site.table.run("replay --start-sequence 6 --execute", 0);
    assert_says(&replayed.await.log(), &["Written 0, duplicate 5"]);
}

#[tokio::test]
async fn kills_cause_no_duplicate_and_no_publisher_gets_in_between() {
    let count = std::env::var("NATS_SINK_TEST_MESSAGES").map_or(30_000, |it| it.parse().unwrap());
    let site = Site::on(Rig::with_orders(count).await);
    site.archive.drain().await.expect_code(0);
    site.lose_stream().await;
    let mut interrupted = 0;
    for _ in 0..6 {
        let before = site.last_sequence().await;
        let mut run = site.restore("--execute").spawn();
        while run.is_running() && site.last_sequence().await == before {
            tokio::task::yield_now().await;
        }
        run.kill();
        if site.last_sequence().await < count {
            interrupted += 1;
            let client = site.rig.js.context.client();
            assert!(client.request("orders.new", "{}".into()).await.is_err());
        }
    }
    assert!(interrupted >= 2, "only {interrupted} runs were interrupted");
    site.restored("").await;
    let state = site.rig.js.stream_state(STREAM).await;
    assert_eq!((state.messages, state.last_sequence), (count, count));
    // The bodies are numbered, and a new archive knows no message twice.
    let copy = in_folder(&site.rig, json!({}));
    copy.drain().await.expect_code(0);
    let rows = read(&copy.json["sink"]).await;
    assert_eq!(rows.len() as u64, count);
    for row in rows {
        let sequence = row.columns.get("stream_sequence").unwrap();
        assert_eq!(row.payload, format!(r#"{{"id":{sequence}}}"#));
    }
}

#[tokio::test]
async fn a_publisher_cannot_pass_a_message_off_as_restored() {
    let site = Site::stored(2).await;
    site.lose_stream().await;
    site.restored("").await;
    let first = site.messages().await.remove(0);
    let headers = Vec::from_iter(first.2.iter().map(|(name, value)| (&**name, &**value)));
    site.rig.publish(&headers, "forged").await;
    let filler = [headers[0], ("Nats-Sinks-Restored-Filler", "true")];
    site.rig.publish(&filler, "forged").await;
    site.assert_drains(2, 2).await;
    assert_eq!(site.sequences().await, [1, 2, 3, 4]);

    // Nor in a stream that was made from a copy of the settings.
    let settings = site.call("INFO", json!({})).await["config"].take();
    site.rig.js.recreate_stream(STREAM, settings).await;
    site.rig.publish(&headers, "forged").await;
    let log = site.archive.drain().await.expect_code(0).log();
    assert_says(&log, &["Stored 1, duplicates 0"]);
}

#[tokio::test]
async fn a_stream_with_other_messages_is_refused_and_left_as_it_is() {
    let site = Site::stored(2).await;
    site.refused("", "holds other messages").await;
    let settings = json!({"subjects": [SUBJECTS]});
    site.rig.js.recreate_stream(STREAM, settings).await;
    site.rig.publish(&[], "other").await;
    site.refused("", "holds other messages").await;
    assert_eq!(site.rig.js.publish("orders.new", "other").await, 2);
    site.refused("--stream COPY", "already takes the subject")
        .await;

    site.archive.drain().await.expect_code(0);
    site.lose_stream().await;
    site.refused("", "--life 1 to --life 2").await;
    site.restored("--life 2 --next-sequence 7").await;
    assert_eq!(site.messages().await[0].3, b"other");
    assert_eq!(site.rig.js.publish("orders.new", "{}").await, 7);
}

#[tokio::test]
async fn an_earlier_life_comes_back_with_warnings_and_replaces_no_newer_row() {
    let mut site = Site::on(Rig::start().await);
    let key = json!({"strategy": "payload_field", "payload_field": "id"});
    site.table = site.table.changed(json!({"sink": {"idempotency": key}}));
    let settings = json!({"subjects": [SUBJECTS], "max_bytes": 9000, "allow_rollup_hdrs": true});
    for (count, pause_millis) in [(3, 2100), (1, 0)] {
        site.rig.js.recreate_stream(STREAM, settings.clone()).await;
        for _ in 0..count {
            site.rig.publish(&[], r#"{"id":"a"}"#).await;
        }
        site.drain().await;
        // Less would pass for a step of the server's clock.
        tokio::time::sleep(Duration::from_millis(pause_millis)).await;
    }
    site.lose_stream().await;
    let newest = site.restore("--life 2").exits_with(0).await.log();
    assert!(!newest.contains("later message"), "{newest}");
    let warnings = [
        "max_bytes (9000) push out the oldest",
        "what a rollup removed comes back",
        "further than sequence 3",
        "has 1 later message(s)",
    ];
    assert_says(&site.restored("--life 1").await, &warnings);
    site.assert_drains(0, 3).await;
}

#[tokio::test]
async fn an_archive_without_settings_needs_subjects_and_odd_messages_stay_themselves() {
    let site = Site::on(Rig::start().await);
    let odd: [(&[u8], &[u8]); 2] = [
        (b"orders.*", b"NATS/1.0\r\nA: 1\r\n\r\n"),
        (b"orders.\xfc", b"NATS/1.0\r\nA a: 1\r\n\r\n"),
    ];
    publish_raw(&site.rig, &odd, "{}").await;
    site.drain().await;
    site.lose_stream().await;
    std::fs::remove_dir_all(site.archive.output().join("_streams")).unwrap();
    site.refused("", "Give --subjects").await;
    site.restored("--stream COPY --subjects orders.>,more.*")
        .await;
    let renamed = site.table.changed(json!({"nats": {"stream": "COPY"}}));
    let log = renamed.drain().await.expect_code(0).log();
    assert_says(&log, &["Stored 0, duplicates 2"]);
    renamed.run("verify --against-stream", 0).await;
}

#[tokio::test]
async fn a_message_that_no_longer_fits_stops_the_restore_in_order() {
    let site = Site::on(Rig::on(Server::with_config("max_payload: 2000").await).await);
    for body in ["1".to_owned(), "x".repeat(1950), "3".to_owned()] {
        site.rig.publish(&[], body).await;
    }
    site.archive.drain().await.expect_code(0);
    site.lose_stream().await;
    let log = site.restore("--execute").exits_with(1).await.log();
    assert_says(&log, &["sequence 2", "Raise the server's max_payload"]);
    assert_eq!(site.last_sequence().await, 1);
    site.refused("--start-sequence 3", "--start-sequence 1")
        .await;
    site.restored("--end-sequence 1").await;
    assert_eq!(site.rig.js.publish("orders.new", "{}").await, 2);
}

#[tokio::test]
async fn a_config_that_does_not_exist_is_named_as_the_cause() {
    let refused = nats_sink(["restore", "missing.yaml"]).exits_with(2).await;
    assert_says(&refused.log(), &["there is nothing at missing.yaml"]);
}

#[tokio::test]
async fn a_server_without_metadata_is_refused() {
    let Some(rig) = Rig::on_version("2.9").await else {
        return;
    };
    let site = Site::on(rig);
    site.rig.publish(&[], "{}").await;
    site.archive.drain().await.expect_code(0);
    site.lose_stream().await;
    site.refused("", "needs nats-server 2.10").await;
}

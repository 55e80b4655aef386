//! The peak memory of a load, by `ingest` or by `run`, does not grow with it.
//! `NATS_SINK_MEMORY_SCALE` multiplies the loads, and leaves the bounds.
#![cfg(target_os = "linux")]

use serde_json::json;

use super::Lab;
use crate::sql::servers;
use crate::support::{Config, Process, duckdb, wait_until};

const STREAM: &str = "--stream --flush-interval 200ms";

fn scaled(count: u64) -> u64 {
    count * std::env::var("NATS_SINK_MEMORY_SCALE").map_or(1, |it| it.parse().unwrap())
}

pub(super) async fn with_messages(count: u64, bytes: usize) -> Lab {
    let lab = Lab::start().await;
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(2 * bytes)
        .collect();
    let mut confirmations = Vec::new();
    for id in 0..count {
        let text = &noise[fastrand::usize(..bytes)..][..bytes];
        let payload = format!(r#"{{"id":{id},"text":"{text}"}}"#);
        confirmations.push(
            lab.js
                .context
                .publish("events.a", payload.into())
                .await
                .unwrap(),
        );
        if confirmations.len() * bytes.max(8000) >= 4_000_000 || id + 1 == count {
            for confirmation in confirmations.drain(..) {
                confirmation.await.unwrap();
            }
        }
    }
    lab
}

/// Without the mapped code, of which a debug build has several times that of a release.
fn peak_mib(process: &Process) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    let kib = |name: &str| {
        let value = status.lines().find_map(|line| line.strip_prefix(name))?;
        value.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    Some(kib("VmHWM:")?.saturating_sub(kib("RssFile:")?) >> 10)
}

impl Lab {
    /// Until the run ends or, if it has a durable, until that has acknowledged everything.
    async fn assert_peak(
        &self,
        what: &str,
        mut run: Process,
        durable: Option<&str>,
        most_mib: u64,
    ) {
        let (last, mut peak) = (self.stream_state().await.last_sequence, 0);
        let mut floor = 0;
        while run.is_running() && floor < last {
            // Each commit starts the wait anew.
            let before = floor;
            wait_until("progress", async || {
                peak = peak.max(peak_mib(&run).unwrap_or(0));
                if let Some(name) = durable {
                    let info = self.js.consumer_info("EVENTS", name).await;
                    floor = info.map_or(0, |it| it.ack_floor.stream_sequence);
                }
                floor > before || !run.is_running()
            })
            .await;
        }
        peak = peak.max(peak_mib(&run).unwrap_or(0));
        let code = match durable {
            Some(_) => run.terminate().await,
            None => run.wait_for_exit().await,
        };
        assert_eq!(code, Some(0), "{}", run.log());
        println!("{what}, {last} messages: {peak} MiB");
        assert!((1..=most_mib).contains(&peak), "{what} took {peak} MiB");
    }

    async fn assert_peaks_of_ingest(&self, finite: &str, streaming: &str, most_mib: u64) {
        let run = self.ingest("", finite).spawn();
        self.assert_peak("a finite load", run, None, most_mib).await;
        let run = self
            .ingest("durable=feed", &format!("{STREAM} {streaming}"))
            .spawn();
        self.assert_peak("a streaming load", run, Some("feed"), most_mib)
            .await;
    }

    fn worker_config(&self) -> Config {
        let source = json!({"stream": "EVENTS", "subject": "events.>", "consumer": "worker"});
        let sink =
            json!({"type": "duckdb", "path": self.file(), "table": "worked", "auto_create": true});
        Config::new(&self.server.url())
            .with_sink(sink)
            .merge(json!({"nats": source}))
    }

    async fn assert_peak_of_worker(&self, most_mib: u64) {
        let config = self.worker_config();
        let run = config
            .command("run")
            .env("DUCKDB_LIBRARY", duckdb::library())
            .spawn();
        self.assert_peak("a worker", run, Some("worker"), most_mib)
            .await;
    }

    async fn assert_counts(&self, count: u64) {
        let query = "SELECT count(*) FROM dest.events UNION ALL SELECT count(*) FROM dest.live \
                     UNION ALL SELECT count(*) FROM worked";
        assert_eq!(self.sql(query).await, json!([[count], [count], [count]]));
    }
}

#[tokio::test]
async fn duckdb_takes_large_messages_in_bounded_memory_and_small_ones_after_them() {
    let count = scaled(400);
    let lab = with_messages(count, 1_000_000).await;
    lab.assert_peak_of_worker(256).await;
    lab.assert_peaks_of_ingest("", "--dest-table dest.live", 256)
        .await;
    lab.assert_counts(count).await;

    // A new process must not merge the large rows, nor spend a block on each small commit.
    let size = || lab.file().metadata().unwrap().len();
    let log = lab.folder.path().join("nats.duckdb.wal");
    let flags = "--stream --flush-interval 10ms --dest-table dest.live";
    let (before, mut run) = (size(), lab.ingest("durable=feed", flags).spawn());
    for sequence in count + 1..=count + 12 {
        lab.js.publish("events.a", "{}").await;
        lab.wait_until_acknowledged("feed", sequence).await;
    }
    assert!(peak_mib(&run).unwrap() <= 256 && log.exists());
    run.kill();
    let stored = lab
        .sql("SET max_vacuum_tasks = 0; SELECT count(*) FROM dest.live")
        .await;
    assert_eq!(stored, json!([[count + 12]]));
    assert!(size() < before + (2 << 20));

    let run = lab.ingest("durable=feed", flags).spawn();
    lab.js.publish("events.a", "{}").await;
    lab.assert_peak("a small commit", run, Some("feed"), 256)
        .await;
    assert!(!log.exists());
}

#[tokio::test]
async fn duckdb_takes_many_messages_in_bounded_memory() {
    let count = scaled(100_000);
    let lab = with_messages(count, 240).await;
    lab.assert_peaks_of_ingest("", "--dest-table dest.live", 256)
        .await;
    let again = lab.ingest("", "").spawn();
    lab.assert_peak("a second replace", again, None, 256).await;
    lab.assert_peak_of_worker(256).await;
    lab.assert_counts(count).await;
}

#[tokio::test]
async fn a_merge_into_duckdb_does_not_hold_the_columns_that_it_searches() {
    let lab = with_messages(100, 240).await;
    lab.load("", "").await;
    // Rows of another stream, with 200 MB in each of the two columns. They are kept out of the
    // row group that the merge rewrites.
    let count = scaled(200_000);
    let fill = format!(
        "SET max_vacuum_tasks = 0; SET force_compression = 'uncompressed'; \
         INSERT INTO dest.events (nats, nats_msg_id) \
         SELECT '\"' || text || '\"', text FROM (SELECT range || repeat('x', 1000) AS text FROM range({count}))"
    );
    lab.sql(&fill).await;

    let merge = lab.ingest("", "--incremental-strategy merge").spawn();

    lab.assert_peak("a merge", merge, None, 160).await;
    let stored = lab.sql("SELECT count(*) FROM dest.events").await;
    assert_eq!(stored, json!([[count + 100]]));
}

#[tokio::test]
async fn postgres_takes_many_messages_in_bounded_memory() {
    let Some(server) = servers::postgres() else {
        return;
    };
    server.wait_until_ready().await;
    let lab = with_messages(scaled(60_000), 240).await;
    let into = |table| {
        format!(
            "--dest-uri {} --dest-table memory.{table}",
            server.uri("postgres")
        )
    };
    lab.assert_peaks_of_ingest(&into("events"), &into("live"), 96)
        .await;
}

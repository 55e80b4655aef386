//! The library, through nothing but its promised items, and the example that shows them.

#[expect(dead_code, reason = "its main")]
#[path = "../examples/embed.rs"]
mod example;

use std::future::pending;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use nats_sink::sink::{Outcome, Record, Sink, WriteError, async_trait};
use nats_sink::{
    ConnectionEvent, ErrorKind, Ingest, Keys, MetricKind, Metrics, Runner, Strategy, Summary,
    Verified, verify_record,
};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::support::{Config, KEY, OTHER_KEY, Rig, STREAM, files_under, wait_until};

const NEVER: Duration = Duration::MAX;

fn runner(config: &Config) -> Runner {
    Runner::from_json(config.json.to_string())
}

async fn drain_into_folder(runner: Runner) -> Summary {
    example::equip(runner).drain(pending()).await.unwrap()
}

fn with_folder(config: Config) -> Config {
    fs::create_dir(config.output()).unwrap();
    let sink = json!({"type": "folder", "path": config.output()});
    config.with_sink(sink)
}

/// What a callback was given.
struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Send> Seen<T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn callback(&self) -> impl Fn(&T) + Send + Sync + use<T> {
        let seen = self.0.clone();
        move |value| seen.lock().unwrap().push(value.clone())
    }

    fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl Seen<Metrics> {
    fn acked(&self) -> Option<f64> {
        self.all().last()?.get("messages_acked_total")
    }
}

#[tokio::test]
async fn the_example_stores_and_dead_letters_and_knows_a_duplicate() {
    let rig = Rig::with_payloads([r#"{"id":1}"#, "not JSON", r#"{"id":3}"#]).await;
    let config = with_folder(rig.config().with_dead_letters());
    let summary = drain_into_folder(Runner::from_file(config.save())).await;
    assert_eq!((summary.stored, summary.dead_lettered), (2, 1));
    let ids = config
        .stored()
        .into_iter()
        .map(|it| it["payload"]["id"].clone());
    assert_eq!(ids.collect::<Vec<_>>(), [1, 3]);
    assert_eq!(rig.dead_letters().await.len(), 1);
    assert_eq!(rig.consumer().await.unwrap().num_ack_pending, 0);

    let again = config.as_consumer("another");
    let summary = drain_into_folder(runner(&again)).await;
    assert_eq!((summary.stored, summary.duplicates), (0, 2));
}

#[tokio::test]
async fn what_an_own_sink_stored_can_be_decrypted_and_verified() {
    let rig = Rig::with_payloads([&b"secret \xff"[..]]).await;
    let config = with_folder(rig.config()).merge(json!({
        "encryption": {"enabled": true, "key_id": "new", "key_b64": KEY},
        "custody": {"enabled": true},
    }));
    drain_into_folder(runner(&config)).await;
    let stored = fs::read_to_string(&files_under(&config.output())[0]).unwrap();
    assert!(!stored.contains("secret"));

    let mut keys = Keys::new();
    keys.add("old", OTHER_KEY).unwrap();
    let refusal = keys.decrypt(stored.as_bytes()).unwrap_err().to_string();
    assert!(refusal.contains("add the key new;"), "{refusal}");
    let refusal = keys.add("new", "hunter2").unwrap_err();
    assert!(refusal.kind() == ErrorKind::Config && !refusal.to_string().contains("hunter2"));
    keys.add("new", KEY).unwrap();
    assert_eq!(keys.decrypt(stored.as_bytes()).unwrap(), b"secret \xff");

    assert_eq!(verify_record(stored.as_bytes()).unwrap(), Verified::Whole);
    for (bytes, words) in [
        (stored.replace("orders.new", "orders.old").into(), "altered"),
        (stored[..100].into(), "cut off"),
        (Record::sample(1, "a", "{}").document(), "no custody data"),
    ] {
        let refusal = verify_record(&bytes).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}

/// Fails in each way that a sink can, and then stores.
#[derive(Clone, Default)]
struct Unsteady {
    writes: Arc<AtomicUsize>,
    closings: Arc<AtomicUsize>,
    stored: Arc<Mutex<Vec<Record>>>,
}

#[async_trait]
impl Sink for Unsteady {
    async fn write(&self, batch: &[Record]) -> Result<Vec<Outcome>, WriteError> {
        match self.writes.fetch_add(1, SeqCst) {
            0 => panic!("a fault in the sink"),
            1 => Ok(Vec::new()),
            2 => Err(io::Error::other("down").into()),
            3 => Ok(vec![Outcome::Retry("later".into()); batch.len()]),
            _ => {
                self.stored.lock().unwrap().extend_from_slice(batch);
                Ok(vec![Outcome::Stored; batch.len()])
            }
        }
    }

    async fn close(&self) -> Result<(), WriteError> {
        self.closings.fetch_add(1, SeqCst);
        Ok(())
    }
}

#[tokio::test]
async fn an_own_sink_in_a_fanout_is_retried_until_it_stores_whatever_callbacks_do() {
    let rig = Rig::start().await;
    let headers = [("Nats-Msg-Id", "id-1")];
    rig.publish(&headers, "text").await;
    let config = rig.config();
    let sinks = json!({"copy": config.json["sink"], "mine": {"type": "s3"}});
    let route = json!({"name": "all", "match": {"subject": ">"}, "targets": ["copy", "mine"]});
    let config = config
        .with_sink(json!({"type": "fanout", "sinks": sinks, "routes": [route]}))
        .merge(json!({"delivery": {"retry_backoff_ms": 1, "max_retries": 100}}));
    let (sink, calls) = (Unsteady::default(), Arc::new(AtomicUsize::new(0)));
    let (opened, counted) = (sink.clone(), calls.clone());
    let runner = runner(&config)
        .sink_type("S3", move |_| Ok(opened.clone()))
        .on_metrics(NEVER, |_| panic!("a fault in the recorder"))
        .on_connection_event(move |_| panic!("fault {}", counted.fetch_add(1, SeqCst)));

    assert_eq!(runner.drain(pending()).await.unwrap().stored, 1);
    assert_eq!((config.stored().len(), sink.closings.load(SeqCst)), (1, 1));
    assert!(calls.load(SeqCst) >= 2, "connected, and closed");
    let record = sink.stored.lock().unwrap()[0].clone();
    assert_eq!((record.stream(), record.sequence()), (STREAM, 1));
    assert_eq!(
        (record.subject(), record.payload()),
        ("orders.new", &b"text"[..])
    );
    assert_eq!(
        [record.message_id(), record.header("nats-msg-id")],
        [Some("id-1"); 2]
    );
    assert_eq!(record.headers().collect::<Vec<_>>(), headers);
    assert!(record.deliveries() > 1 && !record.is_encrypted());
}

struct CannotClose;

#[async_trait]
impl Sink for CannotClose {
    async fn write(&self, batch: &[Record]) -> Result<Vec<Outcome>, WriteError> {
        Ok(vec![Outcome::Stored; batch.len()])
    }

    async fn close(&self) -> Result<(), WriteError> {
        Err(io::Error::other("stuck").into())
    }
}

#[tokio::test]
async fn a_failed_close_is_reported_and_takes_back_no_commit() {
    let rig = Rig::with_orders(3).await;
    let config = rig.config().with_dead_letters();
    let config = config.with_sink(json!({"type": "mine"}));
    let runner = runner(&config).sink_type("mine", |_| Ok(CannotClose));
    let failure = runner.drain(pending()).await.unwrap_err().to_string();
    assert!(failure.contains("did not close"), "{failure}");
    assert_eq!(rig.ack_floor().await, 3);
    assert!(rig.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_spawned_run_tells_of_its_metrics_and_its_connection_until_it_is_stopped() {
    let mut rig = Rig::with_orders(3).await;
    let config = rig.config_with(json!({"nats": {"reconnect_time_wait_seconds": 1}}));
    let (metrics, events) = (Seen::new(), Seen::new());
    let runner = runner(&config)
        .on_metrics(Duration::from_millis(20), metrics.callback())
        .on_connection_event(events.callback());
    let (stop, stopped) = oneshot::channel::<()>();
    let run = tokio::spawn(async move { runner.run(async { drop(stopped.await) }).await });
    wait_until("three ACKs", async || metrics.acked() == Some(3.0)).await;
    rig.wait_until_settled().await;
    rig.restart_server().await;
    rig.js.publish("orders.new", "{}").await;
    wait_until("a fourth record", async || config.stored().len() == 4).await;
    drop(stop);
    assert_eq!(run.await.unwrap().unwrap().stored, 4);

    let port = rig.server.port().to_string();
    let step = |event: ConnectionEvent| match event {
        ConnectionEvent::Connected { server, .. } if server.contains(&port) => Some("connected"),
        ConnectionEvent::Disconnected { .. } => Some("lost"),
        ConnectionEvent::Reconnected { .. } => Some("regained"),
        ConnectionEvent::Closed => Some("closed"),
        _ => None,
    };
    let steps: Vec<_> = events.all().into_iter().filter_map(step).collect();
    assert_eq!(steps[..3], ["connected", "lost", "regained"]);
    assert_eq!(steps.last(), Some(&"closed"));
    let last = metrics.all().pop().unwrap();
    let closed = last
        .iter()
        .find(|it| it.name() == "nats_connection_closed_total");
    assert_eq!(
        closed.map(|it| (it.kind(), it.value())),
        Some((MetricKind::Counter, 1.0))
    );
}

#[tokio::test]
async fn a_fault_of_the_config_or_of_an_own_section_is_named() {
    let rig = Rig::start().await;
    let of = |sink| example::equip(runner(&rig.config().with_sink(sink)));
    for (runner, words) in [
        (of(json!({"type": "foldr"})), "\"folder\""),
        (of(json!({"type": "folder"})), "missing field `path`"),
        (Runner::from_json("{"), "config:1:"),
        (Runner::from_file("absent.json"), "no such file"),
    ] {
        let error = runner.drain(pending()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(words), "{error}");
    }
    let stopped = runner(&rig.config()).drain(async {}).await.unwrap_err();
    assert_eq!(stopped.kind(), ErrorKind::Failure);
}

#[tokio::test]
async fn a_spawned_ingest_takes_its_options_and_tells_its_observers() {
    let rig = Rig::with_orders(3).await;
    let (config, metrics, events) = (rig.config(), Seen::new(), Seen::new());
    let file = config.directory().join("a.db");
    let source = format!("{}?stream={STREAM}", rig.server.url());
    let refusal = Ingest::new(&source, "csv://a").unwrap_err();
    assert!(refusal.to_string().starts_with("--dest-uri: "), "{refusal}");
    let ingest = Ingest::new(&source, &format!("sqlite:///{}", file.display())).unwrap();
    let ingest = ingest.dest_table("copied").strategy(Strategy::Merge);
    let hour = Duration::from_secs(3600);

    let early = ingest.clone().interval_end(SystemTime::now() - hour);
    assert_eq!(early.run(pending()).await.unwrap().messages, 0);
    let keyless = ingest.clone().primary_key(["absent"]);
    assert_eq!(
        keyless.run(pending()).await.unwrap_err().kind(),
        ErrorKind::Config
    );

    let streaming = ingest
        .interval_start(SystemTime::now() - hour)
        .streaming(3, Duration::from_millis(100))
        .on_metrics(Duration::ZERO, metrics.callback())
        .on_connection_event(events.callback());
    let (stop, stopped) = oneshot::channel::<()>();
    let run = tokio::spawn(async move { streaming.run(async { drop(stopped.await) }).await });
    wait_until("three ACKs", async || metrics.acked() == Some(3.0)).await;
    drop(stop);
    assert_eq!(run.await.unwrap().unwrap().table, "copied");
    assert_eq!(events.all().last(), Some(&ConnectionEvent::Closed));
    let database = rusqlite::Connection::open(file).unwrap();
    let rows = database.query_row("SELECT count(*) FROM copied", [], |row| row.get(0));
    assert_eq!(rows, Ok(3));
}

mod suite {
    use nats_sink::sink::suite::Destination;
    use tempfile::TempDir;

    use super::*;

    struct Scratch(TempDir);

    impl Scratch {
        fn new() -> Self {
            let scratch = Self(TempDir::new().unwrap());
            fs::create_dir(scratch.path("out")).unwrap();
            scratch
        }

        fn path(&self, name: &str) -> PathBuf {
            self.0.path().join(name)
        }
    }

    fn read(file: &Path) -> (u64, Vec<u8>) {
        let stored: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        let sequence = stored["stream_sequence"].as_u64().unwrap();
        (sequence, stored["payload"].to_string().into())
    }

    #[async_trait]
    impl Destination for Scratch {
        type Sink = example::Folder;

        fn open(&self) -> Self::Sink {
            let path = self.path("out");
            example::Folder { path }
        }

        async fn read_back(&self) -> Vec<(u64, Vec<u8>)> {
            files_under(&self.path("out"))
                .iter()
                .map(|file| read(file))
                .collect()
        }

        async fn break_down(&self) {
            fs::rename(self.path("out"), self.path("away")).unwrap();
        }

        async fn mend(&self) {
            fs::rename(self.path("away"), self.path("out")).unwrap();
        }
    }

    nats_sink::sink_suite!(Scratch::new());
}

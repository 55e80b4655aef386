//! A ClickHouse of a test's own: the current engine behind `tests/clickhouse/front.py`, or Debian's
//! old server.

use std::fs;
use std::net::TcpListener;
use std::sync::Arc;

use nats_sink_model::config::Reader;
use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::suite::Destination;
use nats_sink_model::sink::{Sink, async_trait};
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use nats_sink_storage::suite::read_back;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::sql::store::write;
use crate::support::proxy::{Mode, Proxy};
use crate::support::{
    Command, Config, Process, Rig, obtain, obtain_or_skip, project_root, python, wait_until,
};

pub const PASSWORD: &str = "dummy";
/// The columns that say which message a row came from.
pub const STAMP: &str = "stream_name LowCardinality(String), stream_sequence UInt64, \
                         jetstream_timestamp_epoch_ns Int64";
pub const SYNCED: &str = "SETTINGS fsync_after_insert = 1, fsync_part_directory = 1";

/// The sink's table is `shop.orders`. The test's own queries run in that database too.
pub struct ClickHouse {
    pub port: u16,
    /// The sink's way in.
    pub proxy: Proxy,
    _process: Process,
    _folder: TempDir,
}

impl ClickHouse {
    pub async fn current() -> Self {
        let folder = TempDir::new().unwrap();
        let mut process = Command::new(python())
            .arg(project_root().join("tests/clickhouse/front.py"))
            .arg(folder.path())
            .env("PYTHONPATH", obtain(&["chdb"]))
            .spawn();
        let listening = process.wait_for_log("listening on").await;
        let port = listening.rsplit(' ').next().unwrap().parse().unwrap();
        Self::at(port, process, folder).await
    }

    /// `None` where this system has no package of it; the skip has then been announced.
    pub async fn old() -> Option<Self> {
        let server = obtain_or_skip(&["clickhouse-server"])?;
        let folder = TempDir::new().unwrap();
        for name in ["config.xml", "users.xml"] {
            let source = project_root().join("tests/clickhouse/old-server");
            fs::copy(source.join(name), folder.path().join(name)).unwrap();
        }
        let free = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = free.local_addr().unwrap().port();
        drop(free);
        let mut process = Command::new(server)
            .arg("--config-file=config.xml")
            .env("CLICKHOUSE_PORT", port.to_string())
            .current_dir(folder.path())
            .spawn();
        process.wait_for_log("Ready for connections").await;
        Some(Self::at(port, process, folder).await)
    }

    async fn at(port: u16, process: Process, folder: TempDir) -> Self {
        let server = Self {
            port,
            proxy: Proxy::to(&format!("127.0.0.1:{port}")).await,
            _process: process,
            _folder: folder,
        };
        server.post("/", "CREATE DATABASE shop").await;
        server
    }

    /// HTTP/1.0, so that the answer comes without chunks.
    async fn post(&self, target: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        let size = body.len();
        let request = format!("POST {target} HTTP/1.0\r\nContent-Length: {size}\r\n\r\n{body}");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        let (head, text) = answer.split_once("\r\n\r\n").unwrap();
        assert_eq!(head.split(' ').nth(1), Some("200"), "{body}: {text}");
        text.to_owned()
    }

    /// Each row as its values with `|` between them.
    pub async fn sql(&self, statement: &str) -> Vec<String> {
        let target = "/?database=shop&default_format=TabSeparatedRaw";
        let text = self.post(target, statement).await;
        let spell = |line: &str| line.replace('\t', "|").replace("\\N", "NULL");
        text.lines().map(spell).collect()
    }

    /// Makes a synced MergeTree table with the stamp and these columns.
    pub async fn create(&self, table: &str, columns: &str) {
        let engine = format!("ENGINE = MergeTree ORDER BY stream_sequence {SYNCED}");
        self.sql(&format!(
            "CREATE TABLE {table} ({STAMP}, {columns}) {engine}"
        ))
        .await;
    }

    /// From `orders`, in the order of the stream.
    pub async fn select(&self, columns: &str) -> Vec<String> {
        let query = format!("SELECT {columns} FROM orders ORDER BY stream_sequence");
        self.sql(&query).await
    }

    /// Without `FINAL`.
    pub async fn assert_holds_once(&self, count: u64) {
        let query = "SELECT count(), uniqExact(stream_sequence), max(stream_sequence) FROM orders";
        assert_eq!(self.sql(query).await, [format!("{count}|{count}|{count}")]);
    }

    /// Each as its name and type.
    pub async fn columns(&self, table: &str) -> Vec<String> {
        let place = format!("database = 'shop' AND table = '{table}'");
        let query = format!("SELECT concat(name, ' ', type) FROM system.columns WHERE {place}");
        self.sql(&query).await
    }

    /// `front.py` says what it takes and gives.
    pub async fn control(&self, order: Value) -> Value {
        let answer = self.post("/control", &order.to_string()).await;
        answer.parse().unwrap()
    }

    pub async fn fault(&self, fault: Value) {
        self.control(json!({ "fault": fault })).await;
    }

    /// What the front has noted of each of the sink's requests.
    pub async fn requests(&self) -> Vec<Value> {
        let seen = self.control(json!({})).await;
        seen["queries"].as_array().unwrap().clone()
    }

    /// Those that wrote rows.
    pub async fn inserts(&self) -> Vec<Value> {
        let requests = self.requests().await.into_iter();
        requests
            .filter(|it| it["rows"].as_u64() > Some(0))
            .collect()
    }

    pub async fn wait_until_an_insert_is_held(&self) {
        let is_held = async || self.control(json!({})).await["held"] == 1;
        wait_until("an insert to be held", is_held).await;
    }

    /// The sink's section, as far as it says where the database is.
    pub fn place(&self) -> Value {
        json!({
            "type": "clickhouse", "url": format!("http://127.0.0.1:{}", self.proxy.port),
            "allow_http": true, "database": "shop", "user": "sink", "password": PASSWORD,
        })
    }

    fn config(&self, base: Config, settings: Value) -> Config {
        let usual = json!({"table": "orders", "auto_create": true, "flush_interval_ms": 50});
        base.with_sink(self.place())
            .merge(json!({ "sink": usual }))
            .merge(json!({ "sink": settings }))
    }

    pub fn worker_config(&self, rig: &Rig, settings: Value) -> Config {
        let delivery = json!({"retry_backoff_ms": 10, "retry_backoff_max_ms": 200});
        let base = rig.config_with(json!({ "delivery": delivery }));
        self.config(base.with_dead_letters(), settings)
    }

    fn sink_config(&self, settings: Value) -> Box<dyn SinkConfig> {
        read_section(&self.config(Config::new(""), settings).json["sink"])
    }

    pub fn sink(&self, settings: Value) -> Box<dyn Sink> {
        let config = self.sink_config(settings);
        config.open(&SinkContext::default()).unwrap()
    }

    /// As [`write`], through a new sink with these settings.
    pub async fn write(&self, settings: Value, records: &[Arc<Record>]) -> String {
        write(&*self.sink(settings), records).await
    }

    /// Why a sink with these settings is not ready.
    pub async fn complaint(&self, settings: Value) -> String {
        self.sink(settings).check().await.unwrap_err().to_string()
    }
}

pub fn read_section(section: &Value) -> Box<dyn SinkConfig> {
    let spec = nats_sink_sinks::find("clickhouse").unwrap();
    let section = Json::parse(section.to_string().as_bytes()).unwrap();
    let mut reader = Reader::default();
    let config = (spec.read)(&section, &mut reader);
    config.unwrap_or_else(|| panic!("{:?}", reader.faults))
}

/// The settings for a table that the test has made, with only the stamp and these fields.
pub fn own_table(fields: Value) -> Value {
    json!({"auto_create": false, "event_columns": [], "fields": fields})
}

/// The same records, on their next delivery.
pub fn again(records: &[Arc<Record>]) -> Vec<Arc<Record>> {
    let redeliver = |record: &Arc<Record>| {
        let mut record = Record::clone(record);
        record.origin.deliveries += 1;
        Arc::new(record)
    };
    records.iter().map(redeliver).collect()
}

#[async_trait]
impl Destination for ClickHouse {
    fn open(&self) -> Box<dyn Sink> {
        self.sink(json!({"payload_mode": "json_only"}))
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        let copies = read_back(&*self.sink_config(json!({}))).await;
        // The sink's reader might hide a second copy.
        let rows = self.sql("SELECT count() FROM orders").await;
        assert_eq!(rows, [copies.len().to_string()]);
        copies
    }

    async fn break_down(&self) {
        self.proxy.set(Mode::Cut);
    }

    async fn mend(&self) {
        self.proxy.set(Mode::Passing);
    }
}

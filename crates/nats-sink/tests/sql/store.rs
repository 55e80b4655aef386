//! A table of a test's own in some database, and the records that tests write to it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nats_sink_model::config::Reader;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Record, Rejection};
use nats_sink_model::sink::suite::{self, Destination};
use nats_sink_model::sink::{Outcome, Sink, async_trait};
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use nats_sink_storage::sql::{Database, DbError};
use nats_sink_storage::suite::read_back;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::servers::{PASSWORD, Server};
use crate::support::proxy::{Mode, Proxy};
use crate::support::{Config, Rig, assert_hides, database_at};

pub struct Store {
    /// The sink's section, as far as it says where the database is.
    place: Value,
    /// The test's own way in.
    database: Arc<dyn Database>,
    table: String,
    network: Option<(&'static Server, Proxy)>,
    _folder: Option<TempDir>,
}

impl Store {
    /// A database in a file, inside `folder`.
    pub fn embedded(place: Value, database: Arc<dyn Database>, folder: TempDir) -> Self {
        Self {
            place,
            database,
            table: "events".into(),
            network: None,
            _folder: Some(folder),
        }
    }

    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("new folder/events.db");
        let database = database_at(&format!("sqlite:///{}", path.display()));
        Self::embedded(json!({"type": "sqlite", "path": path}), database, folder)
    }

    pub async fn on(server: Option<&'static Server>) -> Option<Self> {
        static TABLES: AtomicUsize = AtomicUsize::new(0);
        let server = server?;
        let (kind, name) = (server.sink_type, server.database);
        let database = database_at(&server.uri(kind));
        server.wait_until_ready().await;
        let proxy = Proxy::to(&format!("127.0.0.1:{}", server.port)).await;
        let mut place = json!({
            "type": kind, "port": proxy.port, "database": name, "user": "sink", "password": PASSWORD,
        });
        // The proxy must be able to read what it carries.
        match kind {
            "mysql" => place["ssl_disabled"] = true.into(),
            _ => place["ssl_mode"] = "disable".into(),
        }
        Some(Self {
            place,
            database,
            table: format!("events_{}", TABLES.fetch_add(1, Ordering::Relaxed)),
            network: Some((server, proxy)),
            _folder: None,
        })
    }

    pub fn server(&self) -> &'static Server {
        self.network.as_ref().unwrap().0
    }

    pub fn proxy(&self) -> &Proxy {
        &self.network.as_ref().unwrap().1
    }

    pub fn is_postgres(&self) -> bool {
        self.place["type"] == "postgres"
    }

    pub fn is_mysql(&self) -> bool {
        self.place["type"] == "mysql"
    }

    pub fn is_sqlite(&self) -> bool {
        self.place["type"] == "sqlite"
    }

    pub fn table(&self) -> &str {
        &self.table
    }

    pub fn database(&self) -> Arc<dyn Database> {
        self.database.clone()
    }

    pub fn path(&self) -> PathBuf {
        self.place["path"].as_str().unwrap().into()
    }

    /// The sink's section with `settings` merged in.
    pub fn config(&self, base: Config, settings: Value) -> Config {
        base.with_sink(self.place.clone())
            .merge(json!({"sink": {"table": self.table, "auto_create": true}}))
            .merge(json!({"sink": settings}))
    }

    pub fn worker_config(&self, rig: &Rig, settings: Value) -> Config {
        self.config(rig.config().with_dead_letters(), settings)
    }

    fn sink_config(&self, settings: Value) -> Box<dyn SinkConfig> {
        let section = &self.config(Config::new(""), settings).json["sink"];
        let spec = nats_sink_sinks::find(section["type"].as_str().unwrap()).unwrap();
        let section = Json::parse(section.to_string().as_bytes()).unwrap();
        let mut reader = Reader::default();
        let config = (spec.read)(&section, &mut reader);
        config.unwrap_or_else(|| panic!("{:?}", reader.faults))
    }

    pub fn sink_with(&self, settings: Value, context: &SinkContext) -> Box<dyn Sink> {
        self.sink_config(settings).open(context).unwrap()
    }

    pub fn sink(&self, settings: Value) -> Box<dyn Sink> {
        self.sink_with(settings, &SinkContext::default())
    }

    /// Runs a statement in which `@` stands for the table's name.
    pub async fn execute(&self, statement: &str) {
        self.try_execute(statement).await.unwrap();
    }

    pub async fn try_execute(&self, statement: &str) -> Result<(), DbError> {
        let mut connection = self.database.connect().await.unwrap();
        let result = connection
            .execute(&statement.replace('@', &self.table))
            .await;
        connection.close().await;
        result
    }

    /// The same in a transaction, for a statement that changes rows.
    pub async fn commit(&self, statement: &str) {
        let mut connection = self.database.connect().await.unwrap();
        let statement = statement.replace('@', &self.table);
        connection.begin().await.unwrap();
        connection.execute(&statement).await.unwrap();
        connection.commit().await.unwrap();
        connection.close().await;
    }

    /// Each row as its values with `|` between them, in the order of the stream.
    pub async fn select(&self, columns: &str) -> Vec<String> {
        let query = format!("SELECT {columns} FROM @ ORDER BY stream_sequence");
        self.query(&query).await
    }

    /// Runs a query in which `@` stands for the table's name.
    pub async fn values(&self, query: &str) -> Vec<Vec<nats_sink_storage::table::fields::Value>> {
        let mut connection = self.database.connect().await.unwrap();
        let rows = connection.rows(&query.replace('@', &self.table), &[]).await;
        connection.close().await;
        rows.unwrap()
    }

    /// The same, with each row as its values with `|` between them.
    pub async fn query(&self, query: &str) -> Vec<String> {
        let spell = |row: Vec<nats_sink_storage::table::fields::Value>| {
            let values = row
                .iter()
                .map(|value| value.to_text().unwrap_or("NULL".into()));
            values.collect::<Vec<_>>().join("|")
        };
        self.values(query).await.into_iter().map(spell).collect()
    }

    pub async fn sequences(&self) -> Vec<u64> {
        let rows = self.select("stream_sequence").await;
        rows.iter().map(|row| row.parse().unwrap()).collect()
    }

    /// As [`write`], through a new sink with these settings.
    pub async fn write(&self, settings: Value, records: &[Arc<Record>]) -> String {
        write(&*self.sink(settings), records).await
    }
}

#[async_trait]
impl Destination for Store {
    fn open(&self) -> Box<dyn Sink> {
        self.sink(json!({"payload_mode": "json_only"}))
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        read_back(&*self.sink_config(json!({}))).await
    }

    async fn break_down(&self) {
        let rename = "ALTER TABLE @ RENAME COLUMN subject TO gone";
        match &self.network {
            Some((_, proxy)) => proxy.set(Mode::Cut),
            None => self.execute(rename).await,
        }
    }

    async fn mend(&self) {
        let rename = "ALTER TABLE @ RENAME COLUMN gone TO subject";
        match &self.network {
            Some((_, proxy)) => proxy.set(Mode::Passing),
            None => self.execute(rename).await,
        }
    }
}

/// One record for each payload, from sequence 1.
pub fn records(payloads: impl IntoIterator<Item: ToString>) -> Vec<Arc<Record>> {
    let payloads = payloads.into_iter().map(|payload| payload.to_string());
    let record = |(sequence, payload)| Arc::new(Record::sample(sequence, "orders.new", payload));
    (1..).zip(payloads).map(record).collect()
}

/// Writes as the engine does, and gives a letter for each outcome: stored, duplicate, no row,
/// `x` for rejected and `?` for retry.
pub async fn write(sink: &dyn Sink, records: &[Arc<Record>]) -> String {
    let refused = |rejection: Rejection, letter| {
        println!("{rejection}");
        assert_hides(rejection.reason.as_str(), "secret");
        letter
    };
    let letter = |outcome: Outcome| match outcome {
        Outcome::Stored => 's',
        Outcome::Duplicate => 'd',
        Outcome::NoRow => 'n',
        Outcome::Untried => '-',
        Outcome::Rejected(rejection) => refused(rejection, 'x'),
        Outcome::Suspect(rejection) => refused(rejection, '!'),
        Outcome::Retry(reason) => {
            println!("{reason}");
            '?'
        }
    };
    suite::write(sink, records)
        .await
        .into_iter()
        .map(letter)
        .collect()
}

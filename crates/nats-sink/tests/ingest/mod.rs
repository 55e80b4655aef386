//! `nats-sink ingest` and `install-duckdb`. What we write is read by Python's duckdb.

mod columns;
mod command_line;
mod destinations;
mod durables;
mod files;
mod finite;
mod install;
mod memory;
mod retention;
mod source;
mod streaming;

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Command, JetStream, Server, assert_says, duckdb, nats_sink};

/// The ids of sequences 1 and 2 of `EVENTS`, computed by ingestr's rule.
const IDS: [&str; 2] = ["zI3sfTWrLSH9VYkCgqNQ", "ssPXEu2QnR4bjuWKedvv"];

/// A server with the stream `EVENTS`, and a folder to work in.
struct Lab {
    server: Server,
    js: JetStream,
    folder: TempDir,
}

impl Lab {
    async fn start() -> Self {
        Self::with_retention("limits").await
    }

    /// With `{"id":1}` to `{"id":count}` on `events.a`.
    async fn with_events(count: u64) -> Self {
        let lab = Self::start().await;
        lab.js.publish_numbered("events.a", count).await;
        lab
    }

    async fn with_retention(retention: &str) -> Self {
        Self::with_stream(json!({"retention": retention})).await
    }

    /// A work queue whose consumers may have only two messages pending.
    async fn with_small_commits() -> Self {
        let cap = json!({"max_ack_pending": 2});
        Self::with_stream(json!({"retention": "workqueue", "consumer_limits": cap})).await
    }

    async fn with_stream(mut settings: Value) -> Self {
        let server = Server::start().await;
        let js = server.jetstream().await;
        settings["subjects"] = json!(["events.>"]);
        js.create_stream_with("EVENTS", settings).await;
        let folder = TempDir::new().unwrap();
        Self { server, js, folder }
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("nats.duckdb")
    }

    /// ingestr's sample command. A later flag overrides an earlier one.
    fn ingest(&self, parameters: &str, flags: &str) -> Command {
        let source = format!("{}?{parameters}", self.server.url());
        nats_sink(["ingest", "--source-uri", &source])
            .words("--source-table EVENTS --dest-uri duckdb:///nats.duckdb")
            .words("--dest-table dest.events")
            .words(flags)
            .env("DUCKDB_LIBRARY", duckdb::library())
            .current_dir(self.folder.path())
    }

    /// Runs to a successful end, and gives what was printed.
    async fn load(&self, parameters: &str, flags: &str) -> String {
        self.ingest(parameters, flags).exits_with(0).await.log()
    }

    async fn sql(&self, statements: &str) -> Value {
        duckdb::query(&self.file(), statements).await
    }

    async fn columns(&self) -> Value {
        let query = "SELECT string_agg(column_name || ' ' || data_type, ', ' ORDER BY column_index) \
                     FROM duckdb_columns() WHERE table_name = 'events'";
        self.sql(query).await[0][0].take()
    }

    async fn recreate_stream(&self) {
        let settings = json!({"subjects": ["events.>"]});
        self.js.recreate_stream("EVENTS", settings).await;
    }

    async fn stream_state(&self) -> async_nats::jetstream::stream::State {
        self.js.stream_state("EVENTS").await
    }

    /// Runs to its end, and asserts the exit code and that standard error has these words.
    async fn assert_fails(&self, flags: &str, code: i32, words: &str) {
        let run = self.ingest("", flags).exits_with(code).await;
        assert_says(&run.stderr, &[words]);
    }

    /// The requests for messages that any consumer gets from now on.
    async fn pulls(&self) -> async_nats::Subscriber {
        let (client, subject) = (self.js.context.client(), "$JS.API.CONSUMER.MSG.NEXT.>");
        client.subscribe(subject).await.unwrap()
    }

    async fn create_consumer(&self, name: &str, settings: Value) {
        self.js.create_consumer("EVENTS", name, settings).await;
    }
}

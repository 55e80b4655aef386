//! `nats-sink ingest` and `install-duckdb`. What we write is read by Python's duckdb.

mod command_line;
mod destinations;
mod durables;
mod finite;
mod install;
mod retention;
mod source;
mod streaming;

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Command, JetStream, Server, duckdb, nats_sink};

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
        nats_sink([
            "ingest",
            "--source-uri",
            &source,
            "--source-table",
            "EVENTS",
        ])
        .args([
            "--dest-uri",
            "duckdb:///nats.duckdb",
            "--dest-table",
            "dest.events",
        ])
        .args(flags.split_whitespace())
        .env("DUCKDB_LIBRARY", duckdb::library())
        .current_dir(self.folder.path())
    }

    /// Runs to a successful end, and gives what was printed.
    async fn load(&self, parameters: &str, flags: &str) -> String {
        let finished = self.ingest(parameters, flags).finish().await;
        finished.expect_code(0).log()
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
        self.js.context.delete_stream("EVENTS").await.unwrap();
        self.js.create_stream("EVENTS", &["events.>"]).await;
    }

    async fn stream_state(&self) -> async_nats::jetstream::stream::State {
        let stream = self.js.context.get_stream("EVENTS").await.unwrap();
        stream.cached_info().state.clone()
    }
}

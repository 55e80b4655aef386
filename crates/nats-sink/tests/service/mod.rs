//! Several pipelines in one process, and reloads. `scripts/bench-pipelines` does the same at full size.

mod commands;
mod pipelines;
mod reload;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{CONSUMER, Command, Config, Process, Rig, nats_sink, wait_until};

/// A server, and a folder of configs. The pipeline `a` drains the stream `A` into the table `t_a`.
struct Site {
    rig: Rig,
    home: TempDir,
}

impl Site {
    async fn start() -> Self {
        Self::on(Rig::start().await)
    }

    fn on(rig: Rig) -> Self {
        let home = TempDir::new().unwrap();
        fs::create_dir(home.path().join("pipelines")).unwrap();
        Self { rig, home }
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.home.path().join(relative)
    }

    /// Makes the stream, with so many messages, and the config.
    async fn add(&self, name: &str, count: u64, sections: Value) {
        let subjects = format!("{name}.>");
        self.rig
            .js
            .create_stream(&name.to_uppercase(), &[&subjects])
            .await;
        self.publish(name, count).await;
        self.write(name, sections);
    }

    async fn publish(&self, name: &str, count: u64) {
        self.rig
            .js
            .publish_numbered(&format!("{name}.new"), count)
            .await;
    }

    /// No test outlasts its ACK wait, so a message that is left to it is never settled.
    fn config(&self, name: &str, sections: Value) -> String {
        let table = format!("t_{name}");
        let sink = json!({"type": "sqlite", "path": "all.db", "table": table, "auto_create": true});
        let config = Config::new(&self.rig.server.url())
            .with_sink(sink)
            .merge(json!({
                "nats": {"stream": name.to_uppercase(), "subject": format!("{name}.>")},
                "consumer_management": {"ack_wait_seconds": 600},
            }));
        config.merge(sections).json.to_string()
    }

    fn write(&self, name: &str, sections: Value) {
        let path = self.path(&format!("pipelines/{name}.json"));
        fs::write(path, self.config(name, sections)).unwrap();
    }

    fn command(&self, words: &str) -> Command {
        nats_sink(words.split_whitespace()).current_dir(self.home.path())
    }

    fn rows(&self, table: &str) -> u64 {
        let database = rusqlite::Connection::open(self.path("all.db")).unwrap();
        let query = format!("SELECT count(*) FROM {table}");
        let count = database.query_row(&query, [], |row| row.get::<_, i64>(0));
        count.unwrap().try_into().unwrap()
    }

    /// Waits until so many messages are acknowledged, and gives how many deliveries that took.
    async fn settled(&self, name: &str, count: u64) -> u64 {
        let stream = name.to_uppercase();
        let info = async || self.rig.js.consumer_info(&stream, CONSUMER).await;
        wait_until(&format!("{count} ACKs in {stream}"), async || {
            info()
                .await
                .is_some_and(|it| it.ack_floor.stream_sequence == count)
        })
        .await;
        info().await.unwrap().delivered.consumer_sequence
    }
}

fn lines_with(worker: &Process, words: &str) -> usize {
    worker
        .stderr()
        .lines()
        .filter(|line| line.contains(words))
        .count()
}

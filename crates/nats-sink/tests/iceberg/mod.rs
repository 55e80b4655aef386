//! The archive's Iceberg table, in a catalog over pyiceberg's and in SeaweedFS's.

mod catalogs;
mod columns;
mod exactly_once;
mod maintenance;
mod ownership;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::archive::in_folder;
use crate::support::{Command, Config, Process, Rig, assert_says, obtain, project_root, python};

/// Also a dummy token, client's id and secret.
const LOGIN: &str = "dummy-login-7f3a";

fn script(name: &str) -> Command {
    Command::new(python())
        .env("PYTHONPATH", obtain(&["pyiceberg"]))
        .env("AWS_ACCESS_KEY_ID", LOGIN)
        .env("AWS_SECRET_ACCESS_KEY", LOGIN)
        .arg(project_root().join("tests/iceberg").join(name))
}

/// Runs the actions of `engine.py`, and gives their results.
async fn engine(properties: &Value, actions: &[&str]) -> Value {
    let engine = script("engine.py").arg(properties.to_string());
    engine.args(actions).exits_with(0).await.json()
}

/// The server of `catalog.py`.
struct Catalog {
    url: String,
    _process: Process,
    folder: TempDir,
}

impl Catalog {
    async fn start(options: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut process = script("catalog.py")
            .arg(folder.path())
            .args(options)
            .spawn();
        let line = process.wait_for_log("serving http").await;
        Self {
            url: line.split_whitespace().last().unwrap().to_owned(),
            _process: process,
            folder,
        }
    }

    /// An archive in a folder, with the table `shop.orders`.
    fn archive(&self, rig: &Rig, settings: Value) -> Config {
        let table = json!({
            "catalog": self.url, "table": "shop.orders", "allow_http_for_local_testing": true,
        });
        let sink = json!({"iceberg": table, "max_age_seconds": 0.05});
        in_folder(rig, sink).merge(json!({"sink": settings}))
    }

    async fn engine(&self, actions: &[&str]) -> Value {
        engine(&json!({"uri": self.url, "token": LOGIN}), actions).await
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn set_fault(&self, fault: &str) {
        fs::write(self.file("fault"), fault).unwrap();
    }

    async fn assert_holds_each_once(&self, count: u64) {
        let found = self.engine(&["pyiceberg", "duckdb"]).await;
        assert_eq!(found["pyiceberg"], sequences(count));
        assert_eq!(found["duckdb"], sequences(count));
    }
}

fn sequences(count: u64) -> Value {
    (1..=count).collect()
}

/// Publishes and stores more messages.
async fn add(rig: &Rig, config: &Config, count: u64) {
    rig.js.publish_numbered("orders.a", count).await;
    config.drain().await.expect_code(0);
}

async fn assert_refused(config: &Config, words: &[&str]) {
    for command in ["doctor", "test-sink"] {
        let finished = config.command(command).finish().await;
        assert_ne!(finished.code, Some(0), "{command}: {}", finished.log());
        assert_says(&finished.log(), words);
    }
}

/// The archive's own files, without those that another engine wrote.
fn data_files(config: &Config) -> Vec<PathBuf> {
    let mut files = crate::support::files_under(&config.output());
    files.retain(|path| {
        let name = path.file_name().unwrap().to_str().unwrap();
        name.starts_with("part-") && name.ends_with(".parquet")
    });
    files
}

//! What the reader of a page is taken to have: a server, streams, and the files that it names.

use std::fs;

use serde_json::{Value, json};

use super::bin_folder;
use crate::support::{
    Command, Config, KEY, PUBLIC_KEY, Rig, STREAM, duckdb, files_under, obtain_or_skip, wait_until,
};

pub const SHOWN_SERVER: &str = "nats://localhost:4222";
pub const SHOWN_LISTENER: &str = "--listen 127.0.0.1:9464";
const SECRETS: [&str; 5] = [
    "LEDGER_KEY",
    "NEW_KEY",
    "OLD_KEY",
    "PRIVATE_KEY",
    "SPOOL_KEY",
];

/// No example may reach a host that the test did not start.
pub fn why_not_run(line: &str) -> Option<&'static str> {
    let redirected = [SHOWN_SERVER, SHOWN_LISTENER, "duckdb:///", "sqlite:///"];
    let rest = redirected
        .iter()
        .fold(line.to_owned(), |line, known| line.replace(known, ""));
    if rest.contains("://") || rest.contains("--listen") || rest.contains("--metrics-addr") {
        Some("it names an address")
    } else if line.starts_with("nats-sink init") && !line.contains(SHOWN_SERVER) {
        Some("it would dial the default server")
    } else if line.contains("install-duckdb") {
        Some("it downloads")
    } else if line.contains("duckdb:") && obtain_or_skip(&["duckdb"]).is_none() {
        Some("DuckDB's library is missing")
    } else {
        None
    }
}

pub struct Workshop {
    page: String,
    rig: Rig,
    config: Config,
}

impl Workshop {
    /// `config.json` has drained some orders, of which the last was broken.
    pub async fn for_page(page: &str) -> Self {
        let rig = Rig::start().await;
        let orders = if page == "docs/repair.md" { 200 } else { 3 };
        rig.js.publish_numbered("orders.created", orders).await;
        rig.js.publish("orders.created", "{").await;
        rig.js.create_stream("EVENTS", &["events.>"]).await;
        rig.js.publish("events.seen", "{}").await;
        let config = rig.config().with_dead_letters().merge(json!({
            "sink": {"payload_mode": "json_only", "fsync": false},
            "metrics": {"enabled": true, "snapshot_file": "state/metrics.json"},
        }));
        let workshop = Self {
            page: page.to_owned(),
            config: config.merge(settings_of(page)),
            rig,
        };
        workshop.furnish().await;
        workshop
    }

    async fn furnish(&self) {
        let home = self.config.directory();
        let save = |name: &str, json: &Value| fs::write(home.join(name), json.to_string()).unwrap();
        save("config.json", &self.config.json);
        self.run("nats-sink run --until-drained config.json").await;
        match self.page.as_str() {
            "docs/backup.md" => {
                let url = format!("file://{}/archive", home.display());
                let archive = self.rig.config().as_consumer("to-archive");
                let archive = archive.with_sink(json!({"type": "archive", "url": url}));
                save("archive.yaml", &archive.json);
                self.run("nats-sink run --until-drained archive.yaml").await;
                let deletion = format!("STREAM.DELETE.{STREAM}");
                self.rig.js.call(&deletion, json!({})).await;
            }
            "docs/commands.md" => {
                let bash = ".local/share/bash-completion/completions";
                for folder in [bash, ".zfunc", ".config/fish/completions"] {
                    fs::create_dir_all(home.join(folder)).unwrap();
                }
            }
            "docs/custody.md" => {
                let record = &files_under(&self.config.output())[0];
                fs::copy(record, home.join(record.file_name().unwrap())).unwrap();
                save("payload.json", &json!({"id": 4}));
            }
            "docs/repair.md" => save("fixed.json", &json!({"id": 201})),
            "docs/sinks/spool.md" => {
                let spool = self.rig.config_with(json!({
                    "nats": {"consumer": "to-spool"},
                    "sink": {"type": "spool", "directory": "spool", "encryption": key("SPOOL_KEY")},
                }));
                save("spool.json", &spool.json);
                let target = json!({"sink": {"directory": "forwarded"}});
                save("target.json", &self.rig.config_with(target).json);
                self.run("nats-sink run --until-drained spool.json").await;
            }
            _ => {}
        }
    }

    /// It must exit with 0. One that runs until it is stopped is stopped once it is at work.
    pub async fn run(&self, line: &str) {
        let typed = line
            .trim_end_matches(" &")
            .replace(SHOWN_SERVER, &self.rig.server.url())
            .replace(SHOWN_LISTENER, "--listen 127.0.0.1:0");
        let home = self.config.directory();
        let mut shell = Command::new("/bin/sh").args(["-c", &format!("exec {typed}")]);
        shell = shell.current_dir(home).env("HOME", home);
        shell = shell
            .env("PATH", bin_folder())
            .env("PUBLIC_KEY", PUBLIC_KEY);
        shell = SECRETS.iter().fold(shell, |it, name| it.env(name, KEY));
        if line.contains("duckdb:") {
            shell = shell.env("DUCKDB_LIBRARY", duckdb::library());
        }
        let mut process = shell.spawn();
        let code = if line.starts_with("nats-sink run") && !line.contains("--until-drained") {
            process.wait_for_log("draining stream").await;
            process.terminate().await
        } else if line.starts_with("nats-sink replay-spool") && line.contains("--follow") {
            wait_until("a forwarded record", async || {
                assert!(process.is_running());
                !files_under(&home.join("forwarded")).is_empty()
            })
            .await;
            process.terminate().await
        } else if line.contains("--watch") {
            process.wait_for_log("pending").await;
            process.terminate().await
        } else {
            process.wait_for_exit().await
        };
        assert_eq!(code, Some(0), "{}: {line}", self.page);
    }
}

fn key(variable: &str) -> Value {
    json!({"enabled": true, "key_id": "2025", "key_b64_env": variable})
}

/// What a page's examples need in `config.json`.
fn settings_of(page: &str) -> Value {
    match page {
        "docs/commands.md" => json!({"sink": {
            "type": "sqlite", "path": "orders.db", "auto_create": true,
            "directory": null, "fsync": null,
        }}),
        "docs/custody.md" => json!({
            "encryption": key("OLD_KEY"),
            "custody": {
                "enabled": true,
                "ledger": {"directory": "ledger", "signing_key_b64_env": "LEDGER_KEY"},
            },
            "message_authenticity": {
                "enabled": true,
                "unmatched_subject_action": "allow",
                "rules": [
                    {"subject": "orders.new", "algorithm": "ed25519", "key_id": "k1", "key_b64": PUBLIC_KEY},
                ],
            },
        }),
        _ => json!({}),
    }
}

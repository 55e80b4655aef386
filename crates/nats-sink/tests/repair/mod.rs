//! `replay`, `dlq` and `inspect-ordered`, as an operator runs them.

mod dead_letters;
mod from_archive;
mod inspection;
mod leaf;
mod permissions;
mod replay;
mod restore;
mod retention;

use serde_json::{Value, json};

use crate::support::{Config, Rig, STREAM, SUBJECTS, Server};

/// What the command prints with `--json`.
async fn report(config: &Config, words: &str, code: i32) -> Value {
    config.run(&format!("{words} --json"), code).await.json()
}

/// Rejects whatever is not JSON.
fn strict(config: Config) -> Config {
    let sink = json!({"sink": {"fsync": false}});
    config.strict().merge(sink)
}

/// A rig whose stream has this retention, and a consumer that has read nothing.
async fn retaining(retention: &str) -> Rig {
    let server = Server::start().await;
    let js = server.jetstream().await;
    let settings = json!({"subjects": [SUBJECTS], "retention": retention});
    js.create_stream_with(STREAM, settings).await;
    js.create_consumer(STREAM, "idle", json!({})).await;
    Rig { server, js }
}

async fn consumer_count(rig: &Rig) -> usize {
    rig.js.stream_state(STREAM).await.consumer_count
}

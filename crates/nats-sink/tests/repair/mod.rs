//! `replay`, `dlq` and `inspect-ordered`, as an operator runs them.

mod dead_letters;
mod inspection;
mod leaf;
mod permissions;
mod replay;
mod retention;

use serde_json::{Value, json};

use crate::support::{Command, Config, Finished, Rig, STREAM, SUBJECTS, Server};

/// Runs `nats-sink WORDS CONFIG`, and returns its output if it has this exit code.
pub async fn run(config: &Config, words: &str, code: i32) -> Finished {
    command(config, words).exits_with(code).await
}

fn command(config: &Config, words: &str) -> Command {
    config.command(words)
}

/// The same with `--json`.
async fn report(config: &Config, words: &str, code: i32) -> Value {
    let output = run(config, &format!("{words} --json"), code).await.stdout;
    serde_json::from_str(&output).unwrap()
}

fn json_lines(text: &str) -> Vec<Value> {
    let lines = text.lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Rejects whatever is not JSON.
fn strict(config: Config) -> Config {
    let sink = json!({"sink": {"payload_mode": "json_only", "fsync": false}});
    config.with_dead_letters().merge(sink)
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
    let stream = rig.js.context.get_stream(STREAM).await.unwrap();
    stream.cached_info().state.consumer_count
}

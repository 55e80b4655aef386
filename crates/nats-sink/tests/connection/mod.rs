//! Logins, transports and reconnects, each against a server that is set up for it.

mod advisories;
mod client_settings;
mod login;
mod reconnect;
mod second_connection;
mod tls;
mod websocket;

use std::sync::Arc;

use async_nats::ConnectOptions;
use nats_sink_jetstream::connection::{Connection, Link, NatsConfig};
use nats_sink_model::config::Setting;
use nats_sink_model::metrics::Metrics;
use serde_json::{Value, json};

use crate::support::{Command, Config, JetStream, STREAM, SUBJECTS, Server, wait_for};

const ORDERS: usize = 3;
const PLAIN_WEBSOCKET: &str = "websocket { host: 127.0.0.1, port: -1, no_tls: true }";

/// Creates the stream and publishes the orders.
async fn stock(url: &str, options: ConnectOptions) -> JetStream {
    let js = JetStream::connect(url, options).await;
    js.create_stream(STREAM, &[SUBJECTS]).await;
    js.publish_numbered("orders.new", ORDERS as u64).await;
    js
}

/// A server with this config, which needs no login and holds the orders.
async fn stocked(config: &str) -> (Server, JetStream) {
    let server = Server::with_config(config).await;
    let js = stock(&server.url(), ConnectOptions::new()).await;
    (server, js)
}

/// A config that is patient with a loaded machine. Its consumer is its own, so it sees every order.
fn config(url: &str, nats: Value) -> Config {
    let config = Config::new(url);
    let directory = config.directory().file_name().unwrap().to_str().unwrap();
    let ours = json!({"consumer": directory.replace('.', "-"), "connect_timeout_seconds": 30});
    config
        .merge(json!({"nats": ours}))
        .merge(json!({"nats": nats}))
}

/// Logs all it can, so that a test can look for secrets.
fn drain(config: &Config) -> Command {
    config.command("run --until-drained --log-level DEBUG")
}

/// Returns the log.
async fn assert_stores(config: &Config, drain: Command) -> String {
    let log = drain.exits_with(0).await.log();
    assert_eq!(config.stored().len(), ORDERS, "{log}");
    log
}

/// Asserts that the run fails, without waiting for the server to change its mind. Returns the log.
async fn assert_refused(drain: Command, words: &str) -> String {
    let log = drain.exits_with(1).await.log();
    assert!(log.contains(words), "no {words:?} in {log}");
    assert!(!log.contains("max_reconnect_attempts"), "{log}");
    log
}

/// A connection in this process.
async fn open(url: &str, nats: Value) -> (Connection, Arc<Metrics>) {
    let section = config(url, nats).json["nats"].to_string();
    let metrics = Arc::new(Metrics::default());
    let section = NatsConfig::from_json(&section).unwrap();
    let connection = Connection::open(&section, metrics.clone()).await;
    (connection.unwrap(), metrics)
}

async fn wait_for_link(connection: &Connection, wanted: impl Fn(&Link) -> bool) -> Link {
    let link = connection.link();
    wait_for("the link to change", async || {
        Some(link.borrow().clone()).filter(&wanted)
    })
    .await
}

/// Returns once the server has handled all that the client sent before.
async fn round_trip(connection: &Connection) {
    let request = connection.client().request("$JS.API.INFO", "".into());
    request.await.unwrap();
}

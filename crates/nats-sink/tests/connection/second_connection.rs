//! The tolerant reader has a transport and a login of its own. With reconnects off it is used from
//! the start.

use std::fs;

use async_nats::ConnectOptions;
use nkeys::KeyPair;
use serde_json::{Value, json};

use super::{ORDERS, PLAIN_WEBSOCKET, config, drain, stock, stocked};
use crate::support::certificates::{Certificate, for_loopback, named};
use crate::support::operator::Operator;
use crate::support::proxy::Proxy;
use crate::support::{Config, JetStream, Server};

/// The client library sends this subject, but with headers it cannot read it.
async fn spoil(js: &JetStream) {
    let subject = "orders.no\u{a0}break";
    js.publish_with_headers(subject, &[("A", "b")], "{}").await;
}

fn wary(url: &str, nats: Value) -> Config {
    config(url, nats).merge(json!({"nats": {"allow_reconnect": false}}))
}

async fn assert_reads_all(config: &Config) {
    drain(config).exits_with(0).await;
    assert_eq!(config.stored().len(), ORDERS + 1);
}

#[tokio::test]
async fn it_logs_in_in_every_way() {
    let (operator, key) = (Operator::generate(), KeyPair::new_user());
    let (credentials, seed) = (operator.credentials(), key.seed().unwrap());
    let nkey_user = format!(
        "authorization {{ users: [{{nkey: {}}}] }}",
        key.public_key()
    );
    for (server, admin, nats) in [
        (
            "authorization { token: dummy }".to_owned(),
            ConnectOptions::with_token("dummy".into()),
            json!({"token": "dummy"}),
        ),
        (
            "authorization { user: sink, password: dummy }".to_owned(),
            ConnectOptions::with_user_and_password("sink".into(), "dummy".into()),
            json!({"user": "sink", "password": "dummy"}),
        ),
        (
            nkey_user,
            ConnectOptions::with_nkey(seed.clone()),
            json!({"nkey_seed_file": "seed"}),
        ),
        (
            operator.server_config(),
            ConnectOptions::with_credentials(&credentials).unwrap(),
            json!({"creds_file": "credentials"}),
        ),
    ] {
        let server = Server::with_config(&server).await;
        spoil(&stock(&server.url(), admin).await).await;
        let config = wary(&server.url(), nats);
        fs::write(config.directory().join("seed"), &seed).unwrap();
        fs::write(config.directory().join("credentials"), &credentials).unwrap();
        assert_reads_all(&config).await;
    }
}

#[tokio::test]
async fn it_speaks_mutual_tls_and_plain_websocket() {
    let authority = Certificate::authority();
    let certificate = authority.issue(for_loopback());
    let tls = certificate.server_config(Some(&authority));
    let mut server = Server::with_config(&format!("{tls}\n{PLAIN_WEBSOCKET}")).await;
    let websocket = server.websocket_url().await;
    spoil(&stock(&websocket, ConnectOptions::new()).await).await;
    assert_reads_all(&wary(&websocket, json!({}))).await;

    let ours = authority.issue(named("sink", &[]));
    let files = json!({"tls_ca_file": authority.file(), "tls_cert_file": ours.combined_file()});
    assert_reads_all(&wary(&format!("tls://localhost:{}", server.port()), files)).await;
}

#[tokio::test]
async fn both_connections_begin_with_tls_where_a_context_says_so() {
    let certificate = Certificate::self_signed(for_loopback());
    let tls = certificate.server_config(None);
    let tls = tls.replacen('{', "{\nhandshake_first: true", 1);
    let settings = format!("{tls}\n{PLAIN_WEBSOCKET}");
    let Some(mut server) = Server::of_version("2.15", &settings).await else {
        return;
    };
    spoil(&stock(&server.websocket_url().await, ConnectOptions::new()).await).await;
    let config = wary(&server.url(), json!({"context": "first"}));
    let folder = config.directory().join("nats/context");
    fs::create_dir_all(&folder).unwrap();
    let context = json!({"ca": certificate.file(), "tls_first": true});
    fs::write(folder.join("first.json"), context.to_string()).unwrap();
    let run = drain(&config).env("XDG_CONFIG_HOME", config.directory());
    run.exits_with(0).await;
    assert_eq!(config.stored().len(), ORDERS + 1);
}

#[tokio::test]
async fn it_speaks_secure_websocket() {
    let certificate = Certificate::self_signed(for_loopback());
    let tls = certificate.server_config(None);
    let websocket = format!("websocket {{\nlisten: \"127.0.0.1:-1\"\n{tls}\n}}");
    let (mut server, js) = stocked(&websocket).await;
    spoil(&js).await;
    let nats = json!({"tls_ca_file": certificate.file()});
    assert_reads_all(&wary(&server.websocket_url().await, nats)).await;
}

#[tokio::test]
async fn it_sends_the_websocket_headers() {
    let (mut server, js) = stocked(PLAIN_WEBSOCKET).await;
    spoil(&js).await;
    let proxy = Proxy::to(&server.websocket_url().await).await;
    let nats = json!({"websocket_headers": {"X-Site": "north"}});
    assert_reads_all(&wary(&format!("ws://127.0.0.1:{}", proxy.port), nats)).await;
    let has_header = |opening: &String| opening.to_lowercase().contains("x-site: north\r\n");
    let openings: Vec<_> = proxy.openings().iter().map(has_header).collect();
    assert_eq!(openings, [true, true]);
}

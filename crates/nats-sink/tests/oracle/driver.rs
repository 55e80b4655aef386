//! Oracle's own driver, against listeners that go no further than its first packet.

use std::fs;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use super::fake::between;
use crate::support::{Config, assert_hides, assert_says};

const ACCEPT: u8 = 2;
const REFUSE: u8 = 4;

fn config(settings: Value) -> Config {
    super::config(Config::offline(), settings)
}

fn packet(kind: u8, body: &[u8]) -> Vec<u8> {
    let length = (body.len() as u16 + 8).to_be_bytes();
    [&length[..], &[0, 0, kind, 0, 0, 0], body].concat()
}

async fn failure(config: &Config) -> String {
    let log = config.run("test-sink", 1).await.log();
    assert_says(&log, &["Sink test failed"]);
    assert_hides(&log, "dummy secret");
    log
}

/// Gives what `test-sink` printed, and what the listener heard first. With no `answer` it is silent.
async fn dial(config_for: impl FnOnce(u16) -> Config, answer: &[u8]) -> (String, Vec<u8>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = config_for(listener.local_addr().unwrap().port());
    let mut heard = Vec::new();
    let listen = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.read_buf(&mut heard).await.unwrap();
        stream.write_all(answer).await.unwrap();
        while stream
            .read_buf(&mut heard)
            .await
            .is_ok_and(|count| count > 0)
        {}
        std::future::pending().await
    };
    let log = tokio::select! { log = failure(&config) => log, never = listen => never };
    (log, heard)
}

fn plain(port: u16) -> Config {
    config(json!({"dsn": format!("127.0.0.1:{port}/shop")}))
}

#[tokio::test]
async fn a_closed_port_is_named_as_the_cause() {
    // Bound, so that no other server can take it, but not listening.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let log = failure(&plain(socket.local_addr().unwrap().port())).await;
    assert_says(&log, &["cannot connect to Oracle", "refused"]);
}

#[tokio::test]
async fn an_alias_leads_to_a_listener_whose_refusal_is_reported() {
    let words = b"(DESCRIPTION=(ERR=12514))";
    let refusal = packet(
        REFUSE,
        &[&[0, 0, 0, words.len() as u8], &words[..]].concat(),
    );
    let by_alias = |port| {
        let config = config(json!({"dsn": "shop_low", "config_dir": "."}));
        let entry = format!(
            "shop_low = (description=(address=(protocol=tcp)(port={port})(host=127.0.0.1))\
             (connect_data=(service_name=shop)))\n"
        );
        fs::write(config.directory().join("tnsnames.ora"), entry).unwrap();
        config
    };
    let (log, heard) = dial(by_alias, &refusal).await;
    assert_says(&log, &["shop", "not registered"]);
    assert!(String::from_utf8_lossy(&heard).contains("(SERVICE_NAME=shop)"));
}

#[tokio::test]
async fn a_silent_listener_is_given_up() {
    let impatient = |port| plain(port).merge(json!({"sink": {"tcp_connect_timeout": 0.5}}));
    let (log, _) = dial(impatient, &[]).await;
    assert!(log.contains("no answer within"), "{log}");
}

#[tokio::test]
async fn the_drivers_panic_at_native_encryption_is_an_error() {
    let mut body = [0; 40];
    // The protocol's version, and the flag that demands encryption.
    body[..2].copy_from_slice(&319_u16.to_be_bytes());
    body[14] = 0x10;
    let (log, _) = dial(plain, &packet(ACCEPT, &body)).await;
    assert!(log.contains("native network encryption; use TLS"), "{log}");
}

#[tokio::test]
async fn tcps_starts_with_tls_in_either_case_and_reads_the_wallet() {
    const HANDSHAKE: u8 = 0x16;
    let secure = |port| config(json!({"dsn": format!("TCPS://127.0.0.1:{port}/shop")}));
    let (_, heard) = dial(secure, b"this is no TLS").await;
    assert_eq!(heard[0], HANDSHAKE);
    let wallet = json!({"sink": {"wallet_location": "nowhere"}});
    let (log, _) = dial(|port| secure(port).merge(wallet), &[]).await;
    assert!(log.contains("nowhere/ewallet.pem"), "{log}");
}

#[tokio::test]
async fn a_security_setting_that_the_driver_ignores_is_a_warning_and_then_refused() {
    let descriptor = |address: &str, security: &str| {
        format!(
            "(description=(address=(protocol=tcps)(host=db.invalid){address})\
             (connect_data=(service_name=x))(security={security}))"
        )
    };
    let dsn = |address, security| json!({"dsn": descriptor(address, security)});
    let unmatched = json!({"dsn": "tcps://db.invalid/x", "ssl_server_dn_match": false});
    for (name, settings) in [
        ("ssl_server_cert_dn", json!({"ssl_server_cert_dn": "CN=a"})),
        ("ssl_disabled", json!({"dsn": "db.invalid/x"})),
        ("ssl_disabled", dsn(")(address=(host=second.invalid)", "")),
        ("https_proxy", json!({"https_proxy": "proxy.invalid"})),
        ("ssl_server_dn_match", unmatched),
        ("https_proxy", dsn("(HTTPS_PROXY = proxy.invalid)", "")),
        ("ssl_server_dn_match", dsn("", "(ssl_server_dn_match=no)")),
        ("my_wallet_directory", dsn("", "(my_wallet_directory=w)")),
        (
            "ssl_server_cert_dn",
            json!({"dsn": "tcps://db.invalid/x?ssl_server_cert_dn=a"}),
        ),
        (
            "ssl_server_cert_dn",
            json!({"dsn": "pinned", "config_dir": "."}),
        ),
    ] {
        let config = config(settings);
        let entry = format!(
            "pinned = {}\n",
            descriptor("", "(ssl_server_cert_dn=\"CN=a\")")
        );
        fs::write(config.directory().join("tnsnames.ora"), entry).unwrap();
        let warning = config.run("validate", 0).await.stderr;
        assert_says(&warning, &["will not start", name]);
        let refusal = config.drain().await.expect_code(2).stderr;
        assert!(
            between(&refusal, "Configuration error", "\n").contains(name),
            "{refusal}"
        );
    }
    for sound in [
        dsn("", "(ssl_server_dn_match=yes)"),
        json!({"dsn": "db.invalid/x", "ssl_disabled": true}),
        json!({"dsn": "[::1]:1521/x"}),
    ] {
        let sound = config(sound);
        let log = sound.run("validate", 0).await.log();
        assert!(!log.contains("will not start"), "{log}");
    }
}

#[tokio::test]
async fn a_dsn_that_cannot_be_read_is_refused_without_being_repeated() {
    let config = config(json!({"dsn": "(user/hunter2@db.invalid"}));
    let refusal = config.drain().await.expect_code(2).stderr;
    assert_says(&refusal, &["sink.dsn: must be"]);
    assert_hides(&refusal, "hunter2");
}

use std::fs;

use async_nats::ConnectOptions;
use nats_sink_jetstream::connection::Link;
use serde_json::json;

use super::{
    PLAIN_WEBSOCKET, assert_refused, assert_stores, config, drain, open, stock, wait_for_link,
};
use crate::support::certificates::{Certificate, expired, for_loopback, named};
use crate::support::{STREAM, Server, assert_hides, assert_says, nats_sink};

const UNTRUSTED: &str = "not signed by anyone we trust";
const WRONG_NAME: &str = "for another name";
const NO_CLIENT_CERTIFICATE: &str = "wants a client certificate";

/// A stocked server, and its URL by name. The test itself comes in by a door without TLS.
async fn serve(certificate: &Certificate, clients: Option<&Certificate>) -> (Server, String) {
    let tls = certificate.server_config(clients);
    let mut server = Server::with_config(&format!("{tls}\n{PLAIN_WEBSOCKET}")).await;
    stock(&server.websocket_url().await, ConnectOptions::new()).await;
    let url = format!("tls://localhost:{}", server.port());
    (server, url)
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_named() {
    let (authority, other_authority) = (Certificate::authority(), Certificate::authority());
    let certificate = authority.issue(for_loopback());
    let (server, url) = serve(&certificate, None).await;

    for url in [url, server.url()] {
        let trusting = config(&url, json!({"tls_ca_file": authority.file()}));
        assert_stores(&trusting, drain(&trusting)).await;
        let mistaken = config(&url, json!({"tls_ca_file": other_authority.file()}));
        // The file replaces the system's authorities, and does not add to them.
        let run = drain(&mistaken).env("SSL_CERT_FILE", authority.file());
        assert_refused(run, UNTRUSTED).await;
        let by_system = config(&url, json!({}));
        let run = drain(&by_system).env("SSL_CERT_FILE", other_authority.file());
        assert_refused(run, UNTRUSTED).await;
        let run = drain(&by_system).env("SSL_CERT_FILE", authority.file());
        assert_stores(&by_system, run).await;
    }
}

#[tokio::test]
async fn the_self_signed_certificate_of_openssl_req_works_as_its_own_authority() {
    for names in [for_loopback, || named("localhost", &[])] {
        let certificate = Certificate::self_signed(names());
        let (_server, url) = serve(&certificate, None).await;
        let trusting = config(&url, json!({"tls_ca_file": certificate.file()}));
        assert_stores(&trusting, drain(&trusting)).await;

        let lookalike = Certificate::self_signed(names());
        let mistaken = config(&url, json!({"tls_ca_file": lookalike.file()}));
        assert_refused(drain(&mistaken), UNTRUSTED).await;
    }
}

#[tokio::test]
async fn a_trusted_certificate_must_still_be_current_and_for_this_host() {
    let authority = Certificate::authority();
    for (params, words) in [
        (expired(for_loopback()), "has expired"),
        (named("elsewhere", &[]), WRONG_NAME),
        (named("localhost", &["elsewhere.invalid"]), WRONG_NAME),
    ] {
        let issued = authority.issue(params.clone());
        let own = Certificate::self_signed(params);
        for (certificate, trusted) in [(&issued, &authority), (&own, &own)] {
            let (_server, url) = serve(certificate, None).await;
            let config = config(&url, json!({"tls_ca_file": trusted.file()}));
            assert_refused(drain(&config), words).await;
        }
    }
}

#[tokio::test]
async fn a_common_name_counts_under_a_private_authority_but_not_under_the_systems() {
    let authority = Certificate::authority();
    let certificate = authority.issue(named("localhost", &[]));
    let (_server, url) = serve(&certificate, None).await;
    let private = config(&url, json!({"tls_ca_file": authority.file()}));
    assert_stores(&private, drain(&private)).await;
    let public = config(&url, json!({}));
    let run = drain(&public).env("SSL_CERT_FILE", authority.file());
    assert_refused(run, WRONG_NAME).await;
}

#[tokio::test]
async fn without_verification_any_certificate_will_do_and_the_log_says_so() {
    let certificate = Certificate::self_signed(expired(named("elsewhere", &[])));
    let (server, url) = serve(&certificate, None).await;
    for url in [url, server.url()] {
        let config = config(&url, json!({"tls_verify": false}));
        let log = assert_stores(&config, drain(&config)).await;
        assert!(log.contains("nats.tls_verify is false"), "{log}");
    }
}

#[tokio::test]
async fn a_config_that_asks_for_tls_never_falls_back_to_plain_text() {
    let (server, authority) = (Server::start().await, Certificate::authority());
    stock(&server.url(), ConnectOptions::new()).await;
    for config in [
        config(
            &server.url().replace("nats:", "tls:"),
            json!({"tls_verify": false}),
        ),
        config(&server.url(), json!({"tls_ca_file": authority.file()})),
    ] {
        assert_refused(drain(&config), "does not offer TLS").await;
    }
    let not_asking = config(&server.url(), json!({"tls_verify": false}));
    assert_stores(&not_asking, drain(&not_asking)).await;
}

#[tokio::test]
async fn ingest_takes_the_files_for_tls_in_its_uri() {
    let authority = Certificate::authority();
    let (_server, url) = serve(&authority.issue(for_loopback()), Some(&authority)).await;
    let (ours, folder) = (
        authority.issue(named("sink", &[])),
        tempfile::tempdir().unwrap(),
    );
    let ingest = |source: &str| {
        let command = nats_sink(["ingest", "--source-uri", source, "--source-table", STREAM]);
        command
            .words("--dest-uri sqlite:///orders.db")
            .current_dir(folder.path())
    };
    assert_says(
        &ingest(&url).exits_with(1).await.log(),
        &[UNTRUSTED, "tls_ca_file"],
    );
    let with_files = format!(
        "{url}?tls_ca_file={}&tls_cert_file={}&tls_key_file={}",
        authority.file().display(),
        ours.file().display(),
        ours.key_file().display()
    );
    ingest(&with_files).exits_with(0).await;
    let database = rusqlite::Connection::open(folder.path().join("orders.db")).unwrap();
    let count = database.query_row("SELECT count(*) FROM orders", [], |row| {
        row.get::<_, i64>(0)
    });
    assert_eq!(count.unwrap(), super::ORDERS as i64);
}

#[tokio::test]
async fn mutual_tls_admits_only_a_certificate_of_the_servers_authority() {
    let authority = Certificate::authority();
    let certificate = authority.issue(for_loopback());
    let (_server, url) = serve(&certificate, Some(&authority)).await;
    let ours = authority.issue(named("sink", &[]));
    let foreign = Certificate::authority().issue(named("sink", &[]));
    let with = |certificate, key| {
        let files = json!({"tls_ca_file": authority.file(), "tls_cert_file": certificate, "tls_key_file": key});
        config(&url, files)
    };

    for config in [
        with(Some(ours.file()), Some(ours.key_file())),
        with(Some(ours.combined_file()), None),
    ] {
        let log = assert_stores(&config, drain(&config)).await;
        let key = fs::read_to_string(ours.key_file()).unwrap();
        assert_hides(&log, key.lines().nth(1).unwrap());
    }
    for (config, words) in [
        (with(None, None), NO_CLIENT_CERTIFICATE),
        (
            with(Some(foreign.combined_file()), None),
            NO_CLIENT_CERTIFICATE,
        ),
        (
            with(Some(ours.file()), Some(foreign.key_file())),
            "is not that of nats.tls_cert_file",
        ),
        (with(Some(ours.file()), None), "set nats.tls_key_file"),
        (with(Some(ours.key_file()), None), "holds no certificate"),
        (
            with(Some("absent.pem".into()), None),
            "cannot read the file in nats.tls_cert_file",
        ),
    ] {
        assert_refused(drain(&config), words).await;
    }
}

#[tokio::test]
async fn a_renewed_client_certificate_is_used_on_the_next_reconnect() {
    let (authority, next_authority) = (Certificate::authority(), Certificate::authority());
    let (certificate, clients) = (authority.issue(for_loopback()), Certificate::authority());
    let (mut server, url) = serve(&certificate, Some(&clients)).await;
    let ours = clients.issue(named("sink", &[]));
    let files = json!({"tls_ca_file": authority.file(), "tls_cert_file": ours.combined_file()});
    let (connection, _) = open(&url, files).await;

    let renewed = next_authority.issue(named("sink", &[]));
    fs::copy(renewed.combined_file(), ours.combined_file()).unwrap();
    fs::copy(next_authority.file(), clients.file()).unwrap();
    server.restart().await;
    wait_for_link(&connection, |link| *link == Link::Up { generation: 2 }).await;
}

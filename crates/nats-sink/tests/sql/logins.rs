//! Finding a database and logging in: URLs, the default for TLS, and MySQL's login plugins.

use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::servers::{self, Server};
use super::store::{Store, records};
use crate::support::{Config, assert_says, skip};

const ACCOUNT: &str = "sink:dummy%20p%40ss%2Fword";

/// What `test-sink` says, if it fails.
async fn refusal(config: &Config, variables: &[(&str, &str)]) -> Option<String> {
    let mut command = config.command("test-sink");
    for (name, value) in variables {
        command = command.env(name, value);
    }
    let finished = command.finish().await;
    assert!(!finished.log().contains("dummy"), "{}", finished.log());
    (finished.code != Some(0)).then(|| finished.log())
}

fn config(store: &Store, settings: Value) -> Config {
    store.config(Config::offline(), settings)
}

fn at(store: &Store, url: &str) -> Config {
    let unset = json!({"port": null, "database": null, "user": null, "password": null});
    config(store, unset).merge(json!({"sink": {"url": url, "ssl_mode": null}}))
}

fn authority(server: &Server) -> String {
    server.folder.join("ca.pem").display().to_string()
}

pub async fn postgres_verifies_tls_by_default_and_as_libpq_is_told(store: &Store) {
    let (port, ca) = (store.server().port, authority(store.server()));
    // With `hostaddr`, no name is looked up and nothing leaves loopback.
    let url = |host, more| {
        format!("postgres://{ACCOUNT}@{host}:{port}/postgres?hostaddr=127.0.0.1&{more}")
    };
    let (none, system) = (&[][..], &[("SSL_CERT_FILE", ca.as_str())][..]);
    let strict = [("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", &ca)];
    for (host, parameters, variables, cause) in [
        ("db.invalid", "", none, Some("choose less with ssl_mode")),
        ("db.invalid", "", system, Some("not valid for name")),
        ("db.invalid", "sslmode=require", none, None),
        ("db.invalid", "", &[("PGSSLMODE", "require")], None),
        ("localhost", "", &strict[..1], Some("certificate")),
        ("localhost", "", &strict, None),
        ("localhost", "sslrootcert=system", none, Some("certificate")),
        ("localhost", "sslrootcert=system", system, None),
        (
            "localhost",
            "sslmode=require&sslrootcert=system",
            system,
            Some("verify-full"),
        ),
    ] {
        match (
            refusal(&at(store, &url(host, parameters)), variables).await,
            cause,
        ) {
            (None, None) => {}
            (Some(log), Some(cause)) => assert_says(&log, &[cause]),
            (log, _) => panic!("{host} {parameters} {variables:?}: {log:?}"),
        }
    }
}

pub async fn postgres_is_found_among_several_hosts(store: &Store) {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (silent, port) = (silent.local_addr().unwrap().port(), store.server().port);
    let one = format!("postgres://{ACCOUNT}@127.0.0.1:{port}/postgres?");
    let read_only = "options=-c%20default_transaction_read_only%3Don";
    for url in [
        format!(
            "postgres://{ACCOUNT}@127.0.0.1:{silent},localhost:{port}/postgres?connect_timeout=3"
        ),
        format!(
            "postgres://?host=127.0.0.1&port={port}&dbname=postgres&user=sink\
             &password=dummy%20p%40ss%2Fword"
        ),
        format!("{one}target_session_attrs=primary"),
        format!("{one}target_session_attrs=prefer-standby"),
    ] {
        assert_eq!(refusal(&at(store, &url), &[]).await, None, "{url}");
    }
    for parameters in [
        "target_session_attrs=standby".to_owned(),
        format!("target_session_attrs=read-write&{read_only}"),
    ] {
        let log = refusal(&at(store, &format!("{one}{parameters}")), &[]).await;
        assert_says(&log.unwrap(), &["target_session_attrs rules out"]);
    }
}

#[tokio::test]
async fn mysql_checks_a_certificate_against_the_systems_authorities() {
    let Some(store) = Store::on(servers::mariadb()).await else {
        return;
    };
    let settings = json!({"host": "localhost", "ssl_ca": "system", "ssl_disabled": null});
    let config = config(&store, settings);
    let log = refusal(&config, &[]).await.unwrap();
    assert_says(&log, &["ssl_verify_identity", "ssl_disabled"]);
    let ca = authority(store.server());
    assert_eq!(refusal(&config, &[("SSL_CERT_FILE", &ca)]).await, None);
}

async fn logs_in_with_and_without_tls(store: &Store, identified: &str) {
    let user = format!("{}_user", store.table());
    store
        .execute(&format!("CREATE USER @_user IDENTIFIED {identified}"))
        .await;
    store.execute("GRANT ALL ON events.* TO @_user").await;
    let verified = json!({"ssl_ca": authority(store.server()), "host": "localhost"});
    let ways = [json!({}), verified, json!({"ssl_disabled": true})];
    for (mut settings, record) in ways.into_iter().zip(records(1..=3)) {
        settings["ssl_disabled"] = settings["ssl_disabled"].take();
        settings["user"] = user.as_str().into();
        let log = refusal(&config(store, settings.clone()), &[]).await;
        assert_says(&log.unwrap(), &["1045"]);
        settings["password"] = "a dummy that outruns the nonce".into();
        assert_eq!(store.write(settings, &[record]).await, "s");
    }
    assert_eq!(store.sequences().await, [1, 2, 3]);
}

#[tokio::test]
async fn mysql_takes_sha256_password() {
    if let Some(store) = Store::on(servers::mysql()).await {
        let identified = "WITH sha256_password BY 'a dummy that outruns the nonce'";
        logs_in_with_and_without_tls(&store, identified).await;
    }
}

#[tokio::test]
async fn mariadb_takes_ed25519() {
    let Some(store) = Store::on(servers::mariadb()).await else {
        return;
    };
    if let Err(error) = store.try_execute("INSTALL SONAME 'auth_ed25519'").await {
        return skip(&format!("this MariaDB lacks the plugin: {error}"));
    }
    let identified = "VIA ed25519 USING PASSWORD('a dummy that outruns the nonce')";
    logs_in_with_and_without_tls(&store, identified).await;
}

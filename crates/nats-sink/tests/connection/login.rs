use std::fs;
use std::time::UNIX_EPOCH;

use async_nats::ConnectOptions;
use nkeys::KeyPair;
use serde_json::json;

use super::{ORDERS, assert_refused, assert_stores, config, drain, stock};
use crate::support::operator::Operator;
use crate::support::{Config, JetStream, Server, assert_hides, assert_says, wait_for, wait_until};

const RIGHT: &str = "dummy-s3cret-right";
const WRONG: &str = "dummy-s3cret-wrong";
const REFUSED: &str = "refused our login";

fn write(config: &Config, name: &str, text: &str) {
    // A worker that reads it meanwhile must not see half of it.
    let draft = config.directory().join("draft");
    fs::write(&draft, text).unwrap();
    fs::rename(draft, config.directory().join(name)).unwrap();
}

#[tokio::test]
async fn a_token_logs_in_and_a_wrong_or_missing_one_is_refused() {
    let server =
        Server::with_config(&format!("authorization {{ token: {RIGHT}, timeout: 30 }}")).await;
    let url = server.url();
    stock(&url, ConnectOptions::with_token(RIGHT.into())).await;

    let written = config(&url, json!({"token": RIGHT}));
    let mut log = assert_stores(&written, drain(&written)).await;
    let named = config(&url, json!({"token_env": "TOKEN"}));
    let words = "TOKEN, which nats.token_env names, is not set";
    log += &assert_refused(drain(&named), words).await;
    log += &assert_refused(drain(&named).env("TOKEN", WRONG), REFUSED).await;
    log += &assert_stores(&named, drain(&named).env("TOKEN", RIGHT)).await;
    assert_hides(&log, "s3cret");
    assert_refused(drain(&config(&url, json!({}))), REFUSED).await;
}

#[tokio::test]
async fn a_password_logs_in_and_a_wrong_one_is_refused() {
    let users = format!("authorization {{ user: sink, password: {RIGHT}, timeout: 30 }}");
    let server = Server::with_config(&users).await;
    let url = server.url();
    let admin = ConnectOptions::with_user_and_password("sink".into(), RIGHT.into());
    stock(&url, admin).await;

    let written = config(&url, json!({"user": "sink", "password": RIGHT}));
    let mut log = assert_stores(&written, drain(&written)).await;
    let named = config(&url, json!({"user": "sink", "password_env": "PASSWORD"}));
    log += &assert_refused(drain(&named).env("PASSWORD", WRONG), REFUSED).await;
    log += &assert_stores(&named, drain(&named).env("PASSWORD", RIGHT)).await;
    assert_hides(&log, "s3cret");
}

#[tokio::test]
async fn an_nkey_seed_logs_in_and_another_users_is_refused() {
    let user = KeyPair::new_user();
    let users = format!(
        "authorization {{ timeout: 30, users: [{{nkey: {}}}] }}",
        user.public_key()
    );
    let server = Server::with_config(&users).await;
    let (seed, other_seed) = (user.seed().unwrap(), KeyPair::new_user().seed().unwrap());
    stock(&server.url(), ConnectOptions::with_nkey(seed.clone())).await;

    let config = config(&server.url(), json!({"nkey_seed_file": "user.nk"}));
    let mut log = assert_refused(drain(&config), "cannot be read").await;
    assert_says(&log, &["Check nats.nkey_seed_file"]);
    write(&config, "user.nk", &user.public_key());
    log += &assert_refused(drain(&config), "holds no user seed").await;
    write(&config, "user.nk", &other_seed);
    log += &assert_refused(drain(&config), REFUSED).await;
    write(&config, "user.nk", &format!("\u{feff}{seed}\r\n"));
    log += &assert_stores(&config, drain(&config)).await;
    assert_hides(&log, &seed);
    assert_hides(&log, &other_seed);
}

#[tokio::test]
async fn a_credentials_file_logs_in_and_another_operators_is_refused() {
    let operator = Operator::generate();
    let server = Server::with_config(&operator.server_config()).await;
    let credentials = operator.credentials();
    let admin = ConnectOptions::with_credentials(&credentials).unwrap();
    stock(&server.url(), admin).await;

    let config = config(&server.url(), json!({"creds_file": "user.creds"}));
    write(&config, "user.creds", &KeyPair::new_user().seed().unwrap());
    assert_refused(drain(&config), "belongs in nats.nkey_seed_file").await;
    write(&config, "user.creds", &Operator::generate().credentials());
    assert_refused(drain(&config), REFUSED).await;
    write(&config, "user.creds", &credentials.replace('\n', "\r\n"));
    let log = assert_stores(&config, drain(&config)).await;
    for line in credentials.lines().filter(|line| !line.is_empty()) {
        assert_hides(&log, line);
    }
}

#[tokio::test]
async fn a_replaced_credentials_file_is_used_on_the_next_reconnect() {
    let operator = Operator::generate();
    let mut server = Server::with_config(&operator.server_config()).await;
    let admin = || ConnectOptions::with_credentials(&operator.credentials()).unwrap();
    stock(&server.url(), admin()).await;
    let nats = json!({"creds_file": "user.creds", "reconnect_time_wait_seconds": 1});
    let config = config(&server.url(), nats);
    write(&config, "user.creds", &operator.credentials());
    let mut worker = config.worker();
    config.wait_until_stored(ORDERS).await;

    write(&config, "user.creds", &Operator::generate().credentials());
    server.restart().await;
    worker.wait_for_log(REFUSED).await;
    write(&config, "user.creds", &operator.credentials());
    let js = JetStream::connect(&server.url(), admin()).await;
    js.publish("orders.new", "{}").await;
    config.wait_until_stored(ORDERS + 1).await;
    assert_eq!(worker.terminate().await, Some(0));
}

#[tokio::test]
async fn a_credential_that_expires_gives_way_to_the_fresh_one_in_its_file() {
    let operator = Operator::generate();
    let mut server = Server::with_config(&operator.server_config()).await;
    let admin = ConnectOptions::with_credentials(&operator.credentials()).unwrap();
    let js = stock(&server.url(), admin).await;
    let nats = json!({"creds_file": "user.creds", "reconnect_time_wait_seconds": 1});
    let config = config(&server.url(), nats);
    // On a loaded machine the credential may expire before its first use, which ends the run.
    let mut worker = wait_for("a login in time", async || {
        let expiry = UNIX_EPOCH.elapsed().unwrap().as_secs() + 3;
        write(&config, "user.creds", &operator.credentials_until(expiry));
        let mut worker = config.worker();
        let has_tried = async || config.stored().len() == ORDERS || !worker.is_running();
        wait_until("a login or an exit", has_tried).await;
        worker.is_running().then_some(worker)
    })
    .await;

    worker.wait_for_log("lost the connection").await;
    assert!(server.process.is_running());
    write(&config, "user.creds", &operator.credentials());
    js.publish("orders.new", "{}").await;
    config.wait_until_stored(ORDERS + 1).await;
    assert_eq!(worker.terminate().await, Some(0));
}

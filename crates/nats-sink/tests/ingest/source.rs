//! Logins, and parts of a command line that could pass unnoticed.

use async_nats::ConnectOptions;
use tempfile::TempDir;

use super::Lab;
use crate::support::operator::Operator;
use crate::support::{JetStream, Server, assert_hides, assert_says};

#[tokio::test]
async fn each_login_works_and_a_refused_one_is_not_printed() {
    let operator = Operator::generate();
    let credentials = operator.credentials();
    let by_password = ConnectOptions::with_user_and_password("me".into(), "p@ss".into());
    for (config, options, right, wrong) in [
        (
            r#"authorization {user: me, password: "p@ss"}"#.to_owned(),
            by_password,
            "me:p%40ss@HOST",
            "me:hunter2@HOST",
        ),
        (
            "authorization {token: sesame}".to_owned(),
            ConnectOptions::with_token("sesame".into()),
            "HOST?token=sesame",
            "hunter2@HOST",
        ),
        (
            operator.server_config(),
            ConnectOptions::with_credentials(&credentials).unwrap(),
            "HOST?creds=user.creds",
            "HOST?token=hunter2",
        ),
    ] {
        let server = Server::with_config(&config).await;
        let js = JetStream::connect(&server.url(), options).await;
        js.create_stream("EVENTS", &["events.>"]).await;
        js.publish("events.a", "{}").await;
        let host = format!("127.0.0.1:{}", server.port());
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("user.creds"), &credentials).unwrap();
        let lab = Lab { server, js, folder };
        let flags = |login: &str| {
            format!(
                "--debug --dest-uri sqlite:///db --source-uri nats://{}",
                login.replace("HOST", &host)
            )
        };
        assert_says(&lab.load("", &flags(right)).await, &["Loaded 1 "]);
        let log = lab.ingest("", &flags(wrong)).exits_with(1).await.log();
        assert_says(&log, &["in --source-uri"]);
        assert_hides(&log, "hunter2");
    }
}

#[tokio::test]
async fn a_start_that_the_server_cannot_count_selects_no_other_time() {
    let lab = Lab::start().await;
    lab.js.publish("events.a", "{}").await;
    let said = lab.load("", "--interval-start 1600-01-01").await;
    assert_says(&said, &["Loaded 1 "]);
    let late = "--interval-start 9999-12-31";
    lab.assert_fails(late, 2, "before the year 2262").await;
}

#[tokio::test]
async fn a_parameter_that_would_be_passed_over_is_refused_before_anything_is_read() {
    let lab = Lab::with_retention("workqueue").await;
    lab.js.publish("events.theirs", "{}").await;
    for (parameters, flags, words) in [
        ("subjects=events.a", "", "unknown parameter \"subjects\""),
        (
            "subject=events.a&subject=events.b",
            "",
            "two values for subject",
        ),
        ("", "--dest-uri sqlite:///a.db?mode=ro", "no parameters"),
        (
            "",
            "--dest-uri postgres://me@127.0.0.1:1/a?ssl_mode=require",
            "--dest-uri",
        ),
        (
            "",
            "--dest-uri mysql://me@127.0.0.1:1/a?tsl=true",
            "--dest-uri",
        ),
    ] {
        let run = lab.ingest(parameters, &format!("--incremental-strategy merge {flags}"));
        assert_says(&run.exits_with(2).await.stderr, &[words]);
    }
    assert_eq!(lab.stream_state().await.messages, 1);
    let source = format!("{}?subjects=events.a", lab.server.url());
    assert!(nats_sink::Ingest::new(&source, "sqlite:///a.db").is_err());
}

#[tokio::test]
async fn a_consumer_that_a_finite_run_does_not_read_is_named() {
    let log = Lab::start().await.load("consumer=mine", "").await;
    assert_says(&log, &["ignoring the consumer"]);
}

#[tokio::test]
async fn advice_names_a_flag_and_leaves_the_users_own_words_alone() {
    let lab = Lab::start().await;
    for (parameters, cause, advice) in [
        (
            "subject=nats.stream",
            "the subject nats.stream;",
            "the subject in --source-uri",
        ),
        (
            "creds=absent",
            "cannot be read",
            "the credentials in --source-uri",
        ),
    ] {
        let run = lab.ingest(parameters, "--dest-uri sqlite:///db");
        assert_says(&run.exits_with(1).await.log(), &[cause, advice]);
    }
}

//! The commands that set a worker up and look after it.

mod doctor;
mod doctor_sinks;
mod exporters;
mod init;
mod preview;
mod preview_input;
mod sample;
mod status;

use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::support::{Command, Config, Rig, user};

const CONSUMER_INFO: &str = "$JS.API.CONSUMER.INFO.ORDERS.test-sink";
const PULL: &str = "$JS.API.CONSUMER.MSG.NEXT.ORDERS.test-sink";

/// Takes the next message, and answers it unless `answer` is empty.
async fn take(rig: &Rig, answer: &'static str) {
    let client = rig.js.context.client();
    let inbox = client.new_inbox();
    let mut deliveries = client.subscribe(inbox.clone()).await.unwrap();
    client
        .publish_with_reply(PULL, inbox, "1".into())
        .await
        .unwrap();
    let ack_subject = deliveries.next().await.unwrap().reply.unwrap();
    if !answer.is_empty() {
        client.request(ack_subject, answer.into()).await.unwrap();
    }
}

/// What the command prints with `--json`.
async fn report(command: Command, code: i32) -> Value {
    command.arg("--json").exits_with(code).await.json()
}

/// Asserts that `doctor` has this finding, and a fix for each that is not ok.
#[track_caller]
fn assert_found(report: &Value, severity: &str, check: &str, words: &str) {
    let findings = report["findings"].as_array().unwrap();
    for finding in findings {
        assert_eq!(
            finding["fix"].is_null(),
            finding["severity"] == "ok",
            "{finding}"
        );
    }
    let is_it = |finding: &Value| {
        let text = format!(
            "{} {}",
            finding["message"].as_str().unwrap(),
            finding["fix"]
        );
        finding["severity"] == severity && finding["check"] == check && text.contains(words)
    };
    assert!(
        findings.iter().any(is_it),
        "no {severity} of {check} with {words:?} in {report:#}"
    );
}

/// A server with a user for each list of subjects that may be published to.
async fn with_users(users: &[(&str, &[&str])]) -> Rig {
    let users = users
        .iter()
        .map(|(name, publish)| user(name, publish, &["_INBOX.>"]));
    Rig::with_users(Vec::from_iter(users)).await
}

fn as_user(rig: &Rig, user: &str) -> Config {
    let login = json!({"nats": {"user": user, "password": "dummy"}});
    rig.config().with_dead_letters().merge(login)
}

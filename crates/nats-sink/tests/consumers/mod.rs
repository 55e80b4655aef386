//! Consumers, their answers and dead letters, each against a server that is set up for it.

mod answers;
mod backlog;
mod dead_letters;
mod gate;
mod leaders;
mod losses;
mod management;
mod name_clashes;
mod ordinary;
mod permissions;
mod push;
mod refusals;
mod successors;
mod unreadable;

use std::time::Duration;

use async_nats::Subscriber;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};

use crate::support::{CONSUMER, Config, JetStream, Rig, STREAM, assert_says, wait_for};

fn managed(rig: &Rig, consumer_management: Value) -> Config {
    rig.config_with(json!({"consumer_management": consumer_management}))
}

/// Rejects whatever is not JSON, and retries soon.
fn strict(config: Config) -> Config {
    let soon = json!({"retry_backoff_ms": 50, "retry_backoff_max_ms": 200});
    config.strict().measured().merge(json!({"delivery": soon}))
}

/// Asserts that the run is refused in all these words, and stores nothing. Returns the log.
async fn assert_refused(config: &Config, words: &[&str]) -> String {
    let log = config.drain().await.expect_code(1).log();
    assert_says(&log, words);
    assert_eq!(config.stored().len(), 0);
    log
}

/// The consumer's settings, as the server spells them.
async fn settings(rig: &Rig) -> Value {
    let endpoint = format!("CONSUMER.INFO.{STREAM}.{CONSUMER}");
    rig.js.call(&endpoint, json!({})).await["config"].take()
}

/// Has the consumer deliver this many messages, and answers none.
async fn take_without_ack(js: &JetStream, count: usize) {
    let client = js.context.client();
    let inbox = client.new_inbox();
    let deliveries = client.subscribe(inbox.clone()).await.unwrap();
    let next = format!("$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{CONSUMER}");
    let pull = client.publish_with_reply(next, inbox, count.to_string().into());
    pull.await.unwrap();
    let taken = tokio::time::timeout(Duration::from_secs(30), deliveries.take(count).count());
    taken.await.unwrap();
}

/// The payloads of everything that is published to a subject, such as a worker's ACKs.
struct Tap {
    subscriber: Subscriber,
    seen: Vec<String>,
}

impl Tap {
    async fn on(rig: &Rig, subject: &str) -> Self {
        let client = rig.js.context.client();
        let subscriber = client.subscribe(subject.to_owned()).await.unwrap();
        rig.js.call("INFO", json!({})).await;
        let seen = Vec::new();
        Self { subscriber, seen }
    }

    fn count(&mut self, start: &str) -> usize {
        while let Some(Some(message)) = self.subscriber.next().now_or_never() {
            self.seen
                .push(String::from_utf8_lossy(&message.payload).into());
        }
        let seen = self.seen.iter();
        seen.filter(|payload| payload.starts_with(start)).count()
    }

    /// Returns how many payloads have this start, once that is at least `least`.
    async fn wait_for(&mut self, least: usize, start: &str) -> usize {
        wait_for(&format!("{least} of {start:?}"), async || {
            Some(self.count(start)).filter(|count| *count >= least)
        })
        .await
    }
}

//! A hub and a leaf that have the same stream and consumer names.

use serde_json::json;

use super::take_without_ack;
use crate::support::{CONSUMER, Config, JetStream, Rig, STREAM, SUBJECTS, Server, assert_says};

struct Sites {
    hub: Rig,
    leaf: JetStream,
    _leaf_server: Server,
}

impl Sites {
    async fn link(version: &str, shared: &str) -> Option<Self> {
        let listener = "leafnodes { host: 127.0.0.1, port: -1 }";
        let config = format!("jetstream {{ domain: hub }}\n{listener}\n{shared}");
        let mut hub = Server::of_version(version, &config).await?;
        let remote = hub.leaf_config().await;
        let config = format!("jetstream {{ domain: leaf }}\n{remote}\n{shared}");
        let server = Server::of_version(version, &config).await?;
        let leaf = server.jetstream().await;
        server.wait_for_hub().await;
        Some(Self {
            hub: Rig::on(hub).await,
            leaf,
            _leaf_server: server,
        })
    }

    /// A work queue on the leaf, with five messages that await their ACKs.
    async fn add_namesake(&self) {
        let settings = json!({"subjects": ["leaf.>"], "retention": "workqueue"});
        self.leaf.create_stream_with(STREAM, settings).await;
        self.leaf.publish_numbered("leaf.new", 5).await;
        self.leaf.create_consumer(STREAM, CONSUMER, json!({})).await;
        take_without_ack(&self.leaf, 5).await;
    }

    async fn left_on_the_leaf(&self) -> usize {
        self.leaf.messages(STREAM).await.len()
    }
}

const CURE: [&str; 2] = ["another name", "js_ack_fc_v2"];

async fn doctor(config: &Config, code: i32) -> String {
    config.run("doctor", code).await.log()
}

#[tokio::test]
async fn acks_that_another_sites_consumer_would_hear_are_never_sent() {
    let Some(sites) = Sites::link("2.10", "").await else {
        return;
    };
    sites.add_namesake().await;
    sites.hub.js.publish_numbered("orders.new", 5).await;
    let config = sites.hub.config();
    assert_says(&doctor(&config, 1).await, &CURE);
    assert_says(&config.drain().await.expect_code(1).log(), &CURE);
    assert_says(&doctor(&config, 1).await, &CURE);
    assert_eq!(sites.left_on_the_leaf().await, 5);

    let cured = config.as_consumer("another");
    cured.drain().await.expect_code(0);
    assert!(!doctor(&cured, 0).await.contains(CURE[1]));
}

#[tokio::test]
async fn a_namesake_that_appears_during_a_run_ends_it() {
    let Some(sites) = Sites::link("2.15", "").await else {
        return;
    };
    let ours = json!({"filter_subject": SUBJECTS});
    sites.hub.js.create_consumer(STREAM, CONSUMER, ours).await;
    sites.hub.js.publish("orders.new", "{}").await;
    let config = sites.hub.config();
    let mut worker = config.worker();
    sites.hub.wait_until_settled().await;
    // The last probe counts for a second.
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    sites.add_namesake().await;
    sites.hub.js.publish_numbered("orders.new", 4).await;
    assert_eq!(worker.wait_for_exit().await, Some(1));
    assert_says(&worker.log(), &CURE);
    assert_eq!(sites.left_on_the_leaf().await, 5);
}

#[tokio::test]
async fn the_longer_ack_subject_lets_two_sites_share_names() {
    let Some(sites) = Sites::link("2.15", "feature_flags { js_ack_fc_v2: true }").await else {
        return;
    };
    sites.add_namesake().await;
    sites.hub.js.publish_numbered("orders.new", 5).await;
    let config = sites.hub.config();
    config.drain().await.expect_code(0);
    assert_eq!(config.stored().len(), 5);
    assert_eq!(sites.left_on_the_leaf().await, 5);
    assert_says(&doctor(&config, 0).await, &["unless its server uses"]);
}

#[tokio::test]
async fn a_worker_that_starts_idle_beside_a_namesake_sends_no_ack() {
    let Some(sites) = Sites::link("2.10", "").await else {
        return;
    };
    sites.add_namesake().await;
    let config = sites.hub.config();
    let mut worker = config.worker();
    worker.wait_for_log("draining stream").await;
    // The probe that is made at the start has had its time.
    tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
    sites.hub.js.publish_numbered("orders.new", 5).await;
    assert_eq!(worker.wait_for_exit().await, Some(1));
    assert_says(&worker.log(), &CURE);
    assert_eq!(sites.left_on_the_leaf().await, 5);
}

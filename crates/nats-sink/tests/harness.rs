//! The harness's own promises, where a broken one would let other tests pass for nothing.

use serde_json::json;

use crate::support::{CONSUMER, Command, Rig, STREAM, Server};

#[tokio::test]
async fn a_restarted_server_keeps_its_address_messages_and_consumers() {
    let mut rig = Rig::start().await;
    let url = rig.server.url();
    rig.js.publish_numbered("orders.new", 2).await;
    rig.js.publish("orders.new", "third").await;
    assert!(rig.consumer().await.is_none());
    rig.js.create_consumer(STREAM, CONSUMER, json!({})).await;

    rig.restart_server().await;

    assert_eq!(rig.server.url(), url);
    let messages = rig.js.messages(STREAM).await;
    let payloads: Vec<_> = messages.iter().map(|message| &message.payload).collect();
    assert_eq!(payloads, [r#"{"id":1}"#, r#"{"id":2}"#, "third"]);
    assert!(messages[2].headers.is_empty());
    assert_eq!(rig.consumer().await.unwrap().num_pending, 3);
    assert!(rig.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_server_takes_extra_config_and_listens_on_loopback_only() {
    let config = "websocket { host: 127.0.0.1, port: -1, no_tls: true }";
    let mut server = Server::with_config(config).await;

    assert!(server.websocket_url().await.starts_with("ws://127.0.0.1:"));
    let listening = server.process.wait_for_log("client connections").await;
    assert!(listening.ends_with(&format!("127.0.0.1:{}", server.port())));
}

#[tokio::test]
async fn a_server_has_the_version_that_was_asked_for() {
    let Some(server) = Server::of_version("2.9", "").await else {
        return;
    };

    let info = server.jetstream().await.context.client().server_info();
    assert!(info.version.starts_with("2.9."), "{}", info.version);
}

#[tokio::test]
async fn a_command_inherits_no_environment() {
    let printed = Command::new("/usr/bin/env").exits_with(0).await;

    assert_eq!(printed.stdout, "AWS_EC2_METADATA_DISABLED=true\n");
}

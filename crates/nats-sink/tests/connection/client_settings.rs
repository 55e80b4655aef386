use std::time::Duration;

use async_nats::ConnectOptions;
use futures_util::{FutureExt, StreamExt};
use nats_sink_jetstream::connection::Link;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    assert_refused, assert_stores, config, drain, open, round_trip, stock, stocked, wait_for_link,
};
use crate::support::proxy::{Mode, Proxy};
use crate::support::{STREAM, Server, wait_until};

const DEADLINE: Duration = Duration::from_secs(60);

/// A stocked server on which a client that does not log in has these permissions.
async fn serve_with(permissions: &str) -> Server {
    let server = Server::with_config(&format!(
        "no_auth_user: sink\nauthorization {{ timeout: 30, users: [\n\
         {{user: admin, password: dummy}}\n\
         {{user: sink, password: dummy, permissions: {{{permissions}}}}}\n] }}"
    ))
    .await;
    let admin = ConnectOptions::with_user_and_password("admin".into(), "dummy".into());
    stock(&server.url(), admin).await;
    server
}

#[tokio::test]
async fn the_server_is_told_our_name_and_whether_to_echo() {
    let server = Server::start().await;
    for no_echo in [false, true] {
        let proxy = Proxy::to(&server.url()).await;
        let nats = json!({"name": "a \"sink\"", "no_echo": no_echo});
        let (connection, _) = open(&proxy.url(), nats).await;
        let opening = proxy.openings().remove(0);
        let connect = opening.lines().next().unwrap().strip_prefix("CONNECT ");
        let connect: Value = serde_json::from_str(connect.unwrap()).unwrap();
        assert_eq!(connect["name"], "a \"sink\"");

        let mut own = connection.client().subscribe("own").await.unwrap();
        connection.client().publish("own", "".into()).await.unwrap();
        round_trip(&connection).await;
        assert_eq!(own.next().now_or_never().is_none(), no_echo);
    }
}

#[tokio::test]
async fn a_domain_reaches_the_hubs_stream_through_a_leaf_node() {
    let hub_config = "jetstream { domain: hub }\nleafnodes { listen: \"127.0.0.1:-1\" }";
    let (mut hub, _) = stocked(hub_config).await;
    let link = hub.leaf_config().await;
    let leaf = Server::with_config(&format!("jetstream {{ domain: edge }}\n{link}")).await;
    leaf.wait_for_hub().await;

    assert_refused(drain(&config(&leaf.url(), json!({}))), STREAM).await;
    let config = config(&leaf.url(), json!({"jetstream_domain": "hub"}));
    assert_stores(&config, drain(&config)).await;
}

#[tokio::test]
async fn an_inbox_prefix_suits_a_user_who_may_not_read_the_shared_inbox() {
    let server = serve_with("subscribe: [\"_INBOX_sink.>\"]").await;
    let shared = config(&server.url(), json!({}));
    assert_refused(drain(&shared), "permission to subscribe to \"_INBOX.>\"").await;
    let own = config(&server.url(), json!({"inbox_prefix": "_INBOX_sink"}));
    assert_stores(&own, drain(&own)).await;
}

#[tokio::test]
async fn a_denial_names_the_permission_to_whoever_waits_on_that_subject() {
    let server =
        serve_with("publish: {deny: [closed, \"$JS.ACK.>\"]}, subscribe: {deny: [private]}").await;
    let (connection, _) = open(&server.url(), json!({})).await;
    let client = connection.client();
    for (subject, pattern, needed) in [
        ("closed", "closed", "closed"),
        ("$JS.ACK.S.c.1.2.3.4.5", "$JS.ACK.>", "$JS.ACK.S.c.>"),
    ] {
        client.publish(subject, "".into()).await.unwrap();
        let reason = timeout(DEADLINE, connection.denied(pattern)).await.unwrap();
        let expected = format!("the NATS user lacks the permission to publish to \"{needed}\"");
        assert_eq!(reason.as_str(), expected);
    }
    let _private = client.subscribe("private").await.unwrap();
    let reason = timeout(DEADLINE, connection.denied("private"))
        .await
        .unwrap();
    assert!(reason.as_str().ends_with("subscribe to \"private\""));
    assert_eq!(connection.denied("open").now_or_never(), None);
}

#[tokio::test]
async fn a_subscription_holds_twice_the_largest_pull_unread() {
    const COUNT: usize = 20_000;
    let server = Server::start().await;
    let (connection, _) = open(&server.url(), json!({})).await;
    let client = connection.client();
    let unread = client.subscribe("flood").await.unwrap();
    for _ in 0..COUNT {
        client.publish("flood", "".into()).await.unwrap();
    }
    round_trip(&connection).await;
    connection.close().await;
    assert_eq!(timeout(DEADLINE, unread.count()).await.unwrap(), COUNT);
}

#[tokio::test]
async fn the_pending_size_bounds_what_is_queued_in_an_outage_and_all_of_it_is_sent_after() {
    let (server, js) = stocked("").await;
    let proxy = Proxy::to(&server.url()).await;
    let nats = json!({"pending_size_bytes": 8192, "reconnect_time_wait_seconds": 1});
    let (connection, _) = open(&proxy.url(), nats).await;
    proxy.set(Mode::Cut);
    wait_for_link(&connection, |link| *link == Link::Down).await;

    let publish = || {
        connection
            .client()
            .publish("orders.late", "{}".into())
            .now_or_never()
    };
    assert_eq!(std::iter::from_fn(publish).count(), 8);
    proxy.set(Mode::Passing);
    wait_for_link(&connection, |link| *link != Link::Down).await;
    connection.close().await;
    let sent = async || js.messages(STREAM).await.len() == super::ORDERS + 8;
    wait_until("the queue to be sent", sent).await;
}

#[tokio::test]
async fn closing_a_dead_link_ends_with_the_drain_timeout() {
    let server = Server::start().await;
    let proxy = Proxy::to(&server.url()).await;
    let (connection, _) = open(&proxy.url(), json!({"drain_timeout_seconds": 1})).await;
    proxy.set(Mode::Frozen);
    // More than the sockets hold.
    let payload = bytes::Bytes::from(vec![0; 1 << 20]);
    for _ in 0..64 {
        connection
            .client()
            .publish("stuck", payload.clone())
            .await
            .unwrap();
    }
    let well_under_the_default = Duration::from_secs(20);
    timeout(well_under_the_default, connection.close())
        .await
        .unwrap();
    assert!(matches!(*connection.link().borrow(), Link::Closed(_)));
}

use std::time::{Duration, Instant};

use nats_sink_jetstream::connection::Link;
use nats_sink_model::metrics::Counter;
use serde_json::json;

use super::{
    ORDERS, assert_refused, assert_stores, config, drain, open, round_trip, stocked, wait_for_link,
};
use crate::support::proxy::{Mode, Proxy};
use crate::support::{JetStream, Server, assert_says, wait_until};

/// A stocked server with two ways in, as a cluster has.
async fn server_behind_two_proxies() -> (Server, JetStream, [Proxy; 2]) {
    let (server, js) = stocked("").await;
    let proxies = [
        Proxy::to(&server.url()).await,
        Proxy::to(&server.url()).await,
    ];
    (server, js, proxies)
}

fn is_closed(link: &Link) -> bool {
    matches!(link, Link::Closed(_))
}

#[tokio::test]
async fn a_late_server_is_waited_for_and_the_log_says_so() {
    let (mut server, _) = stocked("").await;
    server.stop().await;
    let config = config(&server.url(), json!({"reconnect_time_wait_seconds": 1}));
    let mut worker = drain(&config).spawn();
    worker
        .wait_for_log(&format!("waiting for NATS at {}", server.url()))
        .await;
    server.restart().await;
    assert_eq!(worker.wait_for_exit().await, Some(0));
    assert_eq!(config.stored().len(), ORDERS);
}

#[tokio::test]
async fn a_worker_that_waits_for_ever_logs_little_and_stops_on_a_signal() {
    let (_server, _js, [proxy, _]) = server_behind_two_proxies().await;
    proxy.set(Mode::Cut);
    let nats = json!({"reconnect_time_wait_seconds": 0, "max_reconnect_attempts": -1});
    let config = config(&proxy.url(), nats);
    let mut worker = config.worker();
    wait_until("many attempts", async || proxy.openings().len() > 30).await;
    assert_eq!(worker.terminate().await, Some(0));
    assert!(worker.log().lines().count() < 20, "{}", worker.log());
}

#[tokio::test]
async fn a_seed_list_fails_over_at_the_start_and_later() {
    let (_server, js, [first, second]) = server_behind_two_proxies().await;
    second.set(Mode::Cut);
    let config = config(&second.url(), json!({"urls": [second.url(), first.url()]}));
    let mut worker = config.worker();
    config.wait_until_stored(ORDERS).await;

    second.set(Mode::Passing);
    first.set(Mode::Cut);
    worker
        .wait_for_log(&format!("reconnected to NATS at {}", second.url()))
        .await;
    js.publish("orders.new", "{}").await;
    config.wait_until_stored(ORDERS + 1).await;
    assert_eq!(worker.terminate().await, Some(0));
}

#[tokio::test]
async fn a_seed_that_refuses_us_does_not_hide_one_that_lets_us_in() {
    let locked = Server::with_config("authorization { token: dummy }").await;
    let (server, _) = stocked("").await;
    let urls = [locked.url(), locked.url(), locked.url(), server.url()];
    let config = config(&locked.url(), json!({"urls": urls}));
    assert_stores(&config, drain(&config)).await;
}

#[tokio::test]
async fn with_reconnects_off_the_first_loss_ends_the_run() {
    let (_server, _js, [proxy, _]) = server_behind_two_proxies().await;
    let config = config(&proxy.url(), json!({"allow_reconnect": false}));
    let mut worker = config.worker();
    config.wait_until_stored(ORDERS).await;
    proxy.set(Mode::Cut);
    assert_eq!(worker.wait_for_exit().await, Some(1));
    assert!(worker.log().contains("nats.allow_reconnect is false"));
    assert!(!worker.log().contains("panicked"));
    // One of them was for the deliveries.
    assert_eq!(proxy.openings().len(), 2);

    assert_refused(drain(&config), "nats.allow_reconnect is false").await;
    assert_eq!(proxy.openings().len(), 3);
}

#[tokio::test]
async fn exhausted_reconnects_end_the_run_after_that_many_attempts_on_each_server() {
    let (_server, _js, proxies) = server_behind_two_proxies().await;
    let urls = proxies.each_ref().map(Proxy::url);
    let nats = json!({"urls": urls, "max_reconnect_attempts": 3, "reconnect_time_wait_seconds": 0});
    let config = config(&urls[0], nats);
    let mut worker = config.worker();
    config.wait_until_stored(ORDERS).await;

    let attempts = || proxies.each_ref().map(|proxy| proxy.openings().len());
    let before = attempts();
    proxies.iter().for_each(|proxy| proxy.set(Mode::Cut));
    assert_eq!(worker.wait_for_exit().await, Some(1));
    assert_says(
        &worker.log(),
        &["gave up after nats.max_reconnect_attempts (3)"],
    );
    assert_eq!(attempts(), before.map(|count| count + 3));

    // At the start, the first attempt is no reconnect.
    drain(&config).exits_with(1).await;
    assert_eq!(attempts(), before.map(|count| count + 3 + 4));
}

#[tokio::test]
async fn zero_reconnect_attempts_means_none() {
    let (_server, _js, [proxy, _]) = server_behind_two_proxies().await;
    let (connection, _) = open(&proxy.url(), json!({"max_reconnect_attempts": 0})).await;
    proxy.set(Mode::Cut);
    wait_for_link(&connection, is_closed).await;
    assert_eq!(proxy.openings().len(), 1);
    wait_until("the client to refuse work", async || {
        connection.client().flush().await.is_err()
    })
    .await;
}

#[tokio::test]
async fn each_outage_has_its_own_attempts_and_every_event_is_counted() {
    let (_server, _js, [proxy, _]) = server_behind_two_proxies().await;
    let nats = json!({"max_reconnect_attempts": 1, "reconnect_time_wait_seconds": 1});
    let started = Instant::now();
    let (connection, metrics) = open(&proxy.url(), nats).await;
    for generation in [2, 3] {
        connection.client().force_reconnect().await.unwrap();
        wait_for_link(&connection, |link| *link == Link::Up { generation }).await;
    }
    proxy.set(Mode::Cut);
    wait_for_link(&connection, is_closed).await;

    assert!(
        started.elapsed() >= Duration::from_secs(3),
        "a wait was skipped"
    );
    let counters = [
        Counter::NatsConnectionDisconnected,
        Counter::NatsConnectionReconnected,
        Counter::NatsAsyncErrors,
        Counter::NatsConnectionClosed,
    ];
    assert_eq!(
        counters.map(|counter| metrics.counter(counter)),
        [3, 2, 1, 1]
    );
}

#[tokio::test]
async fn a_silent_link_is_given_up_after_the_outstanding_pings() {
    let (_server, _js, [proxy, _]) = server_behind_two_proxies().await;
    let nats =
        json!({"ping_interval_seconds": 1, "max_outstanding_pings": 5, "allow_reconnect": false});
    let (connection, _) = open(&proxy.url(), nats).await;
    let last_heard = Instant::now();
    round_trip(&connection).await;
    proxy.set(Mode::Frozen);
    wait_for_link(&connection, is_closed).await;
    assert!(
        last_heard.elapsed() >= Duration::from_secs(4),
        "gave up early"
    );
}

#[tokio::test]
async fn a_server_that_never_answers_runs_into_the_connect_timeout() {
    let (_server, _js, [proxy, _]) = server_behind_two_proxies().await;
    proxy.set(Mode::Frozen);
    let nats = json!({"connect_timeout_seconds": 1, "allow_reconnect": false});
    let config = config(&proxy.url(), nats);
    let words = "no answer within nats.connect_timeout_seconds";
    assert_refused(drain(&config), words).await;
}

#[tokio::test]
async fn a_server_that_joins_the_cluster_is_counted_and_failed_over_to() {
    let member = |name: &str, route: &str| {
        let cluster = format!("name: tests, listen: \"127.0.0.1:-1\", routes: [{route:?}]");
        format!("server_name: {name}\ncluster {{ {cluster} }}")
    };
    // A member with JetStream must have a route, and the first has nobody to point to.
    let (_server, _js, [nowhere, _]) = server_behind_two_proxies().await;
    nowhere.set(Mode::Cut);
    let mut first = Server::with_config(&member("first", &nowhere.url())).await;
    let (connection, metrics) = open(&first.url(), json!({})).await;
    let route = format!("nats://{}", first.address_for("route").await);
    let second = Server::with_config(&member("second", &route)).await;

    let discovered = || metrics.counter(Counter::NatsDiscoveredServers);
    wait_until("a discovery", async || discovered() > 0).await;
    assert_eq!(discovered(), 1);
    first.process.kill();
    wait_for_link(&connection, |link| *link == Link::Up { generation: 2 }).await;
    let port = async || connection.client().server_info().port == second.port();
    wait_until("the second server's greeting", port).await;
}

use serde_json::json;

use super::{ORDERS, PLAIN_WEBSOCKET, assert_refused, assert_stores, config, drain, stocked};
use crate::support::certificates::{Certificate, for_loopback};
use crate::support::proxy::{Mode, Proxy};
use crate::support::{Server, assert_hides};

const ORIGIN: &str = "https://sink.invalid";

/// A stocked server that refuses a handshake from any other origin, and its `wss://` URL.
async fn serve_securely(certificate: &Certificate) -> (Server, String) {
    let tls = certificate.server_config(None);
    let websocket =
        format!("websocket {{\nlisten: \"127.0.0.1:-1\"\nallowed_origins: [{ORIGIN:?}]\n{tls}\n}}");
    let (mut server, _) = stocked(&websocket).await;
    let url = server.websocket_url().await;
    (server, url)
}

#[tokio::test]
async fn ws_carries_the_orders() {
    let (mut server, _) = stocked(PLAIN_WEBSOCKET).await;
    let config = config(&server.websocket_url().await, json!({}));
    assert_stores(&config, drain(&config)).await;
}

#[tokio::test]
async fn wss_checks_the_certificate_with_headers_and_without() {
    let (authority, other_authority) = (Certificate::authority(), Certificate::authority());
    let certificate = authority.issue(for_loopback());
    let (_server, url) = serve_securely(&certificate).await;
    for headers in [json!({}), json!({"Origin": ORIGIN})] {
        let trusting = |url: &str, whom: &Certificate| {
            config(
                url,
                json!({"tls_ca_file": whom.file(), "websocket_headers": headers}),
            )
        };
        let words = "not signed by anyone we trust";
        assert_refused(drain(&trusting(&url, &other_authority)), words).await;
        // A CA file asks for TLS, whatever the scheme.
        for url in [url.clone(), url.replace("wss:", "ws:")] {
            let config = trusting(&url, &authority);
            assert_stores(&config, drain(&config)).await;
        }
    }
}

#[tokio::test]
async fn a_refused_handshake_points_to_the_headers() {
    let certificate = Certificate::self_signed(for_loopback());
    let (_server, url) = serve_securely(&certificate).await;
    let headers = json!({"Origin": "https://elsewhere.invalid"});
    let nats = json!({"tls_ca_file": certificate.file(), "websocket_headers": headers});
    let config = config(&url, nats);
    let words = format!("{url}: the WebSocket handshake was refused");
    assert_refused(drain(&config), &words).await;
}

#[tokio::test]
async fn headers_reach_a_proxy_on_every_connection_and_no_log() {
    let (mut server, js) = stocked(PLAIN_WEBSOCKET).await;
    let proxy = Proxy::to(&server.websocket_url().await).await;
    let host = format!("127.0.0.1:{}", proxy.port);
    let config = config(
        &format!("ws://{host}/nats?key=dummy-s3cret"),
        json!({
            "websocket_headers": {"X-Site": "Zürich 7"},
            "websocket_headers_env": {"Authorization": "GATEWAY"},
        }),
    );
    let mut log = assert_refused(drain(&config), "GATEWAY, which nats.websocket_headers_env").await;
    let run = drain(&config).env("GATEWAY", "s3cret\r\nX-B: c");
    log += &assert_refused(run, "one line").await;
    assert!(proxy.openings().is_empty());

    let run = config.command("run").args(["--log-level", "DEBUG"]);
    let mut worker = run.env("GATEWAY", "Bearer dummy-s3cret\n").spawn();
    config.wait_until_stored(ORDERS).await;
    proxy.set(Mode::Cut);
    worker
        .wait_for_log(&format!("lost the connection to NATS at ws://{host}"))
        .await;
    proxy.set(Mode::Passing);
    // Far larger than the buffers on the way.
    js.publish("orders.new", "x".repeat(900_000)).await;
    config.wait_until_stored(ORDERS + 1).await;
    assert_eq!(worker.terminate().await, Some(0));

    let mut requests = proxy.openings();
    requests.retain(|request| !request.is_empty());
    assert_eq!(requests.len(), 2);
    let start = format!(
        "GET /nats?key=dummy-s3cret HTTP/1.1\r\nHost: {host}\r\n\
         X-Site: Zürich 7\r\nAuthorization: Bearer dummy-s3cret\r\n"
    );
    for request in requests {
        assert!(request.starts_with(&start), "{request}");
        assert_eq!(request.to_lowercase().matches("host:").count(), 1);
    }
    assert_hides(&(log + &worker.log()), "s3cret");
}

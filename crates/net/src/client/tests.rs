use hyper_util::client::proxy::matcher::Matcher;
use rustls::pki_types::PrivateKeyDer;

use super::*;
use crate::recorder::{Recorder, Reply};

fn post(url: &str) -> Request<Bytes> {
    Request::post(url).body("hello".into()).unwrap()
}

fn patient() -> ClientOptions {
    ClientOptions {
        timeout: Duration::from_secs(60),
        ..ClientOptions::default()
    }
}

#[tokio::test]
async fn requests_share_one_connection() {
    let server = Recorder::scripted([Reply::status(201).body("done")]);
    let client = Client::new(patient());
    for _ in 0..300 {
        let response = client.send(&post(&server.url("/in?a=1"))).await.unwrap();
        assert_eq!(response.status, 201);
        assert_eq!(response.body.unwrap(), "done");
    }
    let seen = &server.requests()[299];
    assert_eq!((&*seen.target, seen.text()), ("/in?a=1", "hello"));
    assert_eq!(seen.header("host"), server.url("").strip_prefix("http://"));
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let server = Recorder::scripted([Reply::status(307).header("location", "/other")]);
    let response = Client::new(patient()).send(&post(&server.url(""))).await;
    assert_eq!(response.unwrap().status, 307);
    let targets: Vec<_> = server.take().into_iter().map(|r| r.target).collect();
    assert_eq!(targets, ["/"]);
}

#[tokio::test]
async fn only_a_kept_connection_that_ends_is_tried_again() {
    let closing = Reply::status(200).header("connection", "close");
    let (ok, end) = (Reply::status(200), Reply::hang_up());
    let server = Recorder::scripted([ok, end.clone(), closing, end]);
    let (client, request) = (Client::new(patient()), post(&server.url("/secret")));
    client.send(&request).await.unwrap();
    client.send(&request).await.unwrap();
    let error = client.send(&request).await.unwrap_err().to_string();
    assert!(error.starts_with("no answer from 127.0.0.1:"), "{error}");
    assert!(!error.contains("secret"), "{error}");
    assert_eq!((server.requests().len(), server.connections()), (4, 3));
}

#[tokio::test]
async fn a_body_over_the_limit_is_an_error_but_its_status_holds() {
    let replies = [65_537, 65_536].map(|size| Reply::status(200).body(vec![0; size]));
    let server = Recorder::scripted(replies);
    let (client, request) = (Client::new(patient()), post(&server.url("/")));
    let long = client.send(&request).await.unwrap();
    assert_eq!(long.status, 200);
    assert!(long.body.unwrap_err().as_str().contains("65536 bytes"));
    let fitting = client.send(&request).await.unwrap();
    assert_eq!(fitting.body.unwrap().len(), 65_536);
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let server = Recorder::scripted([Reply::status(200).after(Duration::from_secs(600))]);
    let client = Client::new(ClientOptions {
        timeout: Duration::from_millis(50),
        ..patient()
    });
    let error = client.send(&post(&server.url("/"))).await.unwrap_err();
    assert!(error.as_str().ends_with("did not answer within 50ms"));
}

#[tokio::test]
async fn a_certificate_must_be_trusted() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let chain = vec![made.cert.der().clone()];
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = config.with_single_cert(chain.clone(), key).unwrap();
    let server = Recorder::start_tls(config, |_| Reply::status(204));
    let send = async |trust| {
        let client = Client::new(ClientOptions { trust, ..patient() });
        client.send(&post(&server.url("/"))).await
    };
    let error = send(Trust::System).await.unwrap_err();
    assert!(error.as_str().contains("certificate"), "{error}");
    assert!(server.requests().is_empty());
    assert_eq!(send(Trust::File(chain)).await.unwrap().status, 204);
    assert_eq!(send(Trust::Anyone).await.unwrap().status, 204);
}

#[tokio::test]
async fn a_proxy_is_asked_for_a_tunnel_with_its_login() {
    let proxy = Recorder::scripted([Reply::status(407), Reply::status(200)]);
    let address = proxy.url("").replace("//", "//user:word@");
    let uri: Uri = proxy.url("/").replace("http", "https").parse().unwrap();
    let matcher = Matcher::builder().https(address).build();
    let (chosen, origin) = (matcher.intercept(&uri).unwrap(), Origin::of(&uri).unwrap());
    let refusal = dialer::tunnel(&chosen, &origin).await.unwrap_err();
    assert_eq!(refusal, "it answered HTTP 407");
    dialer::tunnel(&chosen, &origin).await.unwrap();
    let seen = &proxy.requests()[1];
    assert_eq!(seen.method, "CONNECT");
    assert_eq!(seen.target, origin.to_string());
    let login = seen.header("proxy-authorization");
    assert_eq!(login, Some("Basic dXNlcjp3b3Jk"));
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let wait = |text: &'static str| {
        let mut headers = http::HeaderMap::new();
        headers.insert("retry-after", HeaderValue::from_static(text));
        let now = HeaderValue::from_static("Sun, 06 Nov 1994 08:49:37 GMT");
        headers.insert("date", now);
        let response = Response {
            status: http::StatusCode::TOO_MANY_REQUESTS,
            headers,
            body: Ok(Bytes::new()),
        };
        response.retry_after().map(|wait| wait.as_secs())
    };
    assert_eq!(wait("7"), Some(7));
    assert_eq!(wait("99999999999999999999999"), Some(u64::MAX));
    assert_eq!(wait("Sun, 06 Nov 1994 08:50:07 GMT"), Some(30));
    assert_eq!(wait("Sun, 06 Nov 1994 08:00:00 GMT"), Some(0));
    assert_eq!([wait("-1"), wait("soon"), wait("")], [None; 3]);
}

//! The sinks that call an HTTP service, run by the real executable.

mod blame;

use nats_sink_model::record::Sha256;
use nats_sink_net::recorder::{Recorder, Reply};
use serde_json::{Value, json};

use crate::support::{Command, Config, KEY, Rig, http_sink, wait_until};

fn with_sink(config: Config, sink: Value) -> Config {
    let retries = json!({"retry_backoff_ms": 10, "retry_backoff_max_ms": 50, "max_retries": 1000});
    let config = config.with_sink(sink).with_dead_letters();
    config.merge(json!({"delivery": retries}))
}

#[tokio::test]
async fn while_an_endpoint_answers_404_nothing_is_acknowledged_or_dead_lettered() {
    let (rig, server) = (Rig::start().await, Recorder::scripted([Reply::status(404)]));
    rig.js.publish_numbered("orders.new", 20).await;
    let sink = http_sink(&server.url("/in"));
    let config = with_sink(rig.config(), sink);
    let mut worker = config.worker();
    worker.wait_for_log("HTTP 404").await;
    wait_until("three attempts", async || server.requests().len() >= 3).await;
    let held = rig.consumer().await.unwrap();
    assert_eq!(held.num_pending + held.num_ack_pending as u64, 20);

    let (accept, accepted) = std::sync::mpsc::channel();
    server.answer(move |request| {
        accept
            .send(request.header("idempotency-key").unwrap().to_owned())
            .ok();
        Reply::status(200)
    });
    rig.wait_until_settled().await;
    let keys: std::collections::BTreeSet<_> = accepted.try_iter().collect();
    assert_eq!(keys.len(), 20);
    assert!(rig.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_status_that_every_message_gets_rejects_none_and_one_bad_message_is_rejected_alone() {
    for status in [400, 415, 500] {
        let rig = Rig::start().await;
        let server = Recorder::scripted([Reply::status(status)]);
        rig.js.publish("orders.bad", "{}").await;
        rig.js.publish_numbered("orders.new", 5).await;
        let sink = http_sink(&server.url("/in"));
        let config = with_sink(rig.config(), sink);
        let _worker = config.worker();
        wait_until("many attempts", async || server.requests().len() >= 30).await;
        assert!(rig.dead_letters().await.is_empty(), "{status}");
        server.answer(move |request| {
            let is_bad = String::from_utf8_lossy(&request.body).contains("orders.bad");
            Reply::status(if is_bad { status } else { 200 })
        });
        wait_until("the bad message to be rejected", async || {
            rig.js.publish("orders.new", "{}").await;
            !rig.dead_letters().await.is_empty()
        })
        .await;
        rig.wait_until_settled().await;
        assert_eq!(rig.dead_letters().await.len(), 1, "{status}");
    }
}

#[tokio::test]
async fn each_delivery_of_a_message_is_the_same_request_and_no_other_message_has_its_key() {
    let server = Recorder::scripted([Reply::status(200).body(r#"{"primaryKey":"a"}"#)]);
    let stages =
        json!({"custody": {"enabled": true}, "encryption": {"enabled": true, "key_b64": KEY}});
    for mut sink in [
        json!({"type": "http", "url": server.url("/in")}),
        json!({"type": "foundry", "stream_push_url": server.url("/in"), "bearer_token_env": "T"}),
        json!({"type": "gotham", "gotham_base_url": server.url(""), "bearer_token_env": "T",
               "object_type": "a.b", "external_id_property_type": "p.id",
               "subject_property_type": "p.subject", "payload_property_type": "p.payload",
               "metadata_property_type": "p.metadata", "custody_property_type": "p.custody"}),
    ] {
        sink["allow_http_for_local_testing"] = true.into();
        let rig = Rig::start().await;
        let config = with_sink(rig.config(), sink).merge(stages.clone());
        let succeed = async |command: Command| command.env("T", "dummy").exits_with(0).await;
        let drain = async |config: &Config, consumer: &str| {
            let config = config.as_consumer(consumer);
            succeed(config.command("run").arg("--until-drained")).await;
        };
        rig.js.publish("orders.new", "4821").await;
        drain(&config, "one").await;
        drain(&config, "another").await;
        let replay = config.command("replay");
        succeed(replay.args(["--start-sequence", "1", "--execute"])).await;
        let spool = json!({"sink": {"type": "spool", "allow_unencrypted": true}});
        for edge in [rig.config_with(stages.clone()), rig.config()] {
            let edge = edge.merge(spool.clone());
            drain(&edge, &format!("edge-{}", server.requests().len())).await;
            succeed(edge.command("replay-spool").arg(config.save())).await;
        }
        let sent = server.take();
        assert_eq!(sent.len(), 5);
        for request in &sent {
            let text = |body| String::from_utf8_lossy(body).into_owned();
            assert_eq!(text(&request.body), text(&sent[0].body));
            assert_eq!(request.headers, sent[0].headers);
        }
        if config.json["sink"]["type"] == "http" {
            let body: Value = serde_json::from_slice(&sent[0].body).unwrap();
            let mut metadata = body["metadata"].clone();
            let times = metadata["timestamps"].as_object_mut().unwrap();
            times.retain(|name, _| !name.starts_with("stored_at"));
            let hash = Sha256::of(metadata.to_string().as_bytes()).to_string();
            assert_eq!(body["custody"]["metadata_hash"], hash);
        }

        let rig = Rig::with_payloads(["4821"]).await;
        drain(
            &config.merge(json!({"nats": {"url": rig.server.url()}})),
            "one",
        )
        .await;
        let key = |body: &[u8]| {
            let text = String::from_utf8_lossy(body);
            let (_, rest) = text.split_once("stream-sequence:ORDERS:1:").unwrap();
            rest[..19].to_owned()
        };
        assert_ne!(key(&server.take()[0].body), key(&sent[0].body));
    }
}

#[tokio::test]
async fn a_private_certificate_is_trusted_through_ssl_cert_file() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let tls = rustls::ServerConfig::builder_with_provider(provider.into());
    let tls = tls
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let tls = tls
        .with_single_cert(vec![made.cert.der().clone()], key)
        .unwrap();
    let server = Recorder::start_tls(tls, |_| Reply::status(200));
    let sink = json!({"type": "http", "url": server.url("/in")});
    let config = with_sink(Config::offline(), sink);
    let refused = config.run("test-sink", 1).await;
    assert!(refused.stderr.contains("certificate"), "{}", refused.stderr);
    let file = config.directory().join("ca.pem");
    std::fs::write(&file, made.cert.pem()).unwrap();
    let test = config.command("test-sink").env("SSL_CERT_FILE", &file);
    test.exits_with(0).await;
}

#[tokio::test]
async fn validate_and_run_say_that_a_sink_is_not_tested_against_its_service() {
    const NOTE: &str = "Note: not tested against the real service: foundry\n";
    let (rig, server) = (Rig::start().await, Recorder::scripted([Reply::status(204)]));
    rig.js.publish("orders.new", "{}").await;
    let config = with_sink(
        rig.config(),
        json!({"type": "foundry", "stream_push_url": server.url("/push"),
               "bearer_token_env": "TOKEN", "allow_http_for_local_testing": true}),
    );
    let validated = config.run("validate", 0).await;
    assert_eq!(validated.stderr, NOTE);
    let run = config.command("run --until-drained").env("TOKEN", "dummy");
    assert!(run.exits_with(0).await.stderr.starts_with(NOTE));
    assert_eq!(server.requests().len(), 1);
    assert_eq!(rig.config().command("validate").finish().await.stderr, "");
}

/// `variable` holds a sink section as JSON. The variables that it names are passed on.
async fn write_to_a_real_service(variable: &str) {
    let section = std::env::var(variable).expect(variable);
    let sink: Value = serde_json::from_str(&section).expect("a sink section");
    let rig = Rig::start().await;
    rig.js.publish_numbered("orders.live-test", 3).await;
    let config = rig.config().with_dead_letters().with_sink(sink.clone());
    let mut run = config.command("run").arg("--until-drained");
    let named = sink
        .as_object()
        .unwrap()
        .iter()
        .filter(|(key, _)| key.ends_with("_env"));
    let named = named.filter_map(|(_, name)| name.as_str());
    for name in named.chain(["HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE"]) {
        if let Some(value) = std::env::var_os(name) {
            run = run.env(name, value);
        }
    }
    let log = run.exits_with(0).await.log();
    assert!(rig.dead_letters().await.is_empty(), "{log}");
}

#[tokio::test]
#[ignore = "needs Foundry, named in NATS_SINK_LIVE_FOUNDRY"]
async fn live_foundry_accepts_three_records() {
    write_to_a_real_service("NATS_SINK_LIVE_FOUNDRY").await;
}

#[tokio::test]
#[ignore = "needs Gotham, named in NATS_SINK_LIVE_GOTHAM"]
async fn live_gotham_creates_three_objects() {
    write_to_a_real_service("NATS_SINK_LIVE_GOTHAM").await;
}

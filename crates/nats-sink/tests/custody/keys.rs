//! `keygen`, `decrypt` and `sign`.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::drain;
use crate::support::{
    Command, Config, KEY, OTHER_KEY, PUBLIC_KEY, Rig, files_under, nats_sink, project_root,
};

async fn keygen(kind: &str) -> Value {
    let keygen = nats_sink(["keygen", "--type", kind]);
    keygen.exits_with(0).await.json()
}

#[tokio::test]
async fn keygen_prints_a_fresh_key_and_a_public_one_only_for_ed25519() {
    for kind in ["aes-256", "hmac", "ed25519"] {
        let (one, other) = (keygen(kind).await, keygen(kind).await);
        let key = BASE64_STANDARD.decode(one["key_b64"].as_str().unwrap());
        assert_eq!(key.unwrap().len(), 32);
        assert_ne!(one, other);
        assert_eq!(one["public_key_b64"].is_string(), kind == "ed25519");
    }
}

/// Through a file, because the harness reads output as text.
async fn decrypted(config: &Config, options: &[&str]) -> Vec<u8> {
    let script = r#"exec "$0" decrypt --key old=OLD --key new=NEW "$@" > plain"#;
    let command = Command::new("/bin/sh").args(["-c", script, env!("CARGO_BIN_EXE_nats-sink")]);
    let command = command.args(options).env("OLD", KEY).env("NEW", OTHER_KEY);
    command.current_dir(config.directory()).exits_with(0).await;
    fs::read(config.directory().join("plain")).unwrap()
}

#[tokio::test]
async fn decrypt_restores_the_exact_bytes_across_key_generations() {
    let rig = Rig::start().await;
    let key = |id, key| json!({"enabled": true, "key_id": id, "key_b64": key});
    let sent: [&'static [u8]; 3] = [b" {\"a\": 1.10}\n", b"\xff\x00", b"refused"];
    let old = rig.config_with(json!({"encryption": key("old", KEY)}));
    let old = old.with_dead_letters();
    rig.js.publish("orders.new", sent[0]).await;
    drain(&old).await;
    let new = old.merge(json!({
        "encryption": key("new", OTHER_KEY),
        "sink": {"payload_mode": "bytes_envelope", "compression": "gzip"},
        "pre_sink_policy": {"enabled": true, "unmatched_subject_action": "allow", "rules": [{"subject": "orders.vip", "require_priority": true}]},
    }));
    rig.js.publish("orders.new", sent[1]).await;
    rig.js.publish("orders.vip", sent[2]).await;
    drain(&new).await;
    let (mut files, letter) = (files_under(&new.output()), new.directory().join("letter"));
    fs::write(&letter, &rig.dead_letters().await[0].payload).unwrap();
    files.push(letter);
    let saved = new.save().display().to_string();
    for ((file, sent), sequence) in files.iter().zip(sent).zip(["1", "2", "3"]) {
        assert_eq!(decrypted(&new, &[file.to_str().unwrap()]).await, sent);
        assert_eq!(
            decrypted(&new, &[&saved, "--sequence", sequence]).await,
            sent
        );
    }
    let wrong = nats_sink(["decrypt", "--key", "old=K"])
        .arg(&files[0])
        .env("K", OTHER_KEY);
    let refusal = wrong.exits_with(1).await;
    assert!(refusal.stdout.is_empty() && refusal.stderr.contains("--key old=ENV_NAME"));

    let spool = rig.config_with(json!({
        "nats": {"consumer": "to-spool", "subject": "orders.vip"},
        "encryption": key("old", KEY),
        "sink": {"type": "spool", "encryption": key("new", OTHER_KEY)},
    }));
    drain(&spool).await;
    let file = files_under(&spool.output()).pop().unwrap();
    assert_eq!(decrypted(&spool, &[file.to_str().unwrap()]).await, sent[2]);
}

#[tokio::test]
async fn decrypt_prints_a_clear_body_that_only_looks_like_an_envelope_and_no_damaged_envelope() {
    let rig = Rig::start().await;
    let sent = r#"{"_nats_sinks_encryption":{"x":1}}"#;
    rig.js.publish("orders.new", sent).await;
    let archive = |config: &Config| {
        // A spool file has a member of this name too.
        let field = json!({"name": "priority_rank", "from": "$.rank", "type": "integer"});
        let url = format!("file://{}", config.output().display());
        json!({"type": "archive", "directory": null, "url": url, "format": "jsonl", "fields": [field]})
    };
    let [file, wrapped, spool, lines] = [(); 4].map(|()| rig.config());
    let sinks = [
        (json!({}), file),
        (json!({"payload_mode": "text_envelope"}), wrapped),
        (json!({"type": "spool", "allow_unencrypted": true}), spool),
        (archive(&lines), lines),
    ];
    for (number, (sink, config)) in sinks.into_iter().enumerate() {
        let config =
            config.merge(json!({"nats": {"consumer": format!("c{number}")}, "sink": sink}));
        drain(&config).await;
        let file = files_under(&config.output()).pop().unwrap();
        let saved = config.save().display().to_string();
        for options in [&[file.to_str().unwrap()][..], &[&saved, "--sequence", "1"]] {
            assert_eq!(decrypted(&config, options).await, sent.as_bytes(), "{sink}");
        }
    }

    let sealed = rig.config().encrypted();
    drain(&sealed).await;
    let file = files_under(&sealed.output()).pop().unwrap();
    let text = fs::read_to_string(&file).unwrap();
    fs::write(&file, text.replace(r#""nonce":"#, r#""other":"#)).unwrap();
    let refusal = nats_sink(["decrypt"]).arg(&file).exits_with(1).await;
    assert!(refusal.stdout.is_empty() && refusal.stderr.contains("nonce is missing"));
}

fn requiring(config: Config, algorithm: &str, key: &str) -> Config {
    let rule =
        json!({"subject": "orders.>", "algorithm": algorithm, "key_id": "k1", "key_b64": key});
    fs::write(config.directory().join("payload"), r#"{"id":1}"#).unwrap();
    config.merge(json!({"message_authenticity": {"enabled": true, "rules": [rule]}}))
}

async fn sign(config: &Config, private_key: &str) -> String {
    let command = config.command("sign").env("K", private_key);
    let command = command.words("payload --subject orders.new --key-env K");
    let command = command.args(["-H", "Nats-Msg-Id: o-1"]);
    command.exits_with(0).await.stdout
}

#[tokio::test]
async fn sign_prints_the_vectors_in_the_docs() {
    let page = fs::read_to_string(project_root().join("docs/custody.md")).unwrap();
    for (algorithm, key) in [("hmac-sha256", KEY), ("ed25519", PUBLIC_KEY)] {
        let config = requiring(Config::offline(), algorithm, key);
        let headers = sign(&config, KEY).await;
        assert!(
            headers.lines().count() == 3 && page.contains(&headers),
            "{headers}"
        );
    }
}

#[tokio::test]
async fn a_worker_accepts_what_a_new_key_signed_and_nothing_else() {
    let (rig, pair) = (Rig::start().await, keygen("ed25519").await);
    let [private, public] = ["key_b64", "public_key_b64"].map(|key| pair[key].as_str().unwrap());
    let mut config = requiring(rig.config().with_dead_letters(), "ed25519", public)
        .merge(json!({"message_metadata": {"priority": {"default": "low"}}}));
    config.json["message_authenticity"]["rules"][0]["signed_fields"] =
        json!(["priority", "subject"]);
    let printed = sign(&config, private).await;
    let headers: Vec<_> = printed.lines().flat_map(|it| it.split_once(": ")).collect();
    for payload in [r#"{"id":1}"#, r#"{"id":2}"#] {
        rig.publish(&headers, payload).await;
    }
    drain(&config).await;
    assert_eq!(config.stored().len(), 1);
    assert_eq!(rig.dead_letters().await.len(), 1);
}

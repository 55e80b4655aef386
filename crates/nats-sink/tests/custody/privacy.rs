//! Nothing that is stored or printed lets someone test a guess at an encrypted payload.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nats_sink_model::record::Sha256;
use serde_json::{Value, json};

use super::{
    EVERYTHING, STREAM_TOO, Verdict, chains, drain, drain_with_nats_sinks, verify, with_ledger,
};
use crate::support::{KEY, Minio, OTHER_KEY, Rig, STREAM, files_under, mode_of, nats_sink};

const PIN: &str = r#"{"pin":"4821"}"#;
const OTHER_PIN: &str = r#"{"pin":"4822"}"#;

/// The names and contents of the files.
fn everything_under(directory: &Path) -> String {
    let show = |path: &Path| {
        let content = fs::read(path).unwrap();
        format!("{}{}", path.display(), String::from_utf8_lossy(&content))
    };
    files_under(directory).iter().map(|it| show(it)).collect()
}

#[track_caller]
fn assert_keeps_the_secret(text: &str) {
    for secret in ["\"pin\"", &Sha256::of(PIN.as_bytes()).to_string()[..16]] {
        assert!(!text.contains(secret), "{secret} is in {text}");
    }
}

#[tokio::test]
async fn no_unkeyed_digest_is_stored_or_printed_and_duplicates_are_still_known() {
    let rig = Rig::with_payloads([PIN, PIN, OTHER_PIN]).await;
    let sinks: [(Value, u64); 4] = [
        (json!({}), 3),
        (json!({"filename_strategy": "payload_sha256"}), 2),
        (
            json!({"type": "review_package", "enabled": true, "include_payload": true}),
            3,
        ),
        (json!({"type": "spool", "allow_unencrypted": true}), 3),
    ];
    for (number, (sink, records)) in sinks.into_iter().enumerate() {
        let config = with_ledger(rig.config_with(json!({ "sink": sink }))).encrypted();
        drain(&config.as_consumer(&format!("first-{number}"))).await;
        let config = config.as_consumer(&format!("second-{number}"));
        let again = drain(&config).await.stdout;
        assert!(again.starts_with("Stored 0,"), "{again}");
        let verdict = verify(&config, &EVERYTHING).await;
        verdict.finds(&[]).counts("matched_sealed", records);
        assert_keeps_the_secret(&everything_under(config.directory()));
    }
    let config = rig.config().encrypted();
    let trace = config.command("trace").args(["--sequence", "1"]);
    let inspect = config.command("inspect-ordered");
    for command in [
        trace,
        inspect.args(["--format", "jsonl", "--max-messages", "1"]),
    ] {
        let log = command.finish().await.log();
        assert!(log.contains("orders.new"), "{log}");
        assert_keeps_the_secret(&log);
    }
}

#[tokio::test]
async fn a_dead_letter_and_its_correction_hold_no_unkeyed_digest() {
    let rig = Rig::with_payloads([PIN]).await;
    let config = rig.config().with_dead_letters().encrypted();
    let limit = |bytes: u32| json!({"size_policy": {"enabled": true, "max_payload_bytes": bytes}});
    config.changed(limit(1)).drain().await.expect_code(0);
    assert_keeps_the_secret(&String::from_utf8_lossy(
        &rig.dead_letters().await[0].payload,
    ));
    let config = config.merge(limit(1000));
    fs::write(config.directory().join("fixed.json"), "{}").unwrap();
    let words = "--sequence 1 --payload fixed.json --execute".split(' ');
    let redrive = config.command("dlq redrive").args(words);
    redrive.exits_with(0).await;
    assert_keeps_the_secret(&everything_under(&config.output()));
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict.finds(&[]).counts("corrected", 1);
}

#[tokio::test]
async fn after_a_change_of_keys_a_message_is_a_duplicate_and_verify_says_what_it_compared() {
    let rig = Rig::with_payloads([PIN]).await;
    let first = rig.config().encrypted();
    first.drain().await.expect_code(0);
    let next = json!({"encryption": {"key_id": "next", "key_b64": OTHER_KEY}});
    let config = first.as_consumer("second").merge(next);
    config.drain().await.expect_code(0);
    assert_eq!(config.stored().len(), 1);
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict.finds(&[]).counts("matched_by_size", 1);
    let with_key = |key| {
        let command = config.command("verify").args(STREAM_TOO);
        Verdict::of(command.args(["--key", "default=OLD"]).env("OLD", key))
    };
    with_key(KEY).await.finds(&[]).counts("matched_sealed", 1);
    with_key(OTHER_KEY).await.finds(&["altered 1"]);
}

#[tokio::test]
async fn what_was_named_by_an_unkeyed_digest_is_still_a_duplicate() {
    let rig = Rig::with_payloads([PIN]).await;
    let plain = rig.config();
    let plain = plain.merge(json!({"sink": {"filename_strategy": "payload_sha256"}}));
    let mut configs = vec![plain];
    let minio = Minio::start().await;
    if let Some(minio) = &minio {
        minio.bucket("pins").await;
        let mut config = rig.config();
        config.json["sink"] = minio.connection();
        let sink = json!({"type": "s3", "bucket": "pins", "key_strategy": "payload_sha256"});
        configs.push(config.merge(json!({ "sink": sink })));
    }
    // In clear, nats-sinks gives the names that 0.1.0 gave to encrypted payloads too.
    for (number, config) in configs.iter().enumerate() {
        drain_with_nats_sinks(&rig, &config.as_consumer(&format!("old-{number}")), 1).await;
    }
    rig.js.publish("orders.new", OTHER_PIN).await;
    for (number, config) in configs.iter().enumerate() {
        let config = config.as_consumer(&format!("new-{number}")).encrypted();
        let summary = config.drain().await.expect_code(0).stdout;
        assert!(summary.starts_with("Stored 1,"), "{summary}");
    }
}

#[tokio::test]
async fn the_ledger_and_a_new_config_are_private_until_widened() {
    let rig = Rig::with_payloads([PIN]).await;
    let widened = json!({"custody": {"ledger": {"file_permissions": "0660"}}});
    for (change, expected) in [(json!({}), [0o600, 0o700]), (widened, [0o660, 0o770])] {
        let config = with_ledger(rig.config()).merge(change);
        drain(&config).await;
        let chain = &chains(&config)[0];
        assert_eq!([mode_of(chain), mode_of(chain.parent().unwrap())], expected);
    }
    let config = rig.config();
    let file = config.directory().join("new.json");
    for _ in ["new", "overwritten"] {
        let init = nats_sink(["init", "--url", &rig.server.url(), "--stream", STREAM]);
        let init = init.args(["--overwrite", "--output"]).arg(&file);
        init.exits_with(0).await;
        assert_eq!(mode_of(&file), 0o600);
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    }
}

use std::fs;

use nats_sink_model::record::Sha256;
use serde_json::json;

use super::{report, strict};
use crate::support::{
    Config, DLQ_STREAM, DLQ_SUBJECT, KEY, Rig, STREAM, assert_says, files_under, json_lines,
};

const CORRECT: &str = "dlq redrive --sequence 1 --payload fixed.json --execute";

/// Drains these payloads, and saves a correction as `fixed.json`.
async fn drain(rig: &Rig, config: &Config, payloads: &[&'static str]) {
    for (index, payload) in payloads.iter().enumerate() {
        let id = format!("id-{index}");
        let headers = [("Nats-Msg-Id", &*id), ("Authorization", "sesame")];
        rig.publish(&headers, payload).await;
    }
    config.drain().await.expect_code(0);
    fs::write(config.directory().join("fixed.json"), r#"{"fixed":1}"#).unwrap();
}

fn lenient(config: &Config) -> Config {
    config.changed(json!({"sink": {"payload_mode": null}}))
}

#[tokio::test]
async fn a_poison_message_is_listed_corrected_redriven_and_then_found_once() {
    let rig = Rig::start().await;
    let config = strict(rig.config());
    drain(&rig, &config, &["{}", "hunter2", "{}", "{"]).await;
    let list = config.run("dlq list", 0).await.stdout;
    assert_says(
        &list,
        &["2 dead letter(s)", "SerializationError", "(original 2)"],
    );
    let shown = config.run("dlq show --original-sequence 2", 0).await.stdout;
    assert!(
        shown.contains("orders.new") && !shown.contains("hunter2") && !shown.contains("sesame")
    );
    let words = "dlq show --original-sequence 2 --include-payload";
    let shown = report(&config, words, 0).await;
    assert_eq!(shown["payload"]["data"], "hunter2");

    let again = report(&config, "dlq redrive --execute", 1).await;
    assert_eq!(again["result"]["failed"], 2);
    let words = format!(
        "dlq redrive --sequence {} --payload fixed.json",
        shown["sequence"]
    );
    config.run(&words, 0).await;
    assert_eq!(rig.dead_letters().await.len(), 2);
    assert_eq!(config.stored_sequences(), [1, 3]);

    config.run(&format!("{words} --execute"), 0).await;
    assert_eq!(config.stored_sequences(), [1, 2, 3]);
    let record = &config.stored()[1];
    assert_eq!(record["stream"], STREAM);
    assert_eq!(record["message_id"], "id-1");
    assert_eq!(record["payload"], json!({"fixed": 1}));
    assert_eq!(
        record["metadata"]["jetstream"]["timestamp"],
        shown["timestamp"]
    );
    let headers = &record["metadata"]["headers"];
    assert_eq!(headers["Nats-Sinks-Corrected"], "true");
    assert_eq!(
        headers["Nats-Sinks-Original-Sha256"],
        Sha256::of(b"hunter2").to_string()
    );

    assert_eq!(
        report(&config, "dlq list", 0).await["groups"][0]["original_sequences"],
        json!([4])
    );
    let said = config.run(&format!("{words} --execute"), 1).await.stderr;
    assert_says(&said, &["no dead letter has"]);
    assert_eq!(rig.js.messages(STREAM).await.len(), 4);
}

#[tokio::test]
async fn a_redriven_message_is_a_duplicate_to_a_later_replay() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("file://{}", folder.path().display());
    for sink in [
        json!({}),
        json!({"type": "archive", "url": url, "directory": null, "fsync": null}),
        json!({"type": "sqlite", "path": "db", "table": "events", "auto_create": true, "directory": null, "fsync": null}),
    ] {
        let rig = Rig::start().await;
        let config = strict(rig.config());
        drain(&rig, &config, &["text", "more"]).await;
        let config = lenient(&config).merge(json!({"sink": sink}));
        let result = report(&config, "dlq redrive --execute", 0).await["result"].take();
        assert_eq!(result["written"], 2);
        assert_eq!(result["letters_removed"], 2);
        assert_eq!(
            report(&config, "dlq redrive --execute", 0).await["messages"],
            0
        );
        let replay = report(&config, "replay --start-sequence 1 --execute", 0).await;
        assert_eq!(replay["result"]["duplicate"], 2, "{sink}");
    }
}

#[tokio::test]
async fn a_correction_is_neither_a_clash_nor_lost_where_the_original_is_stored() {
    let rig = Rig::start().await;
    let config = strict(rig.config());
    drain(&rig, &config, &["text"]).await;
    let words = "replay --start-sequence 1 --execute";
    lenient(&config).run(words, 0).await;
    let said = config.run(CORRECT, 1).await.stdout;
    assert_says(&said, &["kept a record that it already had"]);
    assert_eq!(rig.dead_letters().await.len(), 1);
    assert_eq!(config.stored().len(), 1);

    let config = config.merge(json!({"sink": {"duplicate_policy": "overwrite"}}));
    config.run(CORRECT, 0).await;
    assert_eq!(rig.dead_letters().await.len(), 0);
    assert_eq!(config.stored().len(), 1);
    assert_eq!(config.stored()[0]["payload"], json!({"fixed": 1}));
}

#[tokio::test]
async fn all_the_letters_of_a_message_go_with_it_and_only_those_that_are_selected() {
    let rig = Rig::start().await;
    let config = strict(rig.config())
        .merge(json!({"size_policy": {"enabled": true, "max_payload_bytes": 5}}));
    drain(&rig, &config, &["text", "too long"]).await;
    config.run("replay --start-sequence 1 --execute", 0).await;
    assert_eq!(rig.dead_letters().await.len(), 4);
    let config = lenient(&config).merge(json!({"size_policy": {"max_payload_bytes": 99}}));
    let words = "dlq redrive --original-sequence 1 --original-sequence 2 --payload fixed.json";
    config.run(words, 2).await;
    config.run("dlq redrive --payload fixed.json", 2).await;
    let words = "dlq redrive --error-type SizePolicyViolationError --execute";
    config.run(words, 0).await;
    assert_eq!(rig.dead_letters().await.len(), 2);
    assert_eq!(config.stored_sequences(), [2]);
    let words = "dlq redrive --original-sequence 1 --payload fixed.json --execute";
    config.run(words, 0).await;
    assert_eq!(rig.dead_letters().await.len(), 0);
    assert_eq!(config.stored_sequences(), [1, 2]);
}

#[tokio::test]
async fn no_redrive_passes_a_check_that_the_message_fails() {
    for check in [
        json!({"message_authenticity": {"enabled": true, "rules": [{"subject": ">", "key_id": "k", "key_b64": KEY}]}}),
        json!({"pre_sink_policy": {"enabled": true, "rules": [{"require_priority": true}]}}),
    ] {
        let rig = Rig::start().await;
        let config = strict(rig.config()).merge(check).encrypted();
        drain(&rig, &config, &["{}"]).await;
        for words in ["dlq redrive --execute", CORRECT] {
            let said = config.run(words, 1).await.stdout;
            assert_says(&said, &["PolicyViolationError"]);
        }
        assert_eq!(rig.dead_letters().await.len(), 1);
        assert_eq!(config.stored().len(), 0);
    }
}

#[tokio::test]
async fn an_encrypted_letter_is_stored_encrypted_once_and_stays_without_its_key() {
    let rig = Rig::start().await;
    let config = strict(rig.config()).encrypted();
    let policy = json!({"size_policy": {"enabled": true, "max_header_count": 1}});
    let config = config.merge(policy);
    drain(&rig, &config, &["hunter2"]).await;
    let config = config.merge(json!({"size_policy": {"max_header_count": 9}}));
    let rotated = config.changed(json!({"encryption": {"key_id": "next"}}));
    let said = rotated.run("dlq redrive --execute", 1).await.stdout;
    assert_says(&said, &["cannot be decrypted"]);
    config.run("dlq redrive --execute", 0).await;
    let envelope = &config.stored()[0]["payload"]["_nats_sinks_encryption"];
    assert_eq!(envelope["plaintext_size_bytes"], "hunter2".len());
}

#[tokio::test]
async fn a_letter_without_its_payload_or_headers_stays() {
    for (setting, words) in [
        ("include_payload", "without its payload"),
        ("include_headers", "without its headers"),
    ] {
        let rig = Rig::start().await;
        let config = strict(rig.config()).merge(json!({"dead_letter": {setting: false}}));
        drain(&rig, &config, &["text"]).await;
        let run = lenient(&config).run("dlq redrive --execute", 1).await;
        assert_says(&run.stdout, &[words]);
        assert_eq!(rig.dead_letters().await.len(), 1);
        assert_eq!(config.stored().len(), 0);
    }
}

#[tokio::test]
async fn another_workers_letters_and_other_messages_are_left_alone() {
    let rig = Rig::start().await;
    drain(&rig, &strict(rig.config()), &["text"]).await;
    rig.js.publish(DLQ_SUBJECT, "no letter").await;
    let other = rig.config().with_dead_letters().as_consumer("other");
    assert_eq!(report(&other, "dlq list", 0).await["unreadable"], 1);
    let said = other.run("dlq redrive --execute", 0).await.stdout;
    assert_says(&said, &["left alone"]);
    other.run("dlq redrive --sequence 1 --execute", 1).await;
    assert_eq!(rig.dead_letters().await.len(), 2);
    assert_eq!(other.stored().len(), 0);
    other.run("dlq redrive --any-consumer --execute", 0).await;
    assert_eq!(rig.dead_letters().await.len(), 1);
    assert_eq!(other.stored().len(), 1);
}

#[tokio::test]
async fn a_letter_outlives_a_redrive_that_stores_nothing() {
    let rig = Rig::start().await;
    let config = strict(rig.config());
    drain(&rig, &config, &["text"]).await;
    let config = lenient(&config)
        .merge(json!({"sink": {"directory": "missing", "create_directory": false}}));
    let mut redrive = config.command("dlq redrive --execute").spawn();
    redrive.wait_for_log("cannot store").await;
    assert_eq!(redrive.terminate().await, Some(1));
    assert_eq!(rig.dead_letters().await.len(), 1);
}

#[tokio::test]
async fn a_stream_that_denies_deletion_needs_keep_letters() {
    let rig = Rig::start().await;
    let settings = json!({"subjects": [DLQ_SUBJECT], "deny_delete": true});
    rig.js.update_stream(DLQ_STREAM, settings).await;
    let config = strict(rig.config());
    drain(&rig, &config, &["text"]).await;
    assert_says(&config.run(CORRECT, 2).await.stderr, &["--keep-letters"]);
    config.run(&format!("{CORRECT} --keep-letters"), 0).await;
    assert_eq!(rig.dead_letters().await.len(), 1);
    assert_eq!(config.stored().len(), 1);
}

#[tokio::test]
async fn an_export_holds_whole_letters_and_overwrites_no_file() {
    let rig = Rig::start().await;
    let config = strict(rig.config());
    drain(&rig, &config, &["one", "two"]).await;
    let printed = config.run("dlq export", 0).await.stdout;
    let letters = rig.letter_bodies().await;
    assert_eq!(json_lines(&printed).len(), 2);
    for (line, letter) in json_lines(&printed).iter().zip(letters) {
        assert_eq!(line["letter"], letter);
        assert_eq!(line["headers"]["Nats-Sinks-Refused-By"], "sink");
    }
    let words = "dlq export --output saved/letters.jsonl";
    config.run(words, 0).await;
    let words = "dlq export --sequence 1 --output saved/letters.jsonl";
    config.run(words, 2).await;
    let files = files_under(&config.directory().join("saved"));
    assert_eq!(fs::read_to_string(&files[0]).unwrap(), printed);
    let said = rig.config().run("dlq list", 2).await.stderr;
    assert_says(&said, &["dead_letter.subject"]);
}

#[tokio::test]
async fn a_check_that_is_switched_off_holds_its_letters_back() {
    let signed = json!({"subject": ">", "key_id": "k", "key_b64": KEY});
    for (name, rule, peers_error, relaxed) in [
        (
            "message_authenticity",
            &signed,
            "message authenticity verification rejected",
            json!({"enabled": false}),
        ),
        (
            "message_authenticity",
            &signed,
            "",
            json!({"rules": [{"subject": ">", "enabled": false}]}),
        ),
        (
            "pre_sink_policy",
            &json!({"require_priority": true}),
            "pre-sink policy rejected",
            json!({"enabled": false}),
        ),
    ] {
        let rig = Rig::start().await;
        let config = strict(rig.config()).merge(json!({name: {"enabled": true, "rules": [rule]}}));
        drain(&rig, &config, &["{}"]).await;
        let mut peers = rig.letter_bodies().await.remove(0);
        (peers["stream_sequence"], peers["error"]) = (json!(7), json!(peers_error));
        rig.js.publish(DLQ_SUBJECT, peers.to_string()).await;

        let config = config.merge(json!({name: relaxed}));
        for (words, held) in [
            ("dlq redrive --execute", json!([1, 2])),
            (CORRECT, json!([1])),
        ] {
            let group = report(&config, words, 1).await["held_back"][0].take();
            assert_eq!(group["sequences"], held);
            assert_says(group["reason"].as_str().unwrap(), &[name]);
        }
        assert_eq!(rig.dead_letters().await.len(), 2);
        assert_eq!(config.stored().len(), 0);
    }
}

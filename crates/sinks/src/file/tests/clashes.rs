use std::fs;

use nats_sink_model::config::Setting;
use nats_sink_model::encryption::{EncryptionConfig, Keyring};
use nats_sink_model::json::{Json, MAX_DEPTH};
use nats_sink_model::record::{ErrorType, Record};
use nats_sink_model::sink::Outcome::{self, Duplicate, Rejected, Stored};

use super::Output;

const BY_HASH: &str = r#"{"filename_strategy": "payload_sha256"}"#;

fn later(record: &Record, nanoseconds: i64) -> Record {
    let mut record = record.clone();
    record.origin.timestamp_ns += nanoseconds;
    record
}

fn with_headers(mut record: Record, headers: &[(&str, &str)]) -> Record {
    record.headers = headers.iter().copied().collect();
    record
}

fn sealed(record: &Record, key_id: &str) -> Record {
    let key = "ZXhhbXBsZS1leGFtcGxlLWV4YW1wbGUtZXhhbXBsZS0=";
    let section = format!(r#"{{"enabled": true, "key_id": "{key_id}", "key_b64": "{key}"}}"#);
    let keyring = Keyring::new(&EncryptionConfig::from_json(&section).unwrap(), "").unwrap();
    let mut record = record.clone();
    keyring
        .fallback()
        .unwrap()
        .seal_record(&mut record)
        .unwrap();
    record
}

/// As 0.1.0 sealed it, whose names held the unkeyed digest too.
fn sealed_with_digest(record: &Record) -> Record {
    let (mut record, digest) = (record.clone(), record.secret_sha256());
    record
        .seal(format!(r#"{{"_nats_sinks_encryption":{{"plaintext_sha256":"{digest}"}}}}"#).into());
    record.restore_seal(digest, 1);
    record
}

/// Both are kept, and a replay in either order adds nothing.
async fn assert_clash(output: &Output, first: &Record, second: &Record) {
    assert_eq!(output.write([first, second]).await, [Stored, Stored]);
    assert_eq!(output.write([second, first]).await, [Duplicate, Duplicate]);
    assert_eq!(output.files().len(), 2);
}

#[tokio::test]
async fn a_recreated_stream_clashes_even_with_an_equal_payload() {
    let old = Record::sample(1, "a", "1");
    for settings in [
        "{}",
        r#"{"include_metadata": false}"#,
        r#"{"compression": "gzip"}"#,
    ] {
        assert_clash(&Output::new(settings), &old, &later(&old, 2000)).await;
    }
}

#[tokio::test]
async fn the_second_name_never_changes() {
    let (output, old) = (Output::new("{}"), Record::sample(1, "a", "1"));
    output.write([&old, &later(&old, 2000)]).await;
    let second = output
        .root
        .join("a/EVENTS-00000000000000000001.d08d26400796a9b3.json");
    assert!(second.exists(), "{:?}", output.files());
}

#[tokio::test]
async fn a_time_that_nats_sinks_rounded_the_other_way_is_the_same() {
    let (output, record) = (Output::new("{}"), Record::sample(1, "a", "1"));
    let outcomes = output
        .write([&record, &later(&record, 1000), &later(&record, -1000)])
        .await;
    assert_eq!(outcomes, [Stored, Duplicate, Duplicate]);
}

#[tokio::test]
async fn a_record_that_gives_no_time_is_judged_by_the_rest() {
    let output = Output::new(r#"{"include_metadata": false}"#);
    let record = Record::sample(1, "a", "1");
    output.write([&record]).await;
    let mut members = output.documents()[0].as_object().unwrap().clone();
    members.shift_remove("identity").unwrap();
    fs::write(output.only_file(), Json::from(members).to_string()).unwrap();
    assert_eq!(
        output.write([&record, &Record::sample(1, "a", "2")]).await,
        [Duplicate, Stored]
    );
}

#[tokio::test]
async fn names_that_clean_to_one_clash() {
    let (slash, colon) = (Record::sample(1, "a/b", "1"), Record::sample(2, "a:b", "1"));
    assert_clash(&Output::new(BY_HASH), &slash, &colon).await;

    let id = [("Nats-Msg-Id", "x")];
    let (slash, colon) = (with_headers(slash, &id), with_headers(colon, &id));
    assert_clash(
        &Output::new(r#"{"filename_strategy": "message_id"}"#),
        &slash,
        &colon,
    )
    .await;
    let flat = Output::new(r#"{"filename_strategy": "message_id", "partition_by_subject": false}"#);
    assert_eq!(flat.write([&slash, &colon]).await, [Stored, Duplicate]);

    let mut other_stream = slash.clone();
    other_stream.origin.stream = "EVENTS_".into();
    assert_clash(&Output::new("{}"), &slash, &other_stream).await;
}

#[tokio::test]
async fn omitted_bodies_are_not_equal_payloads() {
    let omitted =
        |sequence| with_headers(Record::sample(sequence, "a", ""), &[("Nats-Msg-Size", "5")]);
    for settings in [
        BY_HASH,
        r#"{"filename_strategy": "payload_sha256", "include_metadata": false}"#,
    ] {
        assert_clash(&Output::new(settings), &omitted(1), &omitted(2)).await;
        assert_clash(
            &Output::new(settings),
            &omitted(1),
            &Record::sample(2, "a", ""),
        )
        .await;
    }
}

#[tokio::test]
async fn a_record_without_its_body_neither_stands_for_nor_replaces_the_whole_one() {
    let whole = with_headers(Record::sample(1, "a", "12"), &[("Nats-Msg-Id", "x")]);
    let bare = with_headers(
        Record::sample(1, "a", ""),
        &[("Nats-Msg-Id", "x"), ("Nats-Msg-Size", "2")],
    );
    assert_clash(
        &Output::new(r#"{"filename_strategy": "message_id"}"#),
        &bare,
        &whole,
    )
    .await;
    let output =
        Output::new(r#"{"filename_strategy": "message_id", "duplicate_policy": "overwrite"}"#);
    assert_eq!(output.write([&whole, &bare]).await, [Stored, Duplicate]);
}

#[tokio::test]
async fn an_encrypted_message_is_recognised_by_its_plaintext() {
    let (record, other) = (Record::sample(1, "a", "1"), Record::sample(1, "a", "2"));
    for settings in [
        "{}",
        BY_HASH,
        r#"{"payload_mode": "text_envelope"}"#,
        r#"{"payload_mode": "bytes_envelope"}"#,
    ] {
        for first in [sealed(&record, "a"), sealed_with_digest(&record)] {
            let (again, other) = (sealed(&record, "a"), sealed(&other, "a"));
            let output = Output::new(settings);
            assert_eq!(output.write([&first]).await, [Stored]);
            let batch = [&again, &sealed(&record, "b"), &other];
            assert_eq!(
                output.write(batch).await,
                [Duplicate, Duplicate, Stored],
                "{settings}"
            );
        }
    }
}

#[tokio::test]
async fn any_payload_that_was_stored_is_recognised() {
    let deep = "[".repeat(MAX_DEPTH) + &"]".repeat(MAX_DEPTH);
    let forged = r#"{"_nats_sinks_encryption":{"plaintext_sha256":"0"}}"#;
    for body in [
        &deep,
        forged,
        "1e400",
        &"9".repeat(5000),
        "null",
        "",
        r#""\ud83d""#,
    ] {
        let record = Record::sample(1, "a", body.to_owned());
        assert_eq!(
            Output::new("{}").write([&record, &record]).await,
            [Stored, Duplicate]
        );
    }
}

#[tokio::test]
async fn an_empty_file_is_replaced_and_a_damaged_one_is_kept() {
    for settings in ["{}", r#"{"compression": "gzip"}"#] {
        let (output, record) = (Output::new(settings), Record::sample(1, "a", "1"));
        output.write([&record]).await;
        let path = output.only_file();
        fs::write(&path, "").unwrap();
        assert_eq!(output.write([&record]).await, [Stored]);

        let mut damaged = fs::read(output.only_file()).unwrap();
        damaged.truncate(damaged.len() - 2);
        fs::write(&path, &damaged).unwrap();
        assert_eq!(output.write([&record, &record]).await, [Stored, Duplicate]);
        assert_eq!(
            (output.files().len(), fs::read(&path).unwrap()),
            (2, damaged)
        );
    }
}

#[tokio::test]
async fn two_messages_that_find_one_empty_file_are_both_kept() {
    let (output, record) = (Output::new("{}"), Record::sample(1, "a", "1"));
    output.write([&record]).await;
    fs::write(output.only_file(), "").unwrap();
    assert_clash(&output, &record, &later(&record, 2000)).await;
}

#[tokio::test]
async fn overwrite_keeps_the_last_duplicate_and_spares_a_clash() {
    let output =
        Output::new(r#"{"filename_strategy": "payload_sha256", "duplicate_policy": "overwrite"}"#);
    let [first, second, clash, last] = [(1, "a/b"), (2, "a/b"), (3, "a:b"), (4, "a/b")]
        .map(|(n, subject)| Record::sample(n, subject, "1"));
    assert_eq!(
        output.write([&first, &second, &clash, &last]).await,
        vec![Stored; 4]
    );
    let sequence = |document: &Json| document.get("stream_sequence").unwrap().to_string();
    let mut kept: Vec<_> = output.documents().iter().map(sequence).collect();
    kept.sort();
    assert_eq!(kept, ["3", "4"]);
}

#[tokio::test]
async fn overwrite_keeps_the_higher_sequence_although_the_clock_stepped_back() {
    let output =
        Output::new(r#"{"filename_strategy": "payload_sha256", "duplicate_policy": "overwrite"}"#);
    let [older, newer] = [(1, 9_000_000), (2, 8_000_000)].map(|(sequence, time_ns)| {
        let mut record = Record::sample(sequence, "a", "1");
        record.origin.timestamp_ns = time_ns;
        record.origin.stream_created_ns = Some(0);
        record
    });
    for (record, outcome) in [(&older, Stored), (&newer, Stored), (&older, Duplicate)] {
        assert_eq!(output.write([record]).await, [outcome]);
    }
    assert_eq!(
        output.documents()[0]
            .get("stream_sequence")
            .unwrap()
            .to_string(),
        "2"
    );
}

#[tokio::test]
async fn fail_refuses_a_duplicate_but_not_a_redelivery() {
    let is_refusal = |outcome: &Outcome| matches!(outcome, Rejected(why) if why.error_type == ErrorType::PermanentSink);
    let output =
        Output::new(r#"{"filename_strategy": "payload_sha256", "duplicate_policy": "fail"}"#);
    let mut record = Record::sample(1, "a", "1");
    let outcomes = output
        .write([&record, &record, &Record::sample(2, "a", "1")])
        .await;
    assert!(
        outcomes[..2] == [Stored, Duplicate] && is_refusal(&outcomes[2]),
        "{outcomes:?}"
    );

    record.received_at =
        nats_sink_model::record::Timestamp::from_micros(record.received_at.epoch_micros() + 1);
    assert!(
        is_refusal(&output.write([&record]).await[0]),
        "a replay is refused"
    );
    record.origin.deliveries = 2;
    assert_eq!(output.write([&record]).await, [Duplicate]);
}

//! Each property on seeded bytes, and cases that once broke one.

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use nats_sink::probes::{Destination, SourceUri};
use nats_sink_model::config::Setting;
use nats_sink_model::record::{Record, Timestamp};
use nats_sink_properties::*;
use nats_sink_sinks::probes::{BadReply, read_outcomes, spool_file};
use nats_sink_sinks::spool::{SpoolConfig, SpoolReader};

/// The cases must between them end in every one of `verdicts`, or they prove too little.
fn holds(check: fn(&[u8]) -> Verdict, cases: u64, verdicts: &[Verdict]) {
    let verdict_of = |seed| {
        let mut input = [0; 1024];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        catch_unwind(|| check(&input)).unwrap_or_else(|_| panic!("seed {seed}"))
    };
    let reached = BTreeSet::from_iter((0..cases).map(verdict_of));
    assert_eq!(reached, verdicts.iter().copied().collect());
}

#[test]
fn canonical_json_is_what_python_prints() {
    holds(canonical_json::check, 500, &["same", "beyond floats"]);
}

#[test]
fn a_changed_config_loads_or_names_a_place_and_never_shows_its_secret() {
    holds(config::check, 300, &["loaded", "refused"]);
}

#[test]
fn yaml_gives_back_its_settings_and_a_damaged_file_names_a_place() {
    holds(config_text::check, 2000, &["same", "read", "refused"]);
}

#[test]
fn a_dead_letter_gives_back_its_message() {
    holds(dead_letter::check, 1000, &["read", "refused"]);
}

#[test]
fn each_decoder_gives_back_what_was_encoded_and_survives_any_other_bytes() {
    for check in [
        decoding::check_avro,
        decoding::check_cbor,
        decoding::check_compression,
        decoding::check_msgpack,
        decoding::check_protobuf,
    ] {
        holds(check, 500, &["read", "refused"]);
    }
}

#[test]
fn whatever_a_registry_answers_a_message_is_read_or_refused_or_waits() {
    holds(decoding::check_registry, 200, &["read", "refused", "waits"]);
}

#[test]
fn a_time_or_a_number_gives_its_value_however_it_is_spelt() {
    let verdicts = ["refused", "as Python", "beyond Python"];
    holds(field_values::check, 2000, &verdicts);
}

#[test]
fn every_change_to_a_ledger_is_a_fault_but_for_a_lost_end() {
    holds(ledger::check, 300, &["intact", "faulty"]);
}

#[test]
fn a_mask_changes_the_text_as_it_would_change_the_tree() {
    holds(mask::check, 2000, &["masked", "untouched", "not JSON"]);
}

#[test]
fn the_payload_scans_agree_with_the_tree_and_with_another_parser() {
    holds(payload::check, 5000, &["JSON", "not JSON", "repeated key"]);
}

#[test]
fn only_a_reply_that_follows_the_protocol_counts_as_a_commit() {
    holds(
        plugin_reply::check,
        3000,
        &["outcomes", "refusal", "breach"],
    );
}

#[test]
fn a_spool_file_gives_back_its_record() {
    holds(spool::check, 300, &["read", "refused", "altered in clear"]);
}

#[test]
fn a_subject_pattern_behaves_as_the_set_of_its_subjects() {
    holds(
        subject::check,
        3000,
        &["refused", "covers", "overlaps", "apart"],
    );
}

#[test]
fn any_message_is_read_back_whole_however_the_bytes_are_cut() {
    holds(tolerant_reader::check, 2000, &["read", "refused"]);
}

#[test]
fn no_piece_of_a_password_in_a_uri_is_taken_for_another_part() {
    holds(uri::check, 2000, &["read", "refused"]);
}

#[test]
fn a_mark_that_would_cut_a_secret_or_a_subject_short_is_refused() {
    for uri in [
        "nats://me:12/hush@localhost",
        "nats://me:p@hush?hush@localhost",
        "nats://hush#hush@localhost",
        "nats://localhost?subject=a#b",
    ] {
        let error = uri.parse::<SourceUri>().unwrap_err().to_string();
        assert!(error.contains("%23") && !error.contains("hush"), "{error}");
    }
    let is_source = |uri: &str| uri.parse::<SourceUri>().is_ok();
    let is_destination = |uri: &str| uri.parse::<Destination>().is_ok();
    assert!(is_source("nats://localhost?token=a@b&subject=a%23b"));
    assert!(!is_destination("postgres://me:p@hush/hush@localhost/shop"));
    assert!(is_destination("postgres://me:p@ss@localhost/sh@p"));
}

#[test]
fn a_list_is_neither_a_reply_nor_an_outcome() {
    assert!(read_outcomes(br#" {"id": 3, "outcomes": [{"status": "stored"}]}"#, 3).is_ok());
    for (line, words) in [
        ("[3, null]", "no reply"),
        (r#"{"id": 3, "outcomes": [["stored"]]}"#, "invalid"),
        (r#"{"id": 3, "outcomes": [{"status": 0}]}"#, "invalid"),
    ] {
        let read = read_outcomes(line.as_bytes(), 3);
        assert!(
            matches!(read, Err(BadReply::Breach(what)) if what.contains(words)),
            "{line}"
        );
    }
}

#[test]
fn a_spool_file_gives_back_the_earliest_and_the_latest_time() {
    let config = r#"{"directory": "unused", "allow_unencrypted": true}"#;
    let config = SpoolConfig::from_json(config).unwrap();
    for time_ns in [i64::MIN, i64::MAX] {
        let mut record = Record::sample(1, "a", "{}");
        (record.origin.timestamp_ns, record.received_at) =
            (time_ns, Timestamp::from_nanos(time_ns));
        let file = spool_file(&config, &record).unwrap();
        let read = SpoolReader::new(&config).unwrap().parse(&file).unwrap();
        assert_eq!(
            (read.origin, read.received_at),
            (record.origin, record.received_at)
        );
    }
}

use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::{HashAlgorithm, Timestamp};

use super::*;

const REFUSAL: (&str, ErrorType) = ("custody", ErrorType::Validation);
const PREVIOUS: &str = "Nats-Sinks-Previous-Custody-Hash";
const CHAINED: &str = r#""custody": {"enabled": true, "algorithm": "sha512", "key_id": "k",
    "include_previous_hash": true, "hash_metadata": false}"#;

fn custody<'a>(record: &'a Record, field: &str) -> Option<&'a str> {
    record.custody.as_ref()?.get(field)?.as_str()
}

#[test]
fn the_hashes_of_json_text_and_bytes_are_those_of_nats_sinks() {
    let bench = Bench::new(r#""custody": {"enabled": true}"#);
    let cases: [(&[u8], _); 3] = [
        (
            br#"{"b": 1E3, "a": "\u00e9"}"#,
            "4b84161224d528af2922845e5e404e5964b2a09c36430565ead42bba5a03e8be",
        ),
        (
            b"text",
            "c464f366f9a7675a741268195138c52fa16917ea7fefc6da91e9da977861f2b4",
        ),
        (
            b"\xff",
            "28b4afd856728044caba86ae85dffc1f0d64cfceb7be5224e666aeb480fbf303",
        ),
    ];
    for (payload, record_hash) in cases {
        let mut record = message("orders.new", payload, &[]);
        record.received_at = Timestamp::parse("2026-01-01T00:00:02.001Z").unwrap();
        assert_eq!(
            custody(&bench.passed(record), "record_hash"),
            Some(record_hash)
        );
    }
}

#[test]
fn a_previous_hash_is_lower_cased_and_covered() {
    let record = Bench::new(CHAINED).passed(with_header(PREVIOUS, &"AB".repeat(32)));
    assert_eq!(
        custody(&record, "previous_record_hash"),
        Some(&*"ab".repeat(32))
    );
    assert_eq!(custody(&record, "metadata_hash"), None);
    assert_eq!(
        custody(&record, "record_hash").unwrap(),
        "aee79d6ad4297afd579dc494b5089514ea70580eaddfaad4d0d3402ea16181c1\
         2f9f1ab56b42fbd6444f5826a29c54aa6c1e5afeeef750187a1d20b5db5322ce"
    );
}

#[test]
fn a_malformed_previous_hash_is_refused_only_where_it_is_wanted() {
    for malformed in ["abc".to_owned(), "z".repeat(64)] {
        Bench::new(CHAINED).assert_refuses(with_header(PREVIOUS, &malformed), REFUSAL, "hex");
        Bench::new(r#""custody": {"enabled": true}"#).passed(with_header(PREVIOUS, &malformed));
    }
}

#[test]
fn the_input_limit_is_on_the_canonical_text() {
    let bench = Bench::new(
        r#""custody": {"enabled": true, "hash_metadata": false, "max_hash_input_bytes": 1024}"#,
    );
    let quoted = |length| message("a", format!("  \"{}\"", "x".repeat(length)), &[]);
    bench.passed(quoted(1022));
    bench.assert_refuses(quoted(1023), REFUSAL, "1025 bytes");
}

#[test]
fn an_envelope_is_hashed_in_canonical_form_whatever_its_key_id() {
    for key_id in ["plain", "clé"] {
        let bench = Bench::new(&format!(
            r#""custody": {{"enabled": true}},
            "encryption": {{"enabled": true, "key_id": "{key_id}", "key_b64": "$KEY"}}"#
        ));
        let record = bench.passed(message("a", "text", &[]));
        let canonical = Json::parse(record.payload().bytes())
            .unwrap()
            .to_json(Style::CANONICAL);
        let expected = HashAlgorithm::Sha256.hash(canonical.as_bytes());
        assert_eq!(custody(&record, "payload_hash"), Some(&*expected));
    }
}

#[test]
fn a_batch_that_threads_share_comes_back_whole_and_in_order() {
    let bench = Bench::new(r#""custody": {"enabled": true}"#);
    for count in [0, 63, 64, 1001] {
        let batch = (0..count).map(|sequence| Record::sample(sequence, "a", b"{}".to_vec()));
        let prepared = bench.stages.prepare(batch.collect());
        assert!(prepared.iter().all(|one| one.record.custody.is_some()));
        let places = prepared
            .iter()
            .map(|one| (one.position as u64, one.record.origin.stream_sequence));
        assert!(places.eq((0..count).zip(0..count)), "{count}");
    }
}

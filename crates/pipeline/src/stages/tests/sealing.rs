use nats_sink_model::encryption::{Envelope, Keyring};
use nats_sink_model::json::{Style, WriteJson};
use nats_sink_model::metrics::Counter;
use nats_sink_model::record::{ORIGINAL_DIGEST_HEADER as NAME, Sha256};

use super::*;

const ENCRYPTION: &str = r#""encryption": {"enabled": true, "key_b64": "$KEY"}"#;

fn keyring() -> Keyring {
    let section = format!(r#"{{"enabled": true, "key_b64": "{KEY}"}}"#);
    Keyring::new(&EncryptionConfig::from_json(&section).unwrap(), "").unwrap()
}

fn open(record: &Record) -> Vec<u8> {
    let envelope = Envelope::parse(record.payload().bytes()).unwrap();
    keyring().open(&envelope).unwrap()
}

#[test]
fn a_refused_record_is_sealed_whichever_stage_refused_it() {
    let headers = [
        ("Nats-Sinks-Mission-Metadata", "{"),
        ("Nats-Sinks-Security-Labels", "{"),
        ("Nats-Sinks-Previous-Custody-Hash", "x"),
        ("Nats-Sinks-Priority", "p"),
    ];
    for (stage, settings) in [
        ("mission_metadata", ""),
        ("security_labels", ""),
        (
            "message_authenticity",
            r#", "rules": [{"subject": "b", "enabled": false}]"#,
        ),
        ("size_policy", r#", "max_payload_bytes": 100"#),
        (
            "pre_sink_policy",
            r#", "rules": [{"require_classification": true}]"#,
        ),
        ("custody", r#", "include_previous_hash": true"#),
        ("priority_lanes", r#", "unknown_priority_action": "reject""#),
    ] {
        let bench = Bench::new(&format!(
            r#"{ENCRYPTION}, "{stage}": {{"enabled": true{settings}}}"#
        ));
        let Prepared {
            record, verdict, ..
        } = bench.prepare(message("a", "private", &headers));
        assert!(matches!(verdict, Verdict::Reject(rejection) if rejection.stage == stage));
        assert!(record.is_sealed(), "{stage}");
        assert_eq!(open(&record), b"private");
    }
}

#[test]
fn a_payload_that_looks_like_an_envelope_is_sealed_all_the_same() {
    let bench = Bench::new(ENCRYPTION);
    let inner = bench.passed(message("a", "private", &[]));
    let outer = bench.passed(message("a", inner.payload().bytes(), &[]));
    assert_eq!(open(&outer), inner.payload().bytes()[..]);
}

#[test]
fn a_record_that_cannot_be_sealed_is_withheld_even_if_a_stage_refused_it() {
    let bench = Bench::new(
        r#""mission_metadata": {"enabled": true}, "encryption": {"enabled": true,
            "key_b64": "$KEY", "algorithm": "aes-256-ccm", "nonce_size_bytes": 13}"#,
    );
    for mission in ["{}", "{broken"] {
        let headers = [("Nats-Sinks-Mission-Metadata", mission)];
        let prepared = bench.prepare(message("a", vec![0; 1 << 16], &headers));
        assert!(matches!(prepared.verdict, Verdict::Withhold(_)));
    }
    assert_eq!(bench.metrics.counter(Counter::PayloadEncryptionErrors), 2);
}

#[test]
fn the_digest_of_a_corrected_body_is_keyed_once_whichever_way_it_comes() {
    let keys = keyring();
    let original = Sha256::of(b"4821");
    let keyed = keys.fallback().unwrap().keyed_digest(original).to_string();
    let values = |record: &Record| Vec::from_iter(record.headers.lines().map(|it| it.1.to_owned()));

    let mut clear = Record::sample(1, "a", "1");
    let lines = [
        (NAME.to_owned(), original.to_string()),
        (NAME.to_owned(), "unknown".to_owned()),
        (NAME.to_lowercase(), original.to_string().to_uppercase()),
    ];
    clear.headers = lines.into_iter().collect();
    let mut bench = Bench::new(ENCRYPTION);
    let sealed = Record::clone(&bench.passed(clear.clone()));
    assert_eq!(values(&sealed), [&*keyed, "unknown", &*keyed]);

    let mut envelope = Envelope::parse(sealed.payload().bytes()).unwrap();
    envelope.plaintext_sha256 = Some(Sha256::of(b"1"));
    let mut of_first_release = clear.clone();
    of_first_release.seal(envelope.to_json(Style::CANONICAL_ASCII).into());
    bench.stages = bench.stages.after_spool();
    for spooled in [clear, sealed, of_first_release] {
        assert_eq!(
            values(&bench.passed(spooled)),
            [&*keyed, "unknown", &*keyed]
        );
    }
}

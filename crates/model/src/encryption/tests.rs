use super::*;
use crate::config::Setting;
use crate::json::{Style, WriteJson};
use crate::record::{Record, Sha256};

const KEY: &str = "ZXhhbXBsZS1leGFtcGxlLWV4YW1wbGUtZXhhbXBsZS0=";
const OTHER_KEY: &str = "YW5vdGhlci1hbm90aGVyLWFub3RoZXItYW5vdGhlci0=";
/// Made by nats-sinks 0.4.3 from `PLAINTEXT`, at every nonce size and every tag size.
const SEALED_BY_NATS_SINKS: &str = include_str!("sealed_by_nats_sinks.jsonl");
const PLAINTEXT: &str = r#"{"city": "Malmö", "order": 1001}"#;

fn config(fields: &str) -> Result<EncryptionConfig, String> {
    let text = format!(r#"{{"enabled": true, "key_id": "clé", "key_b64": "{KEY}"{fields}}}"#);
    EncryptionConfig::from_json(&text).map_err(|errors| errors.to_string())
}

fn keyring(fields: &str) -> Keyring {
    Keyring::new(&config(fields).unwrap(), "encryption").unwrap()
}

fn seal(keyring: &Keyring, subject: &str) -> Envelope {
    let sealer = keyring.for_subject(subject).unwrap();
    Envelope::parse(sealer.seal(&PLAINTEXT.into()).unwrap().bytes()).unwrap()
}

#[test]
fn what_nats_sinks_sealed_opens_and_is_written_back_byte_for_byte() {
    assert_eq!(SEALED_BY_NATS_SINKS.lines().count(), 13);
    for line in SEALED_BY_NATS_SINKS.lines() {
        let envelope = Envelope::parse(line.as_bytes()).unwrap();
        assert_eq!(keyring("").open(&envelope).unwrap(), PLAINTEXT.as_bytes());
        assert_eq!(envelope.to_json(Style::CANONICAL_ASCII), line);
    }
}

#[test]
fn every_ccm_size_is_obeyed_and_opens() {
    for nonce in 7..=13 {
        for tag in (4..=16).step_by(2) {
            let keyring = keyring(&format!(
                r#", "algorithm": "aes-256-ccm", "nonce_size_bytes": {nonce}, "tag_length": {tag}"#
            ));
            let envelope = seal(&keyring, "a");
            assert_eq!(envelope.nonce.len(), nonce);
            assert_eq!(envelope.ciphertext.len(), PLAINTEXT.len() + tag);
            assert_eq!(keyring.open(&envelope).unwrap(), PLAINTEXT.as_bytes());
        }
    }
}

#[test]
fn gcm_keeps_its_whole_tag_and_takes_a_fresh_nonce_each_time() {
    let keyring = keyring(r#", "tag_length": 4"#);
    let (first, second) = (seal(&keyring, "a"), seal(&keyring, "a"));
    assert_eq!(first.ciphertext.len(), PLAINTEXT.len() + 16);
    assert_ne!(first.nonce, second.nonce);
}

#[test]
fn a_gcm_nonce_of_seven_bytes_is_refused_wherever_it_would_be_used() {
    let own = r#", "nonce_size_bytes": 7"#;
    let inherited = r#", "algorithm": "aes-256-ccm", "nonce_size_bytes": 7,
        "rules": [{"subject": "a", "algorithm": "aes-256-gcm"}]"#;
    for fields in [own, inherited] {
        assert!(config(fields).unwrap_err().contains("at least 8"));
    }
}

#[test]
fn an_altered_envelope_does_not_open() {
    let keyring = keyring("");
    let alterations: [fn(&mut Envelope); 7] = [
        |envelope| envelope.ciphertext[0] ^= 1,
        |envelope| envelope.ciphertext.clear(),
        |envelope| envelope.nonce[0] ^= 1,
        |envelope| envelope.suite.tag_bytes = 4,
        |envelope| envelope.plaintext_sha256 = Some(Sha256::of(b"")),
        |envelope| envelope.plaintext_size_bytes += 1,
        |envelope| envelope.key_id.push('x'),
    ];
    for alter in alterations {
        let mut envelope = seal(&keyring, "a");
        alter(&mut envelope);
        assert!(keyring.open(&envelope).is_err());
    }
}

#[test]
fn the_first_matching_rule_wins_and_inherits_what_it_leaves_out() {
    let with_rules = keyring(&format!(
        r#", "rules": [
            {{"subject": "a.open", "enabled": false}},
            {{"subject": "a.*", "key_b64": "{OTHER_KEY}", "nonce_size_bytes": 9}}]"#
    ));
    assert!(with_rules.for_subject("a.open").is_none());
    let (by_rule, by_default) = (seal(&with_rules, "a.b"), seal(&with_rules, "b"));
    assert_eq!((by_rule.key_id.as_str(), by_rule.nonce.len()), ("clé", 9));
    assert!(with_rules.open(&by_rule).is_ok() && with_rules.open(&by_default).is_ok());
    assert!(keyring("").open(&by_rule).is_err());
}

#[test]
fn a_payload_too_long_for_its_ccm_nonce_is_refused_with_the_fix() {
    let keyring = keyring(r#", "algorithm": "aes-256-ccm", "nonce_size_bytes": 13"#);
    let seal = |size: usize| keyring.fallback().unwrap().seal(&vec![0; size].into());
    assert!(seal(65_535).is_ok());
    let reason = seal(65_536).unwrap_err();
    assert!(reason.as_str().contains("lower nonce_size_bytes"));
}

#[test]
fn a_key_shows_in_no_debug_output_and_no_effective_config() {
    let config = config("").unwrap();
    let shown = format!("{config:?} {} {:?}", config.effective(), keyring(""));
    assert!(!shown.contains(&KEY[..12]) && !shown.contains("101, 120"));
}

#[test]
fn a_missing_variable_is_named_with_the_field_that_asks_for_it() {
    let config = config(r#", "rules": [{"subject": "a", "key_b64_env": "NO_SUCH_KEY_B64"}]"#);
    assert_eq!(
        Keyring::new(&config.unwrap(), "sink.encryption")
            .unwrap_err()
            .as_str(),
        "the environment variable NO_SUCH_KEY_B64, which sink.encryption.rules[0].key_b64_env \
         names, is not set"
    );
}

#[test]
fn a_nonce_repeats_only_for_the_same_message_plaintext_and_key() {
    let sealed = |keyring: &Keyring, mut record: Record| {
        let sealer = keyring.for_subject("a").unwrap();
        sealer.seal_record(&mut record).unwrap();
        let envelope = Envelope::parse(record.payload().bytes()).unwrap();
        assert_eq!(envelope.plaintext_sha256, None);
        assert_ne!(record.sent_sha256(), record.secret_sha256());
        (envelope.nonce, record.sent_sha256())
    };
    let changed = |change: fn(&mut Record)| {
        let mut record = Record::sample(1, "a", "4821");
        change(&mut record);
        record
    };
    let keys = keyring("");
    let first = sealed(&keys, changed(|_| {}));
    let redelivery = changed(|it| (it.origin.deliveries, it.origin.consumer) = (2, "b".into()));
    assert_eq!(sealed(&keyring(""), redelivery), first);
    for other in [
        changed(|it| it.origin.stream_sequence += 1),
        changed(|it| it.origin.timestamp_ns += 1),
        changed(|it| it.origin.stream = "OTHER".into()),
    ] {
        let (nonce, digest) = sealed(&keys, other);
        assert!(nonce != first.0 && digest == first.1);
    }
    let other_key = format!(r#", "rules": [{{"subject": "a", "key_b64": "{OTHER_KEY}"}}]"#);
    for (nonce, digest) in [
        sealed(&keys, Record::sample(1, "a", "4822")),
        sealed(&keyring(&other_key), changed(|_| {})),
    ] {
        assert!(nonce != first.0 && digest != first.1);
    }
    let short = sealed(&keyring(r#", "nonce_size_bytes": 8"#), changed(|_| {})).0;
    assert!(short.len() == 8 && !first.0.starts_with(&short));
}

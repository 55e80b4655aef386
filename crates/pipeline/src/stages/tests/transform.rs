use nats_sink_model::encryption::{Envelope, Keyring};
use nats_sink_model::record::Sha256;

use super::*;

const STEPS: &str = r#""transform": {
    "filter": ".type != \"heartbeat\"",
    "map": "{total: (.net + .tax), to: .email}",
    "mask": [{"path": "$.to", "with": "redact"}]}"#;
const ORDER: &str = r#"{"net": 2, "tax": 1, "email": "hush"}"#;
const REFUSED: (&str, ErrorType) = ("transform", ErrorType::Validation);

fn order(payload: &str) -> Record {
    message("orders.new", payload, &[])
}

#[test]
fn the_order_is_filter_map_mask_and_a_dead_letter_keeps_what_was_published() {
    let bench = Bench::new(STEPS);
    let record = bench.passed(order(ORDER));
    assert_eq!(record.payload().text(), Some(r#"{"total":3,"to":"***"}"#));
    assert_eq!(record.as_published().payload().text(), Some(ORDER));
    assert!(record.original().is_none());
    assert_ne!(record.sent_sha256(), Sha256::of(ORDER.as_bytes()));
    let heartbeat = order(r#"{"type": "heartbeat", "net": "no number", "tax": 1}"#);
    assert!(matches!(
        bench.prepare(heartbeat).verdict,
        Verdict::Filter(_)
    ));
    bench.assert_refuses(order(r#"{"net": "a", "tax": 1}"#), REFUSED, "transform.map");
    bench.assert_refuses(order("text"), REFUSED, "transform.filter");
}

#[test]
fn under_a_mask_a_record_that_does_not_pass_keeps_nothing_for_the_ledger() {
    let bench = Bench::new(&format!(
        r#"{STEPS}, "mission_metadata": {{"enabled": true}}"#
    ));
    let broken = [("Nats-Sinks-Mission-Metadata", "{broken")];
    for sent in [
        order(r#"{"type": "heartbeat", "email": "hush"}"#),
        order("email=hush"),
        message("orders.new", ORDER, &broken),
    ] {
        let published = sent.payload().bytes().clone();
        let record = bench.prepare(sent).record;
        assert!(record.payload().is_empty());
        assert_eq!(*record.as_published().payload().bytes(), published);
    }
}

#[test]
fn encryption_comes_last_and_seals_a_dead_letter_too() {
    let encryption = format!(r#"{{"enabled": true, "key_b64": "{KEY}"}}"#);
    let bench = Bench::new(&format!(r#"{STEPS}, "encryption": {encryption}"#));
    let keyring = Keyring::new(&EncryptionConfig::from_json(&encryption).unwrap(), "").unwrap();
    let open = |record: &Record| {
        let envelope = Envelope::parse(record.payload().bytes()).unwrap();
        keyring.open(&envelope).unwrap()
    };
    assert_eq!(
        open(&bench.passed(order(ORDER))),
        br#"{"total":3,"to":"***"}"#
    );
    let rejected = bench.prepare(order("email=hush")).record;
    assert_eq!(open(&rejected.as_published()), b"email=hush");
}

#[test]
fn a_record_from_a_spool_repeats_no_step_and_misses_none() {
    let hash = |key: &str| format!(r#"{{"path": "$.{key}", "with": "hash", "key_b64": "$KEY"}}"#);
    let bench = |expressions: &str, rules: &str| {
        Bench::new(&format!(
            r#""transform": {{{expressions}, "mask": [{rules}]}}"#
        ))
    };
    let expressions = r#""filter": ".keep", "map": "del(.keep) | .n += 1""#;
    let rules = format!(r#"{}, {{"path": "$.l[0]", "with": "remove"}}"#, hash("a"));
    let sent = order(r#"{"keep": true, "n": 1, "l": [1, 2], "a": "hush", "b": "hush"}"#);
    let spooled = bench(expressions, &rules).passed(sent);
    let text = spooled.payload().text().unwrap();
    let hashed = text.split('"').find(|part| part.len() == 64).unwrap();
    let forwarded = |target: Bench| {
        let record = target.passed(Record::clone(&spooled));
        record.payload().text().unwrap().replace(hashed, "#")
    };
    assert_eq!(
        forwarded(bench(expressions, &rules)),
        r##"{"n":2,"l":[2],"a":"#","b":"hush"}"##
    );
    assert_eq!(
        forwarded(bench(expressions, &format!("{rules}, {}", hash("b")))),
        r##"{"n":2,"l":[2],"a":"#","b":"#"}"##
    );
    // Another map may leave a hash where it is, or put a value in clear in its place.
    for map in [r#""map": "{a}""#, r#""map": "{a: .b}""#] {
        assert_eq!(forwarded(bench(map, &rules)), r##"{"a":"#"}"##);
    }
}

#[test]
fn an_empty_body_that_is_no_marker_goes_through_the_steps() {
    Bench::new(STEPS).assert_refuses(order(""), REFUSED, "not JSON");
}

#[test]
fn a_filter_alone_changes_nothing_and_a_shared_batch_keeps_its_order() {
    let bench = Bench::new(r#""transform": {"filter": "$sequence % 2 == 0"}"#);
    let batch = (0..200).map(|sequence| Record::sample(sequence, "a", "not JSON"));
    for (position, prepared) in bench.stages.prepare(batch.collect()).iter().enumerate() {
        assert_eq!(prepared.position, position);
        let is_filtered = matches!(prepared.verdict, Verdict::Filter(_));
        assert_eq!(is_filtered, position % 2 == 1);
        assert!(!prepared.record.is_replaced());
    }
}

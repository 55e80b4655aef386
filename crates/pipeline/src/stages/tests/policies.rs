use nats_sink_model::json::{Style, WriteJson};
use nats_sink_model::metrics::Counter;

use super::*;

const SIZE_REFUSAL: (&str, ErrorType) = ("size_policy", ErrorType::SizePolicyViolation);
const POLICY_REFUSAL: (&str, ErrorType) = ("pre_sink_policy", ErrorType::PolicyViolation);
const LABELS: &str = "Nats-Sinks-Labels";
const MISSION: &str = "Nats-Sinks-Mission-Metadata";

fn size_bench(bounds: &[(&str, usize)]) -> Bench {
    let bounds = bounds
        .iter()
        .map(|(name, limit)| format!(r#", "{name}": {limit}"#));
    Bench::new(&format!(
        r#""mission_metadata": {{"enabled": true}}, "size_policy": {{"enabled": true{}}}"#,
        bounds.collect::<String>()
    ))
}

#[test]
fn each_size_bound_admits_its_limit_and_refuses_one_more() {
    let record = message(
        "a",
        "12345",
        &[(LABELS, "é;bcd"), (MISSION, r#"{"a": "é"}"#)],
    );
    let stored = size_bench(&[]).passed(record.clone());
    let metadata = stored
        .metadata(stored.received_at)
        .to_json(Style::CANONICAL)
        .len();
    let exact = [
        ("max_payload_bytes", 5),
        ("max_header_count", 2),
        ("max_header_name_bytes", MISSION.len()),
        ("max_header_value_bytes", 11),
        ("max_headers_bytes", LABELS.len() + 6 + MISSION.len() + 11),
        ("max_label_count", 2),
        ("max_label_bytes", 3),
        ("max_labels_bytes", 5),
        ("max_mission_metadata_bytes", 10),
        ("max_standard_metadata_bytes", metadata),
        ("max_normalized_record_bytes", metadata + 5),
    ];
    size_bench(&exact).passed(record.clone());
    for (index, (name, size)) in exact.into_iter().enumerate() {
        let mut bounds = exact;
        bounds[index].1 -= 1;
        let words = format!("message: {size} is over {name} ({})", size - 1);
        size_bench(&bounds).assert_refuses(record.clone(), SIZE_REFUSAL, &words);
    }
}

#[test]
fn every_value_of_a_repeated_header_is_measured() {
    let bench = size_bench(&[("max_header_value_bytes", 3), ("max_header_count", 1)]);
    bench.passed(message("a", "", &[("X", "123"), ("X", "1")]));
    let hidden = message("a", "", &[("X", "1234"), ("X", "1")]);
    bench.assert_refuses(hidden, SIZE_REFUSAL, "max_header_value_bytes");
}

#[test]
fn the_batch_bound_limits_batches_and_refuses_no_message() {
    let bench = size_bench(&[("max_batch_messages", 2), ("max_payload_bytes", 1)]);
    assert_eq!(bench.stages.max_batch_records(), Some(2));
    let batch = ["1", "22", "3", "4"].map(|payload| message("a", payload, &[]));
    let prepared = bench.stages.prepare(batch.into());
    let is_delivered = |record: &Prepared| matches!(record.verdict, Verdict::Deliver(_));
    assert_eq!(
        prepared.iter().map(is_delivered).collect::<Vec<_>>(),
        [true, false, true, true]
    );
    let counters = [
        Counter::SizePolicyMessagesPassed,
        Counter::SizePolicyMessagesRejected,
        Counter::SizePolicyBatchesPassed,
        Counter::SizePolicyBatchesRejected,
    ];
    assert_eq!(
        counters.map(|name| bench.metrics.counter(name)),
        [3, 1, 1, 1]
    );
}

fn policy_bench(rules: &str) -> Bench {
    Bench::new(&format!(
        r#""mission_metadata": {{"enabled": true}},
        "encryption": {{"key_b64": "$KEY", "rules": [{{"subject": "sealed"}}]}},
        "pre_sink_policy": {{"enabled": true, "rules": [{rules}]}}"#
    ))
}

#[test]
fn each_requirement_of_a_policy_is_enforced() {
    let bare = || message("a", "", &[]);
    let mission = |sent| with_header(MISSION, sent);
    for (field, value, good, bad) in [
        (
            "require_priority",
            "true",
            with_header("Nats-Sinks-Priority", "p"),
            bare(),
        ),
        (
            "require_classification",
            "true",
            with_header("Nats-Sinks-Classification", "c"),
            bare(),
        ),
        (
            "required_labels",
            r#""a;b""#,
            with_header(LABELS, "b;c;a"),
            with_header(LABELS, "a;B"),
        ),
        ("require_mission_metadata", "true", mission("{}"), bare()),
        (
            "require_encrypted_payload",
            "true",
            message("sealed", "", &[]),
            bare(),
        ),
        ("max_payload_bytes", "0", bare(), message("sealed", "", &[])),
        (
            "allowed_mission_metadata_keys",
            r#""a""#,
            mission(r#"{"a":{"b":1}}"#),
            mission(r#"{"b":1}"#),
        ),
        (
            "allowed_mission_metadata_keys",
            "[]",
            bare(),
            mission(r#"{"a":1}"#),
        ),
    ] {
        let bench = policy_bench(&format!(r#"{{"{field}": {value}}}"#));
        bench.passed(good);
        bench.assert_refuses(bad, POLICY_REFUSAL, &format!("rules[0].{field}"));
        assert_eq!(bench.metrics.counter(Counter::PolicyMessagesRejected), 1);
    }
}

#[test]
fn every_matching_policy_rule_applies_and_an_unmatched_subject_is_refused() {
    let bench = policy_bench(
        r#"{"subject": "a.*", "max_payload_bytes": 9}, {"subject": "a.b", "require_priority": true}"#,
    );
    bench.passed(message("a.c", "", &[]));
    bench.assert_refuses(message("a.b", "", &[]), POLICY_REFUSAL, "rules[1]");
    bench.assert_refuses(message("b", "", &[]), POLICY_REFUSAL, "matches no rule");
}

#[test]
fn a_publishers_envelope_counts_as_encrypted_only_if_it_is_whole() {
    let bench = policy_bench(r#"{"require_encrypted_payload": true}"#);
    let sealed = bench.passed(message("sealed", "text", &[]));
    bench.passed(message("a", sealed.payload().bytes(), &[]));
    let hollow = message("a", r#"{"_nats_sinks_encryption": {}}"#, &[]);
    bench.assert_refuses(hollow, POLICY_REFUSAL, "require_encrypted_payload");
}

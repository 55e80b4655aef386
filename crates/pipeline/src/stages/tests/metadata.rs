use nats_sink_model::json::{Style, WriteJson};

use super::*;

const MISSION: &str = "Nats-Sinks-Mission-Metadata";
const SECURITY: &str = "Nats-Sinks-Security-Labels";
const MISSION_REFUSAL: (&str, ErrorType) = ("mission_metadata", ErrorType::Validation);
const SECURITY_REFUSAL: (&str, ErrorType) = ("security_labels", ErrorType::Validation);

fn canonical(value: &impl WriteJson) -> String {
    value.to_json(Style::CANONICAL)
}

#[test]
fn each_field_comes_from_its_header_or_the_first_rule_that_names_it_or_the_default() {
    let bench = Bench::new(
        r#""message_metadata": {
            "priority": {"header": "X-Rank", "default": "normal"},
            "classification": {"default": "internal"}, "labels": {"default": "base"},
            "rules": [{"subject": "a.b", "priority": "high"},
                      {"subject": "a.*", "priority": "low", "classification": null, "labels": "x; y"}]}"#,
    );
    let resolved = |subject, headers: &[_]| {
        let record = bench.passed(message(subject, "", headers));
        let fields = [
            record.priority.clone(),
            record.classification.clone(),
            record.labels.joined(),
        ];
        fields.map(|field| field.unwrap_or("-".into())).join(" ")
    };
    assert_eq!(resolved("z", &[]), "normal internal base");
    assert_eq!(resolved("a.b", &[]), "high - x;y");
    assert_eq!(resolved("a.c", &[("x-rank", "top")]), "top - x;y");
    assert_eq!(
        resolved("z", &[("X-Rank", " "), ("Nats-Sinks-Labels", "")]),
        "- internal -"
    );
}

#[test]
fn mission_metadata_comes_from_its_header_or_a_rule_or_the_default() {
    let bench = Bench::new(
        r#""mission_metadata": {"enabled": true, "default": {"from": "default"}, "rules": [
            {"subject": "none", "metadata": null}, {"subject": "*", "metadata": {"from": "rule"}}]}"#,
    );
    let resolved = |record| canonical(&bench.passed(record).mission_metadata);
    assert_eq!(resolved(message("a.b", "", &[])), r#"{"from":"default"}"#);
    assert_eq!(resolved(message("a", "", &[])), r#"{"from":"rule"}"#);
    assert_eq!(resolved(message("none", "", &[])), "null");
    assert_eq!(
        resolved(with_header(MISSION, r#"{"n": 1.50}"#)),
        r#"{"n":1.5}"#
    );
    assert_eq!(resolved(with_header(MISSION, "")), "null");
}

#[test]
fn mission_metadata_beyond_a_limit_is_refused_without_being_quoted() {
    let bench = Bench::new(r#""mission_metadata": {"enabled": true}"#);
    let nested = |levels| format!("{}1{}", r#"{"hush":"#.repeat(levels), "}".repeat(levels));
    let text = |length| format!(r#"{{"hush":"{}"}}"#, "x".repeat(length));
    let list = |length| format!(r#"{{"hush":{:?}}}"#, vec![0; length]);
    for sound in [
        &nested(8),
        &text(4096),
        &list(256),
        r#"{"n":-9007199254740991}"#,
    ] {
        bench.passed(with_header(MISSION, sound));
    }
    for (sent, words) in [
        (&*nested(9), "deeper than 8"),
        (&text(4097), "4096"),
        (&text(8200), "max_bytes"),
        (&list(257), "256"),
        (r#"{"hush":9007199254740992}"#, "integer"),
        (r#"{"hush":1e999}"#, "float"),
        (r#"{"hush":"a\nb"}"#, "control"),
        (r#"{"hush_Token":1}"#, "secret"),
        (r#"{"9hush":1}"#, "letter"),
        (r#"{"hush":1,"hush":2}"#, "not JSON"),
        (r#"["hush"]"#, "object"),
    ] {
        bench.assert_refuses(with_header(MISSION, sent), MISSION_REFUSAL, words);
        let rejection = bench.rejected(with_header(MISSION, sent));
        assert!(!rejection.to_string().contains("hush"));
    }
}

#[test]
fn an_operators_profile_is_enforced_field_by_field() {
    let bench = Bench::new(
        r#""mission_metadata": {"enabled": true, "allowed_profiles": "survey", "profiles": [{
            "name": "survey", "version": 2, "unknown_fields": "forbid", "max_fields": 4,
            "required_fields": [{"name": "site", "type": "string", "max_length": 5}],
            "optional_fields": [
                {"name": "grade", "type": "integer", "enum": [1, 2]},
                {"name": "tags", "type": "array", "max_items": 1, "max_depth": 1}]}]}"#,
    );
    let survey = |fields: &str| {
        with_header(
            MISSION,
            &format!(r#"{{"profile":"survey","profile_version":{fields}}}"#),
        )
    };
    bench.passed(survey(r#"2,"site":"Malmö","grade":2"#));
    bench.assert_refuses(
        with_header(MISSION, "{}"),
        MISSION_REFUSAL,
        "allowed_profiles",
    );
    for (fields, words) in [
        (r#""2","site":"a""#, "profile_version must be 2"),
        ("2", "site is required"),
        (r#"2,"site":"Bergen""#, "at most 5 characters"),
        (r#"2,"site":"a","grade":3"#, "enum"),
        (r#"2,"site":"a","grade":1.0"#, "type integer"),
        (r#"2,"site":"a","tags":[1,2]"#, "at most 1 items"),
        (r#"2,"site":"a","tags":[[]]"#, "at most 1 levels"),
        (r#"2,"site":"a","tags":[],"grade":1"#, "at most 4 fields"),
        (r#"2,"site":"a","more":1"#, "does not list"),
    ] {
        bench.assert_refuses(survey(fields), MISSION_REFUSAL, words);
    }
}

#[test]
fn the_first_party_profiles_are_enforced() {
    let bench = Bench::new(r#""mission_metadata": {"enabled": true}"#);
    let artifact = format!(
        r#"artifact-reference.v1","artifact_id":"a","media_type":"a/b","sha256":"{}""#,
        "Ab".repeat(32)
    );
    let track = r#"geo-temporal-track-fix.v1","track_id":"t","source_system":"s","event_time":"2026-01-01T00:00Z""#;
    let object = r#"object-relationship.v1","object_id":"o","object_type":"t""#;
    let quality = r#"data-quality.v1""#;
    for (start, field, sound, unsound) in [
        (&*artifact, "uri", r#""urn:a:b""#, r#""ftp://host/a""#),
        (&artifact, "uri", r#""S3://bucket/a""#, r#""s3:///a""#),
        (quality, "accuracy", "1", "1.01"),
        (quality, "assessed_at", "null", r#""noon""#),
        (track, "heading", "360", "true"),
        (
            track,
            "position_reference",
            r#""here""#,
            r#"{"latitude":-91}"#,
        ),
        (track, "data_quality", "{}", r#"{"validity":2}"#),
        (
            object,
            "object_operation",
            r#""upsert""#,
            r#""relationship_upsert""#,
        ),
    ] {
        let with = |value| {
            with_header(
                MISSION,
                &format!(r#"{{"profile":"nats-sinks.{start},"{field}":{value}}}"#),
            )
        };
        bench.passed(with(sound));
        bench.assert_refuses(with(unsound), MISSION_REFUSAL, "breaks the profile");
    }
}

fn security_bench() -> Bench {
    Bench::new(
        r#""message_metadata": {"priority": {"default": "low"}, "labels": {"default": "base"}},
        "security_labels": {"enabled": true, "max_bytes": 300, "allowed_priorities": ["low"],
            "allowed_releasability": ["EU", "UK"], "default": {"owner": " ops "},
            "rules": [{"subject": "none", "profile": null}]}"#,
    )
}

#[test]
fn a_security_label_has_all_its_fields_and_an_explicit_null_is_not_filled() {
    let sent = with_header(
        SECURITY,
        r#"{"priority": null, "releasability": "UK; EU;UK"}"#,
    );
    assert_eq!(
        canonical(&security_bench().passed(sent).security_labels),
        concat!(
            r#"{"classification":null,"handling_caveats":[],"labels":["base"],"originator":null,"#,
            r#""owner":null,"policy_id":null,"priority":null,"#,
            r#""profile":"nats-sinks.security-label.v1","releasability":["UK","EU"],"#,
            r#""retention_category":null}"#
        )
    );
}

#[test]
fn a_configured_security_label_inherits_from_the_message_as_a_sent_one_does() {
    let bench = security_bench();
    let label_of = |record| bench.passed(record).security_labels.clone();
    let label = label_of(message("a", "", &[])).unwrap();
    assert_eq!(label.get("priority"), Some(&"low".into()));
    assert_eq!(label.get("owner"), Some(&"ops".into()));
    bench.assert_refuses(
        with_header("Nats-Sinks-Priority", "top"),
        SECURITY_REFUSAL,
        "`priority`",
    );
    assert_eq!(label_of(message("none", "", &[])), None);
    assert_eq!(label_of(with_header(SECURITY, "")), None);
}

#[test]
fn an_unsound_security_label_is_refused() {
    for (sent, words) in [
        (r#"{"releasability": ["EU", "eu"]}"#, "does not allow"),
        (r#"{"labels": ["a;b"]}"#, "`labels`"),
        (r#"{"owner": 7}"#, "`owner`"),
        (r#"{"profile": null}"#, "`profile`"),
        (r#"{"colour": "red"}"#, "may have only"),
        (r#"{"extensions": []}"#, "`extensions`"),
        (r#"{"extensions": {"password": 1}}"#, "secret"),
        (
            &format!(r#"{{"owner": "{}"}}"#, "x".repeat(100)),
            "max_bytes",
        ),
    ] {
        security_bench().assert_refuses(with_header(SECURITY, sent), SECURITY_REFUSAL, words);
    }
}

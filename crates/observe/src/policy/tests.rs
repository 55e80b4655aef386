use super::*;

const SNAPSHOT: &str = r#"{
    "schema": "nats_sinks.metrics.snapshot.v1", "namespace": "n", "generated_at_epoch_seconds": 9,
    "counters": {"messages_acked_total": 7, "messages_received_total": 7, "not a metric": 1},
    "gauges": {}, "observations": {"nats_fetch_seconds": {}},
    "extra_metrics": [{"name": "held_bytes", "kind": "gauge", "value": 5}],
    "labeled_metrics": [
        {"name": "messages_dlq_total", "kind": "counter", "value": 1, "labels": {"subject_family": "a"}},
        {"name": "messages_dlq_total", "kind": "counter", "value": 2, "labels": {"subject_family": "b"}},
        {"name": "messages_dlq_total", "kind": "counter", "value": 4, "labels": {"subject_family": "c"}}
    ]}"#;

fn shared(settings: &str) -> Result<Vec<String>, Reason> {
    let policy = Policy::from_json(&format!("{{{settings}}}")).unwrap();
    let approved = policy.approve(Snapshot::parse(SNAPSHOT.as_bytes()).unwrap())?;
    let describe = |row: &Row| match row.labels.values().next() {
        Some(family) => format!("{family}={}", row.value),
        None => row.name(),
    };
    Ok(approved.rows().iter().map(describe).collect())
}

fn families(settings: &str) -> Result<Vec<String>, Reason> {
    shared(&format!(
        r#""enabled": true, "allowed_metrics": ["messages_dlq_total"], "subject_metrics": {{"enabled": true, {settings}}}"#
    ))
}

#[test]
fn nothing_is_shared_unless_the_policy_is_on_and_allows_it() {
    assert!(
        shared(r#""allowed_metric_patterns": ["*"]"#)
            .unwrap()
            .is_empty()
    );
    assert!(shared(r#""enabled": true"#).unwrap().is_empty());
}

#[test]
fn a_pattern_shares_no_extra_unknown_old_timed_or_labelled_metric() {
    let all = r#""enabled": true, "allowed_metric_patterns": ["*"]"#;
    assert_eq!(shared(all).unwrap(), ["messages_acked_total"]);
    let named =
        format!(r#"{all}, "allowed_metrics": ["held_bytes"], "denied_metric_patterns": ["mess*"]"#);
    assert_eq!(shared(&named).unwrap(), ["held_bytes"]);
}

#[test]
fn families_beyond_the_limit_are_dropped_summed_or_refused() {
    let beyond = |action| {
        families(&format!(
            r#""max_subject_families": 1, "overflow_action": "{action}""#
        ))
    };
    assert_eq!(beyond("drop").unwrap(), ["a=1"]);
    assert_eq!(beyond("aggregate_other").unwrap(), ["a=1", "other=6"]);
    assert!(beyond("fail_closed").is_err());
}

#[test]
fn a_family_is_held_to_the_rules_that_bear_its_label() {
    let rules = r#""rules": [{"subject": "a", "label": "a", "action": "deny"},
        {"subject": "b", "label": "b", "allowed_metrics": ["messages_acked_total"]},
        {"subject": "c", "label": "c", "allowed_metric_patterns": ["*dlq*"]}]"#;
    assert_eq!(families(rules).unwrap(), ["c=4"]);
}

#[test]
fn plain_http_to_another_machine_needs_the_sections_allow_http() {
    for (section, field, path) in [
        ("otlp", "endpoint", "/v1/metrics"),
        ("elastic", "endpoint", "/v1/metrics"),
        ("grafana_alloy", "endpoint", "/v1/metrics"),
        ("splunk_hec", "endpoint", "/services/collector/event"),
        ("azure_monitor", "endpoint", ""),
        ("oci_monitoring", "endpoint", ""),
        ("nats_server_monitoring", "base_url", ""),
    ] {
        let read = |more: &str| {
            let text = format!("{section}:\n  {field}: http://a.invalid:4318{path}\n  {more}");
            Document::parse("p.yaml", text.as_bytes())
                .unwrap()
                .read::<Policy>()
        };
        let refusal = read("").unwrap_err().to_string();
        let expected = format!("p.yaml:2:3: {section}.{field}: must use https, unless allow_http");
        assert!(refusal.starts_with(&expected), "{refusal}");
        read("allow_http: true").unwrap();
    }
}

use std::collections::HashSet;

use super::*;
use crate::metrics::Spec;

fn taken(metrics: &Metrics) -> Snapshot {
    Snapshot::take(
        metrics,
        &Namespace::new("n").unwrap(),
        Timestamp::from_micros(1_500_000),
    )
}

/// An empty snapshot with one member replaced.
fn with(key: &str, value: &str) -> Result<Snapshot, crate::record::Reason> {
    let empty = Json::parse(taken(&Metrics::default()).to_text().as_bytes()).unwrap();
    let document = empty.with(key, Json::parse(value.as_bytes()).unwrap());
    Snapshot::parse(document.to_string().as_bytes())
}

fn labelled(name: &str, kind: &str, labels: &str) -> String {
    format!(r#"[{{"name": "{name}", "kind": "{kind}", "value": 4, "labels": {labels}}}]"#)
}

#[test]
fn only_touched_metrics_and_their_legacy_aliases_are_written() {
    let metrics = Metrics::default();
    metrics.add(Counter::MessagesPrepared, 3);
    metrics.add(Counter::MessagesDlq, 0);
    metrics.set(Gauge::CurrentBatchMessages, 2.0);
    metrics.observe(Observation::SinkBatchWriteSeconds, 0.5);
    metrics.observe(Observation::SinkBatchWriteSeconds, 0.25);
    let expected = concat!(
        r#"{"counters":{"messages_dlq_total":0,"messages_prepared_total":3,"messages_received_total":3},"#,
        r#""gauges":{"current_batch_messages":2.0,"current_batch_size":2.0},"#,
        r#""generated_at_epoch_seconds":1.5,"namespace":"n","observations":{"#,
        r#""batch_write_seconds":{"count":2.0,"last":0.25,"max":0.5,"min":0.25,"sum":0.75},"#,
        r#""sink_batch_write_seconds":{"count":2.0,"last":0.25,"max":0.5,"min":0.25,"sum":0.75}},"#,
        r#""schema":"nats_sinks.metrics.snapshot.v1"}"#,
        "\n"
    );
    assert_eq!(taken(&metrics).to_text(), expected);
    assert_eq!(
        Snapshot::parse(expected.as_bytes()).unwrap().to_text(),
        expected
    );
}

#[test]
fn metrics_that_nats_sinks_lacks_go_under_a_key_of_their_own() {
    use crate::record::{ErrorType, Rejection};
    let metrics = Metrics::default();
    metrics.set(Gauge::HeldBytes, 7.0);
    metrics.count_dead_letter(&Rejection::new(ErrorType::Validation, "secret"));
    let text = taken(&metrics).to_text();
    let expected = concat!(
        r#"{"counters":{},"extra_metrics":[{"kind":"gauge","labels":{},"name":"held_bytes","value":7.0},"#,
        r#"{"kind":"counter","labels":{"error_type":"ValidationError","stage":"sink"},"#,
        r#""name":"dead_letters_total","value":1}],"gauges":{},"#,
    );
    assert!(text.starts_with(expected), "{text}");
    assert_eq!(Snapshot::parse(text.as_bytes()), Ok(taken(&metrics)));
    let later = labelled("later_total", "counter", "{}");
    assert_eq!(with("extra_metrics", &later).unwrap().rows, []);
}

#[test]
fn labelled_rows_survive_reading_and_writing() {
    let rows = labelled("messages_acked_total", "counter", r#"{"family": "a.b-c"}"#);
    let read = with("labeled_metrics", &rows).unwrap();
    assert_eq!(read.rows[0].labels["family"], "a.b-c");
    assert_eq!(Snapshot::parse(read.to_text().as_bytes()), Ok(read));
}

#[test]
fn unknown_keys_are_passed_over_and_a_missing_stat_is_zero() {
    assert_eq!(with("later", "[1]").unwrap().rows, []);
    let rows = with("observations", r#"{"x": {"sum": 2, "p99": "?"}}"#)
        .unwrap()
        .rows;
    let values: Vec<_> = rows.iter().map(|row| row.value).collect();
    assert_eq!(values, [0.0, 2.0, 0.0, 0.0, 0.0]);
}

#[test]
fn a_damaged_snapshot_is_refused_with_the_place_of_the_fault() {
    for (key, value, expected) in [
        ("schema", r#""other""#, "`schema` must be"),
        ("namespace", r#""1x""#, "`namespace` must be"),
        ("namespace", "null", "`namespace` must be"),
        (
            "generated_at_epoch_seconds",
            r#""5""#,
            "`generated_at_epoch_seconds` must",
        ),
        ("gauges", "[]", "`gauges` must be an object"),
        ("counters", r#"{"x": true}"#, "`x` must be a finite number"),
        ("counters", r#"{"x": 1e999}"#, "`x` must be a finite number"),
        (
            "counters",
            r#"{"x\ny": 1}"#,
            r"`x\ny` holds a control character",
        ),
        ("observations", r#"{"x": 3}"#, "`x` must be an object"),
        ("observations", r#"{"x": {"min": null}}"#, "`x.min` must be"),
        ("labeled_metrics", "{}", "must be a list"),
    ] {
        let fault = with(key, value).unwrap_err();
        assert!(fault.as_str().contains(expected), "{fault}");
    }
}

#[test]
fn labelled_rows_are_bounded_and_hold_only_plain_words() {
    let acked = |labels: &str| labelled("messages_acked_total", "counter", labels);
    for (rows, expected) in [
        (labelled("other", "counter", "{}"), "`name` must"),
        (
            labelled("nats_fetch_seconds", "observation", "{}"),
            "`name` must",
        ),
        (
            labelled("messages_acked_total", "gauge", "{}"),
            "`kind` must",
        ),
        (acked(r#"{"a": "b\"c"}"#), "a label's name"),
        (acked(r#"{"a.b": "c"}"#), "a label's name"),
        (acked(r#"{"a": "1"}"#), "a label's name"),
        (
            acked(&format!(r#"{{"a": "{}"}}"#, "b".repeat(65))),
            "a label's name",
        ),
        (
            acked(r#"{"a":"x","b":"x","c":"x","d":"x","e":"x"}"#),
            "at most 4",
        ),
        (format!("[{}0]", "0,".repeat(1000)), "at most 1000"),
    ] {
        let fault = with("labeled_metrics", &rows).unwrap_err();
        assert!(fault.as_str().contains(expected), "{fault}");
    }
}

#[test]
fn a_snapshot_may_fill_one_mebibyte_and_no_more() {
    let mut text = taken(&Metrics::default()).to_text().into_bytes();
    text.resize(MAX_SNAPSHOT_BYTES, b' ');
    assert!(Snapshot::parse(&text).is_ok());
    text.push(b' ');
    assert!(
        Snapshot::parse(&text)
            .unwrap_err()
            .as_str()
            .contains("1 MiB")
    );
}

#[test]
fn no_two_metrics_share_a_name() {
    let aliases = LEGACY_ALIASES.map(|(alias, _)| alias);
    let mut seen = HashSet::new();
    for name in Spec::all().map(|spec| spec.name).chain(aliases) {
        assert!(seen.insert(name), "{name}");
    }
}

use std::sync::Arc;

use nats_sink_model::config::{Document, Map, Setting};
use nats_sink_model::record::{ErrorType, Headers, Labels, Record, SubjectPattern};
use nats_sink_model::sink::OptionalWait;
use nats_sink_transform::jq::Input;

use super::*;
use crate::ports::{Leg, Route, Verdict};

const SINKS: [&str; 3] = ["audit", "bulk", "cache"];

/// The config with its warnings, or its faults. All sinks are local, and `ev.>` is consumed.
fn read(fields: &str) -> Result<(RoutingConfig, Vec<String>), Vec<String>> {
    let waits: Map<_> = [("local".into(), OptionalWait::LOCAL)].into();
    let sinks: Map<String> = SINKS.map(|name| (name.into(), "local".into())).into();
    let text = format!(r#"{{"enabled": true, {fields}}}"#).replace('\n', " ");
    let document = Document::parse("c", text.as_bytes()).unwrap();
    let read = document.read_with(|value, reader| {
        let mut config = RoutingConfig::read(value, reader)?;
        config.bind(&sinks, &waits, reader);
        config.review(&[SubjectPattern::new("ev.>").unwrap()], reader);
        Some(config)
    });
    read.map_err(|errors| errors.0)
}

/// The `routes` member for these pairs of conditions and targets.
fn routes(routes: &[(&str, &str)]) -> String {
    let route = |(index, (criteria, targets)): (usize, &(&str, &str))| {
        format!(r#"{{"name": "r{index}", "match": {{{criteria}}}, "targets": {targets}}}"#)
    };
    let routes: Vec<_> = routes.iter().enumerate().map(route).collect();
    format!(r#""routes": [{}]"#, routes.join(","))
}

fn router(fields: &str) -> Router {
    Router::new(&read(fields).unwrap().0, &SINKS).unwrap()
}

fn record() -> Record {
    let mut record = Record::sample(1, "ev.order.new", "{}");
    record.priority = Some("urgent".into());
    record.labels = Labels::parse("a;b");
    record.headers = Headers::from_iter([("X-Region", "us"), ("X-Region", "eu")]);
    record
}

fn legs(router: &Router) -> Route {
    match router.route(Input::of(&record()), false) {
        Verdict::Deliver(route) => route,
        other => panic!("not delivered: {other:?}"),
    }
}

#[test]
fn a_single_sink_is_one_required_target() {
    assert_eq!(*legs(&Router::single()), [Leg::required(0)]);
}

#[test]
fn every_condition_must_hold() {
    for (criteria, expected) in [
        (r#""subject": "ev.*.new""#, true),
        (r#""subject": "ev.*""#, false),
        (r#""priority": ["low", " urgent "]"#, true),
        (r#""priority": "URGENT""#, false),
        (r#""classification": "urgent""#, false),
        (r#""labels_all": "b;a""#, true),
        (r#""labels_all": ["a", "c"]"#, false),
        (r#""labels_any": ["c", "b"]"#, true),
        (r#""labels_any": "c""#, false),
        (r#""labels_none": "c""#, true),
        (r#""labels_none": "c;b""#, false),
        (r#""headers": [{"name": "x-region", "values": "eu"}]"#, true),
        (
            r#""headers": [{"name": "x-region", "values": "us"}]"#,
            false,
        ),
        (r#""headers": [{"name": "x-other", "values": "eu"}]"#, false),
        (r#""subject": "ev.>", "priority": "low""#, false),
    ] {
        let verdict =
            router(&routes(&[(criteria, r#""bulk""#)])).route(Input::of(&record()), false);
        assert_eq!(
            matches!(verdict, Verdict::Deliver(_)),
            expected,
            "{criteria}"
        );
    }
}

#[test]
fn a_copy_that_any_matching_route_requires_is_required() {
    let optional = |sink| format!(r#"{{"sink": "{sink}", "required": false}}"#);
    let routes = routes(&[
        (
            r#""labels_all": "a""#,
            &format!("[{}, {}]", optional("cache"), optional("bulk")),
        ),
        (r#""labels_all": "c""#, r#""cache""#),
        (r#""labels_all": "b""#, r#"["audit", "bulk"]"#),
    ]);
    let side_copy = |target| Leg {
        target,
        optional: Some(OptionalWait::LOCAL),
    };
    assert_eq!(*legs(&router(&routes)), [side_copy(2), side_copy(1)]);
    let all = router(&format!(r#""mode": "all", {routes}"#));
    assert_eq!(
        *legs(&all),
        [side_copy(2), Leg::required(1), Leg::required(0)]
    );
    assert!(Arc::ptr_eq(&legs(&all), &legs(&all)));
}

#[test]
fn the_last_of_the_most_routes_still_counts() {
    let mut most = vec![(r#""subject": ">""#, r#""audit""#); 127];
    most.push((r#""subject": ">""#, r#""cache""#));
    let all = router(&format!(r#""mode": "all", {}"#, routes(&most)));
    assert_eq!(*legs(&all), [Leg::required(0), Leg::required(2)]);
}

#[test]
fn an_unmatched_record_is_rejected_ignored_or_sent_to_the_default() {
    let routes = routes(&[(r#""priority": "low""#, r#""audit""#)]);
    let verdict = |fields| router(&format!("{fields} {routes}")).route(Input::of(&record()), false);
    assert!(
        matches!(verdict(""), Verdict::Reject(why) if why.error_type == ErrorType::PermanentSink)
    );
    assert_eq!(verdict(r#""no_match": "ignore","#), Verdict::Ignore);
    assert_eq!(
        verdict(r#""no_match": "default_route", "default_targets": "cache","#),
        Verdict::Deliver([Leg::required(2)].into())
    );
}

#[test]
fn a_fault_in_a_route_names_its_place_and_its_fix() {
    let any = r#""subject": ">""#;
    for (criteria, targets, expected) in [
        (
            any,
            r#"["bulk", "audti"]"#,
            "targets[1]: is not a named sink; did you mean `audit`?",
        ),
        (
            any,
            r#"["bulk", "bulk"]"#,
            "targets[1]: names a sink that is already a target",
        ),
        (
            any,
            r#"{"sink": "bulk", "timeout_ms": 5}"#,
            "timeout_ms: applies only with",
        ),
        (
            any,
            r#"{"sink": "bulk", "required": false, "minimum_wait_ms": 2000}"#,
            "timeout_ms: is 1000, but must be at least minimum_wait_ms, 2000",
        ),
        (
            r#""labels_all": " ; ""#,
            r#""bulk""#,
            "match: must hold a condition",
        ),
        (
            r#""labels_all": "a", "labels_none": "a""#,
            r#""bulk""#,
            "labels_all requires",
        ),
        (
            r#""headers": [{"name": "COOKIE", "values": "a"}]"#,
            r#""bulk""#,
            "carries credentials",
        ),
    ] {
        let faults = read(&routes(&[(criteria, targets)])).unwrap_err();
        assert!(
            faults.len() == 1 && faults[0].contains(expected),
            "{faults:?}"
        );
    }
}

#[test]
fn a_list_or_an_object_is_no_value_to_match() {
    for criteria in [r#""priority": [["a"]]"#, r#""labels_all": {"a": 1}"#] {
        let faults = read(&routes(&[(criteria, r#""bulk""#)])).unwrap_err();
        assert!(
            faults[0].contains("must be text in double quotes"),
            "{faults:?}"
        );
    }
}

#[test]
fn routes_that_can_have_no_effect_are_warned_of() {
    let routes = routes(&[
        (r#""subject": "ev.a.>", "labels_any": "a;b""#, r#""audit""#),
        (r#""subject": "ev.a.b", "labels_all": "a""#, r#""bulk""#),
        (r#""subject": "other.>""#, r#""bulk""#),
        (
            r#""subject": "ev.a.b""#,
            r#"{"sink": "cache", "required": false}"#,
        ),
    ]);
    let warnings = read(&routes).unwrap().1;
    let expected = [
        "routes[1].match: has no effect: the earlier route `r0`",
        "routes[2].match.subject: has no effect",
    ];
    assert_eq!(warnings.len(), expected.len(), "{warnings:?}");
    for (warning, expected) in warnings.iter().zip(expected) {
        assert!(warning.contains(expected), "{warning}");
    }
    let (_, in_mode_all) = read(&format!(r#""mode": "all", {routes}"#)).unwrap();
    assert_eq!(in_mode_all.len(), 1);
}

const BY_PAYLOAD: &str = r#""routes": [
    {"name": "big", "match": {"filter": ".total > 100"}, "targets": "audit"},
    {"name": "noise", "match": {"filter": ".kind.name == \"ping\""}, "drop": true},
    {"name": "rest", "match": {"subject": "ev.>"}, "targets": "bulk"}]"#;

fn outcome(mode: &str, payload: &'static str, is_delete: bool) -> String {
    let record = Record::sample(1, "ev.a", payload);
    let router = router(&format!(r#""mode": "{mode}", {BY_PAYLOAD}"#));
    match router.route(Input::of(&record), is_delete) {
        Verdict::Deliver(legs) => {
            Vec::from_iter(legs.iter().map(|leg| SINKS[leg.target])).join(" ")
        }
        Verdict::Filter(reason) => reason.to_string(),
        Verdict::Reject(rejection) => rejection.reason.to_string(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_route_matches_on_an_expression_and_one_that_drops_ends_the_search() {
    for (mode, payload, expected) in [
        ("first", r#"{"total": 101}"#, "audit"),
        ("all", r#"{"total": 101}"#, "audit bulk"),
        ("first", r#"{"total": 1}"#, "bulk"),
        (
            "all",
            r#"{"kind": {"name": "ping"}}"#,
            "the route noise drops it",
        ),
        (
            "all",
            r#"{"total": 101, "kind": {"name": "ping"}}"#,
            "audit",
        ),
        (
            "first",
            r#"{"kind": "secret"}"#,
            "the filter of the route noise failed: cannot index a string with a string",
        ),
        (
            "first",
            "",
            "the filter of the route big failed: it reads the payload, which is not JSON",
        ),
    ] {
        assert_eq!(outcome(mode, payload, false), expected, "{mode} {payload}");
    }
}

#[test]
fn a_delete_goes_wherever_its_row_may_have_gone() {
    assert_eq!(outcome("first", "", true), "audit bulk");
}

#[test]
fn a_route_has_either_targets_or_drop() {
    for rest in ["", r#", "drop": true, "targets": "bulk""#] {
        let route = format!(r#""routes": [{{"name": "r", "match": {{"subject": ">"}}{rest}}}]"#);
        let faults = read(&route).unwrap_err();
        assert!(faults[0].contains("drop is true"), "{faults:?}");
    }
}

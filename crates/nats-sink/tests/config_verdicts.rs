//! Unusual configs: those that get the verdict of nats-sinks 0.4.3, and those that do not.

use serde_json::{Value, json};

use crate::support::{Config, Finished};

async fn run(command: &str, sections: Value, code: i32) -> Finished {
    let config = Config::offline().merge(sections);
    config.run(command, code).await
}

async fn assert_refused(sections: Value, field: &str) {
    let stderr = run("validate", sections, 2).await.stderr;
    assert!(stderr.contains(&format!("{field}: ")), "{stderr}");
}

fn routed_to(target: Value) -> Value {
    json!({
        "sink": {"type": "fanout", "directory": null},
        "sinks": {"a": {"type": "file", "directory": "a"}},
        "routing": {"enabled": true, "routes": [
            {"name": "r", "match": {"subject": ">"}, "targets": [target]},
        ]},
    })
}

#[tokio::test]
async fn the_type_ignores_case_and_padding() {
    run("validate", json!({"sink": {"type": " FILE "}}), 0).await;
    assert_refused(json!({"sink": {"type": "files"}}), "sink.type").await;
}

#[tokio::test]
async fn a_number_in_text_may_group_its_digits_but_not_its_fraction() {
    let sized = |size| json!({"delivery": {"batch_size": size}});
    run("validate", sized(" 1_000.00 "), 0).await;
    for size in ["1.0_0", "1 .0", "1_.0"] {
        assert_refused(sized(size), "batch_size").await;
    }
}

#[tokio::test]
async fn the_waits_of_a_target_are_not_coerced() {
    let waiting = |wait| routed_to(json!({"sink": "a", "required": false, "timeout_ms": wait}));
    run("validate", waiting(json!(500)), 0).await;
    for wait in [json!("500"), json!(500.0)] {
        assert_refused(waiting(wait), "timeout_ms").await;
    }
}

#[tokio::test]
async fn a_lanes_priority_may_be_a_number_only_inside_a_list() {
    let lane = |priorities| {
        let lanes = json!([{"name": "default", "priorities": priorities}]);
        json!({"delivery": {"priority_lanes": {"lanes": lanes}}})
    };
    run("validate", lane(json!([1])), 0).await;
    assert_refused(lane(json!(1)), "priorities").await;
}

#[tokio::test]
async fn target_types_that_are_no_object_are_a_warning_only_beside_named_sinks() {
    let mut sections = routed_to("a".into());
    sections["routing"]["target_sink_types"] = "file".into();
    let warning = run("validate", sections, 0).await.stderr;
    assert!(warning.contains("target_sink_types: has no effect"));
    let alone = json!({"routing": {"target_sink_types": "file"}});
    assert_refused(alone, "target_sink_types").await;
}

#[tokio::test]
async fn an_optional_target_needs_its_type_among_inline_types_and_as_a_drafted_default() {
    let optional = json!({"sink": "a", "required": false});
    let long = routed_to(optional.clone());
    run("validate", long.clone(), 0).await;
    let (sinks, routes) = (&long["sinks"], &long["routing"]["routes"]);
    let inline = json!({
        "type": "fanout", "directory": null,
        "sinks": sinks, "routes": routes, "target_sink_types": {},
    });
    assert_refused(json!({"sink": inline}), "sink.target_sink_types").await;
    let draft = json!({"routing": {"no_match": "default_route", "default_targets": [optional]}});
    assert_refused(draft, "default_targets[0]").await;
}

#[tokio::test]
async fn ascii_separators_are_trimmed_like_white_space() {
    let sections = json!({"message_metadata": {"labels": {"default": "\x1ca\x1f;b"}}});
    let shown = run("show-effective-config", sections, 0).await.json();
    assert_eq!(
        shown["message_metadata"]["labels"]["default"],
        json!(["a", "b"])
    );
}

#[tokio::test]
async fn unlike_in_nats_sinks_default_targets_may_be_an_empty_list() {
    let sections = json!({"routing": {"default_targets": []}});
    run("validate", sections, 0).await;
}

#[tokio::test]
async fn unlike_in_nats_sinks_a_list_or_an_object_is_never_taken_for_text() {
    let default = |field: &str, value| json!({"message_metadata": {field: {"default": value}}});
    assert_refused(default("priority", json!(["high"])), "priority.default").await;
    assert_refused(default("labels", json!([{"a": 1}])), "labels.default").await;
    assert_refused(json!({"custody": {"key_id": []}}), "key_id").await;
}

#[tokio::test]
async fn unlike_in_nats_sinks_malformed_names_and_endless_waits_are_refused() {
    for (field, value) in [
        ("stream", ""),
        ("consumer", "a.b"),
        ("subject", "orders.* "),
        ("subject", "orders.new*"),
    ] {
        assert_refused(json!({"nats": {field: value}}), field).await;
    }
    let mysql = json!({"sink": {
        "type": "mysql", "directory": null, "database": "d", "user": "u", "password_env": "P",
        "connection_timeout": "inf",
    }});
    assert_refused(mysql, "connection_timeout").await;
}

#[tokio::test]
async fn unlike_in_nats_sinks_show_effective_config_checks_the_sink() {
    let sections = json!({"sink": {"compression": "zip"}});
    let refused = run("show-effective-config", sections, 2).await;
    assert!(refused.stderr.contains("sink.compression: "));
}

#[tokio::test]
async fn a_null_among_target_types_is_dropped_only_beside_named_sinks() {
    let types = json!({"a": null, "unknown": null});
    let mut config = Config::offline().merge(routed_to("a".into()));
    config.json["routing"]["target_sink_types"] = types.clone();
    config.run("validate", 0).await;
    let mut alone = Config::offline();
    alone.json["routing"] = json!({"target_sink_types": types});
    let refused = alone.run("validate", 2).await;
    assert!(refused.log().contains("target_sink_types.unknown"));
}

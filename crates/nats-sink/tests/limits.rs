//! The limits on a config that the manual states: each admits its figure, and refuses one more.

use serde_json::{Map, Value, json};

use crate::support::Config;

fn fanout(sinks: usize, routes: usize) -> Value {
    let sink = |n| {
        (
            format!("s{n}"),
            json!({"type": "file", "directory": format!("d{n}")}),
        )
    };
    let route = |n| json!({"name": format!("r{n}"), "match": {"subject": format!("orders.{n}")}, "targets": "s0"});
    json!({
        "sink": {"type": "fanout", "directory": null},
        "sinks": Map::from_iter((0..sinks).map(sink)),
        "routing": {"enabled": true, "routes": Vec::from_iter((0..routes).map(route))},
    })
}

fn filters(count: usize) -> Value {
    let subjects = Vec::from_iter((0..count).map(|n| format!("orders.{n}")));
    json!({"consumer_management": {"filter_subjects": subjects}})
}

fn archive(name: &str, value: impl Into<Value>) -> Value {
    json!({"sink": {"type": "archive", "directory": null, "url": "file:///unused", name: value.into()}})
}

fn fields(count: usize, kind: &str) -> Value {
    let field = |n| json!({"name": format!("f{n}"), "from": "$.a", "type": kind});
    archive("fields", Vec::from_iter((0..count).map(field)))
}

#[tokio::test]
async fn each_limit_admits_its_figure_and_names_it_when_it_is_passed() {
    type Sections = fn(usize) -> Value;
    let limits: [(usize, Sections); 8] = [
        (10_000, |n| json!({"delivery": {"batch_size": n}})),
        (64, |n| json!({"delivery": {"max_in_flight_batches": n}})),
        (64, |n| fanout(n, 1)),
        (128, |n| fanout(1, n)),
        (64, filters),
        (500, |n| fields(n, "text")),
        (38, |n| fields(1, &format!("decimal({n},0)"))),
        (1_000_000, |n| archive("max_records", n)),
    ];
    for (limit, sections) in limits {
        let validate = async |figure| {
            let config = Config::offline().merge(sections(figure));
            config.command("validate").finish().await
        };
        validate(limit).await.expect_code(0);
        let refusal = validate(limit + 1).await.expect_code(2).stderr;
        assert!(refusal.contains(&format!(" {limit}")), "{refusal}");
    }
}

//! The scans of a payload agree with the tree, and the tree with another parser.

use nats_sink_model::config::Setting;
use nats_sink_model::json::{self, Json, Outline, Style, SyntaxFault, WriteJson};
use nats_sink_model::record::{PayloadMode, Record};
use nats_sink_storage::table::fields::{self, Fields, JsonPath, JsonSlice, Step};
use serde_json::{Value, json};

use crate::Verdict;
use crate::draw::Draw;

pub fn check(input: &[u8]) -> Verdict {
    // As they are too, which lets the fuzzer write what no generator would.
    check_text(input, &mut Draw::new(input));
    let draw = &mut Draw::new(input);
    let mut payload = draw.payload();
    if draw.one_in(4) {
        // Only a long object is indexed.
        let long = format!(r#" {{"long":["{}"],"drawn":"#, "é".repeat(600));
        payload = [long.as_bytes(), &payload, br#","last":1}"#].concat();
    }
    check_text(&draw.damaged(&payload), draw)
}

fn check_text(text: &[u8], draw: &mut Draw<'_>) -> Verdict {
    let (tree, shown) = (Json::parse(text), text.escape_ascii());
    assert_eq!(json::validate(text).is_ok(), tree.is_ok(), "{shown}");
    let outline = str::from_utf8(text).ok().and_then(Outline::of);
    assert_eq!(outline.is_some(), tree.is_ok(), "{shown}");
    let tree = match (tree, serde_json::from_slice::<Value>(text)) {
        (Err(_), Err(_)) => return "not JSON",
        (Err(error), Ok(_)) => {
            assert_eq!(error.fault, SyntaxFault::RepeatedKey, "{shown}");
            return "repeated key";
        }
        (Ok(tree), Ok(value)) => {
            assert_eq!(
                serde_json::from_str(&tree.to_string()).ok(),
                Some(value),
                "{shown}"
            );
            tree
        }
        (Ok(tree), Err(error)) => {
            let is_its_limit = |limit: &&str| error.to_string().contains(limit);
            assert!(
                ["out of range", "recursion limit"].iter().any(is_its_limit),
                "{shown}"
            );
            tree
        }
    };
    let record = Record::sample(1, "a", text.to_vec());
    let is_pretty = draw.one_in(2);
    let stored = PayloadMode::JsonOnly.apply(record.payload()).unwrap();
    let stored = stored.to_json(Style::CANONICAL.pretty(is_pretty));
    assert!(is_pretty || stored.as_bytes() == text, "{shown}");
    assert_eq!(
        Json::parse(stored.as_bytes()).as_ref(),
        Ok(&tree),
        "{shown}"
    );
    let mut canonical = String::new();
    record.payload().push_canonical(&mut canonical);
    assert_eq!(canonical, tree.to_json(Style::CANONICAL), "{shown}");
    check_fields(&record, &tree, draw);
    check_elements(&record, &tree, draw);
    "JSON"
}

/// Each field holds what a walk of the tree finds at its path.
fn check_fields(record: &Record, tree: &Json, draw: &mut Draw<'_>) {
    let (paths, expected): (Vec<_>, Vec<_>) =
        draw.up_to(3, |draw| walk(tree, draw)).into_iter().unzip();
    let field = |(index, path): (usize, &JsonPath)| json!({"name": format!("f{index}"), "from": path.to_string(), "type": "json"});
    let config = Value::from_iter(paths.iter().enumerate().map(field)).to_string();
    let found = Fields::from_json(&config)
        .expect(&config)
        .extract(record)
        .unwrap();
    let as_tree = |value| match value {
        fields::Value::Json(text) => Json::parse(text.as_bytes()).unwrap(),
        fields::Value::Absent | fields::Value::Null => Json::Null,
        other => panic!("{other:?}"),
    };
    assert_eq!(
        Vec::from_iter(found.into_iter().map(as_tree)),
        Vec::from_iter(expected.into_iter().map(|it| it.unwrap_or(Json::Null))),
        "{config} {tree}"
    );
}

/// The elements at a path are the items of the list that the tree has there. Null has none.
fn check_elements(record: &Record, tree: &Json, draw: &mut Draw<'_>) {
    let (path, expected) = walk(tree, draw);
    let root = JsonSlice::of_body(record).unwrap();
    let found = root.elements(&format!("{path}[*]").parse().unwrap());
    let as_tree = |element: &JsonSlice<'_>| Json::parse(element.text().as_bytes()).unwrap();
    match (found, expected) {
        (Ok(None), None) => {}
        (Ok(Some(all)), Some(Json::Null)) => assert!(all.is_empty(), "{path} {tree}"),
        (Ok(Some(all)), Some(list)) => {
            assert_eq!(Json::array(all.iter().map(as_tree)), list, "{path}");
        }
        (Err(_), Some(other)) => assert!(!other.is_null() && other.as_array().is_none(), "{path}"),
        _ => panic!("{path} is missing from only one of the scan and {tree}"),
    }
}

/// A path into the tree, or one step out of it, and the value there if it has one.
fn walk(mut tree: &Json, draw: &mut Draw<'_>) -> (JsonPath, Option<Json>) {
    let (mut steps, mut is_there) = (Vec::new(), true);
    for _ in 0..draw.below(4) {
        let (step, inner) = match tree {
            Json::Object(members) if !members.is_empty() => {
                let (key, value) = members.get_index(draw.below(members.len())).unwrap();
                (Step::Key(key.clone()), Some(value))
            }
            _ => {
                let index = draw.below(4);
                (
                    Step::Index(index),
                    tree.as_array().and_then(|items| items.get(index)),
                )
            }
        };
        steps.push(step);
        is_there = inner.is_some();
        tree = inner.unwrap_or(&Json::Null);
    }
    (JsonPath(steps), is_there.then(|| tree.clone()))
}

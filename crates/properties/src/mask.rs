//! The mask, which splices text, agrees with one that edits a tree.

use nats_sink_model::config::Setting;
use nats_sink_model::json::{Json, SyntaxFault};
use nats_sink_model::spelling::are_alike;
use nats_sink_transform::mask::{History, Mask, MaskRule};
use serde_json::json;

use crate::Verdict;
use crate::draw::Draw;

/// `None` is a wildcard.
#[derive(Clone)]
struct Step {
    selects: Option<Place>,
    is_at_any_depth: bool,
}

#[derive(Clone, PartialEq)]
enum Place {
    Key(String),
    Index(usize),
}

struct Rule {
    steps: Vec<Step>,
    removes: bool,
}

pub fn check(input: &[u8]) -> Verdict {
    // As they are too, which lets the fuzzer write what no generator would.
    check_text(input, &mut Draw::new(input));
    let draw = &mut Draw::new(input);
    let mut text = draw.json(4).into_bytes();
    if draw.one_in(4) {
        draw.damage(&mut text);
    }
    check_text(&text, draw)
}

fn check_text(text: &[u8], draw: &mut Draw<'_>) -> Verdict {
    let (tree, shown) = (Json::parse(text), text.escape_ascii());
    let known = tree.as_ref().unwrap_or(&Json::Null);
    let rules: Vec<_> = (0..=draw.below(3)).map(|_| rule_for(known, draw)).collect();
    let config: Vec<_> = rules.iter().map(as_config).collect();
    let mask = Mask::new(&config, "mask").unwrap();
    let masked = mask.apply(&text.to_vec().into(), History::default());
    let tree = match tree {
        Ok(tree) => tree,
        Err(error) => {
            // A repeated key can vanish with the value that held it.
            let may_pass = error.fault == SyntaxFault::RepeatedKey;
            assert!(masked.is_none() || may_pass, "{shown}");
            return "not JSON";
        }
    };
    let masked = masked.unwrap_or_else(|| panic!("{shown} {config:?}"));
    let expected = edited(&tree, &rules, &mut Vec::new());
    let found = Json::parse(masked.bytes()).unwrap();
    assert_eq!(
        found.to_string(),
        expected.to_string(),
        "{shown} {config:?}"
    );
    if expected == tree {
        "untouched"
    } else {
        "masked"
    }
}

fn children(tree: &Json) -> Vec<(Place, &Json)> {
    match tree {
        Json::Array(items) => (0..).map(Place::Index).zip(items).collect(),
        Json::Object(members) => {
            let keys = members.keys().cloned().map(Place::Key);
            keys.zip(members.values()).collect()
        }
        _ => Vec::new(),
    }
}

/// Mostly along a way that the tree has.
fn rule_for(mut tree: &Json, draw: &mut Draw<'_>) -> Rule {
    let mut steps = Vec::new();
    for _ in 0..=draw.below(3) {
        let inside = children(tree);
        let chosen = inside.get(draw.below(inside.len().max(1))).cloned();
        let (place, child) = chosen.unwrap_or((Place::Key("a".into()), &Json::Null));
        tree = child;
        if steps.is_empty() || !draw.one_in(4) {
            steps.push(Step {
                selects: (!draw.one_in(4)).then_some(place),
                is_at_any_depth: draw.one_in(4),
            });
        }
    }
    let removes = draw.one_in(2);
    Rule { steps, removes }
}

fn as_config(rule: &Rule) -> MaskRule {
    let spell = |step: &Step| {
        let dots = if step.is_at_any_depth { ".." } else { "" };
        match &step.selects {
            None => format!("{dots}[*]"),
            Some(Place::Key(key)) => format!("{dots}[{}]", Json::from(key.as_str())),
            Some(Place::Index(index)) => format!("{dots}[{index}]"),
        }
    };
    let path = format!("${}", String::from_iter(rule.steps.iter().map(spell)));
    let with = if rule.removes { "remove" } else { "redact" };
    MaskRule::from_json(&json!({"path": path, "with": with}).to_string()).unwrap()
}

fn fits(steps: &[Step], way: &[Place]) -> bool {
    let (Some((step, later_steps)), Some((place, rest))) = (steps.split_first(), way.split_first())
    else {
        return steps.is_empty() && way.is_empty();
    };
    let is_key_in_array = matches!(
        (&step.selects, place),
        (Some(Place::Key(_)), Place::Index(_))
    );
    let is_selected = match (&step.selects, place) {
        (Some(Place::Key(wanted)), Place::Key(key)) => are_alike(wanted, key),
        (wanted, _) => wanted.as_ref().is_none_or(|it| it == place),
    };
    (is_selected && fits(later_steps, rest))
        || ((step.is_at_any_depth || is_key_in_array) && fits(steps, rest))
}

fn edited(tree: &Json, rules: &[Rule], way: &mut Vec<Place>) -> Json {
    let (mut items, mut members) = (Vec::new(), Vec::new());
    for (place, child) in children(tree) {
        way.push(place.clone());
        let fitting = rules.iter().filter(|rule| fits(&rule.steps, way));
        let removes = fitting.map(|rule| rule.removes).max();
        let new = match removes {
            Some(true) => None,
            Some(false) => Some(Json::from("***")),
            None => Some(edited(child, rules, way)),
        };
        way.pop();
        match place {
            Place::Key(key) => members.extend(new.map(|new| (key, new))),
            Place::Index(_) => items.extend(new),
        }
    }
    match tree {
        Json::Array(_) => Json::Array(items),
        Json::Object(_) => Json::object(members),
        scalar => scalar.clone(),
    }
}

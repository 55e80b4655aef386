//! Seeded property tests of what reads outside input: configs, payloads and subjects.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use nats_sink::config::Config;
use nats_sink_model::json::{self, Json, Style, SyntaxFault, WriteJson};
use nats_sink_model::record::SubjectPattern;
use serde_json::{Value, json};

const SEED: u64 = 1;
const SECRET: &str = "hunter2";

fn pick<'a>(rng: &mut Rng, items: &[&'a str]) -> &'a str {
    items[rng.usize(..items.len())]
}

fn any_json(rng: &mut Rng, depth: usize) -> Value {
    let text = |rng: &mut Rng| pick(rng, &["", "a", "b", "é\n", "\"\\", "😀", "\0"]).to_owned();
    match rng.usize(..if depth == 0 { 5 } else { 8 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u32(..64)).into(),
        3 => (f64::from(rng.i16(..)) / 8.0).into(),
        4 => text(rng).into(),
        5 => (0..rng.usize(..4))
            .map(|_| any_json(rng, depth - 1))
            .collect(),
        _ => (0..rng.usize(..4))
            .map(|_| (text(rng), any_json(rng, depth - 1)))
            .collect(),
    }
}

/// Inserts, replaces or removes one byte.
fn damage(rng: &mut Rng, text: &mut Vec<u8>) {
    const BYTES: &[u8] = b"{}[],:\"\\ \n01-+.au\0\xff\xc3";
    let at = rng.usize(..text.len());
    let inserted = rng.choice(BYTES).copied().filter(|_| rng.u8(..3) > 0);
    text.splice(at..at + rng.usize(..2), inserted);
}

#[test]
fn the_payload_scan_agrees_with_the_tree_and_with_another_parser() {
    let mut rng = Rng::with_seed(SEED);
    let mut verdicts = BTreeSet::new();
    for _ in 0..10_000 {
        let mut text = any_json(&mut rng, 3).to_string().into_bytes();
        damage(&mut rng, &mut text);
        let (tree, shown) = (Json::parse(&text), text.escape_ascii());
        assert_eq!(json::validate(&text).is_ok(), tree.is_ok(), "{shown}");
        verdicts.insert(tree.is_ok());
        match (tree, serde_json::from_slice::<Value>(&text)) {
            (Ok(tree), Ok(value)) => {
                let written = tree.to_json(Style::AS_WRITTEN);
                assert_eq!(serde_json::from_str(&written).ok(), Some(value), "{shown}");
            }
            (Err(error), Ok(_)) => assert_eq!(error.fault, SyntaxFault::RepeatedKey, "{shown}"),
            (Ok(_), Err(error)) => assert!(error.to_string().contains("out of range"), "{shown}"),
            (Err(_), Err(_)) => {}
        }
    }
    assert_eq!(verdicts.len(), 2);
}

/// Every subject of one to `longest` of these tokens.
fn subjects(tokens: &[&str], longest: usize) -> Vec<String> {
    let mut all: Vec<_> = tokens.iter().map(ToString::to_string).collect();
    if longest > 1 {
        for tail in subjects(tokens, longest - 1) {
            all.extend(tokens.iter().map(|head| format!("{head}.{tail}")));
        }
    }
    all
}

fn matches_by_definition(pattern: &[&str], subject: &[&str]) -> bool {
    match (pattern, subject) {
        ([], []) | ([">"], [_, ..]) => true,
        ([wanted, pattern @ ..], [token, subject @ ..]) => {
            (*wanted == "*" || wanted == token) && matches_by_definition(pattern, subject)
        }
        _ => false,
    }
}

#[test]
fn every_short_subject_pattern_behaves_as_the_set_of_its_subjects() {
    let universe = subjects(&["a", "ab", "c"], 4);
    let mut sets = Vec::new();
    for text in subjects(&["a", "ab", "*", ">"], 3) {
        let pattern = SubjectPattern::new(&text);
        assert_eq!(pattern.is_err(), text.contains(">."), "{text}");
        let Ok(pattern) = pattern else { continue };
        let tokens: Vec<_> = text.split('.').collect();
        let mut set = BTreeSet::new();
        for (index, subject) in universe.iter().enumerate() {
            let expected = matches_by_definition(&tokens, &Vec::from_iter(subject.split('.')));
            assert_eq!(pattern.matches(subject), expected, "{text} {subject}");
            set.extend(expected.then_some(index));
        }
        sets.push((pattern, set));
    }
    for (left, ours) in &sets {
        for (right, theirs) in &sets {
            let expected = (ours.is_superset(theirs), !ours.is_disjoint(theirs));
            let found = (left.covers(right), left.overlaps(right));
            assert_eq!(found, expected, "{left} {right}");
        }
    }
}

/// Replaces one value, at any depth.
fn mutate(rng: &mut Rng, value: &mut Value, is_root: bool) {
    let mut inner: Vec<_> = match value {
        Value::Object(members) => members.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if inner.is_empty() || (!is_root && rng.u8(..8) == 0) {
        *value = any_json(rng, 1);
    } else {
        let chosen = inner.swap_remove(rng.usize(..inner.len()));
        mutate(rng, chosen, false);
    }
}

#[test]
fn a_damaged_config_loads_or_names_a_place_and_never_shows_its_secret() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let load = |text: &[u8]| {
        fs::write(&file, text).unwrap();
        Config::load(file.path())
    };
    let smallest = json!({
        "nats": {"stream": "S", "consumer": "c", "subject": "ev.>"},
        "sink": {"type": "file", "directory": "out"},
    });
    let defaults = load(smallest.to_string().as_bytes()).unwrap().redacted();
    let mut whole: Value = serde_json::from_str(&defaults.to_string()).unwrap();
    whole["nats"]["token"] = SECRET.into();
    let (mut rng, mut verdicts) = (Rng::with_seed(SEED), BTreeSet::new());
    for _ in 0..600 {
        let mut config = whole.clone();
        mutate(&mut rng, &mut config, true);
        let mut text = format!("{config:#}").into_bytes();
        if rng.u8(..3) == 0 {
            damage(&mut rng, &mut text);
        }
        let loaded = load(&text);
        verdicts.insert(loaded.is_ok());
        let shown = match loaded {
            Ok(config) => format!("{} {config:?}", config.redacted()),
            Err(errors) => {
                assert!(!errors.0.is_empty(), "{config}");
                for fault in &errors.0 {
                    let line: usize = fault.split(':').nth(1).unwrap().parse().unwrap();
                    assert!(line <= text.split(|byte| *byte == b'\n').count(), "{fault}");
                }
                errors.to_string()
            }
        };
        assert!(!shown.contains(SECRET), "{shown}");
    }
    assert_eq!(verdicts.len(), 2);
}

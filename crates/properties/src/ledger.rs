//! A chain gives back its entries. With the key, every change is a fault but for a lost end, and
//! no entry is believed that was not signed.

use std::fs;

use nats_sink::probes::{read_chains, signed_chain};
use nats_sink_model::record::Record;

use crate::draw::Draw;
use crate::{Verdict, assert_fit_for_a_log};

pub fn check(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let record = |draw: &mut Draw<'_>| Record::sample(draw.any(), &draw.text(), draw.noise());
    let batches = draw.up_to(4, |draw| draw.up_to(2, record));
    let message = |it: &Record| {
        (
            it.origin.stream_sequence,
            it.subject.clone(),
            it.payload().sha256().0,
        )
    };
    let entry = |batch: &Vec<Record>| Vec::from_iter(batch.iter().map(message));
    let entries = Vec::from_iter(batches.iter().map(entry));
    let signed = signed_chain("c", &batches).unwrap();
    let text = tampered(signed.clone(), draw);

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("c.ledger"), &text).unwrap();
    let [with_key, without] = [true, false].map(|knows| read_chains(folder.path(), knows).unwrap());
    let shown = text.escape_ascii();
    for fault in with_key.faults.iter().chain(&without.faults) {
        assert_fit_for_a_log(fault);
    }
    assert!(
        with_key.entries.iter().all(|entry| entries.contains(entry)),
        "{shown}"
    );

    let whole_lines = text
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|it| it.ends_with(b"\n"));
    let whole_lines = Vec::from_iter(whole_lines);
    let is_intact = signed
        .concat()
        .as_bytes()
        .starts_with(&whole_lines.concat());
    assert_eq!(with_key.faults.is_empty(), is_intact, "{shown}");
    if !is_intact {
        return "faulty";
    }
    assert_eq!(with_key.entries, entries[..whole_lines.len()], "{shown}");
    assert_eq!(without, with_key);
    "intact"
}

fn tampered(mut lines: Vec<String>, draw: &mut Draw<'_>) -> Vec<u8> {
    let (one, other) = (draw.below(lines.len()), draw.below(lines.len()));
    let rewrite = |line: &str, key: &str, value: &str| {
        let (start, rest) = line.split_once(&format!("\"{key}\":")).unwrap();
        format!(
            "{start}\"{key}\":{value},{}",
            rest.split_once(',').unwrap().1
        )
    };
    match draw.below(8) {
        _ if lines.is_empty() => {}
        0 => lines.swap(one, other),
        1 => drop(lines.remove(one)),
        2 => lines.insert(one, lines[other].clone()),
        3 => lines[one] = rewrite(&lines[one], "chain", &draw.json(0)),
        4 => {
            let number = draw.pick(&[0, 2, u64::MAX]).to_string();
            lines[one] = rewrite(&lines[one], "number", &number);
        }
        _ => {}
    }
    draw.damaged(lines.concat().as_bytes())
}

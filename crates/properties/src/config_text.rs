//! Settings come back from their YAML, and a reference gives its value unchanged. A damaged file is
//! read, or each fault names its place.

use std::io;

use nats_sink_model::config::{
    ConfigErrors, Document, Outside, Secret, Unset, escape_references, to_yaml,
};
use nats_sink_model::json::Json;

use crate::Verdict;
use crate::draw::Draw;

/// Text that YAML would give a type, and pieces of its syntax and of references.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "no", "null", "007", "1.10", "~", "a", "${", "$${", "$", "${A}", "${A:-", "${file:", "}", "<<: ",
    "&a ", "*a", "!!str ", "- ", ": ", " #", "|", ">", "\n", "\n  ", "\n---\n",
];

/// Every variable and every file holds this text.
struct Everywhere(String);

impl Outside for Everywhere {
    fn variable(&mut self, _: &str) -> io::Result<Option<Secret>> {
        Ok(Some(Secret::new(self.0.clone())))
    }

    fn file(&mut self, _: &str) -> io::Result<Secret> {
        Ok(Secret::new(format!("{}\n", self.0)))
    }
}

pub fn check(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let is_damaged = draw.one_in(2);
    let given = format!("<{}>", text(draw));
    let settings = Json::object([("own", value(draw, 3))]);
    let mut written = settings.clone();
    escape_references(&mut written);
    let written = written.with("given", "${A}${file:a}");
    let mut yaml = to_yaml(&written, &[("given", "Why.")]).into_bytes();
    if !is_damaged {
        let expected = settings.with("given", given.repeat(2));
        assert_eq!(read(&yaml, given), Ok(expected), "{}", yaml.escape_ascii());
        return "same";
    }
    let at = draw.below(yaml.len());
    yaml.splice(at..at, words(draw).into_bytes());
    if draw.one_in(2) {
        draw.damage(&mut yaml);
    }
    let Err(errors) = read(&yaml, given) else {
        return "read";
    };
    for fault in errors.0.iter().filter(|fault| !fault.ends_with(" more")) {
        let mut parts = fault.split(':').skip(1);
        let mut is_counted = || {
            parts
                .next()
                .is_some_and(|it| it.parse().is_ok_and(|n: usize| n > 0))
        };
        assert!(
            is_counted() && is_counted() && !fault.contains(['\r', '\n']),
            "{fault:?}"
        );
    }
    "refused"
}

fn read(yaml: &[u8], given: String) -> Result<Json, ConfigErrors> {
    let mut document = Document::parse("c.yaml", yaml)?;
    document.fill(&mut Everywhere(given), Unset::Refuse)?;
    Ok(document.read()?.0)
}

fn words(draw: &mut Draw<'_>) -> String {
    draw.up_to(3, |draw| draw.pick(WORDS)).concat()
}

fn text(draw: &mut Draw<'_>) -> String {
    if draw.one_in(2) {
        words(draw)
    } else {
        draw.text()
    }
}

fn value(draw: &mut Draw<'_>, depth: usize) -> Json {
    match draw.below(if depth == 0 { 5 } else { 9 }) {
        0 => draw.pick(&[None, Some(true), Some(false)]).into(),
        1 => draw.any::<i64>().into(),
        2..=4 => text(draw).into(),
        5 | 6 => Json::array(draw.up_to(3, |draw| value(draw, depth - 1))),
        _ => Json::object(draw.up_to(3, |draw| (text(draw), value(draw, depth - 1)))),
    }
}

//! A subject pattern behaves as the set of the subjects that it matches by definition.

use std::collections::BTreeSet;

use nats_sink_model::record::SubjectPattern;

use crate::Verdict;
use crate::draw::Draw;

pub fn check(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let texts = [pattern(draw), pattern(draw)];
    let tokens = texts.each_ref().map(|text| Vec::from_iter(text.split('.')));
    let read = texts.each_ref().map(|text| SubjectPattern::new(text).ok());
    assert_eq!(
        read.each_ref().map(Option::is_some),
        tokens.each_ref().map(|it| is_valid(it)),
        "{texts:?}"
    );
    let [Some(left), Some(right)] = read else {
        return "refused";
    };
    let (mut covers, mut overlaps) = (true, false);
    for subject in telling_subjects(&tokens) {
        let [in_left, in_right] = tokens.each_ref().map(|it| matches(it, &subject));
        assert_eq!(
            left.matches(&subject.join(".")),
            in_left,
            "{left} {subject:?}"
        );
        covers &= in_left || !in_right;
        overlaps |= in_left && in_right;
    }
    assert_eq!(
        (left.covers(&right), left.overlaps(&right)),
        (covers, overlaps),
        "{left} {right}"
    );
    match (covers, overlaps) {
        (true, _) => "covers",
        (_, true) => "overlaps",
        _ => "apart",
    }
}

fn pattern(draw: &mut Draw<'_>) -> String {
    let token = |_| match draw.pick(&["a", "a", "ab", "*", "*", "*", ">", "any"]) {
        "any" => draw.text().replace('.', ""),
        token => token.to_owned(),
    };
    let mut tokens = [0; 3].map(token).to_vec();
    tokens.truncate(1 + draw.below(3));
    tokens.join(".")
}

fn is_valid(pattern: &[&str]) -> bool {
    // Python counts the four separator controls as white space.
    let is_barred = |it: char| it.is_whitespace() || matches!(it, '*' | '>' | '\x1c'..='\x1f');
    match pattern {
        [] | [">"] => true,
        ["*", rest @ ..] => is_valid(rest),
        [token, rest @ ..] => !token.is_empty() && !token.contains(is_barred) && is_valid(rest),
    }
}

fn matches(pattern: &[&str], subject: &[&str]) -> bool {
    match (pattern, subject) {
        ([], []) | ([">"], [_, ..]) => true,
        ([wanted, pattern @ ..], [token, subject @ ..]) => {
            (*wanted == "*" || wanted == token) && matches(pattern, subject)
        }
        _ => false,
    }
}

/// A subject of each kind that the patterns can tell apart: at each place, their token or another.
fn telling_subjects<'a>(patterns: &[Vec<&'a str>; 2]) -> Vec<Vec<&'a str>> {
    let (mut all, mut longest) = (Vec::new(), vec![Vec::new()]);
    for place in 0..=patterns[0].len().max(patterns[1].len()) {
        let theirs = patterns.iter().filter_map(|it| it.get(place).copied());
        let literals = theirs.filter(|token| !["*", ">"].contains(token));
        let tokens = BTreeSet::from_iter(literals.chain(["no pattern's token"]));
        let longer = |start: &Vec<&'a str>| {
            Vec::from_iter(tokens.iter().map(|token| [start, &[*token][..]].concat()))
        };
        longest = longest.iter().flat_map(longer).collect();
        all.extend(longest.clone());
    }
    all
}

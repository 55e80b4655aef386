//! The canonical form of a JSON text, without the tree that would take ten times as long.

use std::borrow::Cow;
use std::ops::Range;

use super::tokens::{literal_end, space_end, string_end, text_of};
use super::{JsonWriter, Number, Style, WriteJson};

/// Appends what the tree of this strict JSON writes in [`Style::CANONICAL`].
pub fn push_canonical(out: &mut String, json: &str) {
    out.reserve(json.len());
    let mut rewriter = Rewriter {
        json,
        out,
        members: Vec::new(),
        unsorted: String::new(),
    };
    rewriter.value(0);
}

/// Each step writes what starts at a place in `json`, and gives the place after it.
struct Rewriter<'a> {
    json: &'a str,
    out: &'a mut String,
    /// Of every object that is still open, innermost last: each key, and its member's place in `out`.
    members: Vec<(Cow<'a, str>, Range<usize>)>,
    unsorted: String,
}

impl<'a> Rewriter<'a> {
    /// The next byte that is no white space, and its place.
    fn next(&self, at: usize) -> (Option<&'a u8>, usize) {
        let at = space_end(self.json.as_bytes(), at);
        (self.json.as_bytes().get(at), at)
    }

    fn value(&mut self, at: usize) -> usize {
        let (first, start) = self.next(at);
        match first {
            Some(b'"') => self.string(start).1,
            Some(b'{') => self.object(start),
            Some(b'[') => self.array(start),
            _ => {
                let end = literal_end(self.json.as_bytes(), start);
                let literal = self.json.get(start..end).unwrap_or_default();
                match first {
                    Some(b'-' | b'0'..=b'9') => push_number(self.out, literal),
                    _ => self.out.push_str(literal),
                }
                end
            }
        }
    }

    #[inline(always)]
    fn string(&mut self, start: usize) -> (Cow<'a, str>, usize) {
        let (end, has_escape) = string_end(self.json.as_bytes(), start);
        let quoted = self.json.get(start..end).unwrap_or_default();
        let text = text_of(quoted, has_escape).unwrap_or_default();
        if has_escape {
            text.write_json(&mut JsonWriter::new(self.out, Style::CANONICAL));
        } else {
            self.out.push_str(quoted);
        }
        (text, end)
    }

    fn array(&mut self, start: usize) -> usize {
        self.out.push('[');
        let mut at = self.value(start + 1);
        while let (Some(b','), comma) = self.next(at) {
            self.out.push(',');
            at = self.value(comma + 1);
        }
        self.out.push(']');
        self.next(at).1 + 1
    }

    /// Writes the members as they come, and then moves them into order.
    fn object(&mut self, start: usize) -> usize {
        self.out.push('{');
        let (first_member, first_byte) = (self.members.len(), self.out.len());
        let mut at = start + 1;
        while let (Some(b'"'), key_start) = self.next(at) {
            let written = self.out.len();
            let (key, key_end) = self.string(key_start);
            self.out.push(':');
            at = self.value(self.next(key_end).1 + 1);
            self.members.push((key, written..self.out.len()));
            if let (Some(b','), comma) = self.next(at) {
                self.out.push(',');
                at = comma + 1;
            }
        }
        self.sort(first_member, first_byte);
        self.members.truncate(first_member);
        self.out.push('}');
        self.next(at).1 + 1
    }

    fn sort(&mut self, first_member: usize, first_byte: usize) {
        let members = &mut self.members[first_member..];
        // Keys are short and differ early, so a call of `memcmp` would cost more than it saves.
        let order =
            |one: &(Cow<'_, str>, _), other: &(Cow<'_, str>, _)| one.0.bytes().cmp(other.0.bytes());
        if members.is_sorted_by(|one, other| order(one, other).is_le()) {
            return;
        }
        members.sort_unstable_by(order);
        self.unsorted.clear();
        self.unsorted.push_str(&self.out[first_byte..]);
        self.out.truncate(first_byte);
        for (_, place) in members {
            let member = &self.unsorted[place.start - first_byte..place.end - first_byte];
            self.out.push_str(member);
            self.out.push(',');
        }
        self.out.pop();
    }
}

fn push_number(out: &mut String, number: &str) {
    if is_canonical(number) {
        out.push_str(number);
    } else {
        out.push_str(Number::spelt(number).canonical().as_str());
    }
}

/// True of most numbers that are. A float gives back any 15 digits, and Python prints those with
/// no exponent from 0.0001 up.
fn is_canonical(number: &str) -> bool {
    let unsigned = number.strip_prefix('-').unwrap_or(number).as_bytes();
    match unsigned.iter().position(|byte| !byte.is_ascii_digit()) {
        None => number != "-0",
        Some(point) => {
            let fraction = &unsigned[point + 1..];
            unsigned[point] == b'.'
                && unsigned.len() <= f64::DIGITS as usize + 1
                && fraction.iter().all(u8::is_ascii_digit)
                && matches!(fraction, [_] | [.., b'1'..=b'9'])
                && !unsigned.starts_with(b"0.0000")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Json;

    fn assert_as_the_tree(json: &str) {
        let mut out = String::from("é");
        push_canonical(&mut out, json);
        let tree = Json::parse(json.as_bytes()).unwrap();
        assert_eq!(out, format!("é{}", tree.to_json(Style::CANONICAL)));
    }

    #[test]
    fn keys_are_sorted_by_what_they_stand_for_at_every_depth() {
        assert_as_the_tree(
            r#" {"😀":[ ],"\uff5e":{ },"b" : [{"z":null,"a!":"\/\u000A","a":true} , 1],"\u0061":"é"} "#,
        );
    }

    #[test]
    fn a_number_keeps_its_spelling_only_if_python_would() {
        let wholes = ["0", "-0", "7", "-120", "99999999999999", "9007199254740993"];
        let fractions = ["0", "00", "10", "3", "0001", "00001", "000099999999999"];
        for whole in wholes {
            assert_as_the_tree(whole);
            assert_as_the_tree(&format!("{whole}E2"));
            for fraction in fractions {
                assert_as_the_tree(&format!("[{whole}.{fraction},{whole}.{fraction}e1]"));
            }
        }
        assert_as_the_tree("[1e999,0.30000000000000001,9.000000000000001]");
    }
}

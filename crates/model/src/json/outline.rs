//! The one walk that every payload gets. It says only whether the text is JSON, which makes it
//! several times as fast as [`validate`](super::validate), and must accept exactly what that does.

use super::MAX_DEPTH;
use super::tokens::{plain_end, space_end, unquoted};

/// The parser refuses a number with more digits before its point, as Python does.
const MOST_WHOLE_DIGITS: usize = 4300;
/// In an object with more keys, comparing each with those before it costs more than sorting them.
const MOST_COMPARED_KEYS: usize = 64;
/// A shorter text is walked again in less time than an index of it takes to allocate.
const SHORTEST_INDEXED_BYTES: usize = 1024;
/// Keeps the index to a sixteenth of its text.
const BYTES_FOR_EACH_END: usize = 64;

/// What is kept of a valid JSON text, so that its readers can jump over what they do not want.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    member_ends: Box<[u32]>,
}

impl Outline {
    /// `None` unless the text is strict JSON.
    pub fn of(text: &str) -> Option<Self> {
        let bytes = text.as_bytes();
        let start = space_end(bytes, 0);
        let is_indexed = (SHORTEST_INDEXED_BYTES..u32::MAX as usize).contains(&text.len());
        let mut walk = Walk {
            keys: Vec::with_capacity(32),
            member_ends: Vec::new(),
            most_ends: usize::from(is_indexed) * (text.len() / BYTES_FOR_EACH_END),
        };
        let value = &bytes[start..];
        let end = walk.value(value, 0, 0)?;
        (space_end(value, end) == value.len()).then(|| Self {
            member_ends: walk.member_ends.into(),
        })
    }

    /// Where the values of an object's first members end, counted from its brace.
    pub fn member_ends(&self) -> &[u32] {
        &self.member_ends
    }
}

/// Each step takes the place where something starts, and gives the place after it if it is valid.
struct Walk<'a> {
    /// The keys of every object that is still open, with their quotes, innermost last.
    keys: Vec<&'a [u8]>,
    member_ends: Vec<u32>,
    most_ends: usize,
}

impl<'a> Walk<'a> {
    #[inline(always)]
    fn value(&mut self, text: &'a [u8], at: usize, depth: usize) -> Option<usize> {
        let word = |word: &[u8]| text[at..].starts_with(word).then_some(at + word.len());
        match *text.get(at)? {
            b'"' => string(text, at).map(|(end, _)| end),
            b'0'..=b'9' => unsigned_number(text, at),
            b'{' if depth < MAX_DEPTH => self.object(text, at, depth + 1),
            b'[' if depth < MAX_DEPTH => self.array(text, at, depth + 1),
            b'-' => unsigned_number(text, at + 1),
            b't' => word(b"true"),
            b'f' => word(b"false"),
            b'n' => word(b"null"),
            _ => None,
        }
    }

    fn array(&mut self, text: &'a [u8], start: usize, depth: usize) -> Option<usize> {
        let mut at = space_end(text, start + 1);
        if text.get(at) == Some(&b']') {
            return Some(at + 1);
        }
        loop {
            at = self.value(text, at, depth)?;
            match mark(text, at, b',') {
                Some(next) => at = space_end(text, next),
                None => return mark(text, at, b']'),
            }
        }
    }

    fn object(&mut self, text: &'a [u8], start: usize, depth: usize) -> Option<usize> {
        let Some(mut at) = mark(text, start + 1, b'"') else {
            return mark(text, start + 1, b'}');
        };
        let (first_key, mut seen_bits, mut must_sort) = (self.keys.len(), 0, false);
        loop {
            let (key_end, has_escape) = string(text, at - 1)?;
            let key = &text[at - 1..key_end];
            let bit = bit_of(key);
            must_sort |= has_escape;
            if seen_bits & bit != 0 {
                let earlier = &self.keys[first_key..];
                must_sort |= earlier.len() > MOST_COMPARED_KEYS;
                if !must_sort && earlier.contains(&key) {
                    return None;
                }
            }
            seen_bits |= bit;
            self.keys.push(key);
            at = self.value(text, space_end(text, mark(text, key_end, b':')?), depth)?;
            if depth == 1 && self.member_ends.len() < self.most_ends {
                self.member_ends.push(at as u32);
            }
            match mark(text, at, b',') {
                Some(next) => at = mark(text, next, b'"')?,
                None => break,
            }
        }
        if must_sort && !are_distinct(&self.keys[first_key..]) {
            return None;
        }
        self.keys.truncate(first_key);
        mark(text, at, b'}')
    }
}

/// Steps over white space and then over this byte.
#[inline(always)]
fn mark(text: &[u8], at: usize, wanted: u8) -> Option<usize> {
    if *text.get(at)? == wanted {
        return Some(at + 1);
    }
    let at = space_end(text, at);
    (*text.get(at)? == wanted).then_some(at + 1)
}

/// One of 64 bits. Keys with different bits differ, so most keys are compared with no other.
#[inline(always)]
fn bit_of(key: &[u8]) -> u64 {
    let length = key.len();
    let sample = [key[1], key[length / 2], key[length - 2], length as u8];
    1 << (u32::from_le_bytes(sample).wrapping_mul(0x9e37_79b1) >> 26)
}

fn are_distinct(keys: &[&[u8]]) -> bool {
    let names = keys.iter().map(|key| unquoted(str::from_utf8(key).ok()?));
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    names.windows(2).all(|pair| pair[0] != pair[1])
}

/// Also tells whether it has an escape.
#[inline(always)]
fn string(text: &[u8], start: usize) -> Option<(usize, bool)> {
    let at = plain_end(text, start + 1);
    match text.get(at)? {
        b'"' => Some((at + 1, false)),
        _ => escaped_rest(text, at).map(|end| (end, true)),
    }
}

fn escaped_rest(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        let length = match text.get(at..)? {
            [b'"', ..] => return Some(at + 1),
            [b'\\', letter, ..] if b"\"\\/bfnrt".contains(letter) => 2,
            escape => match code_unit(escape)? {
                0xd800..0xdc00 if matches!(code_unit(&escape[6..])?, 0xdc00..0xe000) => 12,
                0xd800..0xe000 => return None,
                _ => 6,
            },
        };
        at = plain_end(text, at + length);
    }
}

/// The value of the `\uXXXX` that the text starts with.
fn code_unit(text: &[u8]) -> Option<u32> {
    let mut digits = text.strip_prefix(b"\\u")?.get(..4)?.iter();
    digits.try_fold(0, |unit, digit| {
        Some(unit << 4 | char::from(*digit).to_digit(16)?)
    })
}

#[inline(always)]
fn unsigned_number(text: &[u8], start: usize) -> Option<usize> {
    let mut at = digits(text, start)?;
    if at - start > 1 && (text[start] == b'0' || at - start > MOST_WHOLE_DIGITS) {
        return None;
    }
    if text.get(at) == Some(&b'.') {
        at = digits(text, at + 1)?;
    }
    if let Some(b'e' | b'E') = text.get(at) {
        let has_sign = matches!(text.get(at + 1), Some(b'+' | b'-'));
        at = digits(text, at + 1 + usize::from(has_sign))?;
    }
    Some(at)
}

/// At least one.
#[inline(always)]
fn digits(text: &[u8], start: usize) -> Option<usize> {
    let mut at = start;
    while text.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    (at > start).then_some(at)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::{Members, validate};

    fn is_json(text: &str) -> bool {
        let is_json = Outline::of(text).is_some();
        assert_eq!(is_json, validate(text.as_bytes()).is_ok(), "{text}");
        is_json
    }

    #[test]
    fn any_one_edit_gets_the_verdict_of_the_parser() {
        let text = r#" {"a":[-10.5e+3,0,true,false,null,{}],"b" : "\ud83d\ude00\u00e9\n","":[ ]}"#;
        assert!(is_json(text));
        for at in 0..text.len() {
            let (before, after) = text.split_at(at);
            assert!(!is_json(before));
            is_json(&format!("{before}{}", &after[1..]));
            for new in (0..128).map(char::from).chain(['é']) {
                is_json(&format!("{before}{new}{after}"));
                is_json(&format!("{before}{new}{}", &after[1..]));
            }
        }
    }

    #[test]
    fn a_repeated_key_is_found_in_an_object_of_any_size_however_it_is_spelt() {
        for count in [1, 2, 9, MOST_COMPARED_KEYS, MOST_COMPARED_KEYS + 2, 300] {
            let members = String::from_iter((0..count).map(|n| format!(r#""k{n}":{{"k0":1}},"#)));
            assert!(is_json(&format!(r#"{{{members}"\u006b":1}}"#)));
            for (n, k) in (0..count).flat_map(|n| [(n, "k"), (n, r"\u006b")]) {
                assert!(!is_json(&format!(r#"{{{members}"{k}{n}":1}}"#)));
            }
        }
    }

    #[test]
    fn the_limits_are_those_of_the_parser() {
        for (over, is_within) in [(0, true), (1, false)] {
            let (digits, depth) = ("1".repeat(MOST_WHOLE_DIGITS + over), MAX_DEPTH + over);
            for text in [
                format!("-{digits}"),
                format!("{digits}.5"),
                format!("{}{}", "[".repeat(depth), "]".repeat(depth)),
                format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth)),
            ] {
                assert_eq!(is_json(&text), is_within);
            }
            assert!(is_json(&format!("0.{digits}e{digits}")));
        }
    }

    #[test]
    fn the_index_stays_small_and_gives_the_members_that_a_walk_does() {
        let members = String::from_iter((0..200).map(|n| format!(r#""k{n}" : {{"a":[{n}]}} ,"#)));
        let text = format!("\n {{{members}\"z\":1}}");
        let outline = Outline::of(&text).unwrap();
        let ends = outline.member_ends();
        assert_eq!(ends.len(), text.len() / BYTES_FOR_EACH_END);
        assert!(Members::of(text.trim(), ends).eq(Members::of(text.trim(), &[])));
        assert_eq!(Members::of(text.trim(), ends).count(), 201);
    }
}

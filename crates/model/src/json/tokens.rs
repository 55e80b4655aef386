//! Finds the parts of JSON that is known to follow the grammar, without reading what lies between.
//!
//! Other text gives parts that mean nothing, but no panic.

use std::borrow::Cow;

use jiter::Jiter;

const EACH_BYTE: u64 = u64::from_le_bytes([1; 8]);

/// Where the next quote, backslash or control character is, or else the end of the text.
#[inline(always)]
pub(super) fn plain_end(text: &[u8], mut at: usize) -> usize {
    // Most strings end within a few words, and the blocks would only delay them.
    for _ in 0..3 {
        let Some(word) = text.get(at..).and_then(<[u8]>::first_chunk) else {
            break;
        };
        let word = u64::from_le_bytes(*word);
        // A byte borrows if it is below what is taken from it. The 2 moves the quote down to 0x20.
        let quotes_and_controls = (word ^ (EACH_BYTE * 2)).wrapping_sub(EACH_BYTE * 0x21);
        let backslashes = (word ^ (EACH_BYTE * u64::from(b'\\'))).wrapping_sub(EACH_BYTE);
        let marks = (quotes_and_controls | backslashes) & !word & (EACH_BYTE * 0x80);
        if marks != 0 {
            return at + marks.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + plain_length(text.get(at..).unwrap_or_default())
}

/// Looks at blocks of a fixed size, which are vectorised.
fn plain_length(text: &[u8]) -> usize {
    let is_plain = |byte: &u8| (*byte >= 0x20) & (*byte != b'"') & (*byte != b'\\');
    let all_plain = |block: &&[u8; 16]| block.iter().fold(true, |all, it| all & is_plain(it));
    let skipped = 16 * text.as_chunks().0.iter().take_while(all_plain).count();
    skipped + text[skipped..].iter().take_while(|it| is_plain(it)).count()
}

#[inline(always)]
pub(super) fn space_end(text: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\r' | b'\n') = text.get(at) {
        at += 1;
    }
    at
}

/// The end of the string whose quote is at `start`, and whether it has an escape.
#[inline(always)]
pub(super) fn string_end(text: &[u8], start: usize) -> (usize, bool) {
    let (mut at, mut has_escape) = (plain_end(text, start + 1), false);
    while text.get(at) == Some(&b'\\') {
        (at, has_escape) = (plain_end(text, at + 2), true);
    }
    (at + 1, has_escape)
}

#[inline(always)]
pub(super) fn literal_end(text: &[u8], mut at: usize) -> usize {
    while let Some(b'+' | b'-'..=b'9' | b'E' | b'a'..=b'z') = text.get(at) {
        at += 1;
    }
    at
}

#[inline]
fn value_end(text: &[u8], start: usize) -> usize {
    match text.get(start) {
        Some(b'"') => string_end(text, start).0,
        Some(b'{' | b'[') => container_end(text, start),
        _ => literal_end(text, start),
    }
}

fn container_end(text: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start + 1, 1_usize);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => {
                at = string_end(text, at).0;
                continue;
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

/// The text that a JSON string stands for. `None` if it has half a surrogate pair.
#[inline]
pub fn unquoted(string: &str) -> Option<Cow<'_, str>> {
    let (_, has_escape) = string_end(string.as_bytes(), 0);
    text_of(string, has_escape)
}

#[inline]
pub(super) fn text_of(string: &str, has_escape: bool) -> Option<Cow<'_, str>> {
    if has_escape {
        return unescaped(string).map(Cow::Owned);
    }
    string.get(1..string.len().checked_sub(1)?).map(Cow::from)
}

fn unescaped(string: &str) -> Option<String> {
    let mut jiter = Jiter::new(string.as_bytes());
    jiter.next_str().ok().map(str::to_owned)
}

/// The text of each item of a list, which must have no white space before it. Any other value has
/// no items.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    let text = list.as_bytes();
    let mut mark = if list.starts_with('[') { 0 } else { text.len() };
    std::iter::from_fn(move || {
        if !matches!(text.get(mark)?, b'[' | b',') {
            return None;
        }
        let start = space_end(text, mark + 1);
        let end = value_end(text, start);
        mark = space_end(text, end);
        list.get(start..end).filter(|item| !item.is_empty())
    })
}

/// The key and the text of each member of an object, in order and with repeats.
///
/// A key with half a surrogate pair is left out, because no text can name it.
pub struct Members<'a> {
    object: &'a str,
    /// Where the brace or the comma before the next member is.
    mark: usize,
    known_ends: std::slice::Iter<'a, u32>,
}

impl<'a> Members<'a> {
    /// The object must have no white space before it, and any other value has no members.
    /// `known_ends` is empty, or else [those of its outline](super::Outline::member_ends).
    pub fn of(object: &'a str, known_ends: &'a [u32]) -> Self {
        let is_object = object.starts_with('{');
        Self {
            object,
            mark: if is_object { 0 } else { object.len() },
            known_ends: known_ends.iter(),
        }
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, &'a str);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let text = self.object.as_bytes();
        while let Some(b'{' | b',') = text.get(self.mark) {
            let key_start = space_end(text, self.mark + 1);
            if text.get(key_start) != Some(&b'"') {
                break;
            }
            let (key_end, has_escape) = string_end(text, key_start);
            let start = space_end(text, space_end(text, key_end) + 1);
            let known_end = self.known_ends.next();
            let end = known_end.map_or_else(|| value_end(text, start), |end| *end as usize);
            self.mark = space_end(text, end);
            if let Some(key) = text_of(self.object.get(key_start..key_end)?, has_escape) {
                return Some((key, self.object.get(start..end)?));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_ends_at_the_first_byte_that_a_string_cannot_hold_as_it_is() {
        for (byte, at) in (0..=u8::MAX).flat_map(|byte| (0..70).map(move |at| (byte, at))) {
            for filler in [b' ', b'#', b']', 0xff] {
                let mut text = [filler; 70];
                text[at] = byte;
                let is_special = byte < 0x20 || b"\"\\".contains(&byte);
                let expected = if is_special { at } else { text.len() };
                assert_eq!(plain_end(&text, 0), expected, "{byte} at {at}");
            }
        }
    }

    #[test]
    fn brackets_and_quotes_inside_strings_end_no_value() {
        let object = r#"{ "a\u0062" : ["]\"", {"}":"\\"}] , "\ud83d":1,"c":-1.5E+3 ,"c":{}}"#;
        let list = r#"["]\"", {"}":"\\"}]"#;
        assert_eq!(
            Vec::from_iter(Members::of(object, &[])),
            [("ab", list), ("c", "-1.5E+3"), ("c", "{}")].map(|(key, it)| (key.into(), it))
        );
        assert_eq!(Vec::from_iter(items(list)), [r#""]\"""#, r#"{"}":"\\"}"#]);
        for empty in ["[ ]", "{ }", "\"[1]\"", "7", ""] {
            assert_eq!(items(empty).count() + Members::of(empty, &[]).count(), 0);
        }
    }
}

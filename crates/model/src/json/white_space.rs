//! The white space that a publisher's JSON loses inside a document, noted so that it can be put back.
//!
//! A note is read from left to right. A number stands for that many bytes of the stored JSON, and
//! white space for itself. The rest of the stored JSON follows. So `{"a":1}` with a line break
//! after it has the note `"7\n"`.

use std::borrow::Cow;
use std::fmt::Write;

use super::tokens::{literal_end, string_end};
use super::validate;

const WHITE_SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// Of valid JSON that is stored without its padding and, if `is_respaced`, without the white space
/// between its tokens. Empty if it loses none.
pub(super) fn note(text: &str, is_respaced: bool) -> String {
    let (mut note, mut kept_bytes) = (String::new(), 0);
    let mut rest = text;
    while !rest.is_empty() {
        let (space, after) = rest.split_at(rest.len() - rest.trim_ascii_start().len());
        if !space.is_empty() && kept_bytes > 0 {
            let _ = write!(note, "{}", std::mem::take(&mut kept_bytes));
        }
        note.push_str(space);
        let length = if is_respaced && !after.is_empty() {
            token_length(after.as_bytes())
        } else {
            after.trim_ascii_end().len()
        };
        kept_bytes += length;
        rest = &after[length..];
    }
    note
}

/// The JSON as it was published. `None` if the note would change more than white space.
pub fn restore_white_space(stored: &str, mut note: &str) -> Option<String> {
    validate(stored.as_bytes()).ok()?;
    let tokens = compact(stored);
    // Only an indented document has line breaks, and none of its white space is the publisher's.
    let mut rest = if stored.contains('\n') {
        &*tokens
    } else {
        stored
    };
    let mut published = String::with_capacity(rest.len() + note.len());
    while !note.is_empty() {
        let (count, after) = note.split_at(note.find(WHITE_SPACE)?);
        if !count.is_empty() {
            let (kept, unread) = rest.split_at_checked(count.parse().ok()?)?;
            published.push_str(kept);
            rest = unread;
        }
        note = after.trim_start_matches(WHITE_SPACE);
        published.push_str(&after[..after.len() - note.len()]);
    }
    published.push_str(rest);
    (validate(published.as_bytes()).is_ok() && compact(&published) == tokens).then_some(published)
}

/// Valid JSON as a document of one line holds it.
pub fn on_one_line(text: &str) -> String {
    match text.trim_ascii() {
        broken if broken.contains(['\r', '\n']) => compact(broken).into_owned(),
        line => line.to_owned(),
    }
}

/// Valid JSON without the white space between its tokens. It is borrowed if it has none.
pub fn compact(text: &str) -> Cow<'_, str> {
    let (mut kept, mut start) = (String::new(), 0);
    let (mut in_text, mut is_escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_text = !in_text,
            b' ' | b'\t' | b'\r' | b'\n' if !in_text => {
                kept.push_str(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    if start == 0 {
        return text.into();
    }
    Cow::Owned(kept + &text[start..])
}

/// The length of the string, literal or punctuation mark that valid JSON text starts with.
pub(super) fn token_length(text: &[u8]) -> usize {
    match text.first() {
        Some(b'"') => string_end(text, 0).0.min(text.len()),
        _ => literal_end(text, 0).max(1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::{JsonWriter, Style};

    #[test]
    fn what_a_document_drops_comes_back_in_every_style() {
        let bodies = [
            "{}",
            "{\"a\": 1}\n",
            " \t[1, \"é \\\" \"]\r\n",
            "{\r\n  \"a\" : [ ],\n\t\"b\": 10\n}",
            "\n\n4155551234",
        ];
        for (body, is_pretty) in bodies.iter().flat_map(|it| [(it, false), (it, true)]) {
            let (mut list, mut note) = (String::new(), None);
            JsonWriter::new(&mut list, Style::CANONICAL.pretty(is_pretty)).object(|document| {
                document.key("p").publisher_json(body);
                note = document.white_space_note(body);
            });
            let stored = list.split_once(':').unwrap().1.strip_suffix('}').unwrap();
            let restored = restore_white_space(stored.trim(), &note.unwrap_or_default());
            assert_eq!(restored.as_deref(), Some(*body));
        }
        assert_eq!(note(" {\"a\": 1}\r\n", false), " 8\r\n");
    }

    #[test]
    fn a_note_cannot_change_a_value() {
        for note in ["2 ", "6 ", "99 ", "x", "3", "-1 "] {
            assert_eq!(restore_white_space(r#"["a",10]"#, note), None, "{note}");
        }
    }
}

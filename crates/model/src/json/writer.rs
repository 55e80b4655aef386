//! Writes JSON straight into a buffer, laid out as nats-sinks lays it out.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use super::number::push_python_float;
use super::tokens::plain_end;
use super::white_space::{self, token_length};
use super::{Json, Object};

const LAST_PLAIN_ASCII: u8 = 0x7e;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    pretty: bool,
    ascii: bool,
    canonical: bool,
}

impl Style {
    /// Sorted keys, Python's floats, UTF-8 text: the form under hashes and signatures.
    pub const CANONICAL: Self = Self {
        pretty: false,
        ascii: false,
        canonical: true,
    };
    /// The canonical form with everything from U+007F up escaped.
    pub const CANONICAL_ASCII: Self = Self {
        ascii: true,
        ..Self::CANONICAL
    };
    /// A tree keeps its key order and the spelling of its numbers.
    pub const AS_WRITTEN: Self = Self {
        canonical: false,
        ..Self::CANONICAL
    };

    /// The same, with everything from U+007F up escaped.
    pub const AS_WRITTEN_ASCII: Self = Self {
        ascii: true,
        ..Self::AS_WRITTEN
    };

    /// Indent by two spaces.
    #[must_use]
    pub const fn pretty(self, pretty: bool) -> Self {
        Self { pretty, ..self }
    }
}

pub trait WriteJson {
    fn write_json(&self, writer: &mut JsonWriter<'_>);

    fn to_json(&self, style: Style) -> String {
        let mut text = String::new();
        self.write_json(&mut JsonWriter::new(&mut text, style));
        text
    }
}

/// Only trees are sorted for you: call [`field`](Self::field) in key order.
pub struct JsonWriter<'a> {
    out: &'a mut String,
    style: Style,
    depth: usize,
    container_is_empty: bool,
}

impl<'a> JsonWriter<'a> {
    pub fn new(out: &'a mut String, style: Style) -> Self {
        Self {
            out,
            style,
            depth: 0,
            container_is_empty: true,
        }
    }

    pub fn object(&mut self, members: impl FnOnce(&mut Self)) {
        self.open('{');
        members(self);
        self.close('}');
    }

    /// Starts a member. Exactly one value must follow.
    // Most keys are constants. Inlined, their search for escapes is done by the compiler.
    #[inline(always)]
    pub fn key(&mut self, key: &str) -> &mut Self {
        if self.style.pretty || has_special(key, LAST_PLAIN_ASCII) {
            self.any_key(key);
        } else {
            self.plain_key(key);
        }
        self
    }

    fn any_key(&mut self, key: &str) {
        self.separate();
        self.string(key);
        self.out.push_str(self.colon());
    }

    fn plain_key(&mut self, key: &str) {
        if !std::mem::take(&mut self.container_is_empty) {
            self.out.push(',');
        }
        self.out.push('"');
        self.out.push_str(key);
        self.out.push_str("\":");
    }

    #[inline(always)]
    pub fn field(&mut self, key: &str, value: impl WriteJson) {
        value.write_json(self.key(key));
    }

    pub fn array<T: WriteJson>(&mut self, items: impl IntoIterator<Item = T>) {
        self.open('[');
        for item in items {
            self.separate();
            item.write_json(self);
        }
        self.close(']');
    }

    /// Splices in valid JSON from a publisher, with every token as it was sent.
    ///
    /// As the whole output, it keeps all its white space. Inside a document it loses its padding,
    /// and its spacing too if the style is pretty or it would break the document's one line.
    pub fn publisher_json(&mut self, text: &str) {
        let trimmed = text.trim_ascii();
        if self.depth == 0 && !self.style.pretty {
            self.verbatim(text);
        } else if self.must_respace(trimmed.as_bytes()) {
            self.respace(trimmed);
        } else {
            self.verbatim(trimmed);
        }
    }

    /// Splices in valid JSON with all its white space, line breaks included.
    pub fn verbatim(&mut self, text: &str) {
        self.out.push_str(text);
    }

    /// What [`publisher_json`](Self::publisher_json) drops of `text` inside a document, if anything,
    /// in the form that [`restore_white_space`](super::restore_white_space) takes.
    pub fn white_space_note(&self, text: &str) -> Option<String> {
        let note = white_space::note(text, self.must_respace(text.trim_ascii().as_bytes()));
        (!note.is_empty()).then_some(note)
    }

    /// True if there is certainly no such note to make.
    pub fn keeps_white_space(&self, json: &[u8]) -> bool {
        json.trim_ascii().len() == json.len() && !self.must_respace(json)
    }

    fn must_respace(&self, trimmed: &[u8]) -> bool {
        self.style.pretty || memchr::memchr2(b'\n', b'\r', trimmed).is_some()
    }

    fn respace(&mut self, mut text: &str) {
        while let Some(&first) = text.as_bytes().first() {
            let (token, rest) = text.split_at(token_length(text.as_bytes()));
            text = rest.trim_ascii_start();
            match first {
                b'{' | b'[' => {
                    self.open(char::from(first));
                    if !text.starts_with(['}', ']']) {
                        self.separate();
                    }
                }
                b'}' | b']' => self.close(char::from(first)),
                b',' => self.separate(),
                b':' => self.out.push_str(self.colon()),
                _ => self.out.push_str(token),
            }
        }
    }

    fn colon(&self) -> &'static str {
        if self.style.pretty { ": " } else { ":" }
    }

    fn open(&mut self, bracket: char) {
        self.out.push(bracket);
        self.depth += 1;
        self.container_is_empty = true;
    }

    fn close(&mut self, bracket: char) {
        self.depth = self.depth.saturating_sub(1);
        if !self.container_is_empty {
            self.new_line();
        }
        self.out.push(bracket);
        self.container_is_empty = false;
    }

    fn separate(&mut self) {
        if !self.container_is_empty {
            self.out.push(',');
        }
        self.container_is_empty = false;
        self.new_line();
    }

    fn new_line(&mut self) {
        if self.style.pretty {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n("  ", self.depth));
        }
    }

    fn string(&mut self, text: &str) {
        let last_plain = if self.style.ascii {
            LAST_PLAIN_ASCII
        } else {
            u8::MAX
        };
        self.out.push('"');
        let mut rest = text;
        if has_special(text, last_plain) {
            while let Some(at) = first_special(rest, last_plain) {
                self.out.push_str(&rest[..at]);
                let mut characters = rest[at..].chars();
                if let Some(special) = characters.next() {
                    push_escape(self.out, special);
                }
                rest = characters.as_str();
            }
        }
        self.out.push_str(rest);
        self.out.push('"');
    }
}

/// Appends the escape that JSON reads as `character`.
pub fn push_escape(out: &mut String, character: char) {
    match character {
        '"' => out.push_str("\\\""),
        '\\' => out.push_str("\\\\"),
        '\n' => out.push_str("\\n"),
        '\r' => out.push_str("\\r"),
        '\t' => out.push_str("\\t"),
        '\u{8}' => out.push_str("\\b"),
        '\u{c}' => out.push_str("\\f"),
        _ => {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(out, "\\u{unit:04x}");
            }
        }
    }
}

#[inline]
fn is_special(byte: u8, last_plain: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\') | (byte > last_plain)
}

fn first_special(text: &str, last_plain: u8) -> Option<usize> {
    if last_plain == u8::MAX {
        return Some(plain_end(text.as_bytes(), 0)).filter(|at| *at < text.len());
    }
    text.bytes().position(|byte| is_special(byte, last_plain))
}

/// Looks at blocks of a fixed size, which are vectorised. The last overlaps the one before it.
#[inline]
fn has_special(text: &str, last_plain: u8) -> bool {
    #[inline]
    fn within(block: &[u8], last_plain: u8) -> bool {
        block
            .iter()
            .fold(false, |found, byte| found | is_special(*byte, last_plain))
    }
    let bytes = text.as_bytes();
    if let Some(last) = bytes.last_chunk::<16>() {
        let mut blocks = bytes.as_chunks::<16>().0.iter();
        within(last, last_plain) || blocks.any(|block| within(block, last_plain))
    } else if let Some(last) = bytes.last_chunk::<8>() {
        within(last, last_plain) | within(&bytes[..8], last_plain)
    } else {
        within(bytes, last_plain)
    }
}

impl WriteJson for Json {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        match self {
            Self::Null => writer.out.push_str("null"),
            Self::Bool(value) => value.write_json(writer),
            Self::Number(n) if writer.style.canonical => {
                writer.out.push_str(n.canonical().as_str())
            }
            Self::Number(number) => writer.out.push_str(number.as_str()),
            Self::String(text) => writer.string(text),
            Self::Array(items) => writer.array(items),
            Self::Object(members) => members.write_json(writer),
        }
    }
}

impl WriteJson for Object {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        let mut members: Vec<_> = self.iter().collect();
        if writer.style.canonical {
            members.sort_unstable_by_key(|(key, _)| *key);
        }
        writer.open('{');
        for (key, value) in members {
            value.write_json(writer.key(key));
        }
        writer.close('}');
    }
}

impl WriteJson for str {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.string(self);
    }
}

impl WriteJson for bool {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.out.push_str(if *self { "true" } else { "false" });
    }
}

/// NaN and the infinities are written as null.
impl WriteJson for f64 {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        if self.is_finite() {
            push_python_float(writer.out, *self);
        } else {
            writer.out.push_str("null");
        }
    }
}

impl<T: WriteJson> WriteJson for Option<T> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        match self {
            Some(value) => value.write_json(writer),
            None => writer.out.push_str("null"),
        }
    }
}

impl<T: WriteJson> WriteJson for [T] {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.array(self);
    }
}

macro_rules! write_through_pointers {
    ($([$($generics:tt)*] $pointer:ty),*) => {$(
        impl<$($generics)*> WriteJson for $pointer {
            fn write_json(&self, writer: &mut JsonWriter<'_>) {
                (**self).write_json(writer);
            }
        }
    )*};
}

write_through_pointers!(
    [T: WriteJson + ?Sized] &T,
    [T: WriteJson + ?Sized] Arc<T>,
    [T: WriteJson] Vec<T>,
    [] Cow<'_, str>,
    [] String
);

macro_rules! write_integers {
    ($($integer:ty),*) => {$(
        impl WriteJson for $integer {
            fn write_json(&self, writer: &mut JsonWriter<'_>) {
                writer.out.push_str(itoa::Buffer::new().format(*self));
            }
        }
    )*};
}

write_integers!(i32, i64, i128, u32, u64, usize);

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(text: &str, style: Style) -> String {
        Json::parse(text.as_bytes()).unwrap().to_json(style)
    }

    fn spliced(payload: &str, style: Style) -> String {
        let mut text = String::new();
        JsonWriter::new(&mut text, style).object(|record| {
            record.key("p").publisher_json(payload);
            record.field("q", 1);
        });
        text
    }

    #[test]
    fn the_canonical_form_sorts_by_code_point_and_escapes_little() {
        let text = r#"{"😀":1E3,"～":-0,"a":"é\/\u007f\u0001\n"}"#;
        assert_eq!(
            rewritten(text, Style::CANONICAL),
            "{\"a\":\"é/\u{7f}\\u0001\\n\",\"～\":0,\"😀\":1000.0}"
        );
        assert_eq!(
            rewritten(text, Style::CANONICAL_ASCII),
            r#"{"a":"\u00e9/\u007f\u0001\n","\uff5e":0,"\ud83d\ude00":1000.0}"#
        );
    }

    #[test]
    fn a_character_is_escaped_wherever_it_stands_in_a_key_or_a_text_of_any_length() {
        for (before, after) in (0..40).flat_map(|before| (0..40).map(move |after| (before, after)))
        {
            for escape in ["\\\"", "\\\\", "\\u001f", "\\u00e9"] {
                let text = format!("\"{}{escape}{}\"", "a".repeat(before), "b".repeat(after));
                let object = format!("{{{text}:{text}}}");
                assert_eq!(rewritten(&object, Style::CANONICAL_ASCII), object);
            }
        }
    }

    #[test]
    fn pretty_output_keeps_empty_containers_closed() {
        assert_eq!(
            rewritten(r#"{"b":[],"a":[{},1]}"#, Style::CANONICAL.pretty(true)),
            "{\n  \"a\": [\n    {},\n    1\n  ],\n  \"b\": []\n}"
        );
    }

    #[test]
    fn a_publishers_json_keeps_its_tokens_in_every_style() {
        let one_line = spliced(" {\"z\": 0.10, \"a\": 1E2}\n", Style::CANONICAL);
        assert_eq!(one_line, r#"{"p":{"z": 0.10, "a": 1E2},"q":1}"#);
        let payload = "{\"z \\\"\" :\n[ ], \"a\": [-0, \"\\u00e9\"]}";
        assert_eq!(
            spliced(payload, Style::CANONICAL),
            r#"{"p":{"z \"":[],"a":[-0,"\u00e9"]},"q":1}"#
        );
        assert_eq!(
            spliced("[[ ],1.50]", Style::CANONICAL.pretty(true)),
            "{\n  \"p\": [\n    [],\n    1.50\n  ],\n  \"q\": 1\n}"
        );
    }
}

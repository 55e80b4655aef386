//! Reads a JSON file, with the place of each value.

use std::sync::Arc;

use indexmap::IndexMap;
use jiter::Jiter;

use super::node::{Node, Place, Position, Style, Value};
use crate::json::{Json, SyntaxError, SyntaxFault};

pub(super) fn parse(source: &Arc<str>, text: &str) -> Result<Node, (Position, String)> {
    let text = text.as_bytes();
    let mut root = Json::parse(text).map_err(|error| {
        let (offset, problem) = explain(text, &error);
        (Position::of(text, offset), problem)
    })?;
    let mut walk = Walk {
        source,
        text,
        jiter: Jiter::new(text),
        offset: 0,
        position: Position::START,
    };
    let node = walk.item(&root);
    super::wipe(&mut root);
    node.ok_or_else(|| (Position::START, "this is not valid JSON".to_owned()))
}

/// Goes through the text a second time, beside the tree that was made of it.
struct Walk<'a> {
    source: &'a Arc<str>,
    text: &'a [u8],
    jiter: Jiter<'a>,
    /// The latest place, from which the next is counted so that a long line costs no more.
    offset: usize,
    position: Position,
}

impl Walk<'_> {
    fn place(&mut self, offset: usize) -> Place {
        if let Some(passed) = self.text.get(self.offset..offset) {
            (self.offset, self.position) = (offset, self.position.after(passed));
        }
        Place::in_file(self.source, self.position)
    }

    fn item(&mut self, value: &Json) -> Option<Node> {
        self.jiter.peek().ok()?;
        let place = self.place(self.jiter.current_index());
        self.node(value, place)
    }

    fn node(&mut self, value: &Json, place: Place) -> Option<Node> {
        let peek = self.jiter.peek().ok()?;
        let value = match value {
            Json::Array(items) => {
                self.jiter.known_array().ok()?;
                let mut nodes = Vec::new();
                for item in items {
                    nodes.push(self.item(item)?);
                    self.jiter.array_step().ok()?;
                }
                Value::List(nodes)
            }
            Json::Object(members) => {
                self.jiter.known_object().ok()?;
                let mut nodes = IndexMap::new();
                for (key, member) in members {
                    let place = self.place(key_before(self.text, self.jiter.current_index()).start);
                    nodes.insert(key.clone(), self.node(member, place)?);
                    self.jiter.next_key().ok()?;
                }
                Value::Map(nodes)
            }
            scalar => {
                self.jiter.known_skip(peek).ok()?;
                return Some(Node::of(scalar, Style::Quoted, &place));
            }
        };
        Some(Node { value, place })
    }
}

/// The quoted key that ends just before `offset`.
fn key_before(text: &[u8], offset: usize) -> std::ops::Range<usize> {
    let is_quote = |at: &usize| *at == 0 || text[at - 1] != b'\\';
    let mut quotes = memchr::memrchr_iter(b'"', &text[..offset]);
    let end = quotes.next().map_or(offset, |at| at + 1);
    quotes.find(is_quote).unwrap_or(0)..end
}

/// Names the slips that people really make, in place of a parser's view of them.
fn explain(text: &[u8], error: &SyntaxError) -> (usize, String) {
    let rest = String::from_utf8_lossy(&text[error.offset.min(text.len())..]);
    let problem = match &error.fault {
        SyntaxFault::RepeatedKey => {
            let key = key_before(text, error.offset);
            let name = String::from_utf8_lossy(&text[key.clone()]);
            return (
                key.start,
                format!("the key {name} appears twice in one object; keep one"),
            );
        }
        SyntaxFault::TrailingComma => "remove the comma before this bracket",
        SyntaxFault::TooDeep => return (error.offset, error.fault.to_string()),
        _ if text.trim_ascii().is_empty() => "the file is empty; it must hold a JSON object",
        _ if rest.starts_with(['/', '#']) => "JSON has no comments; remove this one",
        _ if rest.starts_with('`') => "remove the Markdown fence around the JSON",
        _ if rest.starts_with(['\'', '“', '”', '‘', '’']) => {
            "use straight double quotes (\")"
        }
        _ if rest.starts_with("NaN") || rest.trim_start_matches('-').starts_with("Infinity") => {
            "NaN and Infinity are not JSON; use a finite number"
        }
        _ if ["True", "False", "None"]
            .iter()
            .any(|word| rest.starts_with(word)) =>
        {
            "JSON spells these true, false and null"
        }
        _ if rest.starts_with(|c: char| c.is_whitespace() && !c.is_ascii()) => {
            "this is a no-break or other special space; replace it with a plain one"
        }
        _ if text[..error.offset.min(text.len())].ends_with(b"\\") => {
            "a backslash in text must be doubled (\\\\)"
        }
        _ if looks_like_yaml(text) => "this looks like YAML; end the file's name in .yaml",
        other => return (error.offset, format!("this is not valid JSON: {other}")),
    };
    (error.offset, problem.to_owned())
}

fn looks_like_yaml(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    let starts_with_key = text.first().is_some_and(u8::is_ascii_alphabetic) && text.contains(&b':');
    starts_with_key || text.starts_with(b"---")
}

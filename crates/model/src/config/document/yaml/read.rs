//! Builds the tree from the parser's events. It gives no scalar a type, which is for the setting.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput, Tag};
use zeroize::Zeroizing;

use super::slips;
use crate::config::document::node::{Node, Place, Position, Style, Text, Value};
use crate::config::document::{MAX_CONFIG_BYTES, MOST_LISTED_FAULTS};
use crate::json::Json;

const DEEPEST_NESTING: usize = 64;
/// What anchors and aliases may add to a file, since each alias can double it.
const MOST_COPIED_BYTES: usize = 16 * MAX_CONFIG_BYTES;
const EMPTY: &str = "the file is empty; it must hold the settings";

type Refusal = (Position, String);

pub(in crate::config::document) fn parse(
    source: &Arc<str>,
    text: &str,
    warnings: &mut Vec<String>,
) -> Result<Node, Refusal> {
    let mut builder = Builder {
        source,
        text,
        characters: Zeroizing::new(text.chars().collect()),
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        copied_bytes: 0,
        warnings,
    };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return root.ok_or_else(|| (Position::START, EMPTY.into())),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, span) => {
                let node = builder.node(event, span, 0)?;
                if !matches!(node.value, Value::Empty) && root.replace(node).is_some() {
                    let advice = "a second document begins here; give each a file of its own";
                    return refuse(span.start, advice);
                }
            }
        }
    }
}

pub(super) fn position(marker: Marker) -> Position {
    Position {
        line: marker.line().max(1),
        column: marker.col() + 1,
    }
}

fn refuse<T>(marker: Marker, problem: impl Into<String>) -> Result<T, Refusal> {
    Err((position(marker), problem.into()))
}

struct Builder<'a> {
    source: &'a Arc<str>,
    text: &'a str,
    /// The parser's markers count these.
    characters: Zeroizing<Vec<char>>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    copied_bytes: usize,
    warnings: &'a mut Vec<String>,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Refusal> {
        match self.parser.next_event() {
            Some(event) => event.map_err(|error| slips::explain(self.text, &error)),
            None => Err((Position::START, "the file ends too early".into())),
        }
    }

    fn place(&self, marker: Marker) -> Place {
        Place::in_file(self.source, position(marker))
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Refusal> {
        check_depth(depth, span.start)?;
        let (value, anchor) = match event {
            Event::Alias(anchor) => (self.alias(anchor, span.start, depth)?, 0),
            Event::Scalar(text, style, anchor, tag) => {
                let value = self.scalar(&text, style, tag.as_deref(), span)?;
                if anchor != 0 && matches!(value, Value::Empty) {
                    return refuse(span.start, "`&` begins an anchor; put the value in quotes");
                }
                (value, anchor)
            }
            Event::SequenceStart(anchor, tag) => {
                check_tag(tag.as_deref(), &["seq"], span.start)?;
                (self.list(depth)?, anchor)
            }
            Event::MappingStart(anchor, tag) => {
                check_tag(tag.as_deref(), &["map"], span.start)?;
                (self.map(depth)?, anchor)
            }
            _ => return refuse(span.start, "a value is missing here"),
        };
        let place = self.place(span.start);
        let node = Node { value, place };
        if anchor != 0 {
            self.count_copy(weight(&node), span.start)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, marker: Marker, depth: usize) -> Result<Value, Refusal> {
        let Some(node) = self.anchors.get(&anchor).cloned() else {
            return refuse(marker, "this alias stands inside the value that it names");
        };
        check_depth(depth + height(&node), marker)?;
        self.count_copy(weight(&node), marker)?;
        Ok(node.value)
    }

    fn count_copy(&mut self, bytes: usize, marker: Marker) -> Result<(), Refusal> {
        self.copied_bytes += bytes;
        if self.copied_bytes > MOST_COPIED_BYTES {
            return refuse(
                marker,
                "anchors and aliases add more than the limit of 16 MiB",
            );
        }
        Ok(())
    }

    fn scalar(
        &mut self,
        text: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
        span: Span,
    ) -> Result<Value, Refusal> {
        check_tag(tag, &["str", "int", "float", "bool", "null"], span.start)?;
        let style = match (style, text) {
            (ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted, _) => Style::Quoted,
            (ScalarStyle::Literal | ScalarStyle::Folded, _) if text.trim().is_empty() => {
                return refuse(span.start, slips::BLOCK_MARK);
            }
            (ScalarStyle::Literal | ScalarStyle::Folded, _) => Style::Block,
            _ if tag.is_some_and(|tag| tag.suffix == "str") => Style::Quoted,
            (_, "") => return Ok(Value::Empty),
            (_, "~") => return Ok(Value::Tilde),
            (_, "null" | "Null" | "NULL") => return Ok(Value::Typed(Json::Null)),
            _ => {
                let spans_lines = span.end.line() > span.start.line();
                if let Some(advice) = slips::in_plain_text(text, spans_lines) {
                    return refuse(span.start, advice);
                }
                if !super::may_be_taken_for_a_type(text) {
                    self.warn_of_comment(span.end);
                }
                Style::Plain
            }
        };
        Ok(Value::Text(Text::new(text.to_owned(), style)))
    }

    /// A comment with no space after its `#` may be meant as the rest of the value.
    fn warn_of_comment(&mut self, end: Marker) {
        let rest = self.characters.get(end.index()..).unwrap_or_default();
        let mut rest = rest
            .iter()
            .skip_while(|it| matches!(**it, ' ' | '\t' | ':'));
        let is_close =
            rest.next() == Some(&'#') && rest.next().is_some_and(|it| !it.is_whitespace());
        if is_close && self.warnings.len() < MOST_LISTED_FAULTS {
            let place = self.place(end);
            self.warnings.push(format!(
                "{place}: `#` after a space begins a comment; if it belongs to the value, put the \
                 value in quotes"
            ));
        }
    }

    fn list(&mut self, depth: usize) -> Result<Value, Refusal> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::List(items)),
                (event, span) => items.push(self.node(event, span, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value, Refusal> {
        let mut members = IndexMap::new();
        let mut merged = None;
        loop {
            let (key, style, at) = match self.next()? {
                (Event::MappingEnd, _) => break,
                (Event::Scalar(key, style, _, None), span) => (key.into_owned(), style, span),
                (_, span) => return refuse(span.start, slips::KEY_IS_NO_TEXT),
            };
            let is_plain = style == ScalarStyle::Plain;
            if let Some(advice) = slips::in_plain_text(&key, false).filter(|_| is_plain) {
                return refuse(at.start, advice);
            }
            let (event, span) = self.next()?;
            let mut member = self.node(event, span, depth + 1)?;
            member.place = self.place(at.start);
            if matches!(member.value, Value::Empty) {
                self.warn_of_comment(at.end);
            }
            let replaced = if is_plain && key == "<<" {
                merged.replace((member, at.start)).is_some()
            } else {
                members.insert(key.clone(), member).is_some()
            };
            if replaced {
                let advice = format!("the key {key:?} appears twice in one object; keep one");
                return refuse(at.start, advice);
            }
        }
        if let Some((bases, marker)) = merged {
            merge_into(&mut members, bases, marker)?;
        }
        Ok(Value::Map(members))
    }
}

/// YAML's `<<`: an object's own keys win, and then those of the first base.
fn merge_into(
    members: &mut IndexMap<String, Node>,
    bases: Node,
    marker: Marker,
) -> Result<(), Refusal> {
    let bases = match bases.value {
        Value::List(items) => items.into_iter().map(|item| item.value).collect(),
        single => vec![single],
    };
    for base in bases {
        let Value::Map(inherited) = base else {
            return refuse(marker, "`<<` must name an object, or a list of objects");
        };
        for (key, member) in inherited {
            members.entry(key).or_insert(member);
        }
    }
    Ok(())
}

fn check_depth(depth: usize, marker: Marker) -> Result<(), Refusal> {
    if depth > DEEPEST_NESTING {
        return refuse(
            marker,
            format!("nesting deeper than {DEEPEST_NESTING} levels"),
        );
    }
    Ok(())
}

fn check_tag(tag: Option<&Tag>, known: &[&str], marker: Marker) -> Result<(), Refusal> {
    let is_known = |tag: &Tag| tag.is_yaml_core_schema() && known.contains(&tag.suffix.as_str());
    if tag.is_none_or(is_known) {
        return Ok(());
    }
    let advice = "`!` begins a tag, and none is supported; put text in quotes, and write ${NAME} \
                  for a variable";
    refuse(marker, advice)
}

/// About the memory that a copy takes.
fn weight(node: &Node) -> usize {
    let own = match &node.value {
        Value::Text(text) => text.whole().len(),
        Value::Map(members) => members.keys().map(String::len).sum(),
        _ => 0,
    };
    size_of::<Node>() + own + node.children().into_iter().map(weight).sum::<usize>()
}

fn height(node: &Node) -> usize {
    let highest = node.children().into_iter().map(height).max();
    highest.map_or(0, |below| below + 1)
}

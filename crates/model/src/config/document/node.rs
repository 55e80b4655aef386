//! A config's tree, in which each value knows where and how it was written.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use zeroize::Zeroizing;

use crate::config::Step;
use crate::json::Json;

/// Counted from 1, the column in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub(super) const START: Self = Self { line: 1, column: 1 };

    pub(super) fn of(text: &[u8], offset: usize) -> Self {
        Self::START.after(&text[..offset.min(text.len())])
    }

    pub(super) fn after(self, passed: &[u8]) -> Self {
        let (column, in_line) = match memchr::memrchr(b'\n', passed) {
            Some(at) => (1, &passed[at + 1..]),
            None => (self.column, passed),
        };
        Self {
            line: self.line + memchr::memchr_iter(b'\n', passed).count(),
            column: column + String::from_utf8_lossy(in_line).chars().count(),
        }
    }
}

/// Prints as `FILE:LINE:COLUMN`, or as the name of a variable or a flag.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub source: Arc<str>,
    position: Option<Position>,
}

impl Place {
    pub fn in_file(name: &Arc<str>, position: Position) -> Self {
        Self {
            source: name.clone(),
            position: Some(position),
        }
    }

    pub fn named(source: &str) -> Self {
        Self {
            source: source.into(),
            position: None,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some(Position { line, column }) => write!(formatter, "{}:{line}:{column}", self.source),
            None => formatter.write_str(&self.source),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Quoted,
    /// Without quotes, in YAML or on the command line.
    Plain,
    /// The lines after YAML's `|` or `>`.
    Block,
    /// Its references have been replaced.
    Filled,
    /// Given by the program or by an override, so that `${` in it is no reference.
    Verbatim,
}

impl Style {
    pub fn is_untyped(self) -> bool {
        matches!(self, Self::Plain | Self::Filled)
    }
}

/// Where the parts of a text came from, other than the config.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub has_variable: bool,
    pub has_file: bool,
    /// The name of one of the variables says that it holds a secret.
    pub names_a_secret: bool,
    /// A part is not at hand, and has a stand-in.
    pub is_unset: bool,
}

impl Origin {
    pub fn is_outside(self) -> bool {
        self.has_variable || self.has_file || self.is_unset
    }
}

#[derive(Clone)]
pub(crate) struct Text {
    text: Zeroizing<String>,
    pub style: Style,
    pub origin: Origin,
}

impl Text {
    pub fn new(text: String, style: Style) -> Self {
        Self {
            text: Zeroizing::new(text),
            style,
            origin: Origin::default(),
        }
    }

    pub fn whole(&self) -> &str {
        &self.text
    }

    /// A block of one line loses its line break, which nobody means as part of a name or a path.
    pub fn for_a_setting(&self) -> &str {
        match self.text.strip_suffix('\n') {
            Some(line) if self.style == Style::Block && !line.contains('\n') => line,
            _ => self.whole(),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Value {
    /// Null, a boolean or a number.
    Typed(Json),
    /// A key or an item of YAML with nothing after it.
    Empty,
    /// YAML's `~`, which is null where a setting may be null, and else text.
    Tilde,
    Text(Text),
    List(Vec<Node>),
    Map(IndexMap<String, Node>),
}

/// May hold secrets, so it has no `Debug`. The place of a member is that of its key.
#[derive(Clone)]
pub(crate) struct Node {
    pub value: Value,
    pub place: Place,
}

impl Node {
    pub fn of(json: &Json, style: Style, place: &Place) -> Self {
        let of = |inner: &Json| Self::of(inner, style, place);
        let value = match json {
            Json::String(text) => Value::Text(Text::new(text.clone(), style)),
            Json::Array(items) => Value::List(items.iter().map(of).collect()),
            Json::Object(members) => {
                let members = members
                    .iter()
                    .map(|(key, member)| (key.clone(), of(member)));
                Value::Map(members.collect())
            }
            scalar => Value::Typed(scalar.clone()),
        };
        let place = place.clone();
        Self { value, place }
    }

    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Typed(json) => json.clone(),
            Value::Empty | Value::Tilde => Json::Null,
            Value::Text(text) => text.for_a_setting().into(),
            Value::List(items) => Json::array(items.iter().map(Self::to_json)),
            Value::Map(members) => {
                Json::object(members.iter().map(|(key, member)| (key, member.to_json())))
            }
        }
    }

    pub fn text(&self) -> Option<&Text> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn child(&self, step: &Step) -> Option<&Self> {
        match (&self.value, step) {
            (Value::Map(members), Step::Key(key)) => members.get(key),
            (Value::List(items), Step::Index(index)) => items.get(*index),
            _ => None,
        }
    }

    pub fn children(&self) -> Vec<&Self> {
        match &self.value {
            Value::Map(members) => members.values().collect(),
            Value::List(items) => items.iter().collect(),
            _ => Vec::new(),
        }
    }

    pub fn find(&self, steps: &[Step]) -> Option<&Self> {
        steps.iter().try_fold(self, Self::child)
    }

    /// Where the path leads, or as far along it as the tree goes.
    pub fn nearest(&self, steps: &[Step]) -> &Self {
        let next = steps
            .split_first()
            .and_then(|(step, rest)| Some((self.child(step)?, rest)));
        next.map_or(self, |(child, rest)| child.nearest(rest))
    }

    /// Makes what is missing on the way. The index after a list's last item adds one.
    pub fn slot(&mut self, steps: &[Step]) -> Result<&mut Self, String> {
        steps.iter().try_fold(self, Self::child_or_new)
    }

    fn child_or_new(&mut self, step: &Step) -> Result<&mut Self, String> {
        if matches!(
            self.value,
            Value::Empty | Value::Tilde | Value::Typed(Json::Null)
        ) {
            self.value = match step {
                Step::Key(_) => Value::Map(IndexMap::new()),
                Step::Index(_) => Value::List(Vec::new()),
            };
        }
        let blank = Self {
            value: Value::Empty,
            place: self.place.clone(),
        };
        match (&mut self.value, step) {
            (Value::Map(members), Step::Key(key)) => {
                Ok(members.entry(key.clone()).or_insert(blank))
            }
            (Value::List(items), Step::Index(index)) => {
                let count = items.len();
                if *index == count {
                    items.push(blank);
                }
                let beyond = || format!("the list has {count} item(s), so [{count}] is the next");
                items.get_mut(*index).ok_or_else(beyond)
            }
            (Value::List(_), _) => Err("leads into a list; name its item as in [0]".into()),
            (_, Step::Key(_)) => Err("leads into a value that is no object".into()),
            (_, Step::Index(_)) => Err("leads into a value that is no list".into()),
        }
    }

    pub fn remove(&mut self, steps: &[Step]) -> Option<Self> {
        match (&mut self.value, steps) {
            (Value::Map(members), [Step::Key(key)]) => members.shift_remove(key),
            (Value::Map(members), [Step::Key(key), rest @ ..]) => {
                members.get_mut(key)?.remove(rest)
            }
            _ => None,
        }
    }

    /// Objects merge, and anything else replaces.
    pub fn overlay(&mut self, upper: Self) {
        match (&mut self.value, upper.value) {
            (Value::Map(_), Value::Empty) => {}
            (Value::Map(members), Value::Map(changes)) => {
                for (key, change) in changes {
                    if let Some(member) = members.get_mut(&key) {
                        member.overlay(change);
                    } else {
                        members.insert(key, change);
                    }
                }
            }
            (value, replacement) => *value = replacement,
        }
        self.place = upper.place;
    }
}

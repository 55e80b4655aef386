//! The part of JSONPath that a mask takes.

use std::fmt;

use nats_sink_model::json::Json;
use nats_sink_model::spelling::are_alike;
use nats_sink_model::spelt_as_text;

const MOST_STEPS: usize = 64;

/// The place of a value in the array or object that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Child<'a> {
    Key(&'a str),
    Index(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Selector {
    Key(String),
    Index(usize),
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Step {
    selector: Selector,
    /// It was written after `..`.
    is_at_any_depth: bool,
}

impl Step {
    pub fn selects(&self, child: Child<'_>) -> bool {
        match (&self.selector, child) {
            (Selector::Any, _) => true,
            // `"fields": "auto"` stores all these spellings in one column.
            (Selector::Key(wanted), Child::Key(key)) => are_alike(wanted, key),
            (Selector::Index(wanted), Child::Index(index)) => *wanted == index,
            _ => false,
        }
    }

    /// Whether it is tried again inside this child. A key is sought in each item of an array, so
    /// that a publisher who sends a list where one object was expected leaks nothing.
    pub fn descends_into(&self, child: Child<'_>) -> bool {
        let is_key_in_array =
            matches!((&self.selector, child), (Selector::Key(_), Child::Index(_)));
        self.is_at_any_depth || is_key_in_array
    }
}

/// Such as `$.customer.email`, `$.cards[*].number`, `$.secrets.*`, `$..email` or `$['a b'][0]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MaskPath {
    text: String,
    pub(super) steps: Vec<Step>,
}

impl MaskPath {
    pub fn new(text: &str) -> Result<Self, String> {
        let text = text.trim().to_owned();
        match steps(&text) {
            Some(steps) if (1..=MOST_STEPS).contains(&steps.len()) => Ok(Self { text, steps }),
            _ => Err(format!(
                "must be a path of 1 to {MOST_STEPS} steps, such as $.customer.email, \
                 $.cards[*].number, $.secrets.*, $..email or $['a b'][0]"
            )),
        }
    }

    /// Whether it begins with `$..`.
    pub fn starts_at_any_depth(&self) -> bool {
        self.steps.first().is_some_and(|step| step.is_at_any_depth)
    }
}

fn steps(text: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (text.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let is_at_any_depth = rest.starts_with("..");
        let dots = if is_at_any_depth { ".." } else { "." };
        let after_dots = rest.strip_prefix(dots);
        let (selector, after) = match after_dots.unwrap_or(rest).strip_prefix('[') {
            Some(inside) => bracket(inside)?,
            None => bare(after_dots?)?,
        };
        steps.push(Step {
            selector,
            is_at_any_depth,
        });
        rest = after;
    }
    Some(steps)
}

/// A mark that means something in other dialects is refused, since as a key it would match nothing.
fn bare(text: &str) -> Option<(Selector, &str)> {
    let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    let is_odd = |it: char| it.is_whitespace() || it.is_control() || "]*\"'?,|(){}\\".contains(it);
    match key {
        "*" => Some((Selector::Any, rest)),
        _ if key.is_empty() || key.contains(is_odd) => None,
        _ => Some((Selector::Key(key.to_owned()), rest)),
    }
}

/// A quoted key may hold `]`, so each is tried as the end.
fn bracket(text: &str) -> Option<(Selector, &str)> {
    text.match_indices(']').find_map(|(end, _)| {
        let inside = text[..end].trim();
        let selector = if matches!(inside, "*" | "") {
            Selector::Any
        } else if let Some(quoted) = inside.strip_prefix('\'') {
            let key = quoted.strip_suffix('\'');
            Selector::Key(key.filter(|key| !key.contains(['\'', '\\']))?.to_owned())
        } else if let Json::String(key) = Json::parse(inside.as_bytes()).ok()? {
            Selector::Key(key)
        } else {
            Selector::Index(inside.parse().ok()?)
        };
        Some((selector, &text[end + 1..]))
    })
}

impl fmt::Display for MaskPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

spelt_as_text!(MaskPath, Self::new);

//! The parts of JSONPath that name one value, and the elements of lists.

use std::fmt;
use std::str::FromStr;

use nats_sink_model::config::setting::spelt_as_text;
use nats_sink_model::json::{Json, MAX_DEPTH};

use super::Scanner;

const EACH: &str = "[*]";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Key(String),
    /// From 0.
    Index(usize),
}

/// `$`, `$.total.amount`, `$.items[0]` or `$["a.b"]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct JsonPath(pub Vec<Step>);

fn is_bare(character: char) -> bool {
    !character.is_whitespace() && !character.is_control() && !".[]*\"'".contains(character)
}

impl JsonPath {
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_from('$', text)
    }

    /// Whether its first step is one of these keys.
    pub fn starts_with_any(&self, keys: &[String]) -> bool {
        matches!(self.0.first(), Some(Step::Key(first)) if keys.contains(first))
    }

    pub(super) fn parse_from(root: char, text: &str) -> Option<Self> {
        let (path, rest) = Self::leading(text.strip_prefix(root)?)?;
        rest.is_empty().then_some(path)
    }

    /// The steps up to the end or to a `[*]`, and what is left.
    fn leading(mut rest: &str) -> Option<(Self, &str)> {
        let mut steps = Vec::new();
        while !rest.is_empty() && !rest.starts_with(EACH) {
            let (step, after) = match rest.strip_prefix('.') {
                Some(rest) => bare_key(rest)?,
                None => bracket(rest.strip_prefix('[')?)?,
            };
            steps.push(step);
            rest = after;
        }
        (steps.len() <= MAX_DEPTH).then_some((Self(steps), rest))
    }

    pub(super) fn spelt_from(&self, root: char) -> String {
        format!("{root}{}", self.steps())
    }

    fn steps(&self) -> String {
        self.0.iter().map(Step::to_string).collect()
    }
}

fn bare_key(text: &str) -> Option<(Step, &str)> {
    let (key, rest) = text.split_at(text.find(|c| !is_bare(c)).unwrap_or(text.len()));
    (!key.is_empty()).then(|| (Step::Key(key.to_owned()), rest))
}

/// A quoted key may hold `]`, so each is tried as the end.
fn bracket(text: &str) -> Option<(Step, &str)> {
    text.match_indices(']').find_map(|(end, _)| {
        let inside = &text[..end];
        let step = match inside.strip_prefix('\'') {
            Some(quoted) => Step::Key(quoted.strip_suffix('\'')?.to_owned()),
            None => match Json::parse(inside.as_bytes()).ok()? {
                Json::String(key) => Step::Key(key),
                _ => Step::Index(inside.parse().ok()?),
            },
        };
        Some((step, &text[end + 1..]))
    })
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) if !key.is_empty() && key.chars().all(is_bare) => {
                write!(formatter, ".{key}")
            }
            Self::Key(key) => write!(formatter, "[{}]", Json::from(key.as_str())),
            Self::Index(index) => write!(formatter, "[{index}]"),
        }
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.spelt_from('$'))
    }
}

/// `$.items[*]`, `$[*]` or `$.orders[*].lines[*]`.
#[derive(Clone, Debug, PartialEq)]
pub struct ElementPath {
    /// The way to each list, from the root or from an element of the one before.
    pub(super) lists: Vec<(JsonPath, Scanner)>,
}

impl ElementPath {
    /// The path of the first element.
    pub fn first(&self) -> JsonPath {
        let steps = self.lists.iter().map(|(path, _)| path.0.iter().cloned());
        JsonPath(steps.flat_map(|it| it.chain([Step::Index(0)])).collect())
    }

    fn parse(text: &str) -> Option<Self> {
        let (mut rest, mut lists) = (text.strip_prefix('$')?, Vec::new());
        while lists.is_empty() || !rest.is_empty() {
            let (path, after) = JsonPath::leading(rest)?;
            rest = after.strip_prefix(EACH)?;
            let scanner = Scanner::of([&path]);
            lists.push((path, scanner));
        }
        Some(Self { lists })
    }
}

impl FromStr for ElementPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let problem = "must be a path that ends in [*], such as $.items[*] or $.orders[*].lines[*]";
        Self::parse(text.trim()).ok_or_else(|| problem.into())
    }
}

impl fmt::Display for ElementPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("$")?;
        let mut lists = self.lists.iter();
        lists.try_for_each(|(path, _)| write!(formatter, "{}{EACH}", path.steps()))
    }
}

spelt_as_text!(ElementPath, str::parse);

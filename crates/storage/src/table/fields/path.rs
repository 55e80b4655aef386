//! The part of JSONPath that names one value.

use std::fmt;

use nats_sink_model::json::Json;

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
        let mut rest = text.strip_prefix('$')?;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let (step, after) = match rest.strip_prefix('.') {
                Some(rest) => bare_key(rest)?,
                None => bracket(rest.strip_prefix('[')?)?,
            };
            steps.push(step);
            rest = after;
        }
        (steps.len() <= nats_sink_model::json::MAX_DEPTH).then_some(Self(steps))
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

impl fmt::Display for JsonPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("$")?;
        self.0.iter().try_for_each(|step| match step {
            Step::Key(key) if !key.is_empty() && key.chars().all(is_bare) => {
                write!(formatter, ".{key}")
            }
            Step::Key(key) => write!(formatter, "[{}]", Json::from(key.as_str())),
            Step::Index(index) => write!(formatter, "[{index}]"),
        })
    }
}

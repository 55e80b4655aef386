//! Message headers, with every value of a repeated name.

use std::fmt;

use crate::json::{JsonWriter, WriteJson};

/// On a corrected message, the digest of the body that was published. Sealing makes it a keyed one.
pub const ORIGINAL_DIGEST_HEADER: &str = "Nats-Sinks-Original-Sha256";

/// Sorted by name; the values of one name stay in the order sent.
///
/// Where one value is wanted it is the last, as in nats-sinks.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Headers {
    /// Every name and value, end to end, so that more headers take no more allocations.
    text: Box<str>,
    lines: Box<[Line]>,
}

/// Positions in the text.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Line {
    name: usize,
    value: usize,
    end: usize,
}

impl Headers {
    /// Ignores the case of the name. Of names that differ only in case, the first in order wins.
    pub fn get(&self, name: &str) -> Option<&str> {
        // Most look-ups find nothing, and the lengths show that without a look at the text.
        let may_match = |line: &Line| line.value - line.name == name.len();
        if !self.lines.iter().any(may_match) {
            return None;
        }
        let found = self
            .iter()
            .find(|(sent, _)| sent.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value)
    }

    /// Each name once, with its last value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let last_of_each = self.by_name().filter_map(<[_]>::last);
        last_of_each.map(|line| (self.name(line), self.value(line)))
    }

    /// Every line, repeats included.
    pub fn lines(&self) -> impl Iterator<Item = (&str, &str)> {
        let lines = self.lines.iter();
        lines.map(|line| (self.name(line), self.value(line)))
    }

    /// The names that were sent more than once, each with all its values, as a JSON object.
    pub fn repeated(&self) -> Option<impl WriteJson + '_> {
        self.by_name()
            .any(|lines| lines.len() > 1)
            .then_some(Repeated(self))
    }

    pub fn size_bytes(&self) -> usize {
        self.text.len()
    }

    /// Replaces each value under `name`, whatever its case, for which `replace` has another.
    pub(crate) fn replace_values(&mut self, name: &str, replace: impl Fn(&str) -> Option<String>) {
        if self.get(name).is_none() {
            return;
        }
        let replaced = self.lines().map(|(sent, value)| {
            let new = sent.eq_ignore_ascii_case(name).then(|| replace(value));
            (sent, new.flatten().unwrap_or_else(|| value.to_owned()))
        });
        *self = replaced.collect();
    }

    fn name(&self, line: &Line) -> &str {
        &self.text[line.name..line.value]
    }

    fn value(&self, line: &Line) -> &str {
        &self.text[line.value..line.end]
    }

    fn by_name(&self) -> impl Iterator<Item = &[Line]> {
        self.lines
            .chunk_by(|left, right| self.name(left) == self.name(right))
    }
}

/// Values are trimmed.
impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(lines: I) -> Self {
        let mut lines: Vec<_> = lines.into_iter().collect();
        lines.sort_by(|left, right| left.0.as_ref().cmp(right.0.as_ref()));
        let size = |(name, value): &(N, V)| name.as_ref().len() + value.as_ref().trim().len();
        let mut text = String::with_capacity(lines.iter().map(size).sum());
        let append = |(name, value): &(N, V)| {
            let start = text.len();
            text.push_str(name.as_ref());
            text.push_str(value.as_ref().trim());
            Line {
                name: start,
                value: start + name.as_ref().len(),
                end: text.len(),
            }
        };
        let lines = lines.iter().map(append).collect();
        Self {
            text: text.into(),
            lines,
        }
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_list()
            .entries(self.iter().map(|(name, _)| name))
            .finish()
    }
}

impl WriteJson for Headers {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        writer.object(|object| {
            self.iter()
                .for_each(|(name, value)| object.field(name, value))
        });
    }
}

struct Repeated<'a>(&'a Headers);

impl WriteJson for Repeated<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        let headers = self.0;
        writer.object(|object| {
            for lines in headers.by_name().filter(|lines| lines.len() > 1) {
                object
                    .key(headers.name(&lines[0]))
                    .array(lines.iter().map(|line| headers.value(line)));
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Style;

    #[test]
    fn a_repeated_header_shows_its_last_value_and_keeps_them_all() {
        let headers =
            Headers::from_iter([("X-Tag", "b"), ("A", " 1 "), ("X-Tag", "a"), ("x-tag", "c")]);
        assert_eq!(headers.get("X-TAG"), Some("a"));
        assert_eq!(
            headers.to_json(Style::CANONICAL),
            r#"{"A":"1","X-Tag":"a","x-tag":"c"}"#
        );
        assert_eq!(
            headers.repeated().to_json(Style::CANONICAL),
            r#"{"X-Tag":["b","a"]}"#
        );
        assert!(Headers::from_iter([("A", "1")]).repeated().is_none());
    }
}

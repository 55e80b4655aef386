//! Message headers, with every value of a repeated name.

use std::fmt;

use crate::json::{JsonWriter, WriteJson};

/// On a corrected message, the digest of the body that was published. Sealing makes it a keyed one.
pub const ORIGINAL_DIGEST_HEADER: &str = "Nats-Sinks-Original-Sha256";

/// Sorted by name; the values of one name stay in the order sent.
///
/// Where one value is wanted it is the last, as in nats-sinks.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Headers(Box<[Line]>);

/// Boxes have no spare room, which counts where a large commit holds many records.
type Line = (Box<str>, Box<str>);

impl Headers {
    /// Ignores the case of the name. Of names that differ only in case, the first in order wins.
    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self
            .iter()
            .find(|(sent, _)| sent.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value)
    }

    /// Each name once, with its last value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let last_of_each = self.by_name().filter_map(<[_]>::last);
        last_of_each.map(|(name, value)| (&**name, &**value))
    }

    /// Every line, repeats included.
    pub fn lines(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// The names that were sent more than once, each with all its values, as a JSON object.
    pub fn repeated(&self) -> Option<impl WriteJson + '_> {
        self.by_name()
            .any(|lines| lines.len() > 1)
            .then_some(Repeated(self))
    }

    pub fn size_bytes(&self) -> usize {
        self.lines()
            .map(|(name, value)| name.len() + value.len())
            .sum()
    }

    /// Every value under `name`, whatever its case.
    pub(crate) fn values_mut(&mut self, name: &str) -> impl Iterator<Item = &mut Box<str>> {
        let lines = self.0.iter_mut();
        lines.filter_map(move |(sent, value)| sent.eq_ignore_ascii_case(name).then_some(value))
    }

    fn by_name(&self) -> impl Iterator<Item = &[Line]> {
        self.0.chunk_by(|left, right| left.0 == right.0)
    }
}

/// Values are trimmed.
impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(lines: I) -> Self {
        let mut lines: Vec<_> = lines.into_iter().collect();
        lines.sort_by(|left, right| left.0.as_ref().cmp(right.0.as_ref()));
        let tidy = |(name, value): &(N, V)| (name.as_ref().into(), value.as_ref().trim().into());
        Self(lines.iter().map(tidy).collect())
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
        writer.object(|object| {
            for lines in self.0.by_name().filter(|lines| lines.len() > 1) {
                object
                    .key(&lines[0].0)
                    .array(lines.iter().map(|(_, value)| &**value));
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

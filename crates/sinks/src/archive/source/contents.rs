//! What the log says of a file's messages, so that a reader need not open it to find out.

use std::collections::HashSet;

use nats_sink_model::record::{Record, SubjectPattern};
use serde::{Deserialize, Serialize};

/// More subjects than this are noted as patterns.
const MOST_SUBJECTS: usize = 32;

/// Where a row has the body as it was published. The row cannot say, because a publisher can
/// imitate whatever a stage makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Form {
    Published,
    Encrypted,
    /// In `storage.original`, beside what was decoded.
    Original,
    EncryptedOriginal,
    /// Nowhere: it was decoded, mapped or masked. A later release's form counts as this one.
    #[serde(other)]
    Changed,
}

impl Form {
    fn of(record: &Record) -> Self {
        match (record.original().is_some(), record.is_sealed()) {
            (true, true) => Self::EncryptedOriginal,
            (true, false) => Self::Original,
            _ if record.is_replaced() => Self::Changed,
            (false, true) => Self::Encrypted,
            (false, false) => Self::Published,
        }
    }

    pub fn is_encrypted(self) -> bool {
        matches!(self, Self::Encrypted | Self::EncryptedOriginal)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::archive) struct Contents {
    pub(super) groups: Vec<Group>,
    /// For each message a digit, which is the place of its group. Empty if there is one group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    places: String,
}

/// The messages of one form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Group {
    pub form: Form,
    subjects: Vec<String>,
}

/// How many of some messages have one of the wanted subjects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Share {
    None,
    Unknown,
    All,
}

impl Share {
    /// Of messages that lie within `subjects`. No filter means all.
    pub fn of(subjects: &[impl AsRef<str>], filters: &[SubjectPattern]) -> Self {
        let pattern = |text: &str| SubjectPattern::new(text).ok();
        let subjects: Vec<_> = subjects.iter().map(|it| pattern(it.as_ref())).collect();
        let is_covered = |it: &SubjectPattern| filters.iter().any(|filter| filter.covers(it));
        let is_apart = |it: &SubjectPattern| !filters.iter().any(|filter| filter.overlaps(it));
        let all = |holds: &dyn Fn(&SubjectPattern) -> bool| {
            subjects.iter().all(|it| it.as_ref().is_some_and(holds))
        };
        if filters.is_empty() || all(&is_covered) {
            Self::All
        } else if all(&is_apart) {
            Self::None
        } else {
            Self::Unknown
        }
    }
}

impl Contents {
    /// `records` are in the order of the file.
    pub fn of<'a>(records: impl Iterator<Item = &'a Record>) -> Self {
        let mut contents = Self::default();
        records.for_each(|record| contents.add(record));
        contents.finished()
    }

    pub fn add(&mut self, record: &Record) {
        let (groups, form) = (&mut self.groups, Form::of(record));
        let known = groups.iter().position(|group| group.form == form);
        let place = known.unwrap_or_else(|| {
            let subjects = Vec::new();
            groups.push(Group { form, subjects });
            groups.len() - 1
        });
        groups[place].add(&record.subject);
        self.places.push(char::from(b'0' + place as u8));
    }

    pub fn finished(mut self) -> Self {
        if self.groups.len() == 1 {
            self.places = String::new();
        }
        self
    }

    /// The place of a row's group. `None` if the entry is damaged.
    pub(super) fn place(&self, row: usize) -> Option<usize> {
        let place = match self.places.as_bytes() {
            [] => 0,
            digits => usize::from(digits.get(row)?.checked_sub(b'0')?),
        };
        (place < self.groups.len()).then_some(place)
    }
}

impl Group {
    pub fn share(&self, filters: &[SubjectPattern]) -> Share {
        Share::of(&self.subjects, filters)
    }

    fn add(&mut self, subject: &str) {
        if self.subjects.iter().any(|known| fits(known, subject)) {
            return;
        }
        self.subjects.push(subject.to_owned());
        while self.subjects.len() > MOST_SUBJECTS {
            self.widen();
        }
    }

    /// Puts `*` for the token that varies most, which is usually an id.
    fn widen(&mut self) {
        let split: Vec<Vec<&str>> = self
            .subjects
            .iter()
            .map(|it| it.split('.').collect())
            .collect();
        let variety = |at: usize| {
            let tokens = split.iter().filter_map(|tokens| tokens.get(at));
            (tokens.collect::<HashSet<_>>().len(), at)
        };
        let depth = split.iter().map(Vec::len).max().unwrap_or_default();
        let Some((2.., widest)) = (0..depth).map(variety).max() else {
            self.subjects = vec![">".into()];
            return;
        };
        let widened = split.into_iter().map(|mut tokens| {
            if let Some(token) = tokens.get_mut(widest) {
                *token = "*";
            }
            tokens.join(".")
        });
        self.subjects = widened.collect();
        self.subjects.sort();
        self.subjects.dedup();
    }
}

fn fits(pattern: &str, subject: &str) -> bool {
    let has_the_tokens = || {
        let mut tokens = subject.split('.');
        let agrees = |ours| tokens.next().is_some_and(|it| ours == "*" || ours == it);
        pattern.split('.').all(agrees) && tokens.next().is_none()
    };
    pattern == subject || pattern == ">" || (pattern.contains('*') && has_the_tokens())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noted(subjects: impl Iterator<Item = String>) -> Group {
        let records: Vec<_> = subjects.map(|it| Record::sample(1, &it, "{}")).collect();
        Contents::of(records.iter()).groups.remove(0)
    }

    #[test]
    fn many_subjects_become_patterns_that_still_tell_kinds_apart() {
        let kinds = ["new", "paid"];
        let group = noted((0..5000).map(|id| format!("orders.{id}.{}", kinds[id % 2])));
        assert_eq!(group.subjects, ["orders.*.new", "orders.*.paid"]);
        let share = |filter| group.share(&[SubjectPattern::new(filter).unwrap()]);
        assert_eq!(share("orders.>"), Share::All);
        assert_eq!(share("orders.7.paid"), Share::Unknown);
        assert_eq!(share("orders.*.lost"), Share::None);
        let of_every_depth = noted((1..99).map(|depth| vec!["a"; depth].join(".")));
        assert_eq!(of_every_depth.subjects, [">"]);
    }
}

//! Tracks where in the document a value is being read, and collects what is wrong.

use std::fmt;
use std::sync::Arc;

use super::Setting;
use super::document::Node;
use crate::json::Json;

#[derive(Clone, Debug, PartialEq, Eq, derive_more::From)]
pub enum Step {
    #[from(&str)]
    Key(String),
    #[from]
    Index(usize),
}

/// Prints as `routing.routes[0].name`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(pub Vec<Step>);

impl Path {
    /// From dotted keys, such as `nats.url`.
    pub fn of(dotted: &str) -> Self {
        Self(dotted.split('.').map(Step::from).collect())
    }

    /// From the form in which it prints. `None` if the text has another.
    pub fn parse(text: &str) -> Option<Self> {
        const MOST_STEPS: usize = 32;
        let mut steps = Vec::new();
        for part in text.split('.') {
            let mut pieces = part.split('[');
            let is_key = |key: &&str| !key.is_empty() && !key.contains(']');
            steps.push(Step::from(pieces.next().filter(is_key)?));
            for index in pieces {
                steps.push(Step::Index(index.strip_suffix(']')?.parse().ok()?));
            }
        }
        (steps.len() <= MOST_STEPS).then_some(Self(steps))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            let dot = if position == 0 { "" } else { "." };
            match step {
                Step::Key(key) => write!(formatter, "{dot}{}", key.escape_debug())?,
                Step::Index(index) => write!(formatter, "[{index}]")?,
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub path: Path,
    pub message: String,
}

#[derive(derive_more::Debug, Default)]
#[debug("Reader({path})")]
pub struct Reader {
    pub(super) path: Path,
    /// The document, which tells how each value was written. Bare JSON has none.
    pub(super) tree: Option<Arc<Node>>,
    /// What the settings took unquoted and filled-in values to mean.
    pub(super) meanings: Vec<(Path, Json)>,
    pub faults: Vec<Fault>,
    pub warnings: Vec<Fault>,
}

impl Reader {
    /// Runs `read` one step further down the document.
    pub fn at<T>(&mut self, step: impl Into<Step>, read: impl FnOnce(&mut Self) -> T) -> T {
        self.path.0.push(step.into());
        let result = read(self);
        self.path.0.pop();
        result
    }

    pub fn read_at<T: Setting>(&mut self, step: impl Into<Step>, value: &Json) -> Option<T> {
        self.at(step, |reader| {
            reader.stand_in(value).or_else(|| T::read(value, reader))
        })
    }

    /// Reports a fault in the current value. Say what is allowed, and never quote the value.
    pub fn refuse<T>(&mut self, message: impl Into<String>) -> Option<T> {
        let (path, message) = (self.path.clone(), message.into());
        self.report(Fault { path, message });
        None
    }

    /// Nothing can be said against a value that is not at hand.
    fn report(&mut self, fault: Fault) {
        if !self.is_unset_at(&fault.path) {
            self.faults.push(fault);
        }
    }

    /// The value that a rule lets through. Its complaint is reported as a fault.
    pub fn accept<T>(&mut self, checked: Result<T, String>) -> Option<T> {
        checked.map_or_else(|allowed| self.refuse(allowed), Some)
    }

    /// Reports a fault in the item or member under `step`. A key may hold dots.
    pub fn refuse_at(&mut self, step: impl Into<Step>, message: impl Into<String>) {
        self.at(step, |reader| reader.refuse::<()>(message));
    }

    /// Runs `check` on each item of the list in `field`, with the reader placed at that item.
    pub fn check_each<T>(
        &mut self,
        field: &str,
        items: impl IntoIterator<Item = T>,
        mut check: impl FnMut(T, &mut Self),
    ) {
        self.at(field, |reader| {
            for (index, item) in items.into_iter().enumerate() {
                reader.at(index, |reader| check(item, reader));
            }
        });
    }

    pub fn wrong_type<T>(&mut self, allowed: &str, found: &Json) -> Option<T> {
        if self.is_left_empty(found) {
            return self.refuse(format!("has no value, and must be {allowed}"));
        }
        self.refuse(format!("must be {allowed}, not {}", found.kind()))
    }

    /// Reports a fault in a field below the current value, named by dotted keys.
    pub fn fault(&mut self, field: &str, message: impl Into<String>) {
        self.report(self.below(field, message.into()));
    }

    /// Reports a fault in `field` unless the rule `holds`.
    pub fn require(&mut self, holds: bool, field: &str, message: &str) {
        if !holds {
            self.fault(field, message);
        }
    }

    /// Notes something that is allowed, but probably not what the user wants.
    pub fn warn(&mut self, field: &str, message: impl Into<String>) {
        let warning = self.below(field, message.into());
        if !self.is_unset_at(&warning.path) {
            self.warnings.push(warning);
        }
    }

    fn below(&self, field: &str, message: String) -> Fault {
        let mut path = self.path.clone();
        path.0.extend(Path::of(field).0);
        Fault { path, message }
    }
}

/// The candidate that `word` is most likely a slip for, if any is close.
pub fn nearest<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    const LONGEST_SLIP: usize = 64;
    const CLOSE: f64 = 0.8;
    if word.len() > LONGEST_SLIP {
        return None;
    }
    let word = word.trim().to_lowercase();
    let score = |candidate: &str| strsim::jaro_winkler(&word, &candidate.to_lowercase());
    let best = candidates
        .iter()
        .copied()
        .max_by(|a, b| score(a).total_cmp(&score(b)))?;
    (score(best) >= CLOSE).then_some(best)
}

//! Whether the worker can do its job, as each of its parts last said.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// Something that can stand in the way of delivery.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Worker,
    Nats,
    Consumer,
    /// The writes of the required sink with this name.
    Sink(String),
    /// The checks that are made of that sink while it is idle.
    IdleSink(String),
    /// Messages that can be neither stored nor dead-lettered.
    Stranded,
    /// Their rate.
    DeadLetters,
    DeadLetterStream,
}

impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Worker => formatter.write_str("worker"),
            Self::Nats => formatter.write_str("nats"),
            Self::Consumer | Self::Stranded => formatter.write_str("consumer"),
            Self::Sink(name) | Self::IdleSink(name) => write!(formatter, "sink {name}"),
            Self::DeadLetters | Self::DeadLetterStream => formatter.write_str("dead letters"),
        }
    }
}

#[derive(Debug)]
pub struct Readiness {
    problems: Mutex<BTreeMap<Part, &'static str>>,
    is_served: AtomicBool,
}

impl Default for Readiness {
    fn default() -> Self {
        Self {
            problems: Mutex::new([(Part::Worker, "starting")].into()),
            is_served: AtomicBool::new(false),
        }
    }
}

impl Readiness {
    /// `None` says that the part is well. The words are fixed, because anyone who can reach the
    /// port reads them: a cause could hold a subject or an address, and belongs in the log.
    pub fn set(&self, part: Part, problem: Option<&'static str>) {
        let mut problems = self.problems.lock().unwrap_or_else(PoisonError::into_inner);
        match problem {
            Some(problem) => problems.insert(part, problem),
            None => problems.remove(&part),
        };
    }

    /// Such as `nats: not connected`. Empty when all is well.
    pub fn problems(&self) -> Vec<String> {
        let problems = self.problems.lock().unwrap_or_else(PoisonError::into_inner);
        let line = |(part, problem)| format!("{part}: {problem}");
        problems.iter().map(line).collect()
    }

    /// Says that somebody may ask, which makes it worth checking idle sinks.
    pub fn mark_served(&self) {
        self.is_served.store(true, Relaxed);
    }

    pub fn is_served(&self) -> bool {
        self.is_served.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_answers_for_itself() {
        let readiness = Readiness::default();
        readiness.set(Part::Sink("a".into()), Some("down"));
        readiness.set(Part::Sink("b".into()), None);
        assert_eq!(readiness.problems(), ["worker: starting", "sink a: down"]);
        readiness.set(Part::Worker, None);
        readiness.set(Part::Sink("a".into()), None);
        assert!(readiness.problems().is_empty());
    }
}

//! Whether the worker can do its job, as each of its parts last said.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

/// Something that can stand in the way of delivery.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Part {
    #[display("worker")]
    Worker,
    #[display("nats")]
    Nats,
    #[display("consumer")]
    Consumer,
    #[display("schema registry")]
    SchemaRegistry,
    /// The writes of the required sink with this name.
    #[display("sink {_0}")]
    Sink(String),
    /// The checks that are made of that sink while it is idle.
    #[display("sink {_0}")]
    IdleSink(String),
    /// Messages that can be neither stored nor dead-lettered.
    #[display("consumer")]
    Stranded,
    /// Their rate.
    #[display("dead letters")]
    DeadLetters,
    #[display("dead letters")]
    DeadLetterStream,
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
        let mut problems = self.problems.lock();
        match problem {
            Some(problem) => problems.insert(part, problem),
            None => problems.remove(&part),
        };
    }

    pub(super) fn reset(&self, state: &'static str) {
        *self.problems.lock() = [(Part::Worker, state)].into();
    }

    /// Such as `nats: not connected`. Empty when all is well.
    pub fn problems(&self) -> Vec<String> {
        let problems = self.problems.lock();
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

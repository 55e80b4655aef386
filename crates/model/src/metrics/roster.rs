//! The metrics of all the pipelines of a process, as they come and go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Gauge, Metrics};

/// What tells one pipeline's series from another's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PipelineLabels {
    pub pipeline: String,
    pub stream: String,
    pub consumer: String,
}

#[derive(Clone, Debug)]
pub struct Member {
    /// `None` for a run that has no name, such as a load or one of the library.
    pub labels: Option<PipelineLabels>,
    pub metrics: Arc<Metrics>,
}

#[derive(Debug, Default)]
pub struct Roster {
    /// Whether there can be more than one, so that each must be named.
    is_of_several: bool,
    members: Mutex<BTreeMap<String, Member>>,
    /// The counts of those that have left, so that no total ever falls.
    departed: Metrics,
    is_watched: AtomicBool,
    is_served: AtomicBool,
    has_unapplied_config: AtomicBool,
}

impl Roster {
    pub fn new(is_of_several: bool) -> Self {
        Self {
            is_of_several,
            ..Self::default()
        }
    }

    /// For one run that has no name.
    pub fn of(metrics: Arc<Metrics>) -> Arc<Self> {
        let (roster, labels) = (Self::default(), None);
        let member = Member { labels, metrics };
        roster.members.lock().insert(String::new(), member);
        Arc::new(roster)
    }

    pub fn is_of_several(&self) -> bool {
        self.is_of_several
    }

    /// The metrics of that pipeline. They go on from its last run, if that had the same labels.
    pub fn enter(&self, labels: &PipelineLabels) -> Arc<Metrics> {
        let mut members = self.members.lock();
        if let Some(member) = members.get(&labels.pipeline) {
            if member.labels.as_ref() == Some(labels) {
                return member.metrics.clone();
            }
            self.departed.add_counts_of(&member.metrics);
        }
        let metrics = Arc::<Metrics>::default();
        self.tell_of_readers(&metrics);
        let member = Member {
            labels: Some(labels.clone()),
            metrics: metrics.clone(),
        };
        members.insert(labels.pipeline.clone(), member);
        metrics
    }

    pub fn remove(&self, pipeline: &str) {
        let mut members = self.members.lock();
        if let Some(member) = members.remove(pipeline) {
            self.departed.add_counts_of(&member.metrics);
        }
    }

    /// In the order of their names.
    pub fn members(&self) -> Vec<Member> {
        self.members.lock().values().cloned().collect()
    }

    /// As [`Metrics::mark_watched`], for later members too. `is_served` adds readiness.
    pub fn mark_watched(&self, is_served: bool) {
        let members = self.members.lock();
        self.is_watched.store(true, Relaxed);
        self.is_served.fetch_or(is_served, Relaxed);
        for member in members.values() {
            self.tell_of_readers(&member.metrics);
        }
    }

    fn tell_of_readers(&self, metrics: &Metrics) {
        if self.is_watched.load(Relaxed) {
            metrics.mark_watched();
        }
        if self.is_served.load(Relaxed) {
            metrics.readiness.mark_served();
        }
    }

    /// Whether the config files say something else than what runs, because a reload was refused.
    pub fn has_unapplied_config(&self) -> bool {
        self.has_unapplied_config.load(Relaxed)
    }

    pub fn set_unapplied_config(&self, has_some: bool) {
        self.has_unapplied_config.store(has_some, Relaxed);
    }

    /// The figures of the whole process.
    pub fn total(&self) -> Metrics {
        let (total, members) = (Metrics::default(), self.members.lock());
        let all = || members.values().map(|member| &*member.metrics);
        total.add_counts_of(&self.departed);
        all().for_each(|metrics| total.add_counts_of(metrics));
        for &gauge in Gauge::ALL {
            let is_age = Gauge::AGES.contains(&gauge);
            let values = all().filter_map(|metrics| metrics.gauge(gauge));
            let combined = values.reduce(|one, other| match gauge {
                Gauge::StartEpochSeconds | Gauge::LastCommitAgeSeconds => one.min(other),
                Gauge::LastSinkSuccessEpochSeconds => one.max(other),
                _ if is_age => one.max(other),
                _ => one + other,
            });
            match combined {
                Some(age) if is_age => total.set_age(gauge, (age > 0.0).then_some(age)),
                Some(value) => total.set(gauge, value),
                None => {}
            }
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Counter;

    fn labels(pipeline: &str, stream: &str) -> PipelineLabels {
        PipelineLabels {
            pipeline: pipeline.into(),
            stream: stream.into(),
            consumer: "c".into(),
        }
    }

    #[test]
    fn counts_outlive_a_run_and_the_total_outlives_a_pipeline() {
        let (roster, acked) = (Roster::new(true), Counter::MessagesAcked);
        roster.enter(&labels("a", "A")).add(acked, 1);
        roster.enter(&labels("b", "B")).add(acked, 2);
        assert_eq!(roster.enter(&labels("a", "A")).counter(acked), 1);
        assert_eq!(roster.enter(&labels("a", "OTHER")).counter(acked), 0);
        roster.remove("b");
        assert_eq!(roster.members().len(), 1);
        assert_eq!(roster.total().counter(acked), 3);
        assert!(!roster.total().is_touched(Counter::MessagesFetched));
    }

    #[test]
    fn amounts_add_up_and_times_do_not() {
        let roster = Roster::new(true);
        for (name, value) in [("a", 100.0), ("b", 500.0)] {
            let metrics = roster.enter(&labels(name, name));
            metrics.set(Gauge::HeldMessages, value);
            metrics.set(Gauge::StartEpochSeconds, value);
            metrics.set_age(Gauge::OldestUnsettledAgeSeconds, Some(value));
        }
        let total = roster.total();
        assert_eq!(total.gauge(Gauge::HeldMessages), Some(600.0));
        assert_eq!(total.gauge(Gauge::StartEpochSeconds), Some(100.0));
        let oldest = total.gauge(Gauge::OldestUnsettledAgeSeconds).unwrap();
        assert!((500.0..590.0).contains(&oldest), "{oldest}");
        assert_eq!(total.gauge(Gauge::HeldBytes), None);
    }
}

//! One number of a snapshot: the unit that is filtered, printed and exported.

use std::collections::BTreeMap;

use super::{Counter, Gauge, LEGACY_ALIASES, Observation};
use crate::json::Json;

crate::choice! {
    #[derive(PartialOrd, Ord)]
    pub enum Kind { Counter = "counter", Gauge = "gauge", Observation = "observation" }
}

/// The figures of an observation.
pub const STATS: [&str; 5] = ["count", "sum", "min", "max", "last"];

/// A metric of the catalogue, whatever its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spec {
    pub kind: Kind,
    pub name: &'static str,
    pub description: &'static str,
    /// nats-sinks lacks it.
    pub is_extra: bool,
}

impl Spec {
    pub fn all() -> impl Iterator<Item = Self> {
        let counters = Counter::ALL.iter().map(|metric| metric.spec());
        let gauges = Gauge::ALL.iter().map(|metric| metric.spec());
        let observations = Observation::ALL.iter().map(|metric| metric.spec());
        counters.chain(gauges).chain(observations)
    }

    /// Legacy aliases are not found.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|spec| spec.name == name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub kind: Kind,
    /// Without namespace or stat. A file may hold names that the catalogue lacks.
    pub metric: String,
    /// One of [`STATS`] for an observation.
    pub stat: Option<&'static str>,
    pub labels: BTreeMap<String, String>,
    /// Always finite.
    pub value: f64,
}

impl Row {
    pub fn new(kind: Kind, metric: &str, stat: Option<&'static str>, value: f64) -> Self {
        Self {
            kind,
            metric: metric.to_owned(),
            stat,
            labels: BTreeMap::new(),
            value,
        }
    }

    /// `messages_acked_total`, or `nats_fetch_seconds.sum`.
    pub fn name(&self) -> String {
        match self.stat {
            Some(stat) => format!("{}.{stat}", self.metric),
            None => self.metric.clone(),
        }
    }

    /// Empty for a legacy alias or an unknown name.
    pub fn description(&self) -> &'static str {
        Spec::named(&self.metric).map_or("", |spec| spec.description)
    }

    pub fn is_extra(&self) -> bool {
        Spec::named(&self.metric).is_some_and(|spec| spec.is_extra)
    }

    pub fn is_legacy(&self) -> bool {
        LEGACY_ALIASES
            .iter()
            .any(|(alias, _)| *alias == self.metric)
    }

    pub fn labels_json(&self) -> Json {
        Json::object(
            self.labels
                .iter()
                .map(|(name, value)| (name, value.as_str().into())),
        )
    }
}

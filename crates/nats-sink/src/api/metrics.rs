use nats_sink_model::config::Setting;
use nats_sink_model::metrics::{self as live, Kind, Namespace, Row, Snapshot};
use nats_sink_model::record::Timestamp;

/// The figures of a run at one moment. A metric is absent until the run has touched it.
#[derive(Clone, Debug)]
pub struct Metrics(Vec<Metric>);

/// One number.
#[derive(Clone, Debug)]
pub struct Metric {
    name: String,
    row: Row,
}

/// How a [`Metric`] moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MetricKind {
    /// A total since the start of the run.
    Counter,
    /// A value that goes up and down.
    Gauge,
    /// The `count`, `sum`, `min`, `max` or `last` of a series since the start of the run.
    Observation,
}

impl Metrics {
    pub(super) fn of(metrics: &live::Metrics) -> Self {
        let namespace = Namespace::from_json("\"nats_sinks\"").expect("it is the default");
        let rows = Snapshot::take(metrics, &namespace, Timestamp::now()).rows;
        let current = rows.into_iter().filter(|row| !row.is_legacy());
        let named = current.map(|row| Metric {
            name: row.name(),
            row,
        });
        Self(named.collect())
    }

    /// Every metric, in no promised order.
    pub fn iter(&self) -> impl Iterator<Item = &Metric> {
        self.0.iter()
    }

    /// The value of the metric with this name and no labels.
    pub fn get(&self, name: &str) -> Option<f64> {
        let is_it = |metric: &&Metric| metric.name == name && metric.row.labels.is_empty();
        self.iter().find(is_it).map(Metric::value)
    }
}

impl Metric {
    /// As `nats-sink-metrics` shows it: `messages_acked_total`, or `nats_fetch_seconds.sum`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How it moves.
    pub fn kind(&self) -> MetricKind {
        match self.row.kind {
            Kind::Counter => MetricKind::Counter,
            Kind::Gauge => MetricKind::Gauge,
            Kind::Observation => MetricKind::Observation,
        }
    }

    /// The name and value of each label. Most metrics have none.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.row
            .labels
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Always finite.
    pub fn value(&self) -> f64 {
        self.row.value
    }
}

//! The snapshot document, which nats-sinks and we can both write and read.
//!
//! nats-sinks refuses names that it does not know in the sections below, so the metrics that it
//! lacks go under `extra_metrics`. Both readers pass over unknown keys.

mod read;

pub use read::MAX_SNAPSHOT_BYTES;

use super::{Counter, Gauge, Kind, LEGACY_ALIASES, Metrics, Namespace, Observation, Row, STATS};
use crate::config::empty_object;
use crate::json::{Json, Object, Style, WriteJson};
use crate::json_object;
use crate::record::Timestamp;

pub const SNAPSHOT_SCHEMA: &str = "nats_sinks.metrics.snapshot.v1";
/// The extra row whose label holds the worker's id. It is no metric, and never among the rows.
const WORKER_ROW: &str = "worker_info";

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub namespace: Namespace,
    pub generated_at_epoch_seconds: f64,
    /// Tells this worker's figures from another's. nats-sinks writes none.
    pub worker_id: Option<String>,
    /// Legacy aliases and extra metrics included.
    pub rows: Vec<Row>,
}

fn epoch_seconds(time: Timestamp) -> f64 {
    time.seconds_since(Timestamp::from_micros(0))
}

fn touched_rows(metrics: &Metrics) -> Vec<Row> {
    let mut rows = Vec::new();
    for &counter in Counter::ALL {
        if metrics.is_touched(counter) {
            let value = metrics.counter(counter) as f64;
            rows.push(Row::new(Kind::Counter, counter.name(), None, value));
        }
    }
    for &gauge in Gauge::ALL {
        let row = |value| Row::new(Kind::Gauge, gauge.name(), None, value);
        rows.extend(metrics.gauge(gauge).map(row));
    }
    for &series in Observation::ALL {
        if let Some(kept) = metrics.summary(series) {
            let values = [kept.count as f64, kept.sum, kept.min, kept.max, kept.last];
            let row = |(stat, value)| Row::new(Kind::Observation, series.name(), Some(stat), value);
            rows.extend(STATS.into_iter().zip(values).map(row));
        }
    }
    for ((stage, error_type), count) in metrics.dead_letters() {
        let name = Counter::DeadLetters.name();
        let mut row = Row::new(Kind::Counter, name, None, count as f64);
        row.labels.insert("stage".into(), stage.into());
        row.labels.insert("error_type".into(), error_type.into());
        rows.push(row);
    }
    rows
}

fn legacy_alias_of(row: &Row) -> Option<Row> {
    let (alias, _) = LEGACY_ALIASES
        .iter()
        .find(|(_, name)| *name == row.metric)?;
    Some(Row::new(row.kind, alias, row.stat, row.value))
}

impl Snapshot {
    pub fn take(metrics: &Metrics, namespace: &Namespace, now: Timestamp) -> Self {
        let mut rows = touched_rows(metrics);
        let aliases: Vec<_> = rows.iter().filter_map(legacy_alias_of).collect();
        rows.extend(aliases);
        Self {
            namespace: namespace.clone(),
            generated_at_epoch_seconds: epoch_seconds(now),
            worker_id: None,
            rows,
        }
    }

    /// Zero if it is dated later than `now`.
    pub fn age_seconds(&self, now: Timestamp) -> f64 {
        (epoch_seconds(now) - self.generated_at_epoch_seconds).max(0.0)
    }

    /// What the file holds: one line, with sorted keys.
    pub fn to_text(&self) -> String {
        let [mut counters, mut gauges, mut observations] = <[Object; 3]>::default();
        let (mut labelled, mut extra) = (Vec::new(), Vec::new());
        for row in &self.rows {
            let (name, value) = (row.metric.clone(), value_json(row));
            if row.is_extra() {
                extra.push(listed(row));
            } else if !row.labels.is_empty() {
                labelled.push(listed(row));
            } else if let Some(stat) = row.stat {
                let stats = observations.entry(name).or_insert_with(empty_object);
                *stats = std::mem::take(stats).with(stat, value);
            } else if row.kind == Kind::Counter {
                counters.insert(name, value);
            } else {
                gauges.insert(name, value);
            }
        }
        let mut document = json_object! {
            "schema": SNAPSHOT_SCHEMA,
            "namespace": self.namespace.as_str(),
            "generated_at_epoch_seconds": self.generated_at_epoch_seconds,
            "counters": counters,
            "gauges": gauges,
            "observations": observations,
        };
        extra.extend(self.worker_id.as_deref().map(worker_row));
        for (key, list) in [("labeled_metrics", labelled), ("extra_metrics", extra)] {
            if !list.is_empty() {
                document = document.with(key, Json::Array(list));
            }
        }
        document.to_json(Style::CANONICAL_ASCII) + "\n"
    }
}

fn listed(row: &Row) -> Json {
    json_object! {
        "kind": row.kind.as_str(),
        "labels": row.labels_json(),
        "name": row.metric.as_str(),
        "value": value_json(row),
    }
}

fn worker_row(id: &str) -> Json {
    let mut row = Row::new(Kind::Gauge, WORKER_ROW, None, 1.0);
    row.labels.insert("worker_id".into(), id.into());
    listed(&row)
}

/// Counters are integers, and all else floats.
fn value_json(row: &Row) -> Json {
    let whole = row.value as u64;
    match row.kind {
        Kind::Counter if whole as f64 == row.value => whole.into(),
        _ => row.value.into(),
    }
}

#[cfg(test)]
mod tests;

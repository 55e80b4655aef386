//! Prometheus text format.

use std::fmt;

use indexmap::IndexMap;
use nats_sink_model::metrics::{Histogram, Kind, Namespace, Row, Spec};
use nats_sink_model::record::Reason;

use crate::number::number_text;

/// What `nats-sink-metrics` prints: as nats-sinks does, with all five figures under the summary.
pub fn lines(namespace: &Namespace, rows: &[Row]) -> Result<Vec<String>, Reason> {
    let mut text = Exposition::new(namespace);
    for row in rows {
        if !row.is_legacy() && Spec::named(&row.metric).is_none() {
            return Err(format!("unknown metric name: {}", row.metric).into());
        }
        text.add_to_own_family(row, row.description());
    }
    Ok(text.families.into_values().flatten().collect())
}

/// The format wants the lines of one metric together, so each comes where its first row does.
pub struct Exposition<'a> {
    namespace: &'a Namespace,
    pub has_help: bool,
    pub has_types: bool,
    /// They come first in each sample that is added from now on.
    pub common_labels: Vec<(&'static str, String)>,
    families: IndexMap<String, Vec<String>>,
}

impl<'a> Exposition<'a> {
    pub fn new(namespace: &'a Namespace) -> Self {
        Self {
            namespace,
            has_help: true,
            has_types: true,
            common_labels: Vec::new(),
            families: IndexMap::new(),
        }
    }

    /// A summary has only a count and a sum, so the other figures are gauges.
    pub fn add_row(&mut self, row: &Row) {
        let help = if row.is_legacy() {
            "An old name of another metric."
        } else {
            row.description()
        };
        match row.stat {
            Some(stat @ ("min" | "max" | "last")) => {
                self.add_gauge(&format!("{}_{stat}", row.metric), help, row.value);
            }
            _ => self.add_to_own_family(row, help),
        }
    }

    fn add_to_own_family(&mut self, row: &Row, help: &str) {
        let kind = match row.kind {
            Kind::Observation => "summary",
            kind => kind.as_str(),
        };
        let suffix = row.stat.map(|stat| format!("_{stat}")).unwrap_or_default();
        let labels = self.labels_text(row.labels.iter().map(|(name, value)| (&**name, &**value)));
        self.add((&row.metric, kind, help), &(suffix + &labels), row.value);
    }

    pub fn add_gauge(&mut self, name: &str, help: &str, value: f64) {
        let labels = self.labels_text([]);
        self.add((name, "gauge", help), &labels, value);
    }

    pub fn add_histogram(
        &mut self,
        name: &str,
        help: &str,
        label: (&str, &str),
        histogram: &Histogram,
    ) {
        let family = (name, "histogram", help);
        for (bound, count) in histogram.buckets() {
            let bound = if bound.is_finite() {
                bound.to_string()
            } else {
                "+Inf".into()
            };
            let labels = self.labels_text([label, ("le", &bound)]);
            self.add(family, &format!("_bucket{labels}"), count as f64);
        }
        let labels = self.labels_text([label]);
        self.add(family, &format!("_sum{labels}"), histogram.sum_seconds);
        self.add(family, &format!("_count{labels}"), histogram.count() as f64);
    }

    fn labels_text<'b>(&'b self, own: impl IntoIterator<Item = (&'b str, &'b str)>) -> String {
        let common = self
            .common_labels
            .iter()
            .map(|(name, value)| (*name, value.as_str()));
        labels_text(common.chain(own))
    }

    /// `tail` is what follows the family's name in this sample.
    fn add(&mut self, (name, kind, help): (&str, &str, &str), tail: &str, value: f64) {
        let family = format!("{}_{name}", self.namespace);
        let lines = self.families.entry(family.clone()).or_insert_with(|| {
            let help = self.has_help.then(|| format!("# HELP {family} {help}"));
            let kind = self.has_types.then(|| format!("# TYPE {family} {kind}"));
            help.into_iter().chain(kind).collect()
        });
        lines.push(format!("{family}{tail} {}", number_text(value)));
    }
}

impl fmt::Display for Exposition<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = self.families.values().flatten();
        lines.try_for_each(|line| writeln!(formatter, "{line}"))
    }
}

fn labels_text<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pair = |(name, value): (&str, &str)| {
        let value = value
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n");
        format!("{name}=\"{value}\"")
    };
    match labels.into_iter().map(pair).collect::<Vec<_>>() {
        pairs if pairs.is_empty() => String::new(),
        pairs => format!("{{{}}}", pairs.join(",")),
    }
}

use std::cmp::Ordering;
use std::path::PathBuf;

use clap::ValueEnum;
use nats_sink_model::metrics::{Kind, Namespace, Row, Snapshot};

use super::{Failure, formats, load};
use crate::pattern::NamePattern;
use crate::{console, prometheus};

/// Print the metrics of a snapshot
#[derive(Debug, clap::Args)]
pub struct Show {
    /// The file that metrics.snapshot_file names
    snapshot_file: PathBuf,
    /// How to print them
    #[arg(long, short, default_value = "table")]
    format: Format,
    /// Print only this kind
    #[arg(long, short, default_value = "all")]
    kind: KindFilter,
    /// Print only names that match, such as 'messages_*'; may be repeated
    #[arg(long, short, value_name = "PATTERN")]
    metric: Vec<NamePattern>,
    /// Print the five old names too
    #[arg(long)]
    include_legacy: bool,
    /// Print the metrics that nats-sinks lacks too
    #[arg(long)]
    include_extra: bool,
    /// The prefix of names in Prometheus text, in place of the snapshot's
    #[arg(long)]
    namespace: Option<String>,
    /// The order of the rows
    #[arg(long, default_value = "name")]
    sort: Order,
    /// Reverse the order
    #[arg(long)]
    reverse: bool,
    /// Exit with status 3 if the snapshot is older than this
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    stale_after_seconds: Option<f64>,
    /// Only warn of a stale snapshot
    #[arg(long)]
    allow_stale: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Json,
    Jsonl,
    Shell,
    Prometheus,
    Names,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum KindFilter {
    All,
    Counter,
    Gauge,
    Observation,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Order {
    Name,
    Kind,
    Value,
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse().ok();
    number
        .filter(|seconds| *seconds >= 0.0)
        .ok_or("must be a number of seconds, 0 or more")
}

impl Show {
    pub(super) fn run(self) -> Result<String, Failure> {
        let mut snapshot = load(&self.snapshot_file, self.include_legacy)?;
        console::check_age(&snapshot, self.stale_after_seconds, self.allow_stale)
            .map_err(Failure::Stale)?;
        let rows = &mut snapshot.rows;
        rows.retain(|row| (self.include_extra || !row.is_extra()) && self.selects(row));
        rows.sort_by(|left, right| self.sort.compare(left, right));
        if self.reverse {
            rows.reverse();
        }
        Ok(match self.format {
            Format::Table => formats::table(rows),
            Format::Json => formats::json(&snapshot),
            Format::Jsonl => formats::each_line(rows, formats::json_line),
            Format::Shell => formats::each_line(rows, formats::shell_line),
            Format::Prometheus => self.prometheus(snapshot)?,
            Format::Names => formats::each_line(rows, Row::name),
        })
    }

    fn selects(&self, row: &Row) -> bool {
        let has_kind = match self.kind {
            KindFilter::All => true,
            KindFilter::Counter => row.kind == Kind::Counter,
            KindFilter::Gauge => row.kind == Kind::Gauge,
            KindFilter::Observation => row.kind == Kind::Observation,
        };
        let name = row.name();
        has_kind
            && (self.metric.is_empty() || self.metric.iter().any(|pattern| pattern.matches(&name)))
    }

    fn prometheus(&self, snapshot: Snapshot) -> Result<String, Failure> {
        // A script may pass a variable that is not set.
        let namespace = match self.namespace.as_deref() {
            None | Some("") => snapshot.namespace,
            Some(text) => Namespace::new(text)
                .map_err(|allowed| Failure::Display(format!("--namespace {allowed}").into()))?,
        };
        let lines = prometheus::lines(&namespace, &snapshot.rows).map_err(Failure::Display)?;
        Ok(lines.join("\n"))
    }
}

impl Order {
    /// Ties go by name, and then rows with labels come before the one without.
    fn compare(self, left: &Row, right: &Row) -> Ordering {
        let first = match self {
            Self::Name => Ordering::Equal,
            Self::Kind => left.kind.cmp(&right.kind),
            Self::Value => left
                .value
                .partial_cmp(&right.value)
                .unwrap_or(Ordering::Equal),
        };
        let labels = |row: &Row| row.labels_json().to_string();
        first
            .then_with(|| left.name().cmp(&right.name()))
            .then_with(|| labels(left).cmp(&labels(right)))
    }
}

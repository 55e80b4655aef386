//! The metrics that nats-sinks keeps for a database.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::metrics::{Counter, Metrics, Observation};

use super::WriteMode;
use super::plan::Verdict;

/// Where one sink's figures go.
pub struct Meters {
    pub metrics: Arc<Metrics>,
    pub mode: WriteMode,
    pub conflicts: Counter,
    pub duplicates: Counter,
    pub duplicates_ignored: Counter,
    pub duplicates_unchanged: Counter,
    pub upserted: Counter,
    /// Stays at zero, because the writer knows what became of each row.
    pub outcome_unknown: Counter,
    pub execute_seconds: Observation,
    pub commit_seconds: Observation,
}

impl Meters {
    pub(super) fn time(&self, execute: Duration, commit: Duration) {
        self.metrics
            .observe(self.execute_seconds, execute.as_secs_f64());
        self.metrics
            .observe(self.commit_seconds, commit.as_secs_f64());
    }

    pub(super) fn refused_key(&self) {
        self.metrics.add(self.conflicts, 1);
    }

    /// Counts the committed rows of one table.
    pub(super) fn count(&self, verdicts: &[Verdict], updates_rows: bool) {
        let count = |wanted| verdicts.iter().filter(|it| **it == wanted).count() as u64;
        let (known, replaced) = (count(Verdict::Known), count(Verdict::Replaces));
        let add = |counter, count| {
            if count > 0 {
                self.metrics.add(counter, count);
            }
        };
        add(self.conflicts, known + replaced + count(Verdict::Clash));
        add(self.duplicates, known);
        match self.mode {
            WriteMode::Upsert => {
                add(self.upserted, count(Verdict::New) + replaced + known);
                if !updates_rows {
                    add(self.duplicates_unchanged, known);
                }
                self.metrics.add(self.outcome_unknown, 0);
            }
            WriteMode::InsertIgnore => add(self.duplicates_ignored, known),
            WriteMode::Insert | WriteMode::Append => {}
        }
    }
}

use std::path::PathBuf;

use super::{Failure, load};
use crate::number::number_text;

/// Print the value of one metric
#[derive(Debug, clap::Args)]
pub struct Get {
    /// The file that metrics.snapshot_file names
    snapshot_file: PathBuf,
    /// Such as messages_acked_total or sink_batch_write_seconds.max
    metric_name: String,
    /// Find the five old names too
    #[arg(long)]
    include_legacy: bool,
    /// What to print if the metric is not there, as when nothing has been counted yet
    #[arg(long, allow_hyphen_values = true)]
    default: Option<String>,
}

impl Get {
    pub(super) fn run(self) -> Result<String, Failure> {
        let rows = load(&self.snapshot_file, self.include_legacy)?.rows;
        let mut found = rows.iter().filter(|row| row.name() == self.metric_name);
        // An extra metric with labels has no row for its total.
        let value = found.next().map(|first| {
            if first.is_extra() {
                first.value + found.map(|row| row.value).sum::<f64>()
            } else {
                first.value
            }
        });
        let text = value.map(number_text).or(self.default);
        text.ok_or_else(|| Failure::NotFound(self.metric_name.into()))
    }
}

//! What every export command does: policy, snapshot, staleness, dry run, sending and summary.

use std::path::PathBuf;

use super::{Failure, PolicyFile, block_on, say};
use crate::export::{Exporter, Plan, Sent};
use crate::policy::{Approved, Policy};
use crate::{console, files};

#[derive(Debug, clap::Args)]
pub struct Export {
    /// The file that metrics.snapshot_file names
    snapshot_file: PathBuf,
    #[command(flatten)]
    pub(super) policy: PolicyFile,
    /// Print what would be shared, and share nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Only warn of a stale snapshot
    #[arg(long)]
    allow_stale: bool,
}

impl Export {
    pub(super) fn run<E: Exporter>(self, section: fn(&Policy) -> &E) -> Result<(), Failure> {
        let policy = self.policy.load()?;
        let (exporter, export) = (section(&policy), format!("{} export", E::TITLE));
        let common = exporter.common();
        if !(policy.enabled && common.is_enabled) {
            return say(format_args!("{export} disabled by observability policy"));
        }
        let approved = self.approve(&policy, common.stale_after_seconds)?;
        let plan = Plan::of(exporter, &approved).map_err(|reason| Failure::new(&export, reason))?;
        let nothing = format!("{export} produced no allowed metrics");
        if self.dry_run {
            return say(plan.shown().unwrap_or(nothing));
        }
        let sent = if plan.is_empty() {
            Sent::default()
        } else {
            block_on(plan.send(common)).map_err(|reason| Failure::new(&export, reason))?
        };
        let message = match &sent.failure {
            Some(reason) => reason.to_string(),
            None if plan.is_empty() => nothing,
            None => format!("{export} delivered"),
        };
        let (attempts, is_delivered) = (sent.attempts, sent.failure.is_none());
        say(format_args!(
            "{export}: attempted={} delivered={is_delivered} attempts={attempts} {} message={message}",
            attempts > 0,
            plan.figures(&sent),
        ))?;
        if is_delivered {
            Ok(())
        } else {
            Err(Failure::undelivered(None))
        }
    }

    pub(super) fn approve(
        &self,
        policy: &Policy,
        stale_after_seconds: Option<f64>,
    ) -> Result<Approved, Failure> {
        let unusable = |reason| Failure::new("Metrics snapshot", reason);
        let snapshot = files::read_snapshot(&self.snapshot_file).map_err(unusable)?;
        console::check_age(&snapshot, stale_after_seconds, self.allow_stale)
            .map_err(|stale| Failure::undelivered(Some(stale)))?;
        policy.approve(snapshot).map_err(unusable)
    }
}

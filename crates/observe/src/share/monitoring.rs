//! `nats-monitoring-poll` and `nats-monitoring-prometheus`.

use std::path::PathBuf;

use nats_sink_model::json::{Style, WriteJson};

use super::{Failure, Output, PolicyFile, block_on};
use crate::{files, monitoring};

#[derive(Debug, clap::Args)]
pub struct Poll {
    #[command(flatten)]
    policy: PolicyFile,
    #[command(flatten)]
    output: Output,
    /// Print it, and write no file
    #[arg(long)]
    dry_run: bool,
}

impl Poll {
    pub(super) fn run(self) -> Result<(), Failure> {
        let policy = self.policy.load()?;
        let settings = &policy.nats_server_monitoring;
        let polled = if policy.enabled && settings.enabled {
            block_on(settings.poll())
        } else {
            Err("NATS server monitoring is disabled by observability policy".into())
        };
        let snapshot = polled.map_err(|reason| Failure::new("NATS monitoring", reason))?;
        let text = snapshot.to_json(Style::CANONICAL_ASCII.pretty(true)) + "\n";
        self.output.deliver(
            &text,
            self.dry_run,
            "NATS monitoring snapshot",
            files::GROUP,
        )
    }
}

#[derive(Debug, clap::Args)]
pub struct Render {
    /// The file that nats-monitoring-poll wrote
    snapshot_file: PathBuf,
    #[command(flatten)]
    rest: Poll,
}

impl Render {
    pub(super) fn run(self) -> Result<(), Failure> {
        let Poll {
            policy,
            output,
            dry_run,
        } = self.rest;
        let policy = policy.load()?;
        let settings = &policy.nats_server_monitoring;
        let text = if policy.enabled && settings.enabled && settings.prometheus_enabled {
            monitoring::read_snapshot(&self.snapshot_file)
                .and_then(|snapshot| settings.prometheus_text(&policy.namespace, &snapshot))
                .map_err(|reason| Failure::new("NATS monitoring snapshot", reason))?
        } else {
            "# nats-sinks NATS server monitoring export disabled by observability policy\n".into()
        };
        output.deliver(
            &text,
            dry_run,
            "NATS monitoring Prometheus textfile",
            files::EVERYONE,
        )
    }
}

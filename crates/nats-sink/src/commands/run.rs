//! `nats-sink run`.

use std::path::PathBuf;
use std::sync::Arc;

use nats_sink_model::metrics::ListenAddress;
use nats_sink_pipeline::runtime::Until;

use super::console::{ACK_POLICY, Failure, load_config, note_untested_sinks, say};
use super::foreground::{Progress, block_on, stop_signal, summary};
use super::memory;
use crate::config::Config;
use crate::logging::{self, Level};
use crate::worker::{STOPPED_EARLY, serve};

#[derive(clap::Args)]
pub struct Arguments {
    /// The JSON config file.
    config: PathBuf,
    /// Check the config, and connect to nothing.
    #[arg(long)]
    dry_run: bool,
    /// Stop once everything that is in the stream now is settled, and print a summary.
    #[arg(long)]
    until_drained: bool,
    /// Serve /metrics, /healthz and /readyz here, in place of the config's metrics.listen.
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<ListenAddress>,
    /// DEBUG, INFO, WARNING, ERROR or CRITICAL, in place of the config's level.
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<Level>,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let mut config = load_config(&arguments.config)?;
    let (process, pipeline) = (&mut config.process, &config.pipeline);
    if arguments.listen.is_some() {
        process.metrics.listen = arguments.listen;
    }
    note_untested_sinks(pipeline);
    logging::start(arguments.log_level.unwrap_or(process.logging.level));
    if arguments.dry_run {
        say(format!(
            "Active sink: {}",
            pipeline.destinations.active_type()
        ))?;
        say(ACK_POLICY)?;
        return say("Dry run complete; no NATS or sink connections opened.");
    }
    if pipeline.delivery_in_effect().has_room_for_large_commits() {
        memory::keep_enough_for_large_commits();
    }
    block_on(run(config, arguments.until_drained))
}

async fn run(config: Config, until_drained: bool) -> Result<(), Failure> {
    let stop = stop_signal()?;
    let progress = until_drained.then(|| Progress::start("messages"));
    let until = progress
        .as_ref()
        .map_or(Until::Stopped, |bar| Until::Drained(bar.updater()));
    let report = serve(config, Arc::default(), None, until, stop).await?;
    drop(progress);
    let failure = match report {
        Some(report) if until_drained => {
            say(summary(&report))?;
            report.failure
        }
        Some(report) => report.failure,
        None => until_drained.then(|| STOPPED_EARLY.into()),
    };
    match failure {
        Some(reason) => Err(Failure::runtime(reason)),
        None if until_drained => Ok(()),
        None => say("Shutdown requested."),
    }
}

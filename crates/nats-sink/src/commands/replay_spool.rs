//! `nats-sink replay-spool`.

use std::fmt::Display;
use std::path::PathBuf;

use nats_sink_storage::spool::{Spool, file_names};

use super::console::{Failure, load_config, say};
use super::foreground::{block_on, stop_signal};
use crate::config::PipelineConfig;
use crate::forward::{Extent, Forwarder, require_directory};
use crate::logging::{self, Level};

#[derive(clap::Args)]
pub struct Arguments {
    /// The config whose sink is the spool.
    spool_config: PathBuf,
    /// The config whose sink gets the records.
    target_config: PathBuf,
    /// Forward at most this many records.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_records: Option<u64>,
    /// Count the records, and open no sink.
    #[arg(long)]
    dry_run: bool,
    /// Keep forwarding whenever the target can be reached, until stopped.
    #[arg(long, conflicts_with_all = ["max_records", "dry_run"])]
    follow: bool,
    /// DEBUG, INFO, WARNING, ERROR or CRITICAL, in place of the target config's level.
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<Level>,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let source = load_config(&arguments.spool_config)?.pipeline;
    let target = load_config(&arguments.target_config)?;
    logging::start(arguments.log_level.unwrap_or(target.process.logging.level));
    let target = target.pipeline;
    let sink = source.destinations.single();
    let spool = sink
        .and_then(|sink| sink.config.facts().spool)
        .ok_or_else(|| Failure::config("the first config must have sink.type \"spool\""))?;
    refuse_loop(spool, &target)?;
    let max_records = arguments.max_records.unwrap_or(u64::MAX);
    if arguments.dry_run {
        let count = count_files(spool)?.min(max_records);
        return say(format!(
            "Dry run complete; {count} committed spool record(s) eligible."
        ));
    }
    let extent = if arguments.follow {
        Extent::Follow
    } else {
        Extent::Present { max_records }
    };
    block_on(async {
        let stop = stop_signal()?;
        let forwarder = Forwarder::new(spool, &target).map_err(Failure::config)?;
        let forwarded = forwarder.run(extent, stop).await.map_err(failed)?;
        match forwarded.failure {
            Some(reason) => Err(failed(format_args!("{reason} ({})", forwarded.counts))),
            None => say(format!("Replay complete: {}", forwarded.counts)),
        }
    })
}

fn failed(cause: impl Display) -> Failure {
    Failure::work(format_args!("Replay failed: {cause}"))
}

/// The same spool would call each record a duplicate, and its only copy would then be deleted.
fn refuse_loop(spool: &dyn Spool, target: &PipelineConfig) -> Result<(), Failure> {
    let place = |spool: &dyn Spool| {
        let directory = spool.directory().ok()?;
        Some(directory.canonicalize().unwrap_or(directory))
    };
    for sink in target.destinations.active() {
        match sink.config.facts().spool {
            Some(_) if !sink.is_named => {
                return Err(Failure::config(
                    "the target config must not have sink.type \"spool\"",
                ));
            }
            Some(other) if place(other) == place(spool) => {
                let problem =
                    format!("the target's sink {sink} is the spool that is to be forwarded");
                return Err(Failure::config(problem));
            }
            _ => {}
        }
    }
    Ok(())
}

fn count_files(spool: &dyn Spool) -> Result<u64, Failure> {
    let directory = spool.directory().map_err(Failure::config)?;
    if spool.new_directory_mode().is_none() {
        require_directory(&directory).map_err(failed)?;
    }
    let unlisted = |cause| failed(format_args!("cannot list {}: {cause}", directory.display()));
    Ok(file_names(&directory).map_err(unlisted)?.len() as u64)
}

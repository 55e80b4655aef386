//! `nats-sink replay-spool`.

use std::fmt::Display;
use std::path::PathBuf;

use nats_sink_sinks::spool::{SPEC, SpoolConfig, file_names};

use super::console::{Failure, load_config, say};
use super::foreground::{block_on, stop_signal};
use crate::config::{Destination, PipelineConfig};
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
    let spool = &(source.destinations.active().into_iter())
        .find(|sink| !sink.is_named)
        .and_then(as_spool)
        .ok_or_else(|| Failure::config("the first config must have sink.type \"spool\""))?;
    refuse_loop(spool, &target)?;
    let max_records = arguments.max_records.unwrap_or(u64::MAX);
    if arguments.dry_run {
        let count = count_files(spool)?.min(max_records);
        return say(format!(
            "Dry run complete; {count} committed spool record(s) eligible."
        ));
    }
    let extent = match arguments.follow {
        true => Extent::Follow,
        false => Extent::Present { max_records },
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

fn as_spool(sink: Destination<'_>) -> Option<SpoolConfig> {
    sink.settings_if(&SPEC)
}

/// The same spool would call each record a duplicate, and its only copy would then be deleted.
fn refuse_loop(spool: &SpoolConfig, target: &PipelineConfig) -> Result<(), Failure> {
    let place = |spool: &SpoolConfig| spool.directory.path().ok()?.canonicalize().ok();
    for sink in target.destinations.active() {
        match as_spool(sink) {
            Some(_) if !sink.is_named => {
                return Err(Failure::config(
                    "the target config must not have sink.type \"spool\"",
                ));
            }
            Some(other)
                if other.directory == spool.directory
                    || place(&other).is_some_and(|other| Some(other) == place(spool)) =>
            {
                let problem =
                    format!("the target's sink {sink} is the spool that is to be forwarded");
                return Err(Failure::config(problem));
            }
            _ => {}
        }
    }
    Ok(())
}

fn count_files(spool: &SpoolConfig) -> Result<u64, Failure> {
    let directory = spool.directory.path().map_err(Failure::config)?;
    if !spool.create_directory {
        require_directory(&directory).map_err(failed)?;
    }
    let unlisted = |cause| failed(format_args!("cannot list {}: {cause}", directory.display()));
    Ok(file_names(&directory).map_err(unlisted)?.len() as u64)
}

//! `nats-sink test-sink`.

use std::path::PathBuf;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::Ending;
use nats_sink_storage::spec::SinkContext;

use super::console::{ACK_POLICY, Failure, load_config_with, say};
use super::foreground::block_on;
use crate::config::{Destination, Destinations, LoadOptions, Overrides};
use crate::logging::{self, Level};

#[derive(clap::Args)]
pub struct Arguments {
    /// The config file.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// Check this named sink instead of the active one.
    #[arg(long, value_name = "NAME", conflicts_with = "all_named_sinks")]
    sink_name: Option<String>,
    /// Check every named sink instead of the active one.
    #[arg(long)]
    all_named_sinks: bool,
    /// Say which sinks would be checked, and open none.
    #[arg(long)]
    dry_run: bool,
    /// DEBUG, INFO, WARNING, ERROR or CRITICAL, in place of the config's level.
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<Level>,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config_with(&arguments.config, &LoadOptions::from(&arguments.overrides))?;
    logging::start(arguments.log_level.unwrap_or(config.process.logging.level));
    let (heading, sinks) = select(&arguments, &config.pipeline.destinations)?;
    say(heading)?;
    say(ACK_POLICY)?;
    if arguments.dry_run {
        return say("Dry run complete; sink was not opened.");
    }
    block_on(test_all(sinks))
}

async fn test_all(sinks: Vec<Destination<'_>>) -> Result<(), Failure> {
    let mut failures = Vec::new();
    for sink in sinks {
        match (test(&sink).await, sink.is_named) {
            (Ok(()), true) => say(format!("Sink test succeeded for {}.", sink.name))?,
            (Ok(()), false) => {}
            (Err(reason), true) => failures.push(format!("Sink test failed: {sink}: {reason}")),
            (Err(reason), false) => failures.push(format!("Sink test failed: {reason}")),
        }
    }
    if failures.is_empty() {
        say("Sink test succeeded.")
    } else {
        Err(Failure::Work(failures))
    }
}

/// The line that names the sinks to test, and those sinks.
fn select<'a>(
    arguments: &Arguments,
    destinations: &'a Destinations,
) -> Result<(String, Vec<Destination<'a>>), Failure> {
    if arguments.sink_name.is_none() && !arguments.all_named_sinks {
        let heading = format!("Active sink: {}", destinations.active_type());
        return Ok((heading, destinations.active()));
    }
    let names = destinations.names();
    if names.is_empty() {
        return Err(Failure::config(
            "the config names no sinks; they go in its `sinks` section",
        ));
    }
    let names = names.join(", ");
    let Some(wanted) = &arguments.sink_name else {
        return Ok((
            format!("Named sinks selected: {names}"),
            destinations.named().collect(),
        ));
    };
    let sink = destinations.find(wanted);
    let unknown = || format!("no sink is named `{wanted}`; the named sinks are {names}");
    let sink = sink.ok_or_else(|| Failure::config(unknown()))?;
    Ok((format!("Named sink selected: {sink}"), vec![sink]))
}

async fn test(destination: &Destination<'_>) -> Result<(), Reason> {
    let sink = destination.config.open(&SinkContext::default())?;
    let checked = sink.test().await;
    // No run was completed, so a sink that publishes its work at the end must not.
    let closed = sink.close(Ending::Aborted).await;
    checked.and(closed).map_err(Reason::new)
}

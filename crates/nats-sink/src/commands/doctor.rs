//! `nats-sink doctor`.

use std::path::PathBuf;

use nats_sink_jetstream::inspect::Severity;

use super::console::{Failure, say};
use super::foreground::block_on;
use crate::config::Config;
use crate::logging::{self, Level};
use crate::reports::doctor::Diagnosis;

#[derive(clap::Args)]
pub struct Arguments {
    /// The JSON config file.
    config: PathBuf,
    /// Print the findings as JSON.
    #[arg(long)]
    json: bool,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    // Its warnings are among the findings.
    let config = Config::load(&arguments.config)?;
    logging::start(Level::Warning);
    let diagnosis = block_on(async { Ok(Diagnosis::of(&config).await) })?;
    if arguments.json {
        say(format_args!("{:#}", diagnosis.to_json()))?
    } else {
        say(diagnosis.to_text())?
    }
    match diagnosis.count(Severity::Error) {
        0 => Ok(()),
        _ => Err(Failure::Work(Vec::new())),
    }
}

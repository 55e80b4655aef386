//! `nats-sink show-effective-config`.

use std::path::PathBuf;

use super::console::{Failure, load_config, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// The JSON config file.
    config: PathBuf,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    say(format!("{:#}", load_config(&arguments.config)?.redacted()))
}

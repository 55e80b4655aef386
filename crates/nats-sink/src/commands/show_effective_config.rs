//! `nats-sink show-effective-config`.

use std::path::PathBuf;

use super::console::{Failure, load_config_with, say};
use crate::config::{LoadOptions, Overrides, Unset};

#[derive(clap::Args)]
pub struct Arguments {
    /// The config file.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let options = LoadOptions {
        overrides: arguments.overrides,
        unset: Unset::Warn,
        ..LoadOptions::default()
    };
    let config = load_config_with(&arguments.config, &options)?;
    say(format!("{:#}", config.redacted()))
}

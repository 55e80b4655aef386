//! `nats-sink stream-plan`.

use std::path::PathBuf;

use clap::ValueEnum;

use super::console::{Failure, load_config_with, say};
use crate::config::{LoadOptions, Overrides};
use crate::reports::stream_plan::{StreamPlan, StreamSettings};

#[derive(clap::Args)]
pub struct Arguments {
    /// The config file.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    stream: StreamSettings,
    /// How to print the plan.
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    /// The same as --format json.
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let plan = StreamPlan {
        config: &load_config_with(&arguments.config, &LoadOptions::from(&arguments.overrides))?
            .pipeline,
        stream: arguments.stream,
    };
    if arguments.json || arguments.format == Format::Json {
        say(format_args!("{:#}", plan.to_json()))
    } else {
        say(plan.to_text())
    }
}

//! `nats-sink stream-plan`.

use std::path::PathBuf;

use clap::ValueEnum;

use super::console::{Failure, load_config, say};
use crate::reports::stream_plan::{
    Discard, Retention, Storage, StreamPlan, USUAL_DUPLICATE_WINDOW_SECONDS,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The JSON config file.
    config: PathBuf,
    /// When messages leave the stream.
    #[arg(long, default_value = "limits", ignore_case = true)]
    retention: Retention,
    /// Which messages a full stream drops.
    #[arg(long, default_value = "old", ignore_case = true)]
    discard: Discard,
    /// Where the server keeps messages.
    #[arg(long, default_value = "file", ignore_case = true)]
    storage: Storage,
    /// How many servers keep the stream.
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=5))]
    replicas: u32,
    /// How long the server remembers a Nats-Msg-Id.
    #[arg(long, value_name = "SECONDS", default_value_t = USUAL_DUPLICATE_WINDOW_SECONDS, value_parser = clap::value_parser!(u32).range(1..=604_800))]
    duplicate_window_seconds: u32,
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
        config: &load_config(&arguments.config)?.pipeline,
        retention: arguments.retention,
        discard: arguments.discard,
        storage: arguments.storage,
        replicas: arguments.replicas,
        duplicate_window_seconds: arguments.duplicate_window_seconds,
    };
    if arguments.json || arguments.format == Format::Json {
        say(format_args!("{:#}", plan.to_json()))
    } else {
        say(plan.to_text())
    }
}

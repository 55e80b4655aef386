//! `nats-sink export-catalogue-manifest`.

use std::path::PathBuf;

use nats_sink_model::json::{Style, WriteJson};

use super::console::{Failure, load_config, say};
use super::output_file::{Readers, save};
use crate::reports::catalogue::manifest;

#[derive(clap::Args)]
pub struct Arguments {
    /// The config file.
    config: PathBuf,
    /// Write the manifest to this file instead of printing it.
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The dataset's name, in place of the stream's.
    #[arg(long, value_name = "NAME")]
    dataset_name: Option<String>,
    /// Replace the output file if it exists.
    #[arg(long)]
    overwrite: bool,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config(&arguments.config)?;
    let manifest = manifest(&config, arguments.dataset_name.as_deref());
    let text = manifest.to_json(Style::CANONICAL_ASCII.pretty(true));
    let Some(path) = arguments.output else {
        return say(text);
    };
    save(&path, &text, arguments.overwrite, Readers::ByUmask)?;
    say(format_args!("Wrote catalogue manifest: {}", path.display()))
}

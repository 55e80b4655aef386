//! `nats-sink install-duckdb`.

use std::path::PathBuf;

use nats_sink_sinks::duckdb::{data_folder, install};

use super::console::{Failure, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// DuckDB's npm package, or the library in it, in place of a download.
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// The folder to install into, in place of ~/.local/share/nats-sink.
    #[arg(long, value_name = "FOLDER")]
    to: Option<PathBuf>,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let folder = arguments
        .to
        .or_else(data_folder)
        .ok_or_else(|| Failure::config("HOME is not set, so name a folder with --to"))?;
    let installed = install(arguments.from.as_deref(), &folder).map_err(Failure::work)?;
    say(format_args!("Installed DuckDB as {}", installed.display()))
}

//! The program `nats-sink-metrics`. It reads a snapshot file and connects to nothing.

mod describe;
mod formats;
mod get;
mod show;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use nats_sink_model::metrics::Snapshot;
use nats_sink_model::record::Reason;

pub(crate) use self::describe::{catalogue_kind, spec_json};
use crate::{Completion, console};

/// Reads the metrics snapshot that `nats-sink run` writes.
#[derive(Debug, Parser)]
#[command(
    name = "nats-sink-metrics",
    arg_required_else_help = true,
    args_override_self = true,
    after_help = "Exit status: 2 for bad usage or a bad snapshot, 3 for a stale one, 4 for no such metric."
)]
struct Arguments {
    /// Print the version
    #[arg(long)]
    version: bool,
    #[command(flatten)]
    completion: Completion,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    Show(show::Show),
    Get(get::Get),
    Describe(describe::Describe),
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("Cannot write the output: {0}")]
    Output(io::Error),
    #[error("Completion error: {0}")]
    Completion(Reason),
    #[error("Metrics snapshot error: {0}")]
    Snapshot(Reason),
    #[error("Metrics display error: {0}")]
    Display(Reason),
    #[error("{0}")]
    Stale(String),
    #[error("Metric not found: {0}")]
    NotFound(Reason),
}

impl Failure {
    fn exit_code(&self) -> u8 {
        match self {
            Self::Output(_) | Self::Completion(_) => 1,
            Self::Snapshot(_) | Self::Display(_) => 2,
            Self::Stale(_) => 3,
            Self::NotFound(_) => 4,
        }
    }
}

pub fn main() -> ExitCode {
    match run(Arguments::parse()).and_then(print) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            console::complain(&failure);
            failure.exit_code().into()
        }
    }
}

fn run(arguments: Arguments) -> Result<String, Failure> {
    if arguments.version {
        return Ok(env!("CARGO_PKG_VERSION").to_owned());
    }
    let mut program = Arguments::command();
    let completion = arguments.completion.run(program.clone());
    if let Some(text) = completion.map_err(Failure::Completion)? {
        return Ok(text);
    }
    match arguments.command {
        Some(Command::Show(show)) => show.run(),
        Some(Command::Get(get)) => get.run(),
        Some(Command::Describe(describe)) => Ok(describe.run()),
        None => program
            .error(clap::error::ErrorKind::MissingSubcommand, "name a command")
            .exit(),
    }
}

fn print(text: String) -> Result<(), Failure> {
    console::say(text).map_err(Failure::Output)
}

fn load(path: &Path, include_legacy: bool) -> Result<Snapshot, Failure> {
    let mut snapshot = crate::files::read_snapshot(path).map_err(Failure::Snapshot)?;
    snapshot
        .rows
        .retain(|row| include_legacy || !row.is_legacy());
    Ok(snapshot)
}

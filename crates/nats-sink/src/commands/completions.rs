//! `nats-sink completions`.

use clap::CommandFactory;
use nats_sink_observe::{Completion, Shell};

use super::CommandLine;
use super::console::{Failure, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell to print the script for.
    shell: Shell,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    say(Completion::script(arguments.shell, CommandLine::command()).trim_end())
}

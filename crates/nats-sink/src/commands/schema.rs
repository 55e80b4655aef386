//! `nats-sink schema`.

use super::console::{Failure, say};
use crate::config::{Config, reference_page};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the reference page for people instead.
    #[arg(long)]
    markdown: bool,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    if arguments.markdown {
        say(reference_page().trim_end())
    } else {
        say(format!("{:#}", Config::file_schema()))
    }
}

//! `nats-sink keygen`.

use super::console::{Failure, say};
use crate::custody::keys::{KeyType, generate};

#[derive(clap::Args)]
pub struct Arguments {
    /// The kind of key.
    #[arg(long = "type", value_name = "TYPE")]
    key_type: KeyType,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    say(generate(arguments.key_type).map_err(Failure::work)?)
}

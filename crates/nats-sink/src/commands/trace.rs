//! `nats-sink trace`.

use std::path::PathBuf;

use super::console::{Failure, load_config_quietly_with, say};
use super::foreground::block_on;
use crate::config::Overrides;
use crate::custody::keys::PublicKey;
use crate::custody::trace::{Query, trace};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("message").args(["sequence", "message_id"]).required(true))]
pub struct Arguments {
    /// The config file.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    which: Which,
    /// Check the ledger's signatures with this Ed25519 public key. Repeat it for older keys.
    #[arg(long, value_name = "B64")]
    public_key: Vec<PublicKey>,
}

#[derive(clap::Args)]
pub struct Which {
    /// The message's sequence in the config's stream.
    #[arg(long, value_name = "N", conflicts_with = "message_id", value_parser = clap::value_parser!(u64).range(1..))]
    sequence: Option<u64>,
    /// The message's id.
    #[arg(long, value_name = "ID")]
    message_id: Option<String>,
}

impl Which {
    pub fn query(self) -> Option<Query> {
        let by_sequence = self.sequence.map(Query::Sequence);
        by_sequence.or(self.message_id.map(Query::MessageId))
    }
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config_quietly_with(&arguments.config, &arguments.overrides)?;
    let query = arguments.which.query();
    let query = query.ok_or_else(|| Failure::config("give --sequence or --message-id"))?;
    let trace = block_on(async { Ok(trace(&config, &query, &arguments.public_key).await) })?;
    trace.lines().iter().try_for_each(say)?;
    for obstacle in &trace.obstacles {
        say(format_args!("Not checked: {obstacle}"))?;
    }
    if trace.is_empty() {
        return Err(Failure::work("The message was not found."));
    }
    Ok(())
}

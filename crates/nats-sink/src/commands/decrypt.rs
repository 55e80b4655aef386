//! `nats-sink decrypt`.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use super::console::{Failure, load_config_quietly, read_input};
use super::foreground::block_on;
use super::trace::Which;
use crate::custody::decrypt::{from_destinations, from_file};
use crate::custody::keys::encryption_keys;

#[derive(clap::Args)]
pub struct Arguments {
    /// A stored record, a line of an archive, a spool file, the body of a dead letter or an
    /// envelope; `-` is standard input. With --sequence or --message-id, the config to search.
    file: PathBuf,
    #[command(flatten)]
    which: Which,
    /// A key_id, and the environment variable that holds its key. Repeat it for each generation.
    #[arg(long, value_name = "ID=ENV_NAME")]
    key: Vec<String>,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let mut keys = encryption_keys(&arguments.key).map_err(Failure::config)?;
    let restored = match arguments.which.query() {
        Some(query) => {
            let config = load_config_quietly(&arguments.file)?;
            keys.add_configured(&config.encryption)
                .map_err(Failure::config)?;
            block_on(async { Ok(from_destinations(&config, &query, &keys).await) })?
        }
        None => {
            let place = arguments.file.display().to_string();
            from_file(&place, &read_input(&arguments.file)?, &keys)
        }
    };
    let bytes =
        restored.map_err(|cause| Failure::work(format_args!("Cannot decrypt: {cause:#}")))?;
    let mut output = io::stdout();
    match output.write_all(&bytes).and_then(|()| output.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Failure::work(format_args!(
            "Cannot write to standard output: {cause}"
        ))),
        _ => Ok(()),
    }
}

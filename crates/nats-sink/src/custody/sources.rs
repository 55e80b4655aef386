//! Opens what a check reads: the destinations, the stream and the dead letters.

use std::time::Duration;

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::{DeadLetter, browse_dead_letters};
use nats_sink_model::record::Reason;
use nats_sink_storage::read_back::{Keys, OpenedReader};

use crate::config::{Destination, PipelineConfig};

pub(super) fn open_reader<'a>(destination: Destination<'a>, keys: &'a Keys) -> OpenedReader<'a> {
    destination.config.read_back(keys).unwrap_or_else(|| {
        let sink_type = destination.sink_type;
        Err(format!("a sink of the type {sink_type} cannot be read back").into())
    })
}

/// Shows `visit` every letter on the config's dead-letter subject, if it has one.
pub(super) async fn each_dead_letter(
    config: &PipelineConfig,
    connection: &Connection,
    mut visit: impl FnMut(Result<DeadLetter, Reason>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    if config.dead_letter.enabled {
        let mut letters = browse_dead_letters(connection, &config.dead_letter).await?;
        while let Some(letter) = letters.next().await? {
            visit(DeadLetter::parse(&letter))?;
        }
    }
    Ok(())
}

/// A worker waits for NATS for as long as it takes; a check must come to an end.
pub(super) async fn connect(config: &PipelineConfig) -> Result<Connection, Reason> {
    const PATIENCE: Duration = Duration::from_secs(10);
    let opening = Connection::open(&config.nats, Default::default());
    let opened = tokio::time::timeout(PATIENCE, opening).await;
    opened.unwrap_or_else(|_| Err("NATS cannot be reached; the log says why".into()))
}

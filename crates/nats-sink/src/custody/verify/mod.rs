//! Reads the destinations back, and checks them against their hashes, the ledger and the stream.

mod absence;
mod against_hashes;
mod against_ledger;
mod against_stream;
mod audit;
mod findings;
mod index;
mod inspection;

use anyhow::Result;
use nats_sink_pipeline::runtime::OnProgress;
use nats_sink_storage::read_back::Keys;

use self::against_ledger::LedgerCheck;
use self::against_stream::StreamCheck;
pub use self::audit::{Audit, Options};
pub use self::findings::Count;
use super::keys::encryption_keys;
use crate::config::PipelineConfig;

fn payload_keys(config: &PipelineConfig, options: &Options) -> Result<Keys> {
    if !options.against_stream {
        return Ok(Keys::default());
    }
    let mut keys = encryption_keys(&options.key)?;
    // An auditor may not have the config's keys, and the counts then say what was left out.
    drop(keys.add_configured(&config.encryption));
    Ok(keys)
}

/// Changes nothing. An error means that no verdict was reached.
pub async fn verify(
    config: &PipelineConfig,
    options: &Options,
    progress: OnProgress,
) -> Result<Audit> {
    let keys = payload_keys(config, options)?;
    let mut audit = Audit::new(config.transform.original())?;
    // What is promised is read before what is stored, so a running worker makes nothing missing.
    let stream = if options.against_stream {
        audit.unless_failed(StreamCheck::begin(config, &keys).await)
    } else {
        None
    };
    let mut ledger = LedgerCheck::begin(config, options, &audit)?;
    let sinks = audit.read_sinks(config, options, &keys, &progress).await?;
    if let Some(ledger) = &mut ledger {
        ledger.read(&audit, true)?;
    }
    let by_position = "CREATE INDEX position ON stored (stream, sequence)";
    audit.index.execute(by_position, [])?;
    audit.follow_links()?;
    if let Some(ledger) = ledger {
        audit.heads = ledger.finish(&audit, &sinks)?;
    }
    if let Some(stream) = stream {
        let finished = stream.finish(&mut audit, &sinks, &progress).await;
        audit.unless_failed(finished);
    }
    Ok(audit)
}

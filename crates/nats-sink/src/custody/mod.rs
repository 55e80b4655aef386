//! The evidence that a message was stored and has not changed since, and the checks of it.
//!
//! `docs/custody.md` states the ledger's format, and what each check proves.

mod content;
pub mod decrypt;
mod hashes;
pub mod keys;
pub mod ledger;
mod stored;
pub mod trace;
pub mod verify;

use std::time::Duration;

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::{DeadLetter, browse_dead_letters};
use nats_sink_model::config::Setting;
use nats_sink_model::record::Reason;
use nats_sink_pipeline::stages::routing::Router;
use nats_sink_pipeline::stages::{StageSettings, Stages};

pub use self::hashes::Cover;
use crate::config::PipelineConfig;

/// Checks the document of one record against itself.
pub fn check_document(place: &str, bytes: &[u8]) -> Result<Cover, Reason> {
    let record = stored::document::read(place.into(), bytes, None);
    match hashes::check(&record.map_err(stored::Unread::into_reason)?) {
        (cover, faults) if faults.is_empty() => Ok(cover),
        (_, faults) => Err(format!("{place} is altered: {}", faults.join("; ")).into()),
    }
}

/// Shows `visit` every letter on the config's dead-letter subject, if it has one.
async fn each_dead_letter(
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

/// nats-sinks rounds times through a float, and some of its records have none.
fn is_same_time(one_us: Option<i64>, other_us: Option<i64>) -> bool {
    (one_us.zip(other_us)).is_none_or(|(one, other)| one.abs_diff(other) <= 1)
}

/// Only the stages that give a message the metadata which routes and signatures depend on. They
/// need no key, which an auditor or a publisher may not have.
pub(crate) fn labelling_stages(config: &PipelineConfig, router: Router) -> Result<Stages, Reason> {
    fn off<T: Setting>() -> Result<T, Reason> {
        T::from_json("{}").map_err(|errors| errors.0.join("; ").into())
    }
    let settings = StageSettings {
        message_authenticity: &off()?,
        encryption: &off()?,
        size_policy: &off()?,
        pre_sink_policy: &off()?,
        custody: &off()?,
        ..config.stages()
    };
    Stages::new(settings, router, Default::default())
}

/// A worker waits for NATS for as long as it takes; a check must come to an end.
async fn connect(config: &PipelineConfig) -> Result<Connection, Reason> {
    const PATIENCE: Duration = Duration::from_secs(10);
    let opening = Connection::open(&config.nats, Default::default());
    let opened = tokio::time::timeout(PATIENCE, opening).await;
    opened.unwrap_or_else(|_| Err("NATS cannot be reached; the log says why".into()))
}

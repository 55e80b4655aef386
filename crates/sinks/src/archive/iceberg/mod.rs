//! Keeps an Iceberg table of an archive's files, through a REST catalog.
//!
//! The table follows the archive's log: each snapshot adds the files of the next entries, and says
//! which entry it has reached. `docs/sinks/iceberg.md` states the protocol.

mod config;
pub(super) mod handover;
#[cfg(feature = "iceberg")]
mod table;

pub use config::IcebergConfig;
#[cfg(feature = "iceberg")]
pub(super) use table::with_table;

#[cfg(not(feature = "iceberg"))]
pub(super) fn with_table(
    archive: Box<dyn nats_sink_model::sink::Sink>,
    config: &super::ArchiveConfig,
) -> Result<Box<dyn nats_sink_model::sink::Sink>, nats_sink_model::record::Reason> {
    match config.iceberg {
        None => Ok(archive),
        Some(_) => Err(config::NOT_BUILT.into()),
    }
}

//! Large JSON Lines or Parquet files in a folder or a bucket, which hold each message once.
//!
//! `docs/sinks/archive.md` states the commit protocol and the stored formats.

mod commit;
mod config;
mod format;
mod index;
mod location;
mod log;
mod reader;
mod schema;
mod store;
mod writer;

pub use config::ArchiveConfig;
pub use reader::{ArchiveReader, ArchivedRecord};

use nats_sink_model::sink::OptionalWait;
use nats_sink_storage::spec::SinkSpec;

pub const SPEC: SinkSpec = SinkSpec::of::<ArchiveConfig>("archive", Some(OptionalWait::REMOTE));

#[cfg(test)]
mod tests;

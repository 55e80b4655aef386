//! Large JSON Lines or Parquet files in a folder or a bucket, which hold each message once.
//!
//! `docs/sinks/archive.md` states the commit protocol and the stored formats.

mod commit;
mod config;
mod format;
mod iceberg;
mod index;
mod layout;
mod location;
mod log;
mod log_reader;
mod partition;
mod planner;
mod preview;
mod reader;
mod rows;
mod schema;
mod sorter;
mod source;
mod store;
mod store_settings;
mod stream_settings;
mod streaming;
mod thread;
mod writer;

use std::path::Path;

use nats_sink_model::json::Json;
use nats_sink_model::sink::OptionalWait;
use nats_sink_storage::spec::SinkSpec;

pub use config::ArchiveConfig;
pub use reader::{ArchivedRecord, read_rows};

pub const SPEC: SinkSpec =
    SinkSpec::of::<ArchiveConfig>("archive", Some(OptionalWait::REMOTE), starter)
        .with_stores(crate::table_file::URLS);

/// The names that some archive has for columns of its own.
pub(crate) fn reserved_names() -> impl Iterator<Item = &'static str> {
    let own = format::COLUMNS.into_iter().map(|(name, _)| name);
    let of_folders = config::Partition::Hour.folder_names().iter().copied();
    own.chain([format::ROW_INDEX]).chain(of_folders)
}

fn starter(name: &str) -> Vec<(&'static str, Json)> {
    let folder = std::path::absolute(name).ok();
    let folder = folder.as_deref().and_then(Path::to_str);
    let url = folder.map(|folder| format!("file://{}", folder.replace('%', "%25")));
    Vec::from_iter(url.map(|url| ("url", url.into())))
}

#[cfg(test)]
mod tests;

//! One JSON file for each message.

mod config;
mod document;
mod names;
mod reader;
mod writer;

use nats_sink_model::json::Json;
use nats_sink_model::sink::OptionalWait;
use nats_sink_storage::spec::SinkSpec;

pub use config::{Directory, FileConfig, FilenameStrategy};
pub use document::default_document;

pub const SPEC: SinkSpec =
    SinkSpec::of::<config::FileConfig>("file", Some(OptionalWait::LOCAL), starter);

fn starter(name: &str) -> Vec<(&'static str, Json)> {
    vec![("directory", name.into())]
}

#[cfg(test)]
mod tests;

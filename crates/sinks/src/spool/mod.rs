//! Encrypted local files that wait to be forwarded.

mod config;
pub(crate) mod document;
mod listing;
mod reader;
mod usage;
mod writer;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec};

pub use config::*;
pub use listing::file_names;
pub use reader::{ReadError, SpoolReader, Turn};

pub const SPEC: SinkSpec = SinkSpec::of::<SpoolConfig>("spool", Some(OptionalWait::LOCAL));

impl SinkConfig for SpoolConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Ok(Box::new(writer::SpoolSink::new(self)?))
    }
}

#[cfg(test)]
mod tests;

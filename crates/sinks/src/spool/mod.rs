//! Encrypted local files that wait to be forwarded.

mod config;
pub(crate) mod document;
mod listing;
mod reader;
mod usage;
mod writer;

use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink};
use nats_sink_storage::facts::{KeyKind, SinkFacts};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec};
use nats_sink_storage::sql::SqlTarget;

pub use config::*;
pub use listing::file_names;
pub use reader::{ReadError, SpoolReader, Turn};

pub const SPEC: SinkSpec = SinkSpec::of::<SpoolConfig>("spool", Some(OptionalWait::LOCAL), starter);

fn starter(name: &str) -> Vec<(&'static str, Json)> {
    vec![("directory", name.into())]
}

impl SinkConfig for SpoolConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Ok(Box::new(writer::SpoolSink::new(self)?))
    }

    fn facts(&self) -> SinkFacts<'_> {
        SinkFacts {
            gather: None,
            key: KeyKind::StreamSequence,
            on_duplicate: self.duplicate_policy.into(),
            fields: &[],
            stores_headers: self.include_metadata,
        }
    }

    fn sql(&self) -> Option<&dyn SqlTarget> {
        None
    }
}

#[cfg(test)]
mod tests;

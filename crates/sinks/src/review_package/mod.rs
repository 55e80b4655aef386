//! A folder of evidence for each record, for a person to review.

mod config;
mod contents;
mod reader;
mod writer;

use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::Sink;
use nats_sink_storage::facts::{KeyKind, SinkFacts};
use nats_sink_storage::read_back::{FolderReader, Keys, OpenedReader};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec, StoredForm};
use nats_sink_storage::sql::SqlTarget;

pub use config::*;

pub const SPEC: SinkSpec = SinkSpec::of::<ReviewPackageConfig>("review_package", None, starter);

fn starter(name: &str) -> Vec<(&'static str, Json)> {
    vec![("enabled", true.into()), ("directory", name.into())]
}

impl SinkConfig for ReviewPackageConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Ok(Box::new(writer::PackageSink::new(self)?))
    }

    fn facts(&self) -> SinkFacts<'_> {
        SinkFacts::new(KeyKind::StreamSequence, self.duplicate_policy.into())
    }

    fn read_back<'a>(&'a self, _: &'a Keys) -> Option<OpenedReader<'a>> {
        Some(FolderReader::open(self.directory.path(), self))
    }

    fn sql(&self) -> Option<&dyn SqlTarget> {
        None
    }

    fn stored_form(&self) -> StoredForm<'_> {
        StoredForm::AS_GIVEN
    }
}

#[cfg(test)]
mod tests;

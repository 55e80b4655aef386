//! Encrypted local files that wait to be forwarded.

mod config;
pub(crate) mod document;
mod parse;
mod reader;
mod usage;
mod writer;

use std::path::PathBuf;

use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink};
use nats_sink_storage::facts::{KeyKind, SinkFacts};
use nats_sink_storage::read_back::{Keys, OpenedReader};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec, StoredForm};
use nats_sink_storage::spool::{Spool, SpoolFiles};
use nats_sink_storage::sql::SqlTarget;

pub use config::*;
pub use reader::SpoolReader;

pub const SPEC: SinkSpec = SinkSpec {
    read_file: Some(reader::read_file),
    ..SinkSpec::of::<SpoolConfig>("spool", Some(OptionalWait::LOCAL), starter)
};

fn starter(name: &str) -> Vec<(&'static str, Json)> {
    vec![("directory", name.into())]
}

impl SinkConfig for SpoolConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Ok(Box::new(writer::SpoolSink::new(self)?))
    }

    fn facts(&self) -> SinkFacts<'_> {
        SinkFacts {
            stores_headers: self.include_metadata,
            spool: Some(self),
            ..SinkFacts::new(KeyKind::StreamSequence, self.duplicate_policy.into())
        }
    }

    fn read_back<'a>(&'a self, keys: &'a Keys) -> Option<OpenedReader<'a>> {
        Some(reader::open(self, keys))
    }

    fn sql(&self) -> Option<&dyn SqlTarget> {
        None
    }

    fn stored_form(&self) -> StoredForm<'_> {
        StoredForm::whole(self.payload_mode, self.facts().key)
    }
}

impl Spool for SpoolConfig {
    fn directory(&self) -> Result<PathBuf, Reason> {
        self.directory.path()
    }

    fn new_directory_mode(&self) -> Option<u32> {
        let mode = self.file_permissions.folder_mode();
        self.create_directory.then_some(mode)
    }

    fn deletes_forwarded_files(&self) -> bool {
        self.delete_after_replay
    }

    fn files(&self) -> Result<Box<dyn SpoolFiles>, Reason> {
        Ok(Box::new(SpoolReader::new(self)?))
    }
}

#[cfg(test)]
mod tests;

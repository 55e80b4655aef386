//! Records in a Palantir Foundry stream.

mod config;
mod writer;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::Sink;
use nats_sink_storage::facts::{OnDuplicate, SinkFacts};
use nats_sink_storage::read_back::{Keys, OpenedReader};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec, StoredForm};
use nats_sink_storage::sql::SqlTarget;

pub use config::*;

pub const SPEC: SinkSpec =
    SinkSpec::of::<FoundryConfig>("foundry", None, |_| Vec::new()).not_tested_for_real();

impl SinkConfig for FoundryConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Ok(Box::new(writer::open(self)?))
    }

    fn facts(&self) -> SinkFacts<'_> {
        SinkFacts {
            stores_headers: self.include_metadata,
            ..SinkFacts::new(self.record_key_strategy.into(), OnDuplicate::Delegates)
        }
    }

    fn read_back<'a>(&'a self, _: &'a Keys) -> Option<OpenedReader<'a>> {
        None
    }

    fn sql(&self) -> Option<&dyn SqlTarget> {
        None
    }

    fn stored_form(&self) -> StoredForm<'_> {
        StoredForm::whole(self.payload_mode, self.facts().key)
    }
}

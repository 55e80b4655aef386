//! Rows in Oracle NoSQL Database, through a connector executable that holds Oracle's SDK.

mod calls;
mod config;
mod connector;
mod table;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink};
use nats_sink_storage::facts::SinkFacts;
use nats_sink_storage::keyed::KeyedSink;
use nats_sink_storage::read_back::{Keys, OpenedReader};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec, StoredForm};
use nats_sink_storage::sql::SqlTarget;

pub use config::*;

pub const SPEC: SinkSpec =
    SinkSpec::of::<OracleNosqlConfig>("oracle_nosql", Some(OptionalWait::REMOTE), |_| Vec::new())
        .not_tested_for_real();

const CONCURRENT_REQUESTS: usize = 32;

impl SinkConfig for OracleNosqlConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        if self.lacks_compartment() {
            return Err(format!("compartment_id {NEEDS_COMPARTMENT}").into());
        }
        let store = self.documents().stored_in(|| table::Table::new(self))?;
        let (strategy, policy) = (self.key_strategy, self.duplicate_policy);
        let sink = KeyedSink::new(store, strategy, policy, CONCURRENT_REQUESTS);
        Ok(Box::new(sink))
    }

    fn facts(&self) -> SinkFacts<'_> {
        SinkFacts::new(self.key_strategy.into(), self.duplicate_policy.into())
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

//! Entries in an Oracle Coherence cache or map, through its gRPC proxy.

mod cache;
mod config;
mod link;
mod serializer;
mod v0;
mod v1;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink};
use nats_sink_storage::facts::SinkFacts;
use nats_sink_storage::keyed::KeyedSink;
use nats_sink_storage::read_back::{Keys, OpenedReader};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec, StoredForm};
use nats_sink_storage::sql::SqlTarget;

pub use config::*;

pub const SPEC: SinkSpec =
    SinkSpec::of::<CoherenceConfig>("coherence", Some(OptionalWait::REMOTE), |_| Vec::new())
        .not_tested_for_real();

const CONCURRENT_REQUESTS: usize = 32;

impl SinkConfig for CoherenceConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let store = self.documents().stored_in(|| cache::Cache::new(self))?;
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

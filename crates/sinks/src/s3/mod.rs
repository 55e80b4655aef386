//! Objects in S3, or in a store that speaks its protocol.

mod access;
mod config;
mod keys;
mod objects;
mod reader;
mod store;
#[cfg(test)]
mod tests;
mod unkeyed_names;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink};
use nats_sink_storage::facts::SinkFacts;
use nats_sink_storage::keyed::{BodyFormat, KeyedSink};
use nats_sink_storage::read_back::{Keys, OpenedReader};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec, StoredForm};
use nats_sink_storage::sql::SqlTarget;

pub(crate) use access::{Access, access_of};
pub use config::*;

pub const SPEC: SinkSpec =
    SinkSpec::of::<S3Config>("s3", Some(OptionalWait::REMOTE), |_| Vec::new());

impl SinkConfig for S3Config {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let store = store::S3Store::new(self)?;
        let (strategy, policy) = (self.key_strategy, self.duplicate_policy);
        let width = self.max_concurrent_requests.usize();
        Ok(Box::new(KeyedSink::new(store, strategy, policy, width)))
    }

    fn facts(&self) -> SinkFacts<'_> {
        SinkFacts {
            stores_headers: self.object_format == BodyFormat::Envelope,
            ..SinkFacts::new(self.key_strategy.into(), self.duplicate_policy.into())
        }
    }

    fn read_back<'a>(&'a self, _: &'a Keys) -> Option<OpenedReader<'a>> {
        Some(reader::open(self))
    }

    fn sql(&self) -> Option<&dyn SqlTarget> {
        None
    }

    fn stored_form(&self) -> StoredForm<'_> {
        StoredForm::whole(self.payload_mode, self.facts().key)
    }
}

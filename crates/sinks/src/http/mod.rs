//! Requests to an HTTP endpoint.

mod config;
mod request;
mod status;
#[cfg(test)]
mod tests;
mod writer;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink};
use nats_sink_storage::facts::{KeyKind, OnDuplicate, SinkFacts};
use nats_sink_storage::keyed::BodyFormat;
use nats_sink_storage::read_back::{Keys, OpenedReader};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec, StoredForm};
use nats_sink_storage::sql::SqlTarget;

pub use config::*;
pub use status::RetryStatuses;

pub const SPEC: SinkSpec =
    SinkSpec::of::<HttpConfig>("http", Some(OptionalWait::REMOTE), |_| Vec::new());

impl SinkConfig for HttpConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Ok(Box::new(writer::HttpSink::new(self)?))
    }

    fn facts(&self) -> SinkFacts<'_> {
        SinkFacts {
            auto: None,
            gather: None,
            key: self.idempotency.strategy.into(),
            on_duplicate: if self.idempotency.enabled {
                OnDuplicate::Delegates
            } else {
                OnDuplicate::Unknown
            },
            fields: &[],
            stores_headers: self.include_metadata && self.body_format == BodyFormat::Envelope,
            spool: None,
            archive: None,
            untested_service: None,
        }
    }

    fn read_back<'a>(&'a self, _: &'a Keys) -> Option<OpenedReader<'a>> {
        None
    }

    fn sql(&self) -> Option<&dyn SqlTarget> {
        None
    }

    fn stored_form(&self) -> StoredForm<'_> {
        StoredForm::Whole {
            mode: self.payload_mode,
            needs_id: self.idempotency.required && self.facts().key == KeyKind::MessageId,
        }
    }
}

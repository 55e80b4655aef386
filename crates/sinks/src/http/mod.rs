//! Requests to an HTTP endpoint.

mod config;
mod request;
mod status;
#[cfg(test)]
mod tests;
mod writer;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink};
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec};

pub use config::*;
pub use status::RetryStatuses;

pub const SPEC: SinkSpec = SinkSpec::of::<HttpConfig>("http", Some(OptionalWait::REMOTE));

impl SinkConfig for HttpConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Ok(Box::new(writer::HttpSink::new(self)?))
    }
}

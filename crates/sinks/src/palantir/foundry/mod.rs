//! Records in a Palantir Foundry stream.

mod config;
mod writer;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::Sink;
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec};

pub use config::*;

pub const SPEC: SinkSpec = SinkSpec::of::<FoundryConfig>("foundry", None).not_tested_for_real();

impl SinkConfig for FoundryConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Ok(Box::new(writer::open(self)?))
    }
}

//! Objects in Palantir Gotham.

mod config;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Sink, SinkConfig, SinkContext, SinkSpec};

pub use config::*;

pub const SPEC: SinkSpec = SinkSpec::of::<GothamConfig>("gotham", None);

impl SinkConfig for GothamConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Err(crate::not_built(&SPEC))
    }
}

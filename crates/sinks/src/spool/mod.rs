//! Encrypted local files that wait to be forwarded.

mod config;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink, SinkConfig, SinkContext, SinkSpec};

pub use config::*;

pub const SPEC: SinkSpec = SinkSpec::of::<SpoolConfig>("spool", Some(OptionalWait::LOCAL));

impl SinkConfig for SpoolConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Err(crate::not_built(&SPEC))
    }
}

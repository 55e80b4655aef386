//! Objects in S3, or in a store that speaks its protocol.

mod access;
mod config;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink, SinkConfig, SinkContext, SinkSpec};

pub(crate) use access::Access;
pub use config::*;

pub const SPEC: SinkSpec = SinkSpec::of::<S3Config>("s3", Some(OptionalWait::REMOTE));

impl SinkConfig for S3Config {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Err(crate::not_built(&SPEC))
    }
}

//! A folder of evidence for each record, for a person to review.

mod config;
mod contents;
mod stored;
mod writer;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::Sink;
use nats_sink_storage::spec::{SinkConfig, SinkContext, SinkSpec};

pub use config::*;

pub const SPEC: SinkSpec = SinkSpec::of::<ReviewPackageConfig>("review_package", None);

impl SinkConfig for ReviewPackageConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Ok(Box::new(writer::PackageSink::new(self)?))
    }
}

#[cfg(test)]
mod tests;

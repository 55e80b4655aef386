//! Rows in Oracle Database.

mod config;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{OptionalWait, Sink, SinkConfig, SinkContext, SinkSpec};

pub use config::*;

pub const SPEC: SinkSpec =
    SinkSpec::of::<OracleConfig>("oracle", Some(OptionalWait::REMOTE)).not_tested_for_real();

impl SinkConfig for OracleConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Err(crate::not_built(&SPEC))
    }
}

//! Stands in for the stages, and passes every record on.

use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_pipeline::engine::{Leg, Route, Verdict};
use nats_sink_pipeline::stages::{Prepare, Prepared};

pub(super) struct Intake;

impl Prepare for Intake {
    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared> {
        let route: Route = Arc::new([Leg {
            target: 0,
            optional: None,
        }]);
        let pass = |(position, record): (usize, Record)| {
            // Cached, so that the write, which overlaps with this, need not scan the payload.
            record.payload().format();
            Prepared {
                position,
                record: Arc::new(record),
                verdict: Verdict::Deliver(route.clone()),
            }
        };
        batch.into_iter().enumerate().map(pass).collect()
    }
}

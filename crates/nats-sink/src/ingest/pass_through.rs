//! Stands in for the stages, counts the records, and passes every one on.

use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_pipeline::ports::{Leg, Prepare, Prepared, Route, Verdict};
use parking_lot::Mutex;

use super::read_count::ReadCount;

pub(super) struct PassThrough {
    /// A streaming run has none, because it would grow with each lost delivery.
    pub count: Option<Mutex<ReadCount>>,
}

impl Prepare for PassThrough {
    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared> {
        if let Some(count) = &self.count {
            let mut count = count.lock();
            batch.iter().for_each(|record| count.add(&record.origin));
        }
        let route = Route::from([Leg::required(0)]);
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

//! Stands in for the stages, counts the records, and passes every one on.

use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_pipeline::ports::{Leg, Prepare, Prepared, Route, Verdict};
use parking_lot::{Mutex, MutexGuard};

use super::read_count::ReadCount;

pub(super) struct PassThrough {
    /// A streaming run has none, because it would grow with each lost delivery.
    count: Option<Mutex<ReadCount>>,
}

impl PassThrough {
    pub fn new(is_finite: bool) -> Self {
        let count = is_finite.then(Mutex::default);
        Self { count }
    }

    pub fn count(&self) -> Option<MutexGuard<'_, ReadCount>> {
        let count = self.count.as_ref()?;
        Some(count.lock())
    }
}

impl Prepare for PassThrough {
    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared> {
        if let Some(mut count) = self.count() {
            batch.iter().for_each(|record| count.add(&record.origin));
        }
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

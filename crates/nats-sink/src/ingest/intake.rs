//! Stands in for the stages, counts the records, and passes every one on.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nats_sink_model::record::Record;
use nats_sink_pipeline::ports::{Leg, Prepare, Prepared, Route, Verdict};

use super::census::Census;

pub(super) struct Intake {
    /// A streaming run has none, because it would grow with each lost delivery.
    census: Option<Mutex<Census>>,
}

impl Intake {
    pub fn new(is_finite: bool) -> Self {
        let census = is_finite.then(Mutex::default);
        Self { census }
    }

    pub fn census(&self) -> Option<MutexGuard<'_, Census>> {
        Some((self.census.as_ref()?.lock()).unwrap_or_else(PoisonError::into_inner))
    }
}

impl Prepare for Intake {
    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared> {
        if let Some(mut census) = self.census() {
            batch.iter().for_each(|record| census.count(&record.origin));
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

//! What is done to each record between the fetch and the write.

pub mod routing;

use std::sync::Arc;

use nats_sink_model::record::Record;

use crate::engine::Verdict;

/// A record after the stages.
#[derive(Debug)]
pub struct Prepared {
    /// Its place in the batch that was given.
    pub position: usize,
    pub record: Arc<Record>,
    pub verdict: Verdict,
}

/// Work on the processor alone; the runtime keeps it off the I/O threads.
pub trait Prepare: Send + Sync {
    /// Returns every record once, in the order in which they are to be written.
    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared>;

    /// The most records that may be in one batch, if the stages set a limit.
    fn max_batch_records(&self) -> Option<usize> {
        None
    }
}

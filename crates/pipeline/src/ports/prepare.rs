//! What the pipeline needs from its stages.

use nats_sink_model::record::Record;

use crate::engine::Prepared;

/// Work on the processor alone; the runtime keeps it off the I/O threads.
pub trait Prepare: Send + Sync {
    /// Returns every record once, in the order in which they are to be written.
    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared>;

    /// The most records that may be in one batch, if the stages set a limit.
    fn max_batch_records(&self) -> Option<usize> {
        None
    }

    /// What chooses the targets, unless every record goes to the only one.
    fn fanout(&self) -> Option<&dyn Fanout> {
        None
    }
}

/// What metrics and readiness need to know of the routing between several targets.
pub trait Fanout: Sync {
    /// Whether some record's ACK can depend on this target.
    fn requires(&self, target: usize) -> bool;

    /// How often a route has matched since the last call.
    fn take_matches(&self) -> u64;
}

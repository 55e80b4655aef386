//! What the pipeline needs from its stages.

use nats_sink_model::record::{Reason, Record};

use crate::engine::Prepared;

/// Work on the processor alone; the runtime keeps it off the I/O threads.
pub trait Prepare: Send + Sync {
    /// Returns every record once, in the order in which they are to be written.
    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared>;

    /// Does ahead of [`Self::prepare`] what makes records larger or may have to wait, until they have
    /// grown by about `room_bytes`. `None` if no stage does either. A caller with few records may
    /// leave it out, and then one that would wait is withheld.
    fn expand(&self, _batch: &mut [Record], _room_bytes: usize) -> Option<Expanded> {
        None
    }

    /// The most records that may be in one batch, if the stages set a limit.
    fn max_batch_records(&self) -> Option<usize> {
        None
    }

    /// What chooses the targets, unless every record goes to the only one.
    fn fanout(&self) -> Option<&dyn Fanout> {
        None
    }
}

pub struct Expanded {
    /// How many records, from the first, can be prepared now.
    pub ready: usize,
    /// Why the schema registry gave no answer, if some record needs it.
    pub obstacle: Option<Reason>,
}

/// What metrics and readiness need to know of the routing between several targets.
pub trait Fanout: Sync {
    /// Whether some record's ACK can depend on this target.
    fn requires(&self, target: usize) -> bool;

    /// How often a route has matched since the last call.
    fn take_matches(&self) -> u64;
}

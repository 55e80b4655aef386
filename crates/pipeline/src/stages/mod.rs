//! What is done to each record between the fetch and the write.

mod authenticity;
mod custody;
mod lanes;
mod message_metadata;
mod mission_metadata;
mod parallel;
mod pre_sink_policy;
pub mod routing;
mod security_labels;
mod sequence;
mod size_policy;
mod spooled;
mod tally;
#[cfg(test)]
pub(crate) mod tests;
mod values;

use std::sync::Arc;

use nats_sink_model::record::Record;

pub use self::authenticity::MessageAuthenticityConfig;
pub use self::custody::{CustodyConfig, LedgerConfig};
pub use self::lanes::PriorityLanesConfig;
pub use self::message_metadata::MessageMetadataConfig;
pub use self::mission_metadata::MissionMetadataConfig;
pub use self::mission_metadata::first_party::profiles;
pub use self::pre_sink_policy::PreSinkPolicyConfig;
pub use self::security_labels::SecurityLabelsConfig;
pub use self::sequence::{StageSettings, Stages};
pub use self::size_policy::SizePolicyConfig;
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

    /// What chooses the targets, unless every record goes to the only one.
    fn fanout(&self) -> Option<&routing::Router> {
        None
    }
}
